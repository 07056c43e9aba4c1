import json
from pathlib import Path

from agentlab.cli import main
from agentlab.experiments.sweep import run_sweep
from agentlab.training.releases import Content, Releases

GATE = """
import os
from agentlab.errors import AwaitingReview
if not os.path.exists("approved"):
    raise AwaitingReview("decide:\\n  agentlab releases store approve 12ab")
"""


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
