"""How often `Memory` finds the evidence in a long history, and what building and searching it cost.

Run it as `python benchmarks/memory_histories.py [--split S] [--histories N] [--lengths 100000 1000000]`. The turns are
embedded first and kept in `--cache`, so the time to build is that of storing and indexing them.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from agentlab.experiments.histories import log, questions, remember, short_length
from agentlab.experiments.histories.reading import KeptVectors
from agentlab.harness.memory.embedding import DEFAULT_MODEL

DEPTHS = (5, 10, 20)


def searches(split: str, history: int, length: int, vectors: KeptVectors) -> Iterator[dict[str, float]]:
    turns, asked = log(split, history, length, near_misses=0.02), questions(split, history)
    vectors([turn.text for turn in turns])
    start = time.process_time()
    with remember(turns, vectors) as memory:
        memory.search(asked[0].task.goal)  # reads the index
        built = {"turns": len(turns), "build (s)": time.process_time() - start}
        for question in asked:
            start = time.process_time()
            found = [(record.time, record.text) for record in memory.search(question.task.goal, max(DEPTHS))]
            evidence = {f"evidence in {k}": set(found[:k]).issuperset(question.needed) for k in DEPTHS}
            yield built | {"search (ms)": 1000 * (time.process_time() - start)} | evidence


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test")
    parser.add_argument("--histories", type=int, default=2)
    parser.add_argument("--lengths", type=int, nargs="+", default=[10**4, 10**5, 10**6, 10**7])
    parser.add_argument("--cache", type=Path, default=Path("runs/cache"))
    args = parser.parse_args()
    kept = KeptVectors(DEFAULT_MODEL, args.cache)
    table = {
        short_length(length): pd.DataFrame(
            row for history in range(args.histories) for row in searches(args.split, history, length, kept)
        ).mean()
        for length in args.lengths
    }
    print(pd.DataFrame(table).T.round(2).to_string())
