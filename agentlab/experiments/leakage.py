"""A user's trajectories for a run, which must not be the episodes of an evaluation."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.config import Config
from agentlab.tasks import Suite, Task
from agentlab.tasks.backends import recorded_phone
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.training.guards import for_evaluation

FIRST_TASKS = 120  # of a split, where every evaluation begins
CONTROL_TASKS = 600  # of the same split, from an index that no evaluation reaches
CHANCE = 1e-7  # small, since it is tried for every split and at every length
ADVICE = "train on episodes of the train split"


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

    for split, held_out in product(SPLITS[1:], (False, True)) if episodes else ():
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
    """Whether its calls get their recorded results on the task's phone, up to the first that is not the phone's."""
    phone = recorded_phone(task, episode)
    for turn in episode.turns:
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False):
            if action.name not in phone.registry:
                return True
            if not str(seen).startswith(str(phone.step(action))):
                return False
    return True
