"""An oracle for every role of a team. Only the lead and the keepers of notes read the task's solution.

Its lead has a plan that foresees no obstacle and ends at the next look-up. Its subgoals need
only the screen's text view to be written and to be grounded. `(2)` is the second element with that label:

open Alarms          tap Save          toggle Wi-Fi          hold Dentist (2)
scroll down          fill Message with on my way             call add_alarm {"time": "7:30"}

In a browser and on a desktop, a subgoal is any action with a label for its element, and the lead has no plan:

use click on Submit with {}          use key with {"keys": "ctrl+s"}
"""

import json
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from agentlab.emulator import Faults
from agentlab.emulator.gui.pages import SCREENS
from agentlab.emulator.screen.actions import app as ACTIONS
from agentlab.emulator.screen.view import BETWEEN, Element, Line, Screen, read_line
from agentlab.emulator.tools import mentions
from agentlab.episode import AGENT, Action, Context, Observation, Reply
from agentlab.harness.teams import LEADS_OWN, ROLES, Board
from agentlab.tasks import Task
from agentlab.tasks.gui import GuiOracle

FINGER = {"down": "up", "up": "down"}  # a page scrolls one way when the finger moves the other


def describe(action: Action, screen: str) -> str:
    """One of the screen oracle's actions, without the number, the direction of the finger or whether to clear."""
    given = action.arguments
    if action.name == "open":
        return f"open {given['app']}"
    if action.name == "drag":
        return f"scroll {FINGER[given['direction']]}"
    if action.name == "api_call":
        return f"call {given['name']} {json.dumps(given['arguments'], ensure_ascii=False)}"
    target = next(line for line in _lines(screen) if line.number == given["element"])
    verb = {"type": "fill", "long_press": "hold"}.get(action.name, "toggle" if _is_switch(target) else "tap")
    rivals = _candidates(verb, screen)
    name = target.label.partition(BETWEEN)[0]
    if (alike := _called(name, rivals)) != [target]:
        name, alike = target.label, _called(target.label, rivals)
    name += f" ({alike.index(target) + 1})" if len(alike) > 1 else ""
    return f"fill {name} with {given['text']}" if verb == "fill" else f"{verb} {name}"


def describe_any(action: Action, screen: str) -> str:
    given, lines = dict(action.arguments), _lines(screen)
    on = ""
    if "element" in given:
        target = next(line for line in lines if line.number == given["element"])
        alike = _called(target.label, lines)
        on = f" on {target.label}" + f" ({alike.index(target) + 1})" * (len(alike) > 1)
        del given["element"]
    return f"use {action.name}{on} with {json.dumps(given, ensure_ascii=False)}"


def ground(subgoal: str, screen: str) -> Action | None:
    """None when the words are not these, or name nothing on this screen."""
    verb, _, rest = subgoal.partition(" ")
    if verb == "open" and rest:
        return Action("open", {"app": rest})
    if verb == "scroll" and rest in FINGER:
        lists = [line.number for line in _lines(screen) if "scroll" in line.states]
        return Action("drag", {"direction": FINGER[rest], "element": lists[0]}) if lists else None
    if verb == "call":
        name, _, arguments = rest.partition(" ")
        try:
            return Action("api_call", {"name": name, "arguments": json.loads(arguments)})
        except (ValueError, RecursionError):
            return None
    if verb == "use" and (parts := re.fullmatch(r"(\w+)(?: on (.+?))? with (\{.*\})", rest)):
        with suppress(ValueError, RecursionError):
            target = _find(parts[2], _lines(screen)) if parts[2] else None
            if target or not parts[2]:
                return Action(parts[1], json.loads(parts[3]) | ({"element": target.number} if target else {}))
    elif verb == "fill":
        for split in re.finditer(" with ", rest):
            if field := _find(rest[: split.start()], _candidates(verb, screen)):
                clear = {} if "empty" in field.states else {"clear": True}
                return Action("type", {"text": rest[split.end() :], "element": field.number, **clear})
    elif verb in ("tap", "toggle", "hold") and (target := _find(rest, _candidates(verb, screen))):
        return Action("long_press" if verb == "hold" else "click", {"element": target.number})
    return None


