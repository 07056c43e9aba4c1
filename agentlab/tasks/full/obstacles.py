# forwarder
from agentlab.tasks.full.steps import LosesFirst, denied  # noqa
