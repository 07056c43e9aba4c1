"""How a query finds records: an index of arrays that follow the file, and the ranking over them.

A search reads only the records that were added since the last one. After a deletion, by any process, it reads them all.

Relevance is a sum: keywords, meaning, and a share of the neighbouring turns' relevance, since an answer seldom repeats
the words of its question. Everything else multiplies it, and so cannot lift a record that has nothing to do with the
query. In a long history a query has hundreds of look-alikes, so a record also loses by how closely others crowd it.
"""

import heapq
import math
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from agentlab.errors import InputError
from agentlab.harness.memory.database import Database, Transaction, keyword_offset
from agentlab.harness.memory.embedding import STORED, Embedder
from agentlab.harness.memory.records import KINDS, Kind, Record
from agentlab.harness.memory.words import asks_latest, asks_when, named_periods, relative_days, terms

BLOCK = 2048  # vectors are kept in blocks, so that an addition never copies them all
PAUSE = 30 * 60  # seconds between two turns that end a sitting
GLIMPSES = 5_000  # matches that are read, over all of a query's terms, to judge how common each is
PAIRS = 1000  # of neighbouring turns, the newest, that tell whether the records are a conversation
COHERENT = 0.06  # cosine by which such turns are more alike than chance; half of what LoCoMo's are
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


@dataclass(frozen=True)
class Query:
    text: str
    terms: list[str]
    vector: np.ndarray | None
    kind: Kind | None
    since: datetime | None
    until: datetime | None
    history: bool


class Match(NamedTuple):
    places: np.ndarray
    holders: float  # how many records hold the term, which is an estimate when `places` are only the newest


class Index:
    """Arrays have a place for each record in the order of their ids. Place 0 stands for no record."""

    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database, self._user, self._embedder = database, database.user, embedder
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

    def search(self, query: Query, k: int) -> list[Record]:
        with self._database.lock:
            self._follow(0 if query.vector is None else len(query.vector))
            if len(self) == 1:
                return []
            with self._database.reading() as db:
                matches = self._matches(db, query.terms)
            score = _scores(self, query, matches)  # outside a transaction, so that no writer waits for it
            with self._database.reading() as db:
                return list(_diverse(self, score, k, db))

    def _follow(self, width: int) -> None:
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
                db.keep_vectors(missing, space, vectors)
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
        self.talk = self._talk(first[-PAIRS:], second[-PAIRS:])

    def _talk(self, first: np.ndarray, second: np.ndarray) -> float:
        """From 0 to 1: how far neighbouring turns are a conversation, and so more alike than any two turns are."""
        if not self._blocks or len(first) < PAIRS // 4:
            return 1.0
        one, other = self.vectors(first), self.vectors(second)
        return float(np.clip(((one * other).sum(1).mean() - one.mean(0) @ other.mean(0)) / COHERENT, 0, 1))

    def vectors(self, places: np.ndarray) -> np.ndarray:
        starts = np.cumsum([1, *map(len, self._blocks)])
        blocks = np.searchsorted(starts, places, side="right") - 1
        return np.stack([self._blocks[b][row] for b, row in zip(blocks, places - starts[blocks], strict=True)])

    def places(self, ids: np.ndarray) -> np.ndarray:
        """0 for the id of another user's record, or of one that has not been read yet."""
        known = self.columns["id"]
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, places, 0)

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        query = vector.astype(np.float32)
        return np.concatenate([np.zeros(1, np.float32), *(block @ query for block in self._blocks)])

    def _matches(self, db: Transaction, terms: list[str]) -> list[Match]:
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


# Ranking. The weights are ours, and were chosen on the first two conversations of `benchmarks/memory_recall.py`
# and on the dev split of the long histories.

