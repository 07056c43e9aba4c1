"""What data, tasks and weights must be before they may steer training."""

import math
from collections.abc import Iterable
from numbers import Real

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.tasks import Task
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS

MAX_WEIGHT = 1e12


def for_evaluation(item: Episode | Task) -> str:
    """Why it is kept for evaluation, if it is. A task's seed names its split, so a changed label does not hide one."""
    seed = item.task_seed if isinstance(item, Episode) else item.seed
    by_seed = SPLITS[seed // SPLIT_SIZE] if item.suite and 0 <= seed < len(SPLITS) * SPLIT_SIZE else ""
    split = next((name for name in (item.split.strip().lower(), by_seed) if name in SPLITS[1:]), None)
    return "is held out" if item.held_out else f"is from the {split} split" if split else ""


def check_trainable(items: Iterable[Episode | Task], place: str) -> None:
    for number, item in enumerate(items, 1):
        if why := for_evaluation(item):
            noun = "episode" if isinstance(item, Episode) else "task"
            raise InputError(f"{place}, {noun} {number} ({item.template}): {why}, so it must not reach training")


def checked_weight(value: object, owner: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= MAX_WEIGHT:  # type: ignore[operator]
        raise InputError(f"the weight of {owner} must be a finite number from 0 to {MAX_WEIGHT:g}, not {value!r:.40}")
    return math.fabs(value)  # -0.0 would hash apart from 0.0
