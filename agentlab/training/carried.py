# forwarder
from agentlab.training.saved_state import SavedState as Carried, read_state, write_state  # noqa
