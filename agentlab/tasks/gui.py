"""Reference solutions on the screen: a task's calls, each done by its tool's recipe."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.emulator import ASSISTANT_APP, Faults, Phone, ToolError
from agentlab.emulator.gui.pages import screens_of
from agentlab.emulator.tools import mentions
from agentlab.episode import TRANSIENT, Action, Context, Reply, Step
from agentlab.errors import InputError
from agentlab.planner.scripted import MAX_TRIES
from agentlab.tasks.recipes import RECIPES, Blocked, Hand, Moves
from agentlab.tasks.solvers import solving


def as_action(call: Action) -> Action:
    """A call of one of the phone's tools as one of the twelve actions, without the screen."""
    match call.name, dict(call.arguments):
        case "ask_user", _:
            return call
        case "done", given if not given:
            return Action("terminate", {"status": "success"})
        case "refuse", given if not given:
            return Action("terminate", {"status": "refused"})
        case "answer", {"text": str(text), **rest} if text.strip() and not rest:
            return Action("terminate", {"status": "success", "answer": text})
    return Action("api_call", {"name": call.name, "arguments": call.arguments})


def on_screen(call: Action, phone: Phone) -> bool:
    """Whether the call's tool can be reached without the API."""
    tool = phone.registry.get(call.name)
    if tool is None or tool == ASSISTANT_APP.tools.get(call.name):
        return tool is not None
    return call.name in RECIPES and tool.app in screens_of(phone)


class GuiOracle:
    def __init__(self, batched: bool) -> None:
        self.name, self.batched = "gui_oracle_batched" if batched else "gui_oracle", batched
        self._players: dict[Hashable, _Player] = {}

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._next(context) for context in contexts]

    def _next(self, context: Context) -> Reply:
        try:
            if context.handle in self._players:
                return self._players[context.handle].moves.send(context)
            self._players[context.handle] = player = _Player(context, self.batched)
            return next(player.moves)
        except StopIteration:
            return Reply(text="", problem="the script has ended")

    def release(self, handle: Hashable) -> None:
        self._players.pop(handle, None)

    def steps_left(self, handle: Hashable) -> int:
        """Of the solution, with the one that the last reply served."""
        return self._players[handle].left


class _Player:
    """`plan` is a phone of its own without faults, which says what the solution's ids stand for at each step."""

    def __init__(self, context: Context, batched: bool) -> None:
        if context.screen is None:
            raise InputError("gui_oracle needs a screen: use Harness.for_screens(), or the policy `oracle` for tools")
        task = context.task
        self.left = 0
        if task.solver:
            self.moves = solving(task.solver, context, batched)
            return
        task.reference()
        self.hand, self.plan = Hand(context.screen, batched), replace(task, faults=Faults()).phone()
        if all(tool.name != "api_call" for tool in context.tools):
            for call in (call for step in task.solution for call in (step.action, step.confirm) if call):
                if not on_screen(call, self.plan):
                    raise InputError(
                        f"the reference solution of {task.template or task.goal!r} calls {call.name}, which has no "
                        "screen; use the interface 'hybrid', where it is an api_call"
                    )
        self.moves = self._follow(task.solution)

    def _follow(self, steps: Sequence[Step]) -> Moves[None]:
        for index, step in enumerate(steps):
            self.left, before = len(steps) - index, self.plan.fork()
            self.plan.step(step.action)
            yield from self._perform(step.action, step.why, before)
            for _ in range(MAX_TRIES if step.confirm else 0):
                assert step.confirm
                seen = yield from self._perform(step.confirm, "Check that it is saved.", self.plan)
                shown = re.sub(r"#\d+", "", step.shows)  # a screen shows no ids
                if step.shows in seen or mentions(seen, shown) or (shown != step.shows and not shown.strip()):
                    break
                yield from self._perform(step.action, "It was not saved.", before)

    def _perform(self, call: Action, why: str, plan: Phone) -> Moves[str]:
        """A call that its tool would turn down for its arguments has no effect, so it is left out."""
        self.hand.why = why
        if not on_screen(call, plan) or call.name not in RECIPES:
            for _ in range(MAX_TRIES):
                if (seen := (yield from self.hand.act(as_action(call)))).error != TRANSIENT:
                    break
            return seen.text
        try:
            arguments = plan.registry[call.name].validate(call.arguments)
            return (yield from RECIPES[call.name](self.hand, plan.state, **arguments)) or ""
        except (Blocked, ToolError):
            return ""


def gui_oracle(batched: bool = False) -> GuiOracle:
    """Follows the task's reference solution on the screen. With `batched`, it fills in and sends a form in one turn.

    It reads only the screen and the task, so it also runs on a served phone. A read opens the page that shows the fact,
    and a step with `confirm` is repeated until that page shows it. It closes pop-ups, and presses again when the phone
    is busy. A step with invalid arguments, for a record that does not exist, or for a switch that already stands so is
    left out. A tool without a screen is an `api_call` under `hybrid`, and an `InputError` under `gui`. Rows that look
    alike are told apart by their order, which is reliable only while they fit on the screen together.
    """
    return GuiOracle(batched)
