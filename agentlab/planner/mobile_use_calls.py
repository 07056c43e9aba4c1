"""One `mobile_use` call as an action, and back, with the model's coordinates turned into the screen's."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from agentlab.episode import Action
from agentlab.errors import InputError

NAME = "mobile_use"
PATCH = 28
GRID = 999
MIN_PIXELS, MAX_PIXELS = 4 * PATCH**2, 12_800 * PATCH**2  # GUI-Owl's
TOUCHES = ("click", "double_click", "long_press")
OTHERS = ("swipe", "type", "open", "key", "system_button", "wait", "ask_user", "answer", "terminate")
ALIASES = {
    "tap": "click",
    "double_tap": "double_click",
    "drag": "swipe",
    "open_app": "open",
    "interact": "ask_user",
}
BUTTONS = ("back", "home", "menu", "enter")
KEYS = {"4": "back", "3": "home", "82": "menu", "66": "enter"}  # Android's key codes

Size = tuple[int, int]
Call = dict[str, Any]


class BadCall(ValueError):
    """Its message is written for the model."""


def smart_resize(size: Size, max_pixels: int = MAX_PIXELS) -> Size:
    """Qwen2.5-VL's rule: the nearest multiples of 28, scaled if need be to lie within the bounds on pixels."""
    width, height = (max(1, round(side / PATCH)) for side in size)
    if width * height * PATCH**2 > max_pixels:
        shrink = math.sqrt(size[0] * size[1] / max_pixels)
        width, height = (max(1, math.floor(side / shrink / PATCH)) for side in size)
    elif width * height * PATCH**2 < MIN_PIXELS:
        grow = math.sqrt(MIN_PIXELS / (size[0] * size[1]))
        width, height = (math.ceil(side * grow / PATCH) for side in size)
    return width * PATCH, height * PATCH


class Frame(NamedTuple):
    screen: Size  # in pixels
    model: Size  # the model's coordinates of the bottom right corner

    def read(self, name: str, value: Any) -> tuple[int, int]:
        """A box stands for its centre. One past the corner is let through, since some models count to 1000."""
        if not (isinstance(value, list) and len(value) in (2, 4) and all(type(v) in (int, float) for v in value)):
            raise BadCall(f"{name} must be [x, y]")
        if not all(0 <= v <= self.model[index % 2] + 1 for index, v in enumerate(value)):
            raise BadCall(f"{name} is outside the screen, which ends at [{self.model[0]}, {self.model[1]}]")
        centre = ((value[0] + value[-2]) / 2, (value[1] + value[-1]) / 2)
        x, y = (min(round(v * side / end), side - 1) for v, side, end in zip(centre, *self, strict=True))
        return x, y

    def write(self, x: int, y: int) -> list[int]:
        return [round(v * end / side) for v, side, end in zip((x, y), *self, strict=True)]


def read_call(call: Any, frame: Frame, offered: Collection[str]) -> Action:
    """Values other than coordinates pass as they are, for the action to check."""
    if not isinstance(call, dict):
        raise BadCall("a tool call must be a JSON object")
    name, given = call.get("name", NAME), call.get("arguments", call if "action" in call else {})
    if not isinstance(name, str) or not isinstance(given, dict):
        raise BadCall("a tool call needs a name, and its arguments as an object")
    if name == NAME or ALIASES.get(name, name) in (*TOUCHES, *OTHERS):
        action = given.get("action", None if name == NAME else name)
        if not isinstance(action, str):
            raise BadCall("missing action")
        action = action.strip().lower()
        return _read_action(ALIASES.get(action, action), given, frame, offered)
    if name not in offered and "api_call" in offered:  # as MAI-UI calls an MCP tool
        return Action("api_call", {"name": name, "arguments": given})
    return Action(name, given)


