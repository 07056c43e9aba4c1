"""Blank cells drop no row, and environment errors decide no comparison."""

import json

import numpy as np
import pandas as pd
import pytest
from notebook_cells import study

from agentlab import viz
from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments.overall import WEIGHTS, overall_score, with_overall
from agentlab.experiments.results import Results, read_results, with_rounds
from agentlab.experiments.statistics import compare, estimate, pass_rates
from agentlab.viz.arms import of_capability

TASKS = np.arange(400)
SETTINGS = {"split": "test", "temperature": 1.0, "round": 2}
MEMORY = viz.Measure("Memory", rows=lambda arm: of_capability("memory", arm))
OVERALL = viz.Measure("Overall", "overall", rows=lambda arm: with_overall(arm.trained))


def arm(name, success, **columns):
    """Eight templates, two of each capability."""
    table = {"arm": name, "seed": 0, "template": [f"t{task % 8}" for task in TASKS], "task_seed": TASKS}
    table |= {"success": np.asarray(success, float), "output_tokens": 10 + TASKS % 7, "invalid_calls": 0}
    return pd.DataFrame(table | {"capability": [list(WEIGHTS)[task % 4] for task in TASKS]} | columns)


def results_of(*arms):
    return Results(pd.concat(arms, ignore_index=True), {}, {}, None)


def saved(tmp_path, *arms, blank=""):
    pd.concat(arms).to_csv(tmp_path / "table.csv", index=False, na_rep=blank)
    return tmp_path / "table.csv"


@pytest.mark.parametrize(("column", "blank"), [*((name, "") for name in (*SETTINGS, "capability")), ("split", "NA")])
def test_rows_with_a_blank_still_count(tmp_path, capsys, column, blank):
    b = arm("b", TASKS >= 100, **SETTINGS)
    b[column] = b[column].mask(TASKS < 80)
    path = saved(tmp_path, arm("a", TASKS >= 200, **SETTINGS), b, blank=blank)
    for flags in ([], ["--split", "test", "--temperature", "1"]):
        assert main(["compare", str(path), *flags, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["b"]["mean"] == 0.75
    results = read_results(path)
    assert viz.summary_table(results).loc["b", "success (%)"] == 75
    assert estimate(with_rounds(results.episodes.query("arm == 'b'")).query("round == 2")).mean == 0.75
    ablation = viz.Ablation(results, measures=(MEMORY, OVERALL))
    for measure in (MEMORY, OVERALL):
        assert ablation.estimates[measure, "b"].mean == pytest.approx(0.75)


@pytest.mark.parametrize(("column", "other"), [("split", "dev"), ("temperature", 0), ("round", 1)])
def test_a_blank_that_could_be_two_values_is_refused(tmp_path, capsys, column, other):
    b = arm("b", TASKS >= 100, **SETTINGS)
    b[column] = b[column].mask(TASKS < 80, other)
    assert main(["compare", str(saved(tmp_path, arm("a", TASKS >= 200), b))]) == 0
    assert "episodes of b left out, of another setting or round: 80" in capsys.readouterr().out
    b[column] = b[column].mask(TASKS >= 397)
    path = saved(tmp_path, arm("a", TASKS >= 200), b)
    assert main(["compare", str(path)]) == 2
    assert f"table.csv: {column} is blank in 3 of the rows" in capsys.readouterr().err
    with pytest.raises(InputError, match="arm b, seed 0, template t5, task_seed 397"):
        viz.summary_table(read_results(path))


def test_blanks_in_the_compared_column_are_counted(tmp_path, capsys):
    b = arm("b", TASKS >= 100, output_tokens=np.where(TASKS < 30, np.nan, TASKS))
    assert main(["compare", str(saved(tmp_path, arm("a", TASKS >= 200), b)), "--column", "output_tokens"]) == 0
    assert "episodes of b left out, with a blank output_tokens: 30" in capsys.readouterr().out


def test_a_log_keeps_the_counts_of_rows_without_a_name():
    funnel = pd.DataFrame({"arm": "a", "what": ["kept", None], "count": [3, 4]})
    assert viz.log_table(Results(arm("a", TASKS * 0), {}, {"funnel": funnel}, None), "funnel").sum().sum() == 7


@pytest.fixture
def steady():
    return arm("a", TASKS // 8 % 5 < 3)


@pytest.fixture
def broken():
    """It passes every task that it does not break, and breaks half."""
    return arm("b", np.where(TASKS < 200, np.nan, 1))


def test_a_difference_that_errors_could_overturn_is_undecided(steady, broken):
    assert estimate(broken).bounds == (0.5, 1) and estimate(steady).bounds is None
    assert estimate(broken, "output_tokens").bounds is None
    found = compare(steady, broken)
    assert (found.difference, found.bounds, found.verdict) == (0.4, (-0.1, 0.4), "undecided")
    assert found.widest[0] < -0.1 and found.interval[0] > 0
    assert compare(broken, steady).bounds == (-0.4, 0.1)
    assert compare(arm("a", TASKS * 0), broken).verdict == "better"


def test_errors_also_undo_equivalence(broken):
    perfect = arm("a", TASKS >= 0)
    assert compare(perfect, broken.dropna()).verdict == "equivalent"
    assert (compare(perfect, broken).verdict, compare(perfect, broken).within_margin) == ("undecided", False)


def test_derived_rates_have_bounds(steady, broken):
    only_memory = arm("b", np.where((TASKS < 200) & (TASKS % 4 == 1), np.nan, 1))
    assert overall_score(only_memory).bounds == pytest.approx((0.9, 1))
    assert compare(with_overall(steady), with_overall(broken), "overall").bounds == pytest.approx((-0.1, 0.4))
    rates = [pass_rates(pd.concat([each, each]), 2) for each in (steady, broken)]
    assert compare(*rates, "pass_all_k").bounds == (-0.1, 0.4)


def test_commands_tables_and_conclusions_give_the_bounds(steady, broken, tmp_path, capsys):
    assert main(["compare", str(saved(tmp_path, steady, broken))]) == 0
    printed = capsys.readouterr().out
    assert "0.500 if all were failures, 1.000 if" in printed and "undecided; environment errors allow -0.100" in printed
    results = results_of(steady, broken)
    assert viz.summary_table(results)["bounds (%)"].tolist() == ["", "50.0 to 100.0"]
    said = str(viz.conclusion(results))
    assert "do not decide" in said and "(bounds 50.0 to 100.0%)" in said and "allow -10.0 to +40.0 points" in said
    difference = viz.Ablation(results).differences().iloc[0]
    assert difference.iloc[0].endswith("bounds -10.0 to +40.0") and difference["Verdict"] == "undecided"


def test_a_slope_that_errors_could_overturn_is_undecided(steady, broken):
    small = steady.assign(planner_parameters=10, actor_parameters=10)
    cells = study("07")
    slope = cells.slope_test(
        cells.teams_of(results_of(small, broken.assign(planner_parameters=1000, actor_parameters=10))), "planner"
    )()
    assert (slope.difference, *slope.bounds) == pytest.approx((0.2, -0.05, 0.2)) and slope.verdict == "undecided"
