"""Choosing and changing the records of a task's initial state."""

from types import SimpleNamespace
from typing import Any

from agentlab.tasks.suite import Draw


class Row(SimpleNamespace):
    """A record's fields as attributes, and its `key`: an id, or a name in a table that is keyed by names."""


def rows(draw: Draw, table: str, /, **fields: Any) -> list[Row]:
    """The records that have these fields."""
    records = draw.state.get(table, {}).items()
    return [Row(key=key, **record) for key, record in records if fields.items() <= record.items()]


def change(draw: Draw, table: str, key: int | str, /, **fields: Any) -> Row:
    draw.put(table, key, **{**draw.state[table][key], **fields})
    return Row(key=key, **draw.state[table][key])


def some(draw: Draw, table: str, /, **fields: Any) -> Row:
    """A record that this task has not chosen yet, changed to have these fields.

    A template that reshapes a background record, and adds none, leaves no clue in its target's id or position.
    """
    _, key = draw.fresh([(table, key) for key in draw.state[table]])
    return change(draw, table, key, **fields)


def shuffled(draw: Draw, values: list[Any]) -> list[Any]:
    return draw.rng.sample(values, len(values))


def mostly(draw: Draw) -> bool:
    """True two times in three: an obstacle that is sometimes absent has to be observed, and cannot be assumed."""
    return draw.rng.randrange(3) > 0
