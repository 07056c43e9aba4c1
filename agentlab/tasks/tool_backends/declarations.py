"""Lists of tools as OpenAI, MCP, Anthropic and DroidCall write them, from a JSON or JSON Lines file or from Python.

| Format    | Arguments                                                        | Result                  |
|-----------|------------------------------------------------------------------|-------------------------|
| OpenAI    | `parameters`, with or without the `function` wrapper             | Any                     |
| MCP       | `inputSchema`, in a list or a whole `tools/list` response        | `outputSchema`          |
| Anthropic | `input_schema`                                                   | Any                     |
| DroidCall | `arguments`: each name with its `type`, `required` and `default` | `returns`, or else none |
"""

import json
import os
import re
import warnings
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agentlab.emulator.apps import ASSISTANT_APP
from agentlab.emulator.tools import Tool
from agentlab.episode import ToolSpec
from agentlab.errors import InputError, unknown
from agentlab.files import MAX_DEPTH, read_text, too_deep
from agentlab.tasks.tool_backends.schemas import Schema

MAX_BYTES = 16 * 2**20
MAX_TOOLS = 10_000
MAX_NAME = 128
# Keys are compared without letter case and underscores.
WRAPPERS = ("tools", "functions", "function", "functiondeclarations", "result")
INPUTS = ("parameters", "inputschema", "arguments")
OUTPUTS = ("outputschema", "returns", "response")
FIELDS = ("type", "description", "required", "default")
_GAP = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True)
class Declaration:
    name: str
    description: str
    parameters: Schema
    returns: Schema | None  # None allows any result
    read_only: bool
    declared_as: str  # its server's name for it, which differs only where an agent could not call that

    @property
    def returns_nothing(self) -> bool:
        return self.returns is not None and self.returns.document.get("type") == "null"

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        properties = self.parameters.document["properties"]
        unset = {name: each for name, each in properties.items() if name not in arguments}
        return {**arguments, **{name: each["default"] for name, each in unset.items() if "default" in each}}


@dataclass(frozen=True, kw_only=True)
class DeclaredTool(Tool):
    declaration: Declaration

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.declaration.name, self.declaration.description, self.declaration.parameters.document)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.declaration.parameters.arguments(arguments)


def read_declarations(source: Any, only: Any = None) -> list[Declaration]:
    """`source` is a file's path, or its content as lists and dicts. Tools that `only` lacks are not looked into.

    A tool that cannot be read is left out with a warning, unless `only` names it or no other is left.
    """
    is_file = isinstance(source, str | os.PathLike)
    whole = os.fspath(source) if is_file else "schemas"
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, value in _file(whole) if is_file else [(whole, _copied(source))]:
        for where, entry in _entries(place, value):
            name = entry["name"].strip() if isinstance(entry["name"], str) else entry["name"]
            if not isinstance(name, str) or not name:
                raise InputError(f"{where}: {name!r:.80} is no tool name")
            if name in found and found[name][1] != entry:
                raise InputError(f"{where}: a second, different tool named {name!r}; the first is at {found[name][0]}")
            found.setdefault(name, (where, entry))
            if len(found) > MAX_TOOLS:
                raise InputError(f"{whole}: more than the limit of {MAX_TOOLS:,} tools")
    if not found:
        raise InputError(f"{whole}: holds no tools")
    named: dict[str, tuple[str, dict[str, Any]]] = {}
    for declared, each in found.items():
        named[_callable_name(declared, ChainMap(found, named))] = each
    declarations, problems = [], []
    for name in named if only is None else names_among(only, named):
        try:
            declarations.append(_declaration(name, named[name][1]))
        except InputError as error:
            problems.append(f"{named[name][0]} ({name}): {error}")
    if problems and (only is not None or not declarations):
        raise InputError(problems[0])
    for problem in problems:
        warnings.warn(f"a tool is left out: {problem}", stacklevel=2)
    return declarations


def names_among(given: Any, known: Any) -> list[str]:
    """One name or several, each of which must be known."""
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    for name in (name for name in names if name not in known):
        raise unknown("tool", name, known)
    return names


def _copied(source: Any) -> Any:
    try:
        return json.loads(json.dumps(source, default=_dumped))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"schemas: not JSON: {error}") from None


