import json
import re
import sys
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.tasks import load_suite

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def write_suite(tmp_path, monkeypatch):
    """Saves the manual's example in the working folder, with one edit."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    [example] = [code for code in examples("tasks.md") if code.startswith("# todo.py")]

    def write(old="", new=""):
        assert old in example
        (tmp_path / "todo.py").write_text(example.replace(old, new))

    yield write
    sys.modules.pop("todo", None)


def run(capsys, *arguments):
    status = main(["tasks", *arguments])
    return status, capsys.readouterr()


def test_list_as_json_and_as_text(capsys):
    status, output = run(capsys, "list", "--json")
    rows = json.loads(output.out)
    assert (status, len(rows), sum(row["held_out"] for row in rows)) == (0, 31, 4)
    assert {"template": "set_alarm", "capability": "direct", "apps": ["alarms"], "held_out": False} in rows
    assert re.search(r"^note_number +across_apps +yes +contacts, notes$", run(capsys, "list")[1].out, re.MULTILINE)


def test_the_audit_of_core_is_clean(capsys):
    status, output = run(capsys, "audit", "--seeds", "1", "--json")
    report = json.loads(output.out)
    assert (status, report["tasks"], report["false_passes"], report["false_failures"]) == (0, 31, 0, 0)
    assert report["mutants"] > 200


def test_the_example_suite_in_the_manual_passes_its_audit(capsys, write_suite):
    write_suite()
    status, output = run(capsys, "audit", "--suite", "todo:suite")
    assert status == 0
    assert output.out.strip() in (DOCS / "tasks.md").read_text(encoding="utf-8")


def test_a_finding_is_printed_once_and_exits_with_1(capsys, write_suite):
    write_suite('added("todos", text=new)', 'added("todos")')
    status, output = run(capsys, "audit", "--suite", "todo:suite")
    assert status == 1
    assert output.out.count(", a wrong argument") == 1
    lines = output.out.splitlines()
    first = next(number for number, line in enumerate(lines) if line.endswith("a wrong argument"))
    assert "\n".join(lines[first : first + 4]) in (DOCS / "tasks.md").read_text(encoding="utf-8")
    report = json.loads(run(capsys, "audit", "--suite", "todo:suite", "--json")[1].out)
    assert report["false_passes"] == len(report["findings"]) > 1
    assert {"template", "seed", "mutation", "calls", "reason"} <= report["findings"][0].keys()


def test_a_template_that_raises_exits_with_2(capsys, write_suite):
    write_suite("draw.fresh(CHORES)", "draw.frsh(CHORES)")
    status, output = run(capsys, "audit", "--suite", "todo:suite")
    assert status == 2
    assert re.search(r"template 'replace_todo', dev task 0: AttributeError: .*todo.py, line \d+", output.err)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["list", "--suite", "cor"], "did you mean 'core'"), (["audit", "--seeds", "0"], "seeds must be 1 or more")],
)
def test_bad_input_exits_with_2(capsys, arguments, message):
    status, output = run(capsys, *arguments)
    assert (status, output.out) == (2, "")
    assert message in output.err


def test_the_manual_names_every_template():
    text = (DOCS / "tasks.md").read_text(encoding="utf-8")
    assert [name for name in load_suite("core").templates if f"`{name}`" not in text] == []


def test_the_manuals_task_without_a_solution_runs_and_is_audited_in_part(capsys, tmp_path, monkeypatch):
    [example] = [code for code in examples("tasks.md") if code.startswith("# alarms.py")]
    exec(example, {"__name__": "__main__"})
    assert "['wake_me']" in capsys.readouterr().out
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "alarms.py").write_text(example)
    suite = f"{tmp_path / 'alarms.py'}:alarms"
    assert "wake_me" in run(capsys, "list", "--suite", suite)[1].out
    status, output = run(capsys, "audit", "--suite", suite, "--seeds", "2")
    assert status == 0 and "tested in part: wake_me" in output.out
    report = json.loads(run(capsys, "audit", "--suite", suite, "--seeds", "2", "--json")[1].out)
    assert list(report["untested"]) == ["wake_me"] and report["findings"] == []
    assert all(found["kind"] == "chance_pass" for found in report["chance_passes"])
