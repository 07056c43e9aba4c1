# forwarder
from agentlab.emulator.screen.sensitivity import of_command, of_element  # noqa
