# forwarder
from agentlab.emulator.gui.pages import LABELS  # noqa
