# forwarder
from agentlab.emulator.screen.nodes import likely_height  # noqa
