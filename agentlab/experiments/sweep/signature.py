# forwarder
from agentlab.experiments.sweep.spec import COMPUTED, read_notebook  # noqa
