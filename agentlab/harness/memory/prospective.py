"""When a prospective item fires or expires. The clock and the events are the caller's."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

from agentlab.errors import InputError
from agentlab.harness.memory.records import Status, Time, Trigger, checked_text, moment
from agentlab.harness.memory.words import units

Event: TypeAlias = Mapping[str, Any]

MAX_FIELDS = 50


def trigger(at: Time | None, event: Event | None, scope: str | None, expires: Time | None) -> Trigger:
    if at is None and event is None and scope is None:
        raise InputError("a reminder needs a time (at), an event or a scope")
    start = None if at is None else moment("at", at)
    end = None if expires is None else moment("expires", expires)
    if start and end and end.timestamp() <= start.timestamp():
        raise InputError(f"the reminder expires at {end}, so it could never fire at {start}")
    if scope is not None and not checked_text("scope", scope).strip():
        raise InputError("scope is empty")
    return Trigger(start, None if event is None else _pattern(event), scope, end)


def _pattern(event: Event) -> dict[str, str]:
    if not isinstance(event, Mapping) or not 0 < len(event) <= MAX_FIELDS:
        raise InputError(f"event must map 1 to {MAX_FIELDS} fields to their words, as in {{'sender': 'Ana'}}")
    for name, value in event.items():
        place = f"event[{checked_text('a field of event', name)!r}]"
        if not isinstance(value, str | int | float) or not units(checked_text(place, str(value))):
            raise InputError(f"{place} must be a word, a phrase or a number, not {value!r:.60}")
    return {name: str(value) for name, value in event.items()}


def checked_events(events: Event | Iterable[Event]) -> list[Event]:
    listed: list[Any] = list(events) if isinstance(events, Iterable) and not isinstance(events, Mapping) else [events]
    if not all(isinstance(event, Mapping) for event in listed):
        raise InputError("events must be mappings, as in [{'app': 'messages', 'sender': 'Ana'}]")
    return listed


def next_status(trigger: Trigger | None, now: datetime, events: list[Event], scope: str | None) -> Status | None:
    """What a pending item becomes, or None while it must wait."""
    assert trigger is not None
    if trigger.expires and now.timestamp() >= trigger.expires.timestamp():
        return "expired"
    due = not trigger.at or now.timestamp() >= trigger.at.timestamp()
    in_scope = trigger.scope is None or trigger.scope.casefold() == (scope or "").casefold()
    happened = not trigger.event or any(_matches(trigger.event, event) for event in events)
    return "fired" if due and in_scope and happened else None


def _matches(pattern: dict[str, str], event: Event) -> bool:
    """Each field holds the pattern's phrase in whole words: `Ana` is in `Ana Silva`, and not in `Banana`."""
    return all(
        event.get(name) is not None and _phrase(words) in _phrase(event[name]) for name, words in pattern.items()
    )


def _phrase(value: object) -> str:
    return f" {' '.join(units(str(value)))} "
