import json
from dataclasses import replace
from pathlib import Path

import pytest
from stored_tasks import task_of

from agentlab.episode import Action, Cost, Tokens
from agentlab.errors import InputError
from agentlab.harness import replay, run_episodes
from agentlab.planner.scripted import oracle, random_policy
from agentlab.storage import read_episodes, to_dataset, to_frame, write_episodes
from agentlab.tasks import load_suite

FIXTURE = Path(__file__).parent / "fixtures" / "episodes-v1.jsonl"
TEXT = FIXTURE.read_text(encoding="utf-8")
FIRST = json.loads(TEXT.splitlines()[0])
CORE = load_suite("core")


@pytest.fixture
def stored():
    return read_episodes(FIXTURE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episodes.jsonl"


def test_version_1_still_reads(stored):
    assert [(e.template, e.stop, e.success) for e in stored] == [
        ("set_alarm", "finished", True),
        ("text_contact", "finished", False),
        ("ask_number", "environment_error", None),
    ]
    reply = stored[0].turns[0].reply
    assert reply.tokens == Tokens((1, 2, 3), (4, 5), False, (-0.25, -1.5))
    assert (reply.actions[0].name, stored[0].cost) == ("add_alarm", Cost(8, 4, 1))
    assert (stored[1].turns[0].masked, stored[1].metadata) == ("malformed", {"note": "café"})


def test_version_1_with_screens_still_reads():
    (episode,) = read_episodes(FIXTURE.with_name("screens-v1.jsonl"))
    seen = [observation for turn in episode.turns for observation in turn.observations]
    assert (episode.interface, episode.success) == ("gui", True) and "Messages" in episode.screen
    assert any(o.approved for o in seen) and any(o.touched for o in seen) and seen[0].screen
    assert replay(task_of(episode), episode).verdict == episode.verdict


def test_stored_episodes_get_the_same_verdict_again(stored):
    assert [replay(task_of(e), e).verdict for e in stored[:2]] == [e.verdict for e in stored[:2]]


def test_episodes_come_back_as_they_were_written(stored, path):
    tasks = CORE.tasks("dev", 20)
    odd = replace(stored[0], goal="two\nlines\u2028and half a character \ud800")
    episodes = [*stored, odd, *run_episodes(oracle(), tasks), *run_episodes(random_policy(), tasks)]
    write_episodes(path, episodes)
    assert read_episodes(path) == episodes


def test_a_write_that_fails_leaves_the_old_file(stored, path):
    write_episodes(path, stored)
    with pytest.raises(InputError, match=r"episodes\.jsonl, episode 2: .*not JSON serializable"):
        write_episodes(path, [stored[0], replace(stored[0], metadata={"what": object()})])
    assert (read_episodes(path), list(path.parent.iterdir())) == (stored, [path])


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\n \n").encode(),
        TEXT.strip().encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace('"format_version":1', '"format_version":"1"').encode(),
        b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
    ],
    ids=["crlf", "blank lines", "bom", "utf-16", "number as text", "joined files"],
)
def test_files_that_other_programs_saved_read_the_same(stored, path, content):
    path.write_bytes(content)
    assert read_episodes(path) == stored


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (TEXT[:100], "not one JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"messages": []}', "not an agentlab episode"),
        (json.dumps({**FIRST, "format_version": 4}), "format version 4, but this agentlab reads versions 1 to 3"),
        (json.dumps({**FIRST, "turns": [{"observations": []}]}), "turns.0.reply: Field required"),
        (json.dumps({**FIRST, "verdict": {**FIRST["verdict"], "outcome": "won"}}), "verdict.outcome"),
    ],
    ids=["cut off", "deep", "foreign", "newer", "missing", "wrong"],
)
def test_a_bad_line_is_named(path, line, message):
    path.write_text(f"{TEXT}{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"episodes.jsonl, line 4: {message}"):
        read_episodes(path)


def test_an_unreadable_file_is_named(path, monkeypatch):
    with pytest.raises(InputError, match=r"episodes\.jsonl: No such file"):
        read_episodes(path)
    path.write_bytes('{"goal": "café"}'.encode("cp1252"))
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_episodes(path)
    monkeypatch.setattr("agentlab.files.MAX_LINE", 100)
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        read_episodes(FIXTURE)


def test_an_environment_error_stays_out_of_the_success_rate(stored):
    frame = to_frame(stored)
    assert (len(frame), frame["success"].mean()) == (3, 0.5)
    assert frame.loc[0, ["output_tokens", "reasoning_tokens", "call_tokens", "turns"]].tolist() == [4, 1, 3, 2]
    assert frame["invalid_calls"].tolist() == [0, 1, 0]


def test_a_dataset_keeps_each_call_with_its_own_arguments(stored):
    dataset = to_dataset(stored)
    assert list(dataset["success"]) == [1, 0, None]
    actions = [action for turn in dataset[0]["history"] for action in turn["reply"]["actions"]]
    assert [Action(a["name"], json.loads(a["arguments"])) for a in actions] == [
        turn.reply.actions[0] for turn in stored[0].turns
    ]
    assert stored == read_episodes(FIXTURE)
