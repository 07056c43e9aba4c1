"""How a question is put to a policy, and how calls are read from what it writes. Nothing written is ever run.

Reading departs from the decoder of `bfcl-eval` in these cases:

- A call in JSON, in XML, in the compact format or among prose counts. So does `> f(a=1)`, where arguments without a
  name go by position.
- A reply that was cut off makes no call, where `bfcl-eval` reads it as far as it goes.
- No reply at all, as when the context is full, is wrong in `irrelevance` too.
- With `native`, a quoted number takes the type of its schema before it is judged.
"""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentlab.episode import Action, Message, Reply, ToolSpec
from agentlab.experiments.bfcl.questions import Question
from agentlab.planner.compact import read_reply
from agentlab.planner.formats import (
    CUT_OFF,
    UNREADABLE,
    argument_schemas,
    checked_call,
    expression,
    python_call,
    python_value,
)

# A change to this text, to the reading of replies or to a verdict needs a new `VERSION` in scoring.py.
PROMPT = """\
Answer the last request with calls to the functions that are listed before it, and write nothing else. \
If none fits, say so.
Write calls as [f(a=1, b=["x"]), g(c=True)], or as JSON objects with a name and arguments, \
or one a line as > f 1 | ["x"]"""
# Our own, one in the compact syntax and one in the leaderboard's. Without them a small model makes no call at all.
EXAMPLES = (
    (
        """\
Functions:
garden.water_beds: Water some beds of the garden.
- beds (array of string, required): The names of the beds.
- litres (number, required): How much each bed gets.

Request: Give the roses and the herbs 2.5 litres each.""",
        '> garden.water_beds ["roses", "herbs"] | 2.5',
    ),
    (
        """\
Functions:
ferry.cancel: Cancel a crossing.
- booking (string, required): The number of the booking.
ferry.reserve_seats: Reserve seats on a ferry.
- port (string, required): Where the ferry goes.
- seats (integer, required): How many seats.
- car (boolean): Whether a car comes along.

Request: I need three seats on the ferry to Tallinn, and we are taking the car.""",
        '[ferry.reserve_seats(port="Tallinn", seats=3, car=True)]',
    ),
)
NATIVE_PROMPT = "Answer the request with calls to the functions. If none fits, say so."
MAX_REPLY = 100_000  # characters that are searched for calls
MAX_STARTS = 50
XML_CALL = re.compile(r"<function=([^<>\n]+)>((?:(?!<function=).)*?)</function>", re.DOTALL)
XML_ARGUMENT = re.compile(r"<parameter=([^<>\n]+)>((?:(?!<parameter=).)*?)</parameter>", re.DOTALL)


def put(question: Question, native: bool) -> tuple[tuple[Message, ...], tuple[ToolSpec, ...]]:
    """Without `native` the policy gets no tools, so no call format adds to the text and every policy reads the same.

    The functions come last, so that questions share the rest as a prefix.
    """
    system = [NATIVE_PROMPT if native else PROMPT, *(text for role, text in question.messages if role == "system")]
    chat = [(role, text) for role, text in question.messages if role != "system"] or [("user", "")]
    if not native:
        functions = "\n".join(map(_described, question.tools))
        earlier = "".join(f"{role.title()}: {text}\n" for role, text in chat[:-1])
        asked = f"Functions:\n{functions}\n\n{earlier}Request: {chat[-1][1]}"
        examples = [pair for example in EXAMPLES for pair in zip(("user", "assistant"), example, strict=True)]
        chat = [*examples, ("user", asked)]
    # No message holds a `reply`: after one, the compact format would show the request as a tool's result.
    messages = [Message("user" if role == "user" else "assistant", (text,)) for role, text in chat]
    tools = tuple(replace(tool, name=_api_name(tool)) for tool in question.tools) if native else ()
    return (Message("system", ("\n\n".join(system),)), *messages), tools


def calls_in(reply: Reply, question: Question, native: bool) -> tuple[Action, ...]:
    """A reply that was cut off makes no call. Where no function fits, one that it had begun still counts against it."""
    if reply.problem == CUT_OFF:
        return read_calls(reply.text or "", question.tools) if question.category.endswith("irrelevance") else ()
    if not native:
        return read_calls(reply.text or reply.thought, question.tools) or reply.actions
    names = {_api_name(tool): tool.name for tool in question.tools}
    return tuple(replace(action, name=names.get(action.name, action.name)) for action in reply.actions)


