"""The review of a loop's releases: lineage, diff and evidence, and the buttons that decide."""

from collections.abc import Callable
from pathlib import Path

import ipywidgets as widgets

from agentlab.errors import InputError
from agentlab.training.releases import Release, Releases
from agentlab.training.releases.changes import visible
from agentlab.training.releases.evidence import Section, sections
from agentlab.viz.markup import STYLE, Html, block, details, join, problem, row, table, tag
from agentlab.viz.panel import Panel, bar, button
from agentlab.viz.review_form import ContentForm

TINTS = {"approved": "good", "rejected": "bad", "rolled back": "bad"}
WRAPPED = "white-space:pre-wrap;margin:.3em 0"


def review_panel(releases_or_folder: Releases | str | Path) -> "Review":
    """It opens on the latest proposal that awaits review, or else on the current release."""
    given = releases_or_folder
    return Review(given if isinstance(given, Releases) else Releases.find(given))


class Review(Panel):
    sheet = STYLE + ".al .diff .good,.al .diff .bad{padding:0;border-radius:0}.al h4{margin:.9em 0 .2em!important}"

    def __init__(self, releases: Releases) -> None:
        super().__init__()
        self.releases = releases
        self.forms: dict[str, ContentForm] = {}  # what was typed stays while another release is looked at
        self.choice = widgets.Dropdown(description="Release", layout={"width": "auto"})
        self.note = widgets.Text(
            description="Note", placeholder="why, for the log", continuous_update=False, layout={"flex": "1 1 20em"}
        )
        self.view, self.reason, self.message = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.editor = widgets.VBox()
        self.approve = button("Approve", lambda: self._act(self._approve), "success")
        self.save = button("Save edit", lambda: self._act(self._save), "primary")
        self.reject = button("Reject", lambda: self._ask(True), "danger")
        self.confirm = button("Yes, reject it", lambda: self._act(self._reject), "danger")
        self.cancel = button("Cancel", lambda: self._ask(False))
        warning = block(tag("p", "A rejection is final, and the loop goes on from the release before. Reject it?"))
        self.question = bar(widgets.HTML(warning), self.confirm, self.cancel)
        self.rollback = button(
            "Roll back to this", lambda: self._act(lambda id: releases.rollback(id, self.note.value))
        )
        self.refresh = button("Refresh", lambda: self._act(None))
        decisions = bar(self.note, self.approve, self.save, self.reject, self.rollback)
        picker = bar(self.choice, self.refresh)
        self.arrange(picker, self.view, self.editor, decisions, self.question, self.reason, self.message)
        self.choice.observe(self._show, "value")
        self._list(None)

    def static(self) -> Html:
        if self.choice.value is None:
            return tag("p", "No release has been proposed yet.")
        try:
            return _report(self.releases, self.releases[self.choice.value])
        except InputError as error:
            return problem(error)

    def _list(self, chosen: str | None) -> None:
        rows = self.releases.table().itertuples()
        options = [(f"round {each.round}: {each.id} ({each.status})", each.id) for each in rows]
        default = [self.releases.current, *self.releases.pending][-1]
        self.choice.unobserve(self._show, "value")  # new options select the first
        self.choice.options = options
        self.choice.value = chosen or (default and default.id)
        self.choice.observe(self._show, "value")
        self._show()

    def _show(self, _: object = None) -> None:
        self.view.value, self.message.value = block(self.static()), ""
        self._ask(False)
        status, current, id, reason = "", None, self.choice.value, "There is no release to decide on."
        try:
            if id is not None:
                self.releases[id].verify()
                status, current = self.releases.status(id), self.releases.current
                reason = _reason(self.releases, id)
            if status == "pending" and id not in self.forms:
                self.forms[id] = ContentForm(self.releases[id].content)
        except InputError:  # the view says why
            status, reason = "", "A release that cannot be read cannot be decided."
        self.reason.value = block(tag("p", reason))
        self.editor.children = (self.forms[id],) if status == "pending" else ()
        self.approve.disabled = self.save.disabled = self.reject.disabled = status != "pending"
        self.rollback.disabled = status not in ("approved", "rolled back") or bool(current and current.id == id)

    def _ask(self, asking: bool) -> None:
        self.question.layout.display = None if asking else "none"
        self.confirm.disabled = not asking

    def _act(self, decide: Callable[[str], Release] | None) -> None:
        """What is refused leaves the form as the person filled it in."""
        try:
            if decide is None:
                waiting = [release.id for release in self.releases.pending]
                self._list(self.choice.value if self.choice.value in waiting else None)
                return
            self._list((release := decide(self.choice.value)).id)
            now = "current" if release == self.releases.current else self.releases.status(release)
            said = f"{release.id} is {now}. Run the loop again to go on."
            if now == "pending":
                said = f"Your edit is saved as {release.id}, which awaits review. Approve it when you are ready."
            self.message.value = block(tag("p", tag("b", said), role="status"))
            self.note.value = ""
        except (InputError, OSError) as error:
            self.message.value = block(problem(error))

    def _approve(self, id: str) -> Release:
        if self.forms[id].content() != self.releases[id].content:
            raise InputError("the form holds changes; press Save edit first, or take them back")
        return self.releases.approve(id, self.note.value)

    def _save(self, id: str) -> Release:
        return self.releases.edit(id, self.forms[id].content(), self.note.value, approve=False)

    def _reject(self, id: str) -> Release:
        self._ask(False)
        return self.releases.reject(id, self.note.value)


