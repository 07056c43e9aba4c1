"""A view hierarchy, as uiautomator dumps it and as the simulated phone builds it: rectangles, nodes and windows.

Most dumps do not say what a window is or which lies on top, so both are judged from its package and its size.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

MAX_PIECES = 16  # the smallest are given up, so that many obstacles take linear time
SYSTEM_UI = "com.android.systemui"
_KEYBOARDS = re.compile(r"inputmethod|keyboard|swiftkey|honeyboard|\.(ime|input|wetype)(\b|_)", re.IGNORECASE)


class Bounds(NamedTuple):
    """In pixels. The right and bottom edges lie outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def centre(self) -> tuple[int, int]:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2

    def holds(self, x: int, y: int) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom


class Node(NamedTuple):
    kind: str  # the Android class, such as android.widget.Button
    bounds: Bounds
    text: str = ""
    description: str = ""
    hint: str = ""
    resource_id: str = ""
    package: str = ""
    clickable: bool = False
    long_clickable: bool = False
    checkable: bool = False
    checked: bool = False
    enabled: bool = True
    focused: bool = False
    scrollable: bool = False
    selected: bool = False
    password: bool = False
    visible: bool = True
    children: tuple["Node", ...] = ()


Windows = tuple[Node, ...]  # the root of each window, from the bottom to the top


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes and all that are inside them, in the order of the hierarchy."""
    for node in nodes:
        yield node
        yield from walk(node.children)


def area(bounds: Bounds) -> int:
    left, top, right, bottom = bounds
    return (right - left) * (bottom - top) if left < right and top < bottom else 0


def overlap(one: Bounds, two: Bounds) -> Bounds:
    """Its area is 0 where they do not meet."""
    return Bounds(max(one[0], two[0]), max(one[1], two[1]), min(one[2], two[2]), min(one[3], two[3]))


def largest_free(bounds: Bounds, obstacles: Iterable[Bounds]) -> Bounds | None:
    """The largest rectangle within `bounds` that meets no obstacle."""
    pieces = [bounds]
    for obstacle in obstacles:
        left, top, right, bottom = obstacle
        if left < bounds[2] and bounds[0] < right and top < bounds[3] and bounds[1] < bottom:
            cut = {rest for piece in pieces for rest in _around(piece, obstacle)}
            pieces = sorted(cut, key=lambda piece: (-area(piece), piece))[:MAX_PIECES]
    return pieces[0] if pieces else None


def _around(piece: Bounds, obstacle: Bounds) -> list[Bounds]:
    if not area(overlap(piece, obstacle)):
        return [piece]
    left, top, right, bottom = piece
    sides = (
        Bounds(left, top, right, obstacle.top),
        Bounds(left, obstacle.bottom, right, bottom),
        Bounds(left, top, obstacle.left, bottom),
        Bounds(obstacle.right, top, right, bottom),
    )
    return [side for side in sides if area(side)]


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
    count = sum(1 for _ in walk(window.children))
    return window.package == SYSTEM_UI or is_keyboard(window.package), -area(window.bounds), -count


def is_accessory(package: str, covers: Bounds, size: tuple[int, int]) -> bool:
    """Whether a window only goes with the app in front, as a keyboard, a bar or a chat bubble does."""
    left, top, right, bottom = covers
    narrow = 8 * min(right - left, bottom - top) < max(size)
    return narrow or is_keyboard(package) or (package == SYSTEM_UI and 4 * area(covers) < size[0] * size[1])
