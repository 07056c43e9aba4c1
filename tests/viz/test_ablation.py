"""Figures, tables and verdicts on made-up results whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from notebook_cells import script, study

from agentlab import viz
from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments.evaluation import record
from agentlab.experiments.results import Results, write_results
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle

MASKING, CALIBRATION = study("04"), study("05")
TEMPLATES = [*CALIBRATION.FLAKY, *(f"t{i}" for i in range(10))]


def made_up(**arms):
    """Each arm is (success, success on flaky tasks, tokens)."""
    rng, rows = np.random.default_rng(0), []
    for arm, (rate, flaky, tokens) in arms.items():
        for seed in range(5):
            for template in TEMPLATES:
                for task in range(30):
                    success = float(rng.random() < (flaky if template in CALIBRATION.FLAKY else rate))
                    rows.append((arm, seed, template, task, success, tokens + rng.integers(-3, 4), 0, task % 2))
    columns = ["arm", "seed", "template", "task_seed", "success", "output_tokens", "invalid_calls", "faults"]
    return Results(pd.DataFrame(rows, columns=columns), {}, {}, None)


@pytest.fixture(scope="module")
def calibration():
    return CALIBRATION.calibration_ablation(
        made_up(vanilla=(0.98, 0.98, 50), care=(0.98, 0.98, 40), uncalibrated=(0.98, 0.5, 40))
    )


def test_a_difference_says_when_it_rests_on_fewer_seeds():
    rows = made_up(base=(0.2, 0.2, 50), sft=(0.6, 0.6, 40), care=(0.7, 0.7, 40)).episodes
    rows = rows.assign(task_seed=rows["task_seed"] + 100 * rows["seed"]).query("arm != 'base' or seed == 0")
    ablation = viz.Ablation(Results(rows, {}, {}, None), "", [viz.SUCCESS], [("base", "sft"), ("sft", "care")])
    against_base, against_sft = ablation.differences()["Difference (95% interval)"]
    assert against_base.endswith(", from 1 of 5 seeds") and against_sft.endswith(")")
    assert repr(ablation.conclusion()).count("from 1 of 5 seeds") == 1


def test_a_loss_on_the_flaky_tasks_is_reported_apart(calibration):
    verdicts = calibration.differences()["Verdict"]
    assert verdicts["CARE against Vanilla GRPO", "Output tokens"] == "better"
    assert verdicts["CARE, no floor against CARE", "Success on flaky tasks"] == "worse"
    assert {found.family for found in calibration.comparisons.values()} == {2}
    assert "Worse: success on flaky tasks -" in repr(calibration.conclusion())
    assert "Reasoning tokens" not in verdicts.index.get_level_values(1)  # not in these results


def test_the_figure_shows_every_seed(calibration):
    panel = calibration.figure().axes[0]
    drawn = np.concatenate([dots.get_offsets()[:, 0] for dots in panel.collections])
    means = 100 * calibration.results.episodes.groupby(["arm", "seed"])["success"].mean()
    assert sorted(drawn) == pytest.approx(sorted(means))


@pytest.mark.parametrize(
    ("measure", "a", "b", "expects", "size", "verdict"),
    [
        (viz.TOKENS, "vanilla", "care", "lower", None, "reproduced"),
        (viz.TOKENS, "vanilla", "care", "lower", 0.1, "reproduced"),
        (viz.TOKENS, "vanilla", "care", "lower", 0.325, "not reproduced"),
        (viz.SUCCESS, "care", "uncalibrated", "lower", 0.1, "undecided"),  # it reaches the size, and much else
        (viz.TOKENS, "vanilla", "care", "higher", None, "not reproduced"),
        (viz.TOKENS, "vanilla", "care", "same", None, "not reproduced"),
        (viz.TOKENS, "care", "uncalibrated", "lower", None, "not reproduced"),
        (viz.SUCCESS, "vanilla", "care", "same", None, "reproduced"),
        (viz.SUCCESS, "care", "uncalibrated", "lower", None, "undecided"),
        (viz.SUCCESS, "care", "uncalibrated", "same", None, "undecided"),
    ],
)
def test_a_claims_verdict(calibration, measure, a, b, expects, size, verdict):
    claim = script("claims").Claim("", measure.title, a, b, expects, size)
    assert claim.verdict(calibration.compare(measure, a, b)) == verdict


def test_other_arms_are_set_against_the_first_and_their_names_stay_text(tmp_path):
    name = "a|b_$x^$ <i>&"
    ablation = MASKING.masking_ablation(made_up(**{"mine": (0.5, 0.5, 40), name: (0.9, 0.9, 40)}))
    assert ablation.estimates[MASKING.RECOVERY, name].episodes == 5 * len(TEMPLATES) * 15
    markdown, latex = (path.read_text() for path in viz.export(ablation.table(), tmp_path / "new" / "v1.2"))
    assert r"a\|b\_\$x^\$ \<i\>\&" in markdown and r"a\textbar{}b\_\$x" in latex and r"Success (\%)" in latex
    png, pdf = (path.read_bytes() for path in viz.export(ablation.figure(), tmp_path / "figure"))
    assert png.startswith(b"\x89PNG") and pdf.startswith(b"%PDF")
    assert viz.export(ablation.differences(), tmp_path / "one.tex") == [tmp_path / "one.tex"]
    with pytest.raises(InputError, match="not Ablation"):
        viz.export(ablation, tmp_path / "x")


def test_any_arms_need_only_their_results():
    results = made_up(care=(0.5, 0.5, 40), mine=(0.9, 0.9, 40))
    ablation = viz.Ablation(replace(results, episodes=results.episodes.query("seed == 0")))
    assert list(ablation.differences().loc["mine against CARE", "Verdict"].items()) == [
        ("Success", "better"),
        ("Output tokens", "equivalent"),
        ("Invalid calls", "undecided"),
    ]
    assert "Difference (95% interval)" in ablation.differences() and "one training seed" in repr(ablation.conclusion())
    assert len(ablation.figure().axes) == 3
    with pytest.raises(InputError, match="did you mean 'care'"):
        viz.Ablation(results, reference="cares")


def test_an_arm_that_the_study_does_not_know_is_set_against_its_reference():
    results = made_up(**dict.fromkeys(("vanilla", "care", "mine"), (0.5, 0.5, 40)))
    assert CALIBRATION.calibration_ablation(results).contrasts == [("vanilla", "care"), ("care", "mine")]
    ablation = viz.Ablation(results, measures=[viz.Measure("Success")], contrasts=[("care", "vanilla")])
    assert ablation.contrasts == [("care", "vanilla"), ("care", "mine")]
    assert set(viz.Ablation(results).differences()["Correction"]) == {"Holm for 2"}


def test_further_arms_move_no_verdict_of_the_study():
    results = made_up(**dict.fromkeys(("vanilla", "care", "mine", "yours"), (0.5, 0.5, 40)))
    table = viz.Ablation(results, measures=[viz.SUCCESS], contrasts=[("vanilla", "care")]).differences()
    assert list(table["Correction"]) == ["uncorrected", "Holm for 2", "Holm for 2"]


def test_arms_that_share_their_weights_are_named(tmp_path, capsys):
    rows = made_up(**dict.fromkeys(("care", "twin", "half", "hub"), (0.5, 0.5, 40))).episodes.query("seed < 2")
    own = (rows["arm"] == "half") & (rows["seed"] == 1)
    rows = rows.assign(checkpoint=("w" + rows["seed"].astype(str)).mask(own, "w9").mask(rows["arm"] == "hub"))
    results = write_results(tmp_path, rows, command="", config={}, suite="core@1", seconds=0)
    ablation = viz.Ablation(results, measures=[viz.SUCCESS])
    same, partly = "the same checkpoint", "the same checkpoint in 1 of 2 seeds"
    assert list(ablation.table().loc["Weights"]) == ["", f"As CARE: {same}", f"As CARE: {partly}", ""]
    assert [text.partition(" ")[2] for text in ablation.differences()["Verdict"]] == [f"({same})", f"({partly})", ""]
    assert repr(ablation.conclusion()).count(f"They are {same}") == 2
    main(["compare", str(tmp_path)])
    assert [line.split(" are ")[1] for line in capsys.readouterr().out.split("\n") if same in line] == [same, partly]


def test_training_bands_are_over_seeds():
    steps = [(arm, seed, step, 0.4 + 0.1 * seed) for arm in ("vanilla", "care") for seed in range(3) for step in (1, 2)]
    curve = pd.DataFrame(steps, columns=["arm", "seed", "step", "success"])
    panel = viz.training_figure(Results(pd.DataFrame(), {}, {"rl": curve}, None)).axes[0]
    band = panel.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((50 - 24.84, 50 + 24.84), abs=0.01)  # t(2) = 4.303


@pytest.fixture
def folders(core_suite, tmp_path):
    tasks = core_suite.tasks("dev", 6)
    for seed in (0, 1):
        good, idle = (run_episodes(policy, tasks, seed=seed) for policy in (oracle(), noop()))
        mixed = [*good[:4], replace(idle[4], goal="<b>bold</b>"), good[5]]
        options = {"command": "make it", "config": {}, "suite": core_suite.id, "seconds": 1}
        record(tmp_path / f"run{seed}", {"good": good, "mixed": mixed}, seed=seed, temperature=1, **options)
    return tmp_path / "run0", tmp_path / "run1", tasks


def test_the_browser_opens_on_the_task_that_differs(folders):
    first, second, tasks = folders
    browser = viz.run_browser(first, second)
    assert browser.task.value == (tasks[4].template, tasks[4].seed) and "&lt;b&gt;bold" in browser.episodes.value
    rows = browser.templates.value.split("<tr>")
    assert tasks[4].template in rows[2] and "-100" in rows[2] and "-100" not in rows[3]
    browser.b.label = "run1: good, seed 1"
    assert "-100" not in browser.templates.value and "run1: good, seed 1" in browser.episodes.value
    assert tasks[0].template in browser.static()


def test_the_browser_does_not_pool_the_novel_split():
    found = made_up(a=(1, 1, 9), b=(0, 0, 9))
    test = found.episodes.assign(split="test")
    novel = test.assign(split="novel", task_seed=test["task_seed"] + 10**9, success=1)
    alone, both = (
        viz.run_browser(replace(found, episodes=pd.concat(rows, ignore_index=True))) for rows in ([test], [test, novel])
    )
    assert both.templates.value == alone.templates.value


def test_the_browser_without_whole_episodes_or_with_a_wrong_name(folders):
    browser = viz.run_browser(made_up(a=(1, 1, 9), b=(0, 0, 9)), seed=3)
    assert "No task has a whole episode" in browser.episodes.value and browser.b.label == "b, seed 3"
    with pytest.raises(InputError, match="did you mean 'mixed'"):
        viz.run_browser(folders[0], b="mixd")
    with pytest.raises(InputError, match="seed"):
        viz.run_browser(folders[0], seed=7)


def test_a_relative_folder_is_also_found_from_the_project(folders, tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    assert viz.load_results("calibration", "run0").folder.samefile(folders[0])


def test_loading_says_where_the_results_are_from(folders, capsys):
    viz.load_results("calibration", folders[0])
    assert capsys.readouterr().out == "Results from the folder given. To make them again:\nmake it\n"
    assert viz.load_results("calibration", profile="laptop").folder.name == "calibration-laptop"
    assert viz.load_results("calibration", profile="smoke").folder.name == "calibration"
    with pytest.raises(InputError, match="did you mean 'masking'"):
        viz.load_results("maskng")


def test_a_difference_near_zero_shows_on_which_side_it_is():
    assert [viz.SUCCESS.number(value, "+") for value in (-0.00042, -1e-12, 0.0312)] == ["-0.04", "+0.0", "+3.1"]
