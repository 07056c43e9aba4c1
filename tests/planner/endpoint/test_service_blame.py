"""An error counts against the model when its reply or its history is the cause, whatever the server calls it."""

import threading

import pytest

from agentlab.episode import Action, Message, Reply
from agentlab.errors import RunError
from agentlab.harness import run_episodes

HISTORY = (Message("assistant", reply=Reply((Action("done"),))), Message("tool", ("ok",)))
NEW_WORDS = "E4711"


@pytest.mark.parametrize(
    ("status", "words", "from_turn"),
    [
        (500, "The model produced output that does not match the expected peg-native format", 0),
        (500, "error parsing tool call: raw='{'", 0),
        (500, "Context size has been exceeded.", 1),
        (400, "This model's maximum context length is 99 tokens", 1),
        (500, NEW_WORDS, 0),
        (500, NEW_WORDS, 1),
        (400, NEW_WORDS, 1),
    ],
)
def test_a_model_that_breaks_half_its_tasks_scores_half(mock, core_suite, status, words, from_turn):
    def answer(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        broken = body["messages"][1]["content"] == tasks[1].goal and turn >= from_turn
        return mock.error(status, words) if broken else solve(body)

    tasks = [core_suite.task("text_contact"), core_suite.task("ask_number")]
    mock.solve(tasks)
    solve, mock.usual = mock.usual, answer
    good, bad = run_episodes(mock.policy(retries=1), tasks, batch=1)
    assert (good.success, bad.success, bad.stop) == (True, False, "malformed")


def test_the_very_first_reply_can_be_the_models_failure_and_is_not_cached(mock, ask, tmp_path):
    mock.usual = lambda body: mock.error(500, NEW_WORDS) if body["max_tokens"] > 1 else mock.says("<", finish="length")
    reply = ask(policy := mock.policy(cache=tmp_path))
    assert NEW_WORDS in reply.problem and not reply.failure
    assert policy.usage.checks == 2 and not list(tmp_path.glob("*.json"))


@pytest.mark.parametrize("status", [400, 500])
def test_an_outage_is_not_the_models(mock, ask, status):
    assert ask(policy := mock.policy(), history=HISTORY).actions
    done, mock.usual = mock.usual, mock.error(status, NEW_WORDS)
    assert ask(policy, history=HISTORY).failure
    mock.usual = lambda body: done if body["max_tokens"] == 1 else mock.error(status, NEW_WORDS)
    assert ask(policy, history=HISTORY).failure  # it has shown that it fails by itself


def test_an_outage_between_the_controls_is_not_the_models(mock, ask):
    done, mock.usual = mock.usual, mock.error(500, NEW_WORDS)
    mock.script = [done, mock.usual, mock.usual, done]
    assert ask(policy := mock.policy(retries=1)).actions and ask(policy).failure and len(mock.requests) == 6


@pytest.mark.parametrize("status", [429, 502, 503])
def test_a_busy_server_is_not_examined(mock, ask, status):
    mock.usual = mock.error(status, NEW_WORDS)
    assert ask(mock.policy(retries=1), history=HISTORY).failure and len(mock.requests) == 2


def test_a_template_that_takes_no_results_is_not_the_models(mock, ask):
    done = mock.usual
    mock.usual = lambda body: mock.error(500, "roles must alternate") if len(body["messages"]) > 2 else done
    assert ask(policy := mock.policy()).actions and "must alternate" in ask(policy, history=HISTORY).failure


@pytest.mark.parametrize("status", [400, 500])
def test_a_first_prompt_that_is_too_long_is_not_the_models(mock, ask, status):
    mock.usual = mock.error(status, "Context size has been exceeded.")
    assert "Context size" in ask(mock.policy()).failure


def test_a_context_that_other_requests_filled_is_not_the_models(mock, core_suite):
    def alone(_):
        return done if mock.open == 1 else full

    together, done, full = threading.Barrier(4, timeout=60), mock.usual, mock.error(500, "Context size exceeded")
    mock.script, mock.usual = [lambda _: (together.wait(), full)[1]] * 4, alone
    episodes = run_episodes(mock.policy(concurrency=4), core_suite.tasks("dev", 4))
    assert [(episode.stop, len(episode.turns)) for episode in episodes] == [("finished", 1)] * 4


def counting(mock, count):
    mock.usual = lambda body: mock.says("So", usage={"prompt_tokens": count(body), "completion_tokens": 1})


def said(letters):
    return (Message("assistant", reply=Reply(text="So")), Message("user", ("a" * letters,)))


@pytest.mark.parametrize(("context", "letters"), [(64, 3000), (1024, 3100), (1026, 9000)])
def test_a_prompt_that_was_cut_to_the_context_stops_the_run(mock, ask, tmp_path, context, letters):
    counting(mock, lambda body: min(mock.tokens(body), context))
    with pytest.raises(RunError, match=f"read {context} tokens .* clipped"):
        ask(mock.policy(cache=tmp_path), history=said(letters))
    assert not list(tmp_path.glob("*.json"))


def test_old_messages_that_were_dropped_stop_the_run(mock, ask):
    def newest_that_fit(body):
        system, *others = body["messages"]
        counts = (mock.tokens({"messages": [system, *others[start:]]}) for start in range(len(others)))
        return next((count for count in counts if count < 1000), 9)

    counting(mock, newest_that_fit)
    policy = mock.policy()
    assert ask(policy, history=said(2400)).text == "So" and not policy.usage.checks
    with pytest.raises(RunError, match="clipped"):
        ask(policy, history=said(2400) + said(2400))


@pytest.mark.filterwarnings("ignore:.* reports 100 tokens for any prompt")
@pytest.mark.parametrize("count", [lambda body: len(body["messages"][1]["content"]), lambda _: 100])
def test_a_small_count_alone_is_no_clipping(mock, ask, count):
    """An export's template may leave out the tools, and a gateway may report one number for everything."""
    counting(mock, count)
    policy = mock.policy()
    assert [ask(policy, history=said(letters)).text for letters in (3000, 2000, 6000)] == ["So"] * 3
    assert policy.usage.checks == 2


def test_an_implausible_count_that_cannot_be_checked_is_a_failure(mock, ask):
    mock.script, mock.usual = [mock.says("So", usage={"prompt_tokens": 64, "completion_tokens": 1})], None
    assert "seems to have clipped" in ask(mock.policy(), history=said(3000)).failure
