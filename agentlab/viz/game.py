"""One episode in which a person and policies take turns."""

from dataclasses import replace

from agentlab.episode import Action, Context, Episode, Policy, Reply
from agentlab.errors import RunError
from agentlab.harness import Harness, Rollout
from agentlab.planner import ScriptedPolicy
from agentlab.tasks import Task

BY_HAND = "by hand"


class Game:
    """A policy holds the episode's handle only while every turn since it took over is its own."""

    def __init__(self, task: Task, harness: Harness | None = None, seed: int = 0) -> None:
        self.rollout = Rollout(task, harness, seed)
        self._players: list[str] = []  # one for each turn
        self._holder: Policy | None = None

    def episode(self) -> Episode:
        return self.rollout.episode(", ".join(dict.fromkeys(self._players)))

    def call(self, action: Action) -> None:
        self.release()
        self._advance(Reply((action,)), BY_HAND)

    def act(self, policy: Policy) -> None:
        joins = policy is not self._holder
        if joins:
            self.release()
        self._holder, context = policy, self.rollout.context()
        try:
            scripted = joins and isinstance(policy, ScriptedPolicy)
            self._advance(self._catch_up(policy) if scripted else _ask(policy, context), policy.name)
        except BaseException:
            self.release()
            raise

    def undo(self) -> None:
        self.release()
        old = self.rollout
        self.rollout = Rollout(old.task, old.harness, old.seed)
        for turn in old.turns[:-1]:
            self.rollout.advance(turn.reply)
        del self._players[-1:]

    def release(self) -> None:
        if self._holder is not None:
            holder, self._holder = self._holder, None
            holder.release(self.rollout.context().handle)

    def _advance(self, reply: Reply, player: str) -> None:
        self.rollout.advance(reply)
        self._players.append(player)
        if self.rollout.stop:
            self.release()

    def _catch_up(self, policy: Policy) -> Reply:
        """A script reads no history, so walk it past those of its calls that were already made."""
        context = self.rollout.context()
        reply = _ask(policy, replace(context, observations=()))
        for turn in self.rollout.turns:
            if turn.reply.actions == reply.actions:
                reply = _ask(policy, replace(context, observations=turn.observations))
        return reply


def _ask(policy: Policy, context: Context) -> Reply:
    (reply,) = policy.act([context])
    if reply is None:
        raise RunError(f"policy {policy.name} gave no reply")
    return reply
