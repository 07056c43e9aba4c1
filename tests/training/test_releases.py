import json
import multiprocessing
import os
import shlex
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.errors import AwaitingReview, InputError
from agentlab.storage import read_episodes, write_episodes
from agentlab.training.releases import Content, Releases

FIXTURE = Path(__file__).parents[1] / "fixtures" / "releases-v1"
FORK = multiprocessing.get_context("fork")
forks = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@pytest.fixture
def store(tmp_path):
    """A root, an approved first round and a pending second."""
    return Releases(shutil.copytree(FIXTURE, tmp_path / "my store"))


@pytest.fixture
def episode():
    return Releases(FIXTURE).current.content.data["targeted"][0]


def propose(store, text, parent, round=3, **evidence):
    return store.propose(Content(text), parent=parent, round=round, evidence=evidence)


def test_version_1_reads_and_keeps_its_ids(store):
    root, one, two = store
    assert store.table()[["round", "parent", "status", "by"]].values.tolist() == [
        [0, "", "approved", "start"],
        [1, root.id, "approved", "rule:not_worse"],
        [2, one.id, "pending", ""],
    ]
    assert (store.current, store.pending, store.lineage(two.id[:6].upper())) == (one, [two], [root, one, two])
    assert two.content.skills["alarms"].body == "Use 24-hour times."
    assert [(e.success, why) for e, why in two.quarantine] == [(False, "claimed a success that the verifier denies")]
    assert store.propose(two.content, parent=one, round=2, evidence={}) == two


def test_a_review_holds_for_the_same_episodes_in_a_later_format(store):
    _, one, two = store
    again = replace(two.content, data={name: list(group) for name, group in two.content.data.items()})
    assert store.propose(again, parent=one, round=2, evidence={}) == two
    assert len(list((store.folder / "episodes").iterdir())) == 3


def test_the_id_is_of_content_parent_and_round_and_survives_a_write_and_read(store, episode, tmp_path):
    loose = replace(episode, verdict=replace(episode.verdict, progress=1), metadata={"a": {1: (2, 3)}})
    write_episodes(tmp_path / "e.jsonl", [loose])

    def made(episodes, weights, parent=store.current, round=3, **evidence):
        content = Content("x", data={"a": episodes}, group_weights=weights)
        return store.propose(content, parent=parent, round=round, evidence=evidence)

    first = made([loose], {"a": 1, "b": 0}, n=1)
    again = made(read_episodes(tmp_path / "e.jsonl"), {"b": -0.0, "a": 1.0}, n=2)
    assert (again, again.evidence) == (first, {"n": 1})
    weights = first.content.group_weights
    others = made([episode], weights), made([loose], weights, round=4), made([loose], weights, parent=None)
    assert len({first, *others}) == 4
    assert len(list((store.folder / "episodes").iterdir())) == 5  # the fixture's three are in an earlier format


@pytest.mark.parametrize("change", [{"split": "dev"}, {"split": "Test"}, {"split": "novel"}, {"held_out": True}])
def test_evaluation_data_is_refused(store, episode, change):
    with pytest.raises(InputError, match=r"group 'a', episode 2 .* must not reach training"):
        Content("x", data={"a": [episode, replace(episode, **change)]})
    (content := Content("x")).data["late"] = [replace(episode, **change)]
    with pytest.raises(InputError, match="must not reach training"):
        store.propose(content, parent=None, round=0, evidence={})


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf"), pytest.param(10**400, id="huge"), "1", True, None])
@pytest.mark.parametrize("kind", ["group_weights", "template_weights"])
def test_bad_weights_are_refused(kind, weight):
    with pytest.raises(InputError, match="weight"):
        Content("x", **{kind: {"a": weight}})


def test_the_only_template_weight_may_be_zero_but_not_the_only_groups():
    assert Content("x", template_weights={"a": 0}).template_weights == {"a": 0}
    with pytest.raises(InputError, match="all zero"):
        Content("x", group_weights={"a": 0})


def test_bad_proposals_leave_the_store_as_it_was(store, episode):
    good = {"content": Content("x"), "parent": store.current, "round": 3, "evidence": {}}
    for change, cause in [
        ({"round": -1}, "round"),
        ({"evidence": {"a": float("nan")}}, "evidence must be JSON"),
        ({"parent": store.pending[0]}, "is pending"),
        ({"quarantine": [episode]}, "quarantine, item 1"),
        ({"content": Content("x", data={"a": [replace(episode, metadata={"a": {1}})]})}, "^data group 'a', episode 1"),
    ]:
        with pytest.raises(InputError, match=cause):
            store.propose(**good | change)
    assert len(store.table()) == 3


def test_a_gate_waits_for_a_person_and_its_commands_work(store):
    (proposal,) = store.pending
    with pytest.raises(AwaitingReview) as stop:
        store.gate(proposal, "person")
    show, _, reject, _ = (shlex.split(line)[1:] for line in str(stop.value).splitlines()[1:])
    assert main(show) == main(reject) == 0
    assert store.gate(proposal, "approve_all").id == proposal.parent
    with pytest.raises(InputError, match="already rejected"):
        store.approve(proposal.id)
    with pytest.raises(InputError, match="did you mean 'not_worse'"):
        store.gate(proposal, "notworse")


@pytest.mark.parametrize(
    ("rule", "dev", "status", "why"),
    [
        ("not_worse", {"before": 0.5, "after": 0.5}, "approved", "did not fall"),
        ("not_worse", {"before": 1, "after": 0.5}, "rejected", "dev fell"),
        ("not_worse", None, "approved", "no dev evidence"),
        ("approve_all", {"before": 1, "after": 0}, "approved", "without looking"),
    ],
)
def test_the_record_names_the_rule(store, rule, dev, status, why):
    parent = store.current
    proposal = propose(store, "x", parent, dev=dev)
    assert store.gate(proposal, rule) == store.current == (proposal if status == "approved" else parent)
    last = store.table().iloc[-1]
    assert (last.status, last.by) == (status, f"rule:{rule}") and why in last.note


