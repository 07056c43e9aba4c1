"""How each tool of the built-in apps is done on the screen.

A recipe has its tool's name and arguments. In place of the phone it takes the hand, and the state that the solution
should have reached, from which it learns the labels of a record with a given id. A read returns what it saw.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from agentlab.emulator.gui.pages import LABELS, POPUPS, SCREENS
from agentlab.emulator.screen.view import Element, Screen
from agentlab.emulator.tools import mentions, words
from agentlab.episode import Action, Context, Observation, Reply, State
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


Recipe = Callable[..., Moves[Any]]
RECIPES: dict[str, Recipe] = {}

# The app that lists a table, and the labels of a record's row.
ROWS: dict[str, tuple[str, tuple[str, ...]]] = {
    "contacts": ("contacts", ("{name}", "{number}")),
    "events": ("calendar", ("{title}", "{day} {time}")),
    "alarms": ("alarms", ("{time}",)),
    "notes": ("notes", ("{title}",)),
}
ROW = named("row")


def recipe(function: Recipe) -> Recipe:
    RECIPES[function.__name__] = function
    return function


def _row_of(hand: Hand, state: State, table: str, key: int | str) -> Moves[Element]:
    app, patterns = ROWS[table]
    labels = {each: [pattern.format(**record) for pattern in patterns] for each, record in state[table].items()}
    if key not in labels:
        raise Blocked
    alike = [each for each in labels if labels[each] == labels[key]]
    return (yield from hand.seek(app, row(*labels[key]), alike.index(key) if len(alike) > 1 else None))


def _add(hand: Hand, app: str, opener: str, submit: str, /, **fields: Any) -> Moves[None]:
    yield from hand.touch((yield from hand.seek(app, button(opener))))
    yield from hand.submit(submit, **fields)


def _delete(hand: Hand, state: State, table: str, key: int) -> Moves[None]:
    yield from hand.touch((yield from _row_of(hand, state, table, key)), "long_press")
    yield from hand.submit("Delete")


def _list(hand: Hand, app: str, wanted: Callable[[tuple[str, ...]], bool], expected: int) -> Moves[str]:
    yield from hand.open(app)
    return "; ".join((yield from hand.read(lambda e: ROW(e) and wanted(e.labels), expected))) or "none"


@recipe
def find_contact(hand: Hand, state: State, name: str) -> Moves[str]:
    expected = sum(mentions(contact["name"], name) for contact in state["contacts"].values())
    return _list(hand, "contacts", lambda labels: mentions(labels[0], name), expected)


@recipe
def add_contact(hand: Hand, state: State, name: str, number: str) -> Moves[None]:
    return _add(hand, "contacts", "New contact", "Save", name=name, number=number)


@recipe
def edit_contact(hand: Hand, state: State, id: int, number: str) -> Moves[None]:
    yield from hand.touch((yield from _row_of(hand, state, "contacts", id)))
    yield from hand.press("Edit")
    yield from hand.submit("Save", number=number)


@recipe
def delete_contact(hand: Hand, state: State, id: int) -> Moves[None]:
    return _delete(hand, state, "contacts", id)


@recipe
def send_message(hand: Hand, state: State, number: str, text: str) -> Moves[None]:
    return _add(hand, "messages", "New message", "Send", number=number, text=text)


def _number_in(title: str) -> str:
    return title.rpartition("(")[2].rstrip(")")


@recipe
def list_messages(hand: Hand, state: State) -> Moves[str]:
    """The latest message of each conversation, in the tool's words."""
    yield from hand.open("messages")
    lines = []
    for who, text in (element.labels for element in hand.all(ROW) if len(element.labels) == 2):
        number, sent = _number_in(who), text.startswith("You: ")
        lines.append(f"{'to' if sent else 'from'} {number}: {text.removeprefix('You: ')}")
    return "; ".join(reversed(lines)) or "none"


@recipe
def delete_message(hand: Hand, state: State, id: int) -> Moves[None]:
    if (message := state["messages"].get(id)) is None:
        raise Blocked
    number, labels = str(message["number"]), {" ".join(message["text"].split())}
    labels.add("Sent" if message["outgoing"] else "Received")
    thread = yield from hand.seek("messages", lambda e: ROW(e) and _number_in(e.labels[0]) == number)
    yield from hand.touch(thread)
    fields = ("number", "text", "outgoing")
    alike = [key for key, other in state["messages"].items() if all(other[f] == message[f] for f in fields)]
    bubble = yield from hand.reach(lambda element: set(element.labels) == labels, alike[::-1].index(id), "down")
    yield from hand.touch(bubble, "long_press")
    yield from hand.submit("Delete")


@recipe
def list_events(hand: Hand, state: State, day: str) -> Moves[str]:
    expected = sum(event["day"] == day for event in state["events"].values())
    found = yield from _list(hand, "calendar", lambda labels: labels[-1].startswith(day), expected)
    return found.replace(f" {day} ", " ")


