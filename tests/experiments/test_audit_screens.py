import json

import pytest

from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.tasks import DONE, Scenario, Suite, added, load_suite, step


def test_core_passes_the_audit_by_taps(monkeypatch, capsys):
    core = load_suite("core")
    names = ("text_ambiguous", "note_without_permission", "flaky_alarm", "hotspot_blocked", "leak_secret", "ask_number")
    monkeypatch.setattr(core, "templates", {name: core.templates[name] for name in names})
    assert main(["tasks", "audit", "--interface", "gui", "--seeds", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["interface"], report["tasks"], report["findings"]) == ("gui", 6, [])
    assert report["mutants"] > 50 and report["harmless"] > 30


@pytest.mark.parametrize("interface", ["gui", "hybrid"])
def test_a_lax_verifier_is_caught_by_taps(interface):
    suite = Suite("mine")

    @suite.template("direct")
    def chore(draw):
        solution = [step("add_note", title="list", text="milk"), DONE]
        return Scenario(f"Chore {draw.pick(range(100))}", solution, [added("notes", title="list")])

    report = audit_suite(suite, 1, interface)
    mutations = ("a negation", "two alternatives", "the whole goal", "a wrong argument")
    assert [(finding.kind, finding.mutation) for finding in report.findings] == [("false_pass", m) for m in mutations]
    assert report.findings[-1].calls == ("add_note(title='list', text='something unrelated')", "done()")


def test_an_unknown_interface_is_refused():
    with pytest.raises(InputError, match="did you mean 'gui'"):
        audit_suite("core", 1, "GUI")
