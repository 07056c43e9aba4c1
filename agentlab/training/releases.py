"""Immutable releases of data, sampling weights and harness, and their review. `release_files` has the format."""

import difflib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import AwaitingReview, InputError, unknown
from agentlab.tasks.skills import Skill, Skills
from agentlab.training.preflight import check_trainable, checked_weight
from agentlab.training.release_files import (
    LOG,
    RECORDS,
    Stored,
    as_json,
    digest,
    locked,
    read_sealed,
    store_episodes,
    write_sealed,
)

__all__ = ["Content", "Release", "Releases"]

ID_LENGTH = 12
MAX_INSTRUCTIONS, MAX_NOTE = 2**20, 10_000  # characters
MAX_SEARCHED = 100_000  # folders
PENDING, APPROVED, EDITED, REJECTED, ROLLED_BACK = "pending", "approved", "edited", "rejected", "rolled back"
PROPOSED, RESTORED = "proposed", "restored"  # the events that are no status; a rollback restores its target
PERSON = "person"
REVIEWS = (PERSON, "approve_all", "not_worse")


@dataclass(frozen=True)
class Content:
    """What a release holds: a harness's instructions and skills, and data, tasks and weights. No model is in it.

    `data` has episodes by group, and refuses any that is kept for evaluation. `tasks` are blueprints, as JSON objects.
    `group_weights` may name groups that are kept elsewhere. A template without a weight has 1.
    """

    instructions: str
    skills: Skills | None = None
    data: Mapping[str, Sequence[Episode]] = field(default_factory=dict, repr=False)
    tasks: Sequence[dict[str, Any]] = field(default=(), repr=False)
    group_weights: Mapping[str, float] = field(default_factory=dict)
    template_weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str) or len(self.instructions) > MAX_INSTRUCTIONS:
            raise InputError(f"instructions must be text of at most {MAX_INSTRUCTIONS:,} characters")
        if not isinstance(self.skills, Skills | None):
            raise InputError(f"skills must be Skills or None, not {self.skills!r:.60}; Skills.read reads a folder")
        if not list_of(self.tasks, dict):
            raise InputError("tasks must be a list of JSON objects")
        object.__setattr__(self, "tasks", tuple(as_json(list(self.tasks), "tasks")))
        for name, kind, checked in (
            ("data", "data group", _trainable),
            ("group_weights", "group", checked_weight),
            ("template_weights", "template", checked_weight),
        ):
            given = getattr(self, name)
            if not isinstance(given, Mapping) or not all(isinstance(key, str) and key for key in given):
                raise InputError(f"{name} must be a mapping whose keys are names")
            object.__setattr__(self, name, {key: checked(value, f"{kind} {key!r}") for key, value in given.items()})
        if self.group_weights and not any(self.group_weights.values()):
            raise InputError("the group weights are all zero, so nothing could be sampled")

    def without_groups(self, names: Sequence[str]) -> Self:
        """A group that is kept elsewhere cannot be taken away, so its weight becomes zero."""
        data, weights = dict(self.data), dict(self.group_weights)
        for name in names:
            if name in self.data:
                data.pop(name, None)
                weights.pop(name, None)
            elif name in weights:
                weights[name] = 0.0
            elif known := {**self.data, **self.group_weights}:
                raise unknown("group", name, known)
            else:
                raise InputError(f"no group {name!r}: this release has none")
        return replace(self, data=data, group_weights=weights)

    def retyped(self, instructions: str) -> Self:
        """With instructions as a person left them. An editor's line endings and last newline are no change."""
        before, after = (re.sub(r"\r\n?", "\n", text).strip() for text in (self.instructions, instructions))
        return self if after == before else replace(self, instructions=after)


