import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentlab.emulator import CORE_APPS, App, Faults, Phone, ToolError, changes
from agentlab.episode import Action
from agentlab.errors import InputError

ADD, LIST = Action("add_alarm", {"time": "7:30"}), Action("list_alarms")
FLAKY = Faults(transient=0.3, lost=0.3)


def play(phone, actions):
    return [phone.step(action) for action in actions]


def test_the_seed_decides_every_observation():
    one, same, other = (play(Phone(CORE_APPS, seed=seed, faults=FLAKY), [ADD, LIST] * 20) for seed in (1, 1, 2))
    assert one == same != other


def test_reset_brings_back_the_state_clock_ids_and_faults():
    state = {"alarms": {4: {"time": "6:00", "on": True}}}
    original = copy.deepcopy(state)
    phone = Phone(CORE_APPS, state, faults=FLAKY)
    actions = [ADD, Action("get_time"), Action("switch_alarm", {"id": 4, "on": False}), LIST] * 20
    first, evidence = play(phone, actions), phone.evidence()
    phone.reset()
    assert phone.evidence().calls == ()
    assert (play(phone, actions), phone.evidence()) == (first, evidence)
    assert state == original


def test_a_snapshot_can_be_restored_many_times():
    phone = Phone(CORE_APPS, faults=FLAKY)
    play(phone, [ADD] * 5)
    snapshot, futures = phone.snapshot(), []
    for _ in range(3):
        futures.append((play(phone, [ADD, LIST] * 5), phone.now, phone.evidence()))
        phone.restore(snapshot)
    assert futures[0] == futures[1] == futures[2]


def test_a_fork_is_independent_and_meets_the_same_faults():
    phone = Phone(CORE_APPS, faults=FLAKY)
    play(phone, [ADD] * 5)
    fork, past = phone.fork(), phone.evidence()
    future = play(fork, [ADD, LIST] * 10)
    assert phone.evidence() == past != fork.evidence()
    assert play(phone, [ADD, LIST] * 10) == future


def test_the_clock_moves_with_calls_and_wraps_at_midnight():
    phone = Phone(CORE_APPS, now=24 * 3600 - 4)
    assert [seen.text for seen in play(phone, [Action("get_time")] * 2)] == ["Monday 23:59", "Tuesday 0:00"]


def test_an_id_is_never_used_again():
    seen = play(Phone(CORE_APPS), [ADD, Action("delete_alarm", {"id": 1}), ADD, Action("delete_alarm", {"id": 1})])
    assert (seen[2].text, seen[3].error) == ("added #2", "not_found")


def test_a_transient_fault_changes_nothing_and_a_retry_works():
    phone = Phone(CORE_APPS, faults=Faults(fail_first=("add_alarm",)))
    assert [str(seen) for seen in play(phone, [ADD, LIST, ADD])] == ["error: busy, try again", "none", "added #1"]


def test_a_lost_write_is_acknowledged_and_does_not_happen():
    phone = Phone(CORE_APPS, faults=Faults(lost=1))
    assert [str(seen) for seen in play(phone, [ADD, LIST])] == ["added #1", "none"]
    assert not phone.calls[0].wrote


def test_faults_come_at_their_rates():
    draws = [Faults(0.1, 0.2).draw(seed, "add_alarm", count) for seed in range(100) for count in range(50)]
    assert draws.count("transient") / len(draws) == pytest.approx(0.1, abs=0.02)
    assert draws.count("lost") / len(draws) == pytest.approx(0.2, abs=0.02)


def test_other_calls_and_invalid_calls_do_not_move_a_fault():
    alone = play(Phone(CORE_APPS, faults=FLAKY), [ADD] * 20)
    assert play(Phone(CORE_APPS, faults=FLAKY), [ADD, LIST, Action("add_alarm")] * 20)[::3] == alone


def test_the_agent_can_always_stop():
    assert Phone(CORE_APPS, faults=Faults(transient=1)).step(Action("done")).ends == "finished"


@pytest.mark.parametrize("shares", [(-0.1, 0), (0, 2), (0.6, 0.6), (float("nan"), 0)])
def test_impossible_fault_rates_are_bad_input(shares):
    with pytest.raises(InputError, match="add up to 1 at most"):
        Faults(*shares)


def test_a_call_wrote_only_if_the_state_changed():
    phone = Phone(CORE_APPS)
    play(phone, [Action("switch", {"name": "wifi", "on": on}) for on in (True, False, "maybe")] + [LIST])
    assert [call.wrote for call in phone.calls] == [False, True, False, False]


def test_a_refused_write_is_undone_and_a_bug_stays_an_exception():
    app = App("jar", coins={})

    @app.writes
    def drop(phone: Phone, divisor: int) -> str:
        phone.add("coins", value=1 / divisor)
        raise ToolError("full", "the jar is full")

    phone = Phone([app])
    assert phone.step(Action("drop", {"divisor": 1})).error == "full"
    assert phone.state == {"coins": {}}
    with pytest.raises(ZeroDivisionError):
        phone.step(Action("drop", {"divisor": 0}))


def test_two_apps_cannot_share_a_tool_name():
    with pytest.raises(InputError, match="two apps have a tool named 'find_contact'"):
        Phone([CORE_APPS[0], CORE_APPS[0]])


def test_changes_are_described():
    before = {"alarms": {1: {"on": True}, 2: {"on": True}, 3: {"on": True}}}
    after = {"alarms": {1: {"on": False}, 3: {"on": True}, 4: {"on": True}}}
    assert list(map(str, changes(before, after))) == [
        "changed alarms 1: on True to False",
        "removed alarms 2: on True",
        "added alarms 4: on True",
    ]


VALUES = st.sampled_from([None, True, 1, -1, 1e400, "1", "7:30", "wifi", "monday", "555", "", "\ud800", [], {"a": 1}])
CALLS = st.sampled_from(Phone(CORE_APPS).tools).flatmap(
    lambda tool: st.builds(
        Action, st.just(tool.name), st.fixed_dictionaries(dict.fromkeys(tool.parameters["properties"], VALUES))
    )
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(CALLS, min_size=5, max_size=15))
def test_no_call_raises_and_only_a_successful_write_changes_the_state(actions):
    phone = Phone(CORE_APPS, {"alarms": {1: {"time": "6:00", "on": True}}})
    for action in actions:
        before = copy.deepcopy(phone.state)
        seen = phone.step(action)
        assert phone.state == before or (phone.registry[action.name].writes and not seen.error)
