"""What an assistant keeps: notifications as events, the affairs that they belong to, and the tasks proposed for them.

The file is one JSON object. It has `format` ("agentlab-affairs"), `format_version` (1) and the fields of `Ledger`, in
which each event, affair and proposal has the fields of its class.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from agentlab.emulator.tools import DAYS
from agentlab.episode import Action
from agentlab.errors import InputError, RunError, first_problem
from agentlab.files import replacing

LIMITS = {"text": 10_000, "sender": 200, "app": 200}

# `refused`: the decider gave no valid decision. `failed`: the service behind it broke.
Outcome = Literal["raised", "queued", "suppressed", "tracked", "refused", "failed"]
Status = Literal["queued", "raised", "suppressed", "approved", "declined"]


@dataclass(frozen=True)
class Notification:
    """Every field is untrusted."""

    text: str
    sender: str = ""
    app: str = ""

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            if not isinstance(value := getattr(self, name), str):
                raise InputError(f"a notification's {name} must be text, not {value!r:.60}")
            if len(value) > limit:
                raise InputError(f"a notification's {name} has {len(value):,} characters, and the limit is {limit:,}")
            # A preview that was cut in an emoji ends in half a character, which no tokenizer or file takes.
            object.__setattr__(self, name, value.encode(errors="replace").decode().strip())
        if not self.text:
            raise InputError("a notification's text is empty")


@dataclass(frozen=True)
class Event:
    """A notification, with what triage did when it arrived."""

    id: int
    time: int
    notification: Notification
    outcome: Outcome
    reason: str = ""
    affair: str | None = None
    decider: str = ""  # empty for a repeat, on which none was asked


@dataclass(frozen=True)
class Affair:
    name: str
    events: tuple[int, ...]  # ids, in the order of their times
    open: bool = True


@dataclass(frozen=True)
class Read:
    action: Action
    shown: str


@dataclass(frozen=True)
class Proposal:
    id: int
    affair: str
    event: int
    goal: str  # all that the user approves, and all that the agent is then told
    start: int
    expires: int
    decider: str
    prepared: tuple[Read, ...] = ()
    status: Status = "queued"
    reason: str = ""  # why it waits, or why it was suppressed
    raised_at: int | None = None

    @property
    def pending(self) -> bool:
        return self.status in ("queued", "raised")


# Moments on the phone's clock, which counts seconds from a Monday 0:00.

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
LATEST = 100 * 52 * WEEK
_TIME = r"([01]?[0-9]|2[0-3]):([0-5][0-9])"
_MOMENT = re.compile(rf"(next )?({'|'.join(DAYS)}),? (?:at )?{_TIME}", re.IGNORECASE | re.ASCII)


def moment(given: int | str, now: int = 0) -> int:
    """Seconds as they are, `Tuesday 9:30` in the week of `now`, or `next Tuesday 9:30` in the week after."""
    if isinstance(given, int) and not isinstance(given, bool) and 0 <= given <= LATEST:
        return given
    if not isinstance(given, str) or not (found := _MOMENT.fullmatch(" ".join(given.split()))):
        raise InputError(f"time should be like 'Tuesday 9:30', or whole seconds from Monday 0:00, not {given!r:.60}")
    week = now // WEEK + bool(found[1])
    return week * WEEK + DAYS.index(found[2].title()) * DAY + int(found[3]) * HOUR + int(found[4]) * MINUTE


def day_of(time: int) -> str:
    return DAYS[time // DAY % 7]


def time_of(time: int) -> str:
    return f"{time % DAY // HOUR}:{time % HOUR // MINUTE:02}"


def spelled(time: int) -> str:
    return f"{day_of(time)} {time_of(time)}"


@dataclass(frozen=True)
class QuietHours:
    start: int = 0  # seconds into the day; equal to `end` when there are none
    end: int = 0

    @classmethod
    def read(cls, text: str | None) -> "QuietHours":
        if text is None:
            return cls()
        if not isinstance(text, str) or not (found := re.fullmatch(rf"{_TIME} ?[-\u2013] ?{_TIME}", text.strip())):
            raise InputError(f"quiet should be like '22:00-7:00', or None, not {text!r:.60}")
        return cls(*(int(found[n]) * HOUR + int(found[n + 1]) * MINUTE for n in (1, 3)))

    def release(self, time: int, expires: int) -> int:
        """When something that is due at `time` may be raised. What would expire before the morning does not wait."""
        if (time - self.start) % DAY >= (self.end - self.start) % DAY:
            return time
        morning = time + (self.end - time) % DAY
        return morning if morning < expires else time


# All that an assistant remembers, and the file that keeps it.

FORMAT, FORMAT_VERSION = "agentlab-affairs", 1
MAX_BYTES = 64 * 2**20
KEPT = 30 * DAY  # longer than any proposal can last
LOCK_SECONDS = 600  # the other process may be waiting for a model


@dataclass
class Ledger:
    now: int = 0
    last_event: int = 0  # ids are never reused, so an old approval names nothing
    last_proposal: int = 0
    events: dict[int, Event] = field(default_factory=dict)
    affairs: dict[str, Affair] = field(default_factory=dict)  # the one with the latest news comes last
    proposals: dict[int, Proposal] = field(default_factory=dict)

    def pending(self) -> list[Proposal]:
        return [proposal for proposal in self.proposals.values() if proposal.pending]

    def latest(self, affair: str) -> Proposal | None:
        return next((each for each in reversed(self.proposals.values()) if each.affair == affair), None)

    def change(self, proposal: Proposal, **fields: Any) -> Proposal:
        changed = self.proposals[proposal.id] = replace(proposal, **fields)
        return changed

    def record(self, event: Event, is_open: bool | None = None) -> Event:
        self.events[event.id], self.last_event = event, event.id
        if event.affair is not None:
            affair = self.affairs.pop(event.affair, Affair(event.affair, ()))
            events = tuple(sorted((*affair.events, event.id), key=lambda number: self.events[number].time))
            self.affairs[affair.name] = Affair(affair.name, events, affair.open if is_open is None else is_open)
        return event

    def forget_the_past(self) -> None:
        """An affair is kept whole for as long as it has news."""
        for affair in [each for each in self.affairs.values() if self._old(self.events[each.events[-1]])]:
            del self.affairs[affair.name]
        self.events = {n: e for n, e in self.events.items() if e.affair in self.affairs or not self._old(e)}
        self.proposals = {n: p for n, p in self.proposals.items() if p.affair in self.affairs}

    def _old(self, event: Event) -> bool:
        return event.time < self.now - KEPT


@cache
def _adapter() -> TypeAdapter[Ledger]:
    return TypeAdapter(Ledger)


@contextmanager
def opened(path: Path) -> Iterator[Ledger]:
    """One process at a time reads the file, and replaces it whole if the block ends well and has changed something."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS)
    with _file_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        with _file_errors(path):
            ledger = _read(path)
        before = _text(ledger)
        yield ledger
        if (text := _text(ledger)) != before:
            if len(text) > MAX_BYTES:
                raise InputError(f"{path}: would pass the limit of {MAX_BYTES // 2**20} MB; go on in a new file")
            with _file_errors(path), replacing(path) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write(text)
    finally:
        lock.release()


@contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise RunError(f"{path}: another process has held it for {LOCK_SECONDS} seconds") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _text(ledger: Ledger) -> str:
    return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(ledger)}, default=str) + "\n"


def _read(path: Path) -> Ledger:
    if not path.exists():
        return Ledger()
    with path.open("rb") as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB")
    if not content.strip():
        return Ledger()
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a file of affairs, as it is not JSON ({error})") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path}: not a file of affairs (its format is not {FORMAT!r})")
    if (version := record.get("format_version")) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")
    for name in (name for name in vars(Ledger()) if name not in record):
        raise InputError(f"{path}: {name} is missing")
    try:
        ledger = _adapter().validate_python(record)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
    for place in _broken(ledger):
        raise InputError(f"{path}: {place}: its id, name or links do not fit the rest of the file")
    # Order carries meaning, and a tool that formats JSON may have sorted the keys as text.
    ledger.events, ledger.proposals = dict(sorted(ledger.events.items())), dict(sorted(ledger.proposals.items()))
    ledger.affairs = dict(sorted(ledger.affairs.items(), key=lambda item: max(item[1].events)))
    return ledger


def _broken(ledger: Ledger) -> Iterator[str]:
    for number, event in ledger.events.items():
        if not number == event.id <= ledger.last_event or not (event.affair is None or event.affair in ledger.affairs):
            yield f"events.{number}"
    for name, affair in ledger.affairs.items():
        owners = {ledger.events[number].affair if number in ledger.events else None for number in affair.events}
        if name != affair.name or owners != {name}:
            yield f"affairs.{name}"
    for number, proposal in ledger.proposals.items():
        owner = ledger.affairs.get(proposal.affair)
        if not number == proposal.id <= ledger.last_proposal or not owner or proposal.event not in owner.events:
            yield f"proposals.{number}"
