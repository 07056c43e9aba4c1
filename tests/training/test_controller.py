import json
import math
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from agentlab.errors import InputError
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle
from agentlab.reward import CareSchedule
from agentlab.training.controller import BOUNDS, STATISTICS, Controller

STORED = Path(__file__).parents[1] / "fixtures" / "steering-v1"
VALID = {"p_low": 0.4, "p_high": 0.7, "lambda_progress": 0.5, "lambda_efficiency": 0}


def after(controller, *successes):
    """The schedule after steps with these success rates."""
    for step, success in enumerate(successes, 1):
        controller.observe(dict.fromkeys(STATISTICS, success))
        if controller.due:
            controller.adopt(controller.propose(step))
    return controller.schedule


@pytest.mark.parametrize(
    "successes, wanted",
    [
        ([0.2], (0.29, 0.8, 0.36, 0.1)),
        ([0.5], (0.25, 0.8, 0.3, 0.1)),
        ([0.9], (0.21, 0.765, 0.24, 0.13)),
        ([0.65, 0.5], (0.25, 0.835, 0.3, 0.07)),
        ([0.65, 0.6], (0.25, 0.8, 0.3, 0.1)),
        ([math.nan], (0.25, 0.8, 0.3, 0.1)),  # every rollout met an environment error
        ([0.0] * 20, (0.5, 0.8, 0.6, 0.1)),
        ([1.0] * 20, (0.1, 0.6, 0.0, 0.3)),
    ],
)
def test_the_rules(successes, wanted):
    assert after(Controller(1), *successes) == CareSchedule(*wanted)


def test_it_decides_after_every_n_steps_from_those_steps():
    after(controller := Controller(2), 0.0, 0.2, 0.4, 0.6, 1.0)
    made = [(d["step"], d["role"], d["by"], d["evidence"]["training"]["success"]) for d in controller.decisions]
    assert made == [(2, "controller", "rules", 0.1), (4, "controller", "rules", 0.5)]


def test_dev_results_outrank_training_and_only_trained_templates_of_dev_count(core_suite):
    episodes = run_episodes(oracle(), core_suite.tasks("dev", 2))
    episodes += run_episodes(noop(), core_suite.tasks("dev", 2, held_out=True))
    controller = Controller(1, dev=lambda: episodes)
    assert after(controller, 0.0) == after(Controller(1), 1.0)
    assert controller.decisions[0]["evidence"]["dev"]["episodes"] == 2
    with pytest.raises(InputError, match="test split"):
        after(Controller(1, dev=lambda: run_episodes(noop(), core_suite.tasks("test", 1))), 0.5)


def test_a_policy_sees_the_bounds_and_statistics_and_its_answer_stands(mock):
    mock.usual = mock.says(f"Here: {json.dumps(VALID)}")
    assert asdict(after(controller := Controller(1, mock.policy()), 0.123)) == VALID
    system, evidence = (message["content"] for message in mock.requests[0]["messages"])
    assert '"maximum": 0.95' in system and "0.123" in evidence and controller.decisions[0]["by"] == "mock"


@pytest.mark.parametrize("change", [{"p_high": 0.99}, {"p_low": "0.3"}, {"lambda_progress": math.nan}, {"steps": 1}])
def test_a_bad_answer_is_refused_and_the_rules_stand_in(mock, change):
    mock.usual = mock.says(json.dumps(VALID | change))
    controller = Controller(1, mock.policy())
    assert after(controller, 0.2) == after(Controller(1), 0.2)
    (decision,) = controller.decisions
    assert (decision["by"], decision["asked"]) == ("rules", "mock") and next(iter(change)) in decision["refused"]


def test_a_start_outside_the_bounds_moves_to_the_nearer_one():
    controller = Controller(1, bounds={"lambda_efficiency": (0.2, 0.2)})
    with pytest.warns(UserWarning, match=r"p_low starts at 0\.1, not 0"):
        controller.begin(CareSchedule(p_low=0))
    assert controller.schedule == CareSchedule(BOUNDS["p_low"][0], lambda_efficiency=0.2)
    assert after(controller, 1.0).lambda_efficiency == 0.2


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"every": 0}, "every"),
        ({"every": 1.5}, "every"),
        ({"policy": "a/model"}, "load_policy"),
        ({"dev": []}, "function"),
        ({"bounds": {"plow": (0, 1)}}, "p_low"),
        ({"bounds": {"p_low": (0.4, 0.2)}}, "lower first"),
        ({"bounds": {"p_low": 0.2}}, "two numbers"),
        ({"bounds": {"p_low": (0.1, 0.6)}}, "p_low < p_high"),
        ({"bounds": {"p_high": (0.6, 1)}}, "p_high < 1"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Controller(**{"every": 1, **options})


def test_a_stored_controller_opens():
    (controller := Controller(2)).load(STORED)
    assert after(controller, 0.8) == after(Controller(2), 0.2, 0.2, 0.8, 0.8) and len(controller.decisions) == 2


@pytest.mark.parametrize(
    "content, cause",
    [('{"format_version": 2}', "format version 2"), ('{"format_version": 1}', "schedule"), ("{", "JSON"), ("", "JSON")],
)
def test_a_damaged_file_is_named(tmp_path, content, cause):
    (tmp_path / "controller.json").write_text(content)
    with pytest.raises(InputError, match=rf"controller\.json: .*{cause}"):
        Controller(1).load(tmp_path)


def test_steering_loads_neither_torch_nor_the_flywheel():
    program = (
        "import sys, agentlab.training.controller, agentlab.training.curriculum\n"
        "sys.exit('torch' in sys.modules or 'agentlab.training.flywheel' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
