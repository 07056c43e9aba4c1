"""What ranking needs of one user's records, as arrays that follow the file.

A search reads only the records that were added since the last one. After a deletion, by any process, it reads them all.
"""

import sqlite3
from array import array
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np

from agentlab.errors import InputError
from agentlab.harness.memory.database import Database, keyword_offset
from agentlab.harness.memory.embedding import STORED, Embedder
from agentlab.harness.memory.records import KINDS
from agentlab.harness.memory.shelf import Shelf

BLOCK = 2048  # vectors are kept in blocks, so that an addition never copies them all
PAUSE = 30 * 60  # seconds between two turns that end a sitting
GLIMPSES = 5_000  # matches that are read, over all of a query's terms, to judge how common each is
MAX_MATCHES = 25_000  # that are read after that, for the rarest terms first

COLUMNS = {
    "id": np.int64,
    "kind": np.int8,
    "importance": np.float32,
    "seconds": np.float64,
    "day": np.int32,
    "year": np.int32,
    "length": np.float32,
    "tells_when": np.bool_,
}
_NEW = """
SELECT id, kind, importance, time, length, label, tells_when, vector, CASE WHEN vector IS NULL THEN text END AS text
FROM records LEFT JOIN vectors ON record = id AND space = ? WHERE user = ? AND id > ? ORDER BY id LIMIT ?
"""
# The `+` stops SQLite from scanning the user's records in place of the few that are superseded.
_REPLACED = "SELECT id, superseded_by FROM records WHERE superseded_by > ? AND superseded_by <= ? AND +user = ?"
_MATCHES = """
SELECT group_concat(rowid - :offset) FROM (
    SELECT rowid FROM keywords WHERE keywords MATCH :term AND rowid BETWEEN :offset AND :offset + :last
    ORDER BY rowid DESC LIMIT :limit)
"""


class Match(NamedTuple):
    places: np.ndarray
    holders: float  # how many records hold the term, which is an estimate when `places` are only the newest


