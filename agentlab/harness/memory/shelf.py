"""One user's records within a transaction. Every read and write of a record passes here, and so stays in scope."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from agentlab.errors import InputError
from agentlab.harness.memory.database import index_terms
from agentlab.harness.memory.dates import tells_when
from agentlab.harness.memory.records import TRUST, Record, Trigger
from agentlab.harness.memory.words import label_terms, terms

_DERIVED = "SELECT record FROM evidence WHERE cited = :id"
_EARLIER = "SELECT id FROM records WHERE superseded_by = :id"


@dataclass(frozen=True)
class Shelf:
    db: sqlite3.Connection
    user: str

    def select(self, where: str = "1", *values: object) -> list[Record]:
        cited = "SELECT group_concat(cited) FROM evidence WHERE record = id"
        query = f"SELECT *, ({cited}) AS cited FROM records WHERE user = ? AND {where} ORDER BY id"
        return [_record(row) for row in self.db.execute(query, (self.user, *values))]

    def get(self, id: int) -> Record:
        if found := self.select("id = ?", id):
            return found[0]
        raise InputError(f"no record {id} in the memory of user {self.user!r}")

    def current(self, id: int) -> Record:
        record = self.get(id)
        if record.superseded_by:
            raise InputError(f"record {id} has been superseded by record {record.superseded_by}")
        return record

    def insert(self, record: Record, supersedes: Iterable[int] = ()) -> Record:
        """Trust never rises: not above that of the evidence, and not by taking the place of a more trusted record."""
        trust = min([record.trust, *(self.get(id).trust for id in record.evidence)], key=TRUST.index)
        earlier = [self.current(id) for id in supersedes]
        for old in earlier:
            if TRUST.index(old.trust) > TRUST.index(trust):
                raise InputError(f"record {old.id} has trust {old.trust!r}, so one with {trust!r} cannot supersede it")
        words = terms(record.text)
        row = {
            **{name: getattr(record, name) for name in ("kind", "importance", "source", "status", "text")},
            "user": self.user,
            "trust": trust,
            "time": record.time.isoformat(),
            "condition": record.trigger and json.dumps(vars(record.trigger), default=datetime.isoformat),
            "length": len(words),
            "label": " ".join(label_terms(record.text)),
            "tells_when": tells_when(record.text),
        }
        id = self.db.execute(f"INSERT INTO records ({', '.join(row)}) VALUES (:{', :'.join(row)})", row).lastrowid
        assert id is not None
        index_terms(self.db, self.user, id, words)
        self.db.executemany("INSERT INTO evidence VALUES (?, ?)", [(id, cited) for cited in record.evidence])
        self.db.executemany("UPDATE records SET superseded_by = ? WHERE id = ?", [(id, old.id) for old in earlier])
        return replace(record, id=id, trust=trust)

    def keep_vectors(self, ids: Iterable[int], space: str, vectors: np.ndarray) -> None:
        """A record that was deleted while its text was being embedded gets none."""
        self.db.executemany(
            "INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM records WHERE id = ?",
            [(space, vector.tobytes(), id) for id, vector in zip(ids, vectors, strict=True)],
        )

    def set_status(self, record: Record, status: str) -> Record:
        self.db.execute("UPDATE records SET status = ? WHERE id = ?", (status, record.id))
        return self.get(record.id)

    def dependants(self, ids: Iterable[int], earlier_versions: bool) -> set[int]:
        """These records and all that were derived from them, at any remove."""
        query = f"{_DERIVED} UNION {_EARLIER}" if earlier_versions else _DERIVED
        found = set(ids)
        waiting = list(found)
        while waiting:
            new = {id for (id,) in self.db.execute(query, {"id": waiting.pop()})} - found
            found |= new
            waiting += new
        return found


def _record(row: sqlite3.Row) -> Record:
    trigger = None
    if row["condition"]:
        condition = json.loads(row["condition"])
        times = {name: datetime.fromisoformat(condition[name]) for name in ("at", "expires") if condition[name]}
        trigger = Trigger(**condition | times)
    return Record(
        **{name: row[name] for name in ("id", "text", "source", "kind", "trust", "importance", "superseded_by")},
        time=datetime.fromisoformat(row["time"]),
        evidence=tuple(sorted(map(int, row["cited"].split(",")))) if row["cited"] else (),
        trigger=trigger,
        status=row["status"],
    )
