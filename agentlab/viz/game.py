"""One episode in which a person and policies take turns."""

from dataclasses import replace

from agentlab.emulator import Faults, Phone, SimulatedDevice, actions
from agentlab.emulator.gui.boxes import Frame
from agentlab.episode import Action, Context, Episode, Policy, Reply, Step, ToolSpec
from agentlab.errors import RunError
from agentlab.harness import Harness, Rollout
from agentlab.harness.harness import SCREEN_BUDGETS
from agentlab.planner import ScriptedPolicy
from agentlab.tasks import Task
from agentlab.tasks.gui import GuiOracle, as_action

BY_HAND = "by hand"
SHELL = actions.app.tools["cli_command"].spec


class Game:
    """A policy holds the episode's handle only while every turn since it took over is its own.

    An episode has one interface. So one that began with tools becomes `hybrid` at the first touch, with its earlier
    calls written as API calls, and goes back when that touch is undone.
    """

    def __init__(self, task: Task, harness: Harness | None = None, seed: int = 0) -> None:
        self.rollout = Rollout(task, harness, seed)
        self._harness = self.rollout.harness
        self._players: list[str] = []  # one for each turn
        self._holder: Policy | None = None
        self._untouched: list[Reply] | None = None  # the replies before the first touch, as they were given

    @property
    def on_screen(self) -> bool:
        return self.rollout.harness.interface != "tools"

    @property
    def phone(self) -> Phone:
        return self.rollout.environment.device.phone if self.on_screen else self.rollout.environment

    @property
    def frame(self) -> Frame:
        return (self.rollout.environment.device if self.on_screen else SimulatedDevice(self.phone)).frame

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """What `call` takes."""
        if self._harness.interface == "gui":
            return self.rollout.context().tools
        return self.phone.tools if SHELL.name in self.phone.registry else (*self.phone.tools, SHELL)

    def episode(self) -> Episode:
        return self.rollout.episode(", ".join(dict.fromkeys(self._players)))

    def call(self, action: Action) -> None:
        if self._harness.interface == "gui" or (action.name == SHELL.name and SHELL.name not in self.phone.registry):
            self.operate(action)
        else:
            self.release()
            self._advance(Reply((as_action(action) if self.on_screen else action,)), BY_HAND)

    def operate(self, action: Action) -> None:
        """Make one of the twelve actions."""
        self.release()
        if not self.on_screen and not self.rollout.stop:
            self._untouched = [turn.reply for turn in self.rollout.turns]
            budgets = {name: max(most, getattr(self._harness, name)) for name, most in SCREEN_BUDGETS.items()}
            kept = {name: getattr(self._harness, name) for name in ("max_malformed", "max_repeats", "approve")}
            self._replay(Harness.for_screens("hybrid", **budgets, **kept), list(map(_through_api, self._untouched)))
        self._advance(Reply((action,)), BY_HAND)

    def act(self, policy: Policy) -> None:
        joins = policy is not self._holder
        if joins:
            self.release()
        self._holder, context = policy, self.rollout.context()
        try:
            if joins and isinstance(policy, GuiOracle) and self.rollout.turns:
                context = replace(context, task=self._what_is_left())
            scripted = joins and isinstance(policy, ScriptedPolicy)
            self._advance(self._catch_up(policy) if scripted else _ask(policy, context), policy.name)
        except BaseException:
            self.release()
            raise

    def undo(self) -> None:
        self.release()
        replies = [turn.reply for turn in self.rollout.turns[:-1]]
        if self._untouched is not None and len(replies) <= len(self._untouched):
            self._replay(self._harness, self._untouched)
            self._untouched = None
        else:
            self._replay(self.rollout.harness, replies)
        del self._players[-1:]

    def release(self) -> None:
        if self._holder is not None:
            holder, self._holder = self._holder, None
            holder.release(self.rollout.context().handle)

    def _replay(self, harness: Harness, replies: list[Reply]) -> None:
        """Nobody is asked again for an approval that was already given or refused."""
        old = self.rollout
        decisions = iter([s.approved for turn in old.turns for s in turn.observations if s.approved is not None])
        as_before = replace(harness, approve=lambda _: next(decisions, True)) if harness.approve else harness
        self.rollout = Rollout(old.task, as_before, old.seed)
        for reply in replies:
            self.rollout.advance(reply)
        self.rollout.harness = harness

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

    def _what_is_left(self) -> Task:
        """The task from the phone as it is now: without the steps that were made, or that only meet an obstacle."""
        task, phone = self.rollout.task, self.phone
        made = [call.action for call in phone.calls if call.wrote or call.action.name == "ask_user"]
        plan = replace(task, faults=Faults()).phone()
        left: list[Step] = []
        for step in task.solution:
            if plan.step(step.action).error:
                continue
            if (call := plan.calls[-1].action) in made:
                made.remove(call)
                left = [earlier for earlier in left if phone.registry[earlier.action.name].writes]
            else:
                left.append(step)
        return replace(task, state=phone.snapshot().state, solution=tuple(left))


def _through_api(reply: Reply) -> Reply:
    """The text and tokens go, since they spell the call as it was."""
    return (
        replace(reply, actions=tuple(map(as_action, reply.actions)), text=None, tokens=None) if reply.actions else reply
    )


def _ask(policy: Policy, context: Context) -> Reply:
    (reply,) = policy.act([context])
    if reply is None:
        raise RunError(f"policy {policy.name} gave no reply")
    return reply
