"""Policies by name."""

from typing import Any

from agentlab.episode import Policy
from agentlab.errors import InputError
from agentlab.planner.scripted import noop, oracle, random_policy

SCRIPTED = {"oracle": oracle, "noop": noop, "random": random_policy}


def load_policy(name: str, /, **options: Any) -> Policy:
    """`oracle`, `noop`, `random`, or a model's hub name or folder. `options` go to `LocalPolicy.load`."""
    if name.lower() in SCRIPTED:
        return SCRIPTED[name.lower()]()
    if not name.strip() or "://" in name:
        raise InputError(f"a policy is {', '.join(SCRIPTED)}, or a model's hub name or folder; URLs are not supported")
    from agentlab.planner.local import LocalPolicy

    return LocalPolicy.load(name, **options)
