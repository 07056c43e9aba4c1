"""Policies. `LocalPolicy` is imported on first use, since it loads torch."""

from typing import TYPE_CHECKING, Any

from agentlab.planner.loading import load_policy
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle, random_policy

if TYPE_CHECKING:
    from agentlab.planner.local import LocalPolicy

__all__ = ["LocalPolicy", "ScriptedPolicy", "load_policy", "noop", "oracle", "random_policy"]


def __getattr__(name: str) -> Any:
    if name == "LocalPolicy":
        from agentlab.planner.local import LocalPolicy

        return LocalPolicy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
