"""The figures, and the tables, sentences and report that go with them."""

import base64
import math
import re
import shutil

import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from agentlab import viz
from agentlab.errors import InputError
from agentlab.experiments.results import REQUIRED, Results, read_results, write_results
from agentlab.experiments.statistics import compare, estimate
from agentlab.harness import Harness, run_episodes
from agentlab.planner import noop, oracle
from agentlab.tasks import load_suite
from agentlab.training.flywheel.diagnosis import diagnose
from agentlab.viz.figures import SIDE_COLOURS

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
FIGURES = (viz.success_figure, viz.template_figure, viz.sft_figure, viz.rl_figure)


def results_of(episodes, curves=None, model="m"):
    return Results(episodes, {"config": {"model": model}, "suite": "core@1"}, curves or {}, None)


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def rows_of(results, arm, held_out=0):
    return results.episodes.query("arm == @arm and held_out == @held_out")


@pytest.fixture(scope="module")
def results(folder):
    return read_results(folder)


def test_the_success_figure_draws_the_estimates_and_names_its_setting(results):
    figure = viz.success_figure(results)
    for held_out, axes in enumerate(figure.axes):
        found = [estimate(rows_of(results, arm, held_out), fixed_templates=True) for arm in ("base", "sft", "care")]
        assert [bar.get_width() for bar in axes.patches] == pytest.approx([100 * each.mean for each in found])
        ends = [tuple(lines.get_segments()[0][:, 0] / 100) for lines in axes.collections]
        assert ends == [pytest.approx(each.interval) for each in found]
    facts = ("270 episodes", "40 episodes", "1 training seed", "made-up-135M", "core@2", "test split", "temperature 1")
    assert [fact for fact in (*facts, "templates fixed") if fact not in words(figure)] == []


def test_an_arm_keeps_its_colour_whatever_its_company(made_up, curves):
    def colours(*names):
        figure = viz.success_figure(results_of(made_up(dict.fromkeys(names, 0.5), each=1)))
        return dict(zip(names, (to_hex(bar.get_facecolor()) for bar in figure.axes[0].patches), strict=True))

    many = colours("base", "sft", "care", "vanilla", "uncalibrated", "mine")
    assert len(set(many.values())) == 6 and colours("mine", "care").items() <= many.items()
    both = pd.concat([curves["rl"].assign(arm=arm) for arm in ("vanilla", "mine")], ignore_index=True)
    lines = viz.rl_figure(results_of(made_up({"a": 1}), {"rl": both})).axes[0].lines
    assert [line.get_color() for line in lines] == [many["vanilla"], many["mine"]]


def test_other_splits_and_temperatures_are_not_pooled(made_up):
    extra = made_up({"sft": 2})
    episodes = pd.concat([extra.assign(temperature=0.0), made_up({"sft": 0}), extra.assign(split="dev")])
    assert viz.summary_table(results_of(episodes)).loc["sft", ["episodes", "success (%)"]].tolist() == [270, 0]


def test_environment_errors_leave_the_denominator_and_are_counted(made_up):
    episodes = made_up({"sft": 2})
    episodes.loc[:2, "success"] = math.nan
    row = viz.summary_table(results_of(episodes)).loc["sft"]
    assert row[["episodes", "success (%)", "environment errors"]].tolist() == [267, 100, 3]
    assert "3 environment errors" in str(viz.conclusion(results_of(episodes)))
    assert "3 environment errors" in words(viz.success_figure(results_of(episodes)))


def test_the_conclusion_gives_both_intervals_and_the_held_out_templates_apart(results):
    _, _, care, held_out, limits = str(viz.conclusion(results)).split("\n\n")
    pair = rows_of(results, "sft"), rows_of(results, "care")
    for fixed in (True, False):
        low, high = compare(*pair, fixed_templates=fixed).interval
        assert f"{100 * low:+.1f} to {100 * high:+.1f}" in care
    assert "CARE is better than SFT" in care and "270 paired tasks" in care
    assert "40 paired tasks" in held_out and "one training seed" in limits


@pytest.mark.parametrize(
    ("rates", "each", "finding"),
    [((0.9, 0.1), 10, "b is worse than a"), ((0, 0), 10, "equivalent within 5 points"), ((0, 0), 1, "do not decide")],
)
def test_the_conclusion_follows_the_data(made_up, rates, each, finding):
    episodes = made_up(dict(zip("ab", rates, strict=True)), each)
    assert finding in str(viz.conclusion(results_of(episodes))).split("\n\n")[1]


THIN = {
    "no held-out rows": lambda rows: rows.query("held_out == 0"),
    "only held-out rows": lambda rows: rows.query("held_out == 1"),
    "one episode": lambda rows: rows.head(1),
    "required columns only": lambda rows: rows[list(REQUIRED)],
    "an arm of environment errors": lambda rows: rows.assign(success=rows["success"].where(rows["arm"] == "base")),
    "nullable success": lambda rows: rows.assign(success=rows["success"].where(rows.index > 0).astype("Int64")),
    "no shared task": lambda rows: rows.assign(task_seed=range(len(rows))),
}


@pytest.mark.parametrize("thin", THIN)
def test_thin_results_are_still_reported(made_up, thin):
    episodes = made_up({"base": 0, "sft": 0}, each=1).query("template < 'b'").reset_index(drop=True)
    results = results_of(THIN[thin](episodes))
    assert viz.success_figure(results)._repr_png_().startswith(b"\x89PNG")
    assert viz.template_figure(results)._repr_png_().startswith(b"\x89PNG")
    assert viz.summary_table(results).index[0] == "base"
    assert "Base 0.0%" in str(viz.conclusion(results)) and "nan" not in str(viz.conclusion(results))


