"""The methods that no real phone has, through which a task is set up and judged. No shell command reaches them."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.faults import Faults
from agentlab.emulator.phone import Phone
from agentlab.emulator.served.methods import method
from agentlab.emulator.served.packing import Packed, pack_evidence, unpack_state
from agentlab.emulator.served.phone import ServedPhone
from agentlab.episode import Action, Observation
from agentlab.errors import unknown

APPS = {app.name: app for app in CORE_APPS}
EXTRAS: dict[str, Callable[..., Any]] = {}


def _apps(names: list[str]) -> list[str]:
    if others := [name for name in names if name not in APPS]:
        raise unknown("app", others[0], APPS)
    return list(dict.fromkeys(names))


@method("agentlab.served", table=EXTRAS)
def served(phone: ServedPhone) -> bool:
    return True


@method("agentlab.load", table=EXTRAS)
def load(
    phone: ServedPhone,
    apps: Annotated[list[str], AfterValidator(_apps)],
    state: Packed,
    seed: int,
    faults: Faults,
    user: list[str],
) -> None:
    phone.load(Phone([APPS[name] for name in apps], unpack_state(state), seed=seed, faults=faults, user=user))


@method("agentlab.step", table=EXTRAS)
def step(phone: ServedPhone, action: Action) -> dict[str, Any]:
    return asdict(phone.device.step(action))


@method("agentlab.note", table=EXTRAS)
def note(phone: ServedPhone, action: Action, observation: Observation) -> None:
    phone.device.note(action, observation)


@method("agentlab.wait", table=EXTRAS)
def wait(phone: ServedPhone, seconds: Annotated[float, Field(ge=0, le=86_400)]) -> None:
    phone.device.wait(seconds)


@method("agentlab.evidence", table=EXTRAS)
def evidence(phone: ServedPhone) -> dict[str, Any]:
    return pack_evidence(phone.device.evidence())
