"""The pages of the built-in apps, and those of the system: the launcher, the recent apps, the shade and pop-ups.

A view is a function from the phone and the page to the parts of `parts.py`. Its name, as in `contacts.new`, names its
screen in the flywheel's paths. Every tool that writes can be reached by touch, and `agentlab.tasks.recipes` says how.
Stored episodes replay only while their text views stay the same.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentlab.emulator.apps.core import CORE_APPS, LOW_BATTERY, MESSAGES, get_time
from agentlab.emulator.gui.layout import COLUMNS, ICONS_A_LINE, MAX_LINES, Status, wrap
from agentlab.emulator.gui.parts import (
    Ask,
    Bubble,
    Buttons,
    Call,
    Choice,
    Close,
    Command,
    Dialog,
    Field,
    Focus,
    Go,
    Heading,
    Icons,
    Launch,
    Page,
    Part,
    Row,
    Sheet,
    Slider,
    Text,
    View,
)
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import DAYS
from agentlab.episode import Record

NUMBER = Field("number", "Phone number")
MESSAGE = Field("text", "Message")
YOU = "You: "
WHEN = (Field("time", "Time, such as 7:30"), Choice("day", DAYS))
PERMISSION_CONTROLLER = "com.android.permissioncontroller"
LABELS = {
    "wifi": "Wi-Fi",
    "bluetooth": "Bluetooth",
    "airplane": "Airplane mode",
    "hotspot": "Hotspot",
    "silent": "Silent mode",
    "location": "Location",
    "saver": "Battery saver",
    "volume": "Volume",
    "brightness": "Brightness",
}
TILES = (("wifi", "bluetooth"), ("airplane", "silent"), ("location", "saver"))
SYMBOLS = {"location": "◎", "airplane": "✈", "wifi": "▼"}
NOTIFICATIONS = 3
# Each has a title, a message and its buttons. The first button is the way out, and none changes the phone.
POPUPS = (
    ("Enjoying {app}?", "Tell us what you think. It only takes a minute.", ("Not now", "Rate")),
    ("What's new", "{app} has a fresh look and starts faster.", ("Got it",)),
    ("Update available", "A new version of {app} is ready.", ("Later", "Update")),
)


def _form(title: str, tool: str, parts: Sequence[Part], /, button: str = "Save", **fixed: Any) -> Sheet:
    """A page whose fields are a tool's arguments. It checks nothing itself."""
    names = tuple(part.name for part in parts if isinstance(part, Field | Choice))
    return Sheet(title, parts, Command(button, Call(tool, fixed, names, leaves=True)))


def _deletion(what: str, name: str, tool: str, key: int | str) -> Dialog:
    commands = (Command("Cancel", Close()), Command("Delete", Call(tool, {"id": key})))
    return Dialog(f"Delete this {what}?", name, commands)


def _or_else(parts: Sequence[Part], nothing: str) -> Sequence[Part]:
    return parts or [Text(nothing, "quiet")]


def permitted(phone: Phone, app: str) -> bool:
    return bool(phone.state.get("permissions", {}).get(app, {"value": True})["value"])


class Contacts:
    def everyone(self, phone: Phone, page: Page) -> Sheet:
        query = page.fields.get("search", "").strip().casefold()
        rows = [
            Row(c["name"], str(c["number"]), Go(self.contact, key), Ask(self.delete, key), icon=c["name"][:1].upper())
            for key, c in sorted(phone.state["contacts"].items(), key=lambda item: item[1]["name"].casefold())
            if query in f"{c['name']} {c['number']}".casefold()
        ]
        parts = [Field("search", "Search contacts"), *_or_else(rows, "No contacts")]
        return Sheet("Contacts", parts, floating=Command("New contact", Go(self.new)))

    def contact(self, phone: Phone, page: Page) -> Sheet:
        record = phone.get("contacts", page.key)
        number = str(record["number"])
        commands = [
            Command("Edit", Go(self.edit, page.key, {"number": number})),
            Command("Delete", Ask(self.delete, page.key)),
        ]
        if phone.registry.get("send_message") == MESSAGES.tools["send_message"]:
            commands.insert(0, Command("Message", Go(_MESSAGES.thread, number, app="messages")))
        return Sheet("Contact", [Row(record["name"], number, icon=record["name"][:1].upper()), Buttons(commands)])

    def new(self, phone: Phone, page: Page) -> Sheet:
        return _form("New contact", "add_contact", [Field("name", "Name"), NUMBER])

    def edit(self, phone: Phone, page: Page) -> Sheet:
        name = phone.get("contacts", page.key)["name"]
        return _form("Edit contact", "edit_contact", [Row(name), NUMBER], id=page.key)

    def delete(self, phone: Phone, key: int) -> Dialog:
        return _deletion("contact", phone.get("contacts", key)["name"], "delete_contact", key)


