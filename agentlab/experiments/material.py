"""What a configuration trains on and plays under: its suite, tasks, harness, demonstrations and tokenizer."""

import copy
import itertools
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config
from agentlab.harness import Harness, PlanningTeam, Precedents, ReflectingTeam, run_episodes
from agentlab.planner import load_policy, random_policy
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.suite import SPLIT_SIZE

EARLY_TASKS = 200
# What the harness supplies unasked.
CONTEXTS: dict[str, dict[str, Any]] = {
    "model_only": {"skills": False, "memory": False},
    "skills": {"skills": True, "memory": False},
    "memory": {"skills": False, "memory": True},
    "full": {"skills": True, "memory": True},
}


def sft_seed(config: Config) -> int:
    return config.seed if config.sft_seed is None else config.sft_seed


def early_tasks(config: Config) -> int:
    """How many tasks go into what is made before SFT: the precedents, a screen's tokenizer and the preflight."""
    return min(config.demonstrations or EARLY_TASKS, EARLY_TASKS)


def suite(config: Config) -> Suite:
    """Leaving templates out changes no task of the others, so the suite keeps its name."""
    whole = load_suite(config.suite)
    if not config.only_templates:
        return whole
    for name in set(config.only_templates) - whole.templates.keys():
        raise unknown(f"template of {whole.id} in only_templates", name, whole.templates)
    return _only(whole, config.only_templates)


def _only(whole: Suite, names: Collection[str]) -> Suite:
    part = copy.copy(whole)
    part.templates = {name: template for name, template in whole.templates.items() if name in names}
    return part


def train_tasks(suite: Suite, purpose: str, count: int, seed: int) -> list[Task]:
    """The trained templates in turn, so that any stretch of the list is balanced."""
    rng = random.Random(f"{purpose}/{seed}")
    tasks = suite.tasks("train", count, start=rng.randrange(max(SPLIT_SIZE - count, 1)))
    if not tasks:
        raise InputError(f"suite {suite.id} has no template to train on")
    size = len({task.template for task in tasks})
    rounds = (tasks[i : i + size] for i in range(0, count, size))
    return [task for turn in rounds for task in rng.sample(turn, len(turn))]


def harness(config: Config, suite: Suite) -> Harness:
    names = ("max_turns", "max_reply_tokens", "max_episode_tokens", "skills", "memory")
    options = {name: getattr(config, name) for name in names}
    if config.interface == "tools":
        return Harness(**options)
    team = {"single": None, "planning": PlanningTeam(), "reflecting": ReflectingTeam()}[config.team]
    plain = Harness.for_screens(team=team, shuffle=True, **options)
    if config.precedents == "none":
        return plain
    tasks = train_tasks(suite, "precedents", early_tasks(config), sft_seed(config))
    return replace(plain, team=PlanningTeam(precedents=Precedents(training.demonstrations(tasks, plain))))


def without(harness: Harness, roles: Collection[str]) -> Harness:
    if not roles:
        return harness
    team = PlanningTeam if isinstance(harness.team, PlanningTeam) else ReflectingTeam
    switches: dict[str, Any] = dict.fromkeys(roles, False)
    return replace(harness, team=team(**switches))


def demonstrations(config: Config, suite: Suite, harness: Harness, cache: Path | None = None) -> list[Episode]:
    """`cache` keeps the replies of a teacher behind an endpoint."""
    if not config.demonstrations:
        return []
    seed = sft_seed(config)
    tasks = train_tasks(suite if config.teacher else _solved(suite), "sft", config.demonstrations, seed)
    manner = {name: getattr(config, name) for name in ("wordiness", "mistake_rate", "teacher", "attempts")}
    if config.teacher == config.model:  # rejection sampling from the student, which is asked in its own format
        manner["teacher"] = load_policy(config.model, call_format=config.call_format, precision=config.precision)

    def play(some: list[Task], under: Harness) -> list[Episode]:
        return training.demonstrations(some, under, seed=seed, batched=config.batched_actions, cache=cache, **manner)

    shown = _in_every_context(play, tasks, harness) if config.mixed_contexts else play(tasks, harness)
    return [training.mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]


def _solved(suite: Suite) -> Suite:
    """The templates that have a reference solution, if any has."""
    solved = [name for name, template in suite.templates.items() if not template.held_out and suite.task(name).solution]
    return _only(suite, solved) if solved else suite


def _in_every_context(
    play: Callable[[list[Task], Harness], list[Episode]], tasks: Sequence[Task], harness: Harness
) -> list[Episode]:
    """Each template's tasks take the contexts in turn, so that every arm is trained on as much."""
    turns = {name: itertools.count(start) for start, name in enumerate(dict.fromkeys(task.template for task in tasks))}
    places = [next(turns[task.template]) % len(CONTEXTS) for task in tasks]
    played = [
        iter(play([task for task, at in zip(tasks, places, strict=True) if at == place], replace(harness, **context)))
        for place, context in enumerate(CONTEXTS.values())
    ]
    return [next(played[place]) for place in places]


def tokenizer(config: Config, suite: Suite, own: Sequence[Episode] = ()) -> Any:
    """From the same text whatever the seed, the team and the demonstrator's settings, so that arms count alike.

    `own` are the user's trajectories.
    """
    from agentlab.training.tiny import tiny_tokenizer

    def text(tasks: list[Task], under: Harness | None) -> list[Episode]:
        """Where there is no solution, random calls in the sandbox bring up the goals, the tools and their results."""
        shown = training.demonstrations([task for task in tasks if task.solution], under)
        unsolved = [replace(task, checks=()) for task in tasks if not task.solution]
        brief = replace(under or Harness(), max_turns=8)
        return [*shown, *run_episodes(random_policy(), unsolved, brief, environment=lambda task: task.phone())]

    if config.interface == "tools":
        helped = replace(harness(config, suite), skills=True, memory=True) if suite.skills else None
        return tiny_tokenizer([*text(train_tasks(suite, "tokenizer", 1000, seed=0), helped), *own])
    tasks = train_tasks(suite, "tokenizer", min(160, 2 * early_tasks(config)), seed=0)
    half, teams = len(tasks) // 2, (Harness.for_screens(team=team) for team in (PlanningTeam(), ReflectingTeam()))
    parts = zip((tasks[:half], tasks[half:]), teams, strict=True)
    return tiny_tokenizer([*(episode for some, each in parts for episode in text(some, each)), *own])
