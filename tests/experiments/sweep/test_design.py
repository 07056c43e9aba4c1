"""A declared design, from the sweep file to `compare` and `viz.Ablation`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab import viz
from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments import compare, read_results
from agentlab.experiments.sweep import run_sweep
from agentlab.experiments.sweep.design import Checked, Design, design_of

pytestmark = pytest.mark.usefixtures("bench", "no_kernel")
RUNS = "arms: {vanilla: {estimator: vanilla}, care: , slow: {rl_learning_rate: 1e-6}}\ngrid: {seed: [0, 1]}\n"
PRIMARY = "primary: {baseline: vanilla, arm: care}\n"


@pytest.fixture
def sweep(bench):
    def run(text):
        assert not run_sweep(bench.write(RUNS + text), "out").merge_error
        return read_results("out")

    return run


@pytest.fixture
def command(capsys):
    def run(*words):
        capsys.readouterr()
        assert main(["compare", "out", "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_design_reaches_the_manifest_and_repeats_no_run(sweep, no_kernel):
    assert design_of(sweep("")) == Design()
    assert sweep(PRIMARY).manifest["sweep"]["primary"] == {"baseline": "vanilla", "arm": "care"}
    assert len(no_kernel) == 6


def test_the_command_leads_with_the_primary_contrast_and_corrects_the_rest(sweep, command):
    arms = dict(list(sweep(PRIMARY).episodes.groupby("arm")))
    found = command()
    assert (found["arms"], found["primary"]) == (["vanilla", "care"], True)
    assert tuple(found["interval"]) == compare(arms["vanilla"], arms["care"]).interval
    assert [each["correction"] for each in found["comparisons"]] == ["uncorrected", "Holm for 2", "Holm for 2"]
    assert command("--arms", "care", "vanilla")["primary"]
    for other in (["--column", "output_tokens"], ["--fixed-templates"]):
        assert {(each["primary"], each["correction"]) for each in command(*other)["comparisons"]} == {
            (False, "Holm for 3")
        }


def test_the_primary_contrast_brings_its_column_and_scope(sweep, command):
    sweep("primary: {baseline: sft, arm: care, column: output_tokens, fixed_templates: yes}")
    found = command()
    assert (found["column"], found["primary"]) == ("output_tokens", True) and "are fixed" in found["notes"][0]


def test_an_ablation_corrects_all_but_the_primary_contrast_together(sweep, tmp_path):
    results = sweep(PRIMARY)
    some = viz.Measure("Some", rows=lambda arm: arm.trained.query("task_seed < 4"))
    ablation = viz.Ablation(
        results, "", [viz.SUCCESS, some], [("vanilla", "care"), ("sft", "care")], only_drawn=["slow"]
    )
    assert list(ablation.differences()["Correction"]) == ["primary, uncorrected", *["Holm for 3"] * 3]
    assert ablation.compare(some, "care", "sft").correction == "Holm for 3"
    assert ablation.compare(some, "slow", "sft").correction == "Holm for 4"
    assert repr(ablation.conclusion()).startswith("The primary contrast. Success, CARE against Vanilla GRPO")
    for file in viz.export(ablation.differences(), tmp_path / "table"):
        assert all(words in file.read_text() for words in ("primary, uncorrected", "Holm for 3", "a pilot"))
    assert viz.Ablation(results).contrasts[0] == ("vanilla", "care")


def test_a_primary_contrast_may_be_on_a_measure_of_the_notebook(sweep, command):
    results = sweep("primary: {baseline: vanilla, arm: care, measure: Some}")
    some = viz.Measure("Some", rows=lambda arm: arm.trained.query("task_seed < 4"))
    ablation = viz.Ablation(results, "", [viz.SUCCESS, some])
    assert [ablation.is_primary(measure, "vanilla", "care") for measure in ablation.measures] == [False, True]
    assert not command()["primary"]


@pytest.mark.parametrize(
    ("check", "found", "passed"),
    [
        ("{arm: care, at_least: 0.5, at_most: 0.95}", "0.8333", True),
        ("{arm: care, at_most: 0.5}", "0.8333", False),
        ("{arm: care, baseline: vanilla, column: output_tokens, at_least: 1}", "0", False),
        ("{arm: care, curve: rl, column: reward, at_least: 0.3}", "0.375", True),
        ("{arm: care, column: missing, at_most: 1}", "not in the results", False),
        ("{arm: base, at_most: 1}", "not in the results", False),
    ],
)
def test_a_failed_check_makes_every_verdict_not_testable(sweep, command, check, found, passed):
    ablation = viz.Ablation(sweep(f"{PRIMARY}checks:\n  It moves: {check}"), measures=[viz.SUCCESS])
    assert ablation.check_table().loc["It moves", "Found"] == found
    assert f"It moves: {'passed' if passed else 'failed'}" in repr(ablation.conclusion())
    printed = command()
    assert printed["checks"] == {"It moves": passed}
    verdicts = [*ablation.differences()["Verdict"], *(each["verdict"] for each in printed["comparisons"])]
    assert {verdict == "not testable here" for verdict in verdicts} == {not passed}


def test_a_check_of_ones_own_counts_too(sweep):
    ablation = viz.Ablation(sweep(""), checks=[Checked("The data differ", 0.01, at_least=0.1)])
    assert set(ablation.differences()["Verdict"]) == {"not testable here"}


def test_a_misspelt_arm_is_refused_before_any_run(bench):
    with pytest.raises(InputError, match=r"line 6: unknown arm 'cares'.*did you mean 'care'"):
        run_sweep(bench.write(RUNS + "primary:\n  baseline: sft\n  arm: cares"), "out")
    assert not Path("out").exists()


def test_a_damaged_design_in_a_manifest_is_named(sweep):
    with pytest.raises(InputError, match="manifest's sweep, primary: baseline"):
        viz.Ablation(replace(sweep(""), manifest={"sweep": {"primary": {"arm": "care"}}}))


def test_a_primary_contrast_that_the_notebook_computes_is_declared_in_words(sweep, command):
    assert design_of(sweep("computed_primary: One slope less another\n")).computed_primary == "One slope less another"
    assert not command()["primary"]
    with pytest.raises(InputError, match=r"line 5: .*either primary or computed_primary"):
        sweep(PRIMARY + "computed_primary: One slope less another\n")
