"""`Memory`: the store as its callers see it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

from agentlab.errors import InputError, unknown
from agentlab.harness.memory.database import IN_MEMORY, Database, Transaction
from agentlab.harness.memory.embedding import DEFAULT_MODEL, Embed, Embedder
from agentlab.harness.memory.records import (
    KINDS,
    STATUSES,
    Event,
    Ids,
    Kind,
    Record,
    Status,
    Time,
    Trust,
    checked_events,
    checked_text,
    checked_trigger,
    choice,
    draft,
    moment,
    next_status,
    record_id,
    record_ids,
)
from agentlab.harness.memory.search import LONG, PAUSE, Index, Query
from agentlab.harness.memory.words import alternatives, query_terms, undated, units

MAX_QUERY, MAX_TERMS = 10_000, 200  # what is read of a longer query
FIELDS = ("text", "source", "time", "kind", "trust", "importance", "evidence", "supersedes")

Entry = tuple[Record, tuple[int, ...]]  # a draft and what it supersedes
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM records WHERE user = ? LIMIT ?)"
_CURRENT = "superseded_by IS NULL"
_NOT_CONSOLIDATED = f"""{_CURRENT} AND kind = 'episodic' AND NOT EXISTS (
    SELECT 1 FROM evidence JOIN records AS later ON later.id = record
    WHERE cited = records.id AND later.kind = 'long_term')"""


class Memory:
    """One user's memory in an SQLite file, or in this process alone when there is no path.

    `user` is a scope: no call reads or changes another user's records. `embedder` is an encoder's name or folder (mean
    pooling), a function from a list of texts to one vector each, or None for keywords alone. A model is loaded at the
    first text. If the default cannot be loaded, there is one warning and search uses keywords; a model that you named
    raises an error. Records without a vector from this embedder get one at the next search. A function's vectors are
    stored under its `name` attribute or else its qualified name, so two functions need two names.

    Each write is one transaction, and is on the disk when its call returns. Threads may share an instance, and
    processes a file: open it after a fork. A call waits two minutes for another process, and then raises `RunError`.
    """

    def __init__(
        self,
        path: str | Path = IN_MEMORY,
        *,
        user: str = "default",
        embedder: str | Path | Embed | None = DEFAULT_MODEL,
    ) -> None:
        self._user = checked_text("user", user)
        self._given_embedder, self._embedder = embedder, Embedder(embedder)
        self._database = Database(path, user)
        self._index = Index(self._database, self._embedder)

    @classmethod
    def existing(cls, path: str | Path, **options: Any) -> Self:
        """Open a memory without ever making one, so that a mistyped path is an error."""
        file = Path(path).expanduser()
        if not file.exists() or not file.stat().st_size:
            raise InputError(f"{path}: {'an empty file, and not a memory' if file.exists() else 'no such file'}")
        return cls(path, **options)

    def users(self) -> list[str]:
        """Everyone who has a record in the file."""
        with self._database.reading() as db:
            return [user for (user,) in db.execute("SELECT DISTINCT user FROM records ORDER BY user")]

    def check_user(self) -> None:
        """Refuse a file or a user's name that matches no record."""
        users, name = self.users(), self._database.name
        if users and self._user not in users:
            raise InputError(f"{name}: {unknown('user', self._user, users)}")
        if not users and name != IN_MEMORY:
            raise InputError(f"{name}: holds no records")

    def reopened(self, path: str | Path) -> "Memory":
        """The memory at another path, with this one's user and embedder."""
        return Memory(path, user=self._user, embedder=self._given_embedder)

    def copy(self, path: str | Path = IN_MEMORY) -> "Memory":
        """A copy whose changes never reach this memory. It takes the place of any memory at `path`."""
        copy = self.reopened(path)
        copy._database.copy_from(self._database)
        return copy

    def add(
        self,
        text: str,
        source: str = "",
        time: Time | None = None,
        *,
        kind: Kind = "episodic",
        trust: Trust = "untrusted",
        importance: float = 0.5,
        evidence: Ids = (),
        supersedes: Ids = (),
    ) -> Record:
        """Remember a text of up to 100,000 characters. Any call that takes a record also takes its id.

        `time` is a datetime, a date, ISO text or seconds since 1970, and is local if it has no zone. `kind` may also be
        `user_model` or `long_term`. `trust` is `untrusted`, `agent` or `user`, and `importance` runs from 0 to 1. The
        record is trusted no more than the least trusted of its `evidence`, and `supersedes` none that is trusted more.
        """
        return self._store([_entry(text, source, time, kind, trust, importance, evidence, supersedes=supersedes)])[0]

    def add_many(self, entries: Iterable[Mapping[str, Any]]) -> list[Record]:
        """Each entry holds the arguments of `add`. All are stored or none, with one write to the disk."""
        checked = []
        for number, entry in enumerate(entries, start=1):
            try:
                if not isinstance(entry, Mapping) or "text" not in entry:
                    raise InputError("must be a mapping with at least 'text'")
                if strange := [name for name in entry if name not in FIELDS]:
                    raise unknown("field", strange[0], FIELDS)
                checked.append(_entry(**entry))
            except InputError as error:
                raise InputError(f"entry {number}: {error}") from None
        return self._store(checked)

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        kind: Kind | None = None,
        since: Time | None = None,
        until: Time | None = None,
        history: bool = False,
    ) -> list[Record]:
        """Up to `k` records, best first. Any text is a safe query, and a blank one finds nothing.

        `until` gives the memory as it stood then, and "yesterday" is counted from it. A superseded record's words lead
        to its successor, unless `history` is set. A query is read up to 10,000 characters and 200 distinct terms. Past
        about 30,000 keyword matches, a common word counts only in the newest records that hold it.
        """
        if not isinstance(query, str):
            raise InputError(f"query must be text, not {type(query).__name__}")
        if not isinstance(k, Integral) or k < 0:
            raise InputError(f"k must be a whole number from 0 up, not {k!r}")
        kind = None if kind is None else choice("kind", kind, KINDS)
        first = None if since is None else moment("since", since)
        last = None if until is None else moment("until", until)
        text = query.strip()[:MAX_QUERY].encode(errors="replace").decode()
        with self._database.reading() as db:
            (count,) = db.execute(_COUNT, (self._user, LONG)).fetchone()
        if not (text and k and count):
            return []
        long = count == LONG  # then one vector no longer finds two things, so each alternative takes its turn
        parts = [*alternatives(text), text] if long else [text]
        vectors = self._embedder(list(map(undated, parts)) if long else parts)
        rankings = [
            self._index.search(Query(part, query_terms(part)[:MAX_TERMS], vector, kind, first, last, history), int(k))
            for part, vector in ([(text, None)] if vectors is None else zip(parts, vectors, strict=True))
        ]
        in_turn = (record for records in zip_longest(*rankings) for record in records if record)
        return list({record.id: record for record in in_turn}.values())[: int(k)]

    def get(self, record: Record | int) -> Record:
        """The record as it is now."""
        with self._database.reading() as db:
            return db.get(record_id("get", record))

    def records(self, *, kind: Kind | None = None, status: Status | None = None, history: bool = False) -> list[Record]:
        """In the order in which they were added."""
        wanted = {} if kind is None else {"kind = ?": choice("kind", kind, KINDS)}
        if status is not None:
            wanted["status = ?"] = choice("status", status, STATUSES)
        with self._database.reading() as db:
            return db.select(" AND ".join(["1" if history else _CURRENT, *wanted]), *wanted.values())

    def correct(self, record: Record | int, text: str) -> Record:
        """The user's own correction. It keeps the wrong record's time, and also supersedes what came from it.

        It has the trust `user`, so do not offer it to a model as a tool.
        """
        id, checked = record_id("correct", record), draft(text, "correction", trust="user")
        vectors = self._embedder([text])
        with self._database.writing() as db:
            old = db.current(id)
            derived = [db.get(other) for other in db.dependants([id], earlier_versions=False)]
            stale = {id, *(other.id for other in derived if not other.superseded_by and other.kind != "prospective")}
            new = replace(old, text=checked.text, source=checked.source, trust=checked.trust, evidence=())
            return self._insert(db, [(new, tuple(stale))], vectors)[0]

    def delete(self, records: Ids) -> list[int]:
        """Erase records, their earlier versions and all that was derived from them. Returns every id that went.

        The file is written anew, so that no text, term or vector of them remains. That takes time in proportion to the
        file, so pass many records in one call. Backups, and blocks that the file system has freed, are out of reach.
        """
        ids = record_ids("delete", records)
        with self._database.writing() as db:
            if gone := sorted(db.dependants([db.get(id).id for id in ids], earlier_versions=True)):
                db.erase(gone)
        with self._database.lock:
            self._index.clear()
            self._database.scrub()
        return gone

    def consolidate(self, summarise: Callable[[list[Record]], str | None] | None = None) -> list[Record]:
        """Make long-term records of repeats, and of what `summarise` says of each sitting that has no summary yet.

        A repeat is a text of four words or more that was added three times with the same trust. A sitting is a run of
        up to 50 episodic records with no pause over 30 minutes. A summary is trusted as `agent` at most.
        """
        made = self._store([(new, new.evidence) for new in _repeats(self.records())], _CURRENT)
        if summarise:
            with self._database.reading() as db:
                waiting = db.select(_NOT_CONSOLIDATED)
            for sitting in _sittings(waiting):
                if summary := summarise(list(sitting)):
                    made += self._store([(_summary(summary, sitting, "agent"), ())], _NOT_CONSOLIDATED)
        return made

    def remind(
        self,
        text: str,
        *,
        at: Time | None = None,
        event: Event | None = None,
        scope: str | None = None,
        expires: Time | None = None,
        **fields: Any,
    ) -> Record:
        """A prospective item, which `poll` fires once all its conditions hold. `fields` are those of `add`.

        The poll's time must have reached `at`, its scope must be `scope`, and one of its events must hold each field of
        `event`, in whole words and in any case. From `expires` on, the item is `expired`.
        """
        allowed = [name for name in FIELDS if name != "kind"]
        if strange := [name for name in fields if name not in allowed]:
            raise unknown("argument", strange[0], ["at", "event", "scope", "expires", *allowed])
        record, supersedes = _entry(text, **fields)
        trigger = checked_trigger(at, event, scope, expires)
        return self._store([(replace(record, kind="prospective", trigger=trigger, status="pending"), supersedes)])[0]

    def poll(self, now: Time, events: Event | Iterable[Event] = (), *, scope: str | None = None) -> list[Record]:
        """The items that fire now. Each fires once, however many processes poll, and then waits for `resolve`."""
        time, happened = moment("now", now), checked_events(events)
        scope = None if scope is None else checked_text("scope", scope)

        def changes(db: Transaction) -> list[tuple[Record, Status]]:
            pending = db.select(f"status = 'pending' AND {_CURRENT}")
            outcomes = ((item, next_status(item.trigger, time, happened, scope)) for item in pending)
            return [(item, status) for item, status in outcomes if status]

        with self._database.reading() as db:
            if not changes(db):  # most polls, which so take no write lock
                return []
        with self._database.writing() as db:
            changed = [db.set_status(item, status) for item, status in changes(db)]
        return [item for item in changed if item.status == "fired"]

    def resolve(self, record: Record | int, status: Literal["done", "cancelled", "pending"] = "done") -> Record:
        """End a prospective item, or with `pending` let it fire again."""
        status = choice("status", status, ("done", "cancelled", "pending"))
        with self._database.writing() as db:
            item = db.current(record_id("resolve", record))
            if item.kind != "prospective":
                raise InputError(f"record {item.id} is {item.kind}, and only a prospective item has a status")
            return db.set_status(item, status)

    def close(self) -> None:
        with self._database.lock:
            self._database.close()
            self._index.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._database.name!r}, user={self._user!r})"

    def _store(self, entries: Sequence[Entry], while_evidence_is: str | None = None) -> list[Record]:
        """Texts are embedded before the file is locked, so the evidence may have changed by the time of the write."""
        if not entries:
            return []
        vectors = self._embedder([record.text for record, _ in entries])
        with self._database.writing() as db:
            cited = (id for record, _ in entries for id in record.evidence)
            if while_evidence_is and not all(db.select(f"id = ? AND {while_evidence_is}", id) for id in cited):
                return []
            return self._insert(db, entries, vectors)

    def _insert(self, db: Transaction, entries: Sequence[Entry], vectors: Any) -> list[Record]:
        stored = [db.insert(record, supersedes) for record, supersedes in entries]
        if vectors is not None:
            db.keep_vectors([record.id for record in stored], self._embedder.space(vectors.shape[1]), vectors)
        return stored


