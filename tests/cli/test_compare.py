import json
from pathlib import Path

import pandas as pd
import pytest

from agentlab.cli import main
from agentlab.experiments.results import read_results, write_results

FIXTURE = Path(__file__).parents[1] / "fixtures" / "results-v1"
EPISODES = read_results(FIXTURE).episodes
BASE, CARE = (EPISODES[EPISODES["arm"] == name] for name in ("base", "care"))


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        assert main(["compare", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def folder(path, episodes, suite="core@1"):
    return write_results(path, episodes, command="", config={}, suite=suite, seconds=0).folder


def test_held_out_templates_stay_out_of_the_headline(compare):
    result = compare(FIXTURE, "--arms", "base", "care")
    gains = CARE.groupby("held_out")["success"].mean() - BASE.groupby("held_out")["success"].mean()
    assert (result["difference"], result["held_out"]["difference"]) == pytest.approx(gains.tolist())
    assert (result["tasks"], result["held_out"]["tasks"], result["verdict"]) == (16, 4, "better")
    assert result["interval"][0] > 0 and result["p_value"] < 0.05


def test_two_folders_and_two_bare_tables_agree(compare, tmp_path):
    tables = {"a": BASE[BASE["held_out"] == 0], "b": CARE[CARE["held_out"] == 0]}
    for name, table in tables.items():
        table.iloc[:, :7].to_csv(tmp_path / f"{name}.csv", index=False)
    bare = compare(tmp_path / "a.csv", tmp_path / "b.csv")
    full = compare(*(folder(tmp_path / name, table) for name, table in tables.items()))
    assert bare["interval"] == full["interval"] == compare(FIXTURE, "--arms", "base", "care")["interval"]
    assert set(bare["notes"]) - set(full["notes"]) == {
        "suite versions were not checked: an input has no manifest that names one"
    }


def test_without_arms_the_first_is_the_baseline(compare):
    result = compare(FIXTURE)
    assert [pair["arms"] for pair in result["comparisons"]] == [["base", "sft"], ["base", "care"]]
    assert result["arms"] == ["base", "care"]
    assert result["p_value"] == pytest.approx(2 * compare(FIXTURE, "--arms", "base", "care")["p_value"])


def test_two_folders_with_several_arms_go_arm_by_arm(compare):
    pairs = compare(FIXTURE, FIXTURE)["comparisons"]
    assert [(pair["arms"], pair["difference"]) for pair in pairs] == [
        ([arm, arm], 0) for arm in ("base", "sft", "care")
    ]


def test_splits_and_temperatures_are_never_pooled(compare, tmp_path):
    others = EPISODES.assign(temperature=0, success=1), EPISODES.assign(split="dev", success=0)
    mixed = folder(tmp_path, pd.concat([*others, EPISODES]))
    assert compare(mixed)["interval"] == compare(FIXTURE)["interval"]
    assert compare(mixed, "--temperature", 0)["a"]["mean"] == 1
    assert compare(mixed, "--split", "dev")["b"]["mean"] == 0


def test_probes_are_never_pooled(compare, tmp_path):
    both = folder(
        tmp_path / "both", pd.concat([EPISODES.assign(probe="renamed", success=0), EPISODES.assign(probe="plain")])
    )
    assert compare(both)["difference"] == compare(FIXTURE)["difference"] > 0
    assert compare(both, "--probe", "renamed")["difference"] == 0


@pytest.mark.parametrize("recording", ["harness", "scaling"])
def test_a_primary_contrast_that_only_the_notebook_has_is_named(compare, recording):
    first = compare(FIXTURE.parents[2] / "data" / "results" / recording)["comparisons"][0]
    assert not first["primary"] and "primary contrast is not shown here" in first["notes"][-1]


def test_options_reach_the_statistics(compare):
    arms = (FIXTURE, "--arms", "sft", "care")
    assert compare(*arms, "--column", "output_tokens")["verdict"] == "better"
    assert compare(*arms, "--margin", 0.99)["within_margin"]
    assert compare(*arms, "--confidence", 0.8)["interval"][0] > compare(*arms)["interval"][0]
    assert "templates are fixed" in compare(*arms, "--fixed-templates")["notes"][0]


def test_pass_rates(compare, tmp_path):
    result = compare(folder(tmp_path, pd.concat([EPISODES, EPISODES.assign(success=0)])), "--k", 2)
    assert result["pass_at_k"]["difference"] == compare(FIXTURE)["difference"]
    assert result["pass_all_k"]["b"]["mean"] == 0


def test_plans_with_and_without_a_pilot(compare):
    assumed, piloted = compare("--plan", 5, 20, 10), compare(FIXTURE, "--plan", 5, 20, 10)
    assert (assumed["spread_basis"], piloted["spread_basis"]) == ("assumed", "partly assumed")
    assert 0.05 < assumed["detectable_effect"] < 0.15
    assert piloted["spread"] != assumed["spread"]


def test_the_text_gives_counts_and_limits(capsys):
    assert main(["compare", str(FIXTURE)]) == 0
    text = capsys.readouterr().out
    for words in ("(Holm for 2)", "15 episodes, 1 environment error", "held out", "one training seed", "a pilot"):
        assert words in text


@pytest.mark.parametrize("name", ["", "episodes.csv"])
def test_suite_versions_must_agree(tmp_path, capsys, name):
    a, b = folder(tmp_path / "a", BASE), folder(tmp_path / "b", CARE, suite="core@2")
    assert main(["compare", str(a / name), str(b / name)]) == 2
    assert f"the suite core@1 and {b / name} used core@2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "two runs"),
        (["ONE"], "only the arm 'base'"),
        ([FIXTURE, "--arms", "base"], "a baseline and then"),
        ([FIXTURE, "--arms", "base", "cares"], "did you mean 'care'"),
        ([FIXTURE, "--split", "dev"], "no episode has the split dev"),
        ([FIXTURE, "--k", 3], "needs 3 attempts"),
        ([FIXTURE, "--column", "tokens"], "unknown column"),
    ],
)
def test_bad_input_exits_with_one_message(tmp_path, capsys, arguments, message):
    words = [str(folder(tmp_path, BASE) if word == "ONE" else word) for word in arguments]
    assert main(["compare", *words]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
