"""CARE (eq. 5 and 9 of Qwen-Planner-Agent), and vanilla GRPO beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Literal

from agentlab.errors import InputError

Regime = Literal["progress", "outcome", "efficiency"]
REGIMES: tuple[Regime, ...] = ("progress", "outcome", "efficiency")
EPSILON = 1e-6


@dataclass(frozen=True)
class CareSchedule:
    p_low: float = 0.25
    p_high: float = 0.8
    lambda_progress: float = 0.3
    lambda_efficiency: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.p_low < self.p_high < 1:
            raise InputError(f"CARE needs 0 <= p_low < p_high < 1, not p_low {self.p_low} and p_high {self.p_high}")
        for name in ("lambda_progress", "lambda_efficiency"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"CARE needs a finite {name} of 0 or more, not {getattr(self, name)}")

    def regime(self, success_rate: float) -> Regime:
        return "progress" if success_rate < self.p_low else "outcome" if success_rate < self.p_high else "efficiency"


@dataclass(frozen=True)
class GroupScore:
    regime: Regime | None  # None when every member met an environment error
    rewards: list[float | None]
    advantages: list[float]
    denominator: float


def score_group(
    success: Sequence[float | None],
    progress: Sequence[float],
    cost: Sequence[float],
    schedule: CareSchedule | None,
    calibrate: bool = True,
    *,
    grades: Sequence[float] | None = None,
) -> GroupScore:
    """Score the rollouts of one task. Without a schedule this is vanilla GRPO: the outcome regime for every group.

    A success of None or NaN marks an environment error. It has advantage zero and stays out of the group's statistics.
    A judge's `grades` take the place of success in the reward, while success still decides the regime.
    """
    if not len(success) == len(progress) == len(cost):
        raise InputError(f"one group has {len(success)} successes, {len(progress)} progresses and {len(cost)} costs")
    progress, cost = list(progress), list(cost)  # by position, also for a pandas Series with its own index
    judged = {i: float(s) for i, s in enumerate(success) if s is not None and not math.isnan(s)}
    for i, s in judged.items():
        if s not in (0, 1) or not math.isfinite(progress[i]) or not math.isfinite(cost[i]):
            raise InputError(f"member {i}: success must be 0 or 1, and progress and cost must be finite")
    if not judged:
        return GroupScore(None, [None] * len(success), [0.0] * len(success), EPSILON)

    regime: Regime = schedule.regime(fmean(judged.values())) if schedule else "outcome"
    if grades is not None:
        judged = {i: float(grade) for i, (grade, _) in enumerate(zip(grades, success, strict=True)) if i in judged}
    rewards, floor = judged, 0.0
    if schedule and regime == "progress":
        rewards = {i: s + schedule.lambda_progress * float(progress[i]) for i, s in judged.items()}
    elif schedule and regime == "efficiency":
        rewards = {i: s - schedule.lambda_efficiency * float(cost[i]) for i, s in judged.items()}
        floor = math.sqrt(schedule.p_high * (1 - schedule.p_high)) if calibrate else 0.0
    mean, deviation = fmean(rewards.values()), pstdev(rewards.values())
    denominator = max(deviation, floor) + EPSILON
    # Equal rewards give exactly zero, whatever the mean's rounding, so that the update can skip the group.
    advantages = [(rewards[i] - mean) / denominator if i in rewards and deviation else 0.0 for i in range(len(success))]
    return GroupScore(regime, [rewards.get(i) for i in range(len(success))], advantages, denominator)


def care_advantages(
    success: Sequence[float | None],
    progress: Sequence[float],
    cost: Sequence[float],
    schedule: CareSchedule,
    calibrate: bool = True,
) -> list[float]:
    """One group in, one advantage for each member out."""
    return score_group(success, progress, cost, schedule, calibrate).advantages
