"""Tasks that have checks and no reference solution, through everything that takes a task."""

import gc
import weakref
from dataclasses import replace

import pytest

from agentlab.emulator import Faults
from agentlab.errors import InputError
from agentlab.experiments import training_data
from agentlab.experiments.audit import audit_suite
from agentlab.experiments.config import resolve
from agentlab.harness import Harness, run_episodes
from agentlab.planner import ScriptedPolicy, oracle
from agentlab.planner.scripted import follow
from agentlab.tasks import DONE, Check, Scenario, Suite, added, answered, refused, step
from agentlab.training import curate, demonstrations, demonstrator, mark_errors
from agentlab.training.flywheel.causes import find_fault
from agentlab.training.preflight import check_setup

ALARM, WRONG = step("add_alarm", time="7:30"), step("add_alarm", time="8:00")
IS_SET = Check("set it", holds=lambda e: any(alarm["time"] == "7:30" for alarm in e.after["alarms"].values()))


def suite_of(check=IS_SET, mixed=False):
    suite = Suite("mine")

    @suite.template("direct")
    def unsolved(draw):
        draw.add("contacts", name="Ana", number="111")
        return Scenario(f"Xylophone practice {draw.pick(range(999))}", checks=[check])

    def solved(draw):
        return Scenario(f"Wake me {draw.pick(range(999))}", [ALARM, DONE], [IS_SET])

    if mixed:
        suite.template("direct")(solved)
    return suite


def playing(*steps):
    return ScriptedPolicy("mine", lambda _: follow(steps))


def lucky():
    """Right for one seed in three."""
    return ScriptedPolicy("lucky", lambda context: follow([WRONG if context.seed % 3 else ALARM, DONE]))


@pytest.mark.parametrize("check", [IS_SET, added("alarms", time="7:30"), answered("111"), refused()])
def test_the_audit_runs_what_it_can_and_says_what_it_cannot(check):
    report = audit_suite(suite_of(check, mixed=True), seeds=1)
    assert report.findings == () and list(report.untested) == ["unsolved"]
    assert report.harmless["the reference solution"] == report.mutants["success claimed"] == 1
    assert report.mutants["unrelated text written"] > 0


@pytest.mark.parametrize(
    ("holds", "mutation"),
    [
        (lambda evidence: True, "doing nothing"),
        (lambda evidence: evidence.calls[-1].action.name == "answer", "success claimed"),
        (lambda evidence: bool(evidence.after["notes"]), "unrelated text written"),
    ],
)
def test_the_audit_catches_a_lax_check(holds, mutation):
    report = audit_suite(suite_of(Check("do it", holds=holds)), seeds=1)
    assert {(finding.kind, finding.mutation) for finding in report.findings} == {("false_pass", mutation)}


def test_a_guess_that_may_be_right_is_no_finding():
    report = audit_suite(suite_of(Check("delete Ana", holds=lambda e: not e.after["contacts"])), seeds=8)
    assert report.findings == () and "delete_contact(id=1)" in report.chance_passes[0].calls


def test_random_calls_find_a_check_that_raises():
    fragile = Check("do it", holds=lambda e: any(note["body"] for note in e.after["notes"].values()))
    with pytest.raises(InputError, match=r"'unsolved', .* KeyError: 'body'"):
        audit_suite(suite_of(fragile), seeds=1)


def test_what_needs_a_solution_names_the_template():
    tasks = suite_of().tasks("train", 2)
    with pytest.raises(InputError, match="'unsolved' has none"):
        run_episodes(oracle(), tasks)
    with pytest.raises(InputError, match=r"'unsolved'.* teacher .* rejection sampling .* sft_steps = 0"):
        demonstrations(tasks)


