"""Finding and pressing things on the simulated phone's screens, from nothing but what an agent is shown."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from agentlab.emulator.gui.pages import POPUPS, SCREENS
from agentlab.emulator.screen.view import Element, Screen
from agentlab.episode import Action, Context, Observation, Reply
from agentlab.planner.scripted import MAX_TRIES

T = TypeVar("T")
Moves = Generator[Reply, Context, T]  # yields replies, and is sent the context that follows each
Match = Callable[[Element], bool]

BUSY = "busy, try again"  # what a transient fault says
WAYS_OUT = frozenset(buttons[0] for _, _, buttons in POPUPS)


class Blocked(Exception):
    """The screen offers no way to make a call, as when its record is gone or its app has no permission."""


def named(name: str) -> Match:
    return lambda element: element.resource_id.endswith(f":id/{name}")


def button(label: str) -> Match:
    return lambda element: element.clickable and element.labels == (label,) and element.kind.endswith("Button")


def row(*labels: object) -> Match:
    """A row whose labels start with these."""
    wanted = tuple(" ".join(str(label).split()) for label in labels)
    return lambda element: element.labels[: len(wanted)] == wanted and element.resource_id.endswith(":id/row")


class Hand:
    """With `batched`, an action that needs no look afterwards waits for the next one that does."""

    def __init__(self, screen: Screen, batched: bool) -> None:
        self.screen, self.batched = screen, batched
        self.why = ""  # the thought for the next turn
        self._waiting: list[Action] = []
        self._scrolled = True  # unless the app's first page is known to be at its top

    def all(self, match: Match) -> list[Element]:
        return [element for element in self.screen.elements if match(element)]

    def one(self, match: Match) -> Element:
        if not (found := self.all(match)):
            raise Blocked
        return found[0]

    def act(self, action: Action, look: bool = True) -> Moves[Observation]:
        self._waiting.append(action)
        if self.batched and not look:
            return Observation("")
        reply, self._waiting, self.why = Reply(tuple(self._waiting), self.why), [], ""
        context = yield reply
        self.screen = context.screen
        return context.observations[-1]

    def touch(self, element: Element, how: str = "click") -> Moves[None]:
        yield from self.act(Action(how, {"element": element.number}))
        yield from self._dismiss()

    def press(self, label: str) -> Moves[None]:
        yield from self.touch(self.one(button(label)))

    def tries(self) -> Iterator[None]:
        """Once, and again for as long as the phone says that it is busy."""
        for _ in range(MAX_TRIES):
            yield
            if not any(BUSY in error.labels for error in self.all(named("error"))):
                return
            self.why = "Try again."

    def submit(self, label: str, /, **fields: Any) -> Moves[None]:
        """Fill in the form on the screen, and press its button."""
        for name, value in fields.items():
            controls = self.all(named(name))
            if controls and controls[0].editable:
                typing = {"text": str(value), "element": controls[0].number}
                if controls[0].text != str(value):
                    yield from self.act(Action("type", typing | ({"clear": True} if controls[0].text else {})), False)
            elif not (option := self.one(button(value))).checked:
                yield from self.act(Action("click", {"element": option.number}), False)
        for _ in self.tries():
            yield from self.press(label)

    def open(self, app: str) -> Moves[None]:
        """Go to an app's first page, at its top."""
        if self._scrolled or not self._at_first_page(app):
            yield from self.act(Action("open", {"app": app.capitalize()}))
            yield from self._dismiss()
            self._scrolled = False
        if not self._at_first_page(app):
            raise Blocked

    def scroll(self, direction: str = "up") -> Moves[bool]:
        """Whether the list moved."""
        if not (lists := self.all(lambda element: element.scrollable)):
            return False
        before, self._scrolled = self.screen.prompt, True
        yield from self.act(Action("drag", {"direction": direction, "element": lists[0].number}))
        return self.screen.prompt != before

    def seek(self, app: str, match: Match, rank: int | None = None) -> Moves[Element]:
        """An element of an app's first page. `rank` picks among several that look alike, counting from the top."""
        if rank is not None or not self._at_first_page(app) or not self.all(match):
            yield from self.open(app)
        return (yield from self.reach(match, rank or 0))

    def reach(self, match: Match, rank: int = 0, direction: str = "up") -> Moves[Element]:
        while len(found := self.all(match)) <= rank:
            if not (yield from self.scroll(direction)):
                raise Blocked
        return found[rank if direction == "up" else -1 - rank]

    def read(self, match: Match, expected: int) -> Moves[list[str]]:
        """The matching rows of this page. It is scrolled until the `expected` number were seen, or else to its end."""
        seen: dict[str, None] = {}
        while True:
            for element in self.all(match):
                seen[" ".join(element.labels) + " off" * (self.switch_of(element).checked is False)] = None
            if 0 < expected <= len(seen) or not (yield from self.scroll()):
                return list(seen)

    def switch_of(self, holder: Element) -> Element:
        """The switch inside a row, or the row where it is its own switch or has none."""
        inside = self.all(lambda element: element.checked is not None and holder.bounds.holds(*element.point))
        return inside[0] if inside else holder

    def _at_first_page(self, app: str) -> bool:
        titles = [element.labels for element in self.all(named("page_title"))]
        inside = self.screen.package == SCREENS[app].package and not self.all(button("Navigate up"))
        return inside and titles == [(app.capitalize(),)]

    def _dismiss(self) -> Moves[None]:
        if self.all(named("alert_title")):
            for way_out in self.all(lambda element: element.clickable and element.text in WAYS_OUT):
                yield from self.act(Action("click", {"element": way_out.number}))
