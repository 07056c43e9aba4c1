"""Tool calls and tool schemas, whether a record gives them as data or as text. Text is parsed, and never run.

Values may be JSON or Python literals. In text, a call may stand in `<tool_call>` tags, be written as
`[Send Mail(to="Ada")]` or as `Action:` with `Action Input:`, or be a reply that is all JSON. Other text that looks like
a call is never taken for prose: other models' markup, ReAct with its observations in the same message, and the made-up
notations in part of ToolACE.
"""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError
from agentlab.files import too_deep

UNREADABLE = object()
MAX_PYTHON = 2**20  # characters, since a syntax tree is hundreds of times the size of its text
JSON_WORDS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(r""""(?>(?:[^"\\]++|\\.)*)"?|'(?>(?:[^'\\]++|\\.)*)'?|[()\[\]{},]""", re.DOTALL)
JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_OBJECT = re.compile(r"""\{\s*["'](name|type|function|description)["']\s*:""")
_REMARK = re.compile(r",\s*(optional|default)\b.*", re.IGNORECASE | re.DOTALL)  # after a type of xLAM's
ARGUMENTS = ("arguments", "parameters", "args")
_KEY = r"[\w$@][\w$.\[\] -]{0,80}"
# ToolACE's names hold spaces, slashes and even parentheses, so a name ends where named arguments begin.
_NAME = re.compile(rf"\s*+([^\[\]\n=\"]{{1,200}}?)(?=\(\s*+(?:\)\s*+[,\]]|{_KEY}=))")
_AFTER_CALL = re.compile(r"\s*(?:,|(\])\s*\Z)")
_REACT = re.compile(r"\bAction:\s*+(.{1,200}?)\s*+Action Input:")
_JSON_CALL = re.compile(
    r"""(?:\[\s*+)?\{\s*+["'](?:tool_calls["']|arguments["']
    |name["']:\s*+["'](?P<name>[^"']{1,200})["'],\s*+["'](?P<key>arguments|parameters)["'])""",
    re.VERBOSE,
)
_OTHER_MARKUP = re.compile(r"<\W?(?:tool.?call|function_?call|function=|invoke name|python_tag)|\[TOOL_CALLS\]")
_OPENING = re.compile(r"""([(\[{<]*+)["']?([\w/][\w ./-]{0,200}+)[^\w\s,]""")


def decoded(value: Any) -> Any:
    """What text holds, in JSON's types, or `UNREADABLE`. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    for read in (lambda text: json.loads(text, strict=False), _python):
        try:
            found = read(value)
            json.dumps(found, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
        return UNREADABLE if too_deep(found) else found
    return UNREADABLE


class _JsonWords(ast.NodeTransformer):
    """Datasets mix the two notations within one value."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(JSON_WORDS[node.id]) if node.id in JSON_WORDS else node


def _python(text: str) -> Any:
    if len(text) > MAX_PYTHON:
        raise ValueError("too long")
    with warnings.catch_warnings(action="ignore"):  # of odd escapes
        tree = ast.parse(text.strip(), mode="eval")
    return json.loads(json.dumps(ast.literal_eval(_JsonWords().visit(tree))))


def enclosed(text: str, start: int) -> tuple[list[str], int] | None:
    """The items in the bracket that opens at `start`, and where it ends. None if it never closes."""
    items, begin, depth = [], start + 1, 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 or (depth == 1 and token[0] == ","):
            items.append(text[begin : token.start()].strip())
            begin = token.end()
        if depth == 0:
            return list(filter(None, items)), token.end()
    return None


