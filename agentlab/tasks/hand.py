# forwarder
from agentlab.tasks.navigation import T, Moves, Match, BUSY, WAYS_OUT, Blocked, named, button, row, Hand  # noqa
