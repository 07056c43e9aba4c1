import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from programs import isolated

from agentlab.errors import InputError
from agentlab.experiments import Run
from agentlab.harness import Harness, run_episodes
from agentlab.planner import noop, oracle
from agentlab.tasks import load_suite
from agentlab.training import Collectors
from agentlab.training.collectors import Collector, Setup, packed
from agentlab.training.rows import rows

pytest.importorskip("ray")
HARNESS = Harness(max_reply_tokens=4, max_turns=2)


@pytest.fixture(scope="module")
def report(half_learnt, tmp_path_factory):
    script = [sys.executable, Path(__file__).with_name("collected.py"), half_learnt, tmp_path_factory.mktemp("rl")]
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    ended = subprocess.run(isolated(*script), env=environment, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


def test_without_a_lag_a_collector_gives_the_very_weights_that_the_trainer_alone_does(report):
    assert report["same_weights"] and report["in_step"]["lag"] == [0, 0, 0]
    assert report["in_step"]["success"] == report["alone"]["success"] and max(report["alone"]["success"]) > 0


def test_a_private_cluster_listens_on_loopback(report):
    assert {address.removeprefix("::ffff:") for address in report["listening"]} == {"127.0.0.1"}


def test_the_lag_is_bounded_and_logged_and_a_resumed_trainer_sends_its_own_weights(report):
    curve, versions = report["rough"], report["versions"]
    assert curve["step"] == [1, 2, 3, 4, 5] and versions[0] == [0] and versions[4] == [4]
    assert all(step - 2 <= version <= step for step, own in enumerate(versions) for version in own)
    assert curve["lag"][2] > 1 and curve["lowest_ratio"][2] < 0.99 and curve["highest_ratio"][2] > 1.01
    assert max(curve["logprob_gap"]) < 1e-3


def test_a_step_goes_on_without_a_dead_phone(report):
    assert report["rough"]["environment_errors"] == [0, 4, 0, 0, 0]


def test_a_killed_collector_loses_only_its_running_episodes(report):
    assert report["opened"] == [{5: 8, 10: 5}.get(number, 4) for number in range(12)]


@pytest.mark.parametrize("name", ["core", "full", "search", "long"])
def test_a_collectors_copy_of_a_task_plays_and_is_judged_as_the_task(name):
    suite = load_suite(name)
    tasks = [suite.task(template) for template in suite.templates]
    copies = pickle.loads(packed(tasks))
    for policy in (oracle, noop):
        assert run_episodes(policy(), copies) == run_episodes(policy(), tasks)


def test_a_reply_has_the_log_probabilities_of_the_newest_weights_and_names_them(
    make_policy, core_suite, plain_logprobs
):
    policy = make_policy(lora=True)
    collector = Collector([], packed(Setup(policy, core_suite.tasks("train", 1), HARNESS, 8)))

    def trained():
        return {name: each.detach().clone() for name, each in policy.model.named_parameters() if each.requires_grad}

    old = trained()
    [(_, before)] = collector.play(0, {0: (0, 0)}, 0, old)
    policy.model.load_state_dict({name: 2 * each for name, each in old.items()}, strict=False)
    [(_, after)] = collector.play(1, {0: (0, 0)}, 1, trained())
    [(_, overtaken)] = collector.play(2, {0: (0, 0)}, 0, old)
    for episode, version in ((before, 0), (after, 1), (overtaken, 1)):
        [row] = rows(episode)
        assert {turn.reply.tokens.version for turn in episode.turns} == {version}
        assert torch.allclose(plain_logprobs(policy.model, row), torch.tensor(row.logprobs), atol=1e-4) == bool(version)


def test_an_error_in_a_collector_reaches_the_caller(make_policy, core_suite):
    setup = Setup(make_policy(), core_suite.tasks("train", 1), HARNESS, 8, lambda task: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(Collector([], packed(setup)).play(0, {0: (0, 0)}, 0, {}))


def test_what_cannot_be_copied_or_would_do_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"need copies .* cannot pickle"):
        packed(threading.Lock())
    with pytest.raises(InputError, match="ahead 0 or more"):
        Collectors(ahead=-1)
    run = Run.from_notebook({"profile": "smoke", "ahead": 2, "out": tmp_path}, "mine")
    with pytest.raises(InputError, match="ahead has no effect without collectors"):
        run.train("rl")
