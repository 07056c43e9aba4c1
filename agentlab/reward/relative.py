"""Trajectory-aware relative policy optimisation: a reward is set against all earlier ones, not against its group."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from agentlab.errors import InputError
from agentlab.reward.care import EPSILON


@dataclass(frozen=True)
class TrajectoryRelative:
    """With `replay`, a stored success of the task takes the place of one member of a group that failed as a whole."""

    format_penalty: float = 0.5
    replay: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.format_penalty < math.inf:
            raise InputError(f"format_penalty must be finite and 0 or more, not {self.format_penalty}")

    def reward(self, success: float, malformed: bool) -> float:
        return float(success) - self.format_penalty * malformed


@dataclass(frozen=True)
class Running:
    """The mean and the population deviation of every reward so far, by Welford's method."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # summed around the mean

    def plus(self, rewards: Iterable[float]) -> "Running":
        count, mean, squares = self.count, self.mean, self.squares
        for reward in rewards:
            count, gap = count + 1, reward - mean
            mean += gap / count
            squares += gap * (reward - mean)
        return Running(count, mean, squares)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.count) if self.count else 0.0

    def advantage(self, reward: float) -> float:
        return (reward - self.mean) / (self.deviation + EPSILON) if self.deviation else 0.0
