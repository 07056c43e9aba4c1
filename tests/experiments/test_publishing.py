"""No run replaces what other inputs made."""

import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments import Run, evaluate, read_results, resolve
from agentlab.files import bundled
from agentlab.planner import noop, oracle


@pytest.fixture
def write(tmp_path, monkeypatch, core_suite):
    monkeypatch.chdir(tmp_path)
    good, bad = (evaluate(policy(), core_suite, episodes=2) for policy in (oracle, noop))

    def write(out=None, arms=("good",), **parameters):
        played = {"good": good, "bad": bad}
        return Run(resolve("smoke", **parameters), out).write({arm: played[arm] for arm in arms}, {}).folder

    return write


def content(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name[0] != "."}


def test_other_inputs_get_the_next_default_folder_and_the_same_ones_keep_theirs(write):
    assert [write(calibrate=each).name for each in (True, False, False, True)] == [
        *("notebook", "notebook-2", "notebook-2", "notebook")
    ]
    assert read_results("runs/smoke/notebook").manifest["config"]["calibrate"] is True


def test_a_chosen_folder_may_gain_results_and_lose_none(write):
    write("out")
    write("out", ["good", "bad"])
    before = content("out")
    with pytest.raises(InputError, match="out: holds results that other inputs made"):
        write("out", ["good", "bad"], seed=1)
    with pytest.raises(InputError, match="other inputs"):  # before any training
        Run(resolve("smoke", seed=1), "out").record("sft")
    assert content("out") == before
    write("out", ["bad"])  # the same parameters, as after an edit to the code
    assert [set(read_results(each).episodes["arm"]) for each in ("out", "out/earlier/1")] == [{"bad"}, {"good", "bad"}]


def test_a_users_own_table_stays(write):
    Path("episodes.csv").write_text("mine")
    with pytest.raises(InputError, match="other inputs"):
        write(".")
    assert Path("episodes.csv").read_text() == "mine"


def test_results_that_a_kill_left_half_moved_are_completed(write):
    (write("out") / "manifest.json").unlink()
    assert read_results(write("out")).manifest["suite"] == "core@2"


def test_a_loops_earlier_results_are_set_aside(write):
    Path("out/releases").mkdir(parents=True)
    write("out", rounds=1)
    write("out", rounds=2)
    assert [read_results(each).manifest["config"]["rounds"] for each in ("out/earlier/1", "out")] == [1, 2]


@pytest.mark.parametrize("source", ["data/results/masking", "data/results/main", "notebooks"])
def test_the_main_job_refuses_a_folder_that_it_would_spoil(write, capsys, source):
    shutil.copytree(bundled() / source, "out/notebooks" if source == "notebooks" else "out")
    before = content("out")
    assert main(["run", "--profile", "smoke", "--out", "out"]) == 2
    assert "other inputs" in capsys.readouterr().err and content("out") == before


def test_a_folder_has_one_writer(write, capsys):
    with FileLock("out/.lock"):
        assert main(["run", "--profile", "smoke", "--out", "out"]) == 2
        with pytest.raises(InputError, match="another process"):
            write("out")
    assert "another process" in capsys.readouterr().err
