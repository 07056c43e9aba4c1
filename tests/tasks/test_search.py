import json
import sys
from pathlib import Path

import pytest

from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.harness import run_episodes
from agentlab.planner import ScriptedPolicy, noop
from agentlab.tasks import Task, mcp_app
from agentlab.tasks.search import Corpus, Document, Search, citing, search
from agentlab.tasks.search.questions import corpus_of


def play(task, *replies):
    def script(_):
        for reply in replies:
            yield reply if isinstance(reply, Reply) else Reply((reply,))

    return run_episodes(ScriptedPolicy("given", script), [task])[0]


def test_the_audit_finds_nothing_and_doing_nothing_fails():
    audit = audit_suite(search, seeds=1)
    assert audit.findings == () and not audit.untested and sum(audit.mutants.values()) > 200
    assert not any(episode.success for episode in run_episodes(noop(), search.tasks("dev", 10)))


def test_each_needed_document_is_found_by_a_name_that_is_known_by_then():
    for task in (search.task(name, index, "novel") for name in search.templates for index in range(3)):
        corpus, known, calls = corpus_of(task), task.goal, [step.action.arguments for step in task.solution]
        for asked, opened in zip(calls[:-1:2], calls[1::2], strict=True):
            assert asked["query"] in known and opened["id"] in (found := corpus.search(asked["query"]))
            assert any("withdrawn" in corpus.documents[each].title for each in found)
            known += corpus.documents[opened["id"]].text
        assert 2 <= len(calls) // 2 <= 4 and calls[-1]["text"] in known and calls[-1]["text"] not in task.goal


def test_an_answer_needs_its_sources_opened_and_cited():
    task = search.task("employer_seat")
    *work, last = (step.action for step in task.solution)
    text, sources = last.arguments.values()
    assert play(task, *work, Reply(prose=f"It is {text} [{sources}].")).success
    assert play(task, *work, Action("answer", {"text": text, "sources": sources.split(", ")})).success
    assert "without opening" in play(task, last).verdict.reason
    assert "did not cite" in play(task, *work, Action("answer", {"text": text})).verdict.reason
    assert (
        "does not rest on"
        in play(task, *work, Action("answer", {"text": text, "sources": f"{sources}, d1"})).verdict.reason
    )


def test_a_word_is_found_however_its_letters_are_encoded():
    corpus = Corpus({"a": Document("", "Zoe\u0308\u2019s o\ufb03ce"), "b": Document("", "Caf\u00e9")})
    assert [corpus.search(word) for word in ("Zo\u00eb", "office", "cafe\u0301")] == [["a"], ["a"], ["b"]]


def test_a_folder_is_read_as_people_save_it(tmp_path):
    (folder := tmp_path / "notes" / "2024").mkdir(parents=True)
    (folder / "café, Lyon.md").write_bytes("# Café\r\nIt opens at nine.\r\n".encode("cp1252"))
    (folder / "long.TXT").write_text("Harbour\n" + "x " * 1500 + "東京の港", encoding="utf-16")
    (folder / ".hidden.md").write_text("nine")
    (outside := tmp_path / "outside.txt").write_text("nine")
    (folder / "link.txt").symlink_to(outside)
    corpus, name = Corpus.read(folder.parent), "2024/café, Lyon.md"
    assert corpus.search("nine") == [name] and corpus.documents[name] == ("Café", "# Café\nIt opens at nine.")
    assert corpus.search("東京") == ["2024/long.TXT"] and corpus.search("?") == []
    task = Task("When?", environment=lambda _: Search(corpus), verifier=citing("nine", [name]))
    calls = [("open", {"id": "2024/long.TXT", "page": 2}), ("open", {"id": str(outside)}), ("open", {"id": name})]
    episode = play(task, *(Action(*each) for each in calls), Action("answer", {"text": "At nine", "sources": name}))
    assert episode.success and [turn.error for turn in episode.turns] == [None, "not_found", None, None]
    assert episode.turns[0].observations[0].text.endswith("東京の港\n(page 2 of 2)")
    (folder / "picture.txt").write_bytes(b"\x89PNG....")
    for place, message in (
        (folder, r"picture\.txt: a PNG"),
        (outside, "not a folder"),
        (Path(__file__).parent / "full", "no file"),
    ):
        with pytest.raises(InputError, match=message):
            Corpus.read(place)


def test_a_server_takes_the_place_of_the_corpus(tmp_path):
    (tools := tmp_path / "tools.json").write_text(
        json.dumps([{"name": "pid", "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}}}])
    )
    server = mcp_app(
        "wiki", [sys.executable, "-S", Path(__file__).with_name("tool_backends") / "faulty_server.py", tools]
    )
    task = Task("Which?", environment=lambda _: Search(server), verifier=citing("blue", ["w1"]))
    answer = Action("answer", {"text": "blue", "sources": "w1"})
    episode = play(task, Action("pid", {"id": "w1"}), answer)
    assert episode.success and "w1" in episode.turns[0].observations[0].text and not play(task, answer).success
    assert [tool.name for tool in episode.tools] == ["pid", "answer"]
