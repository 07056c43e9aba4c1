"""The failures that a table points to can be opened."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

from agentlab import viz
from agentlab.experiments.evaluation import record
from agentlab.experiments.results import read_results, sample_rows, write_results
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle
from agentlab.storage import read_episodes

ABOUT = {"command": "", "config": {}, "seconds": 0}
FAILS = {"a": {2}, "b": {2, 3}}  # of four tasks, the first of which both solve


@pytest.fixture(scope="module")
def tasks(core_suite):
    return [core_suite.task("set_alarm", number) for number in range(4)]


def played(tasks, arm, seed=0):
    solved, failed = (run_episodes(policy, tasks, seed=seed) for policy in (oracle(), noop()))
    return [(failed if place in FAILS[arm] else solved)[place] for place in range(len(tasks))]


def kept(folder, tasks):
    places = {task.seed: place for place, task in enumerate(tasks)}
    return {(e.metadata["arm"], places[e.task_seed]) for e in read_episodes(folder / "sample.jsonl")}


@pytest.fixture
def sweep(tasks, core_suite, tmp_path):
    """As a sweep leaves it whose two runs both call their arm `care`."""
    out, tables, runs = tmp_path / "study", [], []
    for seed in (0, 1):
        for arm in FAILS:
            runs.append({"key": f"{arm}{seed}", "arm": arm, "config": {"seed": seed}})
            episodes, folder = {"care": played(tasks, arm, seed)}, out / "runs" / f"{arm}{seed}"
            run = record(folder, episodes, seed=seed, temperature=1, suite=core_suite.id, **ABOUT)
            tables.append(run.episodes.assign(arm=f"care@{arm}"))
    extra = {"sweep": {"planned": 4, "runs": runs}}
    return write_results(out, pd.concat(tables), suite=core_suite.id, extra=extra, **ABOUT)


def test_a_run_keeps_the_first_task_a_failure_and_a_difference(tasks, core_suite, tmp_path):
    arms = {arm: played(tasks, arm) for arm in FAILS}
    record(tmp_path, arms, seed=0, temperature=1, suite=core_suite.id, **ABOUT)
    assert kept(tmp_path, tasks) == {("a", 0), ("b", 0), ("a", 2), ("b", 2), ("a", 3), ("b", 3)}


def test_of_many_templates_each_arms_worst_is_kept():
    worst = {"a": "t40", "b": "t41"}
    rows = [
        (arm, 0, f"t{t}", n, float(n == 0 or f"t{t}" != worst[arm])) for arm in worst for t in range(50) for n in (0, 1)
    ]
    sample = sample_rows(pd.DataFrame(rows, columns=["arm", "seed", "template", "task_seed", "success"]), templates=2)
    assert dict(sample.query("success == 0")[["arm", "template"]].to_numpy()) == worst


def test_a_sweeps_viewers_read_the_episodes_of_its_runs(sweep, tasks):
    browser = viz.run_browser(sweep, seed=1)
    assert [key[1] for _, key in browser.task.options][:2] == [tasks[3].seed, tasks[2].seed]
    assert "Only a sample" not in browser.templates.value
    page = viz.write_report(sweep.folder).read_text()
    assert "seed 0 · care@a: success, care@b: failure" in page and "not in this sample" not in page


def test_a_recording_keeps_a_difference_and_says_what_it_lacks(sweep, tasks, tmp_path, monkeypatch):
    record_sweep = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "record.py"))["record_sweep"]
    monkeypatch.setitem(record_sweep.__globals__, "RECORDED", tmp_path / "recorded")
    record_sweep(sweep.folder, sweep)
    shutil.rmtree(sweep.folder)
    folder = tmp_path / "recorded" / "study"
    assert kept(folder, tasks) >= {("care@a", 2), ("care@a", 3), ("care@b", 3)}
    browser = viz.run_browser(read_results(folder))
    assert "differ on 1 task, of which 1 can be read" in browser.templates.value
    (folder / "sample.jsonl").write_text((folder / "sample.jsonl").read_text().partition("\n")[0])
    browser = viz.run_browser(folder)
    assert "of which 0 can be read" in browser.templates.value and "success (not kept)" in browser.episodes.value
    assert "this folder does not store them" in viz.write_report(folder).read_text()