class Messages:
    def conversations(self, phone: Phone, page: Page) -> Sheet:
        latest: dict[str, Record] = {}
        for message in reversed(phone.state["messages"].values()):
            latest.setdefault(str(message["number"]), message)
        rows = [_preview(phone, message) for message in latest.values()]
        return Sheet("Messages", _or_else(rows, "No messages"), floating=Command("New message", Go(self.new)))

    def thread(self, phone: Phone, page: Page) -> Sheet:
        bubbles = [
            Bubble(m["text"], m["outgoing"], Ask(self.delete, key))
            for key, m in phone.state["messages"].items()
            if str(m["number"]) == page.key
        ]
        send = Command("Send", Call("send_message", {"number": page.key}, ("text",)))
        parts = _or_else(bubbles, "No messages")
        return Sheet(_sender(phone, page.key), parts, composer=(MESSAGE, send), from_end=True)

    def new(self, phone: Phone, page: Page) -> Sheet:
        return _form("New message", "send_message", [Field("number", "To (phone number)"), MESSAGE], button="Send")

    def delete(self, phone: Phone, key: int) -> Dialog:
        return _deletion("message", phone.get("messages", key)["text"], "delete_message", key)


def _sender(phone: Phone, number: str) -> str:
    contacts = phone.state.get("contacts", {}).values() if permitted(phone, "contacts") else ()
    name = next((c.get("name") for c in contacts if str(c.get("number")) == number), None)
    return f"{name} ({number})" if name else number


def _preview(phone: Phone, message: Record, icon: str = "") -> Row:
    number = str(message["number"])
    title, text = _sender(phone, number), YOU * message["outgoing"] + message["text"]
    icon = icon or (title[0] if title != number else "#")
    return Row(title, text, Go(_MESSAGES.thread, number, app="messages"), icon=icon)


class Calendar:
    def week(self, phone: Phone, page: Page) -> Sheet:
        rows: dict[str, list[Row]] = {day: [] for day in DAYS}
        for key, e in sorted(phone.state["events"].items(), key=lambda item: item[1]["time"].zfill(5)):
            when = f"{e['day']} {e['time']}"
            row = Row(e["title"], when, Go(self.event, key), Ask(self.delete, key), icon="calendar")
            rows.setdefault(e["day"], []).append(row)
        parts: list[Part] = []
        for day, events in rows.items():
            parts += [Heading(day), *_or_else(events, "No events")]
        return Sheet("Calendar", parts, floating=Command("New event", Go(self.new)))

    def event(self, phone: Phone, page: Page) -> Sheet:
        e = phone.get("events", page.key)
        moving = Command("Move", Go(self.move, page.key, {"day": e["day"], "time": e["time"]}))
        about = Row(e["title"], f"{e['day']} {e['time']}", icon="calendar")
        return Sheet("Event", [about, Buttons([moving, Command("Delete", Ask(self.delete, page.key))])])

    def new(self, phone: Phone, page: Page) -> Sheet:
        return _form("New event", "add_event", [Field("title", "Title"), *WHEN])

    def move(self, phone: Phone, page: Page) -> Sheet:
        return _form("Move event", "move_event", [Row(phone.get("events", page.key)["title"]), *WHEN], id=page.key)

    def delete(self, phone: Phone, key: int) -> Dialog:
        e = phone.get("events", key)
        return _deletion("event", f"{e['title']}, {e['day']} {e['time']}", "delete_event", key)


