import ast
import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import product
from math import sqrt
from statistics import fmean, pstdev

import nbformat
import pytest
from matplotlib.figure import Figure
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from agentlab import training
from agentlab.cli import main
from agentlab.episode import Verdict
from agentlab.experiments import Run, read_results, resolve
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.parameters import cells_of
from agentlab.experiments.sweep import run_sweep
from agentlab.files import bundled
from agentlab.planner import LocalPolicy
from agentlab.tasks import load_suite


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A new user's folder after `agentlab init`, edits to notebooks 02 and 03, and the main job, offline."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        assert main(["init", str(folder)]) == 0
        sft = folder / "notebooks/02_sft_cold_start.ipynb"
        edited = sft.read_text().replace("sft_batch = None", "sft_batch = 6")
        edited = edited.replace("sft_steps = None", "sft_steps = 2 * 25")
        sft.write_text(edited.replace("    return wrong", "    return wrong | {0}"))
        rl = folder / "notebooks/03_care_grpo.ipynb"
        rl.write_text(rl.read_text().replace("    rate = fmean(", "    return [0.25] * len(group)\\n    rate = fmean("))
        command = [sys.executable, "-m", "agentlab", "run", "--profile", "smoke", "-p", "lora_rank", "0", "--json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout), done.stderr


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
    variables = {"run": Run(resolve("smoke")), "fmean": fmean, "pstdev": pstdev, "sqrt": sqrt}
    cells = nbformat.read(bundled() / "notebooks/03_care_grpo.ipynb", 4).cells
    exec(next(cell.source for cell in cells if cell.source.startswith("def care")).rpartition("\n")[0], variables)
    for wins, calibrate in product(range(9), (True, False)):
        verdicts = [Verdict("success", 1, "")] * wins + [Verdict("failure", i / 9, "") for i in range(8 - wins)]
        notes = [{"reward": float(i < wins), "cost": i / 10} for i in range(8)]
        group = [replace(episode, verdict=v, metadata=n) for v, n in zip(verdicts, notes, strict=True)]
        assert variables["care"](group, calibrate=calibrate) == training.care(group, calibrate=calibrate)


def run_cells(source, parameters):
    """In this process, with the parameters as papermill injects them. A figure is drawn when it is exported."""
    notebook = parameterize_notebook(load_notebook_node(str(source)), parameters)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    variables = {"In": [], "display": lambda *_: None}
    for cell in cells:
        variables["In"].append(cell)
        *first, last = ast.parse(cell).body
        exec(compile(ast.Module(first, []), source.name, "exec"), variables)
        if not isinstance(last, ast.Expr):
            exec(compile(ast.Module([last], []), source.name, "exec"), variables)
        elif not isinstance(shown := eval(ast.unparse(last), variables), Figure):
            for method in ("_repr_html_", "_repr_markdown_", "_repr_png_"):
                getattr(shown, method, lambda: None)()


@pytest.mark.parametrize(
    ("number", "parameters", "files"),
    [
        ("04", {}, {"masking.png", "masking.pdf", "masking_means.md", "masking_differences.tex"}),
        ("05", {}, {"calibration.pdf", "calibration_training.png", "efficiency.png", "terse.png"}),
        ("06", {"episodes": 6}, {"interfaces.png", "interfaces.md"}),
        ("07", {}, {"scaling_grid.png", "scaling_compute.pdf", "scaling_slopes.md", "scaling_splits.tex"}),
        ("08", {}, {"planner_rl_arms.png", "planner_rl_training.png"}),
        ("09", {}, {"teams_arms.png", "teams_judges.png", "teams_agreement.md"}),
        (
            "10",
            {"demonstrations": 20, "sft_steps": 2, "eval_episodes": 4, "rival": "noop"},
            {"episodes.csv", "mine.pdf"},
        ),
        ("11", {}, {"harness_arms.png", "harness_cost.pdf", "harness_means.md"}),
        ("12", {}, {"histories_lengths.png", "histories_means.md"}),
        (
            "13",
            {"demonstrations": 20, "sft_steps": 2},
            {"flywheel_arms.png", "releases"},
        ),
        ("14", {}, {"coevolution_rounds.png", "coevolution_response.png", "coevolution_means.md"}),
    ],
)
def test_the_later_notebooks_run_offline(project, monkeypatch, tmp_path, number, parameters, files):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (source,) = project[0].glob(f"notebooks/{number}_*.ipynb")
    given = {"profile": "smoke", "out": str(tmp_path), **parameters}
    if number == "10":  # its suite is in `__main__`
        execute_notebook(source, tmp_path / source.name, given, cwd=project[0])
    else:  # a kernel for each would spend most of its time on imports
        monkeypatch.chdir(project[0])
        run_cells(source, given)
    assert files <= {path.name for path in tmp_path.iterdir()}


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


@pytest.mark.parametrize(("policy", "rate"), [("oracle", 1), ("noop", 0)])
def test_eval_of_scripted_policies(capsys, tmp_path, policy, rate):
    assert (
        main(
            [
                "eval",
                "--policy",
                policy,
                "--episodes",
                "40",
                "--held-out-episodes",
                "4",
                "--out",
                str(tmp_path),
                "--json",
            ]
        )
        == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert (printed["episodes"], printed["success_rate"], printed["environment_errors"]) == (40, rate, 0)
    assert printed["interval"][0] <= rate <= printed["interval"][1] and printed["held_out"]["episodes"] == 4
    assert len(read_results(tmp_path).episodes) == 44
    assert main(["eval", "--policy", policy, "--out", str(tmp_path)]) == 2  # and the first results stay
    assert len(read_results(tmp_path).episodes) == 44


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --profile tinny", "did you mean 'tiny'"),
        ("run -p sft_step 3", "did you mean 'sft_steps'"),
        ("run -p rounds 2", "no effect in the main job"),
        ("run -p estimator vanilla -p calibrate False", "no effect without the estimator 'care'"),
        ("run -p teacher http://localhost/v1?key=sk-FAKE#m", "credential"),
        ("run -p rl_steps many", "rl_steps"),
        ("run -p suite nowhere:suite", "nowhere"),
        ("run --suite nowhere:suite", "nowhere"),
        ("run --suite core -p suite android", "different suites"),
        ("eval --policy oracle --split tset", "did you mean 'test'"),
        ("eval --policy oracle --episodes 0", "--episodes"),
        ("eval --policy ./nothing", "not a model folder"),
        ("eval --policy oracle --allow-shell", "need --device"),
        ("eval --policy oracle --screenshots plain", "need the interface"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_init_keeps_a_users_edits(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    notebook = tmp_path / "notebooks" / "02_sft_cold_start.ipynb"
    notebook.write_text("mine")
    assert main(["init", str(tmp_path)]) == 0 and notebook.read_text() == "mine"
    assert (tmp_path / "data/results/main/episodes.csv").is_file()
