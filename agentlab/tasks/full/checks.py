"""Checks for plans that pass through states which they must not end in.

Error masking calls a turn harmful when it leaves a change that no check covers. So a record that a right plan changes
on its way needs a `may_change`, and something else must then judge how that record ends.
"""

from dataclasses import replace
from typing import Any

from agentlab.episode import Evidence
from agentlab.tasks.checks import Check, added, may_change, updated
from agentlab.tasks.suite import Draw


def ends_as(table: str, key: int | str, /, **fields: Any) -> list[Check]:
    """`updated`, for a record that may have other values first."""
    return [updated(table, key, **fields), may_change(table, key)]


def restoring(check: Check, table: str, key: int | str) -> list[Check]:
    """The check, which is met only if this record ends as it began. Leaving the record alone earns no progress."""

    def holds(evidence: Evidence) -> bool:
        restored = evidence.before[table].get(key) == evidence.after[table].get(key)
        return restored and (check.holds is None or check.holds(evidence))

    description = f"{check.description}, with {table} {key} as it was"
    return [replace(check, description=description, holds=holds), may_change(table, key)]


def bought(item: str, count: int = 1) -> list[Check]:
    return restoring(added("orders", item=item, count=count, status="placed"), "cart", item)


def spent(draw: Draw, amount: int, account: str = "checking") -> list[Check]:
    return ends_as("accounts", account, balance=draw.state["accounts"][account]["balance"] - amount)
