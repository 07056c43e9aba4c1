"""The tasks and the harness of a configuration, for a run and for `agentlab eval` alike."""

import copy
import random
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from agentlab import training
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config, sft_seed
from agentlab.harness.harness import Harness, Team
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.suite import SPLIT_SIZE
from agentlab.training.practices import PRACTICES

BUDGETS = ("max_turns", "max_reply_tokens", "max_episode_tokens")
EARLY_TASKS = 200
# What the harness supplies unasked.
CONTEXTS: dict[str, dict[str, Any]] = {
    "model_only": {"skills": False, "memory": False},
    "skills": {"skills": True, "memory": False},
    "memory": {"skills": False, "memory": True},
    "full": {"skills": True, "memory": True},
}


def build_suite(config: Config) -> Suite:
    """Leaving templates out changes no task of the others, so the suite keeps its name."""
    whole = load_suite(config.suite)
    if not config.only_templates:
        return whole
    for name in set(config.only_templates) - whole.templates.keys():
        raise unknown(f"template of {whole.id} in only_templates", name, whole.templates)
    return with_only(whole, config.only_templates)


def with_only(whole: Suite, names: Collection[str]) -> Suite:
    part = copy.copy(whole)
    part.templates = {name: template for name, template in whole.templates.items() if name in names}
    return part


def demonstrated(config: Config, suite: Suite) -> Suite:
    """Without the templates that are `withheld` from the cold start."""
    practices = [practice.name for practice in PRACTICES]
    for name in set(config.withheld) - {*suite.templates, *practices}:
        raise unknown(f"template of {suite.id} or practice in withheld", name, [*suite.templates, *practices])
    for name in set(config.withheld) & set(practices):
        if config.teacher or config.on_screen:
            raise InputError(f"withheld: only reference solutions with tools can be played without {name}")
    return with_only(suite, suite.templates.keys() - set(config.withheld))


def train_tasks(suite: Suite, purpose: str, count: int, seed: int) -> list[Task]:
    """The trained templates in turn, so that any stretch of the list is balanced."""
    rng = random.Random(f"{purpose}/{seed}")
    tasks = suite.tasks("train", count, start=rng.randrange(max(SPLIT_SIZE - count, 1)))
    if not tasks:
        raise InputError(f"suite {suite.id} has no template to train on")
    size = len({task.template for task in tasks})
    rounds = (tasks[i : i + size] for i in range(0, count, size))
    return [task for turn in rounds for task in rng.sample(turn, len(turn))]


def early_tasks(config: Config) -> int:
    """How many tasks go into what is made before SFT: the precedents, a screen's tokenizer and the preflight."""
    return min(config.demonstrations or EARLY_TASKS, EARLY_TASKS)


def build_harness(config: Config, suite: Suite, **changes: Any) -> Harness:
    """As in training, with the whole team. `changes` are arguments of `Harness` that no parameter stands for."""
    options = {name: getattr(config, name) for name in (*BUDGETS, "max_history", "skills", "memory")}
    if not config.on_screen:
        return Harness(**options | changes)
    from agentlab.harness.teams import PlanningTeam, Precedents, ReflectingTeam

    teams: dict[str, Team] = {"planning": PlanningTeam(), "reflecting": ReflectingTeam()}
    options |= {"team": teams.get(config.team), "shuffle": True}
    harness = Harness.for_screens(**options | changes)
    if config.precedents == "none":
        return harness
    tasks = train_tasks(suite, "precedents", early_tasks(config), sft_seed(config))
    return replace(harness, team=PlanningTeam(precedents=Precedents(training.demonstrations(tasks, harness))))


def without(harness: Harness, roles: Collection[str]) -> Harness:
    """The team plays on without these helpers."""
    if not roles:
        return harness
    from agentlab.harness.teams import PlanningTeam, ReflectingTeam

    team = PlanningTeam if isinstance(harness.team, PlanningTeam) else ReflectingTeam
    switches: dict[str, Any] = dict.fromkeys(roles, False)
    return replace(harness, team=team(**switches))
