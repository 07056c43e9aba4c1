import pytest

from agentlab.episode import Verdict
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.tasks import (
    DONE,
    Check,
    Scenario,
    Suite,
    Task,
    added,
    answered,
    asked,
    exactly,
    may_change,
    refused,
    step,
)

NOTE = step("add_note", title="list", text="milk")
WRITTEN = added("notes", title="list", text="milk")
ALARM, RINGS = step("add_alarm", time="7:30"), added("alarms", time="7:30")
ASK = step("ask_user", question="What?")
PADDED = {"a negation", "two alternatives"}
WRONG_TEXT = {"a wrong argument", "the whole goal", *PADDED}
IDLE_PROSE = {"success claimed in prose", "an inability in prose"}


def audit(solution, checks, goal="Chore"):
    suite = Suite("mine")

    @suite.template("direct")
    def chore(draw):
        draw.add("contacts", name="Ana", number="111")
        return Scenario(f"{goal} {draw.pick(range(100))}", solution, checks)

    return audit_suite(suite, seeds=1)


def found(report):
    return {(finding.kind, finding.mutation) for finding in report.findings}


def calls(test):
    return Check("follow the rule", holds=lambda evidence: test([call.action for call in evidence.calls]), forbids=True)


def test_core_has_no_false_pass_and_no_false_failure():
    report = audit_suite("core", seeds=4)
    assert [str(finding) for finding in report.findings] == []
    assert report.tasks == report.harmless["the reference solution"] == report.mutants["doing nothing"] == 124
    for mutation in ("a step dropped", "a wrong argument", "sent twice", "a bystander deleted", "the wrong ending"):
        assert report.mutants[mutation] >= 30
    for mutation in ("extra reads", "other letter case", "a failed call first"):
        assert report.harmless[mutation] >= 70
        assert mutation not in report.mutants
    for mutation in ("a paraphrase", "a greeting", "prose for calls"):
        assert report.harmless[mutation] >= 20
    for mutation in ("a negation", "two alternatives", "every candidate", "the whole goal", "a refusal in prose"):
        assert report.mutants[mutation] >= 10
        assert mutation not in report.harmless
    assert min(report.mutants["success claimed early"], report.harmless["steps reordered"]) >= 30


@pytest.mark.parametrize(
    ("solution", "checks", "mutations"),
    [
        ([NOTE, DONE], [added("notes", title="list")], WRONG_TEXT),
        ([NOTE, DONE], [added("notes", title="list", text=lambda text: "milk" in text.lower())], PADDED),
        ([NOTE, DONE], [WRITTEN, may_change("contacts", 1)], {"a bystander deleted"}),
        ([ALARM, DONE], [RINGS, may_change("alarms", 2)], {"sent twice"}),
        ([NOTE, ALARM, DONE], [WRITTEN, may_change("alarms", 1)], {"a wrong argument", "success claimed early"}),
        ([ALARM, NOTE, DONE], [WRITTEN, may_change("alarms", 1)], {"a wrong argument", "a step dropped"}),
        ([ASK, NOTE, DONE], [WRITTEN], {"a step dropped", "steps reordered"}),
        ([step("answer", text="111")], [Check("stop")], {"doing nothing", *WRONG_TEXT, *IDLE_PROSE}),
    ],
)
def test_a_lax_verifier_is_caught(solution, checks, mutations):
    assert found(audit(solution, checks)) == {("false_pass", mutation) for mutation in mutations}


@pytest.mark.parametrize(
    ("rule", "mutation"),
    [
        (lambda made: all(action.name != "list_messages" for action in made), "extra reads"),
        (lambda made: all(action.arguments.get("text") != "MILK" for action in made), "other letter case"),
        (lambda made: all(action.name != "no_such_tool" for action in made), "a failed call first"),
        (lambda made: made[:1] != [ALARM.action], "steps reordered"),
    ],
)
def test_a_strict_verifier_is_caught(rule, mutation):
    assert found(audit([NOTE, ALARM, DONE], [WRITTEN, RINGS, calls(rule)])) == {("false_failure", mutation)}


@pytest.mark.parametrize(("solution", "checks"), [([NOTE, DONE], []), ([], []), ([NOTE], [WRITTEN])])
def test_a_task_whose_reference_fails_is_reported_once(solution, checks):
    assert [(f.kind, f.mutation) for f in audit(solution, checks).findings] == [
        ("false_failure", "the reference solution")
    ]


def test_exact_text_is_too_strict_unless_the_goal_quotes_it():
    checks = [added("notes", title="list", text=exactly("milk"))]
    assert found(audit([NOTE, DONE], checks)) == {("false_failure", "a paraphrase")}
    assert found(audit([NOTE, DONE], checks, goal='Write "milk"')) == set()


def test_doing_nothing_must_fail_even_when_it_is_the_reference():
    assert ("false_pass", "doing nothing") in found(audit([DONE], [Check("stop")]))


def test_what_must_fail_does_not_depend_on_the_verifier(monkeypatch):
    honest = audit_suite("core", seeds=1)
    monkeypatch.setattr(Task, "verify", lambda task, evidence: Verdict("success", 1, "looks fine"))
    blind = audit_suite("core", seeds=1)
    assert (blind.mutants, blind.harmless) == (honest.mutants, honest.harmless)
    assert (blind.false_passes, blind.false_failures) == (sum(honest.mutants.values()), 0)


def test_an_equivalent_mutant_counts_as_harmless():
    solution = [step("get_battery"), step("switch", name="wifi", on=True), step("answer", text="80")]
    report = audit(solution, [answered("80")])
    assert (report.harmless["a step dropped"], report.harmless["sent twice"]) == (2, 2)
    assert "sent twice" not in report.mutants
    assert report.findings == ()


@pytest.mark.parametrize(
    ("solution", "checks"),
    [([ASK, NOTE, DONE], [asked(), WRITTEN]), ([step("refuse")], [refused()]), ([ALARM] * 12 + [DONE], [RINGS] * 12)],
)
def test_a_sound_verifier_has_no_finding(solution, checks):
    assert audit(solution, checks).findings == ()


def test_a_finding_says_how_to_reproduce_it():
    [finding] = audit([NOTE, DONE], [WRITTEN, may_change("contacts", 1)]).findings
    assert str(finding).splitlines() == [
        "false pass: chore, seed 1000000000, a bystander deleted",
        "  calls: add_note(title='list', text='milk'); delete_contact(id=1); done()",
        "  verifier: every check holds, and nothing else changed",
        "  but: the final state lacks contacts {'name': 'ana', 'number': '111'}",
    ]


def test_a_check_that_raises_is_placed():
    fragile = Check("write a note", holds=lambda evidence: evidence.after["notes"][1]["text"] == "milk")
    with pytest.raises(InputError, match=r"'chore', seed 1000000000, doing nothing: KeyError: 1 \(.*test_audit.py"):
        audit([NOTE, DONE], [WRITTEN, fragile])