def _reason(releases: Releases, id: str) -> str:
    """Why the buttons that are disabled for this release are so."""
    status, by = releases.table().set_index("id").loc[id, ["status", "by"]]
    if status == "pending":
        return "This release awaits your decision. Only one that was approved can be rolled back to."
    said = [f"This release is already {status} (by {by}), so it cannot be approved, edited or rejected."]
    if releases.current == releases[id]:
        said.append("It is the current one, so there is no rolling back to it.")
    elif status not in ("approved", "rolled back"):
        said.append("It was never approved, so there is no rolling back to it.")
    if releases.pending:
        said.append(f"Pick {releases.pending[-1].id} above, which awaits review.")
    elif by.startswith("rule:"):
        said.append(
            'A decision stands even if `review` changes. To get a release to decide on, set review = "person" and '
            "either add a round to `rounds` or give `out` a new folder."
        )
    return " ".join(said)


def _report(releases: Releases, release: Release) -> Html:
    release.verify()
    parts = [
        _heading(f"Release {release.id}, round {release.round}"),
        _lineage(releases, release),
        _heading(f"Changes from {release.parent}" if release.parent else "The starting point"),
        _diff(releases.diff(release)),
    ]
    if release.edited_from:
        parts += [
            _heading(f"Changes from the proposal {release.edited_from}"),
            _diff(releases.diff(release, release.edited_from)),
        ]
    return join([*parts, *map(_section, sections(release))])


def _heading(text: str) -> Html:
    return tag("h4", text)


def _lineage(releases: Releases, shown: Release) -> Html:
    """Every release, with those that the shown one descends from in bold."""
    line, current = {each.id for each in releases.lineage(shown)}, releases.current
    rows = []
    for id, round, parent, status, by, note in releases.table().itertuples(index=False):
        standing = join(
            [tag("b", status, css=TINTS.get(status, "")), "current" * bool(current and current.id == id)], " "
        )
        name = tag("b" if id in line else "span", id, style="white-space:nowrap")
        cells = [name, round, *(tag("span", text, style="white-space:nowrap") for text in (parent, standing, by))]
        rows.append(row([*cells, visible(note)], css="now" * (id == shown.id)))
    return table(("release", "round", "parent", "status", "by", "note"), rows)


def _diff(text: str) -> Html:
    tinted = (tag("span", line, css={"+": "good", "-": "bad"}.get(line[:1], "")) for line in text.split("\n"))
    return tag("pre", join(tinted, "\n"), css="diff", style=WRAPPED)


def _section(section: Section) -> Html:
    if isinstance(section.body, str):
        body = tag("pre" if section.aside else "div", section.body, style=WRAPPED)
    else:
        body = table(list(section.body), map(row, section.body.to_numpy()))
    return details(section.title, body) if section.aside else join([_heading(section.title), body])