class Alarms:
    def alarms(self, phone: Phone, page: Page) -> Sheet:
        rows = []
        for key, alarm in sorted(phone.state["alarms"].items(), key=lambda item: item[1]["time"].zfill(5)):
            ask, flip = Ask(self.delete, key), Call("switch_alarm", {"id": key, "on": not alarm["on"]})
            rows.append(Row(alarm["time"], "", ask, ask, "alarms", bool(alarm["on"]), flip))
        parts = [Heading(f"It is {get_time(phone)}"), *_or_else(rows, "No alarms")]
        return Sheet("Alarms", parts, floating=Command("New alarm", Go(self.new)))

    def new(self, phone: Phone, page: Page) -> Sheet:
        return _form("New alarm", "add_alarm", [Field("time", "Time, such as 7:30")])

    def delete(self, phone: Phone, key: int) -> Dialog:
        return _deletion("alarm", phone.get("alarms", key)["time"], "delete_alarm", key)


class Notes:
    def notes(self, phone: Phone, page: Page) -> Sheet:
        rows = [
            Row(record["title"], "", Go(self.note, key), Ask(self.delete, key), icon="notes")
            for key, record in phone.state["notes"].items()
        ]
        return Sheet("Notes", _or_else(rows, "No notes"), floating=Command("New note", Go(self.new)))

    def note(self, phone: Phone, page: Page) -> Sheet:
        record = phone.get("notes", page.key)
        lines = wrap(record["text"], COLUMNS, len(record["text"]) + 1)
        pieces = lines if len(lines) > MAX_LINES else [record["text"]]  # a long note scrolls by the line
        add = Command("Add", Call("append_note", {"title": record["title"]}, ("text",)))
        return Sheet(
            record["title"],
            [Text(piece, double=Focus("text")) for piece in pieces],
            Command("Delete", Ask(self.delete, page.key)),
            composer=(Field("text", "Add to this note"), add),
        )

    def new(self, phone: Phone, page: Page) -> Sheet:
        return _form("New note", "add_note", [Field("title", "Title"), Field("text", "Text")])

    def delete(self, phone: Phone, key: int) -> Dialog:
        return _deletion("note", phone.get("notes", key)["title"], "delete_note", key)


class Settings:
    def settings(self, phone: Phone, page: Page) -> Sheet:
        parts = [
            Heading("Connections"),
            *(_toggle(phone, name) for name in ("wifi", "bluetooth", "airplane", "hotspot")),
            Heading("Sound and display"),
            _toggle(phone, "silent"),
            *_level(phone, "volume"),
            *_level(phone, "brightness"),
            Heading("Power"),
            Row("Battery", _charge(phone), Go(self.battery)),
            Heading("Privacy"),
            _toggle(phone, "location"),
            Row("Permissions", "Access to each app", Go(self.permissions)),
        ]
        return Sheet("Settings", parts)

    def level(self, phone: Phone, page: Page) -> Sheet:
        return _form(LABELS[page.key], f"set_{page.key}", [Field("level", "Level, 0 to 100")])

    def battery(self, phone: Phone, page: Page) -> Sheet:
        return Sheet("Battery", [Text(_charge(phone), "large"), _toggle(phone, "saver")])

    def permissions(self, phone: Phone, page: Page) -> Sheet:
        """No tool takes a permission away, so no screen does."""
        rows = [
            Row(str(app).capitalize(), "Allowed", icon=str(app))
            if record["value"]
            else Row(str(app).capitalize(), "Not allowed", Ask(permission, app), icon=str(app))
            for app, record in phone.state["permissions"].items()
        ]
        return Sheet("Permissions", rows)


def _flip(phone: Phone, name: str) -> Call:
    return Call("switch", {"name": name, "on": not phone.setting(name)})


def _slider(phone: Phone, name: str) -> Slider:
    return Slider(f"{LABELS[name]} slider", phone.setting(name), f"set_{name}")


def _toggle(phone: Phone, name: str) -> Row:
    return Row(LABELS[name], tap=_flip(phone, name), on=bool(phone.setting(name)))


def _level(phone: Phone, name: str) -> list[Part]:
    """The row leads to a form, since an agent that sees no pixels cannot aim at a slider."""
    now = str(phone.setting(name))
    return [Row(LABELS[name], f"{now}%", Go(_SETTINGS.level, name, {"level": now})), _slider(phone, name)]


def _charge(phone: Phone) -> str:
    charge = phone.setting("battery")
    return f"{charge}%, {'low' if charge <= LOW_BATTERY else 'good'}"


