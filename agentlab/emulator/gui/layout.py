"""From a page to its frame: the windows, and the boxes that are painted and touched."""

import textwrap
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from agentlab.emulator.gui import parts
from agentlab.emulator.gui.parts import Command, Dialog, Effect, Page, Part, Sheet
from agentlab.emulator.screen.nodes import SYSTEM_UI, Bounds, Node, Windows

WIDTH, HEIGHT = 360, 720
STATUS_BAR, APP_BAR, NAVIGATION_BAR = 24, 56, 40
BOTTOM = HEIGHT - NAVIGATION_BAR
LEFT, RIGHT = 16, WIDTH - 16
LINE = 20
WHOLE = Bounds(0, 0, WIDTH, HEIGHT)
COLUMNS, BUBBLE_COLUMNS = 36, 28
MAX_LINES = 10  # so that any part fits above the keyboard
CHOICES_A_LINE, CHOICE, ICONS_A_LINE = 3, 44, 4
TALL = {"large": 88, "date": 200}
HEIGHTS = {parts.Heading: 36, parts.Field: 72, parts.Slider: 40, parts.Buttons: 56, parts.Icons: 96}
FOOTER = 68
DIALOG_COLUMNS = 32
BUTTON_WIDTH = 120
NAVIGATION = (
    ("Back", "◁", parts.Press("back")),
    ("Home", "○", parts.Press("home")),
    ("Overview", "□", parts.Press("menu")),
)

TEXT_VIEW, BUTTON, IMAGE_BUTTON = "android.widget.TextView", "android.widget.Button", "android.widget.ImageButton"
FRAME_LAYOUT, LINEAR_LAYOUT = "android.widget.FrameLayout", "android.widget.LinearLayout"
SWITCH, LIST = "android.widget.Switch", "androidx.recyclerview.widget.RecyclerView"
RADIO_BUTTON, SEEK_BAR = "android.widget.RadioButton", "android.widget.SeekBar"

Status = tuple[str, int | None, str]  # the time, the battery's charge, and a symbol for each setting that shows


class Box(NamedTuple):
    style: str  # how it is painted; empty for an area that only takes touches
    bounds: Bounds
    text: str = ""
    value: int = 0  # a level, or whether it is on
    tap: Effect | None = None
    hold: Effect | None = None
    double: Effect | None = None


class Scroll(NamedTuple):
    heights: tuple[int, ...]  # of every part of the page
    first: int
    shown: int
    last_first: int  # `first` at the end of the list
    bottom: int  # a drag that starts below this does not scroll


class Frame(NamedTuple):
    """One state of the screen. It does not change when the phone does, so it can be painted later."""

    windows: Windows
    boxes: tuple[Box, ...]  # from the bottom to the top
    scroll: Scroll | None
    fields: tuple[str, ...]  # the names of the page's text fields


@lru_cache(maxsize=4096)
def wrap(text: str, columns: int, most: int) -> tuple[str, ...]:
    """Lines are counted in characters, so that the layout needs no font."""
    lines = [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, columns) or [""]] or [""]
    return tuple(lines) if len(lines) <= most else (*lines[: most - 1], f"{lines[most - 1]}…")


# As on most phones, the keyboard's letters take touches and are not in the hierarchy.
KEYBOARD_PACKAGE = "com.android.inputmethod.latin"
SHIFT, DELETE, ENTER = "⇧", "⌫", "⏎"
KEY_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", f"{SHIFT}zxcvbnm{DELETE}", f":, .{ENTER}")
KEY_WIDTH, KEY_HEIGHT = WIDTH // 10, 42
WIDE_KEYS = {SHIFT: 54, DELETE: 54, ENTER: 72, " ": 180}
KEYBOARD_AREA = Bounds(0, BOTTOM - len(KEY_ROWS) * KEY_HEIGHT - 6, WIDTH, BOTTOM)


