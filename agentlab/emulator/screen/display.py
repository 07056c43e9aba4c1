"""An environment that is shown as numbered elements: a phone's screen, a page or a desktop."""

import io
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

from agentlab.emulator.screen.view import Element, Screen
from agentlab.emulator.tools import ToolError
from agentlab.episode import Environment, Image, Observation

if TYPE_CHECKING:
    import PIL.Image


class Display(Environment):
    """Element numbers are those of the screen that `look` last gave."""

    shuffle: int | None = None  # a seed with which to number each screen's elements in a random order
    _seen: Screen | None = None
    _current: Screen | None = None  # None after anything that may have changed it

    @abstractmethod
    def read(self) -> Screen:
        """The screen, once it has settled."""

    @abstractmethod
    def capture(self) -> "PIL.Image.Image":
        """In the pixels of the elements' bounds."""

    @property
    def shown(self) -> Screen | None:
        return self._seen

    def observe(self) -> str:
        return self.look().prompt

    def look(self) -> Screen:
        self._current = None
        self._seen = self.screen
        if self.real:  # it moves on while the policy thinks
            self._current = None
        return self._seen

    def screenshot(self, marks: bool = False) -> Image:
        """A PNG, with `marks` showing the numbers of the elements."""
        from agentlab.emulator.screen.marks import with_marks

        picture, png = self.capture(), io.BytesIO()
        if marks:
            picture = with_marks(picture, self._seen or self.look())
        picture.save(png, "PNG", compress_level=1)
        return Image(png.getvalue(), *picture.size)

    def picture(self, marks: bool = False) -> Image:
        return self.screenshot(marks)

    @property
    def screen(self) -> Screen:
        """As it is now, which in the course of a batch is not what the agent last saw."""
        if self._current is None:
            self._current = self.read() if self.shuffle is None else self.read().shuffled(self.shuffle)
        return self._current

    def aimed(self, seen: Observation) -> Observation:
        """With the bounds of what it touched on the screen that the agent saw."""
        hit = self._seen.at(*seen.touched[:2]) if self._seen and seen.touched else None
        return replace(seen, target=tuple(hit.bounds)) if hit else seen

    def element(self, number: int) -> Element:
        """The element that the agent saw under this number, as it is now."""
        shown = self._seen or self.look()
        if (meant := shown.numbered(number)) is None:
            raise ToolError("not_found", f"no element {number}")
        if self.screen is shown:
            return meant
        alike = [element for element in self.screen.elements if _identity(element) == _identity(meant)]
        if found := alike if len(alike) == 1 else [element for element in alike if element.bounds == meant.bounds]:
            return found[0]
        raise ToolError("stale", f"element {number} is no longer on the screen")


def _identity(element: Element) -> tuple[object, ...]:
    """What typing into an element, or a keyboard that moves it, leaves the same."""
    named = () if element.editable or element.scrollable else element.labels
    return element.package, element.kind, element.resource_id, named
