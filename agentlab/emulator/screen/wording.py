# forwarder
from agentlab.emulator.screen.view import BETWEEN, Line, read_line  # noqa
