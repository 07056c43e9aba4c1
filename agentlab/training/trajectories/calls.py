"""Tool calls, whether a record gives them as data or its model wrote them into its text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError
from agentlab.training.trajectories.literals import UNREADABLE, as_text, between, decoded, enclosed
from agentlab.training.trajectories.tools import unwrapped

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
