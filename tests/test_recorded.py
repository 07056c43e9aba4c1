"""The committed results must be what the committed verifiers say, and the docs what the results say."""

from pathlib import Path

import pytest

from agentlab.experiments import read_results
from agentlab.experiments.sweep.plan import plan_runs
from agentlab.experiments.sweep.spec import read_spec
from agentlab.harness import replay
from agentlab.storage import read_episodes
from agentlab.viz.findings import findings

ROOT = Path(__file__).parents[1]
RECORDED = ROOT / "data" / "results"
SEEDS = {"main": 1, "masking": 5, "calibration": 5, "calibration-laptop": 3, "efficiency": 3, "terse": 3}


@pytest.fixture(scope="module", params=SEEDS)
def results(request):
    return read_results(RECORDED / request.param)


def test_the_sample_replays_to_the_recorded_rows(results, core_suite):
    table = results.episodes.query("seed == 0").set_index(["arm", "template", "task_seed"])
    sample = read_episodes(results.folder / "sample.jsonl")
    assert {episode.metadata["arm"] for episode in sample} == set(results.episodes["arm"])
    for episode in sample:
        again = replay(core_suite.from_seed(episode.template, episode.task_seed), episode)
        assert again.verdict == episode.verdict
        assert [turn.observations for turn in again.turns] == [turn.observations for turn in episode.turns]
        row = table.loc[episode.metadata["arm"], episode.template, episode.task_seed]
        assert (row["success"], row["output_tokens"]) == (episode.success, episode.cost.output_tokens)


def test_every_seed_is_on_the_test_split_at_temperature_1(results, core_suite):
    episodes = results.episodes
    assert set(episodes["split"]) == {"test"} and set(episodes["temperature"]) == {1}
    sizes = episodes.query("held_out == 0").groupby(["arm", "seed"]).size()
    assert sizes.min() >= 200 and set(sizes.groupby("arm").size()) == {SEEDS[results.folder.name]}
    assert results.manifest["suite"] == core_suite.id


@pytest.mark.parametrize("name", sorted(SEEDS.keys() - {"main"}))
def test_each_sweep_file_plans_the_recorded_runs(name, tmp_path):
    manifest = read_results(RECORDED / name).manifest
    planned = plan_runs(read_spec(ROOT / "notebooks" / "sweeps" / f"{name}.yaml"), tmp_path)
    assert f"notebooks/sweeps/{name}.yaml" in manifest["command"]
    for run, recorded in zip(planned, manifest["sweep"]["runs"], strict=True):
        config = {key: list(value) if isinstance(value, tuple) else value for key, value in run.config.items()}
        assert (manifest["config"] | recorded["config"]).items() <= config.items()


def test_the_findings_are_those_of_the_recordings():
    assert (ROOT / "docs" / "findings.md").read_text(encoding="utf-8") == findings(RECORDED), "run `make findings`"


def test_the_readme_gives_the_recorded_rates():
    readme = (ROOT / "README.md").read_text()
    rates = read_results(RECORDED / "main").episodes.query("held_out == 0").groupby("arm")["success"].mean()
    assert all(f"{rate:.1%}" in readme for rate in rates)