@dataclass(frozen=True)
class Release:
    """Its `id` is a hash of content, parent and round. Its files are read only as far as they are asked for."""

    id: str
    parent: str | None  # its id
    round: int
    edited_from: str | None  # the id of the proposal that a person changed into this one
    folder: Path = field(repr=False, compare=False)
    seal: str = field(repr=False, compare=False)  # the hash of its record

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_sealed(self.folder / RECORDS / f"{self.id}.json", self.seal)

    @cached_property
    def content(self) -> Content:
        stored = self.record["content"]
        skills = None if stored["skills"] is None else Skills(Skill(**skill) for skill in stored["skills"])
        data = {name: Stored(self.folder, reference) for name, reference in stored["data"].items()}
        return Content(**stored | {"skills": skills, "data": data})

    @property
    def evidence(self) -> dict[str, Any]:
        return self.record["evidence"]

    @cached_property
    def quarantine(self) -> tuple[tuple[Episode, str], ...]:
        """Episodes that were kept out of the data, each with the reason."""
        held = self.record["quarantine"]
        return tuple(zip(Stored(self.folder, held["file"]), held["reasons"], strict=True)) if held else ()

    @property
    def quarantine_reasons(self) -> list[str]:
        """Without reading the episodes."""
        return held["reasons"] if (held := self.record["quarantine"]) else []

    def verify(self) -> None:
        """Raise `InputError` if any of its files has been changed or removed."""
        record = replace(self).record  # a copy has nothing cached
        held = [record["quarantine"]["file"]] if record["quarantine"] else []
        for reference in (*record["content"]["data"].values(), *held):
            Stored(self.folder, reference).verify()


