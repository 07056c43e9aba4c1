"""A context as a chat in OpenAI's shape, with native tool calls or with compact calls in its text."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from agentlab.episode import Context, Image, Message, Reply, ToolSpec
from agentlab.errors import unknown
from agentlab.planner.compact import read_reply, with_guide, write_reply
from agentlab.planner.formats import (
    UNREADABLE,
    Completion,
    Prompt,
    as_prose,
    call_ids,
    checked_call,
    function_schema,
    message_images,
    message_texts,
)

CHAT_FORMATS = ("native", "compact")
NOTHING = "(nothing)"  # some servers refuse a message without content
NOT_RUN = "not run, as an earlier call failed"
MAX_NAME = 64
MAX_CALLS = 128
_CONTROL = re.compile(r"<(?=\|[\w-]+\|>)")

Body = dict[str, Any]  # the `messages` of a request, and perhaps its `tools`


@dataclass(frozen=True)
class Chat:
    """A `Format` named `native` or `compact`. A context without tools is plain conversation in either."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in CHAT_FORMATS:
            raise unknown("call format", self.name, CHAT_FORMATS)

    def prompt(self, context: Context) -> Prompt[Body]:
        messages, tools = context.messages, context.tools
        read, write = partial(self._read, tools), partial(write_reply, tools=tools)
        if not tools or self.name == "compact":
            return Prompt({"messages": text_messages(messages, tools)}, read, write)
        names = _wire_names(tools)
        caption = "The images in these results:" if context.screen is None else "The screen now:"
        schemas = [_function(tool, names[tool.name]) for tool in tools]
        return Prompt({"messages": _native_messages(messages, names, caption), "tools": schemas}, read, write)

    def _read(self, tools: Sequence[ToolSpec], completion: Completion) -> Reply:
        """What cannot be run is kept as text, so that no broken call goes back to the server as a call."""
        text, calls = completion.text, completion.calls
        if not text.strip():
            return Reply(text=text, problem="only reasoning, and no reply" if completion.reasoning else "")
        if not tools:
            return Reply(text=text)
        if self.name == "compact" and not calls:
            return read_reply(text, tools)
        if len(calls) > MAX_CALLS:
            return Reply(text=text, problem=f"more than {MAX_CALLS} calls")
        names = {wire: name for name, wire in _wire_names(tools).items()}
        try:
            actions = tuple(checked_call(names.get(name, name) or None, given) for name, given in calls)
        except UNREADABLE:
            return Reply(text=text, problem="a tool call needs a name, and arguments that are a JSON object")
        content = completion.content.strip()
        return Reply(actions, content) if actions else Reply((), content, text, prose=as_prose(content, tools))


COMPACT_CHAT = Chat("compact")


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
    return function_schema(replace(tool, name=name, parameters=parameters))


def _native_messages(messages: Sequence[Message], names: dict[str, str], caption: str) -> list[dict[str, Any]]:
    """Each call needs a result, and a result can hold no image. So a turn's images follow it, under the `caption`."""
    chat: list[dict[str, Any]] = []
    ids = call_ids()
    waiting: list[str] = []
    images: list[Image] = []

    def close_turn() -> None:
        chat.extend({"role": "tool", "tool_call_id": call, "content": NOT_RUN} for call in waiting)
        chat.extend([_message("user", caption, images)] if images else [])
        waiting.clear()
        images.clear()

    for message in messages:
        if message.role == "tool" and waiting:
            chat.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": _text(message) or NOTHING})
            images += message_images(message)
            continue
        close_turn()
        if (reply := message.reply) is None:
            chat.append(_message(message.role, _text(message), message_images(message)))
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


def text_messages(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    """The results of a batch are one message, since some templates need user and assistant to take turns."""
    if tools and (not messages or messages[0].role != "system"):
        messages = [Message("system"), *messages]
    said: list[tuple[str, str, list[Image]]] = []
    for message in messages:
        text, images = write_reply(message.reply, tools) if message.reply else _text(message), message_images(message)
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
    return _CONTROL.sub("<\u200b", "".join(message_texts(message)))


def openai_part(part: object) -> dict[str, Any]:
    if isinstance(part, Image):
        url = f"data:image/png;base64,{base64.b64encode(part.png).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text", "text": part}
