"""Steps as Hugging Face datasets, and a mix of several by weights."""

import json
import math
import random
from collections.abc import Iterable, Sequence

import datasets
from datasets import Dataset, Features, List, Value

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.storage import episode_line, parse_episode

TEXT = Value("string")
FEATURES = Features(
    kind=TEXT,
    template=TEXT,
    instruction=TEXT,
    images=List(datasets.Image()),
    answer=TEXT,
    box=List(Value("int32")),
    episode=TEXT,
)


def to_dataset(steps: Iterable[Episode]) -> Dataset:
    """A row for each step. `episode` is all of it, as a line of an episodes file, and the rest is there to be read."""
    rows = []
    for step in steps:
        images: dict[str, bytes] = {}
        line, answer = episode_line(step, images.__setitem__), step.turns[-1].pointed
        rows.append(
            {
                "kind": step.metadata.get("kind", ""),
                "template": step.template,
                "instruction": step.goal,
                "images": [{"bytes": png, "path": None} for png in images.values()],
                "answer": json.dumps([vars(action) for action in answer.reply.actions], ensure_ascii=False),
                "box": next((seen.target for seen in answer.observations if seen.target), ()),
                "episode": line,
            }
        )
    return Dataset.from_dict({name: [row[name] for row in rows] for name in FEATURES}, FEATURES)


def from_dataset(dataset: Dataset) -> list[Episode]:
    """The steps again, for `sft_trainer` or `as_task`."""
    if missing := {"episode", "images"} - set(dataset.column_names):
        raise InputError(f"the dataset has no column {min(missing)!r}; make it with to_dataset")
    shared: dict[bytes, bytes] = {}  # many steps show one screenshot
    steps = []
    for number, row in enumerate(dataset.cast_column("images", List(datasets.Image(decode=False))), 1):
        images = [shared.setdefault(image["bytes"], image["bytes"]) for image in row["images"]]
        steps.append(parse_episode(row["episode"], f"row {number}", images))
    return steps


def mixed(parts: Sequence[tuple[Dataset, float]], size: int, seed: int = 0) -> Dataset:
    """So many rows, shuffled, of which each dataset has the share of its weight. One that is too small is repeated."""
    weights = [weight for _, weight in parts]
    if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
        raise InputError(f"weights must be finite, 0 or more and not all 0, unlike {weights}")
    rng, taken, done = random.Random(seed), [], 0
    for number, (dataset, _) in enumerate(parts, 1):
        count = round(size * sum(weights[:number]) / sum(weights)) - done
        if count and not len(dataset):
            raise InputError(f"dataset {number} of the mix is empty")
        order = rng.sample(range(len(dataset)), len(dataset))
        taken.append(dataset.select([order[place % len(order)] for place in range(count)]))
        done += count
    return datasets.concatenate_datasets(taken).shuffle(seed)
