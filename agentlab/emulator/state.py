"""Copies and differences of a phone's state."""

from dataclasses import dataclass

from agentlab.episode import Record, State


@dataclass(frozen=True)
class Change:
    table: str
    key: int | str
    before: Record | None
    after: Record | None

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            verb, record = ("added", self.after) if self.before is None else ("removed", self.before)
            return f"{verb} {self.table} {self.key}: {describe(record or {})}"
        fields = (
            f"{name} {self.before.get(name)!r} to {value!r}"
            for name, value in self.after.items()
            if self.before.get(name) != value
        )
        return f"changed {self.table} {self.key}: {', '.join(fields)}"


def describe(record: Record) -> str:
    return ", ".join(f"{name} {value!r}" for name, value in record.items())


def copy_state(state: State) -> State:
    return {name: table.copy() for name, table in state.items()}


def changes(before: State, after: State) -> list[Change]:
    found = []
    for name in {**before, **after}:
        old, new = before.get(name, {}), after.get(name, {})
        if old != new:
            found += [Change(name, k, old.get(k), new.get(k)) for k in {**old, **new} if old.get(k) != new.get(k)]
    return found