def between(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside these tags, and what each pair holds. Some Hermes records spell their newlines out."""
    outside, *pieces = text.split(f"<{tag}>")
    closed = [piece.partition(f"</{tag}>") for piece in pieces]
    bodies = [body.strip().removeprefix("\\n").removesuffix("\\n").strip() for body, _, _ in closed]
    return "".join([outside, *(after for _, _, after in closed)]).strip(), bodies


def keys_of(value: Any, what: str) -> dict[str, Any]:
    """Null counts as missing, since a table gives each row the columns of all the others."""
    if not isinstance(value := decoded(value), dict):
        raise InputError(f"{what} must be a JSON object")
    return {key: each for key, each in folded(value).items() if each is not None}


def folded(value: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): each for key, each in value.items()}


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
        from agentlab.tasks.tool_backends.schemas import from_annotation  # jsonschema takes seconds to import

        del schema["type"]
        with suppress(InputError):  # a type that JSON lacks, such as Callable, allows any value
            schema = from_annotation(_REMARK.sub("", kind)) | schema
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _standard(each) for name, each in properties.items() if each is not None}
    return schema | {"items": _standard(schema["items"])} if "items" in schema else schema


class Requested(NamedTuple):
    id: str
    name: str  # empty where the text cannot be read as a call
    arguments: Any  # not an object where the model wrote them badly

    @property
    def action(self) -> Action | None:
        return Action(self.name, self.arguments) if self.name and isinstance(self.arguments, dict) else None

    def __str__(self) -> str:
        return f"{self.name} {as_text(self.arguments)}".strip()


def read_call(value: Any) -> Requested:
    fields = unwrapped(value, "a tool call")
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise InputError("a tool call has no name")
    call = Requested(str(fields.get("id", "")), name.strip(), {})
    if given := [as_text(fields[key]) for key in ARGUMENTS if key in fields]:
        arguments = decoded(decoded(given[0].strip() or "{}"))  # some encode twice
        return call._replace(arguments=arguments if isinstance(arguments, dict) else given[0])
    # Other keys may be its arguments, so it is not taken for a call without any.
    other = {key: each for key, each in fields.items() if key not in ("name", "id", "type", "index", "function")}
    return call._replace(arguments=as_text(other)) if other else call


def written_calls(text: str) -> list[Requested]:
    """Text that is known to be a call or a list of them."""
    value = decoded(text)
    value = value.get("tool_calls", value) if isinstance(value, dict) else value
    try:
        calls = [read_call(each) for each in (value if isinstance(value, list) and value else [value])]
    except InputError:
        return _unreadable(text)
    return calls if all(call.action for call in calls) else _unreadable(text)


def calls_in(text: str, tools: Sequence[ToolSpec], instructions: str) -> tuple[str, list[Requested]]:
    """The prose of a reply, and its calls. What only looks like a call is an unreadable one, and never prose."""
    names, bare = {tool.name for tool in tools}, text.strip().removeprefix("```json").strip("`").strip()
    found = _JSON_CALL.search(bare)
    if found and found.start() == 0 and (found["key"] != "parameters" or found["name"] in names):  # xLAM
        return "", written_calls(bare)
    if "<tool_call>" in text:  # Hermes and Qwen
        prose, bodies = between(text, "tool_call")
        return prose, [call for body in bodies for call in written_calls(body)]
    if "Action Input:" in text and (react := _REACT.search(text)):  # ms-swift's older agent data
        prose, arguments = text[: react.start()].strip().removeprefix("Thought:").strip(), decoded(text[react.end() :])
        return prose, [Requested("", react[1], arguments)] if isinstance(arguments, dict) else _unreadable(text)
    starts = [0] if bare.startswith("[") and _NAME.match(bare, 1) else []
    if starts := starts or [at for name in names if (at := bare.find(f"[{name}(")) >= 0]:  # ToolACE
        return bare[: min(starts)].strip(), _bracketed(bare[min(starts) :])
    if _OTHER_MARKUP.search(text) or (found and found["name"] in names) or _names_a_tool(bare, names, instructions):
        return "", _unreadable(text)
    return text, []


def _bracketed(text: str) -> list[Requested]:
    """`[Send Mail(from="me", cc=[]), sync()]`, which is not Python."""
    calls, end = [], 1
    while (name := _NAME.match(text, end)) and (found := enclosed(text, name.end())):
        arguments = {key.strip(): decoded(value) for key, _, value in (item.partition("=") for item in found[0])}
        after = _AFTER_CALL.match(text, found[1])
        if not after or len(arguments) < len(found[0]) or UNREADABLE in arguments.values():
            break
        calls.append(Requested("", name[1].strip(), arguments))
        if after[1]:
            return calls
        end = after.end()
    return _unreadable(text)


def _names_a_tool(text: str, names: set[str], instructions: str) -> bool:
    """Whether a reply is a tool's name with something in brackets. Part of ToolACE makes up a notation for each record.

    Its list of tools may be in such a notation too, and then the name is looked for in the instructions.
    """
    if not text.endswith((")", "]", "}", ">")) or not (opening := _OPENING.match(text)):
        return False
    name = opening[2].strip()
    if names:
        return name in names
    return bool(opening[1]) and "function" in instructions and name in instructions and decoded(text) is UNREADABLE


def _unreadable(text: str) -> list[Requested]:
    return [Requested("", "", text.strip())]
