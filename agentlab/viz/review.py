"""The review of a loop's releases: lineage, diff and evidence, and the buttons that decide."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.results import Results
from agentlab.harness.deciding import tally
from agentlab.tasks.skills import Skill, Skills
from agentlab.training.releases import Content, Release, Releases, dev_rates, list_of, visible
from agentlab.viz.arms import title
from agentlab.viz.markup import STYLE, Html, block, count, details, join, problem, row, table, tag
from agentlab.viz.widgets import Panel, bar, button

TINTS = {"approved": "good", "rejected": "bad", "rolled back": "bad"}
WRAPPED = "white-space:pre-wrap;margin:.3em 0"
MAX_SHOWN = 20_000  # characters in a section
# Sent once, on leaving the field: a click can overtake keystrokes that wait for a busy kernel.
TYPED = {"continuous_update": False, "layout": {"width": "98%"}}


@dataclass(frozen=True)
class Section:
    title: str
    body: str | pd.DataFrame  # every cell is text
    aside: bool = False  # long, and not needed at first sight


def review_panel(releases_or_folder: Releases | str | Path) -> "Review":
    """A panel in which to approve, edit, reject or roll back releases. Without a kernel, the report remains.

    It opens on the latest proposal that awaits review, or else on the current release. **Save edit** stores what the
    fields hold as a new pending release, and **Approve** refuses while they hold unsaved changes.
    """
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
        tag("h4", f"Release {release.id}, round {release.round}"),
        _lineage(releases, release),
        tag("h4", f"Changes from {release.parent}" if release.parent else "The starting point"),
        _diff(releases.diff(release)),
    ]
    if release.edited_from:
        parts += [
            tag("h4", f"Changes from the proposal {release.edited_from}"),
            _diff(releases.diff(release, release.edited_from)),
        ]
    return join([*parts, *map(_section, sections(release))])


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
    return details(section.title, body) if section.aside else join([tag("h4", section.title), body])


def sections(release: Release) -> list[Section]:
    """Its evidence, for the panel and the command line. Unknown keys are shown as JSON."""
    found = []
    if release.edited_from:
        found.append(Section("Edited", f"This evidence is for the proposal {release.edited_from}, before the edit."))
    for key, value in release.evidence.items():
        found += _sections(key, value) if value not in (None, "", [], {}) else ()
    if reasons := Counter(release.quarantine_reasons).most_common():
        found.append(Section("Quarantine", _cells(pd.DataFrame(reasons, columns=["reason", "episodes"]))))
    return found


def _sections(key: str, value: Any) -> Iterator[Section]:
    if key == "summary" and isinstance(value, list) and list_of(value, str):
        yield Section("Summary", _text("\n".join(value)))
    elif rates := dev_rates({key: value}):
        rest = "".join(
            f"\n{name}: {json.dumps(each)}" for name, each in value.items() if name not in ("before", "after")
        )
        yield Section("Dev success", _text(f"{_percent(rates[0])} before, {_percent(rates[1])} after{rest}"))
    elif key == "decisions" and _records(value, "role", "by", "refused"):
        yield Section("Who decided", _cells(tally(value).reset_index().rename(columns=lambda c: c.replace("_", " "))))
    elif key == "examples" and _records(value, "title", "text"):
        yield from (Section(_text(f"Example: {each['title']}"), _text(each["text"]), aside=True) for each in value)
    else:
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        yield Section(_text(key[:1].upper() + key[1:]), _text(text), aside=text.count("\n") > 12)


def _percent(rate: float) -> str:
    return f"{rate:.1%}" if 0 <= rate <= 1 else str(rate)


def _records(value: Any, *names: str) -> bool:
    return list_of(value, dict) and all(isinstance(each.get(name), str) for each in value for name in names)


def _text(text: str) -> str:
    more = f"\n... and {len(text) - MAX_SHOWN:,} more characters, which --json gives" * (len(text) > MAX_SHOWN)
    return visible(text[:MAX_SHOWN]) + more


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(lambda cell: _text(str(cell)))


class SkillForm(widgets.VBox):
    def __init__(self, skill: Skill | None) -> None:
        self.skill = skill
        given = {**vars(skill), "tools": ", ".join(skill.tools)} if skill else {"version": "1"}
        self.fields = {
            name: (widgets.Textarea if name == "body" else widgets.Text)(
                given.get(name, ""), description=name.capitalize(), **TYPED
            )
            for name in ("name", "version", "description", "tools", "body")
        }
        self.fields["body"].rows = 8
        self.drop = widgets.Checkbox(description="Leave this skill out")
        super().__init__([*self.fields.values(), *([self.drop] if skill else [])])

    def skills(self) -> list[Skill]:
        typed = {name: field.value.strip() for name, field in self.fields.items()}
        if self.drop.value or not (self.skill or typed["name"] or typed["description"] or typed["body"]):
            return []
        return [Skill(**typed, extra=self.skill.extra if self.skill else "")]


class ContentForm(widgets.Accordion):
    def __init__(self, content: Content) -> None:
        self.original = content
        self.instructions = widgets.Textarea(content.instructions.encode(errors="replace").decode(), rows=8, **TYPED)
        self._offered = self.instructions.value
        self.skills = [SkillForm(skill) for skill in (*(content.skills or ()), None)]
        groups = {**dict.fromkeys(content.data), **content.group_weights}
        self.groups = {name: _number(weight) for name, weight in groups.items()}
        self.drops = {name: widgets.Checkbox(description="leave out", indent=False) for name in content.data}
        self.templates = {name: _number(weight) for name, weight in content.template_weights.items()}

        weights = [_label(tag("b", "Groups"))] * bool(self.groups)
        for name, field in self.groups.items():
            held = [self.drops[name]] if name in content.data else []
            size = f" ({count(len(content.data[name]), 'episode')})" if held else ""
            weights.append(bar(_label(name + size), field, *held))
        weights += [_label(tag("b", "Templates"))] * bool(self.templates)
        weights += [bar(_label(name), field) for name, field in self.templates.items()]
        names = [form.skill.name if form.skill else "A new skill" for form in self.skills]
        super().__init__(
            [self.instructions, widgets.Accordion(self.skills, titles=names), widgets.VBox(weights)],
            titles=("Edit the instructions", "Edit the skills", "Edit the weights and data"),
        )

    def content(self) -> Content:
        """Raises InputError where a field will not do."""
        original, typed = self.original, self.instructions.value
        skills = [skill for form in self.skills for skill in form.skills()]
        changed = replace(
            original if typed == self._offered else original.retyped(typed),
            skills=Skills(skills) if skills or original.skills else None,
            group_weights=_read(self.groups, original.group_weights),
            template_weights=_read(self.templates, original.template_weights),
        )
        return changed.without_groups([name for name, box in self.drops.items() if box.value])


def _label(text: str) -> widgets.HTML:
    return widgets.HTML(block(text), layout={"width": "22em"})


def _short(weight: float | None) -> str:
    return "" if weight is None else f"{weight:.6g}"


def _number(weight: float | None) -> widgets.Text:
    """Text, since a browser's number field drops what it cannot read without a word."""
    return widgets.Text(_short(weight), continuous_update=False, layout={"width": "8em"})


