import pytest

from agentlab.errors import RunError
from agentlab.harness import Harness, PlanningTeam, team_oracle
from agentlab.training import curate, demonstrations, mark_errors, token_kinds, tokenise


def test_a_teachers_slip_is_masked_and_its_outage_is_made_up_for(mock, core_suite, make_policy, tmp_path):
    def teach(body):
        goal = body["messages"][1]["content"]
        if goal in down:
            return mock.error(500, "down")
        if goal == tasks[0].goal and len(body["messages"]) == 2:
            return mock.says(calls=[("add_note", '{"te')])
        return solve({"messages": body["messages"][:2] + body["messages"][4:]} if goal == tasks[0].goal else body)

    def shown():
        played = demonstrations(tasks, teacher=f"{mock.url}#large", cache=tmp_path)
        return curate(list(map(mark_errors, played, tasks)))

    tasks, compact = core_suite.tasks("train", 8), make_policy().format
    mock.solve(tasks)
    solve, mock.usual, down = mock.usual, teach, [tasks[1].goal]
    first = shown()
    assert len(first) == 7
    kinds = token_kinds(tokenise(first[0], compact), compact)
    masked, trained = ("".join(text for text, kind in kinds if kind == wanted) for wanted in ("masked", "trained"))
    assert masked.startswith('add_note {"te') and f"> {tasks[0].solution[0].action.name}" in trained

    down.clear()
    mock.requests.clear()
    again = shown()
    assert [again[0], *again[2:]] == first and len(mock.requests) == len(again[1].turns)


@pytest.mark.parametrize(
    ("said", "wordiness", "kept"), [("Easy.", 1, "Easy."), ("Easy.", 0, ""), ("Well, " * 50, 1, "")], ids=range(3)
)
def test_the_teacher_has_room_and_the_student_copies_only_what_fits(mock, core_suite, said, wordiness, kept):
    mock.usual = mock.says(f"{said} > done", usage={"prompt_tokens": 9, "completion_tokens": 900})
    teacher = mock.policy(call_format="compact")
    [episode] = demonstrations(core_suite.tasks("train", 1), teacher=teacher, wordiness=wordiness)
    [turn] = episode.turns
    assert (turn.reply.thought, turn.reply.text, mock.requests[0]["max_tokens"]) == (kept, None, 1024)


def test_a_teacher_plays_every_role_of_a_team(core_suite):
    harness = Harness.for_screens(team=PlanningTeam())
    [episode] = demonstrations(core_suite.tasks("train", 1), harness, teacher=team_oracle())
    assert episode.success and {"planner", "actor"} <= {turn.role for turn in episode.turns}


def test_a_teacher_that_never_answers_fails_the_run(mock, core_suite):
    mock.usual = mock.error(400, "no tools here")
    with pytest.raises(RunError, match=r"every demonstration .* no tools here"):
        demonstrations(core_suite.tasks("train", 2), teacher=mock.policy())
