# forwarder
from agentlab.experiments.results import USUAL, last_round, same_checkpoint, with_rounds, with_settings  # noqa