K1, B = 1.2, 0.3  # of BM25
KEYWORDS = 2.0  # for a term that one record alone holds
NEARBY_KEYWORDS = 1.0  # for such a term in the record, in the two turns before it or in the next
MEANING = 7.0  # for each unit of cosine above the mean
NEIGHBOURS = (0.3, 0.15)  # shares of the turns one and two away
SITTING = 0.3  # share of the sitting's best turn
NAMED = 0.5  # the query names the record's label, such as its speaker
DATED = 2.0  # the query names the record's date
DAYS_BEFORE, DAYS_AFTER = 1.0, 7.0  # how fast that fades: things are mostly told after they happen
TELLS_WHEN = 0.4  # the query asks when, and the record speaks of time
LENGTH = 0.1  # an exponent, since a very short turn of a conversation seldom holds a fact
RECENCY, ASKED_RECENCY = 0.05, 0.3  # for the newest record against the oldest
MIN_SPAN = 30 * 86400  # seconds; records that are all from one hour are equally recent
IMPORTANCE = 0.6
ALIKE, REPEATED = 0.6, 0.9  # the share of common terms at which a record starts to lose, and what a copy loses
MAX_RIVALS = 100  # only the first results count as coming before, which keeps a large k quick
SPARE = 200  # candidates beyond k, which may take the place of repeats

# In a long history many records share a word, a date or a likeness with any query by chance. With an embedder, these
# set in as it grows from LONG to ten times as many records.
LONG = 1000
SHARPER, PIVOT = 0.5, 0.3  # added to the cosine's exponent, which raises what lies this far above the mean
LESS_DATED = 0.75  # of the date's weight
CROWDED, CROWD, CLOSE = 1.5, 10, 0.5  # how fast a record fades as its nearest so many pass this cosine
POOL = 1000  # the best records, among which a crowd is looked for


def _scores(index: Index, query: Query, matches: list[Match]) -> np.ndarray:
    """A score for each place, which is 0 for a record that must not be returned."""
    columns, seconds = index.columns, index.columns["seconds"]
    known = seconds <= (query.until.timestamp() if query.until else np.inf)
    known[0] = False
    if not known.any():
        return np.zeros(len(index))

    dated, long = _dated(index, query), 0.0 if query.vector is None else np.clip(np.log10(len(index) / LONG), 0, 1)
    own = _keywords(index, matches, rarity=1 + long) + dated / 2
    if query.vector is not None:
        cosines = index.cosines(query.vector)
        above = cosines - cosines[known].mean()
        meaning = MEANING * above * np.abs(above / PIVOT) ** (SHARPER * long)
        # The last part keeps those below the mean in order, so that a small store still gives its k nearest.
        own = (own + meaning).clip(0) + 0.01 * (1.01 + cosines)
    score = _with_neighbours(index, own * known) * known

    named = np.zeros(len(index), bool)
    for term in query.terms:
        if term in index.labelled:
            named[np.array(index.labelled[term])] = True
    score *= (1 + NAMED * named) * (1 + DATED * (1 - LESS_DATED * long) * dated)
    score *= columns["length"].clip(1, 100) ** (LENGTH * index.talk)
    if asks_when(query.text):
        score *= 1 + TELLS_WHEN * columns["tells_when"]
    if not query.history:
        _pass_to_successors(index, score, known)

    oldest, newest = seconds[known].min(), seconds[known].max()
    recency = (1 - (newest - seconds) / max(newest - oldest, MIN_SPAN)).clip(0, 1)
    score *= 1 + (ASKED_RECENCY if asks_latest(query.text) else RECENCY) * recency
    score *= 1 + IMPORTANCE * (columns["importance"] - 0.5)
    if query.kind:
        score *= columns["kind"] == KINDS.index(query.kind)
    if query.since:
        score *= seconds >= query.since.timestamp()
    return score * _uncrowded(index, score) ** long if long else score


def _uncrowded(index: Index, score: np.ndarray) -> np.ndarray:
    """Local scaling: a record that is close to many others says little of its own. Copies count as one record."""
    pool = np.argpartition(-score, min(POOL, len(score) - 1))[:POOL]
    if len(pool := pool[score[pool] > 0]) <= CROWD:
        return np.ones(len(score))
    vectors = index.vectors(pool)
    _, firsts = np.unique(vectors.view(f"V{vectors[0].nbytes}"), return_index=True)
    crowding = (np.sort(vectors @ vectors[firsts].T)[:, -CROWD - 1 : -1].sum(1) / CROWD - CLOSE).clip(0)
    factors = np.full(len(score), np.exp(-CROWDED * crowding.max()))
    factors[pool] = np.exp(-CROWDED * crowding)
    return factors


