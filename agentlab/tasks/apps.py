# forwarder
from agentlab.tasks.tool_backends.apps import mcp_app, schema_app  # noqa
