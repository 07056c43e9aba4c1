"""Each part's height, its nodes and its boxes."""

from agentlab.emulator.gui import parts
from agentlab.emulator.gui.boxes import BUTTON, LINE, LINEAR_LAYOUT, MARGIN, TEXT_VIEW, WIDTH, Box, wrap
from agentlab.emulator.gui.parts import Command, Fill, Focus, Launch, Page, Part, Slide
from agentlab.emulator.screen.nodes import Bounds, Node

LEFT, RIGHT = MARGIN, WIDTH - MARGIN
COLUMNS, BUBBLE_COLUMNS = 36, 28
MAX_LINES = 10  # so that any part fits above the keyboard
CHOICES_A_LINE, CHOICE, ICONS_A_LINE = 3, 44, 4
TALL = {"large": 88, "date": 200}
HEIGHTS = {parts.Heading: 36, parts.Field: 72, parts.Slider: 40, parts.Buttons: 56, parts.Icons: 96}


def height(part: Part) -> int:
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
                return [Node(TEXT_VIEW, inside, part.text, "", "", f"{self.package}:id/{part.style}", self.package)]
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

    def label(self, style: str, bounds: Bounds, text: str, painted: str | None = None) -> Node:
        self.add(Box(style, bounds, text if painted is None else painted))
        return Node(TEXT_VIEW, bounds, text, "", "", f"{self.package}:id/{style}", self.package)

    def button(self, style: str, bounds: Bounds, command: Command) -> Node:
        label, tap, on = command
        self.add(Box(style if on is None else "tile", bounds, label, bool(on), tap))
        name = f"{self.package}:id/{label.lower().replace(' ', '_')}"
        kind = BUTTON if on is None else "android.widget.Switch"
        return Node(kind, bounds, label, "", "", name, self.package, True, checkable=on is not None, checked=bool(on))

    def row(self, row: parts.Row, top: int, bottom: int) -> Node:
        bounds, middle, package = Bounds(0, top, WIDTH, bottom), (top + bottom) // 2, self.package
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
            about, name = row.title if own else "", "android:id/switch_widget"
            children.append(Node("android.widget.Switch", area, "", about, "", name, package, own, False, True, row.on))
        taps, holds = row.tap is not None, row.hold is not None
        name = f"{package}:id/row"
        return Node(LINEAR_LAYOUT, bounds, "", "", "", name, package, taps, holds, children=tuple(children))

    def field(self, field: parts.Field, bounds: Bounds, captioned: bool = True) -> Node:
        text, focused = self.page.fields.get(field.name, ""), self.page.focus == field.name
        select = Focus(field.name, select=True)
        self.add(Box("outline", bounds, "", focused, Focus(field.name), select, select))
        inner = Bounds(bounds.left + 14, bounds.top, bounds.right - 14, bounds.bottom)
        if text:
            self.add(Box("selection" if focused and self.page.selected else "entry", inner, text, focused))
            if captioned:
                self.add(Box("caption", inner._replace(top=inner.top - 8, bottom=inner.top + 8), field.hint, focused))
        else:
            self.add(Box("hint", inner, field.hint, focused))
        name = f"{self.package}:id/{field.name}"
        kind = "android.widget.EditText"
        return Node(kind, bounds, text, "", field.hint, name, self.package, True, True, focused=focused)

    def option(self, name: str, option: str, index: int, top: int) -> Node:
        line, column = divmod(index, CHOICES_A_LINE)
        step = (RIGHT - LEFT + 8) // CHOICES_A_LINE
        left, top = LEFT + column * step, top + line * CHOICE
        bounds, chosen = Bounds(left, top, left + step - 8, top + CHOICE - 8), self.page.fields.get(name) == option
        self.add(Box("chip", bounds, option, chosen, Fill(name, option)))
        kind, resource = "android.widget.RadioButton", f"{self.package}:id/{name}"
        return Node(kind, bounds, option, "", "", resource, self.package, True, False, True, chosen)

    def slider(self, slider: parts.Slider, bounds: Bounds) -> Node:
        self.add(Box("slider", bounds, "", slider.level, Slide(slider.tool)))
        name = f"{self.package}:id/slider"
        return Node("android.widget.SeekBar", bounds, str(slider.level), slider.label, "", name, self.package, True)

    def bubble(self, bubble: parts.Bubble, top: int, bottom: int) -> Node:
        lines = wrap(bubble.text, BUBBLE_COLUMNS, MAX_LINES)
        width = 40 + 9 * max(map(len, lines))
        left = RIGHT - width if bubble.outgoing else LEFT
        bounds = Bounds(left, top + 6, left + width, bottom - 2)
        self.add(Box("bubble", bounds, "\n".join(lines), bubble.outgoing, bubble.tap, bubble.tap))
        about, name = "Sent" if bubble.outgoing else "Received", f"{self.package}:id/bubble"
        return Node(TEXT_VIEW, bounds, bubble.text, about, "", name, self.package, True, True)

    def icon(self, app: str, index: int, top: int, bottom: int) -> Node:
        step = (RIGHT - LEFT) // ICONS_A_LINE
        bounds = Bounds(LEFT + index * step, top, LEFT + (index + 1) * step, bottom)
        middle = bounds.centre[0]
        self.add(Box("", bounds, tap=Launch(app)))
        self.add(Box("icon", Bounds(middle - 28, top + 8, middle + 28, top + 64), app))
        self.add(Box("app", bounds._replace(top=top + 68, bottom=top + 88), app.capitalize()))
        return Node(TEXT_VIEW, bounds, app.capitalize(), "", "", f"{self.package}:id/icon", self.package, True)
