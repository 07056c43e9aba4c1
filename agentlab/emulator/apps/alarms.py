# forwarder
from agentlab.emulator.apps.core import get_time  # noqa
