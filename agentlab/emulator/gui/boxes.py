"""The screen's measures, and the boxes that are both painted and touched."""

import textwrap
from functools import lru_cache
from typing import NamedTuple

from agentlab.emulator.gui.parts import Effect
from agentlab.emulator.screen.nodes import Bounds, Windows

WIDTH, HEIGHT = 360, 720
STATUS_BAR, APP_BAR, NAVIGATION_BAR = 24, 56, 40
BOTTOM = HEIGHT - NAVIGATION_BAR
MARGIN = 16
LINE = 20
WHOLE = Bounds(0, 0, WIDTH, HEIGHT)

TEXT_VIEW, BUTTON, IMAGE_BUTTON = "android.widget.TextView", "android.widget.Button", "android.widget.ImageButton"
FRAME_LAYOUT, LINEAR_LAYOUT = "android.widget.FrameLayout", "android.widget.LinearLayout"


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
