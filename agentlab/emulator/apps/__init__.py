"""The built-in apps, one to a file."""

from agentlab.emulator.apps import alarms, assistant, calendar, contacts, messages, notes, settings

ASSISTANT_APP = assistant.app
CORE_APPS = (contacts.app, messages.app, calendar.app, alarms.app, notes.app, settings.app, assistant.app)
