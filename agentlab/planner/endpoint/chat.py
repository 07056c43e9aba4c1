"""From a context to a chat request, and from the answer to a reply, with native tool calls or in compact text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic_core import from_json

from agentlab.episode import Action, Context, Image, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner.compact import read_reply, with_guide, write_reply
from agentlab.planner.endpoint.answers import Answer
from agentlab.planner.mobile_use import openai_part

NOTHING = "(nothing)"  # some servers refuse a message without content
NOT_RUN = "not run, as an earlier call failed"
MAX_NAME = 64
MAX_CALLS = 128
_CONTROL = re.compile(r"<(?=\|[\w-]+\|>)")


@dataclass(frozen=True)
class Chat:
    """`native` or `compact`. A context without tools is plain conversation in either."""

    name: str

    def request(self, context: Context) -> dict[str, Any]:
        tools = context.tools
        if not tools or self.name == "compact":
            return {"messages": _text_messages(context.messages, tools)}
        names = _wire_names(tools)
        schemas = [{"type": "function", "function": _function(tool, names[tool.name])} for tool in tools]
        return {"messages": _native_messages(context.messages, names), "tools": schemas}

    def reply(self, answer: Answer, context: Context) -> Reply:
        """What cannot be run is kept as text, so that no broken call goes back to the server as a call."""
        written = "\n".join(filter(None, [answer.content, *(f"{name} {given}" for name, given in answer.calls)]))
        if answer.problem:
            return Reply(text=written, problem=answer.problem)
        if not written.strip():
            return Reply(text=written, problem="only reasoning, and no reply" if answer.reasoning else "")
        if not context.tools:
            return Reply(text=written)
        if self.name == "compact" and not answer.calls:
            return read_reply(written, context.tools)
        if len(answer.calls) > MAX_CALLS:
            return Reply(text=written, problem=f"more than {MAX_CALLS} calls")
        names = {wire: name for name, wire in _wire_names(context.tools).items()}
        try:
            actions = tuple(_action(names.get(name, name), given) for name, given in answer.calls)
        except ValueError:
            return Reply(text=written, problem="a tool call needs a name, and arguments that are a JSON object")
        return Reply(actions, answer.content.strip(), None if actions else written)


def _action(name: str, given: str) -> Action:
    arguments = from_json(given.strip() or "{}")
    json.dumps(arguments, allow_nan=False)
    if not name or not isinstance(arguments, dict | None):
        raise ValueError(given)
    return Action(name, arguments or {})


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_NAME] or "_"


def _wire_names(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """Hosted APIs allow few characters in a name. A name that they allow is kept, and no two become one."""
    names = {tool.name: tool.name for tool in tools if _legal(tool.name) == tool.name}
    for name in (tool.name for tool in tools if tool.name not in names):
        tries = (f"{_legal(name)[: MAX_NAME - 8]}_{n}" if n > 1 else _legal(name) for n in count(1))
        names[name] = next(wire for wire in tries if wire not in names.values())
    return names


def _function(tool: ToolSpec, name: str) -> dict[str, Any]:
    parameters = dict(tool.parameters)
    parameters.setdefault("type", "object")
    parameters.setdefault("properties", {})
    return {"name": name, "description": tool.description, "parameters": parameters}


def _native_messages(messages: Sequence[Message], names: dict[str, str]) -> list[dict[str, Any]]:
    """Each call needs a result, and a result can hold no image. Ids are counted, so that a request repeats exactly."""
    chat: list[dict[str, Any]] = []
    ids = (f"call{number:05}" for number in count())  # Mistral wants nine letters or digits
    waiting: list[str] = []
    images: list[Image] = []

    def close_turn() -> None:
        chat.extend({"role": "tool", "tool_call_id": call, "content": NOT_RUN} for call in waiting)
        chat.extend([_message("user", "The screen now:", images)] if images else [])
        waiting.clear()
        images.clear()

    for message in messages:
        if message.role == "tool" and waiting:
            chat.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": _text(message) or NOTHING})
            images += _images(message)
            continue
        close_turn()
        if (reply := message.reply) is None:
            chat.append(_message(message.role, _text(message), _images(message)))
        elif not reply.actions:
            chat.append(_message("assistant", reply.text or reply.thought))
        else:
            calls = [_call(next(ids), names.get(a.name) or _legal(a.name), a.arguments) for a in reply.actions]
            chat.append({"role": "assistant", "content": reply.thought or None, "tool_calls": calls})
            waiting += [call["id"] for call in calls]
    close_turn()
    return chat


def _call(identity: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": identity, "type": "function", "function": function}


def _text_messages(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    """The results of a batch are one message, since some templates need user and assistant to take turns."""
    if tools and (not messages or messages[0].role != "system"):
        messages = [Message("system"), *messages]
    said: list[tuple[str, str, list[Image]]] = []
    for message in messages:
        text, images = write_reply(message.reply, tools) if message.reply else _text(message), _images(message)
        if message.role == "tool" and said and said[-1][0] == "tool":
            _, earlier, shown = said.pop()
            text, images = f"{earlier}\n {text}", shown + images  # as the compact transcript sets them apart
        said.append((message.role, text if said else with_guide(text, tools), images))
    return [_message(*parts) for parts in said]


def _message(role: str, text: str, images: Sequence[Image] = ()) -> dict[str, Any]:
    text = text if text.strip() else NOTHING
    content = [openai_part(part) for part in (text, *images)] if images else text
    return {"role": "user" if role == "tool" else role, "content": content}


def _text(message: Message) -> str:
    """A zero-width space breaks up what looks like a control token, so that a note or a goal cannot end a turn."""
    if not all(isinstance(part, str | Image) for part in message.parts):
        raise InputError("an endpoint takes text and images only")
    return _CONTROL.sub("<\u200b", "".join(part for part in message.parts if isinstance(part, str)))


def _images(message: Message) -> list[Image]:
    return [part for part in message.parts if isinstance(part, Image)]


def plain_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return _text_messages(messages, ())
