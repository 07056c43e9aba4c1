# forwarder
from agentlab.experiments.results import filled, require, _refusal, values, is_blank  # noqa
