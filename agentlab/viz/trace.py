"""The phone's state at every turn of an episode, found by making its calls again."""

from dataclasses import dataclass, replace

from agentlab.emulator.gui.boxes import Frame
from agentlab.emulator.state import Change, changes, copy_state
from agentlab.episode import Episode, State, Turn
from agentlab.errors import InputError
from agentlab.harness import Rollout
from agentlab.harness.loop import replaying
from agentlab.tasks import Suite, Task
from agentlab.tasks.loading import BUILT_IN


@dataclass(frozen=True)
class Trace:
    """`states[n]` is the phone after n turns, and `frames[n]` its screen. Where there are none, `note` says why."""

    episode: Episode
    states: tuple[State, ...] = ()
    note: str = ""
    frames: tuple[Frame, ...] = ()  # none for the interface `tools`

    def changes(self, turn: int) -> list[Change]:
        return changes(self.states[turn - 1], self.states[turn]) if self.states and turn else []


def trace(episode: Episode, task: Task | None = None, suite: Suite | None = None) -> Trace:
    if task is None:
        # An episode's suite is only ever looked up: a stored file must not choose a module to import.
        known = {each.id: each for each in (*BUILT_IN.values(), suite) if each}
        if episode.suite not in known:
            return Trace(episode, note=f"the suite {episode.suite!r} is not built in; pass the task or the suite")
        try:
            task = known[episode.suite].from_seed(episode.template, episode.task_seed)
        except InputError as error:
            return Trace(episode, note=str(error))
    if task.goal != episode.goal:
        return Trace(episode, note="the task has another goal than the episode")
    rollout, on_screen = replaying(task, episode), episode.interface != "tools"
    if on_screen and rollout.screen.prompt != episode.screen:
        return Trace(episode, note="the simulated phone starts on another screen than the record")
    phone = rollout.environment.device.phone if on_screen else rollout.environment
    states, frames = [], []
    for number, turn in enumerate((None, *episode.turns)):
        if turn and not _answers_alike(rollout, turn):
            return Trace(episode, note=f"the task's phone answers turn {number} differently from the record")
        states.append(copy_state(phone.state))
        frames += [rollout.environment.device.frame] if on_screen else []
    return Trace(episode, tuple(states), frames=tuple(frames))


def _answers_alike(rollout: Rollout, turn: Turn) -> bool:
    """A turn that a broken device cut short is replayed as far as it got, and has no screen to compare."""
    if not turn.observations:
        return True
    ran = turn.reply.actions[: len(turn.observations)]
    if rollout.stop:
        return False
    rollout.advance(replace(turn.reply, actions=ran))
    *earlier, last = rollout.turns[-1].observations
    return turn.observations in ((*earlier, last), (*earlier, replace(last, screen=None)))
