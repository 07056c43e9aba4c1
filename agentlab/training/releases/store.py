"""A folder of releases, and the gate that each passes."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock

from agentlab.episode import Episode
from agentlab.errors import AwaitingReview, InputError, unknown
from agentlab.training.releases.changes import changes
from agentlab.training.releases.content import Content, store_content
from agentlab.training.releases.log import APPROVED, EDITED, PENDING, PROPOSED, REJECTED, RESTORED, Log
from agentlab.training.releases.release import Release, record_path, store_quarantine
from agentlab.training.releases.rules import PERSON, REVIEWS, RULES
from agentlab.training.releases.sealed import LOG, as_json, clear_drafts, digest, write_sealed

ID_LENGTH = 12
START = "start"  # what approves a root
MAX_SEARCHED = 100_000  # folders
COLUMNS = ("id", "round", "parent", "status", "by", "note")


class Releases:
    """Every call reads the folder anew, so it sees what other processes decided. An `id` may be a unique prefix."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: not a folder")

    @classmethod
    def find(cls, folder: str | Path) -> Self:
        """The store that exists in a folder, or the only one beneath it."""
        top = cls(folder)
        if (top.folder / LOG).exists():
            return top
        found = sorted(place for place, _, files in islice(os.walk(top.folder), MAX_SEARCHED) if LOG in files)
        if len(found) > 1:
            named = "".join(f"\n  {shlex.quote(place)}{_waiting(cls(place))}" for place in found)
            raise InputError(f"{top.folder} holds {len(found)} stores of releases; name one of them:{named}")
        if not found:
            raise InputError(
                f"{top.folder}: {'no releases in or beneath it' if top.folder.exists() else 'no such folder'}"
            )
        return cls(found[0])

    def propose(
        self,
        content: Content,
        *,
        parent: Release | None,
        round: int,
        evidence: dict[str, Any],
        quarantine: Sequence[tuple[Episode, str]] = (),
    ) -> Release:
        """Proposing the same content, parent and round again gives the first release, with its evidence."""
        if isinstance(round, bool) or not isinstance(round, Integral) or round < 0:
            raise InputError(f"round must be a whole number, 0 or more, not {round!r:.40}")
        if not isinstance(evidence := as_json(evidence, "evidence"), dict):
            raise InputError("evidence must be a JSON object")
        with self._writing() as log:
            above = None if parent is None else log.find(parent).id
            if above and not log.was_approved(above):
                raise InputError(f"the parent {above} is {log.standing(above).status}; go on from what `gate` returns")
            id, record = self._identified(content, above, int(round))
            if id not in log.releases:
                held = store_quarantine(self.folder, quarantine)
                self._add(log, id, record | {"evidence": evidence, "quarantine": held})
                if above is None:
                    log.add(APPROVED, id, START)
            return log.releases[id]

    def gate(self, release: Release, review: str) -> Release:
        """The release to go on with. A decision that exists wins over `review`."""
        if review not in REVIEWS:
            raise unknown("review", review, REVIEWS)
        with self._writing() as log:
            (release := log.find(release)).verify()
            if (edited := log.releases[log.latest(release.id)]) != release:
                (release := edited).verify()
            if log.standing(release.id).status == PENDING:
                if review == PERSON:
                    raise AwaitingReview(self._invitation(release))
                approves, why = RULES[review](release.evidence)
                log.add(APPROVED if approves else REJECTED, release.id, f"rule:{review}", why)
            if (outcome := log.outcome(release.id)) != release:
                outcome.verify()
            return outcome

    def approve(self, id: str | Release, note: str = "") -> Release:
        return self._decide(id, APPROVED, note)

    def reject(self, id: str | Release, note: str = "") -> Release:
        return self._decide(id, REJECTED, note)

    def edit(self, id: str | Release, content: Content, note: str = "", *, approve: bool = True) -> Release:
        """Put `content` in place of a proposal, as a new release that keeps its evidence and quarantine.

        It is approved at once, or without `approve` it awaits review as the proposal did.
        """
        with self._writing() as log:
            _require_pending(log, proposal := log.find(id))
            new, record = self._identified(content, proposal.parent, proposal.round)
            if new == proposal.id:
                raise InputError(f"the edit changes nothing in release {new}; approve it instead")
            if new in log.releases:
                raise InputError(f"the edit gives release {new}, which exists and is {log.standing(new).status}")
            log.add(EDITED, proposal.id, PERSON, note)
            self._add(log, new, proposal.record | record, edited_from=proposal.id)
            if approve:
                log.add(APPROVED, new, PERSON, note)
            return log.releases[new]

    def rollback(self, id: str | Release, note: str = "") -> Release:
        """Make a release current that once was approved. Giving one that was rolled back undoes that."""
        with self._writing() as log:
            if not log.was_approved((release := log.find(id)).id):
                raise InputError(f"release {release.id} was never approved, so there is no going back to it")
            release.verify()
            if log.current != release.id:
                log.add(RESTORED, release.id, PERSON, note)
            return release

    @property
    def current(self) -> Release | None:
        """The last that was approved or rolled back to."""
        log = Log(self.folder)
        return log.releases[log.current] if log.current else None

    @property
    def pending(self) -> list[Release]:
        log = Log(self.folder)
        return [release for id, release in log.releases.items() if log.standing(id).status == PENDING]

    def __getitem__(self, id: str | Release) -> Release:
        return Log(self.folder).find(id)

    def __iter__(self) -> Iterator[Release]:
        return iter(Log(self.folder).releases.values())

    def lineage(self, id: str | Release) -> list[Release]:
        """From the root to this release."""
        log = Log(self.folder)
        return [log.releases[each] for each in log.lineage(log.find(id).id)]

    def status(self, id: str | Release) -> str:
        log = Log(self.folder)
        return log.standing(log.find(id).id).status

    def history(self, id: str | Release) -> list[dict[str, str]]:
        """The log's entries about a release, oldest first."""
        log = Log(self.folder)
        own = log.find(id).id
        return [{key: e[key] for key in ("time", "event", "by", "note")} for e in log.entries if e["id"] == own]

    def diff(self, id: str | Release, against: str | Release | None = None) -> str:
        """What changed from `against`, which is by default the parent."""
        release = self[id]
        base = release.parent if against is None else against
        return changes(None if base is None else self[base], release)

    def table(self) -> pd.DataFrame:
        log = Log(self.folder)
        rows = [(id, each.round, each.parent or "", *log.standing(id)) for id, each in log.releases.items()]
        return pd.DataFrame(rows, columns=list(COLUMNS))

    def command(self, *words: str) -> str:
        """The command line that does this to the store."""
        folder = f"./{self.folder}" if str(self.folder).startswith("-") else str(self.folder)
        return shlex.join(["agentlab", "releases", folder, *words])

    @contextmanager
    def _writing(self) -> Iterator[Log]:
        """What is added to the log is saved together, or not at all. Readers need no lock."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".releases.lock"):
            clear_drafts(self.folder)
            log = Log(self.folder)
            before = len(log.entries)
            yield log
            if len(log.entries) > before:
                log.save()

    def _identified(self, content: Content, parent: str | None, round: int) -> tuple[str, dict[str, Any]]:
        record = {"parent": parent, "round": round, "content": store_content(self.folder, content)}
        return digest(record)[:ID_LENGTH], record

    def _add(self, log: Log, id: str, record: dict[str, Any], edited_from: str | None = None) -> None:
        seal = write_sealed(record_path(self.folder, id), record)
        log.add(PROPOSED, id, parent=record["parent"], round=record["round"], edited_from=edited_from, record=seal)

    def _decide(self, id: str | Release, status: str, note: str) -> Release:
        with self._writing() as log:
            if log.standing((release := log.find(id)).id).status != status:
                _require_pending(log, release)
                if status == APPROVED:
                    release.verify()
                log.add(status, release.id, PERSON, note)
            return release

    def _invitation(self, release: Release) -> str:
        actions = (["show"], ["approve"], ["reject"], ["edit", "--help"])
        commands = "".join(f"\n  {self.command(action, release.id, *more)}" for action, *more in actions)
        return f"release {release.id} of round {release.round} awaits review; decide, then run this again:{commands}"


def _require_pending(log: Log, release: Release) -> None:
    status, by, _ = log.standing(release.id)
    if status != PENDING:
        advice = "; to undo that, roll back to its parent" if status == APPROVED and release.parent else ""
        raise InputError(f"release {release.id} is already {status} (by {by}){advice}")


def _waiting(releases: Releases) -> str:
    try:
        return f"  ({len(pending)} pending)" if (pending := releases.pending) else ""
    except InputError:
        return "  (cannot be read)"
