# forwarder
from agentlab.emulator.screen.actions import OK, aim, app, stroke  # noqa
