# forwarder
# ruff: noqa
from agentlab.emulator.phone import Faults
