"""Tasks, their verifiers, and suites of them."""

from agentlab.tasks.apps import mcp_app, schema_app
from agentlab.tasks.checks import (
    Check,
    added,
    answered,
    asked,
    containing,
    may_change,
    never,
    refused,
    removed,
    updated,
)
from agentlab.tasks.gui import gui_oracle
from agentlab.tasks.loading import load_suite
from agentlab.tasks.simulator import Simulator
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import DONE, Scenario, Task, step

__all__ = [
    "DONE",
    "Check",
    "Draw",
    "Scenario",
    "Simulator",
    "Suite",
    "Task",
    "added",
    "answered",
    "asked",
    "containing",
    "gui_oracle",
    "load_suite",
    "may_change",
    "mcp_app",
    "never",
    "refused",
    "removed",
    "schema_app",
    "step",
    "updated",
]
