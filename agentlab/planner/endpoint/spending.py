# forwarder
# ruff: noqa
from agentlab.planner.endpoint.service import SpendingCap, Usage
