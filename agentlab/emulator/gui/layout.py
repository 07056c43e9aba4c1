"""From a page to its frame: the windows, and the boxes that are painted and touched."""

from functools import lru_cache

from agentlab.emulator.gui import keyboard
from agentlab.emulator.gui.boxes import (
    APP_BAR,
    BOTTOM,
    FRAME_LAYOUT,
    HEIGHT,
    IMAGE_BUTTON,
    LINE,
    STATUS_BAR,
    TEXT_VIEW,
    WHOLE,
    WIDTH,
    Box,
    Frame,
    Scroll,
    wrap,
)
from agentlab.emulator.gui.parts import Close, Dialog, Field, Page, Press, Sheet
from agentlab.emulator.gui.placing import COLUMNS, LEFT, RIGHT, Placer, height
from agentlab.emulator.screen.nodes import Bounds, Node

SYSTEM_UI = "com.android.systemui"
FOOTER = 68
DIALOG_COLUMNS = 32
BUTTON_WIDTH = 120
NAVIGATION = (("Back", "◁", Press("back")), ("Home", "○", Press("home")), ("Overview", "□", Press("menu")))

Status = tuple[str, int | None, str]  # the time, the battery's charge, and a symbol for each setting that shows


def lay_out(
    package: str, page: Page, sheet: Sheet, dialog: Dialog | None, status: Status, *, nested: bool, shifted: bool
) -> Frame:
    """A dialog is modal: as on Android, the page under it is painted and is not in the hierarchy."""
    boxes = [Box(sheet.backdrop, WHOLE)]
    placer, typing = Placer(package, page, boxes), page.focus is not None and dialog is None
    top, bottom = STATUS_BAR, keyboard.AREA.top if typing else BOTTOM
    head = _app_bar(placer, sheet, nested) if sheet.title else []
    foot, bottom = _footer(placer, sheet, "" if dialog else page.error, bottom)
    body, scroll = _list(placer, sheet, top + APP_BAR if head else top, bottom)
    windows = [Node(FRAME_LAYOUT, WHOLE, package=package, children=(*head, body, *foot))]
    if dialog:
        windows = [_dialog(Placer(dialog.package or package, page, boxes), dialog, page.error)]
    elif typing:
        windows.append(keyboard.WINDOW)
        boxes += keyboard.boxes(shifted)
    bars, bar_boxes = _system_bars(status, sheet.backdrop == "wallpaper" or dialog is not None)
    fields = tuple(part.name for part in sheet.parts if isinstance(part, Field))
    return Frame((*windows, *bars), (*boxes, *bar_boxes), None if dialog else scroll, fields)


def _app_bar(placer: Placer, sheet: Sheet, nested: bool) -> list[Node]:
    top, bottom, nodes = STATUS_BAR, STATUS_BAR + APP_BAR, []
    placer.add(Box("app_bar", Bounds(0, 0, WIDTH, bottom)))
    if nested:
        bounds = Bounds(0, top, APP_BAR, bottom)
        placer.add(Box("symbol", bounds, "←", tap=Close()))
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
    heights = tuple(map(height, sheet.parts))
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
    node = Node(
        "androidx.recyclerview.widget.RecyclerView",
        Bounds(0, top, WIDTH, bottom),
        resource_id=f"{placer.package}:id/list",
        package=placer.package,
        scrollable=last_first > 0,
        children=tuple(nodes),
    )
    return node, Scroll(heights, first, end - first, last_first, BOTTOM if placer.page.focus is None else bottom)


def _dialog(placer: Placer, dialog: Dialog, error: str) -> Node:
    message = wrap(dialog.message, DIALOG_COLUMNS, 6)
    left, right, y = 48, WIDTH - 48, (HEIGHT - 168 - LINE * len(message)) // 2
    placer.add(Box("scrim", WHOLE, tap=Close()))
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
