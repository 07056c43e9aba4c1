import random
import sys

import pytest

from agentlab.errors import InputError
from agentlab.tasks import DONE, Draw, Scenario, Suite, load_suite
from agentlab.tasks.core import core


def suite_of(build):
    suite = Suite("small")
    suite.template("direct")(build)
    return suite


def test_splits_share_no_instance_even_when_there_are_few():
    suite = suite_of(lambda draw: Scenario(f"Say {draw.pick(range(20))}", [DONE]))
    train, dev, test = ({task.goal for task in suite.tasks(split, 100)} for split in ("train", "dev", "test"))
    assert len(train) + len(dev) + len(test) == len(train | dev | test) == 20


def test_a_template_without_variety_is_explained():
    suite = suite_of(lambda draw: Scenario("Always this"))
    with pytest.raises(InputError, match="draw more of its goal"):
        [suite.tasks(split, 1) for split in ("train", "dev")]


def test_a_template_must_return_a_scenario():
    with pytest.raises(InputError, match="must return a Scenario, not NoneType"):
        suite_of(lambda draw: None).tasks("dev", 1)


def test_tasks_take_templates_in_turn_and_continue_from_start():
    names = [name for name, template in core.templates.items() if not template.held_out]
    pairs = [(task.template, task.seed) for task in core.tasks("train", 2 * len(names), start=3)]
    assert pairs == [(name, seed) for seed in (3, 4) for name in names]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: core.task("set_alarms"), "did you mean 'set_alarm'"),
        (lambda: core.task("set_alarm", split="tset"), "unknown split 'tset'"),
        (lambda: core.task("set_alarm", -1), "index must be from 0"),
        (lambda: core.from_seed("set_alarm", 10**12), "lies in no split"),
        (lambda: core.task("note_number", split="train"), "held out"),
        (lambda: core.tasks("dev", -1), "0 or more, not -1"),
    ],
)
def test_a_task_that_does_not_exist_is_bad_input(ask, message):
    with pytest.raises(InputError, match=message):
        ask()


def test_fresh_never_repeats_and_says_when_it_runs_out():
    draw = Draw(random.Random(0), novel=False)
    assert sorted(draw.fresh(range(9)) for _ in range(9)) == list(range(9))
    with pytest.raises(InputError, match="already drawn all 9 options"):
        draw.fresh(range(9))


def test_add_does_not_overwrite_a_record_that_was_put():
    draw = Draw(random.Random(0), novel=False)
    draw.put("alarms", 2, time="6:00")
    assert draw.add("alarms", time="7:00") == 3


def test_a_built_in_suite_loads_by_name_or_version():
    assert load_suite("core") is load_suite("Core@2") is load_suite(core) is load_suite("agentlab.tasks.core:core")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cor", "did you mean 'core'"),
        ("absent_module:suite", "cannot import 'absent_module'"),
        ("broken_suite:suite", "ZeroDivisionError"),
        ("bare_suite:other", r"no Suite named 'other'; it has \['suite'\]"),
        ("bare_suite:suite", "has no templates"),
    ],
)
def test_a_suite_that_cannot_load_is_bad_input(name, message, tmp_path, monkeypatch):
    (tmp_path / "broken_suite.py").write_text("1 / 0")
    (tmp_path / "bare_suite.py").write_text("from agentlab.tasks import Suite\nsuite = Suite('bare')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(InputError, match=message):
        load_suite(name)
