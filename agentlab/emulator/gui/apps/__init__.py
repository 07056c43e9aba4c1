# forwarder
from agentlab.emulator.gui.pages import SCREENS, screens_of  # noqa
