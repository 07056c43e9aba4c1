import json
import sys
from pathlib import Path

import nbformat
import pytest

from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments import fingerprint as hashes
from agentlab.experiments.config import resolve
from agentlab.experiments.sweep import run_sweep
from agentlab.experiments.sweep.plan import plan_runs
from agentlab.experiments.sweep.spec import read_spec

CELL = """
%load_ext autoreload
profile = "laptop"
seed = 0
sft_steps = None  # None = the profile's value
p_low, calibrate, report_to = None, None, None
rate = 0.1
count = 1
word = "a"
flag = False
sizes = (1, 2)
free = None
weights: dict[int, float] = {1: 1.0}
named = {"a": 0}
either: int | Literal["auto"] = "auto"
share: Annotated[float, Field(le=1)] = 0
own: MyType = make()
api_key = ""
out = None
"""
SUITE = """
from agentlab.tasks import DONE, Scenario, Suite
suite = Suite("mine")
suite.template("direct")(lambda draw: Scenario(f"GOAL {draw.pick(range(99))}", [DONE]))
"""


def plan(file="sweep.yaml"):
    return [run for run, _ in run_sweep(file, dry_run=True).runs]


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("rate", "1e-4", 1e-4),
        ("rate", "2", 2.0),
        ("count", "1e3", 1000),
        ("count", "010", 10),
        ("count", "1_000", 1000),
        ("count", "'7'", 7),
        ("word", "no", "no"),
        ("word", "1.10", "1.10"),
        ("word", "2024-01-02", "2024-01-02"),
        ("flag", "on", True),
        ("calibrate", "Off", False),
        ("sizes", "[3, 4, 5]", [3, 4, 5]),
        ("free", "[1e-4, off, 'on', {a: 1:30}]", [1e-4, False, "on", {"a": "1:30"}]),
        ("free", "{1: a, '2': b, 0.5: c, on: d}", {1: "a", "2": "b", 0.5: "c", "on": "d"}),
        ("weights", "{1: 0.5, '2': 2}", {1: 0.5, 2: 2.0}),
        ("named", "{7: 1}", {"7": 1}),
        ("either", "4", 4),
        ("either", "auto", "auto"),
        ("own", "5", 5),
        ("sft_steps", "None", None),
        ("report_to", "tensorboard", "tensorboard"),
        ("report_to", "[tensorboard]", ["tensorboard"]),
    ],
)
def test_values_mean_what_the_user_meant(bench, name, written, meant):
    [run] = plan(bench.write(f"parameters:\n  {name}: {written}", CELL))
    assert repr(run.parameters[name]) == repr(meant)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("grids: {}", 2, "did you mean 'grid'"),
        ("grid:\n  sft_step: [1]", 3, "did you mean 'sft_steps'"),
        ("grid:\n  sft_steps:\n  - 1\n  - -1", 5, "greater than or equal to 0"),
        ("grid:\n  seed: 3", 3, "needs a list"),
        ("grid:\n  seed: []", 3, "needs a list"),
        ("grid:\n  seed: [0]\n  seed: [1]", 4, "given twice"),
        ("grid:\n  seed: [0, 0]", 3, "same configuration"),
        ("grid:\n  rate: [1e-4, 0.0001]", 3, "same configuration"),
        (f"arms:\n  a:\n  b: {{sft_steps: {resolve().sft_steps}}}", 4, "'a seed=0' and 'b seed=0' resolve to the same"),
        ("parameters: {seed: 1}\ngrid: {seed: [2]}", 3, "also has a fixed value"),
        ("parameters:\n  seed: [0, 1]", 3, "under 'grid'"),
        ("parameters:\n  seed: on", 3, "valid integer"),
        ("parameters:\n  count: 0.5", 3, "annotate it"),
        ("parameters:\n  count:", 3, "valid integer"),
        ("parameters:\n  rate: 0,5", 3, "valid number"),
        ("parameters:\n  rate: 1e999", 3, "finite"),
        ("parameters:\n  rate: nan", 3, "finite"),
        ("parameters:\n  share: 2", 3, "less than or equal to 1"),
        ("parameters:\n  p_low: 0.99", 3, "must be below p_high"),
        ("parameters:\n  profile: lapton", 3, "did you mean 'laptop'"),
        ("parameters:\n  out: here", 3, "--out"),
        ("parameters:\n  api_key: hunter2", 3, "credential"),
        ("parameters:\n  word: http://me:hunter2@localhost/v1", 3, "credential"),
        ("grid:\n  word: ['http://localhost/v1?key=hunter2#m']", 3, "credential"),
        ("parameters: [seed]", 2, "name: value"),
        ("parameters:\n\tseed: 1", 3, "spaces, not tabs"),
        ("parameters:\n  word: !!python/name:os.getcwd ''", 3, "not supported"),
        ("parameters:\xa0\n  seed: 1\ngrid: {}", 3, "line 2 has a non-breaking space"),
        ("timeout: 1:30", 2, "30m"),
        ("cpus: 1.5", 2, "whole number"),
        ("outputs: [wrod]", 2, "did you mean 'word'"),
        ("primary: [a, b]", 2, "primary: Input should be"),
        ("primary: {arm: a}", 2, "baseline: Field required"),
        ("primary: {arm: a, baseline: a}", 2, "must differ"),
        ("primary: {arm: a, baseline: b, colum: turns}", 2, "colum: Extra inputs"),
        ("checks:\n  moves: {arm: a}", 2, "moves: a check needs at_least"),
        ("checks:\n  moves: {arm: a, at_least: 2, at_most: 1}", 2, "in that order"),
        ("checks:\n  moves: {arm: a, at_least: nan}", 2, "finite"),
        ("format_version: 2", 2, "format_version 1"),
        ("---\ngrid: {}", 3, "second document"),
        pytest.param("grid: " + "[" * 50_000, 2, "levels deep", id="deep"),
        ("grid: &loop [*loop]", 2, "levels deep"),
        pytest.param(f"grid: {{seed: {list(range(101))}, count: {list(range(101))}}}", 2, "10,000 runs", id="wide"),
        pytest.param(
            "grid: [&a0 x" + "".join(f", &a{n + 1} [{f'*a{n},' * 9}]" for n in range(9)) + "]",
            2,
            "100,000 values",
            id="aliases",
        ),
    ],
)
def test_bad_input_names_the_line_and_starts_nothing(bench, capsys, text, line, cause):
    assert main(["sweep", bench.write(text, CELL)]) == 2
    message = capsys.readouterr().err
    assert message.startswith(f"agentlab: sweep.yaml, line {line}: ")
    assert cause in message
    assert "hunter2" not in message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("sweep.yaml", "", "needs 'notebook"),
        ("sweep.yaml", "notebook: none.ipynb", "no notebook 'none.ipynb'"),
        pytest.param("sweep.yaml", "#" * 2**21, "larger than", id="large"),
        ("toy.ipynb", "{", "not a notebook"),
        ("toy.ipynb", "[]", "not a notebook"),
    ],
)
def test_unusable_files(bench, name, content, cause):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        plan()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(bench, encoding):
    Path("other.yaml").write_text(Path("sweep.yaml").read_text(), encoding=encoding, newline="\r\n")
    assert [run.key for run in plan("other.yaml")] == [run.key for run in plan()]


