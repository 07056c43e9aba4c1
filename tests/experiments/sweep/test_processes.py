import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.experiments.sweep import run_sweep


def statuses(**options):
    return [outcome.status for _, outcome in run_sweep("sweep.yaml", **options).runs]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full to stand for a full disk")
def test_a_killed_kernel_and_a_full_disk_fail_their_own_runs(bench, capsys):
    bench.write("grid: {seed: [0, 1, 2]}", "seed = 0", "import os\nif seed == 0: os.kill(os.getpid(), 9)")
    full = run_sweep("sweep.yaml", dry_run=True).runs[1][0].folder
    full.mkdir(parents=True)
    (full / "notebook.ipynb").symlink_to("/dev/full")
    assert main(["sweep", "sweep.yaml", "--jobs", "2", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("done", "skipped", "failed")] == [1, 0, 2]
    assert "SIGKILL" in report["runs"][0]["reason"]
    assert "No space left" in json.loads((full / "run.json").read_text())["reason"]
    assert statuses(dry_run=True) == ["pending", "pending", "skipped"]


def test_a_timeout_fails_the_run(bench):
    [(_, outcome)] = run_sweep(bench.write_stalling("timeout: 0.5s\nparameters: {seed: 1}")).runs
    assert outcome.status == "failed"
    assert outcome.reason.startswith("timed out after 0.5 s")


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_second_sweep_works_around_the_first_and_finishes_after_its_death(bench, no_kernel, how, code):
    # A shell starts background jobs with SIGINT ignored, and a child would inherit that.
    start = "import signal as s, agentlab.cli as c; s.signal(s.SIGINT, s.default_int_handler); exit(c.main())"
    file = bench.write_stalling("grid: {seed: [1, 2]}")
    with subprocess.Popen([sys.executable, "-c", start, "sweep", file], start_new_session=True) as first:
        try:
            processes = bench.stalled()
            Path("go").touch()
            assert statuses() == ["elsewhere", "done"]
        finally:
            os.killpg(first.pid, how)
    assert first.returncode == code
    assert bench.gone(processes)
    assert statuses() == ["done", "skipped"]
    assert Path("started").read_text().split() == ["1", "2", "1"]
