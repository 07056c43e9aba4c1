"""The trajectory-relative estimator, which carries running statistics and stored successes from step to step."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.files import write_text
from agentlab.reward.relative import Running, TrajectoryRelative
from agentlab.storage import read_episodes, write_episodes

FORMAT_VERSION = 1
STATISTICS, SUCCESSES = "experience.json", "successes.jsonl"


class Experience:
    """It keeps each task's best success, and of equals the latest, which is nearest to the present policy."""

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
