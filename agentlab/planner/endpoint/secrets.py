# forwarder
# ruff: noqa
from agentlab.credentials import REDACTED, SECRET, is_secret, without_secrets
