# forwarder
from agentlab.emulator.apps.core import MESSAGES as app  # noqa
