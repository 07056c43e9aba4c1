# forwarder
from agentlab.harness.delegation import OUT_OF_BUDGET, Errand, withheld  # noqa
