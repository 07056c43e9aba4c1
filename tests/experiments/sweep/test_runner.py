"""What goes wrong overnight, with real kernels and real signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import nbformat
import psutil
import pytest

from agentlab.cli import main
from agentlab.experiments.results import read_results
from agentlab.experiments.sweep import run_sweep
from agentlab.training.releases import Content, Releases

# A shell starts background jobs with SIGINT ignored, and a child would inherit that.
START = "import signal as s, agentlab.cli as c; s.signal(s.SIGINT, s.default_int_handler); exit(c.main())"
SWEEP = [sys.executable, "-c", START, "sweep", "sweep.yaml", "--out", "out", "--json"]
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
SMALL_DISK = "mount -t tmpfs -o size=1m tmpfs out"
WRITE_RESULTS = """
import pathlib
header = "arm,seed,template,task_seed,success,output_tokens,invalid_calls\\n"
pathlib.Path(out, "episodes.csv").write_text(header + f"toy,{seed},alarm,0,1,10,0\\n")
pathlib.Path(out, "manifest.json").write_text('{"format_version": 1, "suite": "toy-v1"}')
"""
MEET = """
import pathlib, time
with open("started", "a") as log:
    print(seed, file=log)
while len(pathlib.Path("started").read_text().split()) < 2:
    time.sleep(0.05)
"""
GATE = """
import os
from agentlab.errors import AwaitingReview
if not os.path.exists("approved"):
    raise AwaitingReview("decide:\\n  agentlab releases store approve 12ab")
"""


def statuses(**options):
    return [outcome.status for _, outcome in run_sweep("sweep.yaml", "out", **options).runs]


def merged_seeds():
    return read_results("out").episodes["seed"].tolist()


def test_a_killed_kernel_and_an_exception_fail_their_own_runs(bench, capsys):
    ending = "import os\nif seed == 0: os.kill(os.getpid(), 9)\nassert seed != 1, 'loss is NaN'"
    bench.write("grid: {seed: [0, 1, 2]}", "seed = 0\nout = None", WRITE_RESULTS, ending)
    assert main(["sweep", "sweep.yaml", "--out", "out", "--jobs", "2", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("done", "skipped", "failed")] == [1, 0, 2]
    for run, reason in zip(report["runs"], ["killed by SIGKILL", "AssertionError: loss is NaN"], strict=False):
        assert reason in run["reason"]
        assert json.loads(Path(run["folder"], "run.json").read_text())["reason"] == run["reason"]
        assert ending in [cell.source for cell in nbformat.read(Path(run["folder"], "notebook.ipynb"), 4).cells]
    assert merged_seeds() == [2]  # although the others wrote whole results before they failed
    assert statuses(dry_run=True) == ["pending", "pending", "skipped"]


def test_a_timeout_ends_a_stalled_run_and_the_next_one_goes_ahead(bench, monkeypatch):
    processes = []

    def clock():
        """Stands still until the run has stalled, however slowly its kernel starts."""
        if not processes and Path("pids").exists():
            processes.extend(bench.stalled())
        return 61 if processes else 0

    monkeypatch.setattr("agentlab.experiments.notebook.time", SimpleNamespace(monotonic=clock))
    (_, stalled), (_, following) = run_sweep(bench.write_stalling("timeout: 1m\ngrid: {seed: [1, 2]}"), "out").runs
    assert (stalled.status, following.status) == ("failed", "done")
    assert stalled.reason.startswith("timed out after 60 s")
    assert len(processes) == 3
    assert bench.gone(processes)
    assert statuses(dry_run=True) == ["pending", "skipped"]


def test_a_full_disk_fails_the_run_and_the_sweep_resumes_once_there_is_room(bench, no_kernel):
    Path("out").mkdir()
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, SMALL_DISK], capture_output=True).returncode:
        pytest.skip("needs unshare, to mount a small disk")
    fill = "if seed == 1: pathlib.Path(out, 'weights').write_bytes(bytes(2**21))"
    bench.write("grid: {seed: [0, 1]}", "seed = 0\nout = None", WRITE_RESULTS, fill)
    script = f'{SMALL_DISK} && "$@"; status=$?; cp -r out roomy; exit $status'
    ended = subprocess.run([*OWN_MOUNTS, script, "sh", *SWEEP], capture_output=True, text=True, timeout=600)
    assert ended.returncode == 1, ended.stderr
    assert "Traceback" not in ended.stderr
    report = json.loads(ended.stdout)
    assert [run["status"] for run in report["runs"]] == ["done", "failed"]
    assert "No space left" in report["runs"][1]["reason"]
    assert "No space left" in report["merge_error"]
    Path("roomy").replace("out")
    assert not Path("out/manifest.json").exists()
    assert statuses() == ["skipped", "done"]
    assert merged_seeds() == [0, 1]


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_sweep_leaves_no_orphan_and_resumes(bench, no_kernel, how, code):
    bench.write_stalling("grid: {seed: [0, 1, 2]}")
    with subprocess.Popen(SWEEP, start_new_session=True) as sweep:
        try:
            processes = bench.stalled()
        finally:
            os.killpg(sweep.pid, how)
    assert sweep.returncode == code
    assert bench.gone(processes)
    assert [path.read_text() for path in Path("out").rglob("episodes.csv")] == ["half"]
    Path("go").touch()
    assert statuses() == ["skipped", "done", "done"]
    assert Path("started").read_text().split() == ["0", "1", "1", "2"]


def test_two_sweeps_in_one_folder_share_the_runs_and_merge_them_all(bench):
    # No run ends before a second has started, so each sweep has to take one that the other does not hold.
    bench.write("timeout: 5m\ngrid: {seed: [0, 1, 2]}", "seed = 0\nout = None", MEET, WRITE_RESULTS)
    with subprocess.Popen(SWEEP, stdout=subprocess.PIPE) as one, subprocess.Popen(SWEEP, stdout=subprocess.PIPE) as two:
        reports = [json.loads(sweep.communicate()[0]) for sweep in (one, two)]
    assert (one.returncode, two.returncode) == (0, 0)
    assert sorted((report["done"], report["skipped"]) for report in reports) == [(1, 2), (2, 1)]
    assert "elsewhere" in [run["status"] for report in reports for run in report["runs"]]
    assert sorted(Path("started").read_text().split()) == ["0", "1", "2"]
    assert merged_seeds() == [0, 1, 2]


def test_a_run_is_made_again_once_a_file_that_it_read_has_changed_and_leaves_no_detached_child(bench):
    work = """
