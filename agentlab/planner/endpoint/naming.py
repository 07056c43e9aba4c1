# forwarder
# ruff: noqa
from agentlab.credentials import is_endpoint, refuse_secrets
from agentlab.planner.endpoint.policy import read_name
