"""Which tasks each RL step plays: mostly those of unstable templates, with a watch on mastered and unsolved ones.

The idea is that of Qwen-UI-Agent (arXiv 2607.28227), known here from summaries. The numbers are agentlab's own.
"""

import math
import random
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Literal

from agentlab.errors import InputError
from agentlab.tasks import Task
from agentlab.training.preflight import check_trainable, checked_weight
from agentlab.training.saved_state import SavedState, read_state, write_state

Standing = Literal["unseen", "unsolved", "unstable", "mastered"]
STANDINGS: tuple[Standing, ...] = ("unseen", "unsolved", "unstable", "mastered")
UNSOLVED, MASTERED = 0.1, 0.9
MONITORING = 0.2
RECENCY = 0.5  # the weight of a template's latest group in its rate
FILE = "curriculum.json"


def family(template: str) -> str:
    """What a task is weighted as: a varied one as its first template, and all screen paths as `path`."""
    kind, _, parts = template.partition(":")
    return parts.partition("+")[0] if kind in ("composition", "obstacle") else "path" if kind == "path" else template


def standing(rate: float | None) -> Standing:
    """A rate of None or NaN is that of a template that has not been played."""
    if rate is None or math.isnan(rate):
        return "unseen"
    if not 0 <= rate <= 1:
        raise InputError(f"a success rate must be from 0 to 1, not {rate}")
    return "unsolved" if rate <= UNSOLVED else "mastered" if rate >= MASTERED else "unstable"


def share(rate: float | None) -> float:
    """How often a template with this success rate is played, against an unstable one."""
    return MONITORING if standing(rate) in ("unsolved", "mastered") else 1.0


class _State(SavedState):
    rates: dict[str, float]
    owed: dict[str, float]  # groups that a template's weight has earned it, less those that it got
    picked: dict[str, int]


class Curriculum:
    """Gives each template groups in proportion to its weight times the `share` of its recent success rate.

    The share is 0.2 at a rate of 10% or less and of 90% or more, and otherwise 1. Each group moves its template's rate
    halfway to its own. A missing weight is 1, and 0 means never. `rates` are the beliefs that it starts from. Without
    `adaptive` the weights alone count. Environment errors never count, and dev and test tasks are refused.

    The curve gains `unseen_share`, `unsolved_share`, `unstable_share` and `mastered_share`. A checkpoint holds
    `curriculum.json`: `format_version` 1, and each template's `rates` and the groups `owed` and `picked`.
    """

    def __init__(
        self,
        weights: Mapping[str, float] | None = None,
        rates: Mapping[str, float | None] | None = None,
        *,
        adaptive: bool = True,
    ) -> None:
        given = sorted(dict({} if weights is None else weights).items())
        self.weights = {name: checked_weight(weight, f"template {name!r}") for name, weight in given}
        self.beliefs, self.adaptive = _known_rates({} if rates is None else rates), adaptive
        self._state = _State(rates=dict(self.beliefs), owed={}, picked={})
        self._pool: dict[str, list[Task]] = {}

    @property
    def rates(self) -> dict[str, float]:
        """Each template's recent success."""
        return dict(self._state.rates)

    def check(self, tasks: Sequence[Task]) -> None:
        check_trainable(tasks, "the curriculum's pool")
        names = {family(task.template) for task in tasks}
        if not any(self.weights.get(name, 1) for name in names):
            raise InputError("the curriculum has nothing to pick: no task's template has a weight above 0")
        if absent := sorted(self.weights.keys() - names):
            warnings.warn(f"the curriculum has weights, but no tasks, for {', '.join(absent):.300}", stacklevel=1)

    def begin(self, tasks: Sequence[Task], seed: int) -> None:
        """Start over, on tasks that have passed `check`."""
        self._pool = {}
        for task in tasks:
            if self.weights.get(name := family(task.template), 1):
                self._pool.setdefault(name, []).append(task)
        owed = {name: random.Random(f"curriculum/{seed}/{name}").random() for name in self._pool}
        self._state = _State(rates=dict(self.beliefs), owed=owed, picked=dict.fromkeys(self._pool, 0))

    def pick(self, groups: int) -> list[Task]:
        """Each group goes to the template that is owed most, so that chance never leaves one unwatched."""
        state, tasks = self._state, []
        weights = {
            name: self.weights.get(name, 1) * (share(state.rates.get(name)) if self.adaptive else 1)
            for name in self._pool
        }
        total = sum(weights.values())
        for _ in range(groups):
            for name, weight in weights.items():
                state.owed[name] += weight / total
            name = max(weights, key=state.owed.__getitem__)
            tasks.append(self._pool[name][state.picked[name] % len(self._pool[name])])
            state.owed[name] -= 1
            state.picked[name] += 1
        return tasks

    def observe(self, tasks: Sequence[Task], passed: Sequence[Sequence[bool | None]]) -> dict[str, float]:
        """Learn from each task's group. Returns the share of the groups by the standing that they were picked with."""
        rates = self._state.rates
        standings = [standing(rates.get(family(task.template))) for task in tasks]
        for task, group in zip(tasks, passed, strict=True):
            if judged := [success for success in group if success is not None]:
                before = rates.get(name := family(task.template), rate := fmean(judged))
                rates[name] = before + RECENCY * (rate - before)
        return {f"{name}_share": standings.count(name) / len(tasks) for name in STANDINGS}

    def save(self, folder: Path) -> None:
        write_state(folder / FILE, self._state)

    def load(self, folder: Path) -> None:
        state = read_state(folder / FILE, _State)
        if not state.owed.keys() == state.picked.keys() == self._pool.keys():
            raise InputError(f"{folder / FILE}: saved for other templates than those of these tasks")
        self._state = state


def _known_rates(given: Mapping[str, float | None]) -> dict[str, float]:
    known: dict[str, float] = {}
    for name, rate in sorted(dict(given).items()):
        if rate is None or (isinstance(rate, float) and math.isnan(rate)):
            continue
        if not isinstance(rate, Real) or not 0 <= rate <= 1:
            raise InputError(f"the curriculum's rate of {name!r} must be from 0 to 1, not {rate!r:.60}")
        known[name] = float(rate)
    return known