class Index:
    """Arrays have a place for each record in the order of their ids. Place 0 stands for no record."""

    def __init__(self, database: Database, user: str, embedder: Embedder) -> None:
        self._database, self._user, self._embedder = database, user, embedder
        self._state: tuple[int, int] | None = None
        self.clear()

    def clear(self) -> None:
        self.columns: dict[str, np.ndarray] = {name: np.zeros(1, dtype) for name, dtype in COLUMNS.items()}
        self.labelled: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))  # term -> places
        self.successor: np.ndarray = np.zeros(1, np.intp)
        self._blocks: list[np.ndarray] = []
        self._link()

    def __len__(self) -> int:
        return len(self.columns["id"])

    def follow(self, width: int) -> None:
        """Catch up with the file, with vectors of this width, or with none for 0."""
        space, grown = self._embedder.space(width), False
        while True:
            with self._database.reading() as db:
                state = (db.execute("SELECT made FROM deletions").fetchone()[0], width)
                if state != self._state:
                    self.clear()
                    self._state = state
                last = int(self.columns["id"][-1])
                rows = db.execute(_NEW, (space, self._user, last, BLOCK)).fetchall()
                replaced = db.execute(_REPLACED, (last, rows[-1]["id"], self._user)).fetchall() if rows else []
            if rows:
                vectors = self._vectors(rows, space) if width else None
                self._state = None  # an interruption from here on leaves the arrays uneven, so they are read again
                self._extend(rows, vectors, replaced)
                self._state, grown = state, True
            if len(rows) < BLOCK:
                break
        if grown or len(self.before) != len(self):
            self._link()

    def _vectors(self, rows: list[sqlite3.Row], space: str) -> np.ndarray:
        """Records that were written without this model are embedded now, once."""
        made: dict[int, bytes] = {}
        missing = {row["id"]: row["text"] for row in rows if row["vector"] is None}
        if (vectors := self._embedder(list(missing.values()))) is not None:
            made = {id: vector.tobytes() for id, vector in zip(missing, vectors, strict=True)}
            with suppress(InputError), self._database.writing() as db:  # the file may be read-only
                Shelf(db, self._user).keep_vectors(missing, space, vectors)
        data = b"".join(row["vector"] or made[row["id"]] for row in rows)
        return np.frombuffer(data, STORED).reshape(len(rows), -1).astype(np.float32)

    def _extend(self, rows: list[sqlite3.Row], vectors: np.ndarray | None, replaced: list[sqlite3.Row]) -> None:
        for place, row in enumerate(rows, start=len(self)):
            for term in row["label"].split():
                self.labelled[term].append(place)
        times = [datetime.fromisoformat(row["time"]) for row in rows]
        new = {
            **{name: [row[name] for row in rows] for name in ("id", "importance", "length", "tells_when")},
            "kind": [KINDS.index(row["kind"]) for row in rows],
            "seconds": [time.timestamp() for time in times],
            "day": [time.toordinal() for time in times],
            "year": [time.year for time in times],
        }
        self.columns = {name: np.append(old, np.array(new[name], old.dtype)) for name, old in self.columns.items()}
        self.successor = np.append(self.successor, np.zeros(len(rows), np.intp))
        if replaced:
            earlier, later = self.places(np.array([tuple(pair) for pair in replaced]).T)
            self.successor[earlier] = later
        if vectors is not None:
            if self._blocks and len(self._blocks[-1]) + len(vectors) <= BLOCK:
                vectors = np.concatenate([self._blocks.pop(), vectors])
            self._blocks.append(vectors)

    def _link(self) -> None:
        """Join episodic records into sittings: runs in time without a long pause. Other records stand alone."""
        seconds = self.columns["seconds"]
        turns = np.flatnonzero(self.columns["kind"][1:] == KINDS.index("episodic")) + 1
        turns = turns[np.argsort(seconds[turns], kind="stable")]
        opens = np.diff(seconds[turns], prepend=-np.inf) > PAUSE
        first, second = turns[:-1][~opens[1:]], turns[1:][~opens[1:]]
        before, after, sitting = np.zeros(len(self), np.intp), np.zeros(len(self), np.intp), np.arange(len(self))
        before[second], after[first] = first, second
        sitting[turns] = turns[opens][np.cumsum(opens) - 1]  # named by the place of its first turn
        self.after, self.sitting, self.before = after, sitting, before

    def places(self, ids: np.ndarray) -> np.ndarray:
        """0 for the id of another user's record, or of one that has not been read yet."""
        known = self.columns["id"]
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, places, 0)

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        query = vector.astype(np.float32)
        return np.concatenate([np.zeros(1, np.float32), *(block @ query for block in self._blocks)])

    def matches(self, db: sqlite3.Connection, terms: list[str]) -> list[Match]:
        """The records that hold each term, at a bounded cost: past the budget, a common term gives only its newest.

        FTS5's own `bm25` would count other users' records, and would score every record that holds a common word.
        """
        count = len(self) - 1
        values = {"offset": keyword_offset(self._user), "last": int(self.columns["id"][-1])}

        def newest(term: str, limit: int) -> np.ndarray:
            (ids,) = db.execute(_MATCHES, {**values, "term": f'"{term}"', "limit": limit}).fetchone()
            places = self.places(np.fromstring(ids or "", np.int64, sep=",")[::-1])
            return places[places > 0]

        glimpse = GLIMPSES // max(len(terms), 10)
        read = {term: newest(term, glimpse) for term in terms}
        estimates = {
            term: count * glimpse / (len(self) - places.min())
            for term, places in read.items()
            if len(places) == glimpse
        }
        budget = MAX_MATCHES
        for term in sorted(estimates, key=estimates.__getitem__):
            if estimates[term] > budget:
                break
            read[term] = newest(term, budget)
            budget -= len(read[term])
            del estimates[term]
        return [Match(places, estimates.get(term, len(places))) for term, places in read.items() if len(places)]
