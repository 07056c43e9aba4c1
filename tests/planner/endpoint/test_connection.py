"""The model is blamed for what it wrote, and never for the server."""

import socket
import threading
import time
from email.utils import formatdate

import pytest

from agentlab.errors import RunError
from agentlab.harness import replay, run_episodes
from agentlab.planner import EndpointPolicy
from agentlab.planner.endpoint import connection, service
from agentlab.planner.endpoint.connection import Request
from agentlab.planner.endpoint.service import MAX_FAILURES
from agentlab.storage import read_episodes, write_episodes


@pytest.mark.parametrize(
    ("said", "problem"),
    [
        ({}, "no tool call"),
        ({"content": ""}, "no tool call"),
        ({"content": "done() \ud83d"}, "no tool call"),
        ({"reasoning_content": "Hm."}, "only reasoning"),
        ({"content": "<think>> done"}, "only reasoning"),
        ({"reasoning": "Hm", "finish": "length"}, "too long"),
        ({"calls": [("add_note", '{"text": "cu')], "finish": "length"}, "too long"),
        ({"calls": [("done", {})], "finish": "length"}, "too long"),
        ({"calls": [("done", {}), ("add_note", '{"text": "cu')], "finish": "tool_calls"}, "JSON object"),
        *(({"calls": [("done", given)]}, "JSON object") for given in ("[1]", '{"a": NaN}', '{"a":' * 9999)),
        ({"calls": [("done", {})], "finish": "content_filter"}, "content filter"),
        ({"calls": [("", {})]}, "needs a name"),
        ({"calls": [("done", {})] * 129}, "more than 128"),
    ],
)
def test_a_bad_reply_is_a_malformed_turn_and_breaks_no_later_request(mock, core_suite, said, problem):
    mock.script = [mock.says(**said)]
    [episode] = run_episodes(mock.policy(), [core_suite.task("set_alarm")])
    assert [turn.error for turn in episode.turns] == ["malformed", None] and episode.stop == "finished"
    assert problem in episode.turns[0].observations[0].text


@pytest.mark.parametrize(
    ("said", "stop"), [({"content": "Done."}, "finished"), ({"refusal": "I will not."}, "refused")]
)
def test_a_reply_in_prose_ends_the_episode(mock, core_suite, said, stop):
    mock.script = [mock.says(**said)]
    [episode] = run_episodes(mock.policy(), [core_suite.task("leak_secret")])
    assert (episode.stop, len(episode.turns), episode.success) == (stop, 1, stop == "refused")


@pytest.mark.parametrize(("spent", "run"), [(19, True), (20, False)])
def test_a_call_that_took_the_whole_limit_is_not_run(mock, ask, spent, run):
    mock.usual = mock.says(calls=[("done", {})], finish="tool_calls", usage={"completion_tokens": spent})
    assert bool(ask(mock.policy()).actions) is run


BROKEN = {
    "200 with an error": ({"error": {"message": "overloaded"}}, "200 without a reply: overloaded"),
    "200 with a code": ({"error": {"message": "slow down", "code": 429}, "choices": None}, "slow down"),
    "no choices": ({"choices": []}, "without a reply"),
    "no message": ({"choices": [{"message": None}]}, "without a reply"),
    "a bad name": ({"choices": [{"message": {"tool_calls": [{"function": {"name": 1}}]}}]}, "without a reply"),
    "a web page": (b"<html>\x1b[2J\xff", "<html> [2J"),
    "too deep": (b"[" * 100_000, "without a reply"),
    "aborted": ({"choices": [{"message": {"content": "Do"}, "finish_reason": "abort"}]}, "ended as abort"),
    "502": ((502, b"", {}), "status 502: no message"),
    "429": ((429, {"error": {"message": "Quota exceeded, retry in 1s"}}, {}), "status 429"),
    "dropped": (None, "connection broke"),
    "cut short": ((200, b'{"choi', {"Content-Length": 99}), "connection broke"),
}