@pytest.mark.parametrize("harness", [Harness(), Harness.for_screens()], ids=["tools", "gui"])
def test_a_mixed_suite_is_demonstrated_where_it_is_solved(harness, capsys):
    tasks = suite_of(mixed=True).tasks("train", 4)
    played = demonstrations(tasks, harness, mistake_rate=0)
    assert [episode.template for episode in played] == [task.template for task in tasks]
    assert [episode.template for episode in curate(list(map(mark_errors, played, tasks)))] == ["solved"] * 2
    assert "No demonstrations of 'unsolved'" in capsys.readouterr().out


def test_rejection_sampling_keeps_the_first_success_or_the_last_failure(capsys):
    tasks = suite_of().tasks("train", 30)
    once, twice, thrice = (demonstrations(tasks, teacher=lucky(), attempts=n, seed=4) for n in (1, 2, 3))
    assert [episode.seed for episode in once] == [episode.seed for episode in run_episodes(lucky(), tasks, seed=4)]
    for fewer, more in ((once, twice), (twice, thrice)):
        assert all((one == other) == one.success for one, other in zip(fewer, more, strict=True))
        assert 0 < len(curate(fewer)) < len(curate(more)) < 30
    assert [episode.task_seed for episode in thrice] == [task.seed for task in tasks]
    assert f"{len(curate(thrice))} of 30 tasks passed" in capsys.readouterr().out.splitlines()[-1]
    with pytest.raises(InputError, match="attempts"):
        demonstrations(tasks, teacher=lucky(), attempts=0)


def test_a_teacher_by_name_is_loaded_once_and_unloaded(make_policy, monkeypatch):
    models = []

    def load(name, cache):
        policy = make_policy()
        models.append(weakref.ref(policy.model))
        return policy

    monkeypatch.setattr(demonstrator, "load_policy", load)
    monkeypatch.setattr(demonstrator, "REPLY_TOKENS", 4)
    gc.disable()
    try:
        demonstrations(suite_of().tasks("train", 1), Harness(max_turns=1, max_reply_tokens=4), teacher="m", attempts=2)
        assert [model() for model in models] == [None]
    finally:
        gc.enable()


def test_the_preflight_tests_the_prompt_against_the_window(make_policy):
    call_format, tasks = make_policy().format, suite_of().tasks("train", 2)
    check_setup(call_format, tasks, Harness(), window=10_000)
    with pytest.raises(InputError, match=r"reads 5 tokens, .* unsolved"):
        check_setup(call_format, tasks, Harness(), window=5)


@pytest.mark.parametrize("interface", ["tools", "gui"])
def test_the_tiny_tokenizer_learns_the_goals_words(interface):
    config = resolve("smoke", interface=interface, demonstrations=4)
    assert len(training_data.tokenizer(config, suite_of()).encode(" practice")) == 1


LOOK = step("list_alarms")


@pytest.mark.parametrize(
    ("steps", "changed", "cause", "turn"),
    [
        ([LOOK, DONE], {}, "early_stop", 1),
        ([LOOK, WRONG, DONE], {}, "grounding", 1),
        ([ALARM, step("delete_contact", id=1), DONE], {}, "routing", 1),
        ([ALARM, ALARM, DONE], {}, "state_tracking", 1),
        ([LOOK, step("add_alarm", time="soon"), DONE], {}, "grounding", 1),
        ([LOOK, step("set_alarm"), DONE], {}, "routing", 1),
        ([LOOK] * 9, {}, "state_tracking", 1),
        ([LOOK, step("get_battery"), step("list_messages"), ALARM, DONE], {}, "budget", 3),
        ([ALARM, DONE], {"faults": Faults(lost=1)}, "unverified", 0),
        ([LOOK, step("answer", text="222")], {"checks": (answered("111"),)}, "grounding", 1),
    ],
)
def test_diagnosis_blames_no_call_that_may_have_been_needed(steps, changed, cause, turn):
    task = replace(suite_of().task("unsolved"), **changed)
    [episode] = run_episodes(playing(*steps), [task], Harness(max_turns=4))
    assert find_fault(episode, task)[:2] == (cause, turn)
