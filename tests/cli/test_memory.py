import json

import pytest

from agentlab import cli
from agentlab.harness import Memory
from agentlab.harness.memory import embedding


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_model", lambda name: None)
    with Memory(tmp_path / "memory.db", user="ana") as memory:
        memory.add("Lives in Paris\x1b[2J", source="chat", time="2025-03-03 09:00")
        memory.remind("Call Ben", at="2025-03-04 18:00", time="2025-03-03 09:05")
    return str(tmp_path / "memory.db")


def test_a_user_inspects_corrects_and_deletes(file, capsys):
    def run(action, *arguments):
        assert cli.main(["memory", action, file, "--user", "ana", *arguments]) == 0
        return capsys.readouterr().out

    assert run("list").splitlines() == [
        '#1 (2025-03-03 09:00, episodic, trust untrusted, from "chat") "Lives in Paris\\u001b[2J"',
        '#2 (2025-03-03 09:05, prospective, trust untrusted, pending, due 2025-03-04 18:00) "Call Ben"',
    ]
    assert json.loads(run("correct", "1", "Lives in Rome", "--json"))[0]["trust"] == "user"
    assert [record["text"] for record in json.loads(run("search", "Paris", "--json"))] == ["Lives in Rome"]
    assert "superseded by #3" in run("list", "--history")
    assert json.loads(run("delete", "3", "--json")) == {"deleted": [1, 3]}
    assert [record["trigger"]["at"] for record in json.loads(run("list", "--json"))] == ["2025-03-04T18:00:00"]


def test_bad_input_exits_with_2_and_makes_no_file(file, tmp_path, capsys):
    assert cli.main(["memory", "list", str(tmp_path / "typo.db")]) == 2
    assert "typo.db: no such file" in capsys.readouterr().err
    assert not (tmp_path / "typo.db").exists()
    assert cli.main(["memory", "delete", file, "9", "--user", "ana"]) == 2
    assert "no record 9 in the memory of user 'ana'" in capsys.readouterr().err
    assert cli.main(["memory", "list", file, "--user", "anna"]) == 2
    assert "unknown user 'anna'; did you mean 'ana'?" in capsys.readouterr().err
    (tmp_path / "empty.db").touch()
    assert cli.main(["memory", "list", str(tmp_path / "empty.db")]) == 2
    assert not (tmp_path / "empty.db").read_bytes()
