"""The suite `full`. Any change to what a seed produces, or to a skill, needs a new version.

A template joins the suite when its module is imported here.
"""

from agentlab.tasks.full import memory, skills, sub_agents, tool_dialogue, tool_planning, tool_recovery  # noqa: F401
from agentlab.tasks.full.registry import PATTERNS, full

__all__ = ["PATTERNS", "full"]
