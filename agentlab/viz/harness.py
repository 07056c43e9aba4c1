# forwarder
from agentlab.experiments.studies import Scaling, rounds_table  # noqa