def _read_action(action: str, given: Mapping[str, Any], frame: Frame, offered: Collection[str]) -> Action:
    def need(name: str) -> Any:
        if given.get(name) is None:
            raise BadCall(f"{action} needs {name}")
        return given[name]

    def optional(**names: str) -> dict[str, Any]:
        return {ours: given[theirs] for ours, theirs in names.items() if given.get(theirs) is not None}

    def point(axes: tuple[str, str], *names: str) -> dict[str, int]:
        name = next((name for name in names if given.get(name) is not None), None)
        return dict(zip(axes, frame.read(name, given[name]), strict=True)) if name else {}

    if action in TOUCHES or action == "swipe":
        start = point(("x", "y"), "coordinate", "start_coordinate") or optional(element="element")
        if action == "swipe":
            end = point(("x2", "y2"), "coordinate2", "end_coordinate")
            if not (start and end) and (end or given.get("direction") is None):
                raise BadCall("swipe needs coordinate and coordinate2, or a direction")
            return Action("drag", start | (end or optional(direction="direction")))
        if not start:
            raise BadCall(f"{action} needs coordinate")
        return Action(action, start | (optional(seconds="time") if action == "long_press" else {}))
    match action:
        case "type":
            return Action("type", {"text": need("text"), **optional(element="element", clear="clear")})
        case "open":
            return Action("open", {"app": need("text")})
        case "system_button":
            return Action("system_button", {"button": str(need("button")).lower()})
        case "key":
            return _read_key(str(need("text")), offered)
        case "wait":
            return Action("wait", optional(seconds="time"))
        case "ask_user":
            return Action("ask_user", {"question": need("text")})
        case "answer":
            return Action("terminate", {"status": "success", "answer": need("text")})
        case "terminate":
            status = str(given.get("status") or "success").lower()
            return Action("terminate", {"status": "failure" if status in ("fail", "failed") else status})
    raise BadCall(f"no action named {action[:40]}")


def _read_key(text: str, offered: Collection[str]) -> Action:
    key = text.strip().lower().removeprefix("keycode_")
    if KEYS.get(key, key) in BUTTONS:
        return Action("system_button", {"button": KEYS.get(key, key)})
    if key == "clear":
        return Action("type", {"text": "", "clear": True})
    if "cli_command" in offered and re.fullmatch("[a-z0-9_]{1,40}", key):
        return Action(
            "cli_command", {"command": f"input keyevent {key if key.isdigit() else f'KEYCODE_{key.upper()}'}"}
        )
    raise BadCall(f"the keys are {', '.join(BUTTONS)} and clear")


def write_calls(action: Action, frame: Frame, screen: Any = None) -> list[Call]:
    """With the `Screen`, an element's number becomes its point, and typing into an element a click and a `type`."""
    given = {name: value for name, value in action.arguments.items() if value is not None}

    def call(name: str, **arguments: Any) -> Call:
        present = {key: value for key, value in arguments.items() if value is not None}
        return {"name": NAME, "arguments": {"action": name, **present}}

    start: dict[str, Any] = {}
    if "x" in given and "y" in given:
        start = {"coordinate": frame.write(given["x"], given["y"])}
    elif "element" in given and screen is None:
        start = {"element": given["element"]}
    elif "element" in given:
        if (element := screen.numbered(given["element"])) is None:
            raise InputError(f"{action}: the screen has no such element")
        start = {"coordinate": frame.write(*element.point)}
    match action.name:
        case "click" | "double_click" | "long_press":
            return [call(action.name, **start, time=given.get("seconds"))]
        case "drag":
            end = frame.write(given["x2"], given["y2"]) if "x2" in given and "y2" in given else None
            return [call("swipe", **start, coordinate2=end, direction=given.get("direction"))]
        case "type":
            typed = call("type", text=given.get("text"), element=start.get("element"), clear=given.get("clear") or None)
            return [call("click", **start), typed] if "coordinate" in start else [typed]
        case "open" | "ask_user":
            return [call(action.name, text=given.get("app", given.get("question")))]
        case "system_button":
            return [call("system_button", button=str(given.get("button", "")).capitalize())]
        case "wait":
            return [call("wait", time=given.get("seconds"))]
        case "terminate" if given.get("answer") and given.get("status", "success") == "success":
            return [call("answer", text=given["answer"])]
        case "terminate":
            return [call("terminate", status=given.get("status", "success"))]
    return [{"name": action.name, "arguments": action.arguments}]
