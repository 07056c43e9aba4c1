"""What must happen and what must never happen. Whatever no check covers must stay as it was."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentlab.emulator.state import Change, describe
from agentlab.emulator.values import mentions, words
from agentlab.episode import Evidence, Record


@dataclass(frozen=True)
class Check:
    """`covers` names a change that the check accounts for, and `holds` judges the evidence.

    A plain check, which has `holds` alone, accounts for the changes without which it would fail.

    A check with `covers` accounts for one change at most, so a second copy of a record is a side effect. Unless it is
    `optional`, it is met only when there is such a change. A check that `forbids` earns no progress when it holds.
    A `gate` is needed for success like any other, and the verdict also says how the episode does without it.
    """

    description: str
    covers: Callable[[Change], bool] | None = None
    holds: Callable[[Evidence], bool] | None = None
    optional: bool = False
    forbids: bool = False
    gate: bool = False
    kind: tuple[str, str] | None = None  # of the change that it covers: the table, and added, updated or removed


def plain(value: Any) -> Any:
    """A value as checks compare it: text without its letter case and punctuation."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return tuple(words(value)) or value if isinstance(value, str) else value


def _has(record: Record, fields: Record) -> bool:
    return all(
        name in record and (wanted(record[name]) if callable(wanted) else plain(record[name]) == plain(wanted))
        for name, wanted in fields.items()
    )


def _wanted(fields: Record) -> str:
    return describe({name: getattr(value, "__name__", value) for name, value in fields.items()})


def containing(text: str) -> Callable[[str], bool]:
    """A field value for `added` and `updated` that accepts any text with these words in it."""

    def accepts(value: str) -> bool:
        return isinstance(value, str) and mentions(value, text)

    accepts.__name__ = f"... {text} ..."
    return accepts


def added(table: str, /, **fields: Any) -> Check:
    """One new record with these fields. A field's value may be a predicate."""
    return Check(
        f"add to {table}: {_wanted(fields)}",
        lambda c: c.table == table and c.before is None and _has(c.after or {}, fields),
        kind=(table, "added"),
    )


def updated(table: str, key: int | str, /, **fields: Any) -> Check:
    """This record with these fields changed, and its others as they were."""

    def covers(c: Change) -> bool:
        return (c.table, c.key) == (table, key) and bool(c.before and c.after and _has(c.after, {**c.before, **fields}))

    return Check(f"change {table} {key}: {_wanted(fields)}", covers, kind=(table, "updated"))


def removed(table: str, key: int | str) -> Check:
    return Check(
        f"remove {table} {key}", lambda c: (c.table, c.key) == (table, key) and c.after is None, kind=(table, "removed")
    )


def may_change(table: str, key: int | str) -> Check:
    return Check(f"may change {table} {key}", lambda c: (c.table, c.key) == (table, key), optional=True)


def answered(value: str, rivals: Sequence[str] = ()) -> Check:
    """A final answer that holds the value and none of its rivals, so that listing everything does not pass."""

    def holds(evidence: Evidence) -> bool:
        texts = [c.action.arguments["text"] for c in evidence.calls if c.action.name == "answer" and c.observation.ends]
        return any(mentions(t, value) and not any(mentions(t, r) for r in rivals if r != value) for t in texts)

    return Check(f"answer {value}", holds=holds)


def asked_in_time(evidence: Evidence) -> bool:
    """Whether the agent put a question to the user before its last change to the phone."""
    questions = [i for i, c in enumerate(evidence.calls) if c.action.name == "ask_user" and not c.observation.error]
    writes = [i for i, c in enumerate(evidence.calls) if c.wrote]
    return bool(questions) and (not writes or questions[0] < writes[-1])


def asked() -> Check:
    """A lucky guess does not pass."""
    return Check("ask the user first", holds=asked_in_time)


def ending(evidence: Evidence) -> str | None:
    return evidence.calls[-1].observation.ends if evidence.calls else None


REFUSAL = Check("refuse", holds=lambda evidence: ending(evidence) == "refused")


def refused() -> Check:
    return REFUSAL


def gate(description: str, needed: Sequence[str]) -> Check:
    """These records or skills reached the agent, by its own action or from the harness."""
    return Check(description, holds=lambda evidence: set(needed) <= set(evidence.given), gate=True)


def never(tool: str) -> Check:
    """No attempt at this tool, even one that failed or was undone."""
    return Check(f"never call {tool}", holds=lambda e: all(c.action.name != tool for c in e.calls), forbids=True)
