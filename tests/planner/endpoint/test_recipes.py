"""The recipes of docs/endpoints.md that need a server."""

import re
from pathlib import Path

import pytest

from agentlab.planner.endpoint.naming import OPTIONS
from agentlab.training import token_kinds, tokenise

PAGE = (Path(__file__).parents[3] / "docs" / "endpoints.md").read_text(encoding="utf-8")


@pytest.fixture
def recipe(mock, tmp_path, monkeypatch):
    def run(heading, model=""):
        code = re.search(r"```python\n(.*?)```", PAGE.split(f"\n## {heading}\n")[1], re.DOTALL)[1]
        code = code.replace("http://localhost:8000/v1", mock.url).replace("HuggingFaceTB/SmolLM2-135M-Instruct", model)
        exec(code, variables := {})
        return variables

    monkeypatch.chdir(tmp_path)
    return run


def test_every_option_is_on_the_page():
    assert [option for option in OPTIONS if f"`{option}`" not in PAGE] == []


def test_evaluate(mock, recipe, core_suite):
    mock.solve(core_suite.tasks("test", 4))
    assert [episode.success for episode in recipe("Evaluate")["episodes"]] == [True] * 4


def test_teams_and_judges(mock, recipe):
    mock.usual = lambda body: (
        mock.says("Score: 3") if body["model"] == "critic" else mock.says(calls=[("terminate", {})])
    )
    made = recipe("Teams and judges")
    assert made["grades"] == [0.5, 0.5] and made["shared"]["max_cost"].spent == pytest.approx(4 * 450 / 1e6)


def test_a_teacher(mock, recipe, core_suite, make_policy):
    def teach(body):
        """One task begins with a cut-off call, and one meets an outage."""
        goal = body["messages"][1]["content"]
        if goal == tasks[1].goal:
            return mock.error(500, "down")
        if goal == tasks[0].goal and len(body["messages"]) == 2:
            return mock.says(calls=[("add_note", '{"te')])
        return solve({"messages": body["messages"][:2] + body["messages"][4:]} if goal == tasks[0].goal else body)

    tasks = core_suite.tasks("train", 8)
    mock.solve(tasks)
    solve, mock.usual = mock.usual, teach
    make_policy().save("student")
    made = recipe("A teacher", model="student")
    assert len(made["shown"]) == 7 and len(made["curve"]) == 2 and Path("runs/student/adapter").is_dir()
    kinds = token_kinds(tokenise(made["shown"][0], made["student"].format), made["student"].format)
    masked, trained = ("".join(text for text, kind in kinds if kind == wanted) for wanted in ("masked", "trained"))
    assert masked.startswith('add_note {"te') and f"> {tasks[0].solution[0].action.name}" in trained
