"""The automatic rules that may stand in for a person. Each gives whether it approves, and why."""

from collections.abc import Callable
from typing import Any

PERSON = "person"


def dev_rates(evidence: dict[str, Any]) -> tuple[float, float] | None:
    match evidence.get("dev"):
        case {"before": int(before) | float(before), "after": int(after) | float(after)}:
            return before, after
    return None


def _approve_all(evidence: dict[str, Any]) -> tuple[bool, str]:
    return True, "approved without looking at the evidence"


def _not_worse(evidence: dict[str, Any]) -> tuple[bool, str]:
    if (rates := dev_rates(evidence)) is None:
        return True, "there is no dev evidence, so nothing shows it to be worse"
    before, after = rates
    return after >= before, f"dev {'did not fall' if after >= before else 'fell'}: {before:g} before, {after:g} after"


RULES: dict[str, Callable[[dict[str, Any]], tuple[bool, str]]] = {"approve_all": _approve_all, "not_worse": _not_worse}
REVIEWS = (PERSON, *RULES)
