"""The `computer_use` calls of GUI-Owl, which take the place of `mobile_use` calls in a browser and on a desktop.

The action names and their arguments follow the public code of X-PLUG/MobileAgent. The descriptions are agentlab's own,
and so are `element` and `clear`. `mobile_use.py` has the rest of the format, and the actions that both have.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from agentlab.episode import Action

NAME = "computer_use"
CLICKS: dict[str, dict[str, Any]] = {
    "left_click": {},
    "right_click": {"button": "right"},
    "middle_click": {"button": "middle"},
    "triple_click": {"times": 3},
}
ALIASES = {"click": "left_click", "drag": "left_click_drag", "hotkey": "key", "open app": "open"}
ACTIONS = {
    "left_click": "click coordinate",
    "right_click": "click it with the right button",
    "middle_click": "click it with the middle button",
    "double_click": "click it twice",
    "triple_click": "click it three times",
    "mouse_move": "move the pointer to coordinate",
    "left_click_drag": "drag from the pointer to coordinate, or from coordinate to coordinate2",
    "type": "type text; with clear, replace what the field holds",
    "key": "press keys together",
    "scroll": "turn the wheel by pixels, upward if positive",
    "hscroll": "scroll sideways by pixels, to the right if positive",
    "wait": "let time seconds pass",
    "answer": "give the user the text that they asked for, and stop",
    "terminate": "stop with a status",
}
ARGUMENTS = {"keys": {"type": "array", "items": {"type": "string"}}, "pixels": {"type": "number"}}
STAND_ALONE = ("select", "goto", "back", "tab", "open")  # offered as functions of their own
NOTCH, MOST_NOTCHES = 40, 50

Point = Callable[..., dict[str, int]]  # from two axes' names and an argument's, to that point in the screen's pixels


def is_computer(offered: Collection[str]) -> bool:
    return "hover" in offered


def read(action: str, given: Mapping[str, Any], point: Point) -> Action | None:
    """None for an action that is read as in `mobile_use`. Values pass as they are, for the action to check."""
    at = point(("x", "y"), "coordinate") or {name: given[name] for name in given.keys() & {"element"}}
    if action in CLICKS:
        return Action("click", at | CLICKS[action])
    match action, given.get("keys", given.get("text")), given.get("pixels"):
        case "double_click" | "mouse_move", _, _:
            return Action("hover" if action == "mouse_move" else action, at)
        case "left_click_drag", _, _:
            end = point(("x2", "y2"), "coordinate2")
            return Action("drag", at | end if end else point(("x2", "y2"), "coordinate"))
        case "key", keys, _:
            return Action("key", {"keys": "+".join(map(str, keys)) if isinstance(keys, list) else keys})
        case "scroll" | "hscroll", _, int(amount) | float(amount) if amount:
            # Models mean a small number as notches of the wheel, as pyautogui takes it, and a large one as pixels.
            notches = abs(amount) if abs(amount) < NOTCH else min(abs(amount), NOTCH * MOST_NOTCHES) / NOTCH
            direction = {"scroll": ("down", "up"), "hscroll": ("left", "right")}[action][amount > 0]
            return Action("scroll", {"direction": direction, **at, "notches": max(round(notches), 1)})
        case "scroll" | "hscroll", _, _:
            return Action("scroll", at | {name: given[name] for name in given.keys() & {"direction"}})
    return None


def write(name: str, given: Mapping[str, Any], start: dict[str, Any], end: list[int] | None) -> dict[str, Any] | None:
    """The arguments of the call for an action, or None where they are those of `mobile_use`."""
    match name:
        case "click":
            how = {
                key: given[key] for key, usual in (("button", "left"), ("times", 1)) if given.get(key, usual) != usual
            }
            return {"action": next((each for each in CLICKS if CLICKS[each] == how), "double_click"), **start}
        case "hover":
            return {"action": "mouse_move", **start}
        case "drag":
            return {"action": "left_click_drag", **start, "coordinate2" if start else "coordinate": end}
        case "key":
            return {"action": "key", "keys": str(given.get("keys")).replace("++", "+plus").split("+")}
        case "scroll":
            amount = min(given.get("notches", 3), NOTCH - 1) * (1 if given.get("direction") in ("up", "right") else -1)
            return {
                "action": "scroll" if given.get("direction") in ("up", "down") else "hscroll",
                **start,
                "pixels": amount,
            }
    return None
