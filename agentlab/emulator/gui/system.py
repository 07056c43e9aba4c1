"""The screens that belong to no app: the launcher, the recent apps, the notification shade, and pop-ups."""

import hashlib

from agentlab.emulator.apps.alarms import get_time
from agentlab.emulator.gui.apps import messages, settings
from agentlab.emulator.gui.layout import Status
from agentlab.emulator.gui.parts import (
    Ask,
    Buttons,
    Close,
    Command,
    Dialog,
    Heading,
    Icons,
    Launch,
    Page,
    Part,
    Row,
    Sheet,
    Text,
    or_else,
    permitted,
)
from agentlab.emulator.gui.placing import ICONS_A_LINE
from agentlab.emulator.phone import Phone

TILES = (("wifi", "bluetooth"), ("airplane", "silent"), ("location", "saver"))
SYMBOLS = {"location": "◎", "airplane": "✈", "wifi": "▼"}
NOTIFICATIONS = 3
# Each has a title, a message and its buttons. The first button is the way out, and none changes the phone.
POPUPS = (
    ("Enjoying {app}?", "Tell us what you think. It only takes a minute.", ("Not now", "Rate")),
    ("What's new", "{app} has a fresh look and starts faster.", ("Got it",)),
    ("Update available", "A new version of {app} is ready.", ("Later", "Update")),
)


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
    return Sheet("Recent apps", or_else(rows, "No recent apps"))


def shade(phone: Phone, page: Page) -> Sheet:
    """`page.key` holds the apps that have screens."""
    parts: list[Part] = [Heading(get_time(phone))]
    if "settings" in page.key:
        for names in TILES:
            tiles = [Command(settings.LABELS[n], settings.flip(phone, n), bool(phone.setting(n))) for n in names]
            parts.append(Buttons(tiles))
        parts.append(settings.slider(phone, "brightness"))
    readable = "messages" in page.key and permitted(phone, "messages")
    received = [m for m in phone.state["messages"].values() if not m["outgoing"]] if readable else []
    rows = [messages.preview(phone, message, "messages") for message in reversed(received[-NOTIFICATIONS:])]
    return Sheet("", [*parts, Heading("Notifications"), *or_else(rows, "No notifications")], backdrop="shade")


def without_screens(phone: Phone, page: Page) -> Sheet:
    return Sheet(page.app.capitalize(), [Text("This app has no screens. It works through its tools.", "quiet")])


def without_permission(page: Page) -> Sheet:
    asking = Buttons([Command("Ask for access", Ask(settings.permission, page.app))])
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