def _lines(screen: str) -> list[Line]:
    return [line for text in screen.split("\n") if (line := read_line(text))]


def _is_switch(line: Line) -> bool:
    return "on" in line.states or "off" in line.states


def _candidates(verb: str, screen: str) -> list[Line]:
    controls = [line for line in _lines(screen) if "text" not in line.states and "list" not in line.states]
    if verb == "fill":
        return [line for line in controls if "field" in line.states]
    return [line for line in controls if _is_switch(line) == (verb == "toggle")]


def _called(name: str, lines: list[Line]) -> list[Line]:
    exact = [line for line in lines if line.label == name]
    return exact or [line for line in lines if line.label.partition(BETWEEN)[0] == name]


def _find(name: str, lines: list[Line]) -> Line | None:
    if not (found := _called(name, lines)) and (ranked := re.fullmatch(r"(.+) \(([1-9]\d?)\)", name)):
        found = _called(ranked[1], lines)[int(ranked[2]) - 1 :]
    return found[0] if found else None


ENDINGS = {"done": "finish", "answer": "answer", "refuse": "refuse"}


class TeamOracle:
    def __init__(self, batched: bool) -> None:
        self.name, self._single = "team_oracle", GuiOracle(batched)

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._reply(context) for context in contexts]

    def release(self, handle: Hashable) -> None:
        self._single.release(handle)

    def _reply(self, context: Context) -> Reply:
        if context.role == AGENT:
            return self._single.act([context])[0]
        board, kind = context.board, ROLES[context.role].kind
        if kind == "leads":
            return self._lead(context, board)
        if kind == "acts":
            actions = _meant(board, board.screen)
            if not actions:
                return Reply(text="", problem="nothing on the screen fits the subgoal")
            return Reply(actions, _looked_up(board, actions))
        if context.role == "reflector":
            return Reply((Action("assess", {"outcome": _assessment(board)}),))
        return _remember(context, board)

    def _lead(self, context: Context, board: Board) -> Reply:
        """It repeats a subgoal that was missed without harm. After a wrong step elsewhere, it goes on as it can."""
        if board.move and board.move.parent is not None and _missed(board) and _meant(board, board.screen):
            return Reply(tuple(Action("subgoal", {"text": text}) for text in board.subgoals))
        seen = board.move.observations if board.move else ()
        [reply] = self._single.act([replace(context, tools=board.tools, observations=seen)])
        if not reply.actions or reply.actions[-1].name in LEADS_OWN:
            return replace(reply, thought="")
        plan = "" if context.task.solver else _plan(context.task, self._single.steps_left(context.handle))
        words = describe_any if context.task.solver else describe
        subgoals = (Action("subgoal", {"text": words(action, board.screen)}) for action in reply.actions)
        return Reply((*([Action("plan", {"steps": plan})] if plan != board.plan else []), *subgoals))


def team_oracle(batched: bool = False) -> TeamOracle:
    """Plays any role of any team, and a single agent on the screen. With `batched`, a form is one turn's subgoals."""
    return TeamOracle(batched)


def _meant(board: Board, screen: str) -> tuple[Action, ...]:
    actions = [ground(subgoal, screen) for subgoal in board.subgoals]
    return tuple(filter(None, actions)) if all(actions) else ()


def _looked_up(board: Board, actions: Sequence[Action]) -> str:
    """The actor's thought, such as `toggle Wi-Fi 15`: the subgoal's verb, and then the element's label and number.

    Each word follows one that stands before it in the context too, so a small model can copy its way to the number.
    To give the number at once it must fetch the label and look it up within one token, which it hardly learns.
    """
    return "; ".join(
        f"{subgoal.split()[0]} {line.label} {line.number}"
        for subgoal, action in zip(board.subgoals, actions, strict=True)
        for line in _lines(board.screen)
        if line.number == action.arguments.get("element")
    )