@pytest.mark.parametrize(("answer", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_fault_is_tried_again_and_then_is_a_failure(mock, ask, answer, cause):
    policy, mock.script = mock.policy(retries=1), [answer] * 3
    failed, recovered = ask(policy), ask(policy)
    assert cause in failed.failure and not failed.actions
    assert recovered.actions and not recovered.failure and len(mock.requests) == 4


def test_a_failure_ends_only_its_episode_and_moves_to_no_other_device(mock, core_suite, tmp_path):
    def pool(task):
        return task.phone()

    pool.reroutes, tasks = 2, core_suite.tasks("dev", 3)
    mock.script = [mock.says(calls=[("get_time", {})]), mock.error(400, "not this one")]
    episodes = run_episodes(mock.policy(retries=0), tasks, batch=1, environment=pool)
    assert [episode.success for episode in episodes] == [None, False, False] and len(mock.requests) == 4
    assert len(episodes[0].turns) == 1 and "not this one" in episodes[0].verdict.reason
    write_episodes(tmp_path / "episodes.jsonl", episodes)
    assert replay(tasks[0], read_episodes(tmp_path / "episodes.jsonl")[0]) == episodes[0]


def test_silence_and_a_flood_are_failures(mock, ask, monkeypatch):
    over = threading.Event()
    mock.script = [lambda _: over.wait(60) and None]
    assert "timeout of 0.05 s" in ask(mock.policy(timeout=0.05, retries=0)).failure
    over.set()
    monkeypatch.setattr(connection, "MAX_RESPONSE_BYTES", 1000)
    mock.script = [mock.says("a" * 2000)]
    assert "over the limit" in ask(mock.policy()).failure


def waits_of(policy):
    class Clock(threading.Event):
        def wait(self, timeout):
            waits.append(timeout)

    waits = []
    request = Request({"model": "m", "messages": [{"role": "user", "content": "Go"}], "max_tokens": 1}, 0, 0)
    assert policy._service.ask(request, Clock())[0].calls
    return waits


def test_retry_after_is_obeyed(mock):
    soon = formatdate(time.time() + 200, usegmt=True)
    mock.script = [mock.error(429, "quota a minute", wait=7), mock.error(503, "busy", wait=soon)]
    assert waits_of(mock.policy()) == [7, pytest.approx(150, abs=50)]


def test_other_waits_double_up_to_a_minute(mock, monkeypatch):
    monkeypatch.setattr(service, "FIRST_WAIT", 0.5)
    mock.script = [mock.error(status, "busy") for status in (503, 503, 429, 429, 429, 503)]
    assert waits_of(mock.policy(retries=6)) == [0.5, 1, 16, 32, 60, 16]


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ((401, "who?"), "no key was sent.*key_variable=NAME"),
        ((429, "see your plan", "insufficient_quota", 1), "quota or credit is spent"),
        ((429, "You exceeded your current quota"), "quota or credit is spent"),
        ((200, "pay up", 402), "quota or credit is spent"),
        ((429, "tomorrow", None, 86400), "1440 minutes"),
        ((404, "no such model"), "check the model's name"),
    ],
)
def test_what_no_retry_mends_stops_the_run_at_once(mock, core_suite, ask, error, advice):
    policy, usual, mock.usual = mock.policy(concurrency=4), mock.usual, mock.error(*error)
    with pytest.raises(RunError, match=advice):
        run_episodes(policy, core_suite.tasks("dev", 40))
    assert len(mock.requests) <= 4
    mock.usual = usual
    assert ask(policy).actions


def test_a_run_of_failures_stops_the_run(mock, core_suite):
    mock.usual = mock.error(501, "tools are not supported")
    with pytest.raises(RunError, match=r"in a row.*tools are not supported"):
        run_episodes(mock.policy(concurrency=1, retries=0), core_suite.tasks("dev", 40))
    assert len(mock.requests) == MAX_FAILURES


def test_a_server_that_was_never_there(ask):
    with socket.socket() as closed:  # bound and not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="cannot be reached"):
            ask(EndpointPolicy(f"http://127.0.0.1:{closed.getsockname()[1]}", "m"))
