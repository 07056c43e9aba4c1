"""Evidence recall of `Memory` with its defaults, on conversations in the format of LoCoMo (Maharana et al., ACL 2024).

Run it as `python benchmarks/memory_recall.py FILE.json [--keywords] [--first N] [--json]`. Each turn is added in order
as "Speaker: text" with its id and its session's time, without image captions. A question's recall is the share of its
evidence among the first 10 results. Category 5 has no answer in the text, and is left out.

The ranking's weights were chosen on the first two conversations, so the others are reported apart.
"""

import argparse
import json
import re
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from agentlab.harness import Memory

TUNED_ON = 2
K = 10


class Answer(NamedTuple):
    conversation: int
    category: int
    recall: float | None  # of the cited turns that exist; None when there is none
    strict: float  # of the citations exactly as written, and 0 when there is none


def answers(number: int, sample: dict[str, Any], **options: Any) -> list[Answer]:
    conversation, found = sample["conversation"], []
    sessions = sorted((name for name in conversation if re.fullmatch(r"session_\d+", name)), key=lambda n: int(n[8:]))
    with Memory(**options) as memory:
        for name in sessions:
            time = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in conversation[name]:
                memory.add(f"{turn['speaker']}: {turn['text']}", source=turn["dia_id"], time=time)
        turns = {record.source for record in memory.records()}
        for question in sample["qa"]:
            if question["category"] != 5:
                sources = {record.source for record in memory.search(question["question"], k=K)}
                written = set(question["evidence"])
                cited = set(re.findall(r"[^\s;,]+", " ".join(written))) & turns
                recall = len(cited & sources) / len(cited) if cited else None
                found.append(
                    Answer(number, question["category"], recall, len(written & sources) / max(len(written), 1))
                )
    return found


def measure(samples: list[dict[str, Any]], **options: Any) -> dict[str, dict[str, float]]:
    every = [answer for number, sample in enumerate(samples, start=1) for answer in answers(number, sample, **options)]
    groups = {
        "tuned on": [answer for answer in every if answer.conversation <= TUNED_ON],
        "held out": [answer for answer in every if answer.conversation > TUNED_ON],
        "all": every,
    }
    for field in ("conversation", "category"):
        for value in sorted({getattr(answer, field) for answer in every}):
            groups[f"{field} {value}"] = [answer for answer in every if getattr(answer, field) == value]
    return {
        name: {"questions": len(recalls), "recall": fmean(recalls), "strict": fmean(answer.strict for answer in group)}
        for name, group in groups.items()
        if (recalls := [answer.recall for answer in group if answer.recall is not None])
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--keywords", action="store_true", help="use no embedding model")
    parser.add_argument("--first", type=int, metavar="N", help="only the first N conversations")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    samples = json.loads(args.file.read_bytes())[: args.first]
    results = measure(samples, **({"embedder": None} if args.keywords else {}))
    if args.json:
        print(json.dumps(results))
        return
    print(f"{'':16}questions  recall at {K}  strict")
    for name, row in results.items():
        print(f"{name:16}{row['questions']:9}{row['recall']:14.3f}{row['strict']:8.3f}")


if __name__ == "__main__":
    main()
