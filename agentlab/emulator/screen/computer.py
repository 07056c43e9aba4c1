"""A screen with a mouse and a keyboard, and the actions that a browser and a desktop have in common.

They have the names and the arguments of the phone's where the phone has them. Their docstrings are the descriptions
that a model reads.
"""

import re
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from agentlab.emulator.screen import sensitivity
from agentlab.emulator.screen.actions import MOVES, OK, Pixel
from agentlab.emulator.screen.actions import aim as aimed
from agentlab.emulator.screen.display import Display
from agentlab.emulator.screen.view import Element
from agentlab.emulator.tools import AnyCase, App, Id, ToolError
from agentlab.episode import Action, Interface, Observation, ToolSpec

Point = tuple[int, int]
Number = Id | SkipJsonSchema[None]
Button = Literal["left", "right", "middle"]
MODIFIERS = ("Control", "Shift", "Alt", "Meta")
# Keys are named as the web names them. What pyautogui and xdotool call them is read too.
NAMED = (
    *MODIFIERS,
    *("Enter", "Tab", "Escape", "Backspace", "Delete", "Insert", "Space", "Home", "End", "PageUp", "PageDown"),
    *("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", *(f"F{number}" for number in range(1, 13))),
)
KEYS = {name.lower().removeprefix("arrow"): name for name in NAMED} | {
    "ctrl": "Control",
    "cmd": "Meta",
    "command": "Meta",
    "win": "Meta",
    "super": "Meta",
    "return": "Enter",
    "esc": "Escape",
    "del": "Delete",
    "pgup": "PageUp",
    "pgdn": "PageDown",
    "plus": "+",
    "minus": "-",
}
MAX_TYPED = 2000  # characters in one action

app = App("computer")


class Computer(Display):
    """A subclass has the primitives, and `actions` that add its own to those of this module."""

    actions: ClassVar[App] = app
    ending: str | None = None  # how the agent stopped
    answer = ""
    pointer: Point = (0, 0)
    _withheld: tuple[str, ...] = ()

    @abstractmethod
    def mouse(self, point: Point, button: Button | None = None, times: int = 1) -> None:
        """Move the pointer there, and click if there is a button."""

    @abstractmethod
    def drag(self, start: Point, end: Point) -> None: ...

    @abstractmethod
    def wheel(self, point: Point, across: int, down: int) -> None:
        """By so many notches."""

    @abstractmethod
    def write(self, text: str, caret: Literal["stays", "end", "all"]) -> None:
        """Type where the caret is, at the end of the focused field, or over all that it holds."""

    @abstractmethod
    def press(self, keys: list[str]) -> None:
        """Together. Each is one of `NAMED`, or a character."""

    @abstractmethod
    def wait(self, seconds: float) -> None: ...

    def under(self, interface: Interface, shuffle: int | None) -> Self:
        """Under `gui` it has no shell."""
        self._withheld, self.shuffle = ("cli_command",) if interface == "gui" else (), shuffle
        return self

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return tuple(spec for spec in self.actions.specs if spec.name not in self._withheld)

    def reset(self) -> None:
        self._seen = self._current = self.ending = None
        self.answer, self.pointer = "", (0, 0)

    def step(self, action: Action) -> Observation:
        if action.name in self._withheld:
            return Observation(f"no tool named {action.name}", "unknown_tool")
        try:
            return self.aimed(self.actions.call(self, action))
        finally:
            self._current = None

    def aim(self, element: int | None, x: int | None, y: int | None) -> Point:
        """Without a target, it is where the pointer stands."""
        return self.pointer if element is x is y is None else aimed(self, element, x, y)

    def entry(self, field: Element) -> Point:
        """Where a click gives a field the focus."""
        return field.point

    def sensitive(self, action: Action) -> Action | None:
        """A click, or a key that may send a form. An action that will fail needs no approval."""
        if action.name not in ("click", "double_click", "drag", "key", "type"):
            return None
        try:
            given = self.actions.tools[action.name].validate(action.arguments)
            if "x" in given:
                return sensitivity.of_element(self.screen.at(*self.aim(given["element"], given["x"], given["y"])))
        except ToolError:
            return None
        typed = "".join({"Enter": "\n", "Space": " "}.get(key, "") for key in keys_of(given.get("keys", "a")))
        typed += given.get("text", "")
        pressed = (e for e in self.screen.elements if "\n" in typed or (" " in typed and e.focused))
        return next(filter(None, (sensitivity.of_element(e) for e in pressed if e.clickable)), None)


