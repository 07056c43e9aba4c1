import json
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab import cli
from agentlab.episode import Action, Observation, Reply, Turn
from agentlab.errors import InputError
from agentlab.harness import Harness, PlanningTeam
from agentlab.storage import read_episodes
from agentlab.training import demonstrations, export_trajectories, import_trajectories, read_trajectories, tokenise
from agentlab.training.rows import rows
from agentlab.training.trajectories.import_export import each_episode

KEYS = ("episodes", "turns", "tool_calls", "masked_turns", "rejected")


def counts(capsys, file, out, *flags):
    assert cli.main(["import", str(file), "--out", str(out), "--json", *flags]) == 0
    value = json.loads(capsys.readouterr().out)
    return tuple(value[key] for key in KEYS)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_sample(sample, tmp_path, capsys):
    assert counts(capsys, sample, out := tmp_path / "out.jsonl") == (24, 72, 43, 8, 0)
    assert read_episodes(out) == read_trajectories(out) == read_trajectories(sample)
    assert (
        counts(capsys, sample, tmp_path / "other.jsonl", "--error-pattern", "(?i)AIRPLANE")[3] == 2
    )  # one has weight 0


def test_the_outside_files_import_and_round_trip(real, tmp_path, capsys, content):
    expected = {"tau": ((40, 713, 392, 73, 0), 12), "sharegpt": ((30, 100, 34, 0, 0), 30)}
    for name, file in real.items():
        found = counts(capsys, file, out := tmp_path / f"{name}.jsonl")
        assert (found, sum(episode.success for episode in read_episodes(out))) == expected[name]
        export_trajectories(out, back := tmp_path / f"{name}-back.jsonl")
        assert content(read_trajectories(back)) == content(read_episodes(out))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", ["lines", "array", "indented"])
def test_files_as_people_save_them(records, tmp_path, content, layout, encoding):
    text = {
        "lines": "\n\n".join(json.dumps(record, ensure_ascii=False) for record in records),
        "array": json.dumps(records),
        "indented": json.dumps(records, indent=2, ensure_ascii=False),
    }[layout]
    (path := tmp_path / "saved.txt").write_text(text, encoding=encoding, newline="\r\n")
    assert content(read_trajectories(path)) == content(read_trajectories(records))


def test_bad_records_are_set_aside(records, tmp_path, capsys):
    good = json.dumps(records[0]).encode()
    path, out, aside = tmp_path / "in.jsonl", tmp_path / "out.jsonl", tmp_path / "out.rejected.jsonl"
    path.write_bytes(b"\n".join([b'{"messages": [', good, b"", b'{"id": 7}', b'"caf\xe9"', b"[" * 100_000, good]))
    assert counts(capsys, path, out) == (2, 4, 2, 0, 4)
    assert [record["line"] for record in lines(aside)] == [1, 4, 5, 6]
    assert lines(aside)[:2] == lines(Path(__file__).with_name("rejected_v1.jsonl"))
    assert [e.metadata["source"] for e in read_episodes(out)] == ["in.jsonl, line 2", "in.jsonl, line 7"]
    assert counts(capsys, path, out) == (2, 4, 2, 0, 4)


@pytest.mark.parametrize(
    ("command", "taken"), [("import", "out.jsonl"), ("import", "out.rejected.jsonl"), ("export-messages", "out.jsonl")]
)
def test_no_file_of_other_inputs_is_replaced(records, tmp_path, monkeypatch, capsys, command, taken):
    monkeypatch.chdir(tmp_path)
    before = {"in.jsonl": json.dumps(records[0]) + "\n7\n", taken: "my own logs"}
    for name, held in before.items():
        Path(name).write_text(held)
    words = [command, "in.jsonl", "--out", "out.jsonl"]
    assert cli.main(words) == 2 and f"{taken}: already exists" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before
    Path(taken).unlink()
    assert cli.main(words) == cli.main(words) == 0


def test_a_clean_import_deletes_nothing(sample, tmp_path):
    (aside := tmp_path / "out.rejected.jsonl").write_text("mine")
    assert import_trajectories(sample, tmp_path / "out.jsonl").rejected_file is None and aside.read_text() == "mine"


