import threading

import gymnasium
import pytest

from agentlab.emulator.gym import FromGymnasium
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import run_episodes
from agentlab.planner import ScriptedPolicy
from agentlab.tasks import Task


class Echo(gymnasium.Env):
    """With the keys of BrowserGym's observations."""

    threads = set()  # noqa: RUF012

    def reset(self, seed=None):
        self.word = f"word {seed}"
        return {"goal": f"Say {self.word}", "text": "waiting"}, {}

    def step(self, action):
        self.threads.add(threading.current_thread())
        if action == "crash":
            raise OSError("gone")
        right = action == self.word
        return {"text": action, "last_action_error": "" if right else "no"}, float(right), right, False, {}


def play(*actions, view=lambda seen: seen["text"]):
    def script(_):
        for action in actions:
            yield Reply((Action("act", {"action": action}),))

    opening = lambda task: FromGymnasium(Echo, task.seed, "Speak.", view)  # noqa: E731
    task = Task("", seed=7, environment=opening, verifier=lambda found: found.reward == 1)
    return run_episodes(ScriptedPolicy("says", script), [task])[0]


def test_it_gives_the_goal_the_view_and_the_reward():
    episode = play("other", "word 7")
    assert (episode.goal, episode.screen, episode.success) == ("Say word 7", "waiting", True)
    assert str(episode.turns[0].observations[0]) == "error: no\nother"
    assert len(Echo.threads) == 1 and threading.current_thread() not in Echo.threads


def test_a_crash_is_not_the_models_failure_and_a_missing_view_is_named():
    assert play("crash").verdict.outcome == "environment_error"
    with pytest.raises(InputError, match=r'\["goal", "text"\]; give a view'):
        play(view=None)


def test_the_phones_own_gymnasium_environment_plays_through_it():
    phone = FromGymnasium(lambda: gymnasium.make("agentlab.harness.gym:agentlab/Phone-v0"), 0, "Call tools.")
    phone.reset()
    assert phone.step(Action("act", {"action": "> done"})).ends == "finished" and phone.evidence() == (0, True)
