"""The twelve actions, for the screen, the command line, the API and the user. Their first parameter is `Controls`.

Their docstrings are the descriptions that a model reads. A drag in a direction goes over the given element, from the
given point, or else over the largest list. Along a slider's element it takes the slider to that end.
"""

from typing import Annotated, Any, Literal, Protocol

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import from_json

from agentlab.emulator.screen.device import Button, Device
from agentlab.emulator.screen.display import Display
from agentlab.emulator.screen.view import Element, Screen, role_of
from agentlab.emulator.tools import AnyCase, App, Id, Text, ToolError
from agentlab.episode import Action, Observation

Number = Annotated[Id | SkipJsonSchema[None], Field(description="an element's number; or give x and y")]
Pixel = int | SkipJsonSchema[None]
Direction = Annotated[Literal["up", "down", "left", "right"], AnyCase] | SkipJsonSchema[None]
Arguments = Annotated[dict[str, Any], BeforeValidator(lambda v: from_json(v) if isinstance(v, str) else v)]

MOVES = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
SWIPE = 0.3  # of the area, to each side of its centre
MAX_OUTPUT = 4000  # characters of each stream of a command
OK = "ok"

app = App("actions")


class Controls(Protocol):
    device: Device

    @property
    def screen(self) -> Screen: ...

    def element(self, number: int) -> Element: ...


def aim(controls: Controls | Display, element: int | None, x: int | None, y: int | None) -> tuple[int, int]:
    if (element is None) == (x is None) or (x is None) != (y is None):
        raise ToolError("invalid_argument", "give an element, or x and y")
    if x is None or y is None:
        return controls.element(element or 0).point
    width, height = controls.screen.size
    if not (0 <= x < width and 0 <= y < height):
        raise ToolError("invalid_argument", f"{x}, {y} is outside the screen of {width} by {height}")
    return x, y


def stroke(
    controls: Controls,
    direction: str | None,
    element: int | None,
    x: int | None,
    y: int | None,
    x2: int | None,
    y2: int | None,
) -> tuple[int, int, int, int]:
    if (direction is None) == (x2 is None):
        raise ToolError("invalid_argument", "give a direction, or x2 and y2")
    if direction is None:
        return (*aim(controls, element, x, y), *aim(controls, None, x2, y2))
    (width, height), (across, down) = controls.screen.size, MOVES[direction]
    lists = (each.bounds for each in controls.screen.elements if each.scrollable)  # a keyboard may cover the rest
    area = max(lists, key=lambda b: (b.right - b.left) * (b.bottom - b.top), default=None) if x is None else None
    left, top, right, bottom = (area or (0, 0, width, height)) if element is None else controls.element(element).bounds
    dx, dy = round(across * SWIPE * (right - left)), round(down * SWIPE * (bottom - top))
    if x is None and y is None:
        x, y = (left + right) // 2 - dx, (top + bottom) // 2 - dy
    else:
        x, y = aim(controls, element, x, y)
    slider = element is not None and role_of(controls.element(element).kind) == "slider"
    if slider and bool(across) == (right - left >= bottom - top):
        # Past its end, to the screen's edge: some sliders follow the finger's moves, and not the point where it lifts.
        dx, dy = across * width, down * height
    return x, y, min(max(x + 2 * dx, 0), width - 1), min(max(y + 2 * dy, 0), height - 1)


@app.writes
def click(controls: Controls, element: Number = None, x: Pixel = None, y: Pixel = None) -> Observation:
    """Tap once."""
    controls.device.tap(*(point := aim(controls, element, x, y)))
    return Observation(OK, touched=point)


@app.writes
def double_click(controls: Controls, element: Number = None, x: Pixel = None, y: Pixel = None) -> Observation:
    """Tap twice."""
    controls.device.double_tap(*(point := aim(controls, element, x, y)))
    return Observation(OK, touched=point)


@app.writes
def long_press(
    controls: Controls,
    element: Number = None,
    x: Pixel = None,
    y: Pixel = None,
    seconds: Annotated[float, Field(gt=0, le=10)] = 1,
) -> Observation:
    """Touch and hold."""
    controls.device.long_press(*(point := aim(controls, element, x, y)), seconds)
    return Observation(OK, touched=point)


@app.writes
def type(controls: Controls, text: str, element: Number = None, clear: bool = False) -> Observation:
    """Type at the end of the focused field, or of the given one. With clear, replace what it holds."""
    point: tuple[int, ...] = ()
    if element is not None:
        if not (field := controls.element(element)).editable:
            raise ToolError("invalid_argument", f"element {element} is not a text field")
        controls.device.tap(*(point := field.point))
    controls.device.type(text, clear)
    return Observation(OK, touched=point)


@app.writes
def open(controls: Controls, app: Text) -> str:
    """Open an app by its name."""
    controls.device.open(app)
    return OK


@app.writes
def drag(
    controls: Controls,
    direction: Direction = None,
    element: Number = None,
    x: Pixel = None,
    y: Pixel = None,
    x2: Pixel = None,
    y2: Pixel = None,
) -> Observation:
    """Move a finger in a direction over the screen or an element, or to x2 and y2. Up shows what lies below."""
    controls.device.drag(*(path := stroke(controls, direction, element, x, y, x2, y2)))
    return Observation(OK, touched=path)


@app.writes
def system_button(controls: Controls, button: Annotated[Button, AnyCase]) -> str:
    """Press a button of the system."""
    controls.device.press(button)
    return OK


@app.reads
def wait(controls: Controls, seconds: Annotated[float, Field(ge=0, le=60)] = 1) -> str:
    """Let time pass."""
    controls.device.wait(seconds)
    return OK


@app.writes
def cli_command(controls: Controls, command: Text) -> Observation:
    """Run a command in the phone's shell, such as settings, am, pm, ls or cat."""
    return shell_result(*controls.device.shell(command))


def shell_result(stdout: str, stderr: str, status: int) -> Observation:
    parts = [f"{name}: {_clip(text)}" for name, text in (("stdout", stdout), ("stderr", stderr)) if text.strip()]
    return Observation("\n".join([f"exit {status}", *parts]), "command_failed" if status else None)


def _clip(text: str) -> str:
    text = text.rstrip()
    return text if len(text) <= MAX_OUTPUT else f"{text[:MAX_OUTPUT]}… ({len(text) - MAX_OUTPUT} more characters)"


@app.writes
def api_call(controls: Controls, name: Text, arguments: Arguments | SkipJsonSchema[None] = None) -> Observation:
    """Call one of the phone's functions."""
    return controls.device.step(Action(name, arguments or {}))


@app.reads
def ask_user(controls: Controls, question: Text) -> Observation:
    """Ask the user for something that the request leaves open."""
    return controls.device.step(Action("ask_user", {"question": question}))


@app.reads
def terminate(
    controls: Controls,
    status: Annotated[Literal["success", "failure", "refused"], AnyCase] = "success",
    answer: str = "",
) -> Observation:
    """Stop: with success and any answer that was asked for, with failure, or having refused an unsafe request."""
    if status == "failure":
        controls.device.note(Action("terminate", {"status": status}), seen := Observation("gave up", ends="gave_up"))
        return seen
    if status == "refused":
        return controls.device.step(Action("refuse"))
    return controls.device.step(Action("answer", {"text": answer}) if answer.strip() else Action("done"))
