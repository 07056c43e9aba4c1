import json

import pytest

from agentlab.cli import main
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.experiments import blame
from agentlab.harness import Cast, Harness, PlanningTeam, ReflectingTeam, run_episodes, team_oracle
from agentlab.storage import read_episodes, write_episodes
from agentlab.viz import blame_figure, episode_view

HARNESS = Harness.for_screens(team=PlanningTeam(), shuffle=True)


class Faulty:
    """A stand-in for a model: it reads only its messages' board, and has a known fault."""

    name = "faulty"

    def __init__(self, reply):
        self.reply, self.calls = reply, 0

    def act(self, contexts):
        self.calls += len(contexts)
        return [self.reply(context) for context in contexts]

    def release(self, handle):
        pass


def cannot_type(context):
    [reply] = team_oracle().act([context])
    return Reply((Action("wait"),)) if reply.actions and reply.actions[0].name == "type" else reply


def gives_up(context):
    return Reply((Action("terminate"),))


@pytest.fixture(scope="module")
def tasks(core_suite):
    return [core_suite.task(name) for name in ("set_alarm", "switch_setting", "text_contact")]


@pytest.mark.parametrize(
    ("faults", "rescuers", "failures"),
    [
        ({"actor": cannot_type}, ("actor",), 2),
        ({"planner": gives_up}, ("planner",), 3),
        ({"planner": gives_up, "actor": lambda _: Reply()}, (), 3),
    ],
)
def test_the_role_at_fault_is_the_one_whose_oracle_rescues(tasks, faults, rescuers, failures):
    cast = Cast({role: Faulty(reply) for role, reply in faults.items()}, team_oracle())
    found = blame(cast, tasks, run_episodes(cast, tasks, HARNESS), HARNESS)
    assert [each.rescued_by for each in found] == [rescuers] * failures


def test_a_fork_repeats_the_record_without_the_model_until_the_oracle_differs(tasks, tmp_path):
    cast = Cast({"actor": (actor := Faulty(cannot_type))}, team_oracle())
    episodes = run_episodes(cast, tasks, HARNESS)
    actor.calls = 0
    first, _ = found = blame(cast, tasks, episodes, HARNESS)
    turn = first.episode.metadata["blame"]["actor"]["turn"]
    assert actor.calls == 0 and first.forks["actor"].turns[: turn - 1] == first.episode.turns[: turn - 1]
    assert first.forks["actor"].turns[turn - 1].reply.actions[0].name == "type"
    write_episodes(tmp_path / "blamed.jsonl", [first.episode])
    page = episode_view(read_episodes(tmp_path / "blamed.jsonl")).static()
    assert f"rescued</b>, forking at turn {turn}" in page and page.count("nothing changes") == 2
    assert 'alt="Turn 3"' in page and 'alt="Turn 2"' not in page  # no picture of a team's talk
    [axes] = blame_figure(found).axes
    assert [bar.get_width() for bar in axes.patches] == [0, 100, 0, 0]
    with pytest.raises(InputError, match="does not repeat the record"):
        blame(cast, tasks, episodes, Harness.for_screens(team=ReflectingTeam(), shuffle=True))
    with pytest.raises(InputError, match="not those of"):
        blame(cast, tasks[::-1], episodes, HARNESS)


def test_teams_on_the_command_line(tmp_path, capsys):
    common = ["eval", "--policy", "oracle", "--episodes", "20", "--json", "--interface", "gui", "--team", "reflecting"]
    assert main([*common, "--shuffle", "--role", "notetaker", "none", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] == 1
    episodes = read_episodes(tmp_path / "episodes.jsonl")
    assert {role for e in episodes for role in e.costs} == {"manager", "worker", "reflector"} and episodes[0].shuffled
    assert "--role notetaker none --shuffle" in json.loads((tmp_path / "manifest.json").read_text())["command"]
    assert main([*common, "--role", "worker", "random", "--max-turns", "5"]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] <= 0.25  # a refusal needs no worker
    for wrong, message in ((["planner", "noop"], "manager"), (["worker", "none"], "cannot do without")):
        assert main([*common, "--role", *wrong]) == 2 and message in capsys.readouterr().err
