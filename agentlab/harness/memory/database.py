"""The SQLite file: its format, its transactions, and erasure.

It keeps a rollback journal and no write-ahead log. A log would be a second file that holds deleted text for as long as
another process reads it.
"""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentlab.errors import InputError, RunError
from agentlab.harness.memory.words import terms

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
    def __init__(self, path: str | Path) -> None:
        if not isinstance(path, str | Path) or not str(path).strip():
            raise InputError(f"a memory needs the path of its file, or {IN_MEMORY!r}, not {path!r}")
        self.name = str(path)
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

    def _is_new(self, db: sqlite3.Connection) -> bool:
        application, version = (db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version"))
        if not application and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return True
        if application != APPLICATION_ID:
            raise InputError(f"{self.name}: an SQLite database of another program, and not a memory")
        if version != FORMAT_VERSION:
            raise InputError(f"{self.name}: has format version {version}, and this agentlab reads {FORMAT_VERSION}")
        return False

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN") as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk when the block ends."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self.lock, self._errors():
            if self._closed:
                raise InputError(f"{self.name}: this memory has been closed")
            try:
                self._connection.execute(begin)
                yield self._connection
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
        with source.reading() as db, self.lock, self._errors():
            db.backup(self._connection)

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._connection.close()


def keyword_offset(user: str) -> int:
    """Added to a record's id in the keyword index, so that a search reads past no other user's matches."""
    return zlib.crc32(user.encode()) >> 10 << 40


def index_terms(db: sqlite3.Connection, user: str, id: int, words: list[str]) -> None:
    db.execute("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", (keyword_offset(user) + id, " ".join(words)))


def erase(db: sqlite3.Connection, ids: list[int]) -> None:
    """Remove records from every table. `Database.scrub` must follow the commit."""
    for table, column in (("records", "id"), ("vectors", "record"), ("evidence", "record")):
        db.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(id,) for id in ids])
    # FTS5's own deletion keeps the terms and adds a marker for each, so the index is built again without them.
    db.execute("INSERT INTO keywords (keywords) VALUES ('delete-all')")
    for user, id, text in db.execute("SELECT user, id, text FROM records ORDER BY user, id"):
        index_terms(db, user, id, terms(text))
    db.execute("UPDATE deletions SET made = made + 1")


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
