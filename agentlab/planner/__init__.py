"""Policies. `LocalPolicy` and `VisionPolicy` are imported on first use, since they load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentlab.planner.loading import load_policy
from agentlab.planner.mobile_use import MobileUse
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle, random_policy

if TYPE_CHECKING:
    from agentlab.planner.local import LocalPolicy
    from agentlab.planner.vision import VisionPolicy

__all__ = [
    "LocalPolicy",
    "MobileUse",
    "ScriptedPolicy",
    "VisionPolicy",
    "load_policy",
    "noop",
    "oracle",
    "random_policy",
]

_LAZY = {"LocalPolicy": "local", "VisionPolicy": "vision"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
