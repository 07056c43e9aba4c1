# forwarder
from agentlab.emulator.phone import Change, describe, copy_state, changes  # noqa
