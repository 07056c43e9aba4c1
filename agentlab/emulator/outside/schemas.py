# forwarder
from agentlab.tasks.tool_backends.schemas import from_annotation  # noqa