@recipe
def find_event(hand: Hand, state: State, title: str) -> Moves[str]:
    expected = sum(mentions(event["title"], title) for event in state["events"].values())
    return _list(hand, "calendar", lambda labels: mentions(labels[0], title), expected)


@recipe
def add_event(hand: Hand, state: State, title: str, day: str, time: str) -> Moves[None]:
    return _add(hand, "calendar", "New event", "Save", title=title, time=time, day=day)


@recipe
def move_event(hand: Hand, state: State, id: int, day: str, time: str) -> Moves[None]:
    yield from hand.touch((yield from _row_of(hand, state, "events", id)))
    yield from hand.press("Move")
    yield from hand.submit("Save", time=time, day=day)


@recipe
def delete_event(hand: Hand, state: State, id: int) -> Moves[None]:
    return _delete(hand, state, "events", id)


@recipe
def get_time(hand: Hand, state: State) -> Moves[str]:
    yield from hand.open("alarms")
    return hand.one(named("heading")).text.removeprefix("It is ")


@recipe
def list_alarms(hand: Hand, state: State) -> Moves[str]:
    return _list(hand, "alarms", bool, len(state["alarms"]))


@recipe
def add_alarm(hand: Hand, state: State, time: str) -> Moves[None]:
    return _add(hand, "alarms", "New alarm", "Save", time=time)


@recipe
def switch_alarm(hand: Hand, state: State, id: int, on: bool) -> Moves[None]:
    return _flip(hand, lambda: _row_of(hand, state, "alarms", id), on)


@recipe
def delete_alarm(hand: Hand, state: State, id: int) -> Moves[None]:
    return _delete(hand, state, "alarms", id)


def _open_note(hand: Hand, state: State, title: str) -> Moves[None]:
    key = next((key for key, note in state["notes"].items() if words(note["title"]) == words(title)), "")
    yield from hand.touch((yield from _row_of(hand, state, "notes", key)))


@recipe
def list_notes(hand: Hand, state: State) -> Moves[str]:
    return _list(hand, "notes", bool, len(state["notes"]))


@recipe
def read_note(hand: Hand, state: State, title: str) -> Moves[str]:
    yield from _open_note(hand, state, title)
    return " ".join((yield from hand.read(named("body"), 0)))


@recipe
def add_note(hand: Hand, state: State, title: str, text: str) -> Moves[None]:
    return _add(hand, "notes", "New note", "Save", title=title, text=text)


@recipe
def append_note(hand: Hand, state: State, title: str, text: str) -> Moves[None]:
    yield from _open_note(hand, state, title)
    yield from hand.submit("Add", text=text)


@recipe
def delete_note(hand: Hand, state: State, id: int) -> Moves[None]:
    return _delete(hand, state, "notes", id)


def _setting(hand: Hand, name: str) -> Moves[Element]:
    if name == "saver" and not hand.all(row(LABELS[name])):
        yield from hand.touch((yield from hand.seek("settings", row("Battery"))))
    return hand.one(row(LABELS[name])) if name == "saver" else (yield from hand.seek("settings", row(LABELS[name])))


def _flip(hand: Hand, find: Callable[[], Moves[Element]], on: bool) -> Moves[None]:
    """The row is sought again for each try, since the error's banner may have pushed it out of sight."""
    for _ in hand.tries():
        if (control := hand.switch_of((yield from find()))).checked == on:
            return
        yield from hand.touch(control)


@recipe
def get_setting(hand: Hand, state: State, name: str) -> Moves[str]:
    found = yield from _setting(hand, name)
    on = hand.switch_of(found).checked
    return found.labels[-1].rstrip("%") if on is None else "on" if on else "off"


@recipe
def get_battery(hand: Hand, state: State) -> Moves[str]:
    return (yield from hand.seek("settings", row("Battery"))).labels[-1]


@recipe
def switch(hand: Hand, state: State, name: str, on: bool) -> Moves[None]:
    return _flip(hand, lambda: _setting(hand, name), on)


def _set_level(hand: Hand, name: str, level: int) -> Moves[None]:
    yield from hand.touch((yield from _setting(hand, name)))
    yield from hand.submit("Save", level=level)


@recipe
def set_volume(hand: Hand, state: State, level: int) -> Moves[None]:
    return _set_level(hand, "volume", level)


@recipe
def set_brightness(hand: Hand, state: State, level: int) -> Moves[None]:
    return _set_level(hand, "brightness", level)


@recipe
def request_permission(hand: Hand, state: State, app: str) -> Moves[None]:
    if not (hand.all(button("Allow")) and mentions(hand.one(named("message")).text, app)):
        yield from hand.touch((yield from hand.seek("settings", row("Permissions"))))
        yield from hand.touch((yield from hand.reach(row(app.capitalize(), "Not allowed"))))
    yield from hand.submit("Allow")
