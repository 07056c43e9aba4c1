"""The store as its callers see it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

from agentlab.errors import InputError, unknown
from agentlab.harness.memory import consolidation, prospective, ranking
from agentlab.harness.memory.database import IN_MEMORY, Database, erase
from agentlab.harness.memory.embedding import DEFAULT_MODEL, Embed, Embedder
from agentlab.harness.memory.index import Index
from agentlab.harness.memory.prospective import Event
from agentlab.harness.memory.records import (
    KINDS,
    STATUSES,
    Ids,
    Kind,
    Record,
    Status,
    Time,
    Trust,
    checked_text,
    choice,
    draft,
    moment,
    record_id,
    record_ids,
)
from agentlab.harness.memory.shelf import Shelf
from agentlab.harness.memory.words import query_terms

MAX_QUERY, MAX_TERMS = 10_000, 200  # what is read of a longer query
FIELDS = ("text", "source", "time", "kind", "trust", "importance", "evidence", "supersedes")

Entry = tuple[Record, tuple[int, ...]]  # a draft and what it supersedes
_CURRENT = "superseded_by IS NULL"
_NOT_CONSOLIDATED = f"""{_CURRENT} AND kind = 'episodic' AND NOT EXISTS (
    SELECT 1 FROM evidence JOIN records AS later ON later.id = record
    WHERE cited = records.id AND later.kind = 'long_term')"""


class Memory:
    """One user's memory in an SQLite file, or in this process alone when there is no path.

    `embedder` is a model's name or folder, a function from texts to vectors, or None for keywords alone. A write is on
    the disk when its call returns. Threads may share an instance, and processes may share a file.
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
        self._database = Database(path)
        self._index = Index(self._database, user, self._embedder)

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
        """Remember a text. It is trusted no more than the least trusted record of its `evidence`."""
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
        """Up to `k` records, best first. `until` gives the memory as it stood then; `history` adds the superseded."""
        if not isinstance(query, str):
            raise InputError(f"query must be text, not {type(query).__name__}")
        if not isinstance(k, Integral) or k < 0:
            raise InputError(f"k must be a whole number from 0 up, not {k!r}")
        kind = None if kind is None else choice("kind", kind, KINDS)
        first = None if since is None else moment("since", since)
        last = None if until is None else moment("until", until)
        text = query.strip()[:MAX_QUERY].encode(errors="replace").decode()
        with self._reading() as shelf:
            if not (text and k and shelf.db.execute("SELECT 1 FROM records WHERE user = ?", (self._user,)).fetchone()):
                return []
        vectors = self._embedder([text])
        vector = None if vectors is None else vectors[0]
        asked = ranking.Query(text, query_terms(text)[:MAX_TERMS], vector, kind, first, last, history)
        with self._database.lock:
            self._index.follow(0 if vector is None else len(vector))
            if len(self._index) == 1:
                return []
            with self._reading() as shelf:
                matches = self._index.matches(shelf.db, asked.terms)
            scores = ranking.scores(self._index, asked, matches)
            with self._reading() as shelf:
                return list(ranking.diverse(self._index, scores, int(k), lambda id: shelf.select("id = ?", id)))

    def get(self, record: Record | int) -> Record:
        """The record as it is now."""
        with self._reading() as shelf:
            return shelf.get(record_id("get", record))

    def records(self, *, kind: Kind | None = None, status: Status | None = None, history: bool = False) -> list[Record]:
        """In the order in which they were added."""
        wanted = {} if kind is None else {"kind = ?": choice("kind", kind, KINDS)}
        if status is not None:
            wanted["status = ?"] = choice("status", status, STATUSES)
        with self._reading() as shelf:
            return shelf.select(" AND ".join(["1" if history else _CURRENT, *wanted]), *wanted.values())

    def correct(self, record: Record | int, text: str) -> Record:
        """The user's own correction. It keeps the wrong record's time, and also supersedes what came from it."""
        id, checked = record_id("correct", record), draft(text, "correction", trust="user")
        vectors = self._embedder([text])
        with self._writing() as shelf:
            old = shelf.current(id)
            derived = [shelf.get(other) for other in shelf.dependants([id], earlier_versions=False)]
            stale = {id, *(other.id for other in derived if not other.superseded_by and other.kind != "prospective")}
            new = replace(old, text=checked.text, source=checked.source, trust=checked.trust, evidence=())
            return self._insert(shelf, [(new, tuple(stale))], vectors)[0]

    def delete(self, records: Ids) -> list[int]:
        """Erase records, their earlier versions and all that was derived from them. Returns every id that went."""
        ids = record_ids("delete", records)
        with self._writing() as shelf:
            if gone := sorted(shelf.dependants([shelf.get(id).id for id in ids], earlier_versions=True)):
                erase(shelf.db, gone)
        with self._database.lock:
            self._index.clear()
            self._database.scrub()
        return gone

    def consolidate(self, summarise: Callable[[list[Record]], str | None] | None = None) -> list[Record]:
        """Make long-term records of repeats, and of what `summarise` says of each sitting that has no summary yet."""
        made = self._store([(new, new.evidence) for new in consolidation.repeats(self.records())], _CURRENT)
        if summarise:
            with self._reading() as shelf:
                waiting = shelf.select(_NOT_CONSOLIDATED)
            for sitting in consolidation.sittings(waiting):
                if summary := summarise(list(sitting)):
                    made += self._store([(consolidation.derived(summary, sitting, "agent"), ())], _NOT_CONSOLIDATED)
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
        """A prospective item, which `poll` fires once all its conditions hold. `fields` are those of `add`."""
        allowed = [name for name in FIELDS if name != "kind"]
        if strange := [name for name in fields if name not in allowed]:
            raise unknown("argument", strange[0], ["at", "event", "scope", "expires", *allowed])
        record, supersedes = _entry(text, **fields)
        trigger = prospective.trigger(at, event, scope, expires)
        return self._store([(replace(record, kind="prospective", trigger=trigger, status="pending"), supersedes)])[0]

    def poll(self, now: Time, events: Event | Iterable[Event] = (), *, scope: str | None = None) -> list[Record]:
        """The items that fire now. Each fires once, however many processes poll, and then waits for `resolve`."""
        time, happened = moment("now", now), prospective.checked_events(events)
        scope = None if scope is None else checked_text("scope", scope)

        def changes(shelf: Shelf) -> list[tuple[Record, Status]]:
            pending = shelf.select(f"status = 'pending' AND {_CURRENT}")
            outcomes = ((item, prospective.next_status(item.trigger, time, happened, scope)) for item in pending)
            return [(item, status) for item, status in outcomes if status]

        with self._reading() as shelf:
            if not changes(shelf):  # most polls, which so take no write lock
                return []
        with self._writing() as shelf:
            changed = [shelf.set_status(item, status) for item, status in changes(shelf)]
        return [item for item in changed if item.status == "fired"]

    def resolve(self, record: Record | int, status: Literal["done", "cancelled", "pending"] = "done") -> Record:
        """End a prospective item, or with `pending` let it fire again."""
        status = choice("status", status, ("done", "cancelled", "pending"))
        with self._writing() as shelf:
            item = shelf.current(record_id("resolve", record))
            if item.kind != "prospective":
                raise InputError(f"record {item.id} is {item.kind}, and only a prospective item has a status")
            return shelf.set_status(item, status)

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

    @contextmanager
    def _reading(self) -> Iterator[Shelf]:
        with self._database.reading() as db:
            yield Shelf(db, self._user)

    @contextmanager
    def _writing(self) -> Iterator[Shelf]:
        with self._database.writing() as db:
            yield Shelf(db, self._user)

    def _store(self, entries: Sequence[Entry], while_evidence_is: str | None = None) -> list[Record]:
        """Texts are embedded before the file is locked, so the evidence may have changed by the time of the write."""
        if not entries:
            return []
        vectors = self._embedder([record.text for record, _ in entries])
        with self._writing() as shelf:
            cited = (id for record, _ in entries for id in record.evidence)
            if while_evidence_is and not all(shelf.select(f"id = ? AND {while_evidence_is}", id) for id in cited):
                return []
            return self._insert(shelf, entries, vectors)

    def _insert(self, shelf: Shelf, entries: Sequence[Entry], vectors: Any) -> list[Record]:
        stored = [shelf.insert(record, supersedes) for record, supersedes in entries]
        if vectors is not None:
            shelf.keep_vectors([record.id for record in stored], self._embedder.space(vectors.shape[1]), vectors)
        return stored


def _entry(*values: Any, supersedes: Ids = (), **fields: Any) -> Entry:
    record = draft(*values, **fields)
    if record.kind == "prospective":
        raise InputError("a prospective item needs a condition, so add it with remind()")
    return record, record_ids("supersedes", supersedes)
