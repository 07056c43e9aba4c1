"""The built-in apps, one to a file."""

from agentlab.emulator.apps import alarms, assistant, calendar, contacts, messages, notes, settings
from agentlab.emulator.apps.everyday import EVERYDAY_APPS

ASSISTANT_APP = assistant.app
CORE_APPS = (contacts.app, messages.app, calendar.app, alarms.app, notes.app, settings.app, assistant.app)
FULL_APPS = (*CORE_APPS[:-1], *EVERYDAY_APPS, assistant.app)