def _missed(board: Board) -> bool:
    harmless = board.screen == board.before or any(action.name == "open" for action in _meant(board, board.before))
    return harmless and not _as_meant(board)


def _assessment(board: Board) -> str:
    unseen = all(action.name in ("open", "api_call") for action in _meant(board, board.before))
    unseen |= board.subgoals[0].startswith("use ")  # much that a key or a command does is not on the screen
    if board.screen == board.before and not (unseen and _as_meant(board)):
        return "no_change"
    return "success" if _as_meant(board) else "wrong_page"


def _as_meant(board: Board) -> bool:
    """Whether the last move did what its subgoals ask, however it was spelt."""
    assert board.move and board.touched
    meant = _meant(board, board.before)
    if board.move.error or not meant or board.subgoals[0].startswith("use "):
        return board.move.reply.actions == meant != ()
    app = SCREENS.get(meant[0].arguments["app"].lower()) if meant[0].name == "open" else None
    if app and app.package != board.touched.package and board.screen.startswith(f"[{app.package}]"):
        return True  # as by its icon
    return [_effect(a, board.touched) for a in board.move.reply.actions] == [_effect(a, board.touched) for a in meant]


def _effect(action: Action, screen: Screen) -> tuple[object, ...]:
    given = ACTIONS.tools[action.name].validate(action.arguments)
    if action.name == "open":
        return "open", given["app"].casefold()
    if action.name == "drag":
        by_points = None not in (given["y"], given["y2"])
        return "drag", ("up" if given["y2"] < given["y"] else "down") if by_points else given["direction"]
    if "element" not in given:
        return action.name, given
    if given["element"] is not None:
        target = screen.numbered(given["element"])
    elif action.name == "type":
        target = next((element for element in screen.elements if element.editable and element.focused), None)
    else:
        target = screen.at(given["x"], given["y"])
    kept = target.text if target and action.name == "type" and not given["clear"] else ""
    return action.name, target and target.number, kept + given.get("text", "")


def _results(task: Task) -> list[tuple[Action, Observation]]:
    """What the solution's calls return on a phone without faults."""
    phone = replace(task, faults=Faults()).phone()
    return [(step.action, phone.step(step.action)) for step in task.solution]


def _plan(task: Task, left: int) -> str:
    """The last steps of the solution, without what a planner cannot know yet.

    So it leaves out the way round an obstacle that has not shown itself, and stops at the first look-up.
    """
    writes = {name for app in task.apps for name, tool in app.tools.items() if tool.writes}
    words, blocked = [], None
    for action, seen in _results(task)[-left:]:
        if blocked:
            blocked = None if action == blocked else blocked
            continue
        words.append(ENDINGS.get(action.name, action.name.replace("_", " ")))
        if action.name not in writes and action.name not in ENDINGS:
            return ", ".join([*words, "then decide"])
        blocked = action if seen.error else None
    return ", ".join(words)


def _remember(context: Context, board: Board) -> Reply:
    """It notes what the solution's look-ups would return, as far as this screen shows it."""
    here = [app for app in context.task.apps if getattr(SCREENS.get(app.name), "package", "") == context.screen.package]
    reads = {name for app in here for name, tool in app.tools.items() if not tool.writes}
    facts = [
        " ".join(element.labels)
        for action, seen in (() if context.task.solver else _results(context.task))
        if action.name in reads
        for element in context.screen.elements
        if _shows(element, seen.text)
    ]
    actions = [Action("note", {"text": fact}) for fact in dict.fromkeys(facts) if fact not in board.notes]
    if context.role == "memory" and (board.recalled is None or board.answer):
        actions.append(Action("refresh", {"query": f"{board.goal} {board.answer}".strip()}))
    return Reply(tuple(actions) or (Action("keep"),))


def _shows(element: Element, result: str) -> bool:
    kind = element.resource_id.rpartition("/")[2]
    if kind == "heading":
        return mentions(element.text, result)
    return kind in ("row", "body") and any(mentions(result, x) or mentions(x, result) for x in element.labels)