def test_a_skill_that_waits_for_its_name_is_stored_so(store):
    (proposal,) = store.pending
    skills = proposal.content.skills.updated(replace(proposal.content.skills["alarms"], only_if_named=True))
    edited = store.edit(proposal.id, replace(proposal.content, skills=skills))
    assert Releases(store.folder)[edited.id].content.skills["alarms"].only_if_named


def test_an_edit_is_a_new_release(store):
    (proposal,) = store.pending
    with pytest.raises(InputError, match="changes nothing"):
        store.edit(proposal.id, proposal.content)
    edited = store.edit(proposal.id, replace(proposal.content, instructions="Mine."), "shorter")
    assert store.gate(proposal, "person") == edited == store.current
    assert (edited.edited_from, edited.parent, edited.quarantine) == (proposal.id, proposal.parent, proposal.quarantine)
    assert (store.status(proposal.id), store[proposal.id].content) == ("edited", proposal.content)
    store.rollback(proposal.parent)
    assert store.gate(proposal, "person").id == proposal.parent


def test_a_rollback_takes_the_descendants_with_it_and_can_be_undone(store):
    root, one, two = store
    with pytest.raises(InputError, match="never approved"):
        store.rollback(two.id)
    three = propose(store, "x", store.approve(two.id))
    before = json.loads((store.folder / "releases.json").read_text())["log"]
    store.rollback(root.id, "worse on my phone")
    assert list(store.table().status) == ["approved", *["rolled back"] * 3]
    assert {store.current, *(store.gate(each, "approve_all") for each in (one, two, three))} == {root}
    other = store.gate(propose(store, "y", root, 2), "approve_all")
    store.rollback(two.id)
    assert (store.current, store.pending, store.status(other)) == (two, [three], "rolled back")
    assert json.loads((store.folder / "releases.json").read_text())["log"][: len(before)] == before


def test_the_diff_shows_every_kind_of_change(store):
    root, _, two = store
    lines = store.diff(two.id).splitlines()
    assert {
        "-Finish when done.",
        "+Check each change, then finish.",
        "group weight demonstrations: 0.6667 -> 0.5",
        "template weight set_alarm: none -> 2",
        "episodes in successes: none -> 1",
        "tasks: 0 -> 1 (1 added, 0 removed)",
    } <= set(lines)
    assert "episodes in targeted" not in store.diff(two.id) and "episodes in targeted" in store.diff(two.id, root.id)
    assert "+Use 24-hour times." in store.diff(root.id) and store.diff(two.id, two.id) == "no changes"
    assert "+a\\u202eb\\x1b[2J" in store.diff(propose(store, "a\u202eb\x1b[2J", root))


def test_any_changed_file_is_reported_but_other_line_endings_are_not(store):
    files = list(store.folder.rglob("*.json*"))
    for path in files:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for path in files:
        kept = path.read_bytes()
        for changed in (kept.replace(b"round", b"Round").replace(b"alarm", b"Alarm"), kept[:50], b"[]"):
            path.write_bytes(changed)
            with pytest.raises(InputError, match=f"{path.name}: changed since"):
                [store.gate(release, "approve_all") for release in store]
        path.write_bytes(kept)
    assert [*store][-1] == store.gate([*store][-1], "approve_all")


def test_nothing_of_the_machine_is_recorded(store, episode):
    store.edit(store.pending[0], Content("x", data={"a": [episode] * 2}))
    assert not any(str(store.folder.parent) in path.read_text() for path in store.folder.rglob("*.json*"))
    assert set(store.table().by) == {"start", "rule:not_worse", "person"}


def one_round(store, episode):
    content = Content("x", data={"a": [episode] * 2})
    proposal = store.propose(content, parent=[*store][1], round=3, evidence={}, quarantine=[(episode, "doubt")] * 3)
    if store.status(proposal) == "pending":
        store.edit(proposal, replace(content, instructions="y"))


def killed_round(store, episode, moment):
    """SIGKILL arrives just before or just after the rename that completes a file."""
    rename, moments = os.replace, iter(range(1000))

    def dying(*paths):
        if next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)
        rename(*paths)
        if next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    os.replace = dying
    one_round(store, episode)


@forks
def test_a_writer_killed_at_any_write_leaves_the_store_whole(store, episode, tmp_path):
    def state(store):
        return store.table().values.tolist(), sorted(
            path.name for path in store.folder.rglob("*.*") if "lock" not in path.name
        )

    one_round(store, episode)
    for moment in range(100):
        hit = Releases(shutil.copytree(FIXTURE, tmp_path / str(moment)))
        (writer := FORK.Process(target=killed_round, args=(hit, episode, moment))).start()
        writer.join()
        for release in hit:
            release.verify()
        assert list(hit.table().status[3:]) in ([], ["pending"], ["edited", "approved"])
        one_round(hit, episode)
        assert state(hit) == state(store)
        if writer.exitcode != -signal.SIGKILL:
            break
    assert writer.exitcode == 0 and moment > 10


@forks
def test_two_processes_share_a_store(store):
    parent = store.current

    def work(name, rule):
        for round in range(6):
            propose(store, name, parent, round)
            store.gate(propose(store, "shared", parent, round, dev={"before": 1, "after": 0}), rule)

    writers = [FORK.Process(target=work, args=args) for args in (("a", "approve_all"), ("b", "not_worse"))]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert sorted(len(store.history(release)) for release in [*store][3:]) == [1] * 12 + [2] * 6
