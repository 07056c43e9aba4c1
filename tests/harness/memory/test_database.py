import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from agentlab.errors import InputError, RunError
from agentlab.harness import Memory
from agentlab.harness.memory import database

FIXTURE = Path(__file__).parents[2] / "fixtures" / "memory-store-v1.db"
OPENING = """
import os, signal, sys
from agentlab.harness import Memory
from agentlab.harness.memory import database
def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
def opened():
    return Memory(sys.argv[1], embedder=lambda texts: [[1.0, len(text)] for text in texts])
"""


@pytest.fixture
def start(path):
    started = []

    def start(program, *arguments):
        command = [sys.executable, "-u", "-c", OPENING + program, path, *arguments]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def sql(path, query):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def indexed_terms(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, keywords, row)")
        return dict(db.execute("SELECT term, doc FROM vocabulary"))


def test_a_killed_writer_loses_nothing_that_was_acknowledged(path, start):
    acknowledged = set()
    for writes in (1, 7, 30):
        writer = start("memory = opened()\nwhile True: print(memory.add('entry ' * 2000).id)")
        acknowledged |= {int(writer.stdout.readline()) for _ in range(writes)}
        writer.send_signal(signal.SIGKILL)
        acknowledged |= set(map(int, writer.stdout.read().split()))
        assert writer.wait() == -signal.SIGKILL
        stored = {record.id for record in Memory(path, embedder=None).records()}
        assert stored >= acknowledged
        assert sql(path, "PRAGMA integrity_check") == [("ok",)]
        assert {id for (id,) in sql(path, "SELECT record FROM vectors")} == stored
        assert indexed_terms(path) == {"entri": len(stored)}


def test_a_writer_killed_within_a_write_leaves_none_of_it(path, start):
    program = """
memory = opened()
kept = memory.add("kept")
database.Transaction.keep_vectors = die
memory.add_many([{"text": "new", "supersedes": kept}, *[{"text": "x" * 90_000}] * 50])
"""
    assert start(program).wait() == -signal.SIGKILL
    assert path.stat().st_size > 10**6  # more than SQLite's cache holds, so the write had reached the file
    assert [(r.text, r.superseded_by) for r in Memory(path, embedder=None).records(history=True)] == [("kept", None)]
    assert indexed_terms(path) == {"kept": 1}


def test_two_processes_create_write_and_poll_one_file(path, start):
    program = """
print("ready"); input()
memory = opened()
for number in range(25):
    item = memory.remind(f"{sys.argv[2]}{number}", at=0)
    assert memory.search(item.text)[0].id == item.id
    print(*(fired.id for fired in memory.poll(1)))
    if number == 12:
        memory.delete(memory.add("passing"))
"""
    workers = [start(program, name) for name in ("left", "right")]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 2
    for worker in workers:
        print(file=worker.stdin, flush=True)
    fired = [int(id) for worker in workers for id in worker.stdout.read().split()]
    assert [worker.wait() for worker in workers] == [0, 0]
    records = Memory(path, embedder=None).records()
    assert len({record.text for record in records}) == 50
    assert sorted(fired) == [record.id for record in records]


def test_an_open_memory_follows_what_another_writes(path, embed):
    reader, writer = Memory(path, embedder=embed), Memory(path, embedder=embed)
    first, other = writer.add("The dog is brown"), writer.add("It rains")
    assert reader.search("puppy")[0] == first
    second = writer.correct(first, "The dog is black")
    assert reader.search("puppy") == [second, other]
    writer.delete(second)
    assert reader.search("puppy") == [other]


def test_threads_share_an_instance(memory):
    def work(number):
        return memory.add(f"item n{number}", kind="long_term") == memory.search(f"n{number}")[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(40)))


def test_a_lock_that_is_never_released_is_a_failed_run(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.01)
    memory = Memory(path, embedder=None)
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(RunError, match=r"memory\.db: database is locked"):
            memory.add("first")
    assert [memory.add("second")] == memory.records()


