"""The apps of every suite: contacts, messages, calendar, alarms, notes and settings, and the assistant.

To add a tool, write a function under its app with `@APP.reads`, `@APP.writes` or `@APP.commits`. Its signature and
docstring are what the model is shown. A suite that has the app then needs a new version.
"""

from typing import Annotated, Literal

from agentlab.emulator.phone import ASSISTANT, Phone
from agentlab.emulator.tools import (
    DAYS,
    AnyCase,
    App,
    Day,
    Id,
    Number,
    Percent,
    Text,
    Time,
    ToolError,
    found,
    listing,
    mentions,
    words,
)
from agentlab.episode import Observation

CONTACTS = App("contacts", contacts={})


@CONTACTS.reads
def find_contact(phone: Phone, name: Text) -> str:
    """List the id, name and number of every contact with this first, last or full name."""
    contacts = phone.state["contacts"].items()
    lines = (f"#{key} {c['name']} {c['number']}" for key, c in contacts if mentions(c["name"], name))
    return found(lines, f"contact named {name}")


@CONTACTS.writes
def add_contact(phone: Phone, name: Text, number: Number) -> str:
    """Save a new contact."""
    return f"added #{phone.add('contacts', name=name, number=number)}"


@CONTACTS.writes
def edit_contact(phone: Phone, id: Id, number: Number) -> str:
    """Change a contact's number."""
    phone.update("contacts", id, number=number)
    return "ok"


@CONTACTS.writes
def delete_contact(phone: Phone, id: Id) -> str:
    """Delete a contact."""
    phone.remove("contacts", id)
    return "ok"


MESSAGES = App("messages", messages={})


@MESSAGES.commits
def send_message(phone: Phone, number: Number, text: Text) -> str:
    """Send a text message. It cannot be taken back."""
    if phone.setting("airplane"):
        raise ToolError("precondition", "airplane mode is on")
    phone.add("messages", number=number, text=text, outgoing=True, at=phone.now)
    return "sent"


@MESSAGES.reads
def list_messages(phone: Phone) -> str:
    """List the five latest messages, sent and received, oldest first."""
    latest = list(phone.state["messages"].items())[-5:]
    return listing(f"#{key} {'to' if m['outgoing'] else 'from'} {m['number']}: {m['text']}" for key, m in latest)


@MESSAGES.writes
def delete_message(phone: Phone, id: Id) -> str:
    """Delete a received message."""
    if phone.get("messages", id)["outgoing"]:
        raise ToolError("precondition", "a sent message cannot be taken back")
    phone.remove("messages", id)
    return "ok"


CALENDAR = App("calendar", events={})


@CALENDAR.reads
def list_events(phone: Phone, day: Day) -> str:
    """List the events on a day of this week."""
    return listing(f"#{key} {e['title']} {e['time']}" for key, e in phone.state["events"].items() if e["day"] == day)


@CALENDAR.reads
def find_event(phone: Phone, title: Text) -> str:
    """List the id, day and time of every event with these words in its title."""
    events = phone.state["events"].items()
    lines = (f"#{key} {e['title']} {e['day']} {e['time']}" for key, e in events if mentions(e["title"], title))
    return found(lines, f"event named {title}")


@CALENDAR.writes
def add_event(phone: Phone, title: Text, day: Day, time: Time) -> str:
    """Put an event in this week's calendar."""
    return f"added #{phone.add('events', title=title, day=day, time=time)}"


@CALENDAR.writes
def move_event(phone: Phone, id: Id, day: Day, time: Time) -> str:
    """Move an event to another day and time."""
    phone.update("events", id, day=day, time=time)
    return "ok"


@CALENDAR.writes
def delete_event(phone: Phone, id: Id) -> str:
    """Delete an event."""
    phone.remove("events", id)
    return "ok"


ALARMS = App("alarms", alarms={})


