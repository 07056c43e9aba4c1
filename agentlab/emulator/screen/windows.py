"""What a window is, judged from its package and its size, since most dumps say no more."""

import re
from functools import lru_cache

from agentlab.emulator.screen.areas import area
from agentlab.emulator.screen.nodes import Node, Windows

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


def likely_height(window: Node) -> tuple[bool, int]:
    """A sort key from bottom to top: the system's windows lie over an app's, and a dialog over what is larger."""
    return window.package == SYSTEM_UI or is_keyboard(window.package), -area(window.bounds)


def front_package(windows: Windows, size: tuple[int, int]) -> str:
    """That of the top window, other than a keyboard or a bar of the system."""
    for window in reversed(windows):
        bar = window.package == SYSTEM_UI and 4 * area(window.bounds) < size[0] * size[1]
        if not bar and not is_keyboard(window.package):
            return window.package
    return windows[0].package if windows else ""