def test_a_deletion_leaves_no_trace_in_the_indexes_or_the_bytes(path, embed):
    memory, watcher = Memory(path, embedder=embed), Memory(path, embedder=None)
    filler = [{"text": f"filler number {n} " * (n % 9 + 1)} for n in range(300)]
    memory.add_many(filler[:150])
    old = memory.add("Zqxjk: vvkwq 密码 " * 600, source="sourcemark")
    new = memory.correct(old, "Zqxjk: wwpfh")
    memory.remind("ggxrt", event={"sender": "hhzzq"}, evidence=new)
    memory.add_many(filler[150:])
    assert watcher.search("wwpfh")[0] == new
    words = ["zqxjk", "vvkwq", "密码", "wwpfh", "ggxrt"]
    vectors = [vector for (vector,) in sql(path, "SELECT vector FROM vectors WHERE record BETWEEN 151 AND 153")]
    traces = [*(word.encode() for word in [*words, "Zqxjk", "sourcemark", "hhzzq"]), *vectors]
    assert len(vectors) == 3 and all(trace in path.read_bytes() for trace in traces)
    assert set(words) <= set(indexed_terms(path))

    assert memory.delete(new) == [151, 152, 153]
    assert os.listdir(path.parent) == [path.name]
    assert not [trace for trace in traces if trace in path.read_bytes()]
    assert not set(words) & set(indexed_terms(path)) and indexed_terms(path)["filler"] == 300
    assert sql(path, "SELECT count(*) FROM vectors UNION ALL SELECT count(*) FROM evidence") == [(300,), (0,)]
    assert watcher.search(" ".join(words), history=True) == []


def test_the_next_opening_finishes_a_deletion_that_was_killed(path, start):
    program = """
memory = opened()
record = memory.add("secret " * 9000)
database.Database.scrub = die
memory.delete(record)
"""
    assert start(program).wait() == -signal.SIGKILL
    assert sql(path, "PRAGMA freelist_count") != [(0,)]
    assert Memory(path, embedder=None).records() == []
    assert sql(path, "PRAGMA freelist_count") == [(0,)]
    assert b"secret" not in path.read_bytes()


def test_a_new_file_is_private_and_a_store_without_a_path_has_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Memory(embedder=None).add("text")
    assert os.listdir() == Memory(embedder=None).records() == []
    Memory("new folder/记忆?.db", embedder=None).add("text")
    assert Path("new folder/记忆?.db").stat().st_mode & 0o777 == 0o600


def test_what_is_not_a_memory_is_refused_and_left_as_it_was(tmp_path):
    (tmp_path / "notes.txt").write_text("some notes\n" * 20)
    sql(tmp_path / "other.db", "CREATE TABLE records (x)")
    sql(shutil.copy(FIXTURE, tmp_path / "newer.db"), "PRAGMA user_version = 2")
    (tmp_path / "cut.db").write_bytes(FIXTURE.read_bytes()[:10_000])
    for name, message in {
        "notes.txt": "not a memory",
        "other.db": "an SQLite database of another program",
        "newer.db": "has format version 2",
        "cut.db": "not a memory, or a damaged one",
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=f"{name}: {message}"):
            Memory(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for bad, message in (
        (tmp_path, "a folder"),
        (tmp_path / "notes.txt" / "x", "cannot be created"),
        ("", "needs the"),
    ):
        with pytest.raises(InputError, match=message):
            Memory(bad)


def test_a_file_of_version_1_is_still_read(path):
    def plane(texts):
        assert texts == ["tea"]  # the records' vectors come from the file
        return np.array([[0.0, 1.0]])

    plane.name = "plane"
    shutil.copy(FIXTURE, path)
    memory = Memory(path, embedder=None)
    assert [(r.id, r.kind, r.trust, r.evidence, r.superseded_by) for r in memory.records(history=True)] == [
        (1, "episodic", "user", (), 2),
        (2, "user_model", "user", (), None),
        (3, "long_term", "agent", (2,), None),
        (4, "prospective", "untrusted", (), None),
    ]
    assert (memory.get(1).source, memory.get(1).time) == ("D1:3", datetime(2025, 3, 3, 9))
    assert [record.text for record in memory.search("living")] == ["Ana moved to Zürich"]
    assert [record.id for record in memory.poll("2025-03-05", {"sender": "Ben"}, scope="messages")] == [4]
    assert Memory(path, embedder=plane).search("tea")[0].id == 3
    assert Memory(path, user="李", embedder=None).search("钥匙")[0].id == 5