def test_dry_run_lists_arms_crossed_with_the_grid_and_writes_nothing(bench, capsys):
    assert main(["sweep", "sweep.yaml", "--dry-run", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("done", "skipped", "failed", "pending")] == [0, 0, 0, 4]
    assert [(run["arm"], run["seed"]) for run in report["runs"]] == [
        (f"{arm},rl_learning_rate=0.0001", seed) for seed in (0, 1) for arm in ("vanilla", "care")
    ]
    assert not Path("runs").exists()


def test_a_shared_cache_and_a_new_label_keep_the_key(bench):
    cell = "seed = 0\narm = None\ncache = None"
    [first] = plan(bench.write("format_version: '1'\narms: {one: }", cell))
    [second] = plan(bench.write("arms: {two: }\nparameters: {cache: elsewhere}", cell))
    assert first.key == second.key
    assert second.parameters == {"arm": "two", "cache": "elsewhere"}


def test_arms_can_extend_each_other(bench):
    runs = plan(bench.write("arms:\n  a: &a {count: 2, word: x}\n  b: {<<: *a, word: y}", CELL))
    assert [(run.config["count"], run.config["word"]) for run in runs] == [(2, "x"), (2, "y")]


def test_a_notebook_without_a_profile_keeps_its_own_meanings(bench):
    [run] = plan(bench.write("parameters: {optimizer: sgd}", "optimizer = 'adam'\ncache = True"))
    assert run.parameters == {"optimizer": "sgd"}


def test_the_key_follows_configuration_inputs_and_code(bench, monkeypatch):
    def key(text="", cell="pass"):
        return plan(bench.write("outputs: [free]\nparameters:\n  word: data\n  free: log\n" + text, CELL, cell))[0].key

    Path("data").mkdir()
    first = key()
    Path("log").write_text("written by the notebook")
    assert key("  count: 1\n  share: 0.0\ntimeout: 5") == first
    keys = [first, key("  count: 2"), key(cell="print()")]
    for content in "ab":
        Path("data", "weights").write_text(content)
        keys.append(key())
    monkeypatch.setattr("agentlab.experiments.sweep.plan.package_fingerprint", lambda _: "edited")
    assert len({*keys, key()}) == 6


def test_the_key_follows_a_users_suite(bench, monkeypatch):
    def key(goal):
        Path("swept.py").write_text(SUITE.replace("GOAL", goal))
        return plan(bench.write("parameters: {suite: 'swept:suite'}", "profile = 'smoke'\nsuite = None"))[0].key

    monkeypatch.setattr(sys, "path", list(sys.path))
    assert key("Old") != key("New") == key("New") != key("Old") == key("Old")
    with pytest.raises(InputError, match=r"sweep.yaml, line 2: suite swept:suite: .*SyntaxError"):
        key('"')


def test_the_flag_names_the_suite_unless_the_file_varies_it(bench, capsys):
    flags, cell = ["--suite", "android", "--dry-run", "--json"], "profile = 'smoke'\nsuite = None"
    assert main(["sweep", bench.write("parameters: {suite: core}", cell), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0]["config"]["suite"] == "android"
    assert main(["sweep", bench.write("grid: {suite: [core]}", cell), *flags]) == 2
    assert "--suite: sweep.yaml varies the suite" in capsys.readouterr().err


@pytest.mark.parametrize("suite", ["__main__:suite", "written_by_a_cell:suite"])
def test_a_suite_that_the_notebook_makes_is_not_needed_to_plan(bench, monkeypatch, suite):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert plan(bench.write("", f"profile = 'smoke'\nsuite = {suite!r}"))[0].config["suite"] == suite


def test_code_fingerprint_ignores_presentation(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "PACKAGE", tmp_path)
    seen = []
    for folder in ("reward", "viz", "cli", "training"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.py").write_text("x = 1")
        seen.append(hashes.code_fingerprint.__wrapped__())
    assert seen[0] == seen[1] == seen[2] != seen[3]


def test_input_fingerprint(tmp_path):
    assert [hashes.input_fingerprint(text) for text in ("", "org/model", "x" * 5000, "a\0")] == [None] * 4
    seen = set()
    for size in (2**21, 2**22):
        with (tmp_path / "weights").open("wb") as file:
            file.truncate(size)
        seen.add(hashes.input_fingerprint(str(tmp_path / "weights")))
    assert len(seen - {None}) == 2


def test_the_first_seed_may_have_values_of_its_own(bench):
    runs = plan(bench.write("parameters: {count: 2}\nfirst_seed: {count: 3}\ngrid: {seed: [5, 6]}", CELL))
    assert [(run.seed, run.config["count"]) for run in runs] == [(5, 3), (6, 2)] and runs[0].arm == runs[1].arm
    with pytest.raises(InputError, match="line 2: first_seed needs a grid with seeds"):
        plan(bench.write("first_seed: {count: 3}", CELL))


def test_a_default_that_a_later_line_changes_is_not_taken_for_its_first_value(tmp_path):
    cell = nbformat.v4.new_code_cell("kept = 1\nraised = 1\nraised += 1", metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "own.ipynb")
    (tmp_path / "own.yaml").write_text("notebook: own.ipynb\n")
    [run] = plan_runs(read_spec(tmp_path / "own.yaml"), tmp_path / "out")
    assert run.config == {"kept": 1}
