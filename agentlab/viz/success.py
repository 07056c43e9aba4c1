# forwarder
from agentlab.viz.figures import success_figure, template_figure  # noqa
