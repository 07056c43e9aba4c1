# forwarder
# ruff: noqa
from agentlab.planner.formats import (
    CUT_OFF,
    UNREADABLE,
    argument_schemas,
    checked_call,
    expression,
    python_call,
    python_value,
)
