"""The suite `full`. Any change to what a seed produces, or to a skill, needs a new version."""

from agentlab.tasks.full import memory, skills, sub_agent, tool_use  # noqa: F401  (they register their templates)
from agentlab.tasks.full.registry import PATTERNS, full

__all__ = ["PATTERNS", "full"]
