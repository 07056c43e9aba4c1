"""What screens are made of. A view turns the phone's state into parts, and each part says what a touch does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.device import Button

# A view of a record that is gone raises the `ToolError` of `Phone.get`.
View = Callable[[Phone, "Page"], "Sheet"]
DialogView = Callable[[Phone, Any], "Dialog"]


class Go(NamedTuple):
    """Open a page, of another app if one is named."""

    view: View
    key: Any = None
    fields: Mapping[str, str] = {}
    app: str = ""


class Ask(NamedTuple):
    """Open a dialog."""

    view: DialogView
    key: Any = None


class Call(NamedTuple):
    """Call a tool, which is the only way in which a screen changes the phone."""

    tool: str
    arguments: Mapping[str, Any] = {}
    fields: tuple[str, ...] = ()  # further arguments, from the page's fields of the same names
    leaves: bool = False  # whether the page closes when the call is accepted


class Slide(NamedTuple):
    """Call a tool with the level under the finger."""

    tool: str


class Fill(NamedTuple):
    name: str
    value: str


class Focus(NamedTuple):
    name: str
    select: bool = False


class Key(NamedTuple):
    label: str


class Press(NamedTuple):
    button: Button


class Launch(NamedTuple):
    app: str
    resume: bool = False


class Close(NamedTuple):
    """Close the dialog, or else the page."""


Effect = Go | Ask | Call | Slide | Fill | Focus | Key | Press | Launch | Close


class Heading(NamedTuple):
    text: str


class Text(NamedTuple):
    text: str
    style: str = "body"  # or `quiet`, `large` or `date`
    double: Effect | None = None


class Row(NamedTuple):
    """With `on` it has a switch, which is a control of its own if it has a `flip`."""

    title: str
    summary: str = ""
    tap: Effect | None = None
    hold: Effect | None = None
    icon: str = ""  # an app's name, or a letter
    on: bool | None = None
    flip: Effect | None = None


class Field(NamedTuple):
    """A tap gives it the focus. A double tap or a long press selects its text, which the next key replaces."""

    name: str
    hint: str


class Choice(NamedTuple):
    """A field that holds one of a few options."""

    name: str
    options: Sequence[str]


class Slider(NamedTuple):
    label: str
    level: int
    tool: str


class Bubble(NamedTuple):
    text: str
    outgoing: bool
    tap: Effect


class Command(NamedTuple):
    label: str
    tap: Effect
    on: bool | None = None


class Buttons(NamedTuple):
    """Side by side. Those with `on` are toggles."""

    commands: Sequence[Command]


class Icons(NamedTuple):
    apps: Sequence[str]


Part = Heading | Text | Row | Field | Choice | Slider | Bubble | Buttons | Icons


class Sheet(NamedTuple):
    """What a page shows. Only `parts` scroll, so its commands stay in reach above the keyboard."""

    title: str
    parts: Sequence[Part]
    command: Command | None = None  # in the app bar
    floating: Command | None = None
    composer: tuple[Field, Command] | None = None
    from_end: bool = False
    backdrop: str = "page"


class Dialog(NamedTuple):
    title: str
    message: str
    commands: Sequence[Command]
    package: str = ""  # where it is not the app's own


@dataclass
class Page:
    """An entry of the back stack. It holds no record, only the key of one, so it cannot go stale."""

    app: str
    view: View
    key: Any = None
    fields: dict[str, str] = field(default_factory=dict)
    first: int | None = None  # the topmost part in sight, once the page has been scrolled
    focus: str | None = None
    selected: bool = False  # whether the next key replaces the focused text
    dialog: Ask | None = None
    error: str = ""  # of the last call made from this page
