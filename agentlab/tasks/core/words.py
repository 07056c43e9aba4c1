# forwarder
from agentlab.tasks.core.world import EVENTS, FIRST_NAMES, ITEMS, MESSAGES, NOTE_TITLES, NUMBERS, TIMES  # noqa
