# forwarder
from agentlab.viz.widgets import care_explorer  # noqa
