"""Evaluation, and its record as a results folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from agentlab.episode import Environment, Episode, Policy
from agentlab.errors import InputError
from agentlab.experiments.results import Results, write_results
from agentlab.harness import Harness, run_episodes
from agentlab.progress import Progress
from agentlab.storage import to_frame, write_episodes
from agentlab.tasks import Suite, Task

SAMPLE = 24


def evaluate(
    policy: Policy,
    suite: Suite,
    harness: Harness | None = None,
    *,
    split: str = "test",
    episodes: int = 200,
    held_out_episodes: int = 0,
    seed: int = 0,
    batch: int = 64,
    environment: Callable[[Task], Environment] = Task.phone,
) -> list[Episode]:
    """The split's first tasks of the trained templates, then of the held-out ones. `seed` moves only the sampling."""
    if episodes < 1 or held_out_episodes < 0:
        raise InputError(
            f"episodes must be 1 or more and held-out episodes 0 or more, not {episodes} and {held_out_episodes}"
        )
    tasks = suite.tasks(split, episodes) + suite.tasks(split, held_out_episodes, held_out=True)
    if not tasks:
        raise InputError(f"suite {suite.id} has no template to evaluate on")
    harness = harness or Harness(**suite.budgets)
    progress = Progress(f"Evaluating {policy.name}", len(tasks))
    return run_episodes(
        policy, tasks, harness, seed=seed, batch=batch, environment=environment, on_episode=lambda _: progress.advance()
    )


def cost_per_1000_tasks(episodes: Sequence[Episode]) -> float | None:
    """At the endpoints' prices, over all roles. Environment errors are left out, as they end an episode early."""
    costs = [episode.cost.money for episode in episodes if episode.success is not None]
    return 1000 * fmean(costs) if costs else None


def record(
    folder: Path, arms: Mapping[str, Sequence[Episode]], *, seed: int, temperature: float, **manifest: Any
) -> Results:
    """Write a results folder, with every episode in `episodes.jsonl` and each template's first in `sample.jsonl`.

    What an episode has in `metadata["columns"]` joins its row of the table.
    """
    labelled = {arm: [replace(e, metadata={**e.metadata, "arm": arm}) for e in found] for arm, found in arms.items()}
    write_episodes(folder / "episodes.jsonl", [episode for found in labelled.values() for episode in found])
    write_episodes(folder / "sample.jsonl", [episode for found in labelled.values() for episode in _sample(found)])
    episodes = [episode for found in labelled.values() for episode in found]
    table = to_frame(episodes).assign(arm=[e.metadata["arm"] for e in episodes], seed=seed, temperature=temperature)
    table = table.join(pd.DataFrame([episode.metadata.get("columns", {}) for episode in episodes]))
    return write_results(folder, table[["arm", "seed", *table.columns.drop(["arm", "seed"])]], **manifest)


def with_columns(episode: Episode, columns: Mapping[str, Any]) -> Episode:
    return replace(
        episode, metadata={**episode.metadata, "columns": {**episode.metadata.get("columns", {}), **columns}}
    )


def _sample(episodes: Sequence[Episode]) -> list[Episode]:
    first: dict[str, Episode] = {}
    for episode in episodes:
        first.setdefault(episode.template, episode)
    return list(first.values())[:SAMPLE]
