"""The primary contrast, the turn budget and foregone claims, on results whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from notebook_cells import script, study

from agentlab.experiments.results import Results
from agentlab.experiments.statistics import compare
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.viz import SUCCESS
from agentlab.viz.arms import colour, title

CELLS, Claim = study("04"), script("claims").Claim
ARMS = {"masked": (0.9, 3), "dropped": (0.8, 3), "masked_0.3": (0.9, 3), "dropped_0.3": (0.5, 5)}  # success and turns


@pytest.fixture(scope="module")
def ablation():
    rng = np.random.default_rng(0)
    rows = [
        (arm, seed, f"t{task % 6}", task, float(rng.random() < rate), turns)
        for arm, (rate, turns) in ARMS.items()
        for seed in range(5)
        for task in range(60)
    ]
    table = pd.DataFrame(rows, columns=["arm", "seed", "template", "task_seed", "success", "turns"])
    return CELLS.masking_ablation(Results(table, {}, {}, None))


def test_only_the_primary_contrast_has_a_plain_interval_and_says_so(ablation):
    rows = dict(list(ablation.results.episodes.groupby("arm")))
    assert ablation.compare(*CELLS.PRIMARY).interval == compare(rows["dropped_0.3"], rows["masked_0.3"]).interval
    labelled = ablation.differences().query("Correction == 'uncorrected'")
    assert labelled.index.tolist() == [("Masked, rate 0.3 against Episodes dropped, rate 0.3", "Success")]
    assert ["Primary" in text.get_text() for text in CELLS.contrast_figure(ablation).axes[0].texts] == [True, False]
    assert CELLS.seed_table(ablation).shape == (5, len(ARMS))
    conclusion = repr(CELLS.conclusion(ablation))
    assert conclusion.startswith("The primary contrast. Success, Masked, rate 0.3 against")


def test_an_arm_keeps_its_colour_at_every_dose():
    assert colour("dropped_0.3") == colour("dropped") and title("dropped_0.3") != title("dropped")


def test_an_episode_counts_from_the_budget_that_it_fits_in(ablation):
    line = CELLS.by_budget(ablation).query("arm == 'dropped_0.3'")
    whole = 100 * ablation.estimates[SUCCESS, "dropped_0.3"].mean
    assert list(line["success"]) == pytest.approx([whole * (budget >= 5) for budget in range(2, 13)])


def test_a_smaller_budget_fails_exactly_the_longer_episodes(core_suite):
    tasks = core_suite.tasks("dev", 20)
    whole, cut = (run_episodes(oracle(), tasks, Harness(max_turns=budget)) for budget in (24, 3))
    assert [bool(episode.success) for episode in cut] == [len(episode.turns) <= 3 for episode in whole]


def test_a_foregone_claim_is_neither_reproduced_nor_refuted(ablation):
    claim = ("Success", "dropped_0.3", "masked_0.3")
    found = ablation.compare(*CELLS.PRIMARY)
    assert Claim("", *claim, "higher").verdict(found) == "reproduced"
    assert Claim("", *claim, "higher", foregone="It was built in.").verdict(found) == "not testable here"


def test_a_claim_that_environment_errors_could_overturn_is_undecided(ablation):
    table = ablation.results.episodes
    broken = table.assign(success=table["success"].mask((table["arm"] == "dropped_0.3") & (table.index % 5 > 0)))
    claim = Claim("", "Success", "dropped_0.3", "masked_0.3", "higher")
    found = CELLS.masking_ablation(Results(broken, {}, {}, None)).compare(SUCCESS, claim.a, claim.b)
    assert found.interval[0] > 0 and claim.verdict(found) == "undecided"
    assert "bounds" in script("findings").estimate_text(SUCCESS, found)
