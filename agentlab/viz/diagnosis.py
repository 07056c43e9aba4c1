# forwarder
from agentlab.viz.figures import diagnosis_figure  # noqa