def _read(fields: Mapping[str, widgets.Text], original: Mapping[str, float]) -> dict[str, float]:
    """A field that was left alone keeps the digits that it does not show."""
    weights = dict(original)
    for name, field in fields.items():
        if (typed := field.value.strip()) != _short(original.get(name)):
            try:
                weights[name] = float(typed)
            except ValueError:
                raise InputError(f"the weight of {name!r} must be a number such as 0.5, not {typed!r:.40}") from None
    return weights


# For each log: the columns that name a row, and those that are added up over seeds and rounds.
LOGS = {
    "decisions": (["role", "by"], ["decisions", "after_a_refusal"]),
    "causes": (["side", "cause"], ["failures"]),
    "funnel": (["what"], ["count"]),
}


def log_table(results: Results, name: str) -> pd.DataFrame:
    """`decisions`, `causes` or `funnel`: a column for each arm, added up over seeds and rounds."""
    if name not in LOGS:
        raise InputError(f"there is no log {name!r}; choose from {', '.join(LOGS)}")
    if name not in results.curves:
        raise InputError(f"these results have no {name} (curve_{name}.csv)")
    (rows, values), log = LOGS[name], results.curves[name]
    log = log.assign(**{key: log[key].astype(object).fillna("") for key in (*rows, "arm")})  # or their counts are lost
    table = log.pivot_table(values, rows, "arm", "sum", fill_value=0, sort=False)
    return table.rename(columns=title, level="arm").rename_axis(columns=[None, None])
