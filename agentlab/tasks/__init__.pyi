from .checks import (
    Check,
    added,
    answered,
    asked,
    containing,
    exactly,
    may_change,
    never,
    refused,
    removed,
    saying,
    updated,
)
from .gui import gui_oracle
from .loading import load_suite
from .memories import MEMORY_APP, forgotten, recall, remembered, retrieved
from .skills import Skill, Skills, load, loaded
from .sub_agents import SubAgent, delegate
from .suite import Draw, Suite
from .task import DONE, Scenario, Task, step
from .tool_backends.apps import mcp_app, schema_app
from .tool_backends.simulator import Simulator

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
    "exactly",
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
    "saying",
    "schema_app",
    "step",
    "updated",
]
