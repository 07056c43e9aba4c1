"""Every connection of these tests goes to a server that they started."""

import re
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


@pytest.fixture
def recipe():
    """The block of a page of the manual that holds these words."""

    def find(page, words):
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        return next(block for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if words in block)

    return find


@pytest.fixture
def run_recipes(recipe, capsys):
    """Runs such blocks, which must print what their comments say."""

    def run(page, *words):
        code = "\n".join(recipe(page, each) for each in words)
        exec(code, {})
        printed = [line for line in capsys.readouterr().out.splitlines() if not line.startswith("Evaluating")]
        assert printed == re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE) != []

    return run
