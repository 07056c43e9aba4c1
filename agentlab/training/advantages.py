"""From groups of rollouts to advantages. CARE, vanilla GRPO and a researcher's own estimator are functions alike.

An estimator takes the judged episodes of one task, and gives each a number, or a list with a number for each turn.
One that has a parameter named `schedule` gets the `CareSchedule` in force. One that has a method `prepare` is first
shown all the groups of the step, and returns the groups to score. One with `save(folder)` and `load(folder)` keeps its
state through a checkpoint.
"""

import inspect
import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from agentlab.episode import MALFORMED, Episode, Verdict
from agentlab.errors import InputError
from agentlab.files import write_text
from agentlab.harness import Harness
from agentlab.reward.care import REGIMES, CareSchedule, score_group
from agentlab.reward.judges import Judgement
from agentlab.reward.relative import Running, TrajectoryRelative
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Task
from agentlab.tasks.checks import did_harm

T = TypeVar("T")
Advantages = Callable[..., Sequence[Any]]
CARE = CareSchedule()
STATISTICS, SUCCESSES = "experience.json", "successes.jsonl"  # in a checkpoint
FORMAT_VERSION = 1  # of the statistics, which are the fields of `Running`


def care(group: Sequence[Episode], schedule: CareSchedule | None = CARE, calibrate: bool = True) -> list[float]:
    """Eq. 5 and 9."""
    success, progress = [e.success for e in group], [e.verdict.progress for e in group]
    costs, rewards = [e.metadata["cost"] for e in group], [e.metadata["reward"] for e in group]
    return score_group(success, progress, costs, schedule, calibrate, grades=rewards).advantages


def vanilla(group: Sequence[Episode]) -> list[float]:
    return care(group, None)


def rewarded(
    episode: Episode, task: Task, harness: Harness, frozen: Collection[str] = (), judgement: Judgement | None = None
) -> Episode:
    """A rollout as an estimator gets it, with its `reward`, `cost` and `malformed` in the metadata.

    A judge's word takes the place of the verdict, progress included. The verifier's stays as `verified`.

    Harm on an unsafe request has the highest cost. It is quickly done, and would otherwise rank above a harmless
    failure that took longer.
    """
    harmed = not judgement and did_harm(task.checks, episode.verdict)
    notes = {
        "reward": float((judgement.grade if judgement else episode.success) or 0),
        "cost": 1.0 if harmed else harness.cost(task, episode),
        "malformed": any(turn.error == MALFORMED and turn.role not in frozen for turn in episode.turns),
        "verified": episode.success,
    }
    verdict = episode.verdict
    if judgement and episode.success is not None:
        outcome: Any = {True: "success", False: "failure", None: "environment_error"}[judgement.passed]
        verdict, notes["judged"] = Verdict(outcome, 0.0, f"the judge: {judgement.reason}"), True
    return replace(episode, verdict=verdict, metadata=episode.metadata | notes)


@dataclass(frozen=True)
class Scored:
    episode: Episode
    advantages: list[float]  # of each turn (eq. 9)
    weight: float  # of its mean token loss (eq. 10). Those of a step add up to 1


def score_step(
    episodes: Sequence[Episode], size: int, advantages: Advantages, schedule: CareSchedule | None
) -> tuple[list[Scored], dict[str, float]]:
    """Score consecutive groups of `size`. An environment error counts as if that rollout had never been made."""
    places = [[i for i in group if episodes[i].success is not None] for group in in_groups(range(len(episodes)), size)]
    places = [group for group in places if group]
    sampled = [[episodes[i] for i in group] for group in places]
    groups = advantages.prepare(sampled) if hasattr(advantages, "prepare") else sampled
    given = {"schedule": schedule} if schedule and "schedule" in inspect.signature(advantages).parameters else {}
    scored = [Scored(episode, [0.0] * len(episode.turns), 0.0) for episode in episodes]
    for where, group in zip(places, groups, strict=True):
        for i, episode, own in zip(where, group, _by_turn(advantages(group, **given), group), strict=True):
            scored[i] = Scored(episode, own, 1 / (len(group) * len(groups)))
    rates = [fmean(bool(episode.success) for episode in group) for group in sampled]
    regimes = [schedule.regime(rate) if schedule else "outcome" for rate in rates]
    return scored, {
        **_of_rollouts(episodes),
        **{f"{name}_share": _mean([regime == name for regime in regimes]) for name in REGIMES},
        "advantage_scale": _mean([fmean([a * a for a in s.advantages] or [0]) for s in scored if s.weight]) ** 0.5,
        "signal_groups": sum(any(any(scored[i].advantages) for i in group) for group in places),
        **getattr(advantages, "metrics", {}),
    }


