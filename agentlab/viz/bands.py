# forwarder
from agentlab.viz.figures import training_figure  # noqa
