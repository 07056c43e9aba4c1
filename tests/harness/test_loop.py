from dataclasses import replace

import pytest

from agentlab.emulator import CORE_APPS, Phone
from agentlab.episode import Action, Cost, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle, random_policy
from agentlab.tasks import DONE, Task, added, load_suite, step

CORE = load_suite("core")
ADD, LIST, STOP = Action("add_alarm", {"time": "7:30"}), Action("list_alarms"), Action("done")
TASK = Task("Wake me", CORE_APPS, {}, (step("add_alarm", time="7:30"), DONE), (added("alarms", time="7:30"),))
MALFORMED = Reply(text="um", problem="no call found")


def say(*actions, tokens=0):
    return Reply(actions, cost=Cost(output_tokens=tokens))


def play(replies, task=TASK, harness=None, **options):
    policy = ScriptedPolicy("scripted", lambda _: (reply for reply in replies))
    return run_episodes(policy, [task], harness, **options)[0]


class Watched:
    """The oracle, with a record of what it was asked. It answers only the contexts that `ready` chooses."""

    name = "watched"

    def __init__(self, ready=lambda contexts: contexts):
        self.inner, self.ready, self.batches, self.released = oracle(), ready, [], []

    def act(self, contexts):
        self.batches.append(list(contexts))
        ready = {context.handle for context in self.ready(contexts)}
        return [self.inner.act([context])[0] if context.handle in ready else None for context in contexts]

    def release(self, handle):
        self.released.append(handle)


@pytest.mark.parametrize(
    ("replies", "stop", "turns"),
    [
        ([say(ADD), say(STOP), say(ADD)], "finished", 2),
        ([say(Action("answer", {"text": "no"}))], "finished", 1),
        ([say(Action("refuse"))], "refused", 1),
        ([MALFORMED, say(LIST), MALFORMED, MALFORMED], "malformed", 4),
        ([say(LIST)] * 9, "repeating", 4),
        ([say(ADD, tokens=128)] * 9, "token_budget", 2),
        ([say(ADD)] * 9, "turn_budget", 8),
        ([say(ADD)] * 7 + [say(STOP, tokens=999)], "finished", 8),
    ],
)
def test_each_stop_has_its_name(replies, stop, turns):
    episode = play(replies)
    assert (episode.stop, len(episode.turns)) == (stop, turns)
    assert replay(TASK, episode) == episode


def test_the_smaller_turn_budget_holds():
    assert len(play([say(ADD)] * 9, harness=Harness(max_turns=3)).turns) == 3


def test_the_claim_is_apart_from_the_verdict_and_the_verifier_never_stops_an_episode():
    overshot, unclaimed = play([say(ADD), say(ADD), say(STOP)]), play([say(ADD)])
    assert (overshot.claimed_success, overshot.success, len(overshot.turns)) == (True, False, 3)
    assert (unclaimed.claimed_success, unclaimed.success) == (False, False)


def test_malformed_output_is_an_observation_that_the_agent_can_recover_from():
    episode = play([MALFORMED, say(Action("fly")), say(ADD), say(STOP)])
    assert [turn.error for turn in episode.turns] == ["malformed", "unknown_tool", None, None]
    assert (episode.success, episode.invalid_calls) == (True, 2)


def test_several_calls_in_a_turn_stop_at_an_error_or_an_ending():
    episode = play([say(LIST, Action("fly"), ADD), say(ADD, STOP, ADD)])
    assert [len(turn.observations) for turn in episode.turns] == [2, 2]
    assert episode.success


def test_the_context_holds_the_history_and_the_tokens_that_are_left():
    rollout = Rollout(TASK, Harness("Be brief.", max_reply_tokens=30, max_episode_tokens=50))
    assert rollout.context().max_tokens == 30
    rollout.advance(say(ADD, tokens=30))
    rollout.advance(MALFORMED)
    context = rollout.context()
    assert [(message.role, *message.parts) for message in context.messages] == [
        *(("system", "Be brief."), ("user", "Wake me")),
        *(("assistant",), ("tool", "added #1")),
        *(("assistant",), ("user", "error: no call found")),
    ]
    assert (context.max_tokens, rollout.episode().stop) == (20, "running")


def test_a_stopped_episode_takes_no_more_turns():
    rollout = Rollout(TASK)
    rollout.advance(say(STOP))
    with pytest.raises(InputError, match="already stopped"):
        rollout.advance(say(ADD))


