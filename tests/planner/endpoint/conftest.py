import pytest

from agentlab.episode import Context, Message, ToolSpec

DONE = ToolSpec("done", "Stop.", {})


@pytest.fixture(autouse=True)
def _always_private(private_endpoints):
    pass


@pytest.fixture
def ask():
    """One reply to one question, by default with one tool."""

    def once(policy, tools=(DONE,), seed=0, history=()):
        messages = (Message("system", ("Help.",)), Message("user", ("Go",)), *history)
        [reply] = policy.act([Context(object(), messages, tuple(tools), 20, seed)])
        return reply

    return once