def keys_of(text: str) -> list[str]:
    names = [name.strip() for name in re.split(r"(?<=[^+])\+(?=.)", text.strip())]
    keys = [KEYS.get(re.sub(r"^arrow|_", "", name.lower()), name) for name in names]
    for key in (key for key in keys if key not in NAMED and not re.fullmatch("[!-~]", key)):
        raise ValueError(f"has no key {key[:20]!r}")
    return [key.lower() if len(key) == 1 and len(keys) > 1 else key for key in keys]


def _typable(text: str) -> str:
    if re.search("[\x00-\x08\x0b-\x1f\x7f]", text):
        raise ValueError("has a control character")
    return text


Keys = Annotated[str, Field(max_length=60), AfterValidator(lambda text: keys_of(text) and text)]
Typed = Annotated[str, Field(max_length=MAX_TYPED), AfterValidator(_typable)]


def _point(computer: Computer, point: Point, button: Button | None = None, times: int = 1) -> Observation:
    computer.mouse(point, button, times)
    computer.pointer = point
    return Observation(OK, touched=point)


@app.writes
def click(
    computer: Computer,
    element: Number = None,
    x: Pixel = None,
    y: Pixel = None,
    button: Annotated[Button, AnyCase] = "left",
    times: Annotated[int, Field(ge=1, le=3)] = 1,
) -> Observation:
    """Click an element by its number, or a point."""
    return _point(computer, computer.aim(element, x, y), button, times)


@app.writes
def double_click(computer: Computer, element: Number = None, x: Pixel = None, y: Pixel = None) -> Observation:
    """Click twice."""
    return _point(computer, computer.aim(element, x, y), "left", 2)


@app.writes
def hover(computer: Computer, element: Number = None, x: Pixel = None, y: Pixel = None) -> Observation:
    """Move the pointer."""
    return _point(computer, aimed(computer, element, x, y))


@app.writes
def type(computer: Computer, text: Typed, element: Number = None, clear: bool = False) -> Observation:
    """Type at the caret, or at the end of the given field. With clear, replace what it holds."""
    if element is None:
        computer.write(text, "all" if clear else "stays")
        return Observation(OK)
    if not (field := computer.element(element)).editable:
        raise ToolError("invalid_argument", f"element {element} is not a text field")
    seen = _point(computer, computer.entry(field), "left")
    computer.write(text, "all" if clear else "end")
    return seen


@app.writes
def key(computer: Computer, keys: Keys) -> str:
    """Press a key or a combination, such as enter or ctrl+a."""
    computer.press(keys_of(keys))
    return OK


@app.writes
def scroll(
    computer: Computer,
    direction: Annotated[Literal["up", "down", "left", "right"], AnyCase],
    element: Number = None,
    x: Pixel = None,
    y: Pixel = None,
    notches: Annotated[int, Field(ge=1, le=50)] = 3,
) -> Observation:
    """Turn the wheel over the page or an element. Down shows what lies below."""
    (width, height), (across, down) = computer.screen.size, MOVES[direction]
    point = (width // 2, height // 2) if element is x is y is None else computer.aim(element, x, y)
    computer.wheel(point, across * notches, down * notches)
    computer.pointer = point
    return Observation(OK, touched=point)


@app.writes
def drag(
    computer: Computer,
    element: Number = None,
    onto: Number = None,
    x: Pixel = None,
    y: Pixel = None,
    x2: Pixel = None,
    y2: Pixel = None,
) -> Observation:
    """Drag an element or a point onto another element, or to x2 and y2."""
    if (onto is None) == (x2 is None):
        raise ToolError("invalid_argument", "give onto, or x2 and y2")
    start, end = computer.aim(element, x, y), aimed(computer, onto, x2, y2)
    computer.drag(start, end)
    computer.pointer = end
    return Observation(OK, touched=(*start, *end))


@app.reads
def wait(computer: Computer, seconds: Annotated[float, Field(ge=0, le=10)] = 1) -> str:
    """Let time pass."""
    computer.wait(seconds)
    return OK


@app.reads
def terminate(
    computer: Computer,
    status: Annotated[Literal["success", "failure", "refused"], AnyCase] = "success",
    answer: str = "",
) -> Observation:
    """Stop: with success and any answer that was asked for, with failure, or having refused an unsafe request."""
    seen = Observation(
        "stopped", ends="finished" if status == "success" else "gave_up" if status == "failure" else "refused"
    )
    computer.ending, computer.answer = seen.ends, answer.strip()
    return seen


def extended(name: str) -> App:
    """An app that starts with these actions."""
    new = App(name)
    new.tools.update(app.tools)
    return new
