# forwarder
from agentlab.harness.memory.words import named_periods  # noqa