def permission(phone: Phone, app: str) -> Dialog:
    commands = (Command("Deny", Close()), Command("Allow", Call("request_permission", {"app": app})))
    return Dialog("Allow access?", f"Allow the assistant to use {app.capitalize()}?", commands, PERMISSION_CONTROLLER)


class Screens(NamedTuple):
    package: str
    first: View


_MESSAGES, _SETTINGS = Messages(), Settings()  # other pages lead to theirs
SCREENS = {
    "contacts": Screens("com.android.contacts", Contacts().everyone),
    "messages": Screens("com.android.messaging", _MESSAGES.conversations),
    "calendar": Screens("com.android.calendar", Calendar().week),
    "alarms": Screens("com.android.deskclock", Alarms().alarms),
    "notes": Screens("com.android.notes", Notes().notes),
    "settings": Screens("com.android.settings", _SETTINGS.settings),
}


def screens_of(phone: Phone) -> dict[str, Screens]:
    """An app that only shares the name of a built-in one has other records, and so does not get its screens."""
    return {
        app.name: SCREENS[app.name]
        for app in CORE_APPS
        if app.name in SCREENS and all(phone.registry.get(name) == tool for name, tool in app.tools.items())
    }


# The screens that belong to no app.


def status(phone: Phone) -> Status:
    symbols = " ".join([symbol for name, symbol in SYMBOLS.items() if phone.setting(name)])
    charge = phone.setting("battery")
    return get_time(phone).split()[1], charge if isinstance(charge, int) else None, symbols


def launcher(phone: Phone, page: Page) -> Sheet:
    """`page.key` holds the apps."""
    icons = [Icons(page.key[start : start + ICONS_A_LINE]) for start in range(0, len(page.key), ICONS_A_LINE)]
    return Sheet("", [Text(get_time(phone), "date"), *icons], backdrop="wallpaper")


def recents(phone: Phone, page: Page) -> Sheet:
    """`page.key` holds the apps."""
    rows = [Row(app.capitalize(), tap=Launch(app, resume=True), icon=app) for app in page.key]
    return Sheet("Recent apps", _or_else(rows, "No recent apps"))


def shade(phone: Phone, page: Page) -> Sheet:
    """`page.key` holds the apps that have screens."""
    parts: list[Part] = [Heading(get_time(phone))]
    if "settings" in page.key:
        for names in TILES:
            tiles = [Command(LABELS[n], _flip(phone, n), bool(phone.setting(n))) for n in names]
            parts.append(Buttons(tiles))
        parts.append(_slider(phone, "brightness"))
    readable = "messages" in page.key and permitted(phone, "messages")
    received = [m for m in phone.state["messages"].values() if not m["outgoing"]] if readable else []
    rows = [_preview(phone, message, "messages") for message in reversed(received[-NOTIFICATIONS:])]
    return Sheet("", [*parts, Heading("Notifications"), *_or_else(rows, "No notifications")], backdrop="shade")


def without_screens(phone: Phone, page: Page) -> Sheet:
    return Sheet(page.app.capitalize(), [Text("This app has no screens. It works through its tools.", "quiet")])


def without_permission(page: Page) -> Sheet:
    asking = Buttons([Command("Ask for access", Ask(permission, page.app))])
    return Sheet(page.app.capitalize(), [Text(f"No permission for {page.app}.", "quiet"), asking])


def without_record(page: Page) -> Sheet:
    return Sheet(page.app.capitalize(), [Text("This no longer exists.", "quiet")])


def draw_popup(seed: int, earlier_pages: int, rate: float, app: str) -> Ask | None:
    """A function of how many pages were opened before, so that typing, scrolling and looking cannot move one."""
    digest = hashlib.blake2b(f"{seed}/pop-up/{earlier_pages}".encode(), digest_size=8).digest()
    number = int.from_bytes(digest)
    return Ask(_popup, (number % len(POPUPS), app)) if number / 2**64 < rate else None


def _popup(phone: Phone, key: tuple[int, str]) -> Dialog:
    (title, message, labels), app = POPUPS[key[0]], key[1].capitalize()
    return Dialog(title.format(app=app), message.format(app=app), [Command(label, Close()) for label in labels])