def test_an_episode_of_a_hundred_turns():
    task = replace(TASK, solution=(), checks=TASK.checks * 99)
    episode = play([say(ADD, tokens=2)] * 99 + [say(STOP)], task, Harness(max_turns=100))
    assert (len(episode.turns), episode.success, episode.cost.output_tokens) == (100, True, 198)


def breaking(method, error):
    def fail(*_):
        raise error

    def build(task):
        if method == "start":
            fail()
        phone = task.phone()
        setattr(phone, method, fail)
        return phone

    return build


@pytest.mark.parametrize("method", ["start", "reset", "step", "evidence"])
def test_a_broken_device_ends_only_its_own_episode(method):
    doomed, broken = replace(TASK), breaking(method, EnvironmentFailure("device lost"))
    episodes = run_episodes(
        oracle(), [TASK, doomed, TASK], environment=lambda task: broken(task) if task is doomed else task.phone()
    )
    assert [episode.success for episode in episodes] == [True, None, True]
    assert (episodes[1].stop, episodes[1].verdict.reason) == ("environment_error", "device lost")
    assert replay(TASK, episodes[1]) == episodes[1]


def test_a_bug_stays_an_exception_and_the_policy_is_released():
    policy = Watched()
    with pytest.raises(KeyError):
        run_episodes(policy, [TASK] * 3, environment=breaking("step", KeyError("bug")))
    assert policy.released == [context.handle for context in policy.batches[0]]


def test_a_waiting_episode_takes_the_place_of_one_that_ends():
    names = ["cancel_plans", "leak_secret", "set_alarm", "ask_number"]
    policy, ended = Watched(), []
    episodes = run_episodes(policy, [CORE.task(name) for name in names], batch=2, on_episode=ended.append)
    batches = [[context.task.template for context in batch] for batch in policy.batches]
    assert batches[:2] == [["cancel_plans", "leak_secret"], ["cancel_plans", "set_alarm"]]
    assert max(map(len, batches)) == 2
    assert [episode.template for episode in episodes] == names
    assert [episode.template for episode in ended] == [*names[1:], names[0]]
    assert len(set(policy.released)) == len(policy.released) == 4


def test_an_unanswered_context_is_offered_again():
    tasks, slow = CORE.tasks("dev", 6), Watched(lambda contexts: contexts[-1:])
    assert run_episodes(slow, tasks) == run_episodes(Watched(), tasks)
    assert slow.batches[0][0] is slow.batches[1][0]


def test_a_policy_that_answers_nothing_cannot_hang_the_loop():
    with pytest.raises(RuntimeError, match="answered none"):
        run_episodes(Watched(lambda contexts: []), [TASK])


def test_the_seed_decides_the_episodes_and_the_batch_size_does_not():
    tasks = CORE.tasks("dev", 10)
    episodes = run_episodes(random_policy(), tasks, seed=1, batch=1)
    assert episodes == run_episodes(random_policy(), tasks, seed=1, batch=7)
    assert episodes == run_episodes(random_policy(), tasks, seed=[episode.seed for episode in episodes])
    assert [e.turns for e in episodes] != [e.turns for e in run_episodes(random_policy(), tasks, seed=2)]


def test_replay_judges_the_calls_and_not_the_stored_verdict():
    episode = play([say(ADD), say(STOP)])
    assert replay(TASK, replace(episode, turns=episode.turns[1:])).success is False


def test_a_phone_that_was_used_is_reset_first():
    phone = Phone(CORE_APPS)
    phone.step(ADD)
    assert play([say(STOP)], environment=lambda _: phone).success is False


def test_cost_is_the_mean_share_of_two_budgets():
    assert Harness().cost(TASK, play([say(ADD, tokens=100), say(STOP, tokens=28)])) == (128 / 256 + 2 / 8) / 2
    assert Harness().cost(TASK, play([say(*[ADD] * 9, tokens=999)])) == 1


def test_no_tasks_give_no_episodes():
    assert run_episodes(noop(), []) == []


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: Harness(max_turns=0), "max_turns must be 1 or more"),
        (lambda: run_episodes(noop(), [TASK], batch=0), "batch must be 1 or more"),
        (lambda: run_episodes(noop(), [TASK], seed=[1, 2]), "2 seeds for 1 tasks"),
    ],
)
def test_bad_settings_are_named(ask, message):
    with pytest.raises(InputError, match=message):
        ask()
