"""What a run trains on: demonstrations, a user's trajectories with their test for leakage, and a tokenizer's text."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.config import Config, sft_seed
from agentlab.experiments.setting import CONTEXTS, build_harness, demonstrated, early_tasks, train_tasks, with_only
from agentlab.harness import Harness, run_episodes
from agentlab.planner import load_policy, random_policy
from agentlab.tasks import Suite, Task
from agentlab.tasks.backends import recorded_phone
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.training.preflight import for_evaluation

FIRST_TASKS = 120  # of a split, where every evaluation begins
CONTROL_TASKS = 600  # of the same split, from an index that no evaluation reaches
CHANCE = 1e-7  # small, since it is tried for every split and at every length
ADVICE = "train on episodes of the train split"


def demonstrations(config: Config, suite: Suite, harness: Harness, cache: Path | None = None) -> list[Episode]:
    """`cache` keeps the replies of a teacher behind an endpoint."""
    if not config.demonstrations:
        return []
    seed, suite = sft_seed(config), demonstrated(config, suite)
    tasks = train_tasks(suite if config.teacher else _solved(suite), "sft", config.demonstrations, seed)
    manner = {name: getattr(config, name) for name in ("wordiness", "mistake_rate", "teacher", "attempts", "withheld")}
    if config.teacher == config.model:  # rejection sampling from the student, which is asked in its own format
        manner["teacher"] = load_policy(config.model, call_format=config.call_format, precision=config.precision)

    def play(some: list[Task], under: Harness) -> list[Episode]:
        return training.demonstrations(some, under, seed=seed, batched=config.batched_actions, cache=cache, **manner)

    shown = _in_every_context(play, tasks, harness) if config.mixed_contexts else play(tasks, harness)
    return [training.mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]


def _solved(suite: Suite) -> Suite:
    """The templates that have a reference solution, if any has."""
    solved = [name for name, template in suite.templates.items() if not template.held_out and suite.task(name).solvable]
    return with_only(suite, solved) if solved else suite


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
        shown = training.demonstrations([task for task in tasks if task.solvable], under)
        unsolved = [replace(task, checks=(), verifier=None) for task in tasks if not task.solvable]
        brief = replace(under or Harness(), max_turns=8)
        return [*shown, *run_episodes(random_policy(), unsolved, brief, environment=Task.open)]

    if not config.on_screen:
        helped = replace(build_harness(config, suite), skills=True, memory=True) if suite.skills else None
        return tiny_tokenizer([*text(train_tasks(suite, "tokenizer", 1000, seed=0), helped), *own])
    tasks = train_tasks(suite, "tokenizer", min(160, 2 * early_tasks(config)), seed=0)
    from agentlab.harness.teams import PlanningTeam, ReflectingTeam

    half, teams = len(tasks) // 2, (Harness.for_screens(team=team) for team in (PlanningTeam(), ReflectingTeam()))
    parts = zip((tasks[:half], tasks[half:]), teams, strict=True)
    return tiny_tokenizer([*(episode for some, each in parts for episode in text(some, each)), *own])


def imported(config: Config, suite: Suite) -> list[Episode]:
    """The user's trajectories, which may be stored episodes, but not those of an evaluation of this suite."""
    if not config.trajectories:
        return []
    episodes = training.read_trajectories(Path(config.trajectories).expanduser())
    for number, episode in enumerate(episodes, 1):
        if episode.template in suite.templates and (why := for_evaluation(episode)):  # `rough` has the tasks of `core`
            raise InputError(
                f"{config.trajectories}: episode {number} {why} of {episode.suite}, whose tasks the model is "
                f"evaluated on; {ADVICE}"
            )
    if leak := find_leak([episode for episode in episodes if episode.template not in suite.templates], suite):
        raise InputError(f"{config.trajectories}: {leak}; {ADVICE}")
    return episodes


def find_leak(episodes: Sequence[Episode], suite: Suite) -> str:
    """The evidence, if any, that episodes which name no task come from an evaluation of the suite.

    One episode proves nothing: tasks of two splits may have the same goal and give the same results, and differ only in
    what the agent never sees. But honest data is as likely to repeat any task of a template as any other, while an
    evaluation takes the first ones. So those are compared with control tasks of the same templates.
    """
    by_line: dict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        # A screen or what was recalled may follow the goal, and a team's brief gives it a title.
        by_line[_first_line(episode.goal.removeprefix("Goal: "))].append(episode)

    def is_held(task: Task) -> bool:
        return any(_could_be(episode, task) for episode in by_line.get(_first_line(task.goal), ()))

    for split, held_out in itertools.product(SPLITS[1:], (False, True)) if episodes else ():
        first = _tasks(suite, split, FIRST_TASKS, held_out, start=0)
        if not any(held := [is_held(task) for task in first]):
            continue
        control = _tasks(suite, split, CONTROL_TASKS, held_out, start=SPLIT_SIZE // 2)
        tried, repeated = Counter(t.template for t in control), Counter(t.template for t in control if is_held(t))
        chances = np.ones(1)  # of each number of repeats among the tasks so far
        for count, task in enumerate(first, 1):
            rate = (repeated[task.template] + 1) / (tried[task.template] + 1)
            chances, found = np.convolve(chances, [1 - rate, rate]), sum(held[:count])
            if chances[found:].sum() < CHANCE:
                return (
                    f"it holds {found} of the first {count} tasks of the {split} split of {suite.id}, which the model "
                    f"is evaluated on, against {repeated.total()} of {len(control)} other tasks of that split"
                )
    return ""


def _tasks(suite: Suite, split: str, count: int, held_out: bool, start: int) -> list[Task]:
    try:
        return suite.tasks(split, count, held_out=held_out, start=start)
    except InputError:  # a user's suite need not have tasks for every split
        return []


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def _could_be(episode: Episode, task: Task) -> bool:
    """Whether its calls get their recorded results on the task's phone, up to the first that is not the phone's.

    In any other environment nothing is run, and the goal alone counts.
    """
    if task.environment:
        return True
    phone = recorded_phone(task, episode)
    for turn in episode.turns:
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False):
            if action.name not in phone.registry:
                return True
            if not str(seen).startswith(str(phone.step(action))):
                return False
    return True
