"""The words in which the oracle gives subgoals, and how it grounds them. Both need only the screen's text view.

open Alarms          tap Save          toggle Wi-Fi          hold Dentist (2)
scroll down          fill Message with on my way             call add_alarm {"time": "7:30"}
"""

import json
import re

from agentlab.emulator.screen.wording import BETWEEN, Line, read_line
from agentlab.episode import Action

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
    if verb == "fill":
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
