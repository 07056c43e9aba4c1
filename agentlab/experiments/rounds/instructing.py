"""Does the model respond to instructions at all? If it does not, editing them cannot help until it has learnt to."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments import fits, material
from agentlab.experiments.rounds.steps import kept_episodes, played, step
from agentlab.experiments.run import Run
from agentlab.training.practices import PRACTICES, varied

TOLD = {"asked": True, "silent": None, "reversed": False}
EPISODES = 100  # at most, under each instruction
RESPONSIVE = 0.25  # the least gap between asking and forbidding, for every practice
LATER_RATE = 0.5  # of the cold start's learning rate, for SFT that goes on from it


def response(run: Run, model: Path, split: str, told: tuple[str, ...] = tuple(TOLD)) -> pd.DataFrame:
    """One row an episode that had an occasion for a practice, with how much of it the episode `shown`."""
    tasks = run.suite.tasks(split, min(EPISODES, run.config.dev_episodes))
    helped, rows = replace(run.harness, **material.CONTEXTS["full"]), []
    for practice in PRACTICES:
        for name in told:
            episodes = played(run, model, practice.told(helped, TOLD[name], run.suite.skills), tasks)
            rows += [
                (practice.name, name, task.template, task.seed, int(episode.success), round(shown, 3))
                for episode, task in zip(episodes, tasks, strict=True)
                if episode.success is not None and (shown := practice.rate(episode, task)) is not None
            ]
    return pd.DataFrame(rows, columns=["practice", "told", "template", "task_seed", "success", "shown"])


def responds(rows: pd.DataFrame) -> bool:
    means = rows.groupby(["practice", "told"])["shown"].mean()
    return all(means.get((p.name, "asked"), 0) - means.get((p.name, "reversed"), 1) >= RESPONSIVE for p in PRACTICES)


def instructed(run: Run) -> tuple[Path, list[Episode]]:
    """The cold start, trained on varied instructions unless dev shows that it responds; and what it was trained on."""
    c, cold = run.config, Path(run.checkpoint("sft"))
    if not c.instruction_steps or c.interface != "tools" or responds(response(run, cold, "dev", ("asked", "reversed"))):
        return cold, []
    shown = kept_episodes(run, "varied", {}, lambda: training.curate(_demonstrations(run)))
    if not shown:
        raise InputError("no demonstration under varied instructions succeeded; check the budgets, or raise them")

    def make(folder: Path) -> None:
        policy, steps = run.policy("sft"), c.instruction_steps
        fits.fit(folder, fits.sft_trainer(run, policy, folder / "trainer", shown, steps, rate_share=LATER_RATE))

    return step(run, "instructed", {}, make).absolute(), shown


def _demonstrations(run: Run) -> list[Episode]:
    """Each under instructions and skills of its own, which the reference solution is played to follow."""
    c, suite = run.config, run.suite
    rng = random.Random(f"varied/{material.sft_seed(c)}")
    contexts = [replace(run.harness, **context) for context in material.CONTEXTS.values()]
    count = c.instruction_steps * c.sft_batch * c.sft_accumulation
    shown = []
    for task in material.train_tasks(suite, "varied", count, material.sft_seed(c)):
        told = varied(rng.choice(contexts), suite.skills, rng)
        manner: dict[str, Any] = {"wordiness": c.wordiness, "mistake_rate": c.mistake_rate}
        [episode] = training.demonstrations([task], told, seed=rng.getrandbits(31), **manner)
        shown.append(training.mark_errors(episode, task))
    return shown
