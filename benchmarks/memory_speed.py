"""How long `Memory.search` takes in a file of 100,000 records.

Run it as `python benchmarks/memory_speed.py [--records N] [--json]`. The stored records get random vectors of the
default model's width, since embedding them would take many minutes and a scan takes as long whatever they hold. Every
query is embedded by the real model, and that time is included. The texts are drawn from a Zipf distribution, whose
commonest words are in most records.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from agentlab.harness import Memory
from agentlab.harness.memory.embedding import DEFAULT_MODEL, Embedder

COMMON = (
    "good time day really great new work home family friend love think know going week help people life make thing "
    "call message meeting dinner school music trip book game dog city coffee doctor train photo party garden movie"
)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
SPEAKERS = ("Ana", "Ben")
WORDS, TURNS = 24, 20  # in a record, and records in a sitting
QUERIES = 20  # of each sort


class StandIn:
    """Random vectors while the file is being filled, and the real model from then on."""

    name = "stand-in"

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.model, self.filling = rng, Embedder(DEFAULT_MODEL), True
        if (vectors := self.model(["warm up"])) is None:
            raise SystemExit(f"this benchmark needs {DEFAULT_MODEL}")
        self.width = vectors.shape[1]

    def __call__(self, texts: list[str]) -> np.ndarray | None:
        return self.rng.standard_normal((len(texts), self.width), np.float32) if self.filling else self.model(texts)


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds of this process's CPU time, and by the wall clock."""
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return 1000 * (time.process_time() - cpu), 1000 * (time.perf_counter() - wall)


def measure(path: Path, records: int, seed: int = 0) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(seed)
    vocabulary = np.array([*COMMON.split(), *("".join(parts) for parts in rng.choice(SYLLABLES, (30_000, 3)))])
    cumulative = np.cumsum(1 / np.arange(1, len(vocabulary) + 1))

    def words(count: int) -> str:
        return " ".join(vocabulary[np.searchsorted(cumulative, rng.random(count) * cumulative[-1])])

    def entry(number: int) -> dict[str, object]:
        when = datetime(2020, 1, 1) + timedelta(hours=8 * (number // TURNS))
        return {"text": f"{SPEAKERS[number % 2]}: {words(WORDS)}", "source": f"turn {number}", "time": when}

    embedder = StandIn(rng)
    with Memory(path, embedder=embedder) as memory:
        for start in range(0, records, 1000):
            memory.add_many(entry(number) for number in range(start, min(start + 1000, records)))
    embedder.filling = False

    sorts: dict[str, Callable[[], str]] = {
        "a question": lambda: f"What did Ana say about the {words(4)}?",
        "a question with a date": lambda: f"When did Ben mention {words(3)} in May 2021?",
        "the commonest words": lambda: f"Ana Ben {' '.join(vocabulary[:20])}",
        "a query of 60 words": lambda: words(60),
    }
    times: dict[str, list[tuple[float, float]]] = {}

    def record(name: str, work: Callable[[], object]) -> None:
        times.setdefault(name, []).append(timed(work))

    with Memory(path, embedder=embedder) as memory, Memory(path, embedder=embedder) as other:
        question = sorts["a question"]
        record("first search after opening", lambda: memory.search(question()))
        for number in range(records, records + QUERIES):
            for name, query in sorts.items():
                record(name, lambda query=query: memory.search(query()))
            record("add", lambda number=number: memory.add(**entry(number)))
            record("a question after an add", lambda: memory.search(question()))
            other.add(**entry(number), supersedes=number - records + 1)
            record("common words after another's add", lambda: memory.search(sorts["the commonest words"]()))
        record("delete", lambda: memory.delete(records // 2))
    return {
        name: {"median_ms": float(np.median(cpu)), "max_ms": max(cpu), "median_wall_ms": float(np.median(wall))}
        for name, (cpu, wall) in ((name, zip(*pairs, strict=True)) for name, pairs in times.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.db")
        results = measure(path, args.records)
        megabytes = path.stat().st_size / 1e6
    if args.json:
        print(json.dumps({"records": args.records, "megabytes": megabytes, "times": results}))
        return
    print(f"{args.records:,} records with stand-in vectors, {megabytes:.0f} MB; queries embedded by {DEFAULT_MODEL}")
    print(f"{'milliseconds':34}median CPU  max CPU  median wall")
    for name, row in results.items():
        print(f"{name:34}{row['median_ms']:10.0f}{row['max_ms']:9.0f}{row['median_wall_ms']:13.0f}")


if __name__ == "__main__":
    main()
