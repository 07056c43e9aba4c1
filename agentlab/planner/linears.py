# forwarder
# ruff: noqa
from agentlab.planner.fast.linears import for_sampling, for_training, replaced