class Releases:
    """A store. Every call reads it anew, and so sees what other processes decided. An `id` may be a unique prefix."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: not a folder")

    @classmethod
    def find(cls, folder: str | Path) -> Self:
        """The store that exists in a folder, or the only one beneath it."""
        top = cls(folder).folder
        if (top / LOG).exists():
            return cls(top)
        found = sorted(place for place, _, files in islice(os.walk(top), MAX_SEARCHED) if LOG in files)
        if len(found) > 1:
            named = "".join(f"\n  {shlex.quote(place)}{cls(place)._waiting()}" for place in found)
            raise InputError(f"{top} holds {len(found)} stores of releases; name one of them:{named}")
        if not found:
            raise InputError(f"{top}: {'no releases in or beneath it' if top.exists() else 'no such folder'}")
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
        """Proposing the same content, parent and round again gives the first release, with its evidence and decision.

        The parent must have been approved, and a release without one is approved at once. `evidence` is any JSON
        object. A reviewer is shown `summary` (sentences), `dev` (the rates `before` and `after`), `decisions` (their
        records) and `examples` (each a `title` and a `text`) in a form of their own, and other keys as JSON.
        """
        if isinstance(round, bool) or not isinstance(round, Integral) or round < 0:
            raise InputError(f"round must be a whole number, 0 or more, not {round!r:.40}")
        if not isinstance(evidence := as_json(evidence, "evidence"), dict):
            raise InputError("evidence must be a JSON object")
        with self._writing() as log:
            above = None if parent is None else log.find(parent).id
            if above and not log.was_approved(above):
                raise InputError(f"the parent {above} is {log.standing(above).status}; go on from what `gate` returns")
            # An id hashes the bytes of the episodes, and an earlier release may hold them in an earlier format.
            for earlier in log.releases.values():
                if (earlier.parent, earlier.round) == (above, round) and earlier.content == content:
                    return earlier
            id, record = self._identified(content, above, int(round))
            if id not in log.releases:
                log.add_release(id, record | {"evidence": evidence, "quarantine": self._held(list(quarantine))})
                if above is None:
                    log.add(APPROVED, id, "start")
            return log.releases[id]

    def gate(self, release: Release, review: str, evidence: dict[str, Any] | None = None) -> Release:
        """The release to go on with: this one, its edited version, or else the nearest ancestor that is approved.

        A decision that exists wins over `review`. Otherwise `person` raises `AwaitingReview`, `approve_all` approves,
        and `not_worse` approves unless the evidence says that dev success fell, which is no test of significance.
        `evidence` is what has been measured since the proposal, and takes the place of the proposal's own.
        """
        if review not in REVIEWS:
            raise unknown("review", review, REVIEWS)
        with self._writing() as log:
            proposal = log.find(release)
            release = log.latest(proposal)
            for each in {proposal, release}:
                each.verify()
            if log.standing(release.id).status == PENDING:
                if review == PERSON:
                    raise AwaitingReview(self._invitation(release))
                status, why = _by_rule(review, evidence or release.evidence)
                log.add(status, release.id, f"rule:{review}", why)
            standing = [id for id in log.lineage(release.id) if log.standing(id).status == APPROVED]
            if (outcome := log.releases[standing[-1]]) != release:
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
            log.require_pending(proposal := log.find(id))
            new, record = self._identified(content, proposal.parent, proposal.round)
            if new == proposal.id:
                raise InputError(f"the edit changes nothing in release {new}; approve it instead")
            if new in log.releases:
                raise InputError(f"the edit gives release {new}, which exists and is {log.standing(new).status}")
            log.add(EDITED, proposal.id, PERSON, note)
            log.add_release(new, proposal.record | record, edited_from=proposal.id)
            if approve:
                log.add(APPROVED, new, PERSON, note)
            return log.releases[new]

    def rollback(self, id: str | Release, note: str = "") -> Release:
        """Make a release current that once was approved. A running loop notices at its next gate.

        The approved releases under the same root that are not in its lineage become `rolled back`, with the undecided
        proposals on top of them. Nothing is deleted, and a rollback to one of those restores it.
        """
        with self._writing() as log:
            if not log.was_approved((release := log.find(id)).id):
                raise InputError(f"release {release.id} was never approved, so there is no going back to it")
            release.verify()
            if log.current != release:
                log.add(RESTORED, release.id, PERSON, note)
            return release

    @property
    def current(self) -> Release | None:
        """The last that was approved or rolled back to."""
        return _Log(self.folder).current

    @property
    def pending(self) -> list[Release]:
        log = _Log(self.folder)
        return [release for id, release in log.releases.items() if log.standing(id).status == PENDING]

    def __getitem__(self, id: str | Release) -> Release:
        return _Log(self.folder).find(id)

    def __iter__(self) -> Iterator[Release]:
        return iter(_Log(self.folder).releases.values())

    def latest(self, id: str | Release) -> Release:
        """A proposal, or the version that its edits have led to."""
        log = _Log(self.folder)
        return log.latest(log.find(id))

    def lineage(self, id: str | Release) -> list[Release]:
        """From the root to this release."""
        log = _Log(self.folder)
        return [log.releases[each] for each in log.lineage(log.find(id).id)]

    def status(self, id: str | Release) -> str:
        """`pending`, `approved`, `edited`, `rejected` or `rolled back`. Only a pending release can be decided."""
        log = _Log(self.folder)
        return log.standing(log.find(id).id).status

    def history(self, id: str | Release) -> list[dict[str, str]]:
        """The log's entries about a release, oldest first."""
        log = _Log(self.folder)
        own = log.find(id).id
        return [{key: e[key] for key in ("time", "event", "by", "note")} for e in log.entries if e["id"] == own]

    def diff(self, id: str | Release, against: str | Release | None = None) -> str:
        """A unified diff of instructions and skills, then changed weights and counts. By default from the parent."""
        release = self[id]
        base = release.parent if against is None else against
        lines = _changes(None if base is None else self[base], release)
        return "\n".join(visible(line.replace("\n", "\\n")) for line in lines) or "no changes"

    def table(self) -> pd.DataFrame:
        log = _Log(self.folder)
        rows = [(id, each.round, each.parent or "", *log.standing(id)) for id, each in log.releases.items()]
        return pd.DataFrame(rows, columns=["id", "round", "parent", *_Standing._fields])

    def command(self, *words: str) -> str:
        """The command line that does this to the store."""
        folder = f"./{self.folder}" if str(self.folder).startswith("-") else str(self.folder)
        return shlex.join(["agentlab", "releases", folder, *words])

    @contextmanager
    def _writing(self) -> Iterator["_Log"]:
        """What is added to the log is saved together, or not at all."""
        with locked(self.folder):
            log = _Log(self.folder)
            before = len(log.entries)
            yield log
            if len(log.entries) > before:
                write_sealed(self.folder / LOG, {"log": log.entries})

    def _identified(self, content: Content, parent: str | None, round: int) -> tuple[str, dict[str, Any]]:
        """Writes the content's episodes. Returns the id, and the part of the record that it is the hash of."""
        if not isinstance(content, Content):
            raise InputError(f"a release holds a Content, not {content!r:.60}")
        content = replace(content)  # checked again, since its mappings could have been changed in place
        skills = None if content.skills is None else [_stored(skill) for skill in content.skills]
        data = {name: store_episodes(self.folder, each, f"data group {name!r}") for name, each in content.data.items()}
        record = {"parent": parent, "round": round, "content": vars(content) | {"skills": skills, "data": data}}
        return digest(record)[:ID_LENGTH], record

    def _held(self, quarantine: list[tuple[Episode, str]]) -> dict[str, Any] | None:
        for number, pair in enumerate(quarantine, start=1):
            match pair:
                case (Episode(), str()):
                    continue
            raise InputError(f"quarantine, item {number}: must be an episode and the reason, as text")
        if not quarantine:
            return None
        episodes, reasons = zip(*quarantine, strict=True)
        return {"file": store_episodes(self.folder, episodes, "quarantine"), "reasons": reasons}

    def _decide(self, id: str | Release, status: str, note: str) -> Release:
        with self._writing() as log:
            if log.standing((release := log.find(id)).id).status != status:
                log.require_pending(release)
                if status == APPROVED:
                    release.verify()
                log.add(status, release.id, PERSON, note)
            return release

    def _invitation(self, release: Release) -> str:
        actions = (["show"], ["approve"], ["reject"], ["edit", "--help"])
        commands = "".join(f"\n  {self.command(action, release.id, *more)}" for action, *more in actions)
        return f"release {release.id} of round {release.round} awaits review; decide, then run this again:{commands}"

    def _waiting(self) -> str:
        try:
            return f"  ({len(pending)} pending)" if (pending := self.pending) else ""
        except InputError:
            return "  (cannot be read)"