def _keywords(index: Index, matches: list[Match], rarity: float) -> np.ndarray:
    """BM25, where a term counts once in a record, on a scale that does not grow with the store."""
    count, length = len(index) - 1, index.columns["length"]
    own, nearby = np.zeros(len(index)), np.zeros(len(index))
    for places, holders in matches:
        weight = math.log(1 + (count - holders + 0.5) / (holders + 0.5)) / math.log(count + 1)
        own[places] += weight**rarity
        following = index.after[places]
        nearby[np.concatenate([places, index.before[places], following, index.after[following]])] += weight  # once each
    saturation = (K1 + 1) / (1 + K1 * (1 - B + B * length / max(length[1:].mean(), 1)))
    return KEYWORDS * own * saturation + NEARBY_KEYWORDS * index.talk * nearby


def _with_neighbours(index: Index, own: np.ndarray) -> np.ndarray:
    score, earlier, later = own.copy(), own, own
    for share in NEIGHBOURS:
        earlier, later = earlier[index.before], later[index.after]
        score += index.talk * share * (earlier + later)
    # The other kinds have no neighbours and stand in for one, or a curated fact would lose to any talk on its subject.
    score += index.talk * NEIGHBOURS[0] * own * (index.columns["kind"] != KINDS.index("episodic"))
    best = np.zeros(len(index))
    np.maximum.at(best, index.sitting, own)
    return score + index.talk * SITTING * best[index.sitting] * (score > 0)


def _dated(index: Index, query: Query) -> np.ndarray:
    """1 for a record from a period that the query names, and less with the distance from it."""
    day, year = index.columns["day"], index.columns["year"]
    spans: list[tuple[np.ndarray | int, np.ndarray | int]] = []
    spans += relative_days(query.text, (query.until or datetime.now()).date())
    for period in named_periods(query.text):
        earliest = int(year[1:].min())
        by_year = np.array([period.days(each) for each in range(earliest, int(year.max()) + 1)], np.int32)
        offset = (year - earliest).clip(0)
        spans.append((by_year[:, 0][offset], by_year[:, 1][offset]))
    if not spans:
        return np.zeros(len(index))
    distance = np.min([np.maximum((first - day) / DAYS_BEFORE, (day - last) / DAYS_AFTER) for first, last in spans], 0)
    return np.exp(-distance.clip(0, 5)) * (distance < 5)


def _pass_to_successors(index: Index, score: np.ndarray, known: np.ndarray) -> None:
    """A query that matches a superseded record finds the current one, even in other words."""
    current = np.where(known[index.successor], index.successor, np.arange(len(index)))
    old = np.flatnonzero(current != np.arange(len(index)))
    while not np.array_equal(further := current[current[old]], current[old]):  # ends, as successors have higher ids
        current[old] = further
    np.maximum.at(score, current[old], score[old])
    score[old] = 0


def _diverse(index: Index, score: np.ndarray, k: int, db: Transaction) -> Iterator[Record]:
    """Records from the best down, where each loses score for repeating one that came before it."""
    places = np.flatnonzero(score > 0)
    if len(places) > k + SPARE:
        places = places[score[places] >= np.partition(score[places], -k - SPARE)[-k - SPARE]]
        places = places[np.argsort(score[places], kind="stable")[-k - SPARE :]]
    base = dict(zip(index.columns["id"][places].tolist(), score[places].tolist(), strict=True))
    heap = sorted((-value, -id, 0) for id, value in base.items())  # of two equals, the later one wins
    seen: dict[int, tuple[Record, set[str]]] = {}
    chosen: list[set[str]] = []
    while heap and len(chosen) < k:
        negative, key, compared = heapq.heappop(heap)
        if key not in seen:
            if not (found := db.select("id = ?", -key)):  # another process has just deleted it
                continue
            seen[key] = found[0], set(terms(found[0].text[:2000]))
        record, words = seen[key]
        rivals = chosen[compared:MAX_RIVALS]
        overlap = max((len(words & other) / max(len(words | other), 1) for other in rivals), default=0)
        # The cube spares records that differ in one detail, such as the entries of a list.
        value = base[-key] * (1 - REPEATED * (max(overlap - ALIKE, 0) / (1 - ALIKE)) ** 3)
        if value < -negative:
            heapq.heappush(heap, (-value, key, len(chosen)))
        else:
            chosen.append(words)
            yield record
