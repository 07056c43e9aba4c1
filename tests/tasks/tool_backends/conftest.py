"""Every connection of these tests goes to a server that they started."""

import sys
from pathlib import Path

import pytest

from agentlab.episode import Reply


class Canned:
    """Gives these replies in turn, and then the last again. A reply may be a function of the question."""

    name = "canned"

    def __init__(self, *replies):
        self.replies, self.questions, self.held = replies, [], set()

    def act(self, contexts):
        return [self._reply(context) for context in contexts]

    def _reply(self, context):
        reply = self.replies[min(len(self.questions), len(self.replies) - 1)]
        self.questions.append(question := context.messages[1].parts[0])
        self.held.add(context.handle)
        reply = reply(question) if callable(reply) else reply
        return Reply(text=reply) if isinstance(reply, str) else reply

    def release(self, handle):
        self.held.discard(handle)


@pytest.fixture
def canned():
    return Canned


@pytest.fixture
def server_command():
    return [sys.executable, "-S", Path(__file__).with_name("faulty_server.py")]
