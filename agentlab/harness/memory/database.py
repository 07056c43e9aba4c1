"""The SQLite file: its format, its transactions, and erasure.

`SCHEMA` is the layout of format version 1. A file of another version or another program is refused and left as it was.
It keeps a rollback journal and no write-ahead log. A log would be a second file that holds deleted text for as long as
another process reads it.
"""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from agentlab.errors import InputError, RunError
from agentlab.harness.memory.records import TRUST, Record, Trigger
from agentlab.harness.memory.words import label_terms, tells_when, terms

IN_MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"ALmm")
FORMAT_VERSION = 1
PATIENCE = 120.0  # seconds to wait for another process

SCHEMA = (
    """CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, kind TEXT NOT NULL, trust TEXT NOT NULL,
        importance REAL NOT NULL, source TEXT NOT NULL, time TEXT NOT NULL, superseded_by INTEGER,
        status TEXT, condition TEXT, length INTEGER NOT NULL, label TEXT NOT NULL, tells_when INTEGER NOT NULL,
        text TEXT NOT NULL)""",
    "CREATE INDEX by_user ON records (user)",
    "CREATE INDEX by_successor ON records (superseded_by) WHERE superseded_by IS NOT NULL",
    "CREATE INDEX by_status ON records (user, status) WHERE status IS NOT NULL",
    "CREATE TABLE evidence (record INTEGER, cited INTEGER, PRIMARY KEY (record, cited)) WITHOUT ROWID",
    "CREATE INDEX by_cited ON evidence (cited)",
    "CREATE TABLE vectors (record INTEGER NOT NULL, space TEXT NOT NULL, vector BLOB NOT NULL, UNIQUE (record, space))",
    "CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', detail=none, columnsize=0, tokenize='porter ascii')",
    # The number of deletions so far, and how many of them have also left the file's unused bytes.
    "CREATE TABLE deletions (made INTEGER NOT NULL, scrubbed INTEGER NOT NULL)",
    "INSERT INTO deletions VALUES (0, 0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Database:
    """One user's connection to the file."""

    def __init__(self, path: str | Path, user: str) -> None:
        if not isinstance(path, str | Path) or not str(path).strip():
            raise InputError(f"a memory needs the path of its file, or {IN_MEMORY!r}, not {path!r}")
        self.name, self.user = str(path), user
        self.lock = threading.RLock()
        target = IN_MEMORY if self.name == IN_MEMORY else _private_file(Path(path).expanduser())
        with self._errors():
            self._connection = sqlite3.connect(target, PATIENCE, isolation_level=None, check_same_thread=False)
        self._closed = False
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        with self._errors():
            self._connection.row_factory = sqlite3.Row
            for pragma in ("synchronous = EXTRA", "secure_delete = ON", "trusted_schema = OFF"):
                self._connection.execute(f"PRAGMA {pragma}")
        with self.reading() as db:
            new = self._is_new(db)
        if new:
            with self.writing() as db:
                for statement in SCHEMA if self._is_new(db) else ():  # another process may have come first
                    db.execute(statement)
        with suppress(InputError):  # a read-only file can still be searched
            self.scrub()

    def _is_new(self, db: "Transaction") -> bool:
        application, version = (db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version"))
        if not application and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return True
        if application != APPLICATION_ID:
            raise InputError(f"{self.name}: an SQLite database of another program, and not a memory")
        if version != FORMAT_VERSION:
            raise InputError(f"{self.name}: has format version {version}, and this agentlab reads {FORMAT_VERSION}")
        return False

    def reading(self) -> AbstractContextManager["Transaction"]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager["Transaction"]:
        """All or nothing, and on the disk when the block ends."""
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator["Transaction"]:
        with self.lock, self._errors():
            if self._closed:
                raise InputError(f"{self.name}: this memory has been closed")
            try:
                self._connection.execute(begin)
                yield Transaction(self._connection, self.user)
                self._connection.commit()
            finally:
                self._connection.rollback()  # nothing, after a commit

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise InputError(f"{self.name}: not a memory, or a damaged one: {error}") from None
            if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
                raise InputError(f"{self.name}: {error}") from None
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise RunError(f"{self.name}: {error}") from None
            raise

    def scrub(self) -> None:
        """Write the file anew after a deletion, also one whose process was killed before it got here.

        `secure_delete` zeroes the deleted rows, but not the copies left behind when SQLite moved them between pages.
        """
        with self.lock:
            with self.reading() as db:
                made, scrubbed = db.execute("SELECT made, scrubbed FROM deletions").fetchone()
            if scrubbed < made:
                with self._errors():
                    self._connection.execute("VACUUM")
                with self.writing() as db:
                    db.execute("UPDATE deletions SET scrubbed = max(scrubbed, ?)", (made,))

    def copy_from(self, source: "Database") -> None:
        """Take the place of all that this database holds."""
        with source.reading(), self.lock, self._errors():
            source._connection.backup(self._connection)

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._connection.close()


def keyword_offset(user: str) -> int:
    """Added to a record's id in the keyword index, so that a search reads past no other user's matches."""
    return zlib.crc32(user.encode()) >> 10 << 40


def _private_file(path: Path) -> Path:
    """Only a new file is opened here: closing a descriptor drops every lock that this process holds on its file."""
    if os.path.isdir(path):
        raise InputError(f"{path}: a folder, and a memory is one file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be created: {error}") from None
    return path.absolute()


_DERIVED = "SELECT record FROM evidence WHERE cited = :id"
_EARLIER = "SELECT id FROM records WHERE superseded_by = :id"


class Transaction:
    """Every read and write of a record passes here, and so stays within one user's records."""

    def __init__(self, connection: sqlite3.Connection, user: str) -> None:
        self.execute, self.executemany, self.user = connection.execute, connection.executemany, user

    def select(self, where: str = "1", *values: object) -> list[Record]:
        cited = "SELECT group_concat(cited) FROM evidence WHERE record = id"
        query = f"SELECT *, ({cited}) AS cited FROM records WHERE user = ? AND {where} ORDER BY id"
        return [_record(row) for row in self.execute(query, (self.user, *values))]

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
        id = self.execute(f"INSERT INTO records ({', '.join(row)}) VALUES (:{', :'.join(row)})", row).lastrowid
        assert id is not None
        self._index_terms(self.user, id, words)
        self.executemany("INSERT INTO evidence VALUES (?, ?)", [(id, cited) for cited in record.evidence])
        self.executemany("UPDATE records SET superseded_by = ? WHERE id = ?", [(id, old.id) for old in earlier])
        return replace(record, id=id, trust=trust)

    def keep_vectors(self, ids: Iterable[int], space: str, vectors: np.ndarray) -> None:
        """A record that was deleted while its text was being embedded gets none."""
        self.executemany(
            "INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM records WHERE id = ?",
            [(space, vector.tobytes(), id) for id, vector in zip(ids, vectors, strict=True)],
        )

    def set_status(self, record: Record, status: str) -> Record:
        self.execute("UPDATE records SET status = ? WHERE id = ?", (status, record.id))
        return self.get(record.id)

    def dependants(self, ids: Iterable[int], earlier_versions: bool) -> set[int]:
        """These records and all that were derived from them, at any remove."""
        query = f"{_DERIVED} UNION {_EARLIER}" if earlier_versions else _DERIVED
        found = set(ids)
        waiting = list(found)
        while waiting:
            new = {id for (id,) in self.execute(query, {"id": waiting.pop()})} - found
            found |= new
            waiting += new
        return found

    def erase(self, ids: list[int]) -> None:
        """Remove records from every table. `Database.scrub` must follow the commit."""
        for table, column in (("records", "id"), ("vectors", "record"), ("evidence", "record")):
            self.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(id,) for id in ids])
        # FTS5's own deletion keeps the terms and adds a marker for each, so the index is built again without them.
        self.execute("INSERT INTO keywords (keywords) VALUES ('delete-all')")
        for user, id, text in self.execute("SELECT user, id, text FROM records ORDER BY user, id"):
            self._index_terms(user, id, terms(text))
        self.execute("UPDATE deletions SET made = made + 1")

    def _index_terms(self, user: str, id: int, words: list[str]) -> None:
        self.execute("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", (keyword_offset(user) + id, " ".join(words)))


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