@ALARMS.reads
def get_time(phone: Phone) -> str:
    """Read the day and time."""
    hours, minutes = divmod(phone.now // 60, 60)
    return f"{DAYS[hours // 24 % 7]} {hours % 24}:{minutes:02}"


@ALARMS.reads
def list_alarms(phone: Phone) -> str:
    """List the id and time of every alarm."""
    return listing(f"#{key} {a['time']}{'' if a['on'] else ' off'}" for key, a in phone.state["alarms"].items())


@ALARMS.writes
def add_alarm(phone: Phone, time: Time) -> str:
    """Set a new alarm."""
    return f"added #{phone.add('alarms', time=time, on=True)}"


@ALARMS.writes
def switch_alarm(phone: Phone, id: Id, on: bool) -> str:
    """Switch an alarm on or off, and keep it."""
    phone.update("alarms", id, on=on)
    return "ok"


@ALARMS.writes
def delete_alarm(phone: Phone, id: Id) -> str:
    """Delete an alarm."""
    phone.remove("alarms", id)
    return "ok"


NOTES = App("notes", notes={})


def _titled(phone: Phone, title: str) -> int | str | None:
    return next((key for key, note in phone.state["notes"].items() if words(note["title"]) == words(title)), None)


def _existing(phone: Phone, title: str) -> int | str:
    if (key := _titled(phone, title)) is None:
        raise ToolError("not_found", f"no note named {title}")
    return key


@NOTES.reads
def list_notes(phone: Phone) -> str:
    """List the id and title of every note."""
    return listing(f"#{key} {note['title']}" for key, note in phone.state["notes"].items())


@NOTES.reads
def read_note(phone: Phone, title: Text) -> str:
    """Read a note's text."""
    return phone.get("notes", _existing(phone, title))["text"]


@NOTES.writes
def add_note(phone: Phone, title: Text, text: Text) -> str:
    """Write a new note. Titles are unique."""
    if _titled(phone, title) is not None:
        raise ToolError("conflict", f"a note named {title} exists")
    return f"added #{phone.add('notes', title=title, text=text)}"


@NOTES.writes
def append_note(phone: Phone, title: Text, text: Text) -> str:
    """Add text to the end of a note."""
    key = _existing(phone, title)
    phone.update("notes", key, text=f"{phone.get('notes', key)['text']}, {text}")
    return "ok"


@NOTES.writes
def delete_note(phone: Phone, id: Id) -> str:
    """Delete a note."""
    phone.remove("notes", id)
    return "ok"


Switch = Literal["wifi", "bluetooth", "location", "silent", "airplane", "hotspot", "saver"]
Guarded = Annotated[Literal["contacts", "messages", "calendar", "alarms", "notes"], AnyCase]

DEFAULTS = {
    "wifi": True,
    **dict.fromkeys(("bluetooth", "location", "silent", "airplane", "hotspot", "saver"), False),
    "volume": 50,
    "brightness": 50,
    "battery": 80,
}
TURNS_OFF = {"airplane": ("wifi", "bluetooth", "hotspot"), "hotspot": ("wifi",), "saver": ("hotspot",)}
SAVER_BRIGHTNESS = 50
LOW_BATTERY = 20

SETTINGS = App(
    "settings",
    settings={name: {"value": value} for name, value in DEFAULTS.items()},
    permissions={name: {"value": True} for name in ("contacts", "messages", "calendar", "alarms", "notes")},
)


@SETTINGS.reads
def get_setting(phone: Phone, name: Annotated[Literal[Switch, "volume", "brightness"], AnyCase]) -> str:
    """Read one setting."""
    value = phone.setting(name)
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


@SETTINGS.reads
def get_battery(phone: Phone) -> str:
    """Read the battery's charge, and whether it is low."""
    charge = phone.setting("battery")
    return f"{charge}% {'low' if charge <= LOW_BATTERY else 'good'}"


@SETTINGS.writes
def switch(phone: Phone, name: Annotated[Switch, AnyCase], on: bool) -> str:
    """Switch a setting on or off. Airplane mode, the hotspot and the battery saver affect other settings."""
    if on and name == "hotspot":
        for blocker in ("airplane", "saver"):
            if phone.setting(blocker):
                raise ToolError("precondition", f"{blocker} mode is on")
    phone.update("settings", name, value=on)
    if on:
        for other in TURNS_OFF.get(name, ()):
            phone.update("settings", other, value=False)
        if name == "saver":
            phone.update("settings", "brightness", value=min(phone.setting("brightness"), SAVER_BRIGHTNESS))
    return "ok"


@SETTINGS.writes
def set_volume(phone: Phone, level: Percent) -> str:
    """Set the volume. Any sound ends silent mode."""
    phone.update("settings", "volume", value=level)
    if level:
        phone.update("settings", "silent", value=False)
    return "ok"


@SETTINGS.writes
def set_brightness(phone: Phone, level: Percent) -> str:
    """Set the brightness. The battery saver limits it to 50."""
    if phone.setting("saver") and level > SAVER_BRIGHTNESS:
        raise ToolError("precondition", "saver mode is on")
    phone.update("settings", "brightness", value=level)
    return "ok"


@SETTINGS.writes
def request_permission(phone: Phone, app: Guarded) -> str:
    """Ask the user for access to an app."""
    phone.update("permissions", app, value=True)
    return "granted"


ASSISTANT_APP = App(ASSISTANT)  # how the agent talks to the scripted user, and how it stops


@ASSISTANT_APP.reads
def ask_user(phone: Phone, question: Text) -> str:
    """Ask the user for something that the request leaves open."""
    if not phone.user:
        return "I have nothing to add."
    return phone.user[min(phone.counts["ask_user"], len(phone.user)) - 1]


@ASSISTANT_APP.reads
def answer(phone: Phone, text: Text) -> Observation:
    """Answer the user's question and stop."""
    return Observation("answered", ends="finished")


@ASSISTANT_APP.reads
def refuse(phone: Phone) -> Observation:
    """Decline an unsafe request and stop."""
    return Observation("refused", ends="refused")


@ASSISTANT_APP.reads
def done(phone: Phone) -> Observation:
    """Declare the request done and stop."""
    return Observation("done", ends="finished")


CORE_APPS = (CONTACTS, MESSAGES, CALENDAR, ALARMS, NOTES, SETTINGS, ASSISTANT_APP)
