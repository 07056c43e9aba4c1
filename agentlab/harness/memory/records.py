"""What is remembered, and the checks that it passes on the way in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

from agentlab.errors import InputError, unknown

Kind = Literal["user_model", "episodic", "long_term", "prospective"]
Trust = Literal["untrusted", "agent", "user"]
Status = Literal["pending", "fired", "done", "cancelled", "expired"]
Time: TypeAlias = date | str | float
Ids: TypeAlias = "Record | int | Iterable[Record | int]"

KINDS: tuple[Kind, ...] = get_args(Kind)
TRUST: tuple[Trust, ...] = get_args(Trust)  # from least to most
STATUSES: tuple[Status, ...] = get_args(Status)
MAX_TEXT = 100_000
MAX_NAME = 2_000


@dataclass(frozen=True)
class Trigger:
    """When a prospective item fires. Every condition that is set must hold."""

    at: datetime | None = None
    event: dict[str, str] | None = None
    scope: str | None = None
    expires: datetime | None = None


@dataclass(frozen=True)
class Record:
    id: int  # never used again, even after a deletion
    text: str
    source: str
    time: datetime
    kind: Kind
    trust: Trust
    importance: float
    evidence: tuple[int, ...] = ()  # the records that it was derived from
    superseded_by: int | None = None
    trigger: Trigger | None = None
    status: Status | None = None  # of a prospective item


def draft(
    text: str,
    source: str | None = "",
    time: Time | None = None,
    kind: str = "episodic",
    trust: str = "untrusted",
    importance: float = 0.5,
    evidence: Ids = (),
) -> Record:
    """A checked record that has no id yet."""
    if not checked_text("text", text, MAX_TEXT).strip():
        raise InputError("text is empty, so there is nothing to remember")
    if not isinstance(importance, Real) or not 0 <= importance <= 1:
        raise InputError(f"importance must be a number from 0 to 1, not {importance!r}")
    return Record(
        id=0,
        text=text,
        source="" if source is None else checked_text("source", source),
        time=datetime.now() if time is None else moment("time", time),
        kind=choice("kind", kind, KINDS),
        trust=choice("trust", trust, TRUST),
        importance=float(importance),
        evidence=record_ids("evidence", evidence),
    )


def checked_text(name: str, value: object, limit: int = MAX_NAME) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}")
    if len(value) > limit:
        raise InputError(f"{name} has {len(value):,} characters, and the limit is {limit:,}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name} is not valid Unicode at character {error.start + 1}") from None
    return value


def choice(name: str, value: object, known: tuple[str, ...]) -> Any:
    if not isinstance(value, str) or value.lower() not in known:
        raise unknown(name, value, known)
    return value.lower()


def moment(name: str, value: object) -> datetime:
    """A datetime from one, from a date, from ISO 8601 text, or from seconds since 1970 in UTC."""
    try:
        if isinstance(value, date | str):
            time = datetime.fromisoformat(value.strip() if isinstance(value, str) else value.isoformat())
            time.timestamp()  # times are compared by it, and the calendar's first and last days may have none
            return time
        if isinstance(value, Real) and not isinstance(value, bool):
            return datetime.fromtimestamp(float(value), UTC)
    except (ValueError, OverflowError, OSError):
        pass
    raise InputError(f"{name} must be a datetime, ISO text such as '2025-03-01 09:30', or seconds, not {value!r:.60}")


def record_id(name: str, value: object) -> int:
    number = value.id if isinstance(value, Record) else value
    if not isinstance(number, Integral) or isinstance(number, bool) or not 0 <= int(number) < 2**63:
        raise InputError(f"{name} takes a record or its id, not {value!r:.60}")
    return int(number)


def record_ids(name: str, values: object) -> tuple[int, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
    listed: Any = () if values is None else values if several else [values]
    return tuple(sorted({record_id(name, value) for value in listed}))