def read_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[Action, ...]:
    """After any reasoning: the leaderboard's Python syntax for the whole reply, or XML, JSON, compact or Python."""
    text = text.rpartition("</think>")[2][:MAX_REPLY]
    if calls := _python(text) or _xml(text, tools) or _json(text):
        return calls
    # In prose, only the name of an offered function marks a call: `> Note` is a quotation.
    names = {tool.name for tool in tools}
    by_line = tuple(call for line in text.splitlines()[:1000] for call in _python(line))
    found = (calls for calls in (_compact(text, tools), by_line) if any(call.name in names for call in calls))
    return next(found, ())


def _described(tool: ToolSpec) -> str:
    """All that the schema says. Shown as JSON, it is what a small model would copy."""
    lines = [f"{tool.name}: {tool.description}"]
    for name, schema in tool.parameters.get("properties", {}).items():
        rest = dict(schema)
        kind, said = rest.pop("type", "any"), rest.pop("description", "")
        if isinstance(items := rest.get("items"), dict) and items.keys() == {"type"}:
            kind = f"{kind} of {rest.pop('items')['type']}"
        required = ", required" * (name in tool.parameters.get("required", ()))
        more = "".join(f" {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in rest.items())
        lines.append(f"- {name} ({kind}{required}): {said}{more}")
    return "\n".join(lines)


def _api_name(tool: ToolSpec) -> str:
    """Hosted APIs allow no dot in a name."""
    return tool.name.replace(".", "_")


def _python(text: str) -> tuple[Action, ...]:
    """As on the leaderboard, an argument without a name is dropped."""
    text = text.strip("`\n ")
    try:
        listed = expression(f"[{text.removeprefix('[').removesuffix(']')}]")
        return tuple(map(python_call, listed.elts)) if isinstance(listed, ast.List) else ()
    except UNREADABLE:
        return ()


def _json(text: str) -> tuple[Action, ...]:
    """Objects with a name and arguments, wherever they stand: alone, in a list, in tags or in a code block."""
    calls, end, decoder = [], 0, json.JSONDecoder()
    for start in list(re.finditer(r'\{\s*"(?:name|arguments)"', text))[:MAX_STARTS]:
        if start.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(text, start.start())
            arguments = found.get("arguments", None if "description" in found else found.get("parameters"))
            if arguments is not None:
                calls.append(checked_call(found.get("name"), arguments))
        except UNREADABLE:
            continue
    return tuple(calls)


def _xml(text: str, tools: Sequence[ToolSpec]) -> tuple[Action, ...]:
    """Qwen3-Coder's calls. Their values are bare words, which take their type from the schema."""
    return tuple(
        _with_types(Action(name, {key: word.strip() for key, word in XML_ARGUMENT.findall(body)}), tools)
        for name, body in XML_CALL.findall(text)
    )


def _compact(text: str, tools: Sequence[ToolSpec]) -> tuple[Action, ...]:
    """The compact format has only words and plain numbers by position. Here a word may also be a list or an object."""
    calls = []
    for call in read_reply(text, tools).actions:
        if not re.search(rf"> ?{re.escape(call.name)}(\s+\{{|\()", text):  # JSON and Python have their own types
            words = {name: word for name, word in call.arguments.items() if word != ""}  # an empty place is skipped
            call = _with_types(Action(call.name, words), tools)
        calls.append(call)
    return tuple(calls)


def _with_types(call: Action, tools: Sequence[ToolSpec]) -> Action:
    schemas = argument_schemas(call.name, tools) or {}
    return Action(call.name, {name: _typed(word, schemas.get(name, {})) for name, word in call.arguments.items()})


def _typed(word: Any, schema: dict[str, Any]) -> Any:
    if not isinstance(word, str):
        return word
    if schema.get("type") == "string":  # the examples show quotes, so they are not part of the value
        return quoted[2] if (quoted := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", word)) else word
    for read in (json.loads, lambda text: python_value(expression(text))):
        try:
            return read(word)
        except UNREADABLE:
            continue
    return word
