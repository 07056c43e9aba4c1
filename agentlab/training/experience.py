# forwarder
from agentlab.training.advantages import FORMAT_VERSION, STATISTICS, SUCCESSES, Experience, _task  # noqa
