"""The keyboard. As on most phones, its letters take touches and are not in the hierarchy."""

from collections.abc import Iterator
from functools import cache

from agentlab.emulator.gui.boxes import BOTTOM, FRAME_LAYOUT, WIDTH, Box
from agentlab.emulator.gui.parts import Key
from agentlab.emulator.screen.nodes import Bounds, Node

PACKAGE = "com.android.inputmethod.latin"
SHIFT, DELETE, ENTER = "⇧", "⌫", "⏎"
ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", f"{SHIFT}zxcvbnm{DELETE}", f":, .{ENTER}")
KEY_WIDTH, KEY_HEIGHT = WIDTH // 10, 42
WIDE = {SHIFT: 54, DELETE: 54, ENTER: 72, " ": 180}
AREA = Bounds(0, BOTTOM - len(ROWS) * KEY_HEIGHT - 6, WIDTH, BOTTOM)


def _keys() -> Iterator[tuple[str, Bounds]]:
    for line, row in enumerate(ROWS):
        top = AREA.top + 4 + line * KEY_HEIGHT
        left = (WIDTH - sum(WIDE.get(key, KEY_WIDTH) for key in row)) // 2
        for key in row:
            right = left + WIDE.get(key, KEY_WIDTH)
            yield key, Bounds(left, top, right, top + KEY_HEIGHT)
            left = right


KEYS = dict(_keys())
WINDOW = Node(
    FRAME_LAYOUT,
    AREA,
    package=PACKAGE,
    children=tuple(
        Node(FRAME_LAYOUT, KEYS[key], description=name, package=PACKAGE, clickable=True)
        for key, name in ((DELETE, "Backspace"), (ENTER, "Enter"))
    ),
)


@cache
def boxes(shifted: bool) -> tuple[Box, ...]:
    labels = ((key.upper() if shifted else key, bounds) for key, bounds in KEYS.items())
    return Box("keyboard", AREA), *(Box("key", bounds, key, key in WIDE, Key(key)) for key, bounds in labels)
