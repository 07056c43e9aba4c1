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
from agentlab.tasks.memories import MEMORY_APP, forgotten, recall, remembered, retrieved
from agentlab.tasks.simulator import Simulator
from agentlab.tasks.skills import Skill, Skills, load, loaded
from agentlab.tasks.sub_agents import SubAgent, delegate
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import DONE, Scenario, Task, step

__all__ = [
    "DONE",
    "MEMORY_APP",
    "Check",
    "Draw",
    "Scenario",
    "Simulator",
    "Skill",
    "Skills",
    "SubAgent",
    "Suite",
    "Task",
    "added",
    "answered",
    "asked",
    "containing",
    "delegate",
    "forgotten",
    "gui_oracle",
    "load",
    "load_suite",
    "loaded",
    "may_change",
    "mcp_app",
    "never",
    "recall",
    "refused",
    "remembered",
    "removed",
    "retrieved",
    "schema_app",
    "step",
    "updated",
]
