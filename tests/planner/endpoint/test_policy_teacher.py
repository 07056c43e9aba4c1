import pytest

from agentlab.errors import RunError
from agentlab.harness import Harness, PlanningTeam, team_oracle
from agentlab.harness.deciding import Answer, Case, decide
from agentlab.reward import ModelJudge
from agentlab.training import curate, demonstrations, mark_errors, token_kinds, tokenise


def test_a_teachers_outage_fails_the_run_until_it_is_made_up_for(mock, core_suite, make_policy, tmp_path, capsys):
    def teach(body):
        goal = body["messages"][1]["content"]
        if goal in down:
            return mock.error(503, "down")
        if goal == tasks[0].goal and len(body["messages"]) == 2:
            return mock.says(calls=[("add_note", '{"te')])
        return solve({"messages": body["messages"][:2] + body["messages"][4:]} if goal == tasks[0].goal else body)

    def shown():
        played = demonstrations(tasks, teacher=f"{mock.url}#large", cache=tmp_path)
        return curate(list(map(mark_errors, played, tasks)))

    tasks, compact = core_suite.tasks("train", 8), make_policy().format
    mock.solve(tasks)
    solve, mock.usual, down = mock.usual, teach, [tasks[1].goal]
    with pytest.raises(RunError, match=r"1 of 8 demonstrations by large .* status 503: down"):
        shown()
    assert "8/8" not in capsys.readouterr().out

    down.clear()
    mock.requests.clear()
    whole = shown()
    assert len(whole) == 8 and len(mock.requests) == len(whole[1].turns) and "8/8" in capsys.readouterr().out
    kinds = token_kinds(tokenise(whole[0], compact), compact)
    masked, trained = ("".join(text for text, kind in kinds if kind == wanted) for wanted in ("masked", "trained"))
    assert masked.startswith('add_note {"te') and f"> {tasks[0].solution[0].action.name}" in trained


@pytest.mark.parametrize(
    ("said", "wordiness", "kept"), [("Easy.", 1, "Easy."), ("Easy.", 0, ""), ("Well, " * 50, 1, "")], ids=range(3)
)
def test_the_teacher_has_room_and_the_student_copies_only_what_fits(mock, core_suite, said, wordiness, kept):
    mock.usual = mock.says(f"{said} > done", usage={"prompt_tokens": 999, "completion_tokens": 900})
    teacher = mock.policy(call_format="compact")
    [episode] = demonstrations(core_suite.tasks("train", 1), teacher=teacher, wordiness=wordiness)
    [turn] = episode.turns
    assert (turn.reply.thought, turn.reply.text, mock.requests[0]["max_tokens"]) == (kept, None, 1024)


def test_a_teacher_plays_every_role_of_a_team(core_suite):
    harness = Harness.for_screens(team=PlanningTeam())
    [episode] = demonstrations(core_suite.tasks("train", 1), harness, teacher=team_oracle())
    assert episode.success and {"planner", "actor"} <= {turn.role for turn in episode.turns}


def test_a_judge_that_misses_a_question_fails_the_run(mock, core_suite):
    tasks, mock.script, mock.usual = core_suite.tasks("train", 3), [mock.error(503, "down")], mock.says("Score: 5")
    with pytest.raises(RunError, match=r"mock did not answer 1 of 3 .* down"):
        ModelJudge(mock.policy(retries=0))(tasks, demonstrations(tasks))


@pytest.mark.parametrize("status", [401, 503])
def test_the_rules_do_not_stand_in_for_a_deciding_model_that_is_down(mock, status):
    mock.usual = mock.error(status, "down")
    with pytest.raises(RunError, match="down"):
        decide("curation", mock.policy(retries=0), "Decide.", Answer, [Case("Evidence.", Answer)])
