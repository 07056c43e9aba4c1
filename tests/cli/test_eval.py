"""`agentlab eval` resumes from the work of the same inputs, and of no others."""

import json
import os
import sys
import time

import pytest
from mock_endpoint import Handler

from agentlab import cli
from agentlab.experiments import read_results
from agentlab.experiments.evaluation import Journal
from agentlab.harness import Memory
from agentlab.harness.memory import embedding
from agentlab.storage import read_episodes
from agentlab.tasks import Skills

RANDOM = ["--policy", "random", "--episodes", "6"]
SUITE = """
import pathlib, resumed_helper
from agentlab.tasks import load_suite
suite = load_suite("core")
words = pathlib.Path("words.txt").read_text()
"""


class Command:
    """Runs `eval`, and counts the episodes that it plays. A Ctrl-C can follow some of them."""

    def __init__(self, monkeypatch, capsys):
        self._capsys, add = capsys, Journal.add

        def counting(*arguments):
            add(*arguments)
            self.played += 1
            if self.played == self._interrupt_after:
                raise KeyboardInterrupt

        monkeypatch.setattr(Journal, "add", counting)

    def __call__(self, *flags, interrupt_after=None, status=0):
        self.played, self._interrupt_after = 0, interrupt_after
        assert cli.main(["eval", *map(str, flags), "--json"]) == (130 if interrupt_after else status)
        printed, self.said = self._capsys.readouterr()
        return json.loads(printed or "null")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, private_endpoints):
    monkeypatch.chdir(tmp_path)
    return Command(monkeypatch, capsys)


@pytest.mark.parametrize("out", [[], ["--out", "out"]])
def test_the_same_command_resumes_to_the_same_result_and_then_forgets(run, tmp_path, out):
    unbroken = run(*RANDOM, "--out", "whole")
    run(*RANDOM, *out, interrupt_after=4)
    assert "the same command resumes" in run.said
    assert run(*RANDOM, *out) == unbroken and run.played == 2 and "resuming after 4 of 6" in run.said
    assert not list(tmp_path.rglob("[0-9]*.jsonl"))
    if out:
        assert (tmp_path / "out/episodes.jsonl").read_bytes() == (tmp_path / "whole/episodes.jsonl").read_bytes()


@pytest.mark.parametrize("edited", ["resumed_suite.py", "resumed_helper.py", "words.txt", "skills", "flags", "nothing"])
def test_episodes_of_other_inputs_are_not_resumed(run, tmp_path, monkeypatch, edited):
    def forget():
        for name in ("resumed_suite", "resumed_helper"):
            sys.modules.pop(name, None)

    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in {"resumed_suite.py": SUITE, "resumed_helper.py": "", "words.txt": ""}.items():
        (tmp_path / name).write_text(text)
    Skills.read().write(tmp_path / "skills")
    flags = [*RANDOM, "--suite", "resumed_suite:suite", "--skills", "skills", "--out", "out"]
    run(*flags, interrupt_after=4)
    forget()
    path = next(tmp_path.glob("skills/*/SKILL.md")) if edited == "skills" else tmp_path / edited
    if path.exists():
        path.write_text(path.read_text() + "\n# edited\n")
    run(*flags, *["--max-turns", "3"] * (edited == "flags"))
    forget()
    assert run.played == (2 if edited == "nothing" else 6)


def test_other_weights_under_an_adapter_are_not_resumed(run, tmp_path, make_policy):
    from agentlab.planner import LocalPolicy

    base = make_policy()
    base.save(tmp_path / "base")
    LocalPolicy.load(tmp_path / "base", lora_rank=2).save(tmp_path / "adapter")
    flags = ["--policy", "adapter", "--episodes", "3", "--max-reply-tokens", "2"]
    run(*flags, interrupt_after=1)
    run(*flags, interrupt_after=1)
    assert "resuming after 1 of 3" in run.said
    base.model.lm_head.weight.data += 1
    base.save(tmp_path / "base")
    run(*flags)
    assert run.played == 3


def test_results_of_other_inputs_stay(run, tmp_path):
    (tmp_path / "episodes.jsonl").write_text("mine")
    run(*RANDOM, "--out", ".", status=2)
    assert "other inputs made" in run.said and (tmp_path / "episodes.jsonl").read_text() == "mine"


def test_a_finished_evaluation_with_errors_gives_bounds_and_never_answers_again(run, mock, core_suite):
    mock.solve(core_suite.tasks("test", 4))
    mock.script = [mock.error(418, "out of order")]
    flags = ["--policy", f"{mock.url}#mock", "--episodes", "4"]
    first = run(*flags)
    assert (first["success_rate"], first["environment_errors"], first["bounds"]) == (1, 1, [0.75, 1])
    mock.usual = mock.says(calls=[("done", {})])
    second = run(*flags)
    assert (second["success_rate"], second["usage"]["cached"], second["bounds"]) == (0, 0, None)