def _keys() -> Iterator[tuple[str, Bounds]]:
    for line, row in enumerate(KEY_ROWS):
        top = KEYBOARD_AREA.top + 4 + line * KEY_HEIGHT
        left = (WIDTH - sum(WIDE_KEYS.get(key, KEY_WIDTH) for key in row)) // 2
        for key in row:
            right = left + WIDE_KEYS.get(key, KEY_WIDTH)
            yield key, Bounds(left, top, right, top + KEY_HEIGHT)
            left = right


KEYS = dict(_keys())
KEYBOARD_WINDOW = Node(
    FRAME_LAYOUT,
    KEYBOARD_AREA,
    package=KEYBOARD_PACKAGE,
    children=tuple(
        Node(FRAME_LAYOUT, KEYS[key], description=name, package=KEYBOARD_PACKAGE, clickable=True)
        for key, name in ((DELETE, "Backspace"), (ENTER, "Enter"))
    ),
)


@cache
def _keyboard_boxes(shifted: bool) -> tuple[Box, ...]:
    labels = ((key.upper() if shifted else key, bounds) for key, bounds in KEYS.items())
    return Box("keyboard", KEYBOARD_AREA), *(
        Box("key", bounds, key, key in WIDE_KEYS, parts.Key(key)) for key, bounds in labels
    )


# Each part's height, its nodes and its boxes.


