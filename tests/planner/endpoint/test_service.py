"""Concurrency, the cache, the account and the cap, from Python and from the command line."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.episode import Action, Cost
from agentlab.errors import InputError, RunError
from agentlab.experiments import read_results
from agentlab.experiments.evaluation import cost_per_1000_tasks
from agentlab.harness import Harness, run_episodes
from agentlab.planner import SpendingCap
from agentlab.storage import read_episodes, to_dataset

FIXTURE = Path(__file__).parents[2] / "fixtures" / "response-v1.json"
PRICES = {"input_price": 2, "output_price": 10}
FLAGS = ["--input-price", "2", "--output-price", "10"]


def test_concurrency_is_reached_and_never_passed(mock, core_suite):
    together, done = threading.Barrier(3, timeout=60), mock.usual
    mock.usual = lambda _: (together.wait(), done)[1]
    episodes = run_episodes(mock.policy(concurrency=3, retries=0), core_suite.tasks("dev", 12))
    assert mock.most_open == 3 and all(episode.stop == "finished" for episode in episodes)


def test_a_slow_reply_holds_up_no_other_episode(mock, core_suite):
    others_ended, ended = threading.Event(), []
    mock.script = [lambda _: others_ended.wait(60) and mock.says(calls=[("refuse", {})])]

    def note(episode):
        ended.append(episode.stop)
        if len(ended) == 5:
            others_ended.set()

    run_episodes(mock.policy(concurrency=2), core_suite.tasks("dev", 6), on_episode=note)
    assert ended == ["finished"] * 5 + ["refused"]


def test_an_interrupted_run_pays_for_nothing_twice(mock, core_suite, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    tasks, harness = core_suite.tasks("dev", 12), Harness(max_episode_tokens=1000)
    turns, policy = sum(len(episode.turns) for episode in mock.solve(tasks)), mock.policy(cache=tmp_path, **PRICES)
    with pytest.raises(KeyboardInterrupt):
        run_episodes(policy, tasks, harness, on_episode=interrupt)
    resumed = run_episodes(policy, tasks, harness)
    assert len(mock.requests) == policy.usage.requests == turns and policy.usage.cached
    assert policy.usage.money == pytest.approx(mock.bill(2, 10))
    assert cost_per_1000_tasks(resumed) == pytest.approx(1000 * mock.bill(2, 10) / 12)
    again = mock.policy(cache=tmp_path, max_cost=0, **PRICES)
    assert run_episodes(again, tasks, harness) == resumed and (again.usage.cached, again.usage.money) == (turns, 0)


def test_rollouts_of_one_task_have_replies_of_their_own(mock, core_suite, tmp_path):
    mock.usual = lambda body: mock.says(calls=[("answer", {"text": str(body["seed"])})])
    policy, group = mock.policy(cache=tmp_path), [core_suite.task("set_alarm")] * 4
    episodes = run_episodes(policy, group) + run_episodes(policy, group, seed=1)
    assert len({str(episode.turns[0].reply.actions) for episode in episodes}) == 8 and not policy.usage.cached


def test_the_cache_keeps_no_failure_and_tells_settings_apart(mock, ask, tmp_path):
    mock.script = [mock.error(503, "no")]
    assert ask(mock.policy(cache=tmp_path, retries=0)).failure and ask(mock.policy(cache=tmp_path)).actions
    for options in ({}, {"temperature": 1}, {"temperature": 0}, {"extra_body": {"top_p": 0.5}}, {"max_tokens": 9}):
        ask(mock.policy(cache=tmp_path, **options))
    assert len(mock.requests) == 5


def test_version_1_of_the_cache_still_reads_and_damage_is_a_miss(mock, ask, tmp_path):
    ask(policy := mock.policy(cache=tmp_path))
    [entry] = tmp_path.glob("*.json")
    shutil.copy(FIXTURE, entry)
    reply = ask(policy)
    assert (reply.actions, reply.reasoning) == ((Action("answer", {"text": "café"}),), "It is known.")
    assert reply.cost == Cost(120, 18, 6) and len(mock.requests) == 1
    for damage in (b"", FIXTURE.read_bytes()[:50], b"[]", b'{"format_version": 1, "answer": 3}'):
        entry.write_bytes(damage)
        assert ask(policy).actions == (Action("done"),)
    entry.write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        ask(policy)
    with pytest.raises(InputError, match="cannot be the cache's folder"):
        mock.policy(cache=entry)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": -1}, "?"])
def test_tokens_that_are_not_counted_are_estimated(mock, ask, usage):
    mock.usual = mock.says("word " * 8, usage=usage)
    cost = ask(policy := mock.policy(**PRICES)).cost
    assert 20 < cost.input_tokens < 200 and cost.output_tokens == 11 and policy.usage.estimated == 1
    assert cost.money == policy.usage.money > 0


@pytest.mark.parametrize("fault", ["none", "no usage", "dropped"])
def test_the_cap_holds_under_concurrency(mock, core_suite, fault):
    """This server bills a token for every two bytes, whether or not its answer says so or arrives."""

    def answer(body):
        usage = {"prompt_tokens": len(json.dumps(body)) // 2, "completion_tokens": body["max_tokens"]}
        bills.append((2 * usage["prompt_tokens"] + 10 * usage["completion_tokens"]) / 1e6)
        said = mock.says(calls=[("get_time", {})], usage=usage if fault == "none" else None)
        return None if fault == "dropped" else said

    bills, cap, mock.usual = [], SpendingCap(0.1), answer
    with pytest.raises(RunError, match=r"spending cap of 0\.1"):
        run_episodes(mock.policy(concurrency=16, max_cost=cap, **PRICES), core_suite.tasks("dev", 40))
    assert (0.07 if fault == "none" else 0.03) < sum(bills) <= 0.1 and cap.spent <= 0.1


def test_eval_accounts_and_records(mock, core_suite, tmp_path, capsys):
    turns = sum(len(episode.turns) for episode in mock.solve(core_suite.tasks("test", 5)))
    command = ["eval", "--policy", mock.url, "--model", "mock", "--episodes", "5", *FLAGS, "--json"]
    out = tmp_path / "out"
    assert main([*command, "--out", str(out)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["success_rate"], result["environment_errors"], result["output_tokens"]) == (1, 0, 10 * turns / 5)
    assert result["cost_per_1000_tasks"] == pytest.approx(1000 * mock.bill(2, 10) / 5)
    results = read_results(out)
    assert results.episodes["money"].sum() == pytest.approx(result["usage"]["money"])
    assert sum(to_dataset(read_episodes(out / "episodes.jsonl"))["money"]) == pytest.approx(mock.bill(2, 10))
    assert "--model mock --input-price 2.0" in results.manifest["command"]
    assert results.manifest["usage"] == result["usage"]
    assert main([*command, "--cache", str(out / "responses")]) == 0 and len(mock.requests) == turns


def test_eval_goes_on_from_its_cap_and_then_forgets(mock, capsys, tmp_path):
    command = ["eval", "--policy", f"{mock.url}#mock", "--episodes", "12", "--concurrency", "1", *FLAGS]
    assert main([*command, "--max-cost", "0.05"]) == 1 and 0 < (paid := len(mock.requests)) < 12
    assert "spending cap" in (said := capsys.readouterr().err) and f"{paid} replies are cached" in said
    assert main(command) == 0 and len(mock.requests) == 12
    assert f"1,000 tasks cost {1000 * mock.bill(2, 10) / 12:.4f}" in capsys.readouterr().out
    assert not list(tmp_path.rglob("*.json"))


def test_a_killed_eval_resumes_and_loads_no_torch(mock, tmp_path):
    killed = threading.Event()
    mock.script = [*[mock.usual] * 4, lambda _: killed.wait(60) and None]
    command = ["eval", "--policy", mock.url, "--model", "mock", "--episodes", "10", "--concurrency", "1"]
    command += ["--out", str(tmp_path / "out")]
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    with subprocess.Popen([sys.executable, "-m", "agentlab", *command], cwd=tmp_path) as process:
        try:
            mock.wait_for(5)
        finally:
            process.kill()
            killed.set()
    assert main(command) == 0 and len(mock.requests) == 11


def test_eval_gives_roles_their_own_models_keys_and_prices(mock, capsys, monkeypatch):
    monkeypatch.setenv("BIG_KEY", "big")
    subgoal, tap = mock.says(calls=[("subgoal", {"text": "go home"})]), ("system_button", {"button": "home"})
    mock.script = [subgoal, mock.says(calls=[tap]), mock.says(calls=[("terminate", {})])]
    command = ["eval", "--policy", mock.url, "--model", "small", "--episodes", "1", "--interface", "gui", *FLAGS]
    command += ["--team", "planning", "--role", "memory", "none", "--max-cost", "5", "--json"]
    assert main([*command, "--role", "planner", f"{mock.url}#big,key_variable=BIG_KEY,input_price=20"]) == 0
    assert [body["model"] for body in mock.requests] == ["big", "small", "big"]
    assert mock.keys == ["Bearer big", None, "Bearer big"]
    dearer = 18 * sum(map(mock.tokens, mock.requests[::2])) / 1e6
    assert json.loads(capsys.readouterr().out)["usage"]["money"] == pytest.approx(mock.bill(2, 10) + dearer)


def test_eval_says_what_would_pass_for_a_weak_model(mock, capsys):
    mock.script, mock.usual = [mock.error(418, "refused")], mock.says("Well", finish="length", usage=None)
    assert main(["eval", "--policy", mock.url, "--model", "mock", "--episodes", "3", "--json"]) == 0
    result, advice = capsys.readouterr()
    assert (json.loads(result)["environment_errors"], json.loads(result)["cost_per_1000_tasks"]) == (1, None)
    assert all(words in advice for words in ("418: refused", "--max-reply-tokens", "--call-format compact"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("URL", "--model NAME"),
        ("oracle --model m", "--model needs an endpoint"),
        ("URL#a --model b", "already names its model"),
        ("URL#a --max-cost 1", "needs both"),
        ("URL#a --max-cost -1", "0 or more"),
        ("URL --model a,max_cost=9 --max-cost 1", "of its own"),
        ("URL#a --extra-body top_p=1", "JSON object"),
        ('URL#a --extra-body {"n":9}', "may not set n"),
        ("URL#a --call-format mobile_use", "--interface gui"),
    ],
)
def test_bad_flags_send_nothing(mock, capsys, flags, cause):
    assert main(["eval", "--policy", *flags.replace("URL", mock.url).split()]) == 2
    assert cause in capsys.readouterr().err and not mock.requests
