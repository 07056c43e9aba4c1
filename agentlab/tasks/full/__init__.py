"""The suite `full`. Any change to what a seed produces needs a new version."""

from agentlab.tasks.full import tool_use  # noqa: F401  (it registers its templates)
from agentlab.tasks.full.registry import BUDGETS, PATTERNS, full

__all__ = ["BUDGETS", "PATTERNS", "full"]
