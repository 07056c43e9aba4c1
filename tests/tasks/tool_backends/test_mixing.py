import sys
from types import SimpleNamespace

import pytest

from agentlab.emulator import CORE_APPS
from agentlab.emulator.pool import DevicePool
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.experiments import Run
from agentlab.experiments.audit import audit_suite
from agentlab.experiments.config import resolve
from agentlab.harness import Harness, replay, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import (
    DONE,
    Check,
    Scenario,
    Simulator,
    Suite,
    Task,
    added,
    gui_oracle,
    load_suite,
    mcp_app,
    schema_app,
    step,
)
from agentlab.tasks.backends import OwnBackends
from agentlab.training import mark_errors
from agentlab.training.preflight import check_setup
from agentlab.viz.trace import trace

SHARE = {"name": "share", "arguments": {"file": {"type": "int"}}, "returns": {"type": "str"}}


@pytest.fixture
def pool(tmp_path):
    return DevicePool(["only one"], lambda target, task: task.phone(), cooldown=0, locks=tmp_path)


@pytest.fixture
def mixed(canned, server_command, pool):
    """Its simulator breaks the schema for every file from 500 on."""
    policy = canned(lambda question: '"link"' if int(question.split('"file": ')[-1].split("}")[0]) < 500 else "7")
    apps = [*CORE_APPS, schema_app("cloud", [SHARE], simulator=policy), mcp_app("shop", server_command, shared=True)]
    suite = Suite("mixed", apps=apps, background=load_suite("core").background)
    suite.template("direct", "alarms", only=True)(load_suite("core").templates["set_alarm"].build)
    suite.template("direct", "settings", devices=pool)(load_suite("android").templates["switch_two"].build)

    @suite.template("direct", "cloud", only=True)
    def simulated(draw):
        n = draw.pick(range(1000))
        return Scenario(f"Share {n}", [step("share", file=n), DONE], [added("share", file=n)])

    @suite.template("direct", "shop", only=True)
    def served(draw):
        n = draw.pick(range(1000))
        counted = step("count", by=n).confirmed_by(step("pid"), "")
        return Scenario(f"Count {n}", [counted, DONE], [added("count", by=n)])

    return suite


def test_only_leaves_out_the_other_apps_and_their_records(mixed):
    task = mixed.task("set_alarm")
    assert ([app.name for app in task.apps], set(task.phone().state)) == (["alarms", "assistant"], {"alarms"})
    assert OwnBackends([task]).capacity is None


def test_the_audit_touches_no_backend(mixed, pool):
    report = audit_suite(mixed, seeds=1)
    assert (report.findings, report.mutants["sent twice"] >= 2, pool.health()[0].leases) == ((), True, 0)
    assert not mixed.apps[-2].tools["share"].backend.simulator.counts
    task = mixed.task("served")
    assert OwnBackends([task])(task).step(step("count").action).text == "1"


def test_a_pool_is_made_once_and_when_needed_and_reroutes(tmp_path):
    made, faults = [], [EnvironmentFailure("unplugged")]

    def connect(target, task):
        def fail(action):
            raise faults.pop()

        phone = task.phone()
        phone.step = fail if faults else phone.step
        return phone

    def make():
        made.append(DevicePool(["a"], connect, cooldown=0, locks=tmp_path))
        return made[-1]

    suite = Suite("phones", background=load_suite("android").background)
    for name in ("switch_two", "brightness_limit"):
        suite.template("direct", "settings", devices=make)(load_suite("android").templates[name].build)
    tasks = suite.tasks("dev", 6)
    assert made == []
    episodes = run_episodes(oracle(), tasks)
    assert (all(e.success for e in episodes), len(made), made[0].health()[0].leases) == (True, 1, 7)
    assert [e.metadata for e in episodes if e.metadata] == [{"rerouted": ["unplugged"]}]


def test_an_environment_overrides_the_tasks_choice(mixed, pool):
    assert run_episodes(oracle(), [mixed.task("switch_two")], environment=lambda task: task.phone())[0].success
    assert pool.health()[0].leases == 0


def test_replay_and_curation_take_results_from_the_episode(canned):
    simulator = Simulator(canned('{"error": "busy"}', '"link"'))
    linked = Check("get a link", holds=lambda evidence: any(call.observation.text == "link" for call in evidence.calls))
    apps, share = Suite("cloud", apps=[schema_app("cloud", [SHARE], simulator=simulator)]).apps, step("share", file=1)
    task = Task("Share 1", apps, solution=(step("share", file=2), share, DONE), checks=(linked, added("share", file=1)))
    [episode] = run_episodes(oracle(), [task])
    assert episode.success and replay(task, episode) == episode
    assert [turn.masked for turn in mark_errors(episode, task).turns] == ["error: busy", None, None]
    assert len(trace(episode, task).states) == 4 and simulator.counts["calls"] == 2


def test_the_check_before_training_leases_no_device_and_passes_over_a_broken_backend(mixed, pool, make_policy):
    tasks = mixed.tasks("train", 12)
    assert None in [episode.success for episode in run_episodes(oracle(), [t for t in tasks if not t.devices])]
    check_setup(make_policy().format, tasks, Harness())
    assert pool.health()[0].leases == 0


def test_a_session_on_the_screen_is_closed_with_its_episode(core_suite):
    closed, task = [], core_suite.task("set_alarm")
    phone = task.phone()
    phone.outside = SimpleNamespace(close=lambda: closed.append(len(phone.calls)), forked=lambda: None)
    run_episodes(gui_oracle(), [task], Harness.for_screens(), environment=lambda task: phone)
    assert closed[-1] == len(phone.calls) > 0


def test_bad_choices_are_refused(mixed):
    with pytest.raises(InputError, match="did you mean 'alarms'"):
        mixed.template("direct", "alarm", only=True)
    with pytest.raises(InputError, match="devices must be a pool"):
        mixed.template("direct", "alarms", devices="emulator-5554")


@pytest.mark.filterwarnings("ignore:RL step")
def test_training_mixes_the_backends_and_admits_no_failed_simulation(mixed, pool, tmp_path, monkeypatch, few_tasks):
    monkeypatch.setattr(sys.modules["__main__"], "mixed", mixed, raising=False)
    sizes = {"demonstrations": 24, "sft_steps": 2, "rl_steps": 1, "groups": 4, "group_size": 2, "eval_episodes": 8}
    run = Run(resolve("smoke", suite="__main__:mixed", max_reply_tokens=24, **sizes), tmp_path)

    broken = [episode for episode in run.demonstrations if episode.success is None]
    assert {episode.template for episode in broken} == {"simulated"}
    assert all(int(episode.goal.split()[1]) >= 500 for episode in broken)
    assert {episode.template for episode in run.curated} == set(mixed.templates)
    assert len(run.curated) == 24 - len(broken)

    run.train("sft")
    leases = pool.health()[0].leases
    assert len(run.train("rl")) == 1
    assert pool.health()[0].leases >= leases + 2
    assert {episode.template for episode in run.evaluate("rl")} == set(mixed.templates)
