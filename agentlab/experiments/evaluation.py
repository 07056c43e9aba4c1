"""Evaluation, which resumes episode by episode, and its record as a results folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentlab.episode import Environment, Episode, Policy
from agentlab.errors import InputError
from agentlab.experiments.results import Results, sample_rows, write_results
from agentlab.harness import Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.progress import Progress
from agentlab.storage import read_episodes, to_frame, write_episodes
from agentlab.tasks import Suite, Task

if TYPE_CHECKING:
    from agentlab.harness import Memory


def evaluate(
    policy: Policy,
    suite: Suite,
    harness: Harness | None = None,
    *,
    split: str = "test",
    episodes: int = 200,
    held_out_episodes: int = 0,
    novel_episodes: int = 0,
    start: int = 0,
    seed: int = 0,
    batch: int = 64,
    environment: Callable[[Task], Environment] | None = None,
    journal: Path | None = None,
) -> list[Episode]:
    """Play the split's tasks of the trained templates, then of the held-out ones, and then any of the `novel` split.

    Each template's tasks are taken in order, from the index `start` on. `seed` moves only the sampling.

    `journal` is a folder that keeps each judged episode as it ends, so that a second call plays only those that are
    missing or ended in an environment error. Give each set of inputs a folder of its own.

    A user's memory is never changed. The episodes share a copy, one at a time, so each recalls what the earlier noted.
    """
    tasks = evaluation_tasks(suite, split, episodes, held_out_episodes, novel_episodes, start)
    harness, seeds, saved = harness or Harness(**suite.budgets), episode_seeds(seed, len(tasks)), Journal(journal)
    places = {(task.template, task.seed): place for place, task in enumerate(tasks)}
    found = dict(saved.episodes)
    if any(places.get((e.template, e.task_seed)) != place or e.seed != seeds[place] for place, e in found.items()):
        raise InputError(f"{journal}: holds the episodes of another evaluation")
    waiting = [place for place in range(len(tasks)) if place not in found]
    memory = None
    if not isinstance(harness.memory, bool):
        harness.memory.check_user()
        memory = saved.memory(harness.memory)
        harness, batch = replace(harness, memory=memory), 1
    else:  # tasks with the same tools play together, so that a model reads their list once
        waiting.sort(key=lambda place: [app.name for app in tasks[place].apps])
    progress = Progress(f"Evaluating {policy.name}", len(tasks), len(found), batch)
    if found:
        print(f"{progress.label}: resuming after {len(found)} of {len(tasks)} episodes, kept in {journal}", flush=True)

    def keep(episode: Episode) -> None:
        place = places[episode.template, episode.task_seed]
        found[place] = episode
        saved.add(place, episode, memory)
        progress.advance(f"{sum(bool(each.success) for each in found.values())} solved")

    with memory or nullcontext():
        run_episodes(
            policy,
            [tasks[place] for place in waiting],
            harness,
            seed=[seeds[place] for place in waiting],
            batch=batch,
            environment=environment,
            on_episode=keep,
        )
    return [found[place] for place in range(len(tasks))]


class Journal:
    """A folder with a file for each episode, under its place in the evaluation. Without a folder, nothing is saved.

    Each file appears whole or not at all. The folder stands for one set of inputs, and has one writer at a time.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        files = folder.glob("[0-9]*.jsonl") if folder else ()
        self.episodes = {int(file.stem): episode for file in files for episode in read_episodes(file)}

    def add(self, place: int, episode: Episode, memory: "Memory | None") -> None:
        """An environment error is left out, to be played again. `memory` is the copy as this episode left it.

        With a memory each episode depends on those before it, so all that follow an error are left out too.
        """
        if self._folder is None or episode.success is None or (memory and place != len(self.episodes)):
            return
        if memory:
            memory.copy(self._folder / f"{place}.db").close()
        write_episodes(self._folder / f"{place}.jsonl", [episode])
        (self._folder / f"{place - 1}.db").unlink(missing_ok=True)
        self.episodes[place] = episode

    def memory(self, original: "Memory") -> "Memory":
        """A working copy of the memory, as the saved episodes left it."""
        if self._folder is None or not self.episodes:
            return original.copy()
        with original.reopened(self._folder / f"{max(self.episodes)}.db") as saved:
            return saved.copy()


def evaluation_tasks(
    suite: Suite, split: str, episodes: int, held_out_episodes: int, novel_episodes: int = 0, start: int = 0
) -> list[Task]:
    if episodes < 1 or held_out_episodes < 0:
        raise InputError(
            f"episodes must be 1 or more and held-out episodes 0 or more, not {episodes} and {held_out_episodes}"
        )
    parts = ((split, episodes, False), (split, held_out_episodes, True), ("novel", novel_episodes, False))
    if not (tasks := [t for name, n, held_out in parts for t in suite.tasks(name, n, held_out=held_out, start=start)]):
        raise InputError(f"suite {suite.id} has no template to evaluate on")
    return tasks


def success_line(arm: str, episodes: Sequence[Episode]) -> str:
    """An evaluation's result, to be printed as soon as it exists."""
    parts: dict[str, list[bool]] = {}
    for each in (each for each in episodes if each.success is not None):
        parts.setdefault("held-out" if each.held_out else each.split, []).append(bool(each.success))
    rates = ", ".join(f"{fmean(found):.1%} of {len(found)} {name} tasks" for name, found in parts.items())
    return f"Success of {arm}: {rates or 'no episode was judged'}"


def cost_per_1000_tasks(episodes: Sequence[Episode]) -> float | None:
    """At the endpoints' prices, over all roles. Environment errors are left out, as they end an episode early."""
    costs = [episode.cost.money for episode in episodes if episode.success is not None]
    return 1000 * fmean(costs) if costs else None


def record(
    folder: Path,
    arms: Mapping[str, Sequence[Episode]],
    *,
    seed: int,
    temperature: float,
    rows: Sequence[pd.DataFrame] = (),
    **manifest: Any,
) -> Results:
    """Write a results folder, with every episode in `episodes.jsonl` and the most telling in `sample.jsonl`.

    What an episode has in `metadata["columns"]` joins its row of the table. `rows` are further rows of the table, whose
    episodes are not kept.
    """
    labelled = {arm: [replace(e, metadata={**e.metadata, "arm": arm}) for e in found] for arm, found in arms.items()}
    episodes = [episode for found in labelled.values() for episode in found]
    table = to_frame(episodes).assign(arm=[e.metadata["arm"] for e in episodes], seed=seed, temperature=temperature)
    table = table.join(pd.DataFrame([episode.metadata.get("columns", {}) for episode in episodes]))
    (folder / "manifest.json").unlink(missing_ok=True)  # an old manifest must never vouch for new episodes
    write_episodes(folder / "episodes.jsonl", episodes)
    write_episodes(folder / "sample.jsonl", [episodes[index] for index in sample_rows(table).index])
    table = pd.concat([table, *rows], ignore_index=True)
    return write_results(folder, table[["arm", "seed", *table.columns.drop(["arm", "seed"])]], **manifest)


def with_columns(episode: Episode, columns: Mapping[str, Any]) -> Episode:
    return replace(
        episode, metadata={**episode.metadata, "columns": {**episode.metadata.get("columns", {}), **columns}}
    )
