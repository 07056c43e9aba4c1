"""The committed results must be what the committed verifiers say."""

from pathlib import Path

import pytest

from agentlab.experiments import read_results
from agentlab.harness import replay
from agentlab.storage import read_episodes

MAIN = Path(__file__).parents[1] / "data" / "results" / "main"


@pytest.fixture(scope="module")
def results():
    return read_results(MAIN)


def test_the_sample_replays_to_the_recorded_rows(results, core_suite):
    table = results.episodes.set_index(["arm", "template", "task_seed"])
    sample = read_episodes(MAIN / "sample.jsonl")
    assert {episode.metadata["arm"] for episode in sample} == {"base", "sft", "care"}
    for episode in sample:
        again = replay(core_suite.from_seed(episode.template, episode.task_seed), episode)
        assert again.verdict == episode.verdict
        assert [turn.observations for turn in again.turns] == [turn.observations for turn in episode.turns]
        row = table.loc[episode.metadata["arm"], episode.template, episode.task_seed]
        assert (row["success"], row["output_tokens"]) == (episode.success, episode.cost.output_tokens)


def test_the_headline_is_on_the_test_split_at_temperature_1(results, core_suite):
    episodes = results.episodes
    assert set(episodes["split"]) == {"test"} and set(episodes["temperature"]) == {1}
    assert episodes.query("held_out == 0").groupby("arm").size().min() >= 200
    assert results.manifest["suite"] == core_suite.id


def test_the_readme_gives_the_recorded_rates(results):
    readme = (MAIN.parents[2] / "README.md").read_text()
    rates = results.episodes.query("held_out == 0").groupby("arm")["success"].mean()
    assert all(f"{rate:.1%}" in readme for rate in rates)
