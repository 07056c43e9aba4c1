# forwarder
from agentlab.viz.widgets import loss_mask  # noqa
