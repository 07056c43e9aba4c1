"""One episode in which a person and policies take turns."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from agentlab.emulator import Phone, SimulatedDevice, actions
from agentlab.emulator.gui.boxes import Frame
from agentlab.episode import Action, Context, Episode, Policy, Reply, ToolSpec
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, Rollout
from agentlab.harness.errands import Errand
from agentlab.harness.harness import SCREEN_BUDGETS, SCREEN_INSTRUCTIONS, TURNS_A_CALL
from agentlab.tasks import Task
from agentlab.tasks.gui import as_action
from agentlab.viz.takeover import taking_over

BY_HAND = "by hand"
SHELL = actions.app.tools["cli_command"].spec
BACKSPACE = "\b"


class Game:
    """A policy holds the episode's handles only while every turn since it took over is its own.

    An episode has one interface. So one that began with tools becomes `hybrid` at the first touch, with its earlier
    calls written as API calls, and goes back when that touch is undone. A person acts as whoever's turn it is: the
    planner, or the sub-agent that it has handed a goal.
    """

    def __init__(self, task: Task, harness: Harness | None = None, seed: int = 0) -> None:
        self.rollout = Rollout(task, harness, seed)
        self.frames = [self.frame]  # the screen at the start, and after each turn
        self._harness = self.rollout.harness
        self._players: list[str] = []  # one for each turn
        self._holder: Policy | None = None
        self._joined: dict[Hashable, Context] = {}  # the holder's first context under each handle
        self._untouched: list[Reply] | None = None  # the replies before the first touch, as they were given
        self._typed: Action | None = None  # the latest turn, if keystrokes made it

    @property
    def on_screen(self) -> bool:
        return self.rollout.harness.interface != "tools"

    @property
    def touchable(self) -> bool:
        """With sub-agents, the screen belongs to the one that works it."""
        return not self.rollout.stop and (not self.rollout.task.sub_agents or bool(self.rollout.context().screen))

    @property
    def phone(self) -> Phone:
        return self.rollout.environment.device.phone if self.on_screen else self.rollout.environment

    @property
    def frame(self) -> Frame:
        return self._device.frame

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """What `call` takes."""
        offered = self.rollout.context().tools
        if self._harness.interface == "gui" or self.rollout.task.sub_agents:
            return offered
        served = [tool for tool in offered if tool.name not in {*self.phone.registry, *actions.app.tools}]
        return (*self.phone.tools, *served, *([SHELL] if self._has_shell else []))

    @property
    def errand(self) -> Errand | None:
        """The sub-agent whose turn it is, with its goal."""
        return self.rollout.errand

    @property
    def _has_shell(self) -> bool:
        return SHELL.name not in self.phone.registry and not self.rollout.task.sub_agents

    @property
    def _device(self) -> SimulatedDevice:
        environment = (self.errand or self.rollout).environment
        return SimulatedDevice(environment) if isinstance(environment, Phone) else environment.device

    def episode(self) -> Episode:
        return self.rollout.episode(", ".join(dict.fromkeys(self._players)))

    def call(self, action: Action) -> None:
        if self._harness.interface == "gui" or (action.name == SHELL.name and self._has_shell):
            self.operate(action)
        else:
            self.release()
            self._advance(Reply((as_action(action) if self.on_screen else action,)), BY_HAND)

    def operate(self, action: Action) -> None:
        """Make one of the twelve actions."""
        if not self.touchable and not self.rollout.stop:
            raise InputError("this task has sub-agents, and only one that works the screen can touch the phone")
        self.release()
        if not self.rollout.context().screen and not self.rollout.stop:
            replies = [turn.reply for turn in self.rollout.turns]
            self._replay(_hybrid(self._harness), list(map(_through_api, replies)))
            self._untouched = replies
        self._advance(Reply((action,)), BY_HAND)

    def type(self, keys: str) -> None:
        """Keystrokes that follow one another are one turn, however many calls bring them."""
        if (held := self._device.focused_text) is None:
            raise InputError("tap a text field on the phone first, and then type")
        given = dict(self._typed.arguments) if self._typed else {"text": ""}
        for key in keys:
            if key == BACKSPACE and not given["text"]:
                given = {"text": held[:-1], "clear": True}
            else:
                given["text"] = given["text"][:-1] if key == BACKSPACE else given["text"] + key
            held = held[:-1] if key == BACKSPACE else held + key
        if self._typed:
            self.undo()
        self.operate(action := Action("type", given))
        self._typed = action

    def act(self, policy: Policy) -> None:
        """Only the privileged part of the context differs from an ordinary episode's, so a model sees no change."""
        if policy is not self._holder:
            self.release()
        self._holder, context = policy, self.rollout.context()
        try:
            if context.handle not in self._joined:
                self._joined[context.handle] = taking_over(context, self.phone) if self.rollout.turns else context
            first = self._joined[context.handle]
            (reply,) = policy.act([replace(context, task=first.task, assignment=first.assignment)])
            if reply is None:
                raise RunError(f"policy {policy.name} gave no reply")
            self._advance(reply, policy.name)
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
        self._typed = None

    def release(self) -> None:
        holder, handles = self._holder, self._joined
        self._holder, self._joined = None, {}
        if holder is not None:
            for handle in handles:
                holder.release(handle)

    def _replay(self, harness: Harness, replies: list[Reply]) -> None:
        """Nobody is asked again for an approval that was already given or refused."""
        old = self.rollout
        decisions = iter([s.approved for turn in old.turns for s in turn.observations if s.approved is not None])
        as_before = replace(harness, approve=lambda _: next(decisions, True)) if harness.approve else harness
        self.rollout = Rollout(old.task, as_before, old.seed)
        self.frames = [self.frame]
        for reply in replies:
            self.rollout.advance(reply)
            self.frames.append(self.frame)
        self.rollout.harness = harness

    def _advance(self, reply: Reply, player: str) -> None:
        self.rollout.advance(reply)
        self.frames.append(self.frame)
        self._players.append(player)
        self._typed = None
        if self.rollout.stop:
            self.release()


def _hybrid(harness: Harness) -> Harness:
    """With room on the screen for whatever its budgets allowed with tools."""
    budgets: dict[str, Any] = {name: max(most, getattr(harness, name)) for name, most in SCREEN_BUDGETS.items()}
    budgets["max_turns"] = max(budgets["max_turns"], TURNS_A_CALL * harness.max_turns)
    return replace(harness, interface="hybrid", instructions=SCREEN_INSTRUCTIONS, **budgets)


def _through_api(reply: Reply) -> Reply:
    """The text and tokens go, since they spell the call as it was."""
    return (
        replace(reply, actions=tuple(map(as_action, reply.actions)), text=None, tokens=None) if reply.actions else reply
    )
