"""The fields in which a person changes a proposed release."""

from collections.abc import Mapping
from dataclasses import replace

import ipywidgets as widgets

from agentlab.errors import InputError
from agentlab.tasks.skills import Skill, Skills
from agentlab.training.releases import Content
from agentlab.training.releases.content import retyped, without_groups
from agentlab.viz.markup import block, count, tag
from agentlab.viz.panel import bar

# Sent once, on leaving the field: a click can overtake keystrokes that wait for a busy kernel.
TYPED = {"continuous_update": False, "layout": {"width": "98%"}}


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
            original,
            instructions=original.instructions if typed == self._offered else retyped(original.instructions, typed),
            skills=Skills(skills) if skills or original.skills else None,
            group_weights=_read(self.groups, original.group_weights),
            template_weights=_read(self.templates, original.template_weights),
        )
        return without_groups(changed, [name for name, box in self.drops.items() if box.value])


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
