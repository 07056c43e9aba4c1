# forwarder
from agentlab.experiments.fingerprint import own_code  # noqa
