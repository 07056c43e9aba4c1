"""A form for one tool call, built from the tool's schema."""

import json
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from agentlab.episode import Action, ToolSpec
from agentlab.viz.handset import submits
from agentlab.viz.markup import block, tag
from agentlab.viz.panel import bar


class ToolForm(widgets.VBox):
    """The form checks nothing. A bad value goes to the phone, and comes back as the error that a model would see."""

    def __init__(self, submit: widgets.Button) -> None:
        super().__init__()
        self._tools: dict[str, ToolSpec] = {}
        self._submit = submit
        self.tool = widgets.Dropdown(description="Tool")
        self.fields: dict[str, widgets.ValueWidget] = {}
        self._about, self._inputs = widgets.HTML(), submits(bar(), submit)
        self.tool.observe(self._build, "value")
        self.children = (bar(self.tool, self._about), self._inputs)

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        """The chosen tool stays chosen, if it is among them."""
        if list(tools) == list(self._tools.values()):
            return
        chosen, self._tools = self.tool.value, {tool.name: tool for tool in tools}
        self.tool.unobserve(self._build, "value")  # new options change the value more than once
        self.tool.options = list(self._tools)
        self.tool.value = chosen if chosen in self._tools else tools[0].name
        self.tool.observe(self._build, "value")
        self._build()

    def _build(self, _: object = None) -> None:
        tool, old = self._tools[self.tool.value], self.fields
        required = tool.parameters.get("required", ())
        self.fields = {
            name: _field(name, schema, name in required) for name, schema in tool.parameters["properties"].items()
        }
        self._about.value = block(tag("p", tool.description))
        self._inputs.children = (*self.fields.values(), self._submit)
        for field in old.values():
            field.close()

    def action(self) -> Action:
        """The call as filled in. An empty field is left out."""
        schemas = self._tools[self.tool.value].parameters["properties"]
        given = {name: field for name, field in self.fields.items() if field.value not in (None, "")}
        return Action(self.tool.value, {name: _value(field, schemas[name]) for name, field in given.items()})


def _kinds(schema: dict[str, Any]) -> list[str]:
    return [part["type"] for part in schema.get("anyOf", [schema]) if part.get("type", "null") != "null"]


def _field(name: str, schema: dict[str, Any], required: bool) -> widgets.ValueWidget:
    choices = schema.get("enum") or ([True, False] if _kinds(schema) == ["boolean"] else None)
    if choices:
        options = [(str(choice), choice) for choice in choices]
        return widgets.Dropdown(options=options if required else [("(default)", ""), *options], description=name)
    hint = schema.get("description") or " or ".join(_kinds(schema)) or "JSON"
    if "minimum" in schema and "maximum" in schema:
        hint += f", {schema['minimum']} to {schema['maximum']}"
    # Sent once, on leaving the field: a click can overtake keystrokes that wait for a busy kernel.
    return widgets.Text(
        description=name, placeholder=hint + ("" if required else ", optional"), continuous_update=False
    )


def _value(field: widgets.ValueWidget, schema: dict[str, Any]) -> Any:
    if not isinstance(field, widgets.Text) or "string" in _kinds(schema):
        return field.value
    try:
        return json.loads(field.value)
    except (ValueError, RecursionError):
        return field.value
