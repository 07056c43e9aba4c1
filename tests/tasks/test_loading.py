"""What a new user gets wrong, and is told."""

import sys

import pytest

from agentlab.emulator import App, Phone
from agentlab.errors import InputError, RunError
from agentlab.experiments.audit import audit_suite
from agentlab.experiments.fingerprint import own_code
from agentlab.tasks import DONE, Scenario, Suite, added, load_suite, schema_app, step

MODULE = """
from agentlab.tasks import DONE, Scenario, Suite
suite = Suite("mine")
@suite.template("direct")
def chore(draw):
    return Scenario(f"Old {draw.pick(range(99))}", [DONE])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_suite", None)


def test_a_file_elsewhere_loads_by_its_path_and_again_after_an_edit(folder):
    (folder / "study").mkdir()
    (path := folder / "study" / "my_suite.py").write_text(MODULE, encoding="utf-8-sig", newline="\r\n")
    old = load_suite("study/my_suite.py:suite")
    assert load_suite(f"{path}:suite") is old
    path.write_text(MODULE.replace("Old", "New"), encoding="utf-8-sig", newline="\r\n")
    assert load_suite("study/my_suite.py:suite").task("chore").goal.startswith("New")
    (folder / "my_suite.py").write_text(MODULE.replace("Old", "Other"))
    assert load_suite("my_suite:suite").task("chore").goal.startswith("Other")


@pytest.mark.parametrize(
    ("file", "text", "name", "message"),
    [
        ("my_suite.py", MODULE, "my_suite.py", "as in my_suite.py:suite"),
        ("my_suite.py", "\n\n{}['x']", "my_suite:suite", r"KeyError: 'x' \(.*my_suite.py, line 3\)"),
        ("my_suite.py", "raise SystemExit(3)", "my_suite:suite", "SystemExit: 3"),
        ("calendar.py", MODULE, "calendar:suite", "another module is called calendar .*; rename calendar.py"),
        ("my_suite.py", MODULE, "__main__:absent", "save the cell as a module"),
    ],
)
def test_a_suite_that_cannot_load_says_what_to_do(folder, file, text, name, message):
    (folder / file).write_text(text)
    with pytest.raises(InputError, match=message):
        load_suite(name)


def test_a_dead_server_is_a_failed_run_and_not_bad_input(folder):
    (folder / "my_suite.py").write_text("from agentlab.errors import *\nraise EnvironmentFailure('no answer')")
    with pytest.raises(RunError, match="my_suite:suite: no answer"):
        load_suite("my_suite:suite")


def suite_with(tool, kind="writes", **scenario):
    app = App("todo", todos={1: {"text": "old"}})
    getattr(app, kind)(tool)
    suite = Suite("mine", apps=app)
    parts = {"solution": [step(tool.__name__, text="new"), DONE], "checks": added("todos", text="new"), **scenario}
    suite.template("direct", app)(lambda draw: Scenario(f"Chore {draw.pick(range(99))}", **parts))
    return suite


def add(phone: Phone, text: str):
    return f"#{phone.add('todos', text=text)}"


def in_place(phone: Phone, text: str):
    phone.state["todos"][1]["text"] = text


def wrong_table(phone: Phone, text: str):
    phone.add("todo", text=text)


def no_phone(text: str):
    return text


async def awaited(phone: Phone, text: str):
    return text


def test_one_item_stands_for_a_list_and_an_app_for_its_name():
    suite = suite_with(add, user="At noon")
    assert audit_suite(suite, 1).findings == ()
    assert (suite.templates["<lambda>"].apps, suite.task("<lambda>").user) == (("todo",), ("At noon",))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: suite_with(add, "reads"), "tool add changes the phone, but is declared as one that reads"),
        (lambda: suite_with(in_place), "tool in_place changes a record in place"),
        (lambda: suite_with(wrong_table), r"KeyError: 'todo' \(.*test_loading.py, line"),
        (lambda: suite_with(no_phone), "its first parameter must be the phone"),
        (lambda: suite_with(awaited), "not an async one"),
        (lambda: suite_with(add, solution=["add"]), "solution must be a list of Step, and holds 'add'"),
        (lambda: suite_with(add, checks=[lambda evidence: True]), "checks must be a list of Check"),
        (lambda: Suite("mine", [App("todo")]), r"write apps=\[...\]"),
        (lambda: Suite("mine", apps=["todo"]), "apps must be a list of App"),
        (lambda: Suite("mine").template(add), "name a capability"),
    ],
)
def test_a_slip_is_explained(make, message):
    with pytest.raises(InputError, match=message):
        audit_suite(make(), 1)


def test_the_sources_change_with_a_schema_or_a_simulator():
    def sources(description="Go.", simulator="noop"):
        app = schema_app("app", [{"name": "go", "description": description}], simulator=simulator)
        return own_code(Suite("mine", apps=[app]))

    assert sources(description="Run.") != sources() == sources() != sources(simulator="random")


def test_an_app_may_have_a_table_named_memories():
    suite = Suite("gallery", apps=[App("gallery", memories={})])

    @suite.template("direct")
    def show(draw):
        return Scenario(f"Show {draw.add('memories', at=draw.rng.random())}")

    assert len(suite.task("show").state["memories"]) == 1
