"""A record in any of the formats, as one list of messages. A record that cannot be read raises `InputError`."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError
from agentlab.files import too_deep

Role = Literal["system", "user", "assistant", "tool"]

MAX_MESSAGES = 10_000
LISTS = ("messages", "traj", "conversations", "conversation")
SCORES = ("success", "reward")
ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
WEIGHTS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
NOT_JSON = object()


class Requested(NamedTuple):
    id: str
    name: str
    arguments: Any  # not an object where the model wrote them badly

    @property
    def action(self) -> Action | None:
        return Action(self.name, self.arguments) if self.name and isinstance(self.arguments, dict) else None

    def __str__(self) -> str:
        written = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)
        return f"{self.name} {written}".strip()


@dataclass(frozen=True)
class Said:
    number: int  # of the message in its record, from 1
    role: Role
    text: str
    calls: tuple[Requested, ...] = ()
    weight: int | None = None
    answers: str = ""  # the id of a result's call
    name: str = ""
    flagged: bool = False  # as an error, by the record


@dataclass(frozen=True)
class Dialogue:
    format: str
    messages: tuple[Said, ...]
    tools: tuple[ToolSpec, ...]
    fields: dict[str, Any]  # the rest of the record


def read_dialogue(record: Any, notes: Counter[str]) -> Dialogue:
    """`notes` counts what is read otherwise than it was written."""
    if too_deep(record):
        raise InputError("nested too deeply")
    fields = _keys({"messages": record} if isinstance(record, list) else record, "a record")
    if (key := next((key for key in LISTS if key in fields), None)) is None:
        if "role" in fields or "from" in fields:
            raise InputError('a single message; put those of each conversation in {"messages": [...]}')
        found = ", ".join(list(fields)[:10])[:200] or "nothing"
        raise InputError(f"needs messages (OpenAI), traj (tau-bench) or conversations (ShareGPT), but has {found}")
    if not isinstance(listed := decoded(fields.pop(key)), list):
        raise InputError(f"{key} must be a list of messages")
    if len(listed) > MAX_MESSAGES:
        raise InputError(f"has {len(listed):,} messages, and the limit is {MAX_MESSAGES:,}")
    messages = [Said(0, "system", _text(fields.pop("system")))] if "system" in fields else []
    for number, message in enumerate(listed, 1):
        try:
            messages += _said(number, _keys(message, "a message"), messages[-1] if messages else None, notes)
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
    tools = read_tools(fields.pop("tools", None) or fields.pop("functions", None))
    name = "sharegpt" if listed and "from" in _keys(listed[0], "a message") else "openai"
    blank = {key: "" for key in SCORES if isinstance(record, dict) and key in record}
    return Dialogue("tau-bench" if key == "traj" else name, tuple(messages), tools, blank | fields)


def read_tools(value: Any) -> tuple[ToolSpec, ...]:
    """Function schemas, with or without OpenAI's wrapper."""
    listed = decoded(value or []) or []
    if not isinstance(listed := [listed] if isinstance(listed, dict) else listed, list):
        raise InputError("tools must be a list of function schemas, or such a list as JSON text")
    tools = []
    for number, tool in enumerate(listed, 1):
        fields = _function(vars(tool) if isinstance(tool, ToolSpec) else tool, f"tool {number}")
        parameters = decoded(fields.get("parameters") or fields.get("input_schema") or {})
        if not isinstance(name := fields.get("name"), str) or not name.strip():
            raise InputError(f"tool {number} has no name")
        if not isinstance(parameters, dict) or not isinstance(parameters.get("properties") or {}, dict):
            raise InputError(f"tool {number}: parameters must be a JSON schema of an object")
        if "properties" in parameters:  # a table gives each tool the properties of all the others, as null
            known = {key: schema for key, schema in (parameters["properties"] or {}).items() if schema is not None}
            if not all(isinstance(schema, dict | bool) for schema in known.values()):
                raise InputError(f"tool {number}: each of its properties must be a JSON schema")
            parameters = {**parameters, "properties": known}
        tools.append(ToolSpec(name.strip(), str(fields.get("description", "")), parameters))
    return tuple(tools)


def decoded(value: Any) -> Any:
    """What JSON text holds, or `NOT_JSON`. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        found = json.loads(value, strict=False)
        json.dumps(found, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return NOT_JSON
    return NOT_JSON if too_deep(found) else found


def _keys(value: Any, what: str) -> dict[str, Any]:
    """Null counts as missing, since a table gives each row the columns of all the others."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object")
    return {str(key).strip().lower(): each for key, each in value.items() if each is not None}


def _function(value: Any, what: str) -> dict[str, Any]:
    fields = _keys(decoded(value), what)
    return fields | _keys(decoded(fields["function"]), what) if "function" in fields else fields


