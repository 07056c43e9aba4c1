# forwarder
from agentlab.viz.figures import MUTED, CAPTION_POINTS, MINUS, Chart, literal, tidy  # noqa
