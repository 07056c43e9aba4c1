"""Which changes to the phone a task's checks account for. Every other change is a side effect."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from agentlab.emulator import Phone
from agentlab.emulator.state import Change, changes, copy_state
from agentlab.episode import Call, Evidence
from agentlab.tasks.checks import Check

Place = tuple[str, int | str]  # a record's table and key


def owners(checks: Sequence[Check], changed: Sequence[Change]) -> dict[int, int]:
    """Give as many checks as possible one change that they cover, earlier checks first. Returns each change's check.

    A loose check gives up a change that a stricter one needs, so the order of the agent's writes cannot matter.
    """
    candidates = [[i for i, change in enumerate(changed) if check.covers and check.covers(change)] for check in checks]
    found: dict[int, int] = {}

    def place(check: int, tried: set[int]) -> bool:
        for change in sorted(candidates[check], key=found.__contains__):
            if change not in tried:
                tried.add(change)
                if change not in found or place(found[change], tried):
                    found[change] = check
                    return True
        return False

    for check in range(len(candidates)):
        place(check, set())
    return found


def needed(checks: Sequence[Check], evidence: Evidence, new_phone: Callable[[], Phone]) -> list[Change]:
    """The changes without which a plain check that holds would fail.

    A check with `covers` has the last word on a second copy of its change and, while it is unmet, on a near miss. A
    plain check beside it narrows it, and excuses neither.
    """
    changed = changes(evidence.before, evidence.after)
    covering = [check for check in checks if check.covers]
    served = owners(covering, changed).values()
    missed = {check.kind for number, check in enumerate(covering) if number not in served and not check.optional}
    free = [
        change
        for change in changed
        if kind_of(change) not in missed and not any(check.covers and check.covers(change) for check in covering)
    ]
    if not free:
        return []
    tests = [c.holds for c in checks if c.holds and not c.covers and not c.forbids and c.holds(evidence)]
    if not tests:
        return []
    # Where other checks name the changes, one that reads the calls is a rule about the way there, and needs no change.
    touched = [set[Place]() for _ in evidence.calls] if covering else _touched(evidence.calls, new_phone())

    def suffice(kept: Collection[Change]) -> bool:
        undone = _undone(evidence, [change for change in free if change not in kept], touched)
        try:
            return all(test(undone) for test in tests)
        except Exception:  # a check may look up the very record that is gone
            return False

    # One change is tried alone first, since two stray ones can cancel out in a count.
    for few in ([], *([change] for change in free)):
        if suffice(few):
            return few
    kept = free
    for change in reversed(free):
        if suffice(rest := [other for other in kept if other is not change]):
            kept = rest
    return kept


def kind_of(change: Change) -> tuple[str, str]:
    return change.table, "added" if change.before is None else "removed" if change.after is None else "updated"


def _touched(calls: Sequence[Call], phone: Phone) -> list[set[Place]]:
    """The records that each call changed, from a replay. Every call is made again, so that the faults recur."""
    places = []
    for call in calls:
        start = phone.snapshot()
        phone.step(call.action)
        if not call.wrote and phone.calls[-1].wrote:  # it never ran, as when the user declined it
            phone.restore(start)
        places.append({(change.table, change.key) for change in changes(start.state, phone.state)})
    return places


def _undone(evidence: Evidence, undo: Sequence[Change], touched: Sequence[set[Place]]) -> Evidence:
    """The evidence as if these changes, and the calls that made them, had never been made."""
    after = copy_state(evidence.after)
    for change in undo:
        if change.before is None:
            del after[change.table][change.key]
        else:
            after.setdefault(change.table, {})[change.key] = change.before
    places = {(change.table, change.key) for change in undo}
    calls = tuple(call for call, own in zip(evidence.calls, touched, strict=True) if places.isdisjoint(own))
    return replace(evidence, after=after, calls=calls)
