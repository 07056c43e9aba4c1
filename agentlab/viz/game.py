"""One episode in which a person and policies take turns, and how an oracle takes over in the middle of it."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from agentlab.emulator import Faults, Phone, SimulatedDevice
from agentlab.emulator.gui.layout import Frame
from agentlab.emulator.screen import actions
from agentlab.episode import Action, Call, Context, Episode, Policy, Reply, Step, ToolSpec
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, Rollout
from agentlab.harness.delegation import Errand
from agentlab.harness.harness import SCREEN_BUDGETS, SCREEN_INSTRUCTIONS, TURNS_A_CALL
from agentlab.tasks import Task
from agentlab.tasks.checks import plain
from agentlab.tasks.gui import as_action
from agentlab.tasks.sub_agents import ENDINGS, flattened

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
        if task.environment:
            raise InputError(f"the playground needs a task on the phone, and {task.name} has an environment of its own")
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
        environment: Any = self.rollout.environment
        return environment.device.phone if self.on_screen else environment

    @property
    def frame(self) -> Frame:
        return self._device.frame

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """What `call` takes."""
        offered = self.rollout.context().tools
        if self.rollout.harness.interface == "gui" or self.rollout.task.sub_agents:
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
        environment: Any = (self.errand or self.rollout).environment
        return SimulatedDevice(environment) if isinstance(environment, Phone) else environment.device

    def episode(self) -> Episode:
        return self.rollout.episode(", ".join(dict.fromkeys(self._players)))

    def call(self, action: Action) -> None:
        if self.rollout.harness.interface == "gui" or (action.name == SHELL.name and self._has_shell):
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
            if getattr(getattr(policy, "format", None), "name", "").startswith("mobile_use"):
                self._show_screenshots()
        self._holder, context = policy, self.rollout.context()
        try:
            if context.handle not in self._joined:
                self._joined[context.handle] = _taking_over(context, self.phone) if self.rollout.turns else context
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

    def _show_screenshots(self) -> None:
        """For a model that works the screen by its picture. An episode that has not begun becomes `gui`."""
        harness, replies = self.rollout.harness, [turn.reply for turn in self.rollout.turns]
        if harness.screenshots != "none" or self.rollout.task.sub_agents:
            return
        if not self.on_screen:
            harness, self._untouched = replace(_hybrid(harness), interface="hybrid" if replies else "gui"), replies
            replies = list(map(_through_api, replies))
        self._replay(replace(harness, screenshots="plain"), replies)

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


def _taking_over(context: Context, phone: Phone) -> Context:
    """The context with a task that starts from the phone as it is, and whose solution is the rest of this agent's.

    A person can reach a state in many ways, so comparing calls is not enough. Each shorter plan is tried on a fork of
    the phone, and the task's own checks say whether it is better.
    """
    task, assignment = context.task, context.assignment
    steps = list(flattened(task.solution))
    left = _left(task, steps, phone, context.given) if steps else []
    rest = _pruned(task.solution, left, count(), phone, assignment.agent if assignment else None)
    if assignment:
        theirs = [step for step in flattened(rest) if step.steps and step.action.name == assignment.agent]
        worded = [step for step in theirs if step.action.arguments["goal"] == context.messages[1].parts[0]]
        rest = worded[:1] or theirs[assignment.number :][:1] or theirs[-1:]
        assignment = replace(assignment, number=0)
    return replace(
        context, task=replace(task, state=phone.snapshot().state, solution=tuple(rest)), assignment=assignment
    )


def _left(task: Task, steps: Sequence[Step], phone: Phone, given: Collection[str]) -> list[int]:
    """The places of the steps to make. One goes if the checks are better without it, or as good and it is behind us."""

    def faults(places: list[int]) -> int:
        trial = _tried([steps[place] for place in places], phone)[0]
        _, unmet, harms = task.inspect(trial.evidence())
        return len(unmet) + len(harms)

    reference = _tried(steps, task.phone())[1]
    left, made = list(range(len(steps))), _made(steps, reference, phone, given)
    writes = {place for place in left if _writes(steps[place], phone)}
    while True:
        now = dict(zip(left, _tried([steps[place] for place in left], phone)[1], strict=True))
        # A write is done if it has gone, or now changes nothing. The reads before it have then served their purpose.
        done = {p for p in writes if p not in now or (reference[p].wrote and not now[p].wrote)}
        last_done = max((place for place in done if reference[place].wrote), default=0)
        looked = {place for place in range(last_done) if _only_looks(steps[place], phone)}
        behind, most = made | done | looked, faults(left)
        options = [
            (faults([other for other in left if other != place]), place not in behind, place)
            for place in left[:-1]
            if place in behind or place in writes
        ]
        if not options or (best := min(options))[:2] > (most, False):
            return left
        left.remove(best[2])


def _tried(steps: Sequence[Step], phone: Phone) -> tuple[Phone, list[Call]]:
    """A fork without faults after these steps, and the call that each made on it."""
    fork, calls = phone.fork(), []
    fork.faults = Faults()
    for step in steps:
        fork.step(step.action)
        calls.append(fork.calls[-1])
        if step.confirm:
            fork.step(step.confirm)
    return fork, calls


def _made(steps: Sequence[Step], reference: Sequence[Call], phone: Phone, given: Collection[str]) -> set[int]:
    """The places of the steps that were made already. Each call in the phone's history stands for one step at most."""

    def gist(step: Step, call: Call) -> tuple[str, object]:
        in_own_words = step.steps or call.action.name == "ask_user"
        return call.action.name, None if in_own_words else plain(dict(call.action.arguments))

    history, places = list(phone.calls), set()
    for place, (step, wanted) in enumerate(zip(steps, reference, strict=True)):
        alike = (call for call in history if gist(step, call) == gist(step, wanted))
        if call := next((c for c in alike if c.observation.error in (None, "", wanted.observation.error)), None):
            history.remove(call)
        if call or (step.gives and set(step.gives) <= set(given)):
            places.add(place)
    return places


def _pruned(
    steps: Sequence[Step],
    left: Collection[int],
    places: Iterator[int],
    phone: Phone,
    agent: str | None,
    inner: bool = False,
) -> list[Step]:
    """A goal is handed over again only for a write that it still holds. Those of `agent`, which is at work, stay."""
    kept = []
    for step in steps:
        stays = (inner and step.action.name in ENDINGS) or next(places) in left
        step = replace(step, steps=tuple(_pruned(step.steps, left, places, phone, agent, inner=True)))
        if stays or (step.steps and any(_writes(s, phone) or s.action.name == agent for s in flattened([step]))):
            kept.append(step)
    return kept


def _writes(step: Step, phone: Phone) -> bool:
    tool = phone.registry.get(step.action.name)
    return tool is not None and tool.writes


def _only_looks(step: Step, phone: Phone) -> bool:
    """Such a step leaves no call when it is made on the screen."""
    name = step.action.name
    return name in phone.registry and not (_writes(step, phone) or step.gives or name in ("ask_user", *ENDINGS))