def _said(number: int, fields: dict[str, Any], previous: Said | None, notes: Counter[str]) -> list[Said]:
    speaker = str(fields.get("role", fields.get("from", ""))).strip().lower()
    if not (role := ROLES.get(speaker)):
        raise InputError(f"unknown role {speaker[:40]!r}" if speaker else "has no role")
    content = fields.get("content", fields.get("value", fields.get("refusal")))
    if role == "tool":
        flagged = fields.get("is_error") is True or fields.get("status") == "error"
        call, name = str(fields.get("tool_call_id", "")), str(fields.get("name", ""))
        expected = len(previous.calls) if previous and not call and speaker == "observation" else 1
        return [Said(number, role, text, (), None, call, name, flagged) for text in _results(content, call, expected)]
    if role != "assistant":
        if content is None:
            raise InputError("has no content")
        return [Said(number, role, _text(content))]
    if fields.get("reasoning_content") or fields.get("reasoning"):
        notes["model turns lose their separate reasoning field"] += 1
    weight = WEIGHTS.get(str(fields.get("weight")).strip().lower())
    if weight is None and fields.get("weight", "") != "":
        raise InputError(f"weight must be 0 or 1, not {str(fields['weight'])[:40]}")
    if speaker == "function_call":
        text, calls = _written_calls(content)
    elif listed := decoded(fields.get("tool_calls") or fields.get("function_call") or []):
        text, calls = _text(content), [_call(each) for each in (listed if isinstance(listed, list) else [listed])]
    else:
        text, calls = _tagged_calls(_text(content))
    return [Said(number, role, text, tuple(calls), weight)]


def _text(content: Any) -> str:
    if isinstance(content, dict) and "type" in content:
        content = [content]
    if isinstance(content, dict):
        raise InputError("content must be text or a list of parts")
    if not isinstance(content, list):
        return "" if content is None else str(content)
    texts = []
    for part in content:
        fields = _keys({"text": part} if isinstance(part, str) else part, "a part")
        text = fields.get("text", fields.get("refusal"))
        if (kind := fields.get("type", "text")) not in TEXT_PARTS or not isinstance(text, str):
            raise InputError(f"holds a part of type {str(kind)[:40]}, and only text can be imported")
        texts.append(text)
    return "\n".join(texts)


def _results(content: Any, call: str, expected: int) -> list[str]:
    """One ShareGPT message can hold the results of several calls: in tags, or as a list."""
    if isinstance(content, list) and content and all(map(_is_part, content)):
        content = _text(content)
    if isinstance(content, str) and not call and (tagged := _between(content, "tool_response")[1]):
        return tagged
    several = decoded(content) if expected > 1 else None
    values = several if isinstance(several, list) and len(several) == expected else ["" if content is None else content]
    return [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values]


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in (*TEXT_PARTS, "image_url", "input_image")


def _call(value: Any) -> Requested:
    fields = _function(value, "a tool call")
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise InputError("a tool call has no name")
    given = next((fields[key] for key in ("arguments", "parameters", "args") if key in fields), "")
    arguments = decoded(decoded(given.strip() or "{}")) if isinstance(given, str) else given  # some encode twice
    return Requested(str(fields.get("id", "")), name.strip(), arguments if isinstance(arguments, dict) else given)


def _written_calls(content: Any) -> tuple[str, list[Requested]]:
    """ShareGPT's `function_call`: a call or a list of them, as JSON text after any reasoning."""
    if not isinstance(content, str):
        return "", [_call(each) for each in (content if isinstance(content, list) else [content])]
    if decoded(content) is not NOT_JSON:
        return "", _as_written(content)
    text, calls = _tagged_calls(content)
    thought, end, rest = content.rpartition("</think>")
    return (text, calls) if calls else (thought + end, _as_written(rest))


def _tagged_calls(text: str) -> tuple[str, list[Requested]]:
    rest, bodies = _between(text, "tool_call")
    return (rest, [call for body in bodies for call in _as_written(body)]) if bodies else (text, [])


def _as_written(text: str) -> list[Requested]:
    """This is a model's own text, so what cannot be read is its mistake and not the record's."""
    value = decoded(text)
    try:
        return [_call(each) for each in (value if isinstance(value, list) and value else [value])]
    except InputError:
        return [Requested("", "", text.strip())]


def _between(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside these tags, and what each pair holds."""
    outside, *pieces = text.split(f"<{tag}>")
    closed = [piece.partition(f"</{tag}>") for piece in pieces]
    if not all(end for _, end, _ in closed):
        return text, []
    return "".join([outside, *(after for _, _, after in closed)]).strip(), [body.strip() for body, _, _ in closed]
