"""The later notebooks run from top to bottom in a new user's folder, with no network."""

import programs
import pytest
from notebook_cells import run_cells

from agentlab.cli import main
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.parameters import read_parameters


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    assert main(["init", str(folder)]) == 0
    return folder


@pytest.mark.parametrize(
    ("number", "parameters", "files"),
    [
        ("04", {}, {"masking.png", "masking_contrasts.pdf", "masking_means.md", "masking_differences.tex"}),
        ("05", {}, {"calibration.pdf", "calibration_training.png", "efficiency.png", "calibration_floor.pdf"}),
        ("06", {"episodes": 6}, {"interfaces.png", "interfaces.md"}),
        ("07", {}, {"scaling_grid.png", "scaling_compute.pdf", "scaling_slopes.md", "scaling_splits.tex"}),
        ("08", {}, {"planner_rl_roles.pdf", "planner_rl_arms.png", "planner_rl_training.png"}),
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
        (
            "14",
            {"demonstrations": 20, "sft_steps": 2},
            {"coevolution_rounds.png", "coevolution_response.png", "coevolution_means.md"},
        ),
        pytest.param("16", {}, {"web_arms.png", "web_differences.md"}, marks=programs.browser),
        pytest.param("17", {}, {"cross_device_verdicts.md"}, marks=[programs.browser, programs.desktop]),
        ("18", {}, {"staleness_lags.pdf", "staleness_speed.md"}),
        ("19", {"train": True, "screens": 3, "sft_steps": 2}, {"episodes.csv", "grounding.pdf", "pixels.png"}),
        ("20", {"profile": "laptop"}, {"loop_rounds.md"}),
    ],
)
def test_the_later_notebooks_run_offline(project, monkeypatch, tmp_path, number, parameters, files):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (source,) = project.glob(f"notebooks/{number}_*.ipynb")
    given = {"out": str(tmp_path), **({} if number == "17" else {"profile": "smoke"}), **parameters}
    if number == "10":  # in a real kernel
        execute_notebook(source, tmp_path / source.name, given, cwd=project)
    else:
        monkeypatch.chdir(project)
        variables = run_cells(source, given)
        if "run" in variables:  # its cell can be run again, since no later variable passes for a parameter
            first = variables["run"].parameters
            assert read_parameters(variables, list(first.own)) == first
    assert files <= {path.name for path in tmp_path.iterdir()}
