"""What a replay shows of an episode: the phone's state and screen at every turn, or another environment's evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentlab.emulator.phone import Change, changes
from agentlab.episode import Episode, State, Turn
from agentlab.errors import InputError
from agentlab.harness.replays import can_replay, replayed, with_images
from agentlab.tasks import Suite, Task
from agentlab.tasks.loading import REJUDGED, built_in


@dataclass(frozen=True)
class Trace:
    """`states[n]` is the phone after n turns, and `frames[n]` its screen. Where there are none, `note` says why."""

    episode: Episode
    states: tuple[State, ...] = ()
    note: str = ""
    frames: tuple[Any, ...] = ()  # of the simulated screen, so none for the interface `tools`
    evidence: tuple[str, ...] = ()  # in place of the states, for an environment that is no phone

    def changes(self, turn: int) -> list[Change]:
        return changes(self.states[turn - 1], self.states[turn]) if self.states and turn else []


def trace(episode: Episode, task: Task | None = None, suite: Suite | None = None) -> Trace:
    if task is None:
        # An episode's suite is only ever looked up: a stored file must not choose a module to import.
        if not (found := suite if suite and suite.id == episode.suite else built_in(episode.suite.partition("@")[0])):
            return Trace(episode, note=f"the suite {episode.suite!r} is not built in; pass the task or the suite")
        if episode.suite not in (found.name, found.id, *REJUDGED):
            return Trace(episode, note=f"it was recorded on {episode.suite}, and the suite is now {found.id}")
        try:
            task = found.from_seed(episode.template, episode.task_seed)
        except InputError as error:
            return Trace(episode, note=str(error))
    if not task.played_in(episode):
        return Trace(episode, note="the task has another goal than the episode")
    if not can_replay(task):
        return Trace(episode, note="its environment does not replay")
    evidence, frames = [], []
    for number, rollout in enumerate(replayed(task, episode)):
        environment: Any = rollout.environment
        if not number and environment.observe() != episode.screen:
            return Trace(episode, note="the replay starts on another screen than the record")
        if number and not _answers_alike(rollout.turns[number - 1 :], episode.turns[number - 1]):
            return Trace(episode, note=f"the replay answers turn {number} differently from the record")
        evidence.append(environment.evidence())
        frames += [environment.device.frame] if environment.shown and not task.environment else []
    if task.environment:
        return Trace(episode, evidence=tuple(map(repr, evidence)))
    return Trace(episode, tuple(each.after for each in evidence), frames=tuple(frames))


def _answers_alike(new: Sequence[Turn], turn: Turn) -> bool:
    """A turn that a broken device cut short is replayed as far as it got, and has no screen to compare."""
    if not (turn.observations and new):
        return not turn.observations
    *earlier, last = with_images(new[0], turn).observations
    return turn.observations in ((*earlier, last), (*earlier, replace(last, screen=None)))