def _entry(*values: Any, supersedes: Ids = (), **fields: Any) -> Entry:
    record = draft(*values, **fields)
    if record.kind == "prospective":
        raise InputError("a prospective item needs a condition, so add it with remind()")
    return record, record_ids("supersedes", supersedes)


# Consolidation: which episodic records become long-term ones.

MIN_REPEATS = 3
MIN_WORDS = 4  # "Ana: yes, thanks" means something else each time
MAX_SITTING = 50  # records in one summary
REINFORCEMENT = 0.2  # added to the importance
SOURCE = "consolidation"


def _repeats(current: Sequence[Record]) -> list[Record]:
    """A long-term draft for each text that keeps coming up, with those records as its evidence.

    Texts must be the same but for case and spacing, since two that are nearly the same may differ in the one digit that
    matters. So must their trust, or an untrusted copy could pull a user's record down with it.
    """
    groups: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in current:
        if record.kind in ("episodic", "long_term"):
            groups[" ".join(record.text.casefold().split()), record.trust].append(record)
    drafts = []
    for group in groups.values():
        needed = 2 if any(record.kind == "long_term" for record in group) else MIN_REPEATS
        if len(group) >= needed and len(units(group[0].text)) >= MIN_WORDS:
            drafts.append(_summary(group[-1].text, group, group[0].trust))
    return drafts


def _sittings(records: Sequence[Record]) -> list[list[Record]]:
    runs: list[list[Record]] = []
    for record in sorted(records, key=_seconds):
        if not runs or len(runs[-1]) == MAX_SITTING or _seconds(record) - _seconds(runs[-1][-1]) > PAUSE:
            runs.append([])
        runs[-1].append(record)
    return runs


def _summary(text: str, group: Sequence[Record], trust: str) -> Record:
    importance = min(1.0, max(record.importance for record in group) + REINFORCEMENT)
    return draft(text, SOURCE, max(group, key=_seconds).time, "long_term", trust, importance, group)


def _seconds(record: Record) -> float:
    return record.time.timestamp()
