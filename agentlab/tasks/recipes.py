"""How each tool of the built-in apps is done on the screen.

A recipe has its tool's name and arguments. In place of the phone it takes the hand, and the state that the solution
should have reached, from which it learns the labels of a record with a given id. A read returns what it saw.
"""

from collections.abc import Callable
from typing import Any

from agentlab.emulator.gui.apps.settings import LABELS
from agentlab.emulator.screen.view import Element
from agentlab.emulator.values import mentions, words
from agentlab.episode import State
from agentlab.tasks.hand import Blocked, Hand, Moves, button, named, row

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
