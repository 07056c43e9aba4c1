import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.storage import read_episodes
from agentlab.training.releases import Content, Releases

FIXTURE = Path(__file__).parents[1] / "fixtures" / "releases-v1"
ROOT, ONE, TWO = (release.id for release in Releases(FIXTURE))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Releases(shutil.copytree(FIXTURE, "runs/a/releases"))


@pytest.fixture
def run(store, capsys):
    def run(words, status=0):
        assert main(["releases", "runs", *shlex.split(words)]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in words else printed.out

    return run


def test_list_show_approve_and_roll_back(run):
    assert [(row["parent"], row["current"]) for row in run("list --json")] == [
        (None, False),
        (ROOT, True),
        (ONE, False),
    ]
    shown = run(f"show {TWO[:5]}")
    for part in ("+Check each change", "62.5% before, 75.0% after", "after a refusal", "early_stop", "verifier denies"):
        assert part in shown
    assert run(f"show {TWO} --json")["lineage"] == [ROOT, ONE, TWO]
    assert run(f"approve {TWO} --note fine --json").items() >= {"by": "person", "note": "fine", "current": True}.items()
    assert run(f"rollback {ROOT}").count("rolled back") == 2


def test_exported_files_come_back_as_an_edit(run, store):
    command = run(f"export {TWO} --out draft").splitlines()[-1].split(maxsplit=3)[-1]
    text = Path("draft/instructions.md")
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert "changes nothing" in run(command, 2)
    assert "not an empty folder" in run(f"export {TWO} --out draft", 2)
    text.write_text("Mine.\n")
    skill = Path("draft/skills/alarms/SKILL.md")
    skill.write_text(skill.read_text().replace("24", "12"))
    weights = "--weight targeted=3 --weight set_alarm=0 --weight template:new=1"
    run(f"{command} {weights} --drop successes --drop demonstrations")
    content = store.current.content
    assert (content.instructions, content.skills["alarms"].body) == ("Mine.", "Use 12-hour times.")
    assert (list(content.data), content.group_weights) == (["targeted"], {"demonstrations": 0, "targeted": 3})
    assert content.template_weights == {"set_alarm": 0, "delete_alarm": 1, "new": 1}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("show zz", "no release 'zz'"),
        ("approve ''", "no release ''"),
        (f"reject {ONE}", "roll back to its parent"),
        (f"edit {TWO} --weight targeted", "NAME=VALUE"),
        (f"edit {TWO} --weight targeted=nan", "finite"),
        (f"edit {TWO} --weight targetted=1", "did you mean 'targeted'"),
        (f"edit {TWO} --drop other", "unknown group"),
        (f"edit {TWO} --drop-skill alarm", "did you mean 'alarms'"),
        (f"edit {TWO} --drop targeted --drop successes --drop demonstrations", "all zero"),
        (f"edit {TWO} --instructions missing.md", "missing.md"),
    ],
)
def test_bad_input_decides_nothing(run, store, words, cause):
    assert cause in run(words, 2)
    assert [release.id for release in store.pending] == [TWO]


def test_the_quarantine_can_be_read(run):
    (row,) = run(f"quarantine {TWO} --out held.jsonl --json")
    assert read_episodes("held.jsonl")[0].metadata["quarantined"] == row["reason"]
    assert "nothing" in run(f"quarantine {ONE}")


def test_several_stores_are_named(run):
    shutil.copytree(FIXTURE, "runs/b")
    assert run("list", 2).splitlines()[1:] == ["  runs/a/releases  (1 pending)", "  runs/b  (1 pending)"]
    shutil.rmtree("runs")
    assert "no such folder" in run("list", 2) and not Path("runs").exists()


def test_any_evidence_is_shown_and_cannot_drive_the_terminal(run, store):
    wild = "\x1b[2J\ud800"
    evidence = {"summary": wild, "dev": [1], "decisions": [{"role": []}], "examples": [wild], wild: {"a": wild}}
    release = store.propose(replace(Content(wild), group_weights={wild: 1}), parent=None, round=0, evidence=evidence)
    shown = run(f"show {release.id}")
    assert "\x1b" not in shown and "\\x1b[2J" in shown
