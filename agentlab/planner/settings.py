# forwarder
# ruff: noqa
from agentlab.planner.formats import SETTINGS, read_object, read_settings
