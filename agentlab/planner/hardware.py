# forwarder
# ruff: noqa
from agentlab.planner.models import PRECISIONS, computing_in, keep_freed_memory, pick_device, pick_precision
