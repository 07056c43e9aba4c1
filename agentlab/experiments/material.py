"""What a configuration trains on and plays under: its suite, tasks, harness, demonstrations and tokenizer."""

import copy
import inspect
import random
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config
from agentlab.experiments.fingerprint import fingerprint
from agentlab.harness import Harness, PlanningTeam, Precedents, ReflectingTeam
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.suite import SPLIT_SIZE

# Beside the SFT seed, nothing here reads any other parameter.
DEPENDS_ON = (
    *("suite", "only_templates", "interface", "team", "precedents", "batched_actions"),
    *("max_turns", "max_reply_tokens", "max_episode_tokens", "demonstrations", "wordiness", "mistake_rate"),
)
PRECEDENTS = 200


def sft_seed(config: Config) -> int:
    return config.seed if config.sft_seed is None else config.sft_seed


def suite(config: Config) -> Suite:
    """Leaving templates out changes no task of the others, so the suite keeps its name."""
    whole = load_suite(config.suite)
    if not config.only_templates:
        return whole
    for name in set(config.only_templates) - whole.templates.keys():
        raise unknown(f"template of {whole.id} in only_templates", name, whole.templates)
    part = copy.copy(whole)
    part.templates = {name: template for name, template in whole.templates.items() if name in config.only_templates}
    return part


def source_of(suite: Suite) -> str:
    """A hash of the suite's code and of some of its tasks."""
    functions: list[Any] = [suite.background, *(template.build for template in suite.templates.values())]
    functions += [tool.function for app in suite.apps for tool in app.tools.values()]
    drawn = (suite.task(name, index) for name in suite.templates for index in range(5))  # word lists show here
    sources = {repr((task.goal, task.state, task.solution, task.faults)) for task in drawn}
    for function in filter(None, functions):
        for code in (function, inspect.getmodule(function)):
            with suppress(OSError, TypeError):
                sources.add(inspect.getsource(code))  # type: ignore[arg-type]
    return fingerprint([suite.id, sorted(sources)])


def train_tasks(suite: Suite, purpose: str, count: int, seed: int) -> list[Task]:
    """The trained templates in turn, so that any stretch of the list is balanced."""
    rng = random.Random(f"{purpose}/{seed}")
    tasks = suite.tasks("train", count, start=rng.randrange(SPLIT_SIZE - count))
    if not tasks:
        raise InputError(f"suite {suite.id} has no template to train on")
    size = len({task.template for task in tasks})
    rounds = (tasks[i : i + size] for i in range(0, count, size))
    return [task for turn in rounds for task in rng.sample(turn, len(turn))]


def harness(config: Config, suite: Suite) -> Harness:
    budgets = {name: getattr(config, name) for name in ("max_turns", "max_reply_tokens", "max_episode_tokens")}
    if config.interface == "tools":
        return Harness(**budgets)
    team = {"single": None, "planning": PlanningTeam(), "reflecting": ReflectingTeam()}[config.team]
    plain = Harness.for_screens(team=team, shuffle=True, **budgets)
    if config.precedents == "none":
        return plain
    tasks = train_tasks(suite, "precedents", min(PRECEDENTS, config.demonstrations), sft_seed(config))
    return replace(plain, team=PlanningTeam(precedents=Precedents(training.demonstrations(tasks, plain))))


def without(harness: Harness, roles: Collection[str]) -> Harness:
    if not roles:
        return harness
    team = PlanningTeam if isinstance(harness.team, PlanningTeam) else ReflectingTeam
    switches: dict[str, Any] = dict.fromkeys(roles, False)
    return replace(harness, team=team(**switches))


def demonstrations(config: Config, suite: Suite, harness: Harness) -> list[Episode]:
    seed = sft_seed(config)
    tasks = train_tasks(suite, "sft", config.demonstrations, seed)
    manner = {"wordiness": config.wordiness, "mistake_rate": config.mistake_rate}
    shown = training.demonstrations(tasks, harness, seed=seed, batched=config.batched_actions, **manner)
    return [training.mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]


def tokenizer(config: Config, suite: Suite) -> Any:
    """From the same text whatever the seed, the team and the demonstrator's settings, so that arms count alike."""
    from agentlab.training.tiny import tiny_tokenizer

    if config.interface == "tools":
        return tiny_tokenizer(training.demonstrations(train_tasks(suite, "tokenizer", 1000, seed=0)))
    tasks = train_tasks(suite, "tokenizer", min(160, 2 * config.demonstrations), seed=0)
    half, teams = len(tasks) // 2, (Harness.for_screens(team=team) for team in (PlanningTeam(), ReflectingTeam()))
    parts = zip((tasks[:half], tasks[half:]), teams, strict=True)
    return tiny_tokenizer([episode for some, each in parts for episode in training.demonstrations(some, each)])
