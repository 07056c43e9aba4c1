# forwarder
from agentlab.viz.widgets import LIVE_VIEW, HIDE_DEAD_VIEW, Panel, button, bar  # noqa
