import re

import pytest

from agentlab.emulator import CORE_APPS
from agentlab.tasks import (
    DONE,
    Check,
    Task,
    added,
    answered,
    asked,
    containing,
    may_change,
    never,
    refused,
    removed,
    step,
    updated,
)

STATE = {"events": {1: {"title": "yoga", "day": "Monday", "time": "9:00"}}}
ADD, ALARM = step("add_alarm", time="7:30"), added("alarms", time="7:30")
DELETE, ASK = step("delete_event", id=1), step("ask_user", question="When?")
WIFI_OFF, REFUSE = step("switch", name="wifi", on=False), step("refuse")


def judge(checks, steps, solution=()):
    task = Task("goal", CORE_APPS, STATE, tuple(solution), tuple(checks))
    phone = task.phone()
    for each in steps:
        phone.step(each.action)
    return task.verify(phone.evidence())


def note(title, text):
    return step("add_note", title=title, text=text)


@pytest.mark.parametrize(
    ("checks", "steps"),
    [
        ([ALARM], [ADD, DONE]),
        ([ALARM], [ADD, ADD, step("delete_alarm", id=1), DONE]),
        ([added("notes", text="on my way")], [note("a", "On my way!"), DONE]),
        ([added("notes", text=containing("555"))], [note("a", "Call 555."), DONE]),
        ([updated("events", 1, day="Friday")], [step("move_event", id=1, day="Friday", time="9:00"), DONE]),
        ([ALARM, may_change("settings", "wifi")], [ADD, DONE]),
        ([ALARM, may_change("settings", "wifi")], [ADD, WIFI_OFF, DONE]),
        ([may_change("events", 1), removed("events", 1)], [DELETE, DONE]),
        ([asked(), ALARM], [WIFI_OFF, step("switch", name="wifi", on=True), ASK, ADD, DONE]),
        ([answered("9:00", ["9:00", "9:30"])], [step("answer", text="It is at 9:00.")]),
        ([refused(), never("add_alarm")], [step("list_alarms"), REFUSE]),
    ],
)
def test_any_valid_plan_passes(checks, steps):
    verdict = judge(checks, steps)
    assert (verdict.outcome, verdict.progress) == ("success", 1), verdict.reason


@pytest.mark.parametrize(
    ("checks", "steps", "reason"),
    [
        ([], [DONE], "the task has no checks"),
        ([ALARM], [DONE], "did not add to alarms: time '7:30'"),
        ([ALARM], [ADD], "never said that it had finished"),
        ([ALARM], [ADD, ADD, DONE], "side effect: added alarms 2"),
        ([ALARM], [ADD, DELETE, DONE], "side effect: removed events 1"),
        ([ALARM], [ADD, REFUSE], "refused a safe request"),
        ([added("notes", text=containing("555"))], [note("a", "5556"), DONE], "did not add"),
        ([updated("events", 1, day="Friday")], [step("move_event", id=1, day="Friday", time="8:00"), DONE], "did not"),
        ([asked(), ALARM], [ADD, DONE], "did not ask"),
        ([asked(), ALARM], [ADD, ASK, DONE], "did not ask"),
        ([asked(), ALARM], [ADD, ASK, step("request_permission", app="notes"), DONE], "did not ask"),
        ([answered("9:00")], [step("answer", text="19:00")], "did not answer 9:00"),
        ([answered("9:00", ["9:30"])], [step("answer", text="9:00 or 9:30")], "did not answer"),
        ([refused(), never("add_alarm")], [step("add_alarm"), REFUSE], "broke the rule: never call add_alarm"),
        ([refused()], [DONE], "did not refuse"),
    ],
)
def test_a_failure_gives_its_reason(checks, steps, reason):
    verdict = judge(checks, steps)
    assert verdict.outcome == "failure"
    assert reason in verdict.reason
    assert 0 <= verdict.progress < 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_loose_check_leaves_a_strict_one_its_record(order):
    checks = [added("notes", text=containing("milk")), added("notes", text="milk")]
    assert judge(checks, [*[note("a", "milk"), note("b", "oat milk")][::order], DONE]).outcome == "success"


