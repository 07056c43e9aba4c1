"""The primary contrast, the turn budget and foregone claims, on results whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from notebook_cells import notebook, run_cells, script, study

from agentlab.experiments.results import Results
from agentlab.experiments.statistics import compare
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.viz import SUCCESS, export
from agentlab.viz.arms import colour, title

CELLS, Claim = study("04"), script("claims").Claim
ARMS = {"masked": (0.9, 3), "dropped": (0.8, 3), "masked_0.3": (0.9, 3), "dropped_0.3": (0.5, 5)}  # success and turns
PRIMARY = (SUCCESS, "dropped_0.3", "masked_0.3")
MANIFEST = {"sweep": {"primary": {"baseline": "dropped_0.3", "arm": "masked_0.3"}}}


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
    return CELLS.masking_ablation(Results(table, MANIFEST, {}, None))


def test_only_the_primary_contrast_has_a_plain_interval_and_says_so(ablation):
    rows = dict(list(ablation.results.episodes.groupby("arm")))
    assert ablation.compare(*PRIMARY).interval == compare(rows["dropped_0.3"], rows["masked_0.3"]).interval
    labelled = ablation.differences().query("Correction != 'Holm for 7'")
    assert labelled.index.tolist() == [("Masked, rate 0.3 against Episodes dropped, rate 0.3", "Success")]
    assert CELLS.seed_table(ablation).shape == (5, len(ARMS))
    conclusion = repr(ablation.conclusion())
    assert conclusion.startswith("The primary contrast. Success, Masked, rate 0.3 against")


def test_the_headline_draws_the_intervals_of_the_table(ablation, tmp_path):
    figure = CELLS.contrast_figure(ablation)
    assert [[text.get_text() for text in axes.texts] for axes in figure.axes] == [[" primary"], [], [" primary"]]
    drawn = [lines.get_segments()[0][:, 1] for lines in figure.axes[0].collections]
    found = [ablation.comparisons[SUCCESS, f"dropped{dose}", f"masked{dose}"].interval for dose in ("", "_0.3")]
    assert np.array(drawn) == pytest.approx(100 * np.array(found))
    assert b"/Type3" not in export(figure, tmp_path / "headline.pdf")[0].read_bytes()


def test_without_mistakes_the_study_is_not_testable(ablation):
    manifest = MANIFEST | {"config": {"suite": "core", "mistake_rate": 0}}
    found = CELLS.masking_ablation(Results(ablation.results.episodes, manifest, {}, None)).compare(*PRIMARY)
    assert found.verdict == Claim("", "Success", *PRIMARY[1:], "higher").verdict(found) == "not testable here"


def test_one_switch_trains_a_seed(tmp_path):
    sizes = {"demonstrations": 20, "sft_steps": 2, "eval_episodes": 2, "novel_episodes": 2, "held_out_episodes": 0}
    given = {"profile": "smoke", "train": True, "seed": 1, "out": str(tmp_path), **sizes}
    rows = run_cells(notebook("04"), given)["found"].episodes
    assert rows.groupby("arm")["split"].agg(list).to_dict() == {
        f"{arm}_0.3": ["test", "test", "novel", "novel"] for arm in CELLS.ARMS
    }
    assert rows["checkpoint"].nunique() == 3 and rows["task_seed"].nunique() <= 4


def test_an_arm_keeps_its_colour_at_every_dose():
    assert colour("dropped_0.3") == colour("dropped") and title("dropped_0.3") != title("dropped")


def test_an_episode_counts_from_the_budget_that_it_fits_in(ablation):
    line = [ablation.estimates[measure, "dropped_0.3"].mean for measure in CELLS.BUDGETS.values()]
    whole = ablation.estimates[SUCCESS, "dropped_0.3"].mean
    assert line == pytest.approx([whole * (budget >= 5) for budget in CELLS.BUDGETS])


def test_a_smaller_budget_fails_exactly_the_longer_episodes(core_suite):
    tasks = core_suite.tasks("dev", 20)
    whole, cut = (run_episodes(oracle(), tasks, Harness(max_turns=budget)) for budget in (24, 3))
    assert [bool(episode.success) for episode in cut] == [len(episode.turns) <= 3 for episode in whole]


def test_a_foregone_claim_is_neither_reproduced_nor_refuted(ablation):
    claim = ("Success", "dropped_0.3", "masked_0.3")
    found = ablation.compare(*PRIMARY)
    assert Claim("", *claim, "higher").verdict(found) == "reproduced"
    assert Claim("", *claim, "higher", foregone="It was built in.").verdict(found) == "not testable here"


def test_a_claim_that_environment_errors_could_overturn_is_undecided(ablation):
    table = ablation.results.episodes
    broken = table.assign(success=table["success"].mask((table["arm"] == "dropped_0.3") & (table.index % 5 > 0)))
    claim = Claim("", "Success", "dropped_0.3", "masked_0.3", "higher")
    found = CELLS.masking_ablation(Results(broken, {}, {}, None)).compare(SUCCESS, claim.a, claim.b)
    assert found.interval[0] > 0 and claim.verdict(found) == "undecided"
    assert "bounds" in script("findings").estimate_text(SUCCESS, found)
