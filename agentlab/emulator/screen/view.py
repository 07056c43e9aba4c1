"""From a hierarchy to the numbered elements and the short text that a model sees."""

from dataclasses import dataclass
from typing import NamedTuple

from agentlab.emulator.screen.nodes import Bounds, Windows


class Element(NamedTuple):
    number: int  # from 1, in reading order
    text: str  # its own and that of the labels inside it; a password's is hidden
    description: str
    labels: tuple[str, ...]  # each text, description and hint apart
    bounds: Bounds
    point: tuple[int, int]  # where a tap reaches it, and not a control inside it or a window above it
    kind: str
    resource_id: str
    package: str
    clickable: bool
    editable: bool
    scrollable: bool
    focused: bool
    enabled: bool
    checked: bool | None  # None for what cannot be checked


@dataclass(frozen=True)
class Screen:
    elements: tuple[Element, ...]
    size: tuple[int, int]  # width and height
    package: str  # of the app in front
    prompt: str

    def at(self, x: int, y: int) -> Element | None:
        """The element that a touch here reaches."""
        raise NotImplementedError


def read_screen(windows: Windows) -> Screen:
    raise NotImplementedError
