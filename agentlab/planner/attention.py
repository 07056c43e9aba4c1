# forwarder
# ruff: noqa
from agentlab.planner.fast.attention import NAME, Layout, Unsupported, flat_logits, hooked, run_prefix
