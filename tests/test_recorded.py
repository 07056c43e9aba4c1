"""The committed results must open and show whatever their suite's version, and the docs must say what they say."""

import html
import json
import shutil
from pathlib import Path

import pytest
from notebook_cells import script, study

from agentlab import viz
from agentlab.cli import main
from agentlab.experiments import read_results
from agentlab.experiments.config import Data, Rl, Sft, names
from agentlab.experiments.histories import question
from agentlab.experiments.results import last_round
from agentlab.experiments.sweep.design import design_of
from agentlab.experiments.sweep.plan import plan_runs
from agentlab.experiments.sweep.spec import read_spec
from agentlab.harness import replay
from agentlab.storage import read_episodes
from agentlab.tasks import load_suite
from agentlab.tasks.loading import REJUDGED

ROOT = Path(__file__).parents[1]
RECORDED = ROOT / "data" / "results"
# Each recording's suite, its seeds, and the fewest episodes of an arm and seed.
SIZES = {
    "main": ("core", 5, 200),
    "masking_doses": ("core", 8, 400),
    **dict.fromkeys(("masking", "calibration"), ("core", 5, 200)),
    "calibration_doses": ("lossy", 8, 400),
    "calibration-laptop": ("lossy", 3, 160),
    "staleness": ("lossy", 5, 400),
    "web": ("miniwob", 3, 64),
    "grounding": ("grounding", 3, 320),
    "pixels": ("core", 3, 100),
    "scaling": ("core", 8, 72),
    "planner_rl": ("rough", 6, 160),
    "teams": ("rough", 3, 120),
    "harness": ("full", 1, 376),
    "main-broad": ("full", 1, 188),
    "flywheel": ("core", 12, 540),
    "coevolution": ("core", 12, 240),
    "whole_loop": ("core", 1, 60),
}
SWEPT = sorted(
    file.parent.name for file in RECORDED.glob("*/manifest.json") if "sweep" in json.loads(file.read_bytes())
)


@pytest.fixture(scope="module", params=SIZES)
def results(request):
    return read_results(RECORDED / request.param)


def test_the_sample_replays_to_the_recorded_rows(results):
    """A recording of an earlier version has the verdicts of its day, and replays only where its seeds still hold."""
    recorded, name = results.manifest["suite"], SIZES[results.folder.name][0]
    suite = study("05").lossy if name == "lossy" else load_suite(name)
    table = last_round(results.episodes).query("seed == seed.min()").set_index(["arm", "template", "task_seed"])
    sample = read_episodes(results.folder / "sample.jsonl")
    assert {episode.metadata["arm"] for episode in sample} == set(results.episodes["arm"])
    for episode in sample:
        if recorded in (suite.id, *REJUDGED) and name != "grounding":  # a recorded step has nothing to replay
            again = replay(suite.from_seed(episode.template, episode.task_seed), episode)
            assert again.verdict == episode.verdict or recorded != suite.id
            assert [turn.observations for turn in again.turns] == [turn.observations for turn in episode.turns]
        row = table.loc[episode.metadata["arm"], episode.template, episode.task_seed]
        assert (row["success"], row["output_tokens"]) == (episode.success, episode.cost.output_tokens)


def test_every_seed_is_on_the_test_split_at_one_temperature(results):
    episodes, (suite, seeds, fewest) = results.episodes, SIZES[results.folder.name]
    splits = {"test", "novel"} if results.manifest["config"].get("novel_episodes") else {"test"}
    greedy = results.folder.name in ("grounding", "pixels")
    assert set(episodes["split"]) == splits and set(episodes["temperature"]) == {0 if greedy else 1}
    sizes = episodes.query("held_out == 0 and split == 'test'").groupby(["arm", "seed"]).size()
    assert sizes.min() >= fewest and set(sizes.groupby("arm").size().drop("base", errors="ignore")) == {seeds}
    assert results.manifest["suite"].partition("@")[0] == suite


def test_a_merged_ladder_names_its_models():
    assert viz.Ablation(read_results(RECORDED / "scaling")).setting().startswith("tiny-48x3, tiny-72x3, ")


