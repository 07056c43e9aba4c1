# forwarder
from agentlab.emulator.apps.core import LOW_BATTERY, SETTINGS as app  # noqa
