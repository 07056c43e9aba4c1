"""A message in any of the dialects, in one form. One that cannot be read raises `InputError`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentlab.episode import ToolSpec
from agentlab.errors import InputError
from agentlab.training.trajectories.calls import Requested, calls_in, read_call, written_calls
from agentlab.training.trajectories.literals import as_text, between, decoded, keys_of
from agentlab.training.trajectories.marks import weights

Role = Literal["system", "user", "assistant", "tool"]

CALLERS = ("function_call", "tool_call")  # their content is a call
ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", *CALLERS), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "tool_response"), "tool"),
}
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
REASONING = ("reasoning_content", "reasoning", "thinking")  # as a field, or as the type of a part


@dataclass(frozen=True)
class Said:
    number: int  # of the message in its record, from 1
    role: Role
    text: str
    reasoning: str = ""
    calls: tuple[Requested, ...] = ()
    weights: tuple[bool, ...] = ()
    answers: str = ""  # the id of a result's call
    name: str = ""
    flagged: bool = False  # as an error, by the record


def speaker(fields: dict[str, Any]) -> str:
    return str(fields.get("role", fields.get("from", ""))).strip().lower()


def role_of(fields: dict[str, Any]) -> Role | None:
    role = ROLES.get(speaker(fields))
    content = _content(fields)
    is_result = role == "user" and isinstance(content, str) and content.lstrip().startswith("<tool_response>")
    return "tool" if is_result else role


def read_words(number: int, role: Role, fields: dict[str, Any]) -> Said:
    """The system's or the user's."""
    if (content := _content(fields)) is None:
        raise InputError("has no content")
    return Said(number, role, _text(_parts(content)))


def read_reply(number: int, fields: dict[str, Any], tools: Sequence[ToolSpec], instructions: str) -> Said:
    content, is_call = _content(fields), speaker(fields) in CALLERS
    parts = _parts(as_text(content) if is_call and content else content)
    reasoning, text = _thinking(_text([part for part in parts if part["type"] not in (*REASONING, "tool_call")]))
    apart = [next((fields[key] for key in REASONING if isinstance(fields.get(key), str)), "")]
    apart += [_value(part) for part in parts if part["type"] in REASONING]
    calls = [call for part in parts if part["type"] == "tool_call" for call in written_calls(_value(part))]
    if listed := decoded(fields.get("tool_calls") or fields.get("function_call") or []):
        calls += [read_call(each) for each in (listed if isinstance(listed, list) else [listed])]
    if not calls:
        prose, calls = calls_in(text, tools, instructions)
        text, calls = ("", written_calls(text)) if is_call and not calls else (prose, calls)
    marks = tuple(weight for each in (fields, *parts) for weight in weights(each))
    return Said(number, "assistant", text, joined(*apart, reasoning), tuple(calls), marks)


def continued(reply: Said, more: Said) -> Said:
    """ms-swift gives each call of one turn a message of its own."""
    text, reasoning = joined(reply.text, more.text), joined(reply.reasoning, more.reasoning)
    return Said(reply.number, reply.role, text, reasoning, reply.calls + more.calls, reply.weights + more.weights)


def read_results(number: int, fields: dict[str, Any], calls: Sequence[Requested], alone: bool) -> list[Said]:
    """A message without a call's id may hold several results: in tags, or as a list if it `alone` answers `calls`."""
    content = _content(fields)
    if isinstance(content, list) and content and all(map(_is_part, content)):
        content = _text(_parts(content))
    flagged = fields.get("is_error") is True or fields.get("status") == "error"
    call, name = str(fields.get("tool_call_id", "")), str(fields.get("name", ""))
    said = Said(number, "tool", "" if content is None else as_text(content), answers=call, name=name, flagged=flagged)
    if call:
        return [said]
    values: list[Any] = between(said.text, "tool_response")[1] if "</tool_response>" in said.text else []
    if not values and isinstance(listed := decoded(said.text), list):
        named = all(_opened(said, each, calls) for each in listed)
        values = listed if named or (alone and 1 < len(calls) == len(listed)) else []
    return [_opened(said, each, calls) or replace(said, text=as_text(each)) for each in values or [said.text]]


def _opened(said: Said, value: Any, calls: Sequence[Requested]) -> Said | None:
    """Hermes and ToolACE put a result in an envelope that names its tool."""
    if not isinstance(fields := decoded(value), dict) or all(call.name != fields.get("name") for call in calls):
        return None
    rest = [key for key in fields if key not in ("name", "tool_call_id")]
    if rest not in (["content"], ["results"]):
        return None
    return replace(said, text=as_text(fields[rest[0]]), name=fields["name"])


def joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _thinking(text: str) -> tuple[str, str]:
    """The reasoning and the rest. Where a template opens the block, the text only closes it."""
    before, closed, after = text.partition("</think>")
    if text.lstrip().startswith("<think>") or (closed and "<think>" not in before):
        return before.strip().removeprefix("<think>").strip(), after.strip()
    return "", text


def _content(fields: dict[str, Any]) -> Any:
    return next((fields[key] for key in ("content", "value", "refusal") if fields.get(key) is not None), None)


def _parts(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, dict) and "type" not in content:
        raise InputError("content must be text or a list of parts")
    listed = [] if content is None else content if isinstance(content, list) else [content]
    parts = (part if isinstance(part, dict | list) else {"text": str(part)} for part in listed)
    return [{"type": "text"} | keys_of(part, "a part") for part in parts]


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in (*TEXT_PARTS, "image_url", "input_image")


def _value(part: dict[str, Any]) -> str:
    for key in ("text", "value", "content", part["type"]):
        if key in part:
            return as_text(part[key])
    raise InputError(f"holds a part of type {part['type']} without its text")


def _text(parts: Sequence[dict[str, Any]]) -> str:
    for part in parts:
        if part["type"] not in TEXT_PARTS:
            raise InputError(f"holds a part of type {str(part['type'])[:40]}, and only text can be imported")
    return "\n".join(map(_value, parts))