def test_curves_of_one_step_with_a_gap(made_up, curves):
    short = {"sft": curves["sft"].head(1), "rl": curves["rl"].head(1).assign(success=0, advantage_scale=math.nan)}
    results = results_of(made_up({"a": 0}), short)
    sft, rl = viz.sft_figure(results), viz.rl_figure(results)
    assert sft._repr_png_() and rl._repr_png_()
    assert sft.axes[0].lines[0].get_marker() == "o" and "not recorded" in words(rl)


def test_a_missing_curve_is_named(made_up):
    with pytest.raises(InputError, match=r"curve_rl\.csv"):
        viz.rl_figure(results_of(made_up({"a": 0})))


def test_names_are_neither_formulas_nor_markup(made_up, curves, markup):
    episodes = made_up({"a": 0, markup: 1}, each=1).head(33).replace({"template": {"add_event": markup}})
    results = results_of(episodes, {name: curve.assign(arm=markup) for name, curve in curves.items()}, markup)
    assert all(draw(results)._repr_png_() for draw in (viz.template_figure, viz.sft_figure))
    assert markup in str(viz.conclusion(results))
    assert not re.search(r"<u|<script|\$|_", viz.conclusion(results)._repr_markdown_())


def test_the_report_is_one_escaped_file(folder):
    page = viz.write_report(folder).read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [base64.b64decode(source.removeprefix("data:image/png;base64,"))[:4] for source in sources] == [
        b"\x89PNG"
    ] * len(FIGURES)
    assert page.count("<article") == 9 and "CARE is better than SFT" in page and "added messages" in page
    assert page.count("<script") == 1 and "<u " not in page and "&lt;u id=leak&gt;" in page
    assert str(folder) not in page and len(page) < 1_000_000


def test_a_report_needs_only_the_episodes_table(made_up, tmp_path):
    made_up({"oracle": 2}, each=1).head(2).to_csv(tmp_path / "episodes.csv", index=False)
    page = viz.write_report(str(tmp_path)).read_text(encoding="utf-8")
    assert "no sample of episodes" in page and "<h2>Training" not in page


def test_a_bad_folder_or_sample_is_named(folder, tmp_path):
    with pytest.raises(InputError, match="not a results folder"):
        viz.write_report(tmp_path / "absent")
    shutil.copy(folder / "episodes.csv", tmp_path)
    (tmp_path / "sample.jsonl").write_text("{")
    with pytest.raises(InputError, match=r"sample\.jsonl, line 1"):
        viz.write_report(tmp_path)


@pytest.fixture
def panels(made_up, tmp_path):
    """The RL figure's panels by title, for a curve that has been through a results folder."""

    def draw(curve):
        episodes = made_up({"care": 0.5}, each=1)
        write_results(tmp_path, episodes, command="", config={}, suite="core@1", seconds=1, curves={"rl": curve})
        figure = viz.rl_figure(read_results(tmp_path))
        assert figure._repr_png_()
        return {axes.get_title("left"): axes for axes in figure.axes}

    return draw


def test_decisions_are_drawn_for_each_run_and_refusals_told_apart(panels, curves, markup):
    plain = curves["rl"].assign(arm="vanilla", seed=0)
    made = {"step": [4, 8, 12], "decided_by": [markup, "rules", "rules"], "refused": [0, 1, 0], "dev_success": 0.5}
    steered = plain.merge(pd.DataFrame(made), how="left").assign(arm="care", p_high=0.8, lambda_progress=0.3)
    steered = steered.assign(p_low=0.25 + 0.25 * (steered["step"] > 4), lambda_efficiency=0.1)
    steered = steered.assign(unseen_share=0, unsolved_share=0.25, unstable_share=0.5, mastered_share=0.25)
    drawn = panels(pd.concat([plain, steered, steered.assign(seed=1)]))
    marks = [(each.get_label(), *each.get_offsets()[0]) for each in drawn["Who decided"].collections]
    assert marks == [
        (kind, step, row) for row in (0, 1) for kind, step in (("policy", 4), ("refused", 8), ("rules", 12))
    ]
    assert drawn["Thresholds in force"].lines[0].get_xydata()[4:6].tolist() == [[4, 0.25], [5, 0.5]]
    assert drawn["Success on dev tasks"].lines[0].get_xydata().tolist() == [[4, 50], [8, 50], [12, 50]]
    assert len(drawn) == 11


def test_a_run_that_ended_before_its_first_decision_is_drawn(panels, curves):
    assert not panels(curves["rl"].assign(decided_by=None, refused=None, p_low=0.25))["Who decided"].collections


def test_bars_are_coloured_by_side_and_the_caption_says_who_decided():
    tasks = [load_suite("core").task("set_alarm", index) for index in range(3)]
    episodes = run_episodes(noop(), tasks[:2]) + run_episodes(oracle(), tasks[2:], Harness(max_turns=1))
    figure = viz.diagnosis_figure(diagnose(episodes, tasks, noop()))
    bars = [(bar.get_width(), to_hex(bar.get_facecolor())) for bar in figure.axes[0].patches]
    assert bars == [(2, SIDE_COLOURS["model"]), (1, SIDE_COLOURS["harness"])]
    caption = figure.get_supxlabel().replace("\n", " ")
    assert "3 episodes" in caption and "rules (3)" in caption and "Refused: 3 answers of noop" in caption


def test_no_failures():
    assert viz.diagnosis_figure(diagnose([], []))._repr_png_()
