# forwarder
from agentlab.experiments.results import Reader, has_every_episode, sample_rows, whole_episodes  # noqa
