"""Policies. The names that load torch or an HTTP client are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentlab.planner.loading import load_policy
from agentlab.planner.mobile_use import MobileUse
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle, random_policy

if TYPE_CHECKING:
    from agentlab.planner.endpoint.policy import EndpointPolicy
    from agentlab.planner.endpoint.spending import SpendingCap
    from agentlab.planner.export import export_model
    from agentlab.planner.local import LocalPolicy
    from agentlab.planner.vision import VisionPolicy

__all__ = [
    "EndpointPolicy",
    "LocalPolicy",
    "MobileUse",
    "ScriptedPolicy",
    "SpendingCap",
    "VisionPolicy",
    "export_model",
    "load_policy",
    "noop",
    "oracle",
    "random_policy",
]

_LAZY = {
    "EndpointPolicy": "endpoint.policy",
    "LocalPolicy": "local",
    "SpendingCap": "endpoint.spending",
    "VisionPolicy": "vision",
    "export_model": "export",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
