import importlib
import json
import sys
from dataclasses import asdict

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from agentlab.emulator import App
from agentlab.emulator.pool import DevicePool
from agentlab.episode import Action, Cost, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.gym import PhoneEnv
from agentlab.planner import oracle
from agentlab.tasks import Task


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("harness", [None, Harness.for_screens(screenshots="plain")])
def test_it_passes_the_checker_without_a_warning(harness):
    check_env(gymnasium.make("agentlab/Phone-v0", harness=harness).unwrapped)


def test_it_plays_the_same_episodes_as_the_loop(core_suite):
    env, tasks = PhoneEnv(), core_suite.tasks("dev", 20)
    for task, expected in zip(tasks, run_episodes(oracle(), tasks), strict=True):
        goal, info = env.reset(options={"task": task})
        assert (goal, json.loads(info["tools"])) == (task.goal, [asdict(tool) for tool in expected.tools])
        steps = [env.step(turn.reply) for turn in expected.turns]
        assert [step[0] for step in steps] == [str(turn.observations[0]) for turn in expected.turns]
        assert [step[1:4] for step in steps] == [(0, False, False)] * (len(steps) - 1) + [(1, True, False)]
        assert (env.episode().turns, env.episode().verdict) == (expected.turns, expected.verdict)


@pytest.mark.parametrize(
    "action",
    [
        "Let me see. > add_note 早 | 🍵",
        '{"name": "add_note", "arguments": {"title": "早", "text": "🍵"}}',
        json.dumps({"name": "add_note", "arguments": json.dumps({"title": "早", "text": "🍵"})}),
        Action("add_note", {"title": "早", "text": "🍵"}),
    ],
)
def test_the_forms_of_an_action(core_suite, action):
    env = PhoneEnv()
    env.reset(options={"task": Task("Go", core_suite.apps)})
    env.step(action)
    observation, *_ = env.step("> list_notes")
    assert "早" in observation
    assert observation in env.observation_space


@pytest.mark.parametrize(
    "action", ["", "hello", '{"name": 1}', '{"arguments": {}}', '{"a":' * 9999, "> done" * 20_000], ids=lambda a: a[:12]
)
def test_text_without_a_call_is_malformed_and_twice_truncates(action):
    env = PhoneEnv()
    env.reset(seed=0)
    assert env.step(action)[2:] == (False, False, {"error": "malformed"})
    *_, terminated, truncated, info = env.step(action)
    assert (terminated, truncated, info["stop"]) == (False, True, "malformed")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step("> done")


def test_a_reply_counts_against_the_token_budget():
    env = PhoneEnv()
    env.reset(seed=0)
    assert env.step(Reply((Action("get_time"),), cost=Cost(0, 999)))[-1]["stop"] == "token_budget"


def test_seeds_draw_trained_templates_of_the_split(core_suite):
    env = PhoneEnv(split="test")
    drawn = [env.reset(seed=seed) for seed in range(30)]
    tasks = [core_suite.from_seed(info["template"], info["task_seed"]) for _, info in drawn]
    assert [task.goal for task in tasks] == [goal for goal, _ in drawn]
    assert {(task.split, task.held_out) for task in tasks} == {("test", False)}
    assert len({task.template for task in tasks}) > 10


def test_a_device_is_given_back_and_its_failure_truncates(tmp_path):
    pool = DevicePool(["a"], lambda target, task: task.phone(), locks=tmp_path)
    env = PhoneEnv(environment=pool)
    env.reset(), env.reset(), env.close()
    assert [(health.state, health.leases) for health in pool.health()] == [("idle", 2)]

    def dead(task):
        raise EnvironmentFailure("unplugged")

    env = PhoneEnv(environment=dead)
    env.reset()
    _, reward, terminated, truncated, info = env.step("> done")
    assert (reward, terminated, truncated, info["outcome"]) == (0, False, True, "environment_error")


def test_a_vector_of_phones_resets_by_itself():
    envs = gymnasium.make_vec("agentlab/Phone-v0", 2, wrappers=[gymnasium.wrappers.RecordEpisodeStatistics])
    envs.reset(seed=0)
    assert envs.step(["> done", "> get_time"])[2].tolist() == [True, False]
    assert envs.step(["", "> done"])[2].tolist() == [False, True]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: PhoneEnv(split="tset"), "did you mean 'test'"),
        (lambda: PhoneEnv(App("app")), "not App"),
        (lambda: PhoneEnv().reset(options={"templat": "set_alarm"}), "did you mean 'template'"),
        (lambda: PhoneEnv().reset(options={"task": "set_alarm"}), "must be a Task"),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(InputError, match=message):
        use()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "agentlab.harness.gym")
    with pytest.raises(InputError, match=r"agentlab-mobile\[gym\]"):
        importlib.import_module("agentlab.harness.gym")
