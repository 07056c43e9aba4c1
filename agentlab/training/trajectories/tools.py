"""The tools that a record offers, each with a JSON Schema of its arguments."""

import re
from contextlib import suppress
from typing import Any

from agentlab.episode import ToolSpec
from agentlab.errors import InputError
from agentlab.training.trajectories.literals import decoded, enclosed, keys_of

JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_OBJECT = re.compile(r"""\{\s*["'](name|type|function|description)["']\s*:""")
_REMARK = re.compile(r",\s*(optional|default)\b.*", re.IGNORECASE | re.DOTALL)  # after a type of xLAM's


def read_tools(value: Any) -> tuple[ToolSpec, ...]:
    """Function schemas, with or without OpenAI's wrapper."""
    listed = decoded(value or []) or []
    if not isinstance(listed := [listed] if isinstance(listed, dict) else listed, list):
        raise InputError("tools must be a list of function schemas, or such a list as JSON text")
    return tuple(_tool(each, f"tool {number}") for number, each in enumerate(listed, 1))


def tools_in(instructions: str) -> tuple[ToolSpec, ...]:
    """The schemas that a system prompt lists, as those of Hermes and ToolACE do."""
    tools, end = [], 0
    while (start := _OBJECT.search(instructions, end)) and (found := enclosed(instructions, start.start())):
        end = found[1]
        with suppress(InputError):  # any other object, such as an example of a call
            fields = unwrapped(instructions[start.start() : end], "a tool")
            tool = _tool(fields, "a tool")
            tools += [tool] if "properties" in tool.parameters or {"description", "parameters"} <= fields.keys() else []
    return tuple(tools)


def unwrapped(value: Any, what: str) -> dict[str, Any]:
    """The fields of a schema or of a call, which OpenAI puts under `function`."""
    fields = keys_of(value, what)
    return fields | keys_of(fields["function"], what) if "function" in fields else fields


def _tool(value: Any, what: str) -> ToolSpec:
    fields = unwrapped(vars(value) if isinstance(value, ToolSpec) else value, what)
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise InputError(f"{what} has no name")
    parameters = decoded(fields.get("parameters") or fields.get("input_schema") or {})
    if isinstance(parameters, dict):
        parameters = _standard(_around(parameters) if _is_flat(parameters) else parameters)
    if not isinstance(parameters, dict) or not isinstance(properties := parameters.get("properties", {}), dict):
        raise InputError(f"{what}: parameters must be a JSON schema of an object")
    if not all(isinstance(schema, dict | bool) for schema in properties.values()):
        raise InputError(f"{what}: each of its properties must be a JSON schema")
    return ToolSpec(name.strip(), str(fields.get("description", "")), parameters)


def _is_flat(parameters: dict[str, Any]) -> bool:
    """xLAM maps each argument to its type, with no schema around them. An argument may be called `properties`."""
    given = {name: each for name, each in parameters.items() if each is not None}
    if not given or not all(isinstance(each, dict) for each in given.values()):
        return False
    return "properties" not in given or isinstance(given["properties"].get("type"), str)


def _around(flat: dict[str, Any]) -> dict[str, Any]:
    properties, required = {name: dict(each) for name, each in flat.items() if each is not None}, []
    for name, schema in properties.items():
        optional = "default" in schema or _REMARK.search(str(schema.get("type")))
        if schema.pop("required") if isinstance(schema.get("required"), bool) else not optional:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _standard(schema: Any) -> Any:
    """With JSON Schema's names for Python's types, and without the nulls that a table adds."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: each for key, each in schema.items() if each is not None or key in ("default", "const")}
    if isinstance(kind := schema.get("type"), str) and kind not in JSON_TYPES:
        from agentlab.emulator.outside.schemas import from_annotation  # jsonschema takes seconds to import

        del schema["type"]
        with suppress(InputError):  # a type that JSON lacks, such as Callable, allows any value
            schema = from_annotation(_REMARK.sub("", kind)) | schema
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _standard(each) for name, each in properties.items() if each is not None}
    return schema | {"items": _standard(schema["items"])} if "items" in schema else schema
