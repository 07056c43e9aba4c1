# forwarder
from agentlab.experiments.rounds.loop import decisions  # noqa
