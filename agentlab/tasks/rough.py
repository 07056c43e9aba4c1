# forwarder
from agentlab.tasks.core import rough  # noqa
