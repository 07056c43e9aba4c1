"""The parameters `fresh_tasks` and `novel_episodes`."""

import json

import pandas as pd
import pytest

from agentlab import viz
from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments import Loop, Run, resolve
from agentlab.experiments.config import FRESH_SETS
from agentlab.experiments.evaluation import evaluation_tasks
from agentlab.experiments.results import sample_rows, write_results
from agentlab.experiments.rounds import loop
from agentlab.experiments.sweep.design import Check
from agentlab.planner import oracle
from agentlab.tasks.suite import MAX_TASKS

SIZES = {"eval_episodes": 4, "held_out_episodes": 2, "novel_episodes": 3}


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """Those that a run evaluates on. The oracle plays, so nothing is trained."""
    monkeypatch.setattr(Run, "players", lambda *_: oracle())
    monkeypatch.setattr(Run, "_model", lambda *_: None)

    def played(**parameters):
        run = Run(resolve("smoke", **SIZES | parameters), cache=tmp_path)
        return [(e.split, e.held_out, e.template, e.task_seed) for e in run.evaluate("sft")]

    return played


def test_the_arms_of_a_seed_share_their_tasks_and_seeds_do_not(tasks):
    first, second = (tasks(seed=seed, fresh_tasks=True) for seed in (0, 1))
    assert second == tasks(seed=1, fresh_tasks=True, masking="dropped")
    assert not set(first) & set(second) and [task[:3] for task in first] == [task[:3] for task in second]
    assert first == tasks(seed=1)
    assert [task[:2] for task in second] == [("test", False)] * 4 + [("test", True)] * 2 + [("novel", False)] * 3


def test_every_seeds_tasks_lie_within_the_split(core_suite):
    last = resolve("smoke", seed=FRESH_SETS - 1, fresh_tasks=True).first_task
    assert evaluation_tasks(core_suite, "test", 1, 0, 1, start=last + MAX_TASKS - 1)
    assert resolve("smoke", seed=2**32 - 1, fresh_tasks=True).first_task <= last


def test_a_loop_is_evaluated_on_the_same_tasks_as_a_run(tasks, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "played", lambda run, model, harness, given: given)
    rounds = Loop(Run(resolve("smoke", seed=1, fresh_tasks=True, **SIZES), tmp_path / "loop"))
    start, expected = loop.Round(0, None, None, None), tasks(seed=1, fresh_tasks=True)
    for held_out in (True, False):
        found = [(task.template, task.seed) for task in rounds.evaluate(start, held_out)]
        assert found == [task[2:] for task in expected if held_out or not task[1]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"novel_episodes": 2, "split": "novel"}, "set eval_episodes"),
        ({"novel_episodes": -1}, "novel_episodes"),
        ({"fresh_tasks": True, "trajectories": __file__}, "leave fresh_tasks off"),
    ],
)
def test_what_is_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        resolve("smoke", **parameters)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The same results without and with novel episodes, which come first, all fail, and are long."""
    rows = [
        (arm, seed, f"t{task % 3}", 100 * seed + task, int(task < solved), 10 + task, 0, "test", int(task % 3 == 2))
        for arm, solved in (("sft", 5), ("care", 10))
        for seed in range(2)
        for task in range(12)
    ]
    columns = ["arm", "seed", "template", "task_seed", "success", "output_tokens", "invalid_calls", "split", "held_out"]
    test = pd.DataFrame(rows, columns=columns)
    novel = test.query("held_out == 0").assign(split="novel", success=0, output_tokens=999)
    both = pd.concat([novel.assign(task_seed=novel["task_seed"] + 1000), test])
    about = {"command": "", "config": {}, "suite": "core@1", "seconds": 0}
    return [write_results(tmp_path_factory.mktemp("results"), table, **about) for table in (test, both)]


@pytest.mark.parametrize(
    "shown",
    [
        lambda results: repr(viz.conclusion(results)),
        lambda results: viz.summary_table(results).to_csv(),
        lambda results: viz.success_figure(results)._repr_png_(),
        lambda results: viz.template_figure(results)._repr_png_(),
        lambda results: viz.write_report(results.folder).read_text().partition("Configuration")[0],
        lambda results: viz.Ablation(results).table().to_csv() + repr(viz.Ablation(results).conclusion()),
        lambda results: sample_rows(results.episodes).to_csv(index=False),
        lambda results: Check(arm="care", at_least=0).value(results),
    ],
)
def test_novel_episodes_change_nothing_that_is_shown_of_the_test_split(folders, shown):
    assert shown(folders[0]) == shown(folders[1])


def test_the_novel_split_is_compared_only_when_asked_for(folders, capsys):
    def command(results, *words):
        assert main(["compare", str(results.folder), "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    alone, beside = map(command, folders)
    assert all(alone[key] == beside[key] for key in ("a", "b", "interval", "held_out"))
    assert command(folders[1], "--split", "novel")["b"]["mean"] == 0
    novel = viz.Measure("Novel", rows=lambda arm: arm.novel)
    without, found = (viz.Ablation(results, measures=[novel]).estimates for results in folders)
    assert not without and (found[novel, "care"].mean, found[novel, "care"].episodes) == (0, 16)