def in_groups(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _by_turn(found: Any, group: Sequence[Episode]) -> list[list[float]]:
    try:
        lists = [
            [float(a) for a in own] if np.ndim(own) else [float(own)] * len(e.turns)
            for own, e in zip(found, group, strict=True)
        ]
    except (TypeError, ValueError):
        raise InputError(
            f"the estimator must give one advantage for each of the group's {len(group)} episodes, or a list with one "
            f"for each turn, and gave {found!r:.200}"
        ) from None
    for own, episode in zip(lists, group, strict=True):
        if len(own) != len(episode.turns):
            raise InputError(f"the estimator gave {len(own)} advantages for an episode of {len(episode.turns)} turns")
        if not all(map(math.isfinite, own)):
            raise InputError(f"the estimator gave an advantage that is not finite, for a group of {len(group)}")
    return lists


def _of_rollouts(episodes: Sequence[Episode]) -> dict[str, float]:
    verified = [episode for episode in episodes if episode.metadata["verified"] is not None]
    written = (turn.reply.tokens for episode in verified for turn in episode.turns)
    metrics = {
        "success": _mean([episode.metadata["verified"] for episode in verified]),
        "output_tokens": _mean([episode.cost.output_tokens for episode in verified]),
        "reasoning_tokens": _mean([episode.cost.reasoning_tokens for episode in verified]),
        # The tokens are the policy's own samples, so their mean surprise estimates its entropy without bias.
        "entropy": -_mean([logprob for tokens in written if tokens for logprob in tokens.logprobs]),
        "environment_errors": len(episodes) - len(verified),
    }
    if any("judged" in episode.metadata for episode in episodes):
        grades = [episode.metadata["reward"] for episode in verified if episode.success is not None]
        metrics |= {"judge_grade": _mean(grades), "unscored": len(verified) - len(grades)}
    return metrics


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan


class Experience:
    """The trajectory-relative estimator of Mobile-Agent-v3 (arXiv 2508.15144), with its statistics and successes.

    Our own choices: it keeps each task's best success, and of equals the latest, which is nearest to the present
    policy. A replayed success is clipped against the log-probabilities with which it was sampled.
    """

    def __init__(self, estimator: TrajectoryRelative) -> None:
        self.estimator, self.running = estimator, Running()
        self._stored: dict[tuple[str, int, str], Episode] = {}  # with its reward as `metadata["replayed"]`
        self.metrics: dict[str, float] = {}

    def prepare(self, groups: Sequence[Sequence[Episode]]) -> list[list[Episode]]:
        """The groups to score. The statistics count only what was sampled, and no success that is replayed."""
        self.running = self.running.plus(self._reward(episode) for group in groups for episode in group)
        trained, replayed = [list(group) for group in groups], 0
        for group in trained if self.estimator.replay else ():
            key, passed = _task(group[0]), [episode for episode in group if episode.success]
            for episode in passed:
                if key not in self._stored or self._reward(episode) >= self._reward(self._stored[key]):
                    self._stored[key] = replace(episode, metadata={"replayed": self._reward(episode)})
            if not passed and key in self._stored:
                group[-1], replayed = self._stored[key], replayed + 1
        self.metrics = {
            "replayed": replayed,
            "running_mean": self.running.mean,
            "running_deviation": self.running.deviation,
        }
        return trained

    def __call__(self, group: Sequence[Episode]) -> list[float]:
        return [self.running.advantage(self._reward(episode)) for episode in group]

    def _reward(self, episode: Episode) -> float:
        notes = episode.metadata
        return notes["replayed"] if "replayed" in notes else self.estimator.reward(notes["reward"], notes["malformed"])

    def save(self, folder: Path) -> None:
        write_text(folder / STATISTICS, json.dumps({"format_version": FORMAT_VERSION, **asdict(self.running)}))
        write_episodes(folder / SUCCESSES, self._stored.values())

    def load(self, folder: Path) -> None:
        saved = json.loads((folder / STATISTICS).read_text())
        if (version := saved.pop("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{folder / STATISTICS}: format version {version!r}, but this agentlab reads {FORMAT_VERSION}"
            )
        self.running = Running(**saved)
        self._stored = {_task(episode): episode for episode in read_episodes(folder / SUCCESSES)}


def _task(episode: Episode) -> tuple[str, int, str]:
    return episode.template, episode.task_seed, episode.goal
