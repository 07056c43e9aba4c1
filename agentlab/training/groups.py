"""From groups of rollouts to advantages, loss weights and the step's statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from agentlab.episode import Episode
from agentlab.harness import Harness
from agentlab.reward.care import REGIMES, CareSchedule, score_group
from agentlab.tasks import Task


class Outcome(NamedTuple):
    """What the estimator needs of one rollout. Processes exchange these, and not episodes."""

    success: bool | None
    progress: float
    cost: float
    output_tokens: int
    reasoning_tokens: int

    @classmethod
    def of(cls, task: Task, episode: Episode, harness: Harness) -> "Outcome":
        spent = episode.cost
        return cls(
            episode.success,
            episode.verdict.progress,
            harness.cost(task, episode),
            spent.output_tokens,
            spent.reasoning_tokens,
        )


@dataclass(frozen=True)
class StepScore:
    advantages: list[float]  # eq. 9
    weights: list[float]  # of each rollout's mean token loss (eq. 10); they add up to 1
    metrics: dict[str, float]


def score_step(outcomes: Sequence[Outcome], size: int, schedule: CareSchedule | None, calibrate: bool) -> StepScore:
    """Score consecutive groups of `size`. An environment error counts as if that rollout had never been made."""
    groups = [outcomes[i : i + size] for i in range(0, len(outcomes), size)]
    scores = [
        score_group(
            [o.success for o in group], [o.progress for o in group], [o.cost for o in group], schedule, calibrate
        )
        for group in groups
    ]
    regimes = [score.regime for score in scores if score.regime]
    advantages = [advantage for score in scores for advantage in score.advantages]
    weights = []
    for group in groups:
        members = sum(o.success is not None for o in group)
        weights += [0.0 if o.success is None else 1 / (members * len(regimes)) for o in group]
    judged = [(o, a) for o, a in zip(outcomes, advantages, strict=True) if o.success is not None]

    def mean(values: list[float]) -> float:
        return fmean(values) if values else float("nan")

    metrics = {
        "success": mean([bool(o.success) for o, _ in judged]),
        "output_tokens": mean([o.output_tokens for o, _ in judged]),
        "reasoning_tokens": mean([o.reasoning_tokens for o, _ in judged]),
        **{f"{name}_share": mean([regime == name for regime in regimes]) for name in REGIMES},
        "advantage_scale": mean([a * a for _, a in judged]) ** 0.5,
        "signal_groups": sum(any(score.advantages) for score in scores),
        "environment_errors": len(outcomes) - len(judged),
    }
    return StepScore(advantages, weights, metrics)