@pytest.mark.parametrize(
    ("before", "after", "resumes"),
    [
        ({"created": 1000}, {"created": 1000}, True),
        ({"created": 1000}, {"created": 2000}, False),
        ({"root": "/models/a"}, {"root": "/models/a"}, True),
        ({"root": "/models/a"}, {"root": "/models/b"}, False),
        ({"root": "weights"}, {"root": "weights"}, False),
    ],
)
def test_an_unfinished_evaluation_resumes_while_the_same_model_is_served(
    run, mock, monkeypatch, tmp_path, before, after, resumes
):
    def listing(handler):
        now = int(time.time()) + 3600 * len(mock.requests)  # its clock is not ours
        content = json.dumps({"data": [{"id": "other"}, {"id": "mock:latest", "created": now, **entry}]}).encode()
        handler.send_response_only(200)
        handler.send_header("Date", handler.date_time_string(now))
        handler.end_headers()
        handler.wfile.write(content)

    monkeypatch.setattr(Handler, "do_GET", listing, raising=False)
    flags, entry = ["--policy", f"{mock.url}#mock", "--episodes", "3", "--concurrency", "1"], before
    (tmp_path / "weights").write_text("old")
    run(*flags, interrupt_after=2)
    (tmp_path / "weights").write_text("new")
    entry = after
    usage = run(*flags)["usage"]
    assert run.played == 1 if resumes else (run.played, usage["requests"]) == (3, 3)


def test_a_cache_of_the_users_own_does_not_hinder_resuming(run, mock):
    flags = ["--policy", f"{mock.url}#mock", "--episodes", "3", "--concurrency", "1", "--cache", "replies"]
    run(*flags, interrupt_after=2)
    run(*flags)
    assert run.played == 1


def test_a_users_memory_is_copied_and_kept_private(run, mock, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_model", lambda name: None)
    with Memory("ana.db", user="ana") as memory:
        memory.remind("Take the pill", at="2020-01-01 08:00")
    before, umask = (tmp_path / "ana.db").read_bytes(), os.umask(0o022)
    mock.script = [mock.says(calls=[("add_memory", {"text": "Take the pill twice"})])]
    flags = ["--policy", f"{mock.url}#mock", "--episodes", "2", "--out", "out", "--memory"]
    for wrong, cause in ((["anna.db"], "no such file"), (["ana.db"], "unknown user 'default'")):
        run(*flags, *wrong, status=2)
        assert cause in run.said and not (tmp_path / "anna.db").exists()
    run(*flags, "ana.db", "--memory-user", "ana")
    assert os.umask(umask) == 0o022 and (tmp_path / "ana.db").read_bytes() == before
    assert read_episodes("out/episodes.jsonl")[0].turns[0].observations[0].text == "added #2"
    private = [file for file in tmp_path.rglob("*.json*") if "the pill" in file.read_text()]
    assert len(private) == 3 and not any(file.stat().st_mode & 0o077 for file in private)


@pytest.mark.parametrize(
    "command", ["eval --policy ./absent --episodes", "eval --policy noop --held-out-episodes", "tasks audit --seeds"]
)
def test_a_vast_count_is_refused_at_once(capsys, command):
    assert cli.main([*command.split(), "2000000000"]) == 2 and "1,000,000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "function", "resumes"),
    [
        ("compare a b", "compare.run", False),
        ("bfcl a --policy b", "bfcl._run", False),
        ("bfcl a --policy b --out c", "bfcl._run", True),
    ],
)
def test_only_a_command_that_resumes_says_so(monkeypatch, capsys, command, function, resumes):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"agentlab.cli.{function}", interrupted)
    assert cli.main(command.split()) == 130 and ("resumes" in capsys.readouterr().err) == resumes


@pytest.mark.parametrize(("policy", "rate"), [("oracle", 1), ("noop", 0)])
def test_scripted_policies(capsys, tmp_path, policy, rate):
    command = ["eval", "--policy", policy, "--out", str(tmp_path)]
    assert cli.main([*command, "--episodes", "40", "--held-out-episodes", "4", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["episodes"], printed["success_rate"], printed["environment_errors"]) == (40, rate, 0)
    assert printed["interval"][0] <= rate <= printed["interval"][1] and printed["held_out"]["episodes"] == 4
    assert len(read_results(tmp_path).episodes) == 44
    assert cli.main(command) == 2  # and the first results stay
    assert len(read_results(tmp_path).episodes) == 44
