"""What the trajectory-relative estimator carries from step to step: running statistics and stored successes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.files import write_text
from agentlab.reward.care import Regime
from agentlab.reward.relative import Running, TrajectoryRelative
from agentlab.storage import read_episodes, write_episodes
from agentlab.training.groups import Outcome, StepScore, in_groups, summarise

FORMAT_VERSION = 1
STATISTICS, SUCCESSES = "experience.json", "successes.jsonl"


class Experience:
    """It keeps each task's best success, and of equals the latest, which is nearest to the present policy."""

    def __init__(self, estimator: TrajectoryRelative) -> None:
        self.estimator, self.running = estimator, Running()
        self._stored: dict[tuple[str, int, str], Episode] = {}  # with its reward as `metadata["replayed"]`

    def score(
        self, outcomes: Sequence[Outcome], episodes: Sequence[Episode], size: int
    ) -> tuple[StepScore, list[Episode]]:
        """The step's score, and the episodes that it is for. Statistics and curves count only what was sampled."""
        rewards = {
            i: self.estimator.reward(o.grade, o.malformed) for i, o in enumerate(outcomes) if o.passed is not None
        }
        self.running = self.running.plus(rewards.values())
        groups = [counted for group in in_groups(range(len(outcomes)), size) if (counted := rewards.keys() & group)]
        trained, replayed = list(episodes), 0
        for group in map(sorted, groups if self.estimator.replay else ()):
            key, passed = _task(episodes[group[0]]), [i for i in group if outcomes[i].passed]
            for i in passed:
                if key not in self._stored or rewards[i] >= self._stored[key].metadata["replayed"]:
                    self._stored[key] = replace(episodes[i], metadata={"replayed": rewards[i]})
            if not passed and (stored := self._stored.get(key)):
                trained[group[-1]], rewards[group[-1]] = stored, stored.metadata["replayed"]
                replayed += 1
        advantages = [self.running.advantage(rewards[i]) if i in rewards else 0.0 for i in range(len(outcomes))]
        regimes: list[Regime] = ["outcome"] * len(groups)
        score = summarise(outcomes, size, advantages, regimes)
        score.metrics.update(
            replayed=replayed, running_mean=self.running.mean, running_deviation=self.running.deviation
        )
        return score, trained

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