def _height(part: Part) -> int:
    match part:
        case parts.Row():
            return 64 if part.summary else 56
        case parts.Text():
            return TALL.get(part.style) or 12 + LINE * len(wrap(part.text, COLUMNS, MAX_LINES))
        case parts.Bubble():
            return 28 + LINE * len(wrap(part.text, BUBBLE_COLUMNS, MAX_LINES))
        case parts.Choice():
            return 8 + CHOICE * -(-len(part.options) // CHOICES_A_LINE)
    return HEIGHTS[type(part)]


class Placer:
    """Gives the nodes of one window, and adds their boxes to `boxes`."""

    def __init__(self, package: str, page: Page, boxes: list[Box]) -> None:
        self.package, self.page, self.add = package, page, boxes.append

    def place(self, part: Part, top: int, bottom: int) -> list[Node]:
        inside = Bounds(LEFT, top, RIGHT, bottom)
        match part:
            case parts.Row():
                return [self.row(part, top, bottom)]
            case parts.Heading():
                return [self.label("heading", Bounds(LEFT, top + 12, RIGHT, bottom), part.text)]
            case parts.Text():
                lines = "\n".join(wrap(part.text, COLUMNS, MAX_LINES))
                self.add(Box(part.style, inside, lines, double=part.double))
                return [self.node(TEXT_VIEW, inside, part.style, part.text)]
            case parts.Field():
                return [self.field(part, Bounds(LEFT, top + 14, RIGHT, bottom - 6))]
            case parts.Choice():
                return [self.option(part.name, option, index, top + 8) for index, option in enumerate(part.options)]
            case parts.Slider():
                return [self.slider(part, Bounds(LEFT + 14, top, RIGHT - 14, bottom))]
            case parts.Bubble():
                return [self.bubble(part, top, bottom)]
            case parts.Buttons():
                step = (RIGHT - LEFT + 8) // len(part.commands)
                lefts = range(LEFT, RIGHT, step)
                return [
                    self.button("tonal", Bounds(left, top + 6, left + step - 8, bottom - 6), command)
                    for left, command in zip(lefts, part.commands, strict=False)
                ]
            case parts.Icons():
                return [self.icon(app, index, top, bottom) for index, app in enumerate(part.apps)]

    def node(self, kind: str, bounds: Bounds, name: str, text: str = "", **more: Any) -> Node:
        return Node(kind, bounds, text, resource_id=f"{self.package}:id/{name}", package=self.package, **more)

    def label(self, style: str, bounds: Bounds, text: str, painted: str | None = None) -> Node:
        self.add(Box(style, bounds, text if painted is None else painted))
        return self.node(TEXT_VIEW, bounds, style, text)

    def button(self, style: str, bounds: Bounds, command: Command) -> Node:
        label, tap, on = command
        self.add(Box(style if on is None else "tile", bounds, label, bool(on), tap))
        kind, name = BUTTON if on is None else SWITCH, label.lower().replace(" ", "_")
        return self.node(kind, bounds, name, label, clickable=True, checkable=on is not None, checked=bool(on))

    def row(self, row: parts.Row, top: int, bottom: int) -> Node:
        bounds, middle = Bounds(0, top, WIDTH, bottom), (top + bottom) // 2
        left, right = LEFT + 56 if row.icon else LEFT, RIGHT if row.on is None else RIGHT - 60
        self.add(Box("", bounds, "", 0, row.tap, row.hold))
        if row.icon:
            self.add(Box("icon", Bounds(LEFT, middle - 20, LEFT + 40, middle + 20), row.icon))
        split = middle + 2 if row.summary else middle + 12
        children = [self.label("title", Bounds(left, split - 24, right, split), row.title)]
        if row.summary:
            children.append(self.label("summary", Bounds(left, split, right, split + LINE), row.summary))
        if row.on is not None:
            area = Bounds(RIGHT - 52, middle - 16, RIGHT, middle + 16)
            self.add(Box("switch", area, "", row.on, row.flip))
            own = row.flip is not None
            switch = Node(SWITCH, area, resource_id="android:id/switch_widget", package=self.package, checkable=True)
            children.append(switch._replace(description=row.title if own else "", clickable=own, checked=row.on))
        taps, holds = row.tap is not None, row.hold is not None
        return self.node(LINEAR_LAYOUT, bounds, "row", clickable=taps, long_clickable=holds, children=tuple(children))

    def field(self, field: parts.Field, bounds: Bounds, captioned: bool = True) -> Node:
        text, focused = self.page.fields.get(field.name, ""), self.page.focus == field.name
        select = parts.Focus(field.name, select=True)
        self.add(Box("outline", bounds, "", focused, parts.Focus(field.name), select, select))
        inner = Bounds(bounds.left + 14, bounds.top, bounds.right - 14, bounds.bottom)
        if text:
            self.add(Box("selection" if focused and self.page.selected else "entry", inner, text, focused))
            if captioned:
                self.add(Box("caption", inner._replace(top=inner.top - 8, bottom=inner.top + 8), field.hint, focused))
        else:
            self.add(Box("hint", inner, field.hint, focused))
        states = {"clickable": True, "long_clickable": True, "focused": focused}
        return self.node("android.widget.EditText", bounds, field.name, text, hint=field.hint, **states)

    def option(self, name: str, option: str, index: int, top: int) -> Node:
        line, column = divmod(index, CHOICES_A_LINE)
        step = (RIGHT - LEFT + 8) // CHOICES_A_LINE
        left, top = LEFT + column * step, top + line * CHOICE
        bounds, chosen = Bounds(left, top, left + step - 8, top + CHOICE - 8), self.page.fields.get(name) == option
        self.add(Box("chip", bounds, option, chosen, parts.Fill(name, option)))
        return self.node(RADIO_BUTTON, bounds, name, option, clickable=True, checkable=True, checked=chosen)

    def slider(self, slider: parts.Slider, bounds: Bounds) -> Node:
        self.add(Box("slider", bounds, "", slider.level, parts.Slide(slider.tool)))
        return self.node(SEEK_BAR, bounds, "slider", str(slider.level), description=slider.label, clickable=True)

    def bubble(self, bubble: parts.Bubble, top: int, bottom: int) -> Node:
        lines = wrap(bubble.text, BUBBLE_COLUMNS, MAX_LINES)
        width = 40 + 9 * max(map(len, lines))
        left = RIGHT - width if bubble.outgoing else LEFT
        bounds = Bounds(left, top + 6, left + width, bottom - 2)
        self.add(Box("bubble", bounds, "\n".join(lines), bubble.outgoing, bubble.tap, bubble.tap))
        way = "Sent" if bubble.outgoing else "Received"
        return self.node(TEXT_VIEW, bounds, "bubble", bubble.text, description=way, clickable=True, long_clickable=True)

    def icon(self, app: str, index: int, top: int, bottom: int) -> Node:
        step = (RIGHT - LEFT) // ICONS_A_LINE
        bounds = Bounds(LEFT + index * step, top, LEFT + (index + 1) * step, bottom)
        middle = bounds.centre[0]
        self.add(Box("", bounds, tap=parts.Launch(app)))
        self.add(Box("icon", Bounds(middle - 28, top + 8, middle + 28, top + 64), app))
        self.add(Box("app", bounds._replace(top=top + 68, bottom=top + 88), app.capitalize()))
        return self.node(TEXT_VIEW, bounds, "icon", app.capitalize(), clickable=True)


# The whole frame.


def lay_out(
    package: str, page: Page, sheet: Sheet, dialog: Dialog | None, status: Status, *, nested: bool, shifted: bool
) -> Frame:
    """A dialog is modal: as on Android, the page under it is painted and is not in the hierarchy."""
    boxes = [Box(sheet.backdrop, WHOLE)]
    placer, typing = Placer(package, page, boxes), page.focus is not None and dialog is None
    top, bottom = STATUS_BAR, KEYBOARD_AREA.top if typing else BOTTOM
    head = _app_bar(placer, sheet, nested) if sheet.title else []
    foot, bottom = _footer(placer, sheet, "" if dialog else page.error, bottom)
    body, scroll = _list(placer, sheet, top + APP_BAR if head else top, bottom)
    windows = [Node(FRAME_LAYOUT, WHOLE, package=package, children=(*head, body, *foot))]
    if dialog:
        windows = [_dialog(Placer(dialog.package or package, page, boxes), dialog, page.error)]
    elif typing:
        windows.append(KEYBOARD_WINDOW)
        boxes += _keyboard_boxes(shifted)
    bars, bar_boxes = _system_bars(status, sheet.backdrop == "wallpaper" or dialog is not None)
    fields = tuple(part.name for part in sheet.parts if isinstance(part, parts.Field))
    return Frame((*windows, *bars), (*boxes, *bar_boxes), None if dialog else scroll, fields)


def _app_bar(placer: Placer, sheet: Sheet, nested: bool) -> list[Node]:
    top, bottom, nodes = STATUS_BAR, STATUS_BAR + APP_BAR, []
    placer.add(Box("app_bar", Bounds(0, 0, WIDTH, bottom)))
    if nested:
        bounds = Bounds(0, top, APP_BAR, bottom)
        placer.add(Box("symbol", bounds, "←", tap=parts.Close()))
        nodes.append(Node(IMAGE_BUTTON, bounds, description="Navigate up", package=placer.package, clickable=True))
    right = RIGHT - 84 if sheet.command else RIGHT
    nodes.append(placer.label("page_title", Bounds(APP_BAR if nested else LEFT, top, right, bottom), sheet.title))
    if sheet.command:
        nodes.append(placer.button("filled", Bounds(RIGHT - 76, top + 10, RIGHT, bottom - 10), sheet.command))
    return nodes


def _footer(placer: Placer, sheet: Sheet, error: str, bottom: int) -> tuple[list[Node], int]:
    """An error stands below the list, so that no control moves when one appears."""
    nodes = []
    if sheet.floating:
        left = RIGHT - 64 - 9 * len(sheet.floating.label)
        nodes.append(placer.button("floating", Bounds(left, bottom - 60, RIGHT, bottom - 12), sheet.floating))
        bottom -= FOOTER
    if sheet.composer:
        field, command = sheet.composer
        nodes.append(placer.field(field, Bounds(LEFT, bottom - 58, RIGHT - 84, bottom - 10), captioned=False))
        nodes.append(placer.button("filled", Bounds(RIGHT - 76, bottom - 54, RIGHT, bottom - 14), command))
        bottom -= FOOTER
    if error:
        lines = wrap(error, COLUMNS, 2)
        top = bottom - 26 - LINE * len(lines)
        nodes.insert(0, placer.label("error", Bounds(8, top + 2, WIDTH - 8, bottom - 4), error, "\n".join(lines)))
        bottom = top
    return nodes, bottom


def _list(placer: Placer, sheet: Sheet, top: int, bottom: int) -> tuple[Node, Scroll]:
    """It scrolls by whole parts, and only those that are wholly in sight exist."""
    heights = tuple(map(_height, sheet.parts))
    last_first, room = len(heights), bottom - top
    while last_first and room >= heights[last_first - 1]:
        last_first -= 1
        room -= heights[last_first]
    wanted = placer.page.first
    first = (last_first if sheet.from_end else 0) if wanted is None else min(wanted, last_first)
    nodes: list[Node] = []
    y, end = top, first
    while end < len(heights) and y + heights[end] <= bottom:
        nodes += placer.place(sheet.parts[end], y, y + heights[end])
        y, end = y + heights[end], end + 1
    if last_first:
        scale, above = (bottom - top) / sum(heights), sum(heights[:first])
        thumb = top + round(above * scale)
        placer.add(Box("scrollbar", Bounds(WIDTH - 6, thumb, WIDTH - 2, thumb + max(8, round((y - top) * scale)))))
    node = placer.node(LIST, Bounds(0, top, WIDTH, bottom), "list", scrollable=last_first > 0, children=tuple(nodes))
    return node, Scroll(heights, first, end - first, last_first, BOTTOM if placer.page.focus is None else bottom)


def _dialog(placer: Placer, dialog: Dialog, error: str) -> Node:
    message = wrap(dialog.message, DIALOG_COLUMNS, 6)
    left, right, y = 48, WIDTH - 48, (HEIGHT - 168 - LINE * len(message)) // 2
    placer.add(Box("scrim", WHOLE, tap=parts.Close()))
    placer.add(Box("card", Bounds(left - 24, y, right + 24, y + 168 + LINE * len(message))))
    nodes = [placer.label("alert_title", Bounds(left, y + 22, right, y + 52), dialog.title)]
    y += 60 + LINE * len(message)
    area = Bounds(left, y - LINE * len(message), right, y)
    nodes.append(placer.label("message", area, dialog.message, "\n".join(message)))
    if error:
        nodes.append(placer.label("error", Bounds(left - 8, y + 10, right + 8, y + 46), error))
    for place, command in enumerate(dialog.commands, -len(dialog.commands)):
        start = right + 12 + place * BUTTON_WIDTH
        nodes.append(placer.button("flat", Bounds(start, y + 54, start + BUTTON_WIDTH, y + 96), command))
    return Node(FRAME_LAYOUT, WHOLE, package=placer.package, children=tuple(nodes))


@lru_cache(maxsize=256)
def _system_bars(status: Status, on_dark: bool) -> tuple[tuple[Node, ...], tuple[Box, ...]]:
    time, charge, symbols = status
    clock, battery = Bounds(LEFT, 0, LEFT + 60, STATUS_BAR), Bounds(RIGHT - 60, 0, RIGHT, STATUS_BAR)
    boxes = [
        Box("clock", clock, time, on_dark),
        Box("signals", Bounds(120, 0, RIGHT - 62, STATUS_BAR), symbols, on_dark),
    ]
    above = [Node(TEXT_VIEW, clock, time, resource_id=f"{SYSTEM_UI}:id/clock", package=SYSTEM_UI)]
    if charge is not None:
        boxes.append(Box("battery", battery, str(charge), on_dark))
        name = f"{SYSTEM_UI}:id/battery"
        above.append(Node("android.widget.ImageView", battery, "", f"Battery {charge}%", "", name, SYSTEM_UI))
    strip, below = Bounds(0, BOTTOM, WIDTH, HEIGHT), []
    boxes.append(Box("navigation", strip))
    for place, (label, symbol, effect) in enumerate(NAVIGATION):
        bounds = Bounds(45 + 90 * place, BOTTOM, 135 + 90 * place, HEIGHT)
        boxes.append(Box("system_button", bounds, symbol, tap=effect))
        below.append(Node(IMAGE_BUTTON, bounds, "", label, "", f"{SYSTEM_UI}:id/{label.lower()}", SYSTEM_UI, True))
    windows = (
        Node(FRAME_LAYOUT, Bounds(0, 0, WIDTH, STATUS_BAR), package=SYSTEM_UI, children=tuple(above)),
        Node(FRAME_LAYOUT, strip, package=SYSTEM_UI, children=tuple(below)),
    )
    return windows, tuple(boxes)
