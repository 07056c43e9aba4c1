"""What each arm shows the reader of a log. Nothing here is given an answer, or told which turns are facts."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from agentlab.errors import RunError
from agentlab.experiments.fingerprint import fingerprint, input_fingerprint
from agentlab.experiments.histories.log import count_tokens, size
from agentlab.experiments.histories.questions import Turn
from agentlab.harness import Memory, as_evidence
from agentlab.harness.memory.embedding import STORED, Embed, Embedder
from agentlab.progress import Progress

FORMAT_VERSION = 1  # of the vectors' file, whose name holds it
CHUNK = 1024  # texts that are embedded between two writes
SHORTEST_RECORD = 25  # tokens, as evidence


class Shown(NamedTuple):
    text: str = ""
    turns: frozenset[Turn] = frozenset()


def truncated(turns: Sequence[Turn], window: int) -> Shown:
    """The latest whole turns that fit."""
    start = len(turns)
    while start and (window := window - size(turns[start - 1])) >= 0:
        start -= 1
    return Shown("\n".join(map(str, turns[start:])), frozenset(turns[start:]))


def remember(turns: Sequence[Turn], embed: Embed | None) -> Memory:
    memory = Memory(embedder=embed)
    memory.add_many({"text": turn.text, "time": turn.time, "trust": "user"} for turn in turns)
    return memory


def recalled(memory: Memory, query: str, window: int, k: int | None = None) -> Shown:
    """The best `k` records, or as many as fit."""
    records = memory.search(query, min(k or window, window // SHORTEST_RECORD))
    while count_tokens(text := as_evidence(records)) > window:
        records.pop()
    return Shown(text, frozenset(Turn(record.time, record.text) for record in records))


class KeptVectors:
    """An embedder that embeds no text twice, whatever the length, the history or the process."""

    def __init__(self, model: str | Embed, cache: Path) -> None:
        self._embedder = Embedder(model)
        self.name = self._embedder.name
        self._path = cache / f"vectors-{fingerprint([FORMAT_VERSION, self.name, input_fingerprint(self.name)])}.db"

    def __call__(self, texts: list[str]) -> np.ndarray:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")), closing(sqlite3.connect(self._path)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB NOT NULL)")
            select = "SELECT text, vector FROM vectors WHERE text = ?"
            known = dict(row for text in set(texts) for row in db.execute(select, (text,)))
            missing = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
            chunks = [missing[start : start + CHUNK] for start in range(0, len(missing), CHUNK)]
            progress = Progress(f"Embedding {len(missing):,} turns", len(chunks))
            for chunk in chunks:
                if (vectors := self._embedder(chunk)) is None:  # a memory would go on by keywords, under a false label
                    raise RunError(f"the embedder {self.name} is not available; set embedder to none for keywords")
                made = {text: vector.tobytes() for text, vector in zip(chunk, vectors, strict=True)}
                if 2 * len(set(made.values())) < len(made):  # kept, they would spoil every later run too
                    raise RunError(f"the embedder {self.name} gives different texts one vector; check its tokenizer")
                with db:
                    db.executemany("INSERT INTO vectors VALUES (?, ?)", made.items())
                known |= made
                if len(chunks) > 1:
                    progress.advance()
        return np.frombuffer(b"".join(known[text] for text in texts), STORED).reshape(len(texts), -1)
