# forwarder
from agentlab.tasks.tool_backends.connections import Connections, Recorded  # noqa
