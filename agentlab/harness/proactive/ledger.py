"""All that an assistant remembers, and the versioned JSON file that keeps it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from agentlab.errors import InputError, RunError, first_problem
from agentlab.files import replacing
from agentlab.harness.proactive.clock import DAY
from agentlab.harness.proactive.records import Affair, Event, Proposal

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