def static(view):
    return html.unescape(view._repr_mimebundle_()["text/html"])


@pytest.mark.parametrize("name", ["main", "teams", "harness", "histories"])  # one of each suite
def test_a_recording_shows_in_the_report_the_widgets_and_compare(name, tmp_path, capsys):
    folder = shutil.copytree(RECORDED / name, tmp_path / name)
    suite, sample = read_results(folder).manifest["suite"], read_episodes(folder / "sample.jsonl")
    report = html.unescape(viz.write_report(folder).read_text(encoding="utf-8"))
    assert suite in report and 'class="turns"' in report
    shown = static(viz.episode_view(sample[0]))
    assert sample[0].verdict.reason in shown and 'class="turns"' in shown
    assert "State change" in shown or suite in shown  # it says why there are none
    assert 'class="turns"' in static(viz.run_browser(folder))
    first, second, *_ = dict.fromkeys(episode.metadata["arm"] for episode in sample)
    assert main(["compare", str(folder), "--arms", first, second]) == 0
    assert first in capsys.readouterr().out


def test_the_findings_name_the_suite_version_of_each_recording():
    page = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    for name in (*SIZES, "histories"):
        suite = read_results(RECORDED / name).manifest["suite"]
        assert any(f"`data/results/{name}`" in line and suite in line for line in page.splitlines()), name


def test_the_answers_on_long_histories_are_judged_as_recorded():
    results = read_results(RECORDED / "histories")
    assert set(results.episodes["split"]) == {"test"} and set(results.episodes.groupby(["arm", "seed"]).size()) == {18}
    table = results.episodes.set_index(["arm", "task_seed"])["success"]
    sample = read_episodes(results.folder / "sample.jsonl")
    assert {episode.metadata["arm"] for episode in sample} == set(results.episodes["arm"])
    for episode in sample:
        again = replay(question(episode.task_seed).task, episode)
        assert again.success == episode.success == table[episode.metadata["arm"], episode.task_seed]


@pytest.mark.parametrize("name", SWEPT)
def test_each_sweep_file_plans_the_recorded_runs(name, tmp_path):
    results, file = read_results(RECORDED / name), f"notebooks/sweeps/{name.replace('_doses', '-doses')}.yaml"
    manifest, planned = results.manifest, plan_runs(spec := read_spec(ROOT / file), tmp_path)
    assert file in manifest["command"] and design_of(results) == spec.design
    planned = planned[: manifest["sweep"]["planned"]] if "--seeds" in manifest["command"] else planned
    for run, recorded in zip(planned, manifest["sweep"]["runs"], strict=True):
        config = {key: list(value) if isinstance(value, tuple) else value for key, value in run.config.items()}
        then = manifest["config"] | recorded["config"]
        unread = () if results.curves else names(Data, Sft, Rl, "list_tools", "eval_episodes", "pack_tokens")
        unread = unread if "releases" in results.curves else (*unread, "dev_episodes", "control_episodes")  # a loop's
        unread = (*unread, "image_cache")  # a manifest cuts paths short
        assert {key: value for key, value in then.items() if key not in unread}.items() <= config.items()


def test_the_findings_are_those_of_the_recordings():
    page = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    assert page == script("findings").findings(RECORDED), "run `make findings`"


def test_the_readme_gives_the_recorded_rates():
    readme, with_headline = (ROOT / "README.md").read_text(encoding="utf-8"), script("findings").with_headline
    assert readme == with_headline(readme), "run `make findings`"
    marked = with_headline("Before <!-- headline -->\nstale\n<!-- /headline --> after")
    assert marked.startswith("Before <!-- headline -->\n") and marked.endswith("\n<!-- /headline --> after")
    trained = read_results(RECORDED / "main").episodes.query("held_out == 0 and split == 'test'")
    rates = trained.groupby("arm")["success"].mean()
    assert "stale" not in marked and all(f"{rate:.1%}" in text for rate in rates for text in (readme, marked))
