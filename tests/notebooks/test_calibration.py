"""Notebook 05's tasks, its columns and its switch."""

from dataclasses import replace

import pytest
from notebook_cells import notebook, run_cells, study

from agentlab.experiments.audit import audit_suite
from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import DONE

CELLS = study("05")


def test_the_audit_finds_nothing():
    assert audit_suite(CELLS.lossy, seeds=1).findings == ()


@pytest.mark.parametrize(("phone", "loss"), CELLS.LOSSES.items())
def test_an_agent_that_never_checks_fails_just_where_the_write_is_lost(phone, loss):
    tasks = [CELLS.lossy.task(f"{job}_{phone}", index) for job in ("event", "contact") for index in range(100)]
    careless = [replace(task, solution=(replace(task.solution[0], confirm=None), DONE)) for task in tasks]
    played = [CELLS.observed(episode) for episode in run_episodes(oracle(), careless)]
    assert all(e.metadata["columns"] == {"lost": int(not e.success), "checked": 0} for e in played)
    assert sum(not e.success for e in played) / len(played) == pytest.approx(loss, abs=0.08)
    for episode, other in zip(run_episodes(oracle(), tasks[:20]), played, strict=False):
        lost = {"lost": 0} if other.success else {"lost": 1, "wrote_again": 1}
        assert CELLS.observed(episode).metadata["columns"] == {"checked": 1, **lost}


@pytest.mark.filterwarnings("ignore:RL step")
def test_one_switch_trains_a_seed(tmp_path, few_tasks):
    sizes = {"demonstrations": 20, "sft_steps": 2, "rl_steps": 1, "groups": 1, "eval_episodes": 4, "weights": []}
    found = run_cells(notebook("05"), {"profile": "smoke", "train": True, "out": str(tmp_path), **sizes})["found"]
    assert list(found.episodes["arm"].unique()) == ["sft", *CELLS.ARMS]
    assert found.curves["rl"].set_index("arm")["outcome_share"].to_dict() == {
        "vanilla": 1,
        "care": 0,
        "uncalibrated": 0,
    }
