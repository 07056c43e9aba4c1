"""Whether a simulated result agrees with the task's records and with the episode's earlier calls."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from agentlab.episode import Action, Record

NAMING = ("id", "uri", "name")  # any of these names a record, whichever is its key
_OWN_KEY = re.compile(r".+(_id|Id|ID|_uri|Uri)")


class Exchange(NamedTuple):
    action: Action
    writes: bool
    result: Any = None
    error: str | None = None


def contradiction(records: Iterable[Record], earlier: Sequence[Exchange], new: Exchange) -> str | None:
    """What is wrong with the new result, in words for the model that wrote it."""
    known = list(records)
    for exchange in earlier:
        known = _after(known, exchange) if exchange.error is None else known
    arguments = new.action.arguments
    if new.error is not None:
        if not new.writes and (named := _named(arguments, known)) and (field := _asked_field(arguments, named)):
            return f"{_label(arguments)} exists and has {field}, so this is no error"
        return None
    if isinstance(new.result, dict):
        # A read may be a search, whose result need not repeat its words.
        echoed = arguments if new.writes else {n: v for n, v in arguments.items() if n == "id" or _OWN_KEY.fullmatch(n)}
        if field := _differing(new.result, echoed):
            return f"{field} is {_json(arguments[field])} in the call, not {_json(new.result[field])}"
    standing = _untouched(known, new)
    for claim in _claims(known, new):
        named = _named(claim, standing)
        fields = [_differing(claim, record) for record in named]
        if fields and all(fields):  # two people may share a name, so one record that agrees is enough
            field = str(fields[-1])
            return f"{field} of {_label(claim)} is {_json(named[-1][field])}, not {_json(claim[field])}"
    return None


def _after(known: Sequence[Record], exchange: Exchange) -> list[Record]:
    """Each claim joins the record that it is about, or becomes a new one."""
    after = _untouched(known, exchange)
    for claim in _claims(known, exchange):
        record = next((r for r in _named(claim, after) if not _differing(claim, r)), {})
        after = [*(r for r in after if r is not record), {**record, **claim}]
    return after


def _claims(known: Sequence[Record], exchange: Exchange) -> list[Record]:
    """The records that an exchange states: each object in the result, and what a write set."""
    arguments, result = exchange.action.arguments, exchange.result
    claims = list(_objects(result))
    if exchange.writes:
        whole = {**arguments, **claims.pop(0)} if isinstance(result, dict) else arguments
        return [whole, *_objects(list(arguments.values())), *claims]
    if isinstance(result, dict):
        if _key(result) is None and (key := _key(arguments)):
            claims[0] = {key: arguments[key], **result}
    elif not isinstance(result, list) and (key := _key(arguments)):
        field = _asked_field(arguments, _named(arguments, known)) or str(exchange.action)
        claims.append({key: arguments[key], field: result})
    return claims


def _objects(value: Any) -> Iterator[Record]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)


def _asked_field(arguments: Record, records: Sequence[Record]) -> str | None:
    """The field that an argument's value names, as in `get_contact(name="Ana", key="email")`."""
    return next((v for v in arguments.values() if isinstance(v, str) and any(v in r for r in records)), None)


def _key(record: Record) -> str | None:
    """The field that identifies a record. In `{order_id, user_id}` it is the first."""
    names = ["id", *filter(_OWN_KEY.fullmatch, record), *NAMING]
    return next((name for name in names if isinstance(record.get(name), str | int)), None)


def _named(claim: Record, known: Sequence[Record]) -> list[Record]:
    if (key := _key(claim)) is None:
        return []
    named = [r for r in known if key in r and (key in NAMING or key == _key(r)) and _same(r[key], claim[key])]
    if key.lower().endswith("uri"):  # a URI names one thing, whatever its field is called; an id may not
        named += [r for r in known if key not in r and "uri" in r and _same(r["uri"], claim[key])]
    return named


def _untouched(known: Sequence[Record], exchange: Exchange) -> list[Record]:
    """A write may have changed anything about the records that it names, so they bind no longer."""
    if not exchange.writes:
        return list(known)
    values = [value for part in _objects(exchange.action.arguments) for value in part.values()]
    given = [x for value in values for x in (value if isinstance(value, list) else [value])]
    return [r for r in known if not any(k in r and _same(r[k], v) for k in (_key(r), *NAMING) if k for v in given)]


def _differing(claim: Record, record: Record) -> str | None:
    return next((name for name in claim if name in record and not _same(claim[name], record[name])), None)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return _differing(one, other) is None
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(any(_same(a, b) for b in other) for a in one)
    return one == other or str(one).strip().casefold() == str(other).strip().casefold()


def _label(record: Record) -> str:
    key = str(_key(record))
    return f"{key} {_json(record[key])}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)[:200]
