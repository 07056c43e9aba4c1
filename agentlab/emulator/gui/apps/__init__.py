"""The screens of the built-in apps, one app to a file."""

from typing import NamedTuple

from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.gui.apps import alarms, calendar, contacts, messages, notes, settings
from agentlab.emulator.gui.parts import View
from agentlab.emulator.phone import Phone


class Screens(NamedTuple):
    package: str
    first: View


SCREENS = {
    "contacts": Screens("com.android.contacts", contacts.everyone),
    "messages": Screens("com.android.messaging", messages.conversations),
    "calendar": Screens("com.android.calendar", calendar.week),
    "alarms": Screens("com.android.deskclock", alarms.alarms),
    "notes": Screens("com.android.notes", notes.notes),
    "settings": Screens("com.android.settings", settings.settings),
}


def screens_of(phone: Phone) -> dict[str, Screens]:
    """An app that only shares the name of a built-in one has other records, and so does not get its screens."""
    return {
        app.name: SCREENS[app.name]
        for app in CORE_APPS
        if app.name in SCREENS and all(phone.registry.get(name) == tool for name, tool in app.tools.items())
    }
