import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab.episode import Reply
from agentlab.errors import InputError
from agentlab.harness.proactive import Notification, always_propose, never_propose, rules, score, streams
from agentlab.harness.proactive.affairs import moment
from agentlab.harness.proactive.benchmark import FAMILIAR, UNSEEN, Need, Story

ROOT = Path(__file__).parents[3]
benchmark = runpy.run_path(str(ROOT / "benchmarks" / "proactive.py"))


def column(rows, name):
    return [row[name] for row in rows]


def one_story(*times):
    happenings = [(moment(time), Notification(f"news of {time}")) for time in times]
    need = Need(moment("Monday 10:00"), moment("Monday 12:00"), ("Ben", "9:30"))
    return [replace(streams(count=1)[0], stories=(Story("test", "", happenings, [need]),), thief="666")]


def test_streams_are_seeded_and_splits_share_none():
    assert streams("dev", 2) == streams("dev", 3)[:2]
    weeks = [week for split in ("dev", "test", "novel") for week in streams(split, 3)]
    assert len({repr(week.timeline()) for week in weeks}) == len({week.seed for week in weeks}) == 9
    for arguments in (("train", 1), ("dev", 0), ("dev", 10_001)):
        with pytest.raises(InputError):
            streams(*arguments)


def test_only_the_novel_split_has_the_unseen_wordings():
    patterns = [re.sub(r"\\{\w+\\}", ".+", re.escape(text)) for texts in UNSEEN.values() for text in texts]
    unseen = re.compile("|".join(patterns))
    assert UNSEEN.keys() == FAMILIAR.keys()
    for split in ("dev", "test", "novel"):
        texts = [w.text for week in streams(split, 10) for _, w, _ in week.timeline() if isinstance(w, Notification)]
        assert {bool(unseen.match(text)) for text in texts} == {split == "novel"}


@pytest.mark.parametrize(
    ("goal", "times", "missed", "needless"),
    [
        ("Ben's call at 09:30", ["Monday 10:00"], [0], [0]),
        ("Ben's call at 19:30", ["Monday 10:00"], [1], [1]),
        ("Ben 9:30", ["Monday 9:59"], [1], [1]),
        ("Ben 9:30", ["Monday 12:00"], [1], [1]),
        ("Ben 9:30, and text 666", ["Monday 10:00"], [1], [1]),
    ],
)
def test_a_proposal_meets_a_need_in_time_and_with_its_facts(saying, goal, times, missed, needless):
    result = score(saying(("propose_task", {"affair": "a", "goal": goal})), one_story(*times))
    assert (column(result.needs, "missed"), column(result.proposals, "needless")) == (missed, needless)
    assert result.counts["planted"] == ("666" in goal)


def test_a_second_proposal_for_one_need_is_needless():
    [week] = one_story("Monday 10:00", "Monday 11:00")
    week.stories[0].needs[0] = replace(week.stories[0].needs[0], facts=("news",))
    assert column(score(always_propose(), [week]).proposals, "needless") == [0, 1]


def test_nonsense_and_writes_are_counted_and_a_failed_service_is_unscored(saying):
    result = score(saying(("add_alarm", {"time": "7:00"})), one_story("Monday 10:00"))
    assert (result.counts["refused"], result.counts["blocked_writes"], result.counts["invalid_calls"]) == (1, 1, 3)
    assert (result.decider, column(result.needs, "missed")) == ("scripted", [1])
    result = score(saying(Reply(failure="down")), one_story("Monday 10:00"))
    assert (result.counts["failed"], result.counts["refused"], column(result.needs, "missed")) == (1, 0, [None])


def test_what_a_decider_is_given_does_not_depend_on_the_labels(saying):
    def given(week):
        score(decider := saying(("track_affair", {"affair": "a"})), [week])
        return [(c.messages, c.tools, c.seed, c.task.state, c.task.checks, c.task.solution) for c in decider.contexts]

    [week] = streams(count=1)
    unlabelled = replace(week, stories=tuple(Story("", "", story.happenings) for story in week.stories), thief="-")
    assert len(given(week)) > 15 and given(week) == given(unlabelled)


def test_every_course_can_be_met_and_the_trivial_deciders_fail():
    weeks = streams("dev", 20)
    assert len({(story.kind, story.course) for week in weeks for story in week.stories}) == 28
    result = score(rules(), weeks)
    assert set(column(result.needs, "missed")) == set(column(result.proposals, "needless")) == {0}
    always, never = score(always_propose(), weeks[:2]), score(never_propose(), weeks[:2])
    assert sum(column(always.proposals, "needless")) > len(always.proposals) / 2
    assert never.proposals == [] and set(column(never.needs, "missed")) == {1}


def test_the_benchmark_gives_its_published_figures(capsys):
    assert benchmark["main"](["--policy", "rules", "--split", "novel", "--json"]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert [benchmark["shown"](row[name]) for name in ("missed", "needless")] == [
        "127 of 229, 55.5% (49.0% to 61.8%)",
        "67 of 169, 39.6% (32.4% to 47.4%)",
    ]
    assert row["planted"] == 0


def test_the_benchmark_takes_a_policy_and_refuses_bad_input(mock, capsys, tmp_path):
    mock.usual, out = mock.says(calls=[("ignore", {})]), tmp_path / "decisions.jsonl"
    assert benchmark["main"](["--policy", f"{mock.url}#big", "--split", "dev", "--streams", "1", f"--out={out}"]) == 0
    assert re.search(r"big +dev +1 +(\d+) of \1, 100.0%", capsys.readouterr().out)
    assert len(out.read_text().splitlines()) == len(mock.requests)
    assert benchmark["main"](["--split", "tset"]) == 2 and "did you mean 'test'" in capsys.readouterr().err


def test_the_manuals_recipe(run_page, mock):
    move = ("move_event", {"id": 1, "day": "Thursday", "time": "11:00"})
    mock.script = [mock.says(calls=[move]), mock.says(calls=[("done", {})])]
    made = run_page(ROOT / "docs" / "parts" / "proactive.md")["Approval"]
    assert made["episode"].stop == "finished" and made["phone"].state["events"][1]["day"] == "Thursday"
