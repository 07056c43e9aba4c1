"""A parameter acts, or is refused."""

import shlex

import pytest
import yaml
from notebook_cells import study

from agentlab import viz
from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.experiments.parameters import check_names, command
from agentlab.files import bundled

CELL = "profile = 'smoke'\nsft_steps = None\ntrain = False\nresults = None"


def notebook(*cells):
    variables = {"In": ["", *cells]}
    for cell in cells:
        exec(cell, variables)
    return variables


def given(**parameters):
    return notebook(CELL, "# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in parameters.items()))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"profile": "lapto"}, "did you mean 'laptop'"),
        ({"rl_step": 3}, "did you mean 'rl_steps'"),
        ({"epochs": 3}, "unknown parameter 'epochs'"),
        ({"sft_batch": 0}, "sft_batch = 0"),
        ({"p_low": 0.9}, "below p_high"),
        ({"rounds": 4}, "rounds has no effect in the notebook n"),
        ({"teacher": "http://localhost/v1?key=hunter2#m"}, "credential"),
        ({"train": "http://me:hunter2@localhost/v1#m"}, "credential"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(InputError, match=message) as caught:
        Run.from_notebook(given(**parameters), "n", unused=["loop"])
    assert "hunter2" not in str(caught.value)


def test_a_notebook_without_a_run_takes_only_the_names_of_its_cell():
    check_names(given(train=True))
    with pytest.raises(InputError, match="unknown parameter 'groups'"):
        check_names(given(groups=3))


def test_a_misspelt_name_stops_the_run_until_its_cell_is_corrected():
    wrong = f"{CELL}\nrl_step = 3"
    with pytest.raises(InputError, match="did you mean 'rl_steps'"):
        Run.from_notebook(notebook(wrong), "n")
    assert Run.from_notebook(notebook(wrong, f"{CELL}\nrl_steps = 3"), "n").config.rl_steps == 3


def test_a_studys_sizes_and_an_earlier_notebook_fill_in_what_is_not_set(tmp_path, monkeypatch):
    def config(*cells):
        return Run.from_notebook(notebook(*cells), "n").config

    monkeypatch.chdir(tmp_path)
    source = (bundled() / "notebooks/02_sft_cold_start.ipynb").read_text(encoding="utf-8")
    (tmp_path / "first.ipynb").write_text(source.replace("sft_batch = None", "sft_batch = 5"), encoding="utf-8")
    cell = "profile = 'tiny'\nafter = 'first'\ndefaults = {'sft_steps': 7, 'groups': 9}\ngroups = 2"
    assert [getattr(config(cell), name) for name in ("sft_steps", "groups", "sft_batch")] == [7, 2, 5]
    assert config(cell.replace("tiny", "smoke")).sft_steps == resolve("smoke").sft_steps
    assert config(CELL, "after = [1]") == resolve("smoke")


def test_a_notebook_that_only_draws_refuses_to_be_asked_for_other_results():
    def draw(variables):
        return Run.from_notebook(variables, "n", passed=["train"]).drawn(recorded)

    recorded = viz.load_results("harness")
    assert draw(given(seed=1, sft_steps=recorded.manifest["config"]["sft_steps"], train=False)) is recorded
    assert draw(notebook(f"{CELL}\nsft_steps = 6\nresults = 'mine'")) is recorded
    for variables in (given(sft_steps=6), given(sft_steps=6, results="mine"), notebook(f"{CELL}\nsft_steps = 6")):
        with pytest.raises(InputError, match="sft_steps = 6 has no effect"):
            draw(variables)


@pytest.mark.parametrize(
    ("record", "parameters"),
    [
        (study("08").record_role_training, {"team": "planning", "rl_roles": "actor"}),
        (study("07").record_ladder, {"team": "planning", "model": "tiny-24x1"}),
        (study("09").record_teams, {"team": "planning", "precedents": "text"}),
        (study("11").record_harness, {"suite": "full", "skills": True}),
        (study("14").record_coevolution, {"memory": True}),
    ],
)
def test_a_study_refuses_what_its_arms_would_override(tmp_path, record, parameters):
    with pytest.raises(InputError, match=f"{[*parameters][-1]} has no effect"):
        record(Run(resolve("smoke", **parameters), tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_another_switches_off_is_refused(tmp_path):
    with pytest.raises(InputError, match="calibrate has no effect without the estimator 'care'"):
        Run.from_notebook(given(estimator="vanilla", calibrate=False, out=str(tmp_path)), "n").train("rl")


def test_a_studys_size_that_the_user_switches_off_is_not_held_against_them(tmp_path, monkeypatch):
    monkeypatch.setattr("agentlab.experiments.stages.Cache.stage", lambda *_: tmp_path)
    cell = "profile = 'tiny'\nsft_steps = 0\ndefaults = {'demonstrations': 9}"
    assert Run.from_notebook(notebook(cell), "n").checkpoint("rl") == str(tmp_path)
    with pytest.raises(InputError, match="demonstrations has no effect without sft_steps"):
        Run.from_notebook(notebook(f"{cell}\ndemonstrations = 9"), "n").checkpoint("rl")


def test_a_command_gives_papermill_the_same_values_in_the_projects_folder(tmp_path, monkeypatch):
    from papermill.cli import _resolve_type

    (tmp_path / "notebooks").mkdir()
    (tmp_path / "mine.jsonl").touch()
    monkeypatch.chdir(tmp_path / "notebooks")
    plain = {"rate": 1e-4, "on": True, "label": "1.10", "word": "a b", "sizes": [1, 2], "weights": {1: 0.5}}
    paths = {"trajectories": "../mine.jsonl", "sample": str(bundled() / "data/samples/trajectories.jsonl")}
    words, found = iter(shlex.split(command("n", plain | paths))[3:]), {}
    for flag in words:
        if flag == "-y":
            found |= yaml.safe_load(next(words))
        else:
            found |= {next(words): (_resolve_type if flag == "-p" else str)(next(words))}
    assert found == plain | {"trajectories": "mine.jsonl", "sample": "data/samples/trajectories.jsonl"}


@pytest.mark.parametrize("setting", [{"interface": "gui"}, {"suite": "full"}])
def test_only_smollm2_gets_its_large_rates(setting):
    usual, own = resolve("laptop"), resolve("laptop", **setting)
    other = resolve("laptop", model="ibm-granite/granite-4.0-350m", **setting)
    assert (other.sft_learning_rate, other.rl_learning_rate) == (usual.sft_learning_rate, usual.rl_learning_rate)
    assert own.sft_learning_rate == resolve("laptop", model=own.model, **setting).sft_learning_rate == 2.5e-3
