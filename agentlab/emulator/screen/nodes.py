"""A view hierarchy, as uiautomator dumps it and as the simulated phone builds it."""

from typing import NamedTuple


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
