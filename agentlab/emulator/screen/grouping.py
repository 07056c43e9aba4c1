# forwarder
from agentlab.emulator.screen.view import role_of  # noqa
