"""The main job as a new user runs it: from the built wheel, outside the checkout."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import nbformat
import pytest

from agentlab import training
from agentlab.cli import main
from agentlab.episode import Verdict
from agentlab.experiments import Run, read_results, resolve
from agentlab.experiments.parameters import cells_of
from agentlab.experiments.sweep import run_sweep
from agentlab.planner import LocalPolicy
from agentlab.tasks import load_suite

WHERE_FROM = """
import json, pathlib, sys
files = [module.__file__ for name, module in list(sys.modules.items()) if name.split(".")[0] == "agentlab"]
pathlib.Path("modules.json").write_text(json.dumps(files))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory, pytestconfig):
    """A folder that holds the wheel's files and no dependency."""
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    offline = ["--no-isolation"] if find_spec("hatchling") else []  # or else `build` fetches it
    python("-m", "build", "--wheel", *offline, "--outdir", wheels, pytestconfig.rootpath)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, *wheels.glob("*.whl"))
    return site


def python(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def project(tmp_path_factory, installed):
    """A new user's folder after `agentlab init`, edits to notebooks 02 and 03, and the main job, offline."""
    folder = tmp_path_factory.mktemp("project")
    outside = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(installed), "HF_HUB_OFFLINE": "1"}}
    python(installed / "bin/agentlab", "init", ".", **outside)
    sft = folder / "notebooks/02_sft_cold_start.ipynb"
    edited = sft.read_text().replace("sft_batch = None", "sft_batch = 6")
    edited = edited.replace("sft_steps = None", "sft_steps = 2 * 25")
    sft.write_text(edited.replace("    return wrong", "    return wrong | {0}"))
    rl = nbformat.read(folder / "notebooks/03_care_grpo.ipynb", 4)
    for cell in rl.cells:
        cell.source = cell.source.replace("    rate = fmean(", "    return [0.25] * len(group)\n    rate = fmean(")
    rl.cells.append(nbformat.v4.new_code_cell(WHERE_FROM))
    nbformat.write(rl, folder / "notebooks/03_care_grpo.ipynb")
    done = python(installed / "bin/agentlab", "run", "--profile", "smoke", "-p", "lora_rank", "0", "--json", **outside)
    return folder, json.loads(done.stdout), done.stderr


def test_the_wheel_is_whole_and_is_what_ran(project, installed, pytestconfig):
    def stubs(root):
        return {file.relative_to(root) for kind in ("pyi", "js") for file in root.glob(f"agentlab/**/*.{kind}")}

    assert stubs(installed) == stubs(pytestconfig.rootpath) != set()
    files = json.loads((project[0] / "modules.json").read_text())
    assert len(files) > 20 and all(Path(file).is_relative_to(installed) for file in files)
    assert read_results(project[0] / "runs/smoke").manifest["commit"] is None


def test_the_main_jobs_notebooks_run_and_the_report_is_written(project):
    folder, printed, progress = project
    assert list(printed["success_rate"]) == ["base", "sft", "care"] and "RL: 2/2" in progress
    assert "care" in (folder / printed["report"]).read_text()
    for source in (folder / "notebooks").glob("0[123]_*.ipynb"):
        cells = nbformat.read(folder / "runs/smoke/notebooks" / source.name, 4).cells
        assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    results = read_results(folder / "runs/smoke")
    assert (
        results.curves["rl"]["grad_norm"].max() > 0 and (folder / printed["models"]["care"] / "config.json").is_file()
    )
    assert len(results.episodes) == 3 * 24 and set(results.curves) == {"sft", "rl"}
    assert results.manifest["command"] == "agentlab run --profile smoke -p lora_rank 0"
    assert str(folder) not in json.dumps(results.manifest)


def test_rl_goes_on_from_the_model_of_the_edited_notebook(project):
    results = read_results(project[0] / "runs/smoke")
    assert (results.manifest["config"]["sft_batch"], results.manifest["config"]["sft_steps"]) == (6, 50)
    (trained,) = project[0].glob("runs/smoke/cache/sft-*")
    assert results.manifest["models"]["sft"] == trained.name and len(results.curves["sft"]) == 50


def test_the_methods_in_the_cells_are_what_is_trained(project):
    curves = read_results(project[0] / "runs/smoke").curves
    assert curves["rl"]["advantage_scale"].tolist() == [0.25] * 2 and "no longer the library's" in project[2]
    run = Run(resolve("smoke"), cache=project[0] / "runs/smoke/cache")
    form = LocalPolicy.load(project[0] / project[1]["models"]["sft"]).format
    kinds = [
        kind for episode in run.curated for _, kind in training.token_kinds(training.tokenise(episode, form), form)
    ]
    assert curves["sft"]["tokens"].mean() < 0.8 * 6 * kinds.count("trained") / len(run.curated)  # no first turns


def test_as_they_come_the_cells_are_the_librarys_methods(marked_demonstrations):
    rule, full = cells_of("02_sft_cold_start", "method")["erroneous_turns"], load_suite("full").tasks("train", 93)
    shown = map(training.mark_errors, training.demonstrations(full, mistake_rate=0.3), full)
    for episode in (*marked_demonstrations, *shown):
        assert rule(episode) == {index for index, turn in enumerate(episode.turns) if turn.masked}
    variables = cells_of("03_care_grpo", "method", run=Run(resolve("smoke")))
    for wins, calibrate in product(range(9), (True, False)):
        verdicts = [Verdict("success", 1, "")] * wins + [Verdict("failure", i / 9, "") for i in range(8 - wins)]
        notes = [{"reward": float(i < wins), "cost": i / 10} for i in range(8)]
        group = [replace(episode, verdict=v, metadata=n) for v, n in zip(verdicts, notes, strict=True)]
        assert variables["care"](group, calibrate=calibrate) == training.care(group, calibrate=calibrate)


def test_a_sweep_over_the_rl_notebook_shares_the_cold_start(project, monkeypatch, capsys):
    folder = project[0]
    monkeypatch.chdir(folder)
    (folder / "own_method.py").write_text("def ranks(group): return [2.0, -2.0] * (len(group) // 2)")
    (folder / "arms.yaml").write_text(
        "notebook: notebooks/03_care_grpo.ipynb\n"
        "parameters: {profile: smoke, cache: runs/smoke/cache, sft_learning_rate: 4e-3, report_to: tensorboard}\n"
        "arms: {mine: {estimator: 'own_method:ranks'}}\n"
    )
    run_sweep(folder / "arms.yaml", folder / "arms")
    assert set(read_results(folder / "arms").episodes["arm"]) == {"base", "sft", "mine"}
    assert read_results(folder / "arms").curves["rl"]["advantage_scale"].tolist() == [2, 2]
    assert len(list(folder.glob("runs/smoke/cache/tensorboard/mine-seed0-rl-*/events*"))) == 1
    assert re.search(r"mine seed=0: (RL|Evaluating rl): \d+/", capsys.readouterr().err)
    assert len(list(folder.glob("runs/smoke/cache/sft-*"))) == 1


def test_eval_takes_a_checkpoint(project, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # float32 on any processor, as in the smoke profile
    (checkpoint,) = project[0].glob("runs/smoke/cache/sft-*")
    assert main(["eval", "--policy", str(checkpoint), "--episodes", "20", "--out", str(tmp_path), "--json"]) == 0
    recorded = read_results(project[0] / "runs/smoke").episodes.query("arm == 'sft' and held_out == 0")
    assert json.loads(capsys.readouterr().out)["output_tokens"] == pytest.approx(
        recorded["output_tokens"].mean(), rel=0.2
    )
