"""What a window is, judged from its package and its size, since most dumps say no more."""

import re
from functools import lru_cache

from agentlab.emulator.screen.areas import area
from agentlab.emulator.screen.nodes import Bounds, Node, Windows

SYSTEM_UI = "com.android.systemui"
_KEYBOARDS = re.compile(r"inputmethod|keyboard|swiftkey|honeyboard|\.(ime|input|wetype)(\b|_)", re.IGNORECASE)


@lru_cache(maxsize=256)
def is_keyboard(package: str) -> bool:
    return bool(_KEYBOARDS.search(package))


def extent(windows: Windows) -> tuple[int, int]:
    width = height = 0
    for window in windows:
        _, _, right, bottom = window.bounds
        if right <= 0 or bottom <= 0:  # a root without a size still has children with one
            right, bottom = extent(window.children)
        if right > width or bottom > height:
            width, height = max(width, right), max(height, bottom)
    return width, height


def likely_height(window: Node) -> tuple[bool, int, int]:
    """A sort key from bottom to top.

    The system's windows lie over an app's, a dialog over what is larger, and an overlay over what has more nodes.
    """
    return window.package == SYSTEM_UI or is_keyboard(window.package), -area(window.bounds), -_count(window)


def _count(node: Node) -> int:
    return 1 + sum(map(_count, node.children))


def is_accessory(package: str, covers: Bounds, size: tuple[int, int]) -> bool:
    """Whether a window only goes with the app in front, as a keyboard, a bar or a chat bubble does."""
    left, top, right, bottom = covers
    narrow = 8 * min(right - left, bottom - top) < max(size)
    return narrow or is_keyboard(package) or (package == SYSTEM_UI and 4 * area(covers) < size[0] * size[1])
