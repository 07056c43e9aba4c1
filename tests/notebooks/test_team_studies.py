"""The cells of notebooks 07 to 09 train and record their arms."""

import shlex
from dataclasses import replace

import pytest
from notebook_cells import study

from agentlab import viz
from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.experiments.config import chosen, listed
from agentlab.harness import Harness, run_episodes, team_oracle
from agentlab.storage import read_episodes
from agentlab.tasks import load_suite

LADDER, ROLES, TEAMS = study("07"), study("08"), study("09")
SMALL = {"demonstrations": 6, "sft_steps": 1, "eval_episodes": 4, "only_templates": "ask_number", "model": "tiny-24x2"}


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    """The tests share a cache."""
    budgets = {"max_turns": 6, "max_reply_tokens": 32, "max_episode_tokens": 96}
    config = resolve("smoke", team="planning", group_size=2, **budgets, **SMALL)
    return Run(config, tmp_path, tmp_path_factory.getbasetemp() / "studies")


def test_a_ladder_trains_each_role_once_for_each_size_and_crosses_them(start):
    start = start.variant(model=None)
    results = LADDER.record_ladder(start, "tiny-24x2, tiny-32x2", "0.004,0.002", actor_steps=2, longer=2)
    sizes = results.episodes.groupby("arm")[["planner_parameters", "actor_parameters", "memory_parameters"]].first()
    small, large = sorted(set(sizes["planner_parameters"].dropna()))
    controls = {"p1", "p2", "a1", "a2", "p1_longer", "a1_longer"}
    assert set(sizes.index) == {"p1a1m1", "p1a2m1", "p2a1m1", "p2a2m1", "p1a1m2", "p2a2m2"} | controls
    assert len(LADDER.teams_of(results)) == 6
    assert sizes.loc["p2a1m1"].tolist() == [large, small, small]
    assert results.curves["sft"]["arm"].value_counts().to_dict() == {
        "p1": 1,
        "a1": 2,
        "m1": 1,
        "p2": 1,
        "a2": 2,
        "m2": 1,
    }
    assert set(results.episodes.dropna(subset="rescued_by_actor")["arm"]) == {"p2a2m2"}
    assert len(viz.blame_figure(results).axes) == 1

    words = shlex.split(results.manifest["command"])[3:]
    given = dict(zip(words[1::3], words[2::3], strict=True))
    passed = ["train", "ladder", "learning_rates", "actor_steps"]
    assert Run.from_notebook(given, "07", passed=passed).config == start.config
    assert (given["ladder"], given["actor_steps"]) == ("tiny-24x2,tiny-32x2", "2")


@pytest.mark.parametrize(
    ("ladder", "rates", "message"),
    [
        ("tiny-24x2", None, "two or more"),
        ("tiny-32x2,tiny-24x2", None, "from fewer parameters to more"),
        ("tiny-24x2,tiny-32x2", 0.1, "1 learning_rates for the 2 models"),
        ("tiny-24x2,tiny-32x2", "0.1,fast", "'fast'"),
    ],
)
def test_a_bad_ladder_is_refused(start, ladder, rates, message):
    with pytest.raises(InputError, match=message):
        LADDER.record_ladder(start.variant(model=None), ladder, rates)


@pytest.mark.filterwarnings("ignore:RL step")
def test_after_rl_on_the_actor_the_sft_model_still_plays_the_other_roles(start):
    results = ROLES.record_role_training(start, "actor")
    players = {episode.metadata["arm"]: episode.policy for episode in read_episodes(results.folder / "episodes.jsonl")}
    assert players == {"sft": "sft", "actor": "planner=sft, memory=sft, rl"}


@pytest.mark.filterwarnings("ignore:RL step")
def test_an_absent_role_takes_no_part_in_rl_and_the_control_trains_twice_as_long(start):
    run = start.variant(absent_roles="memory")
    results = ROLES.record_role_training(run, "planner,longer_sft")
    assert results.curves["sft"]["arm"].value_counts().to_dict() == {"sft": 1, "longer_sft": 2}
    assert "memory" not in {turn.role for e in run.variant(rl_roles="planner").rollouts() for turn in e.turns}


def test_no_role_is_judged_unless_success_rose_in_training():
    recorded = viz.load_results("planner_rl")
    curve = recorded.curves["rl"]
    rising, flat = (
        ROLES.role_ablation(replace(recorded, curves={"rl": curve.assign(success=success)}))
        for success in (curve["step"] / 100, 0.5)
    )
    assert [check.value for check in rising.checks[-2:]] == pytest.approx([0.705 - 0.055] * 2)
    assert {each.verdict for each in flat.comparisons.values()} == {"not testable here"}


def test_teams_are_recorded_with_their_judges(start):
    results = TEAMS.record_teams(start, "single,three,three_no_notes", "trained")
    spent = results.episodes.groupby("arm")["memory_input_tokens"].sum()
    assert spent["three"] > 0 == spent["three_no_notes"] == spent["single"]
    assert set(results.curves["sft"]["arm"]) == {"single", "three"}
    assert viz.judge_table(results).loc["trained", "Scored"] == "0 of 4"  # one step teaches no format
    with pytest.raises(InputError, match="did you mean 'three'"):
        TEAMS.record_teams(start, "tree")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"team": "planning", "interface": "tools"}, "a team needs the interface 'gui'"),
        ({"team": "planning", "rl_roles": "worker"}, "may hold planner, actor, memory"),
        ({"team": "reflecting", "absent_roles": "worker"}, "may hold reflector, notetaker"),
        ({"team": "reflecting", "precedents": "text"}, "need the team 'planning'"),
    ],
)
def test_an_impossible_team_is_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        resolve("smoke", **parameters)


def test_rough_has_the_goals_of_core_and_takes_the_oracle_more_moves(core_suite):
    calm, rough = (
        run_episodes(team_oracle(), suite.tasks("dev", 20), Harness.for_screens())
        for suite in (core_suite, load_suite("rough"))
    )
    assert [episode.goal for episode in rough] == [episode.goal for episode in calm]
    assert all(episode.success and episode.suite == "rough@2" for episode in rough)
    assert sum(episode.calls for episode in rough) > sum(episode.calls for episode in calm)


def test_a_judge_behind_an_endpoint_keeps_its_options_and_is_paid_once(start, mock):
    name = f"{mock.url}#critic,max_tokens=99"
    assert listed(f"trained, {name}") == ["trained", name]
    mock.usual = lambda body: mock.says("Score: 5")
    for _ in range(2):
        table = viz.judge_table(TEAMS.record_teams(start, "three", name, judged_episodes=2))
    assert table["Scored"].tolist() == ["2 of 2"] and len(mock.requests) == 2


def test_a_notebooks_command_names_a_parameter_that_is_back_at_the_profiles_value(start):
    given = {name: getattr(start.config, name) for name in (*chosen(start.config), "suite")}
    run = Run.from_notebook(given | {"out": start.out, "cache": start.cache}, "09_teams_and_judges")
    assert "-p suite core" in TEAMS.record_teams(run, "three").manifest["command"]


def test_only_the_trained_roles_replies_must_fit_the_budget(start):
    """The memory manager repeats the goal, and the actor only opens an app."""
    tight = start.variant(max_reply_tokens=8)
    assert len(tight.variant(sft_roles="actor").train("sft")) == 1
    with pytest.raises(InputError, match="max_reply_tokens is 8"):
        tight.variant(sft_roles="memory").train("sft")