def test_a_table_adds_no_arguments(records, tmp_path, content):
    import pyarrow
    from pyarrow import parquet

    expected = content(read_trajectories(records))
    for call in (call for record in records for m in record["messages"] for call in m.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    table = pyarrow.Table.from_struct_array(pyarrow.array(records))
    parquet.write_table(table, path := tmp_path / "data", row_group_size=5)
    (tmp_path / "saved.json").write_text(json.dumps(table.to_pylist()))
    for read in (read_trajectories(path), read_trajectories(tmp_path / "saved.json")):
        assert [each[:4] for each in content(read)] == [each[:4] for each in expected]
    assert read_trajectories(path)[6].metadata["source"] == "data, row 7"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="data: cannot be read as Parquet"):
        read_trajectories(path)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "in.jsonl: holds no records"),
        ("a,b\n1,2\n", [], "none of its records can be imported. line 1: not valid JSON"),
        ("{}", ["--error-pattern", "("], "not a regular expression"),
        ("{}", ["--tools", "in.jsonl"], "in.jsonl: holds no function schemas"),
        ("{}", ["--out", "in.jsonl"], "would be overwritten"),
        ("{}", ["--out", "."], "is a folder"),
    ],
)
def test_bad_input_touches_nothing(tmp_path, monkeypatch, capsys, text, flags, message):
    monkeypatch.chdir(tmp_path)
    before = {"in.jsonl": text, "out.jsonl": "earlier"}
    for name, held in before.items():
        Path(name).write_text(held)
    assert cli.main(["import", "in.jsonl", "--out", "out.jsonl", *flags]) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_records_are_read_one_at_a_time(records):
    source = iter(records)
    next(each_episode(source))
    assert len(list(source)) == len(records) - 1


def test_export_gives_the_messages_back_with_weights(sample, records, tmp_path, capsys, content):
    import_trajectories(sample, stored := tmp_path / "episodes.jsonl")
    words = ["export-messages", str(stored), "--out", str(out := tmp_path / "back.jsonl")]
    assert cli.main(words) == 0 and "1 did not succeed" in capsys.readouterr().out
    assert content(read_trajectories(out)) == content(read_episodes(stored))
    for record, back in zip(records, lines(out), strict=True):
        assert back["tools"] == record["tools"]
        for one, other in zip(record["messages"], back["messages"], strict=True):
            assert (one["role"], one["content"]) == (other["role"], other["content"])
            assert [c["function"] for c in one.get("tool_calls", ())] == [
                c["function"] for c in other.get("tool_calls", ())
            ]
    assert [m.get("weight") for m in lines(out)[2]["messages"]] == [None, None, 0, None, 1, None, 1]
    out.unlink()
    assert cli.main([*words, "--successes-only"]) == 0 and len(lines(out)) == 23


def test_our_own_episodes_come_back_as_the_same_training_rows(marked_demonstrations, core_suite, make_policy, tmp_path):
    team = demonstrations([core_suite.task("set_alarm")], Harness.for_screens(team=PlanningTeam()), mistake_rate=0)
    episodes, form = [*marked_demonstrations[:20], *team], make_policy().format
    assert export_trajectories(episodes, tmp_path / "out.jsonl")["records"] == 20 + len(team[0].turns)
    ours, back = (
        [row for e in each for row in rows(tokenise(e, form))]
        for each in (episodes, read_trajectories(tmp_path / "out.jsonl"))
    )
    assert ours == back and any(row.masked for row in ours)


def test_a_call_that_a_batch_never_reached_gets_a_result(marked_demonstrations, tmp_path):
    stopped = Turn(Reply((Action("f"), Action("g"))), (Observation("no", "not_found"),))
    episode = marked_demonstrations[0]
    export_trajectories([replace(episode, turns=(stopped, *episode.turns))], tmp_path / "out.jsonl")
    _, _, calls, *results = lines(tmp_path / "out.jsonl")[0]["messages"][:5]
    assert [each["content"] for each in results] == ["error: no", "not run"]
    assert [each["tool_call_id"] for each in results] == [call["id"] for call in calls["tool_calls"]]


def test_an_indented_array_loses_only_its_broken_item(records, tmp_path):
    text = json.dumps(records, indent=2).replace('"Set an alarm, please."', "Set an alarm")
    (path := tmp_path / "in.json").write_text(text)
    report = import_trajectories(path, tmp_path / "out.jsonl")
    assert (report.episodes, report.rejected) == (23, 1)
    broken = text[: text.index("Set an alarm\n")].count("\n") + 1
    assert f"not valid JSON (Expecting value at line {broken}," in report.rejections[0]
