# forwarder
from agentlab.emulator.gui.layout import HEIGHT, WIDTH, Frame  # noqa
