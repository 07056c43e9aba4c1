# forwarder
from agentlab.cli import Commands, Result, add_command  # noqa
