"""The phone's state at every turn of an episode, found by making its calls again."""

from dataclasses import dataclass

from agentlab.emulator.state import Change, changes, copy_state
from agentlab.episode import Episode, State
from agentlab.errors import InputError
from agentlab.tasks import Suite, Task
from agentlab.tasks.loading import BUILT_IN


@dataclass(frozen=True)
class Trace:
    """`states[n]` is the phone after n turns. Where there are none, `note` says why."""

    episode: Episode
    states: tuple[State, ...] = ()
    note: str = ""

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
    phone = task.phone()
    states = [copy_state(phone.state)]
    for number, turn in enumerate(episode.turns, 1):
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False):
            if phone.step(action) != seen:
                return Trace(episode, note=f"the task's phone answers turn {number} differently from the record")
        states.append(copy_state(phone.state))
    return Trace(episode, tuple(states))
