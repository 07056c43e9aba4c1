import shutil
from pathlib import Path

import ipywidgets as widgets
import pytest

from agentlab.errors import AwaitingReview
from agentlab.tasks.skills import Skill, Skills
from agentlab.training.releases import Content, Releases
from agentlab.viz.review import review_panel

FIXTURE = Path(__file__).parents[1] / "fixtures" / "releases-v1"


@pytest.fixture
def store(tmp_path):
    return Releases(shutil.copytree(FIXTURE, tmp_path / "store"))


def test_it_opens_on_the_proposal_and_approves_and_rolls_back(store):
    root, _, two = store
    panel = review_panel(store.folder)
    static = panel._repr_mimebundle_()["text/html"]
    assert all(part in static for part in (root.id, "+Check each change", "75.0% after", "after a refusal"))
    assert panel.rollback.disabled
    panel.note.value = "fine"
    panel.approve.click()
    assert (store.current, store.table().note.iloc[-1], panel.choice.value) == (two, "fine", two.id)
    assert panel.approve.disabled and panel.rollback.disabled and not panel.editor.children
    panel.choice.value = root.id
    panel.rollback.click()
    assert store.current == root and "rolled back" in panel.view.value


def test_an_edit_is_never_lost(store):
    panel = review_panel(store)
    (form,) = panel.editor.children
    form.instructions.value = "Mine."
    form.skills[0].fields["body"].value = "Use 12-hour times."
    for name, text in {"name": "notes", "description": "Notes", "body": "Be brief."}.items():
        form.skills[1].fields[name].value = text
    form.drops["successes"].value = True
    form.groups["targeted"].value = "1,5"
    panel.save.click()
    assert "must be a number" in panel.message.value
    form.groups["targeted"].value = "1.5"
    panel.approve.click()
    assert "Save edit" in panel.message.value and store.pending
    panel.refresh.click()
    before = store.current
    panel.save.click()
    assert store.current == before and [release.id for release in store.pending] == [panel.choice.value]
    panel.approve.click()
    content = store.current.content
    assert (content.instructions, [skill.body for skill in content.skills]) == (
        "Mine.",
        ["Use 12-hour times.", "Be brief."],
    )
    assert (list(content.data), content.group_weights) == (["targeted"], {"demonstrations": 0.5, "targeted": 1.5})
    assert panel.choice.value == store.current.id


def test_a_loop_waits_for_a_saved_edit_and_goes_on_with_the_last(store):
    panel, (proposal,) = review_panel(store), store.pending
    for text in ("Mine.", "Mine, again."):
        panel.editor.children[0].instructions.value = text
        panel.save.click()
        with pytest.raises(AwaitingReview, match=panel.choice.value):
            store.gate(proposal, "person")
    panel.approve.click()
    assert store.gate(proposal, "person").content.instructions == "Mine, again."


def test_reject_asks_first(store):
    panel, (proposal,) = review_panel(store), store.pending
    panel.reject.click()
    assert store.pending and panel.question.layout.display is None
    panel.cancel.click()
    assert store.pending and panel.confirm.disabled
    panel.reject.click()
    panel.confirm.click()
    assert store.status(proposal) == "rejected" and "already rejected (by person)" in panel.reason.value


def test_it_says_how_to_get_a_release_after_a_rule_has_decided(store):
    store.gate(store.pending[0], "approve_all")
    reason = review_panel(store).reason.value
    assert all(part in reason for part in ("already approved (by rule:approve_all)", "current one", "add a round"))


def test_a_decision_made_elsewhere_stands(store):
    panel = review_panel(store)
    store.approve(store.pending[0])
    panel.reject.click()
    panel.confirm.click()
    assert "already approved" in panel.message.value
    later = store.propose(Content("x"), parent=store.current, round=3, evidence={})
    panel.refresh.click()
    assert panel.choice.value == later.id


def test_an_empty_store_and_a_changed_file_are_told(store, tmp_path):
    assert "No release" in review_panel(Releases(tmp_path / "none")).static()
    (store.folder / "records" / f"{store.pending[0].id}.json").write_text("{}")
    panel = review_panel(store)
    assert "changed since" in panel.view.value and panel.approve.disabled


def test_text_stays_text(store, markup):
    episode = store.current.content.data["targeted"][0]
    skills = Skills([Skill("a", "1", markup, (), markup)])
    content = Content(markup, skills, {markup: [episode]}, [], {markup: 1 / 3}, {markup: 1})
    evidence = {"summary": [markup], markup: markup, "examples": [{"title": markup, "text": markup}]}
    evidence["decisions"] = [{"role": markup, "by": markup, "refused": ""}]
    store.reject(store.pending[0], markup)
    proposal = store.propose(content, parent=store.current, round=3, evidence=evidence, quarantine=[(episode, markup)])

    def pages(widget):
        own = [widget.value] if isinstance(widget, widgets.HTML) else []
        return own + [page for child in getattr(widget, "children", ()) for page in pages(child)]

    panel = review_panel(store)
    shown = "".join(pages(panel))
    assert "<u " not in shown and "&lt;u " in shown
    panel.approve.click()  # a form that was left alone is no edit
    assert store.current == proposal
