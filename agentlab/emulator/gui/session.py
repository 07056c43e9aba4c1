# forwarder
from agentlab.emulator.gui.touchscreen import Touchscreen as Session  # noqa
