# forwarder
from agentlab.harness.memory.records import describe, quoted  # noqa