import os, pathlib, subprocess, tempfile, helper
assert weights[1] == 0.5
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run(["touch", f"{scratch}/made"])
    pathlib.Path(scratch, "made").read_text()
pathlib.Path("log").write_text(pathlib.Path("table.csv").read_text())
pathlib.Path("pid").write_text(subprocess.getoutput("setsid sleep 600 >/dev/null 2>&1 & echo $!"))
"""
    file = bench.write("parameters: {weights: {1: 0.5}}", "weights = {1: 1.0}", work)
    texts = {"helper.py": "x = 1", "table.csv": "a"}
    for name, text in texts.items():
        Path(name).write_text(text)
    assert run_sweep(file).count("done") == 1
    with suppress(psutil.NoSuchProcess):
        assert bench.gone([psutil.Process(int(Path("pid").read_text()))])
    for name, text in texts.items():
        Path("log").write_text("no input")
        assert run_sweep(file, dry_run=True).count("skipped") == 1
        Path(name).write_text("changed")
        assert run_sweep(file, dry_run=True).count("pending") == 1
        Path(name).write_text(text)


def test_a_real_kernel_that_stops_at_a_gate_is_waiting(bench, capsys):
    assert main(["sweep", bench.write("", "seed = 0", GATE), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("done", "failed", "waiting")] == [0, 0, 1]
    assert report["runs"][0]["reason"] == "decide:\n  agentlab releases store approve 12ab"


def test_a_waiting_run_runs_again(bench, no_kernel, capsys):
    file = bench.write("", "seed = 0", GATE)
    assert main(["sweep", file]) == 0
    text = capsys.readouterr().out
    assert "0 failed, 1 waiting for review" in text and "approve 12ab" in text
    Path("approved").touch()
    assert run_sweep(file).count("done") == 1


def test_a_finished_run_runs_again_after_a_later_review(bench, no_kernel):
    file = bench.write("", "seed = 0", "pass")
    [(run, _)] = run_sweep(file).runs
    Releases(run.folder / "releases" / "loop").propose(Content("Go."), parent=None, round=0, evidence={})
    assert [run_sweep(file).count("done") for _ in range(2)] == [1, 0]


def test_a_pilot_runs_the_first_seeds_and_a_later_sweep_adds_the_others(bench, no_kernel, capsys):
    file = bench.write("grid: {seed: [5, 6, 7]}", "seed = 0\nout = None", WRITE_RESULTS)
    assert main(["sweep", file, "--out", "out", "--seeds", "4"]) == 2 and "the 3 seeds" in capsys.readouterr().err
    assert main(["sweep", file, "--out", "out", "--seeds", "1"]) == 0
    manifest = read_results("out").manifest
    assert manifest["sweep"]["planned"] == 1 and manifest["command"].endswith("--seeds 1")
    run_sweep(file, "out")
    assert [call["seed"] for call in no_kernel] == [5, 6, 7] == read_results("out").episodes["seed"].tolist()
