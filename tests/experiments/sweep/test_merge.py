import json
import os
import shutil
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.errors import InputError, RunError
from agentlab.experiments.fingerprint import code_fingerprint
from agentlab.experiments.results import read_results
from agentlab.experiments.sweep import run_sweep

pytestmark = pytest.mark.usefixtures("bench", "no_kernel")
ARMS = "arms: {vanilla: {estimator: vanilla}, care: }\n"


def arm_sizes():
    return read_results("out").episodes.groupby("arm").size().to_dict()


def test_runs_merge_into_one_folder_with_the_baseline_once(bench, no_kernel, capsys):
    summary = run_sweep(bench.write(ARMS + "grid: {seed: [0, 1]}"), "out")
    assert (summary.count("done"), summary.merged) == (4, 4)
    assert len({call["out"] for call in no_kernel}) == 4
    assert len({call["cache"] for call in no_kernel}) == 1
    assert arm_sizes() == {"sft": 12, "vanilla": 12, "care": 12}
    results = read_results("out")
    assert results.curves["rl"].groupby(["arm", "seed"]).size().to_dict() == {
        (arm, seed): 2 for arm in ("vanilla", "care") for seed in (0, 1)
    }
    assert (results.manifest["suite"], results.manifest["command"]) == ("toy-v1", "agentlab sweep sweep.yaml --out out")
    assert len(Path("out/sample.jsonl").read_text().splitlines()) == 6
    assert main(["compare", "out", "--arms", "sft", "care", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["difference"] > 0


def test_a_changed_grid_reuses_finished_runs_under_their_new_labels(bench):
    run_sweep(bench.write(ARMS + "grid: {seed: [0, 1]}"), "out")
    summary = run_sweep(bench.write("grid: {calibrate: [on, off]}"), "out")
    assert (summary.count("skipped"), summary.count("done")) == (1, 1)
    assert arm_sizes() == {"sft": 6, "calibrate=true": 6, "calibrate=false": 6}
    assert {json.loads(line)["arm"] for line in Path("out/sample.jsonl").read_text().splitlines()} == set(arm_sizes())


def test_a_curve_goes_to_its_model_where_the_notebook_names_its_own_arms(bench):
    folder = run_sweep(sweep := bench.write("grid: {seed: [0]}"), "out").runs[0][0].folder
    table, manifest = folder / "episodes.csv", folder / "manifest.json"
    table.write_text(table.read_text().replace("care", "mine"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"models": {"sft": "sft-1a", "mine": "rl-2b"}}))
    run_sweep(sweep, "out")
    assert arm_sizes() == {"sft": 6, "mine": 6} and set(read_results("out").curves["rl"]["arm"]) == {"mine"}


def test_the_images_of_the_sample_come_along():
    folder = run_sweep("sweep.yaml", "out").runs[0][0].folder
    (folder / "sample.jsonl").write_text('{"arm": "care", "images": ["a1b2"]}')
    (folder / "images").mkdir()
    for name in ("a1b2.png", "c3d4.png"):
        (folder / "images" / name).write_text(name)
    run_sweep("sweep.yaml", "out")
    assert [path.read_text() for path in Path("out/images").iterdir()] == ["a1b2.png"]


def test_baselines_that_differ_are_kept_apart(bench):
    run_sweep(bench.write("arms: {short: {sft_steps: 1}, long: {sft_steps: 3}}"), "out")
    assert arm_sizes() == {"sft@short": 6, "short": 6, "sft@long": 6, "long": 6}


@pytest.mark.parametrize(
    "damage", [lambda run: (run / "run.json").write_text("{"), lambda run: (run / "episodes.csv").unlink()]
)
def test_a_damaged_run_is_made_again(damage):
    damage(run_sweep("sweep.yaml", "out").runs[0][0].folder)
    assert [outcome.status for _, outcome in run_sweep("sweep.yaml", "out").runs] == ["done", *["skipped"] * 3]


def test_an_unreadable_result_fails_the_command_and_keeps_the_last_merge(capsys):
    folder = run_sweep("sweep.yaml", "out").runs[0][0].folder
    before = arm_sizes()
    (folder / "episodes.csv").write_text("half")
    assert main(["sweep", "sweep.yaml", "--out", "out"]) == 1
    assert f"not merged: {folder / 'episodes.csv'}" in capsys.readouterr().out
    assert arm_sizes() == before


def test_a_version_1_run_counts_as_done_and_a_newer_one_is_refused():
    folder = run_sweep("sweep.yaml", "out", dry_run=True).runs[0][0].folder
    shutil.copytree("run", folder)
    shutil.copy("toy.ipynb", folder / "notebook.ipynb")
    summary = run_sweep("sweep.yaml", "out")
    assert (summary.count("skipped"), summary.merged) == (1, 4)
    (folder / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer"):
        run_sweep("sweep.yaml", "out")


def test_results_that_no_sweep_wrote_are_not_replaced():
    before = Path("run/episodes.csv").read_bytes()
    with pytest.raises(InputError, match="no sweep wrote"):
        run_sweep("sweep.yaml", "run")
    assert Path("run/episodes.csv").read_bytes() == before


def test_a_recording_without_its_runs_can_be_made_again():
    run_sweep("sweep.yaml", "out")
    shutil.rmtree("out/runs")
    assert run_sweep("sweep.yaml", "out").merged == 4


def test_merged_results_that_a_sweep_goes_beyond_are_set_aside(bench):
    for seeds in ("[0]", "[0, 1]", "[2]"):
        run_sweep(bench.write(f"grid: {{seed: {seeds}}}"), "out")
    kept = [set(read_results(folder).episodes["seed"]) for folder in (*Path("out/earlier").iterdir(), "out")]
    assert kept == [{0, 1}, {2}]


def test_a_sweep_whose_every_run_is_refused_is_bad_input(bench, capsys):
    refusal = "from agentlab.errors import InputError\nraise InputError('steps has no effect')"
    assert main(["sweep", bench.write("grid: {steps: [1, 2]}", "steps = 0", refusal)]) == 2
    assert "refused every run: steps has no effect" in capsys.readouterr().err


def test_a_parameter_that_acts_in_one_arm_is_not_held_against_another(bench):
    text = "parameters: {p_low: 0.1, replay: off}\n" + ARMS
    runs = run_sweep(bench.write(text, "profile = 'smoke'", "Run.from_notebook(globals())"), dry_run=True).runs
    assert [run.parameters.get("for_other_arms") for run, _ in runs] == [["p_low"], None]


def test_jobs_share_the_cores_out(no_kernel, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    run_sweep("sweep.yaml", "out", jobs=2)
    assert {(call["threads"], call["timeout"]) for call in no_kernel} == {(4, 1800)}


def test_a_notebook_that_writes_to_an_input_gets_advice(bench, capsys):
    Path("log").touch()
    run_sweep(bench.write("", "log = 'log'", "import pathlib; pathlib.Path(log).write_text('x')"))
    assert "under 'outputs'" in capsys.readouterr().err


def test_an_edit_of_agentlab_during_the_sweep_is_reported(bench, tmp_path, monkeypatch, capsys):
    code_fingerprint()
    monkeypatch.setattr("agentlab.experiments.fingerprint.PACKAGE", tmp_path)
    run_sweep(bench.write("", "seed = 0"))
    assert "source changed during the sweep" in capsys.readouterr().err


def test_runs_on_different_suites_are_not_merged():
    manifest = run_sweep("sweep.yaml", "out").runs[0][0].folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace("toy-v1", "toy-v2"))
    assert "different suites (toy-v1, toy-v2)" in run_sweep("sweep.yaml", "out").merge_error


def test_a_secret_in_a_failure_reaches_no_log_or_record(monkeypatch, capsys):
    def fail(*_, **__):
        raise RunError("401 for key sk-0123456789")

    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setattr("agentlab.experiments.sweep.runner.execute_notebook", fail)
    assert main(["sweep", "sweep.yaml", "--out", "out"]) == 1
    written = "".join([*capsys.readouterr(), *(path.read_text() for path in Path("out").rglob("run.json"))])
    assert "401 for key <redacted>" in written
    assert "sk-0123" not in written
