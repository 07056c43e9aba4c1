"""Policies by name."""

import os
from typing import Any

from agentlab.credentials import is_endpoint
from agentlab.episode import Policy
from agentlab.errors import InputError
from agentlab.planner.formats import read_settings
from agentlab.planner.scripted import noop, oracle, random_policy

SCRIPTED = {"oracle": oracle, "noop": noop, "random": random_policy}


def load_policy(name: str, /, **options: Any) -> Policy:
    """`oracle`, `noop`, `random`, a model's hub name or folder, or an endpoint as `URL#MODEL,option=value,...`.

    `options` go to `LocalPolicy.load`. They go to `VisionPolicy.load` for a vision-language model, or with one of the
    `mobile_use` call formats. For an endpoint they go to `EndpointPolicy`, and those in the name win.
    `cache` is for an endpoint's replies, and other policies need none.
    """
    if name.lower() in SCRIPTED:
        return SCRIPTED[name.lower()]()
    if is_endpoint(name):
        from agentlab.planner.endpoint.policy import EndpointPolicy, read_name

        return EndpointPolicy(**{"model": "", **options, **read_name(name)})
    if not name.strip():
        raise InputError(f"a policy is {', '.join(SCRIPTED)}, a model's hub name or folder, or an endpoint's URL")
    options.pop("cache", None)
    from agentlab.planner.local import LocalPolicy
    from agentlab.planner.models import needs_images

    call_format = options.get("call_format") or read_settings(os.path.expanduser(name)).get("call_format")
    if str(call_format).startswith("mobile_use") or needs_images(name):
        from agentlab.planner.vision import VisionPolicy

        return VisionPolicy.load(name, **options)
    return LocalPolicy.load(name, **options)
