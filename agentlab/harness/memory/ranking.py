"""From matches and cosines to the records that a search returns.

Relevance is a sum: keywords, meaning, and a share of the neighbouring turns' relevance, since an answer seldom repeats
the words of its question. Everything else multiplies it, and so cannot lift a record that has nothing to do with the
query. The weights are ours, and were chosen on the first two conversations of `benchmarks/memory_recall.py`.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from agentlab.harness.memory import dates
from agentlab.harness.memory.index import Index, Match
from agentlab.harness.memory.records import KINDS, Kind, Record
from agentlab.harness.memory.words import terms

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
LENGTH = 0.1  # an exponent, since a very short turn seldom holds a fact
RECENCY, ASKED_RECENCY = 0.05, 0.3  # for the newest record against the oldest
MIN_SPAN = 30 * 86400  # seconds; records that are all from one hour are equally recent
IMPORTANCE = 0.6
ALIKE, REPEATED = 0.6, 0.9  # the share of common terms at which a record starts to lose, and what a copy loses
MAX_RIVALS = 100  # only the first results count as coming before, which keeps a large k quick
SPARE = 200  # candidates beyond k, which may take the place of repeats


@dataclass(frozen=True)
class Query:
    text: str
    terms: list[str]
    vector: np.ndarray | None
    kind: Kind | None
    since: datetime | None
    until: datetime | None
    history: bool


def scores(index: Index, query: Query, matches: list[Match]) -> np.ndarray:
    """A score for each place, which is 0 for a record that must not be returned."""
    columns, seconds = index.columns, index.columns["seconds"]
    known = seconds <= (query.until.timestamp() if query.until else np.inf)
    known[0] = False
    if not known.any():
        return np.zeros(len(index))

    dated = _dated(index, query)
    own = _keywords(index, matches) + dated / 2
    if query.vector is not None:
        cosines = index.cosines(query.vector)
        # The last part keeps those below the mean in order, so that a small store still gives its k nearest.
        own = (own + MEANING * (cosines - cosines[known].mean())).clip(0) + 0.01 * (1.01 + cosines)
    score = _with_neighbours(index, own * known) * known

    named = np.zeros(len(index), bool)
    for term in query.terms:
        if term in index.labelled:
            named[np.array(index.labelled[term])] = True
    score *= (1 + NAMED * named) * (1 + DATED * dated) * columns["length"].clip(1, 100) ** LENGTH
    if dates.asks_when(query.text):
        score *= 1 + TELLS_WHEN * columns["tells_when"]
    if not query.history:
        _pass_to_successors(index, score, known)

    oldest, newest = seconds[known].min(), seconds[known].max()
    recency = (1 - (newest - seconds) / max(newest - oldest, MIN_SPAN)).clip(0, 1)
    score *= 1 + (ASKED_RECENCY if dates.asks_latest(query.text) else RECENCY) * recency
    score *= 1 + IMPORTANCE * (columns["importance"] - 0.5)
    if query.kind:
        score *= columns["kind"] == KINDS.index(query.kind)
    if query.since:
        score *= seconds >= query.since.timestamp()
    return score


def _keywords(index: Index, matches: list[Match]) -> np.ndarray:
    """BM25, where a term counts once in a record, on a scale that does not grow with the store."""
    count, length = len(index) - 1, index.columns["length"]
    own, nearby = np.zeros(len(index)), np.zeros(len(index))
    for places, holders in matches:
        weight = math.log(1 + (count - holders + 0.5) / (holders + 0.5)) / math.log(count + 1)
        own[places] += weight
        following = index.after[places]
        nearby[np.concatenate([places, index.before[places], following, index.after[following]])] += weight  # once each
    saturation = (K1 + 1) / (1 + K1 * (1 - B + B * length / max(length[1:].mean(), 1)))
    return KEYWORDS * own * saturation + NEARBY_KEYWORDS * nearby


def _with_neighbours(index: Index, own: np.ndarray) -> np.ndarray:
    score, earlier, later = own.copy(), own, own
    for share in NEIGHBOURS:
        earlier, later = earlier[index.before], later[index.after]
        score += share * (earlier + later)
    # The other kinds have no neighbours and stand in for one, or a curated fact would lose to any talk on its subject.
    score += NEIGHBOURS[0] * own * (index.columns["kind"] != KINDS.index("episodic"))
    best = np.zeros(len(index))
    np.maximum.at(best, index.sitting, own)
    return score + SITTING * best[index.sitting] * (score > 0)


def _dated(index: Index, query: Query) -> np.ndarray:
    """1 for a record from a period that the query names, and less with the distance from it."""
    day, year = index.columns["day"], index.columns["year"]
    spans: list[tuple[np.ndarray | int, np.ndarray | int]] = []
    spans += dates.relative_days(query.text, (query.until or datetime.now()).date())
    for period in dates.named_periods(query.text):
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


def diverse(index: Index, score: np.ndarray, k: int, fetch: Callable[[int], list[Record]]) -> Iterator[Record]:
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
            if not (found := fetch(-key)):  # another process has just deleted it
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
