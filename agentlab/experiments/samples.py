"""The whole episodes of a results folder: which are worth keeping, and where those of a row are stored."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path

import pandas as pd

from agentlab.episode import Episode
from agentlab.experiments.arm_selection import last_round
from agentlab.experiments.blanks import values
from agentlab.experiments.results import Results
from agentlab.harness.loop import episode_seeds
from agentlab.storage import read_episodes

TEMPLATES = 24
Reader = Callable[[Path], list[Episode]]


def sample_rows(table: pd.DataFrame, templates: int = TEMPLATES) -> pd.DataFrame:
    """The rows whose episodes a reader of this table will ask for, of the templates that go worst or differ most.

    Each template has every arm's first task, a failure of each arm that has one, and for each two arms a task that the
    one solves and the other fails, both ways round. Of a loop, the last round is taken.
    """
    rows = pd.concat(last_round(own) for _, own in table.groupby("arm", sort=False))
    rows = rows.assign(success=rows["success"].astype(float))
    rates = rows.groupby(["template", "arm"], sort=False)["success"].mean().unstack()
    spread = rates.max(axis=1) - rates.min(axis=1)
    ranks = pd.concat([rates, -spread], axis=1).rank(method="first").min(axis=1)
    rows = rows[rows["template"].isin(ranks.sort_values(kind="stable").index[:templates])]
    kept = set(rows.drop_duplicates(["arm", "template"]).index)
    for _, own in rows.groupby("template"):
        kept.update(_telling(own))
    return table[table.index.isin(kept)]


def _telling(rows: pd.DataFrame) -> Iterator[Hashable]:
    """Of one template. The tasks that show the most come first, so that few are needed."""
    tasks: dict[tuple[int, int], dict[str, tuple[float, Hashable]]] = {}
    for index, seed, task, arm, success in rows[["seed", "task_seed", "arm", "success"]].itertuples():
        tasks.setdefault((seed, task), {})[arm] = (success, index)
    shown: set[tuple[str, ...]] = set()
    for task in sorted(tasks.values(), key=lambda task: -len(_findings(task))):
        for finding in _findings(task) - shown:
            shown.add(finding)
            yield from (task[arm][1] for arm in finding)


def _findings(task: dict[str, tuple[float, Hashable]]) -> set[tuple[str, ...]]:
    """Each arm that fails the task, alone and with each arm that solves it."""
    failing = {(arm,) for arm, (success, _) in task.items() if success == 0}
    return failing | {(a, b) for a, b in permutations(task, 2) if (task[a][0], task[b][0]) == (0, 1)}


def whole_episodes(results: Results, rows: pd.DataFrame, read: Reader | None = None) -> dict[Hashable, Episode]:
    """By the index of their row, those that the folder has. Each carries its row's arm in `metadata["arm"]`."""
    found, read, table = {}, read or cache(read_episodes), results.episodes
    for (arm, seed), wanted in rows.groupby(["arm", "seed"], sort=False):
        own = last_round(table[(table["arm"] == arm) & (table["seed"] == seed)])
        stored = {(e.template, e.task_seed): e for e in _stored(results, own, read)}
        for index, template, task_seed in wanted[["template", "task_seed"]].itertuples():
            if episode := stored.get((template, task_seed)):
                found[index] = replace(episode, metadata={**episode.metadata, "arm": arm})
    return {index: found[index] for index in rows.index if index in found}


def has_every_episode(results: Results) -> bool:
    """A run's or a sweep's own folder has, and a recording has not."""
    return any(path.is_file() for path, _ in _full_files(results, None))


def _stored(results: Results, rows: pd.DataFrame, read: Reader) -> Iterator[Episode]:
    """Of one arm at one training seed. Where a file mixes seeds, an episode's sampling seed tells its own."""
    if results.folder is None:
        return
    arm, seed, arms = rows["arm"].iloc[0], rows["seed"].iloc[0], set(results.episodes["arm"])
    seeds = set(episode_seeds(int(seed), len(rows))) if results.episodes["seed"].nunique() > 1 else None
    rounds = values(rows, "round")
    for path, run in [(results.folder / "sample.jsonl", None), *_full_files(results, seed)]:
        for episode in read(path) if path.is_file() else ():
            name = episode.metadata.get("arm")
            if run:  # merging names an arm after its run where runs disagree about it, or where the grid has grown
                name = next((each for each in (f"{name}@{run}", name) if each in arms), run)
            in_round = not rounds or episode.metadata.get("columns", {}).get("round") in rounds
            if name == arm and in_round and (seeds is None or episode.seed in seeds):
                yield episode


def _full_files(results: Results, seed: int | None) -> Iterator[tuple[Path, str | None]]:
    """Each with the label of the sweep's run that wrote it."""
    if folder := results.folder:
        yield folder / "episodes.jsonl", None
        for run in results.manifest.get("sweep", {}).get("runs", ()):
            if seed is None or run["config"].get("seed", seed) == seed:
                yield folder / "runs" / Path(run["key"]).name / "episodes.jsonl", run["arm"]