def _dumped(value: Any) -> Any:
    """The MCP SDK's objects."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def _file(path: str) -> Iterator[tuple[str, Any]]:
    """Each JSON value in the file, whether there is one, one to a line, or several over many lines each."""
    text = read_text(Path(os.path.expanduser(path)), MAX_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    decoder, start, end, line = json.JSONDecoder(), 0, 0, 1
    while (following := _GAP.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"not JSON ({error.msg} at {text[error.pos : error.pos + 12]!r})"
            advice = "comments, code fences and trailing commas must go"
            raise InputError(f"{path}, line {error.lineno}, column {error.colno}: {cause}; {advice}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: nested too deeply, or a number is too long") from None
        yield f"{path}, line {line}", value


def _folded(value: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower().replace("_", ""): item for key, item in value.items() if item is not None}


def _entries(place: str, value: Any, depth: int = 0) -> Iterator[tuple[str, dict[str, Any]]]:
    if depth > MAX_DEPTH:
        raise InputError(f"{place[:200]}: nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, list):
        for number, item in enumerate(value, start=1):
            yield from _entries(f"{place}, tool {number}", item, depth + 1)
        return
    entry = _folded(value) if isinstance(value, dict) else {}
    wrapped = [entry[key] for key in WRAPPERS if isinstance(entry.get(key), list | dict)]
    if wrapped and not entry.keys() & INPUTS:
        yield from _entries(place, wrapped[0], depth + 1)
    elif "name" in entry:
        yield place, entry
    else:
        raise InputError(f"{place}: not a tool, which is an object with a name, a description and parameters")


def _callable_name(declared: str, taken: Container[str]) -> str:
    """A name that every call format can write, and that the assistant does not have."""
    name = re.sub(r"[^\w./:-]+", "_", declared)[:MAX_NAME]
    if not re.match("[A-Za-z_]", name) or name in ASSISTANT_APP.tools:
        name = f"tool_{name}"
    while name != declared and name in taken:
        name += "_"
    return name


def _declaration(name: str, entry: dict[str, Any]) -> Declaration:
    if too_deep(entry):
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH}")
    given, returned = (next((entry[key] for key in keys if key in entry), None) for keys in (INPUTS, OUTPUTS))
    if given is None:
        for key in (k for k, v in entry.items() if k not in OUTPUTS and isinstance(v, dict) and "properties" in v):
            raise InputError(f"its schema is under {key!r}; call that 'parameters'")
    elif not isinstance(given, dict):
        raise InputError("its parameters must be an object")
    parameters = Schema(_as_schema(given or {}))
    if parameters.document.setdefault("type", "object") != "object":
        raise InputError("its parameters must have the type 'object'")
    parameters.document.setdefault("properties", {})
    parameters.problem({}, "arguments")  # a schema without end is found here, and not in an episode
    if returned is None and "arguments" in entry:  # DroidCall declares every result that there is
        returned = {"type": "null"}
    try:
        returns = None if returned is None else Schema({"type": returned} if isinstance(returned, str) else returned)
    except InputError as error:
        returns = None
        warnings.warn(f"the results of {name} are not checked: {error}", stacklevel=2)
    notes = _folded(entry["annotations"]) if isinstance(entry.get("annotations"), dict) else {}
    description = str(entry.get("description", "")).strip()
    return Declaration(name, description, parameters, returns, notes.get("readonlyhint") is True, entry["name"])


def _as_schema(given: dict[str, Any]) -> dict[str, Any]:
    """DroidCall maps each name to its `type`, `required` and `default`, with no schema around them."""
    inner = given.get("properties")
    untyped = isinstance(inner, dict) and not isinstance(inner.get("type"), str)  # a schema without its `type`
    if untyped or not all(isinstance(value, dict) for value in given.values()):
        if not given.keys() & {"type", "properties", "$ref", "$schema", "allOf", "anyOf", "oneOf"}:
            raise InputError("its parameters are neither a JSON Schema nor an object for each argument")
        return given
    properties, required = {}, []
    for name, fields in given.items():
        schema = {key.lower() if key.lower() in FIELDS else key: value for key, value in fields.items()}
        optional = "default" in schema or "optional" in str(schema.get("type")).lower()
        stated = None if isinstance(schema.get("required"), list) else schema.pop("required", None)
        if not optional if stated is None else str(stated).lower() in ("true", "1", "yes"):
            required.append(name)
        if schema.get("default", 0) is None and isinstance(kind := schema.get("type"), str):
            schema["type"] = kind if "optional" in kind.lower() else f"Optional[{kind}]"
        properties[name] = schema
    return {"type": "object", "properties": properties, "required": required}
