import pytest

from agentlab.emulator import CORE_APPS, Phone
from agentlab.episode import Action, Reply
from agentlab.planner import ScriptedPolicy


@pytest.fixture
def phone():
    state = {
        "contacts": {1: {"name": "Ben Hall", "number": "5551"}},
        "events": {1: {"title": "yoga", "day": "Wednesday", "time": "10:00"}},
    }
    return Phone(CORE_APPS, state, now=9 * 3600)


@pytest.fixture
def saying():
    """A policy that gives these replies in every episode. A pair is a call, and its `contexts` are kept."""

    def make(*replies):
        def script(context):
            policy.contexts.append(context)
            for reply in replies:
                yield reply if isinstance(reply, Reply) else Reply((Action(*reply),))

        policy = ScriptedPolicy("scripted", script)
        policy.contexts = []
        return policy

    return make
