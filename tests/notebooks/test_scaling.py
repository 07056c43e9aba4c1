from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from notebook_cells import study

from agentlab import viz
from agentlab.errors import InputError
from agentlab.experiments.results import Results

CELLS = study("07")
SIZES = (10**4, 10**5, 10**6)


def results(table):
    return Results(pd.DataFrame(table).assign(output_tokens=5, invalid_calls=0), {}, {}, None)


@pytest.fixture(scope="module")
def ladder():
    """Of 100 tasks a team solves 20, and 25 more for each tenfold of its planner and 10 for each of its actor."""
    rows = [
        {
            "arm": f"p{p}a{a}",
            "seed": seed,
            "template": f"t{task % 4}",
            "task_seed": task,
            "success": float(place < 20 + 25 * p + 10 * a),
            "planner_parameters": SIZES[p],
            "actor_parameters": SIZES[a],
            "planner_input_tokens": 90,
            "planner_output_tokens": 10,
            "actor_input_tokens": 50,
        }
        for seed in range(3)
        for p in range(3)
        for a in range(3)
        for task, place in enumerate(np.random.default_rng(seed).permutation(100))
    ]
    return results(rows)


@pytest.fixture(scope="module")
def teams(ladder):
    return CELLS.teams_of(ladder)


def test_slopes_are_points_per_tenfold_size(ladder):
    contrasts = CELLS.contrasts_of(ladder)
    gains = {"planner": 0.25, "actor": 0.10, "all": 0.35, "planner less actor": 0.15, "planner less all": -0.10}
    for (_, name), found in contrasts.items():
        assert found.difference == pytest.approx(gains[name]) and found.interval[0] < gains[name] < found.interval[1]
    assert "Size pays more in the planner: +15.0" in repr(CELLS.conclusion(ladder, contrasts))


def test_each_condition_takes_its_own_teams(ladder):
    """Only the largest planner gains from its actor: 20 points for each tenfold."""
    table = ladder.episodes
    p, a = (np.log10(table[f"{role}_parameters"] / SIZES[0]) for role in ("planner", "actor"))
    found = CELLS.contrasts_of(results(table.assign(success=1.0 * (table["task_seed"] < 10 + 20 * a * (p == 2)))))
    slopes = {where: 100 * each.difference for (where, name), each in found.items() if name == "actor"}
    expected = {"Whole grid": 20 / 3, "Others smallest": 0, "Others largest": 20, "From the second rung": 20 / 3}
    assert slopes == pytest.approx(expected)
    assert found["Whole grid", "planner"].difference == pytest.approx(0.10)
    assert found["From the second rung", "planner"].difference == pytest.approx(0.20)


def test_controls_are_no_teams_and_a_failed_check_gates_every_slope(ladder, teams):
    table = ladder.episodes
    alone = table.query("arm == 'p2a2'").assign(arm="alone", control="planner", actor_parameters=np.nan)
    longer = table.query("arm == 'p0a0'").assign(arm="longer", control="longer planner", actor_parameters=np.nan)
    found = results(pd.concat([alone, longer, table], ignore_index=True))
    assert CELLS.teams_of(found).keys() == teams.keys()
    assert CELLS.contrasts_of(found)[CELLS.LONGER, "planner"].difference == pytest.approx(0.2 - 0.9)
    found.manifest["sweep"] = {"checks": {"Room": {"arm": "alone", "at_most": 0.8}}}
    assert {each.verdict for each in CELLS.contrasts_of(found).values()} == {"not testable here"}


def test_a_budget_is_split_both_ways(teams):
    row = CELLS.split_table(teams).loc["1.0M + 10k"]
    assert row.tolist()[:2] == ["70.0", "40.0"] and row.iloc[2].startswith("+30.0")
    assert CELLS.best_within(teams, 200_000).startswith("planner 100k, actor 100k:")
    with pytest.raises(InputError, match="no team fits"):
        CELLS.best_within(teams, 100)


def test_the_best_team_may_spend_the_budget_on_its_memory_manager(ladder):
    grid = ladder.episodes.assign(memory_parameters=SIZES[0])
    even = grid.query("arm == 'p1a1'").assign(arm="even", memory_parameters=SIZES[1], success=1.0)
    teams = CELLS.teams_of(found := results(pd.concat([grid, even])))
    assert "planner 100k, actor 100k, memory 100k: 100.0%" in repr(CELLS.conclusion(found, CELLS.contrasts_of(found)))
    assert "memory 10k" in CELLS.best_within(teams, 200_000 + SIZES[0])


def test_corrected_intervals_say_so(teams, ladder):
    assert CELLS.split_table(teams).iloc[:, 2].str.endswith("Holm for 3").all()
    assert CELLS.contrasts_of(ladder)[CELLS.PRIMARY].correction.startswith("Holm")  # nothing declared it
    declared = replace(ladder, manifest={"sweep": {"computed_primary": "planner less actor"}})
    corrections = CELLS.slope_table(CELLS.contrasts_of(declared))["Correction"]
    assert corrections.pop(CELLS.PRIMARY) == "primary, uncorrected"
    assert set(corrections) == {f"Holm for {len(corrections)}"}


def test_compute_counts_each_roles_tokens_at_its_size(teams):
    assert CELLS.summary(teams)["flops"][10**6, 10**4] == 2 * (100 * 10**6 + 50 * 10**4)


def test_the_heat_map_has_the_planner_on_its_vertical_axis(teams):
    [cells] = CELLS.grid_figure(CELLS.summary(teams), "").axes[0].collections
    assert cells.get_array()[:, 0].tolist() == pytest.approx([70, 45, 20])  # from the top


def test_other_results_are_refused():
    with pytest.raises(InputError, match="planner_parameters"):
        CELLS.teams_of(results([{"arm": "a", "seed": 0, "template": "t", "task_seed": 1, "success": 1}]))


def test_a_judge_is_measured_on_what_it_scored():
    said = [(1, "pass")] * 6 + [(1, "failed")] * 2 + [(0, "pass"), (0, "failed"), (0, "unscored"), (1, "")]
    rows = [{"arm": "a", "seed": 0, "success": truth, "judge:org/big": outcome} for truth, outcome in said]
    assert viz.judge_table(results(rows)).loc["big"].to_dict() == {
        "Scored": "10 of 11",
        "Agrees (%, 95% interval)": "70.0 (39.7 to 89.2)",
        "A constant answer (%)": "80.0",
        "Cohen's kappa": "0.21",
        "Failures passed": "1 of 2",
    }
