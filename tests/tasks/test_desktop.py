import programs
import pytest

from agentlab.emulator.desktop import Home
from agentlab.experiments.audit import audit_task
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import gui_oracle, load_suite
from agentlab.tasks.desktop import PREFERENCES, files_of

suite = load_suite("desktop")


def untouched(task, **changes):
    files = {path: text and text.rstrip() for path, text in files_of(task.state).items()}
    return Home(files, frozenset(), dict.fromkeys(PREFERENCES, "false"), "", "finished")._replace(**changes)


@pytest.mark.parametrize("split", ["dev", "novel"])
def test_doing_nothing_fails_and_earns_nothing(split):
    tasks = [suite.task(name, index, split) for name in suite.templates for index in range(3)]
    assert {(each.outcome, each.progress) for each in (task.verify(untouched(task)) for task in tasks)} == {
        ("failure", 0)
    }


def test_any_other_change_fails():
    task = suite.task("word_wrap")
    done = untouched(task, settings={**dict.fromkeys(PREFERENCES, "false"), "word-wrap": "true"})
    assert task.verify(done).outcome == "success"
    for changes in (
        {"files": {**done.files, "stray": ""}},
        {"files": dict(list(done.files.items())[1:])},
        {"executable": frozenset(["Documents/a.txt"])},
        {"settings": dict.fromkeys(PREFERENCES, "true")},
        {"ending": None},
    ):
        assert task.verify(done._replace(**changes)).outcome == "failure"


@programs.desktop
def test_every_template_is_solved():
    episodes = run_episodes(oracle(), [suite.task(name) for name in suite.templates])
    assert [(each.template, each.verdict.reason) for each in episodes if not each.success] == [] and len(episodes) > 20


@programs.desktop
def test_the_programs_are_worked_without_a_shell():
    tasks = [suite.task(name) for name in ("move_file", "write_file", "line_numbers", "sort_lines", "read_line")]
    episodes = run_episodes(gui_oracle(batched=True), tasks, Harness.for_screens(**suite.budgets))
    assert [(each.template, each.verdict.reason) for each in episodes if not each.success] == []


@programs.desktop
def test_the_audit_finds_nothing():
    audit = audit_task(suite.task("append_line"))
    assert audit.findings == () and not audit.untested and sum(audit.mutants.values()) >= 4
