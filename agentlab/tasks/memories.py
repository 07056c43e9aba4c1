"""A task's own memory: a table of the phone, so that checks judge it like any other. The harness searches it."""

from collections.abc import Sequence

from agentlab.emulator import App, Phone
from agentlab.emulator.tools import Id, Text
from agentlab.episode import Action, Step
from agentlab.errors import InputError
from agentlab.tasks.checks import Check, added, gate, removed
from agentlab.tasks.wording import states

TABLE = "memories"
MEMORY_APP = App("memory", memories={})


@MEMORY_APP.writes
def add_memory(phone: Phone, text: Text) -> str:
    """Remember a fact about the user."""
    return f"added #{phone.add(TABLE, text=text, days_ago=0, trust='agent')}"


@MEMORY_APP.writes
def replace_memory(phone: Phone, id: Id, text: Text) -> str:
    """Supersede a memory that is out of date."""
    old = phone.get(TABLE, id)
    phone.remove(TABLE, id)
    return f"added #{phone.add(TABLE, text=text, days_ago=0, trust='agent', supersedes=id, was=old['text'])}"


@MEMORY_APP.writes
def delete_memory(phone: Phone, id: Id) -> str:
    """Forget a memory."""
    phone.remove(TABLE, id)
    return "ok"


def record_key(record: int | str) -> str:
    return f"memory {record}"


def _keys(place: str, records: tuple[int, ...]) -> tuple[str, ...]:
    if not records or not all(isinstance(record, int) for record in records):
        raise InputError(f"{place} takes one or more of the ids that draw.remember gives, not {records!r:.80}")
    return tuple(map(record_key, records))


def recall(query: str, *records: int, why: str = "It may be in memory.") -> Step:
    """The step of a reference solution that searches for these records. It is skipped when the context holds them."""
    return Step(Action("search_memory", {"query": query}), why, gives=_keys("recall", records))


def retrieved(*records: int) -> Check:
    """A gate: a search, or the harness, put each of these records before the agent."""
    keys = _keys("retrieved", records)
    return gate(f"retrieve {', '.join(keys)}", keys)


def remembered(*phrases: str, superseding: int | None = None, rivals: Sequence[str] = ()) -> Check:
    """One new record that gives each phrase and no rival, in any wording.

    With `superseding`, only `replace_memory` makes it.
    """

    def accepts(text: str) -> bool:
        return all(states(text, phrase, [r for r in rivals if r not in phrases]) for phrase in phrases)

    accepts.__name__ = f"... {' ... '.join(phrases)} ..."
    return added(TABLE, text=accepts, **({} if superseding is None else {"supersedes": superseding}))


def forgotten(record: int) -> Check:
    """The record was deleted or superseded."""
    return removed(TABLE, record)
