# forwarder
from agentlab.experiments.rounds.loop import response  # noqa
