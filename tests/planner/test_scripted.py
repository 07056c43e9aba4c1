from dataclasses import replace

from agentlab.emulator import Faults
from agentlab.harness import Rollout, run_episodes
from agentlab.planner.scripted import noop, oracle, random_policy
from agentlab.tasks import load_suite, step

CORE = load_suite("core")


def names(episode):
    return [action.name for turn in episode.turns for action in turn.reply.actions]


def test_the_oracle_tries_again_after_a_transient_fault():
    task = replace(CORE.task("set_alarm"), faults=Faults(fail_first=("add_alarm",)))
    [episode] = run_episodes(oracle(), [task])
    assert (names(episode), episode.success) == (["add_alarm", "add_alarm", "done"], True)


def test_the_oracle_repeats_a_write_only_when_it_was_lost():
    tasks = [replace(CORE.task("flaky_alarm", index), faults=Faults(lost=0.2)) for index in range(20)]
    episodes = run_episodes(oracle(), tasks)
    assert all(episode.success for episode in episodes)
    plans = {tuple(names(episode)) for episode in episodes}
    assert {(*("add_alarm", "list_alarms") * tries, "done") for tries in (1, 2)} <= plans


def test_the_oracle_does_not_claim_success_on_a_phone_that_never_works():
    [episode] = run_episodes(oracle(), [replace(CORE.task("set_alarm"), faults=Faults(transient=1))])
    assert episode.stop == "repeating"


def test_a_script_that_runs_out_gives_malformed_replies():
    [episode] = run_episodes(oracle(), [replace(CORE.task("set_alarm"), solution=(step("list_alarms"),))])
    assert (episode.stop, episode.turns[-1].reply.problem) == ("malformed", "the script has ended")


def test_noop_claims_success_at_once():
    [episode] = run_episodes(noop(), [CORE.task("set_alarm")])
    assert (names(episode), episode.claimed_success, episode.success) == (["done"], True, False)


def test_the_random_policy_reaches_every_tool_and_seldom_succeeds():
    episodes = run_episodes(random_policy(), CORE.tasks("dev", 100))
    assert {name for episode in episodes for name in names(episode)} == {tool.name for tool in episodes[0].tools}
    assert sum(episode.success for episode in episodes) <= 5


def test_the_random_policy_does_not_read_the_task():
    context = Rollout(CORE.task("set_alarm"), seed=3).context()
    assert random_policy().act([replace(context, task=None)]) == random_policy().act([context])


def test_a_released_episode_is_forgotten():
    policy, context = oracle(), Rollout(CORE.task("text_contact")).context()
    first = policy.act([context])
    policy.release(context.handle)
    assert policy.act([context]) == first