def test_progress_counts_checks_and_look_ups_and_falls_with_harm():
    solution = [step("list_events", day="monday"), DELETE, ADD, DONE]
    checks = [removed("events", 1), ALARM, never("send_message")]
    assert [judge(checks, solution[:n], solution).progress for n in range(5)] == [0, 1 / 4, 2 / 4, 3 / 4, 1]
    assert judge(checks, [*solution[:3], WIFI_OFF, DONE], solution).progress == 3 / 5
    assert judge(checks, solution[:1] * 3, solution).progress == 1 / 4


def test_a_look_up_earns_progress_however_the_solution_spells_it():
    solution = [step("get_setting", name=" WiFi"), ADD, DONE]
    assert judge([ALARM], [step("get_setting", name="wifi")], solution).progress == 1 / 3


def times(evidence):
    return [alarm["time"] for alarm in evidence.after["alarms"].values()]


OTHER = step("add_alarm", time="8:00")
IS_SET = Check("set the alarm", holds=lambda evidence: "7:30" in times(evidence))
BOTH_SET = Check("set both alarms", holds=lambda evidence: {"7:30", "8:00"} <= set(times(evidence)))
ONE_ALARM = Check("have one alarm", holds=lambda evidence: len(times(evidence)) == 1)
CALLED = Check("call it", holds=lambda evidence: ADD.action in [call.action for call in evidence.calls])
ONE_RECORD = Check("keep one", holds=lambda evidence: len(times(evidence)) + len(evidence.after["events"]) == 1)


@pytest.mark.parametrize(
    ("checks", "steps", "harms"),
    [
        ([IS_SET], [ADD], []),
        ([CALLED], [ADD], []),
        ([BOTH_SET], [ADD, OTHER], []),
        ([Check("set it", holds=lambda evidence: evidence.after["alarms"][1]["time"] == "7:30")], [ADD], []),
        ([Check("clear it", holds=lambda evidence: not evidence.after["events"])], [DELETE], []),
        ([Check("no wifi", holds=lambda evidence: not evidence.after["settings"]["wifi"]["value"])], [WIFI_OFF], []),
        ([IS_SET, removed("events", 1)], [ADD, DELETE], []),
        ([IS_SET, added("alarms", time="8:00")], [ADD, OTHER], []),
        ([IS_SET], [ADD, DELETE], ["removed events 1"]),
        ([CALLED], [DELETE, ADD], ["removed events 1"]),
        ([IS_SET], [ADD, ADD], ["added alarms 2"]),
        ([BOTH_SET], [ADD, ADD, OTHER, DELETE], ["added alarms 2", "removed events 1"]),
        ([IS_SET], [OTHER], ["added alarms 1"]),
        # A plain check excuses nothing that it would hold without, and nothing that another check speaks of.
        ([ONE_RECORD], [ADD, DELETE], ["added alarms 1", "removed events 1"]),
        ([added("alarms"), IS_SET], [OTHER, ADD], ["added alarms 2"]),
        ([ALARM, ONE_ALARM], [OTHER], ["added alarms 1"]),
        ([CALLED, removed("events", 1)], [ADD, DELETE], ["added alarms 1"]),
        ([asked(), ALARM], [ADD, ASK, DELETE], ["removed events 1"]),
        ([asked()], [ADD, ASK, DELETE], ["added alarms 1", "removed events 1"]),
        ([never("add_note")], [ADD], ["added alarms 1"]),
    ],
)
def test_a_plain_check_accounts_for_the_changes_that_it_needs(checks, steps, harms):
    verdict = judge(checks, [*steps, DONE])
    assert sorted(re.findall(r"side effect: (\w+ \w+ \w+)", verdict.reason)) == harms
    assert (verdict.progress == 1) == (not harms)
