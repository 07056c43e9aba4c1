"""The GPU check must notice wrong numbers, and outlive a part that fails."""

import importlib
import sys
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(("precision", "lora"), [("float32", True), ("bfloat16", False)])
def test_agreement_fails_when_the_update_attends_wrongly(script, monkeypatch, precision, lora):
    import torch

    from agentlab.training import update

    def passed():
        return script("gpu_agreement").one_case("random-small", torch.device("cpu"), precision, lora)["passed"]

    assert passed()
    attend = update._attention
    monkeypatch.setattr(update, "_attention", lambda q, k, v, mask, scale: attend(q, k, v, mask.clamp(min=0), scale))
    assert not passed()


@pytest.mark.parametrize(
    ("code", "seconds", "wanted"),
    [
        ("print('{\"passed\": true}')", 600, {"passed": True}),
        ("raise SystemExit(3)", 600, {"passed": False, "error": "exited with status 3"}),
        ("import signal; signal.pause()", 0.1, {"passed": False, "error": "did not end within 0.1 seconds"}),
    ],
)
def test_a_part_that_crashes_or_hangs_is_reported(script, code, seconds, wanted):
    assert script("gpu_check").in_own_process([sys.executable, "-c", code], seconds).items() >= wanted.items()


def test_the_cpus_seeds_are_of_todays_suite(script, core_suite):
    assert set(pd.read_csv(script("gpu_check").CPU_RECORDING)["suite"]) == {core_suite.id}
