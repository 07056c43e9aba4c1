"""From groups of rollouts to advantages, loss weights and the step's statistics."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

from agentlab.episode import MALFORMED, Episode
from agentlab.harness import Harness
from agentlab.reward.care import REGIMES, CareSchedule, Regime, score_group
from agentlab.reward.judges import Judgement
from agentlab.tasks import Task

T = TypeVar("T")


class Outcome(NamedTuple):
    """What the estimator needs of one rollout. Processes exchange these, and not episodes."""

    success: bool | None
    progress: float
    cost: float
    output_tokens: int
    reasoning_tokens: int
    malformed: bool = False
    judgement: Judgement | None = None  # where a judge gives the reward

    @classmethod
    def of(cls, task: Task, episode: Episode, harness: Harness, frozen: Collection[str] = ()) -> "Outcome":
        spent = episode.cost
        return cls(
            episode.success,
            episode.verdict.progress,
            harness.cost(task, episode),
            spent.output_tokens,
            spent.reasoning_tokens,
            any(turn.error == MALFORMED and turn.role not in frozen for turn in episode.turns),
        )

    @property
    def passed(self) -> bool | None:
        """By whoever gives the reward. None after an environment error, or without a score."""
        return self.judgement.passed if self.judgement and self.success is not None else self.success

    @property
    def grade(self) -> float:
        return (self.judgement.grade if self.judgement else self.success) or 0.0


@dataclass(frozen=True)
class StepScore:
    advantages: list[float]  # eq. 9
    weights: list[float]  # of each rollout's mean token loss (eq. 10); they add up to 1
    metrics: dict[str, float]


def score_step(outcomes: Sequence[Outcome], size: int, schedule: CareSchedule | None, calibrate: bool) -> StepScore:
    """Score consecutive groups of `size`. An environment error counts as if that rollout had never been made."""
    scores = [
        score_group(
            [o.passed for o in group],
            [0.0 if o.judgement else o.progress for o in group],  # progress is the verifier's word
            [o.cost for o in group],
            schedule,
            calibrate,
            grades=[o.grade for o in group],
        )
        for group in in_groups(outcomes, size)
    ]
    advantages = [advantage for score in scores for advantage in score.advantages]
    return summarise(outcomes, size, advantages, [score.regime for score in scores if score.regime])


def in_groups(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def summarise(outcomes: Sequence[Outcome], size: int, advantages: list[float], regimes: Sequence[Regime]) -> StepScore:
    """`regimes` has an entry for each group with a member that counts."""
    weights = []
    for group in in_groups(outcomes, size):
        members = sum(o.passed is not None for o in group)
        weights += [0.0 if o.passed is None else 1 / (members * len(regimes)) for o in group]
    verified = [o for o in outcomes if o.success is not None]
    counted = [(o, a) for o, a in zip(outcomes, advantages, strict=True) if o.passed is not None]

    def mean(values: list[float]) -> float:
        return fmean(values) if values else float("nan")

    metrics = {
        "success": mean([bool(o.success) for o in verified]),
        "output_tokens": mean([o.output_tokens for o in verified]),
        "reasoning_tokens": mean([o.reasoning_tokens for o in verified]),
        **{f"{name}_share": mean([regime == name for regime in regimes]) for name in REGIMES},
        "advantage_scale": mean([a * a for _, a in counted]) ** 0.5,
        "signal_groups": sum(any(group) for group in in_groups(advantages, size)),
        "environment_errors": len(outcomes) - len(verified),
    }
    if any(o.judgement for o in outcomes):
        metrics |= {"judge_grade": mean([o.grade for o, _ in counted]), "unscored": len(verified) - len(counted)}
    return StepScore(advantages, weights, metrics)