def dev_rates(evidence: dict[str, Any]) -> tuple[float, float] | None:
    match evidence.get("dev"):
        case {"before": int(before) | float(before), "after": int(after) | float(after)}:
            return before, after
    return None


def _by_rule(review: str, evidence: dict[str, Any]) -> tuple[str, str]:
    if review == "approve_all":
        return APPROVED, "approved without looking at the evidence"
    if (rates := dev_rates(evidence)) is None:
        return APPROVED, "there is no dev evidence, so nothing shows it to be worse"
    before, after = rates
    status, what = (APPROVED, "did not fall") if after >= before else (REJECTED, "fell")
    return status, f"dev {what}: {before:g} before, {after:g} after"


class _Standing(NamedTuple):
    status: str
    by: str = ""
    note: str = ""


class _Log:
    """The entries of `releases.json`, and what follows from them. A release exists once the log names it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[dict[str, Any]] = []
        self.releases: dict[str, Release] = {}
        self.current: Release | None = None
        self._decided: dict[str, _Standing] = {}
        self._undone: dict[str, _Standing] = {}
        for entry in read_sealed(folder / LOG)["log"] if (folder / LOG).exists() else ():
            self._apply(entry)

    def add(self, event: str, id: str, by: str = "", note: str = "", **details: Any) -> None:
        if not isinstance(note, str) or len(note) > MAX_NOTE:
            raise InputError(f"a note must be text of at most {MAX_NOTE:,} characters")
        time = datetime.now(UTC).isoformat(timespec="seconds")
        self._apply({"event": event, "id": id, "by": by, "note": note, "time": time, **details})

    def add_release(self, id: str, record: dict[str, Any], edited_from: str | None = None) -> None:
        seal = write_sealed(self.folder / RECORDS / f"{id}.json", record)
        self.add(PROPOSED, id, parent=record["parent"], round=record["round"], edited_from=edited_from, record=seal)

    def _apply(self, entry: dict[str, Any]) -> None:
        self.entries.append(entry)
        event, id = entry["event"], entry["id"]
        if event == PROPOSED:
            source = entry["edited_from"]
            self.releases[id] = Release(id, entry["parent"], entry["round"], source, self.folder, entry["record"])
        elif event == RESTORED:
            kept = self.lineage(id)
            for other in filter(self.was_approved, self._decided):
                if other in kept:
                    self._undone.pop(other, None)
                elif self.lineage(other)[0] == kept[0]:
                    self._undone.setdefault(other, _Standing(ROLLED_BACK, entry["by"], entry["note"]))
        else:
            self._decided[id] = _Standing(event, entry["by"], entry["note"])
        if event in (APPROVED, RESTORED):
            self.current = self.releases[id]

    def standing(self, id: str) -> _Standing:
        """A proposal that nobody has decided falls with its parent."""
        if id in self._decided:
            return self._undone.get(id, self._decided[id])
        return self._undone.get(self.releases[id].parent or "", _Standing(PENDING))

    def was_approved(self, id: str) -> bool:
        return id in self._decided and self._decided[id].status == APPROVED

    def require_pending(self, release: Release) -> None:
        status, by, _ = self.standing(release.id)
        if status != PENDING:
            advice = "; to undo that, roll back to its parent" if status == APPROVED and release.parent else ""
            raise InputError(f"release {release.id} is already {status} (by {by}){advice}")

    def lineage(self, id: str) -> list[str]:
        line = [id]
        while parent := self.releases[line[-1]].parent:
            line.append(parent)
        return line[::-1]

    def latest(self, release: Release) -> Release:
        """A proposal, or the version that its edits have led to. An edit always comes later in the log."""
        for each in self.releases.values():
            release = each if each.edited_from == release.id else release
        return release

    def find(self, wanted: str | Release) -> Release:
        prefix = wanted.id if isinstance(wanted, Release) else str(wanted).strip().lower()
        found = [id for id in self.releases if prefix and id.startswith(prefix)]
        if len(found) > 1:
            raise InputError(f"{self.folder}: {prefix!r} starts several releases: {', '.join(found)}")
        if not found:
            latest = f"the latest are {', '.join([*self.releases][-5:])}" if self.releases else "it has none yet"
            raise InputError(f"{self.folder}: no release {prefix!r:.60}; {latest}")
        return self.releases[found[0]]


def list_of(value: Any, kind: type) -> bool:
    return isinstance(value, Sequence) and all(isinstance(each, kind) for each in value)


def _trainable(group: Sequence[Episode], place: str) -> Sequence[Episode]:
    if isinstance(group, Stored):  # it was checked on its way in
        return group
    if not list_of(group, Episode):
        raise InputError(f"{place} must be a list of episodes")
    check_trainable(group, place)
    return tuple(group)


def visible(text: str) -> str:
    """With control and invisible characters spelled out: they could drive a terminal, or hide words from a review."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def _changes(base: Release | None, release: Release) -> Iterator[str]:
    old, new = base.content if base else Content(""), release.content
    old_texts, new_texts = _texts(old), _texts(new)
    for name in old_texts | new_texts:
        labels = f"{base.id if base else 'nothing'}/{name}", f"{release.id}/{name}"
        yield from difflib.unified_diff(old_texts.get(name, []), new_texts.get(name, []), *labels, lineterm="")
    for kind in ("group", "template"):
        for name, *pair in _differing(getattr(old, f"{kind}_weights"), getattr(new, f"{kind}_weights")):
            short = ["none" if weight is None else f"{weight:.4g}" for weight in pair]
            before, after = pair if short[0] == short[1] else short
            yield f"{kind} weight {name}: {before} -> {after}"
    for name, *pair in _differing(old.data, new.data):
        before, after = ("none" if group is None else f"{len(group):,}" for group in pair)
        yield f"episodes in {name}: {before} -> {after}{' (not the same ones)' * (before == after)}"
    if old.tasks != new.tasks:
        had, has = (Counter(json.dumps(task, sort_keys=True) for task in each.tasks) for each in (old, new))
        added, removed = (has - had).total(), (had - has).total()
        how = f"{added:,} added, {removed:,} removed" if added or removed else "in another order"
        yield f"tasks: {len(old.tasks):,} -> {len(new.tasks):,} ({how})"


def _texts(content: Content) -> dict[str, list[str]]:
    skills = {f"skills/{skill.name}/SKILL.md": str(skill).split("\n")[:-1] for skill in content.skills or ()}
    return {"instructions": content.instructions.split("\n") if content.instructions else [], **skills}


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(name, old.get(name), new.get(name)) for name in sorted({*old, *new}) if old.get(name) != new.get(name)]


def _stored(skill: Skill) -> dict[str, Any]:
    """A switch that is off is left out, so that a new one changes no release's id."""
    return {name: value for name, value in asdict(skill).items() if value is not False}
