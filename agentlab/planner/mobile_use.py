"""The `mobile_use` format of GUI-Owl and MAI-UI: from a context to a chat, and between text and a reply."""

import base64
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from agentlab.episode import ACTING, Context, Image, Message, Reply, ToolSpec
from agentlab.errors import InputError, unknown
from agentlab.planner.mobile_use_calls import (
    GRID,
    MAX_PIXELS,
    MIN_PIXELS,
    BadCall,
    Frame,
    Size,
    read_call,
    smart_resize,
    write_calls,
)
from agentlab.planner.mobile_use_prompt import system_prompt

FORMATS = ("mobile_use", "mobile_use_grid")
CALL_START = "<tool_call>"
MAX_CALLS = 32

_THINKING = re.compile(r"</?think(?:ing)?>")
_BOUNDARY = r"(?P<end></think(?:ing)?>)|(?P<conclusion><conclusion>)"
_TAGGED = re.compile(_BOUNDARY + r"|<tool_call>\s*(?:```(?:json)?\s*)?")
_BARE = re.compile(_BOUNDARY + r'|(?=\{\s*"(?:name|action)"\s*:)')
_TAG = re.compile("<(?=/?(?:think|thinking|tool_call|conclusion)>)")
_VIEW = re.compile(r"(.*)\n\[[^\n]*\](?:\n|\Z)", re.DOTALL)  # a text view starts with its package in brackets
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class MobileUse:
    """Coordinates are pixels of the screenshot resized to multiples of 28, or with `grid` run from 0 to 999.

    `screen_text` shows the text view beside the screenshot, and offers element numbers in place of coordinates.
    """

    grid: bool = False
    screen_text: bool = False
    max_pixels: int = MAX_PIXELS

    @classmethod
    def named(cls, name: str, **options: Any) -> Self:
        if name not in FORMATS:
            raise unknown("call format for screenshots", name, FORMATS)
        return cls(grid=name == "mobile_use_grid", **options)

    def __post_init__(self) -> None:
        if self.max_pixels < MIN_PIXELS:
            raise InputError(f"max_pixels must be {MIN_PIXELS} or more, not {self.max_pixels}")

    @property
    def name(self) -> str:
        return FORMATS[self.grid]

    def chat(self, context: Context) -> tuple[Message, Message]:
        """A system and a user message. Of each earlier turn there is only its conclusion and what came of it."""
        size, image = self.size(context), _screenshot(context)
        numbers = self.screen_text or image is None
        system = system_prompt(_text(context.messages[0]), self._frame(size).model, numbers, context.tools)
        steps = _history(context.messages[2:])
        said = [part for part in context.messages[1].parts if isinstance(part, str)]
        request = "".join(said[:-1] if context.role in ACTING else said[:1])  # without the screen
        text = "\n".join([f"Request: {request}", *(["Done so far:", *steps] if steps else [])])
        if numbers and context.screen is not None:
            text += f"\nThe screen:\n{context.screen.prompt}"
        parts = (text,) if image is None else (text, self._resized(image))
        return Message("system", (system,)), Message("user", parts)

    def openai_messages(self, context: Context) -> list[dict[str, Any]]:
        """The chat as the `messages` of an OpenAI-compatible request."""
        return [
            {"role": message.role, "content": [openai_part(part) for part in message.parts]}
            for message in self.chat(context)
        ]

    def size(self, context: Context) -> Size:
        """The screen's, in pixels, for `parse` and `write`."""
        if image := _screenshot(context):
            return image.width, image.height
        if context.screen is None:
            raise InputError(f'{self.name} needs a screen: use Harness.for_screens(screenshots="plain")')
        return context.screen.size

    def parse(self, text: str, size: Size, tools: Sequence[ToolSpec] = ()) -> Reply:
        """Several calls are a batch. If one of them cannot be read, none is run."""
        thought, calls, _ = _split(text)
        try:
            if len(calls) > MAX_CALLS:
                raise BadCall(f"more than {MAX_CALLS} calls")
            offered = [tool.name for tool in tools]
            actions = tuple(read_call(_checked(call), self._frame(size), offered) for call in calls)
        except BadCall as error:
            return Reply(thought=thought, text=text, problem=str(error))
        return Reply(actions, thought, text, "" if actions else f"no call; write one in {CALL_START} tags")

    def write(self, reply: Reply, size: Size, screen: Any = None, conclusion: str = "") -> str:
        """What a model would write for the reply's actions. With the `Screen`, element numbers become coordinates."""
        calls = [call for action in reply.actions for call in write_calls(action, self._frame(size), screen)]
        parts = [("thinking", _TAG.sub("&lt;", reply.thought))]
        parts += [("tool_call", json.dumps(call, ensure_ascii=False)) for call in calls]
        parts += [("conclusion", _TAG.sub("&lt;", conclusion or _in_words(calls)))]
        return "\n".join(f"<{tag}>\n{body}\n</{tag}>" for tag, body in parts)

    def _frame(self, size: Size) -> Frame:
        if min(size) < 1:
            raise InputError(f"a screen of {size[0]} by {size[1]} pixels has no coordinates")
        return Frame(size, (GRID, GRID) if self.grid else smart_resize(size, self.max_pixels))

    def _resized(self, image: Image) -> Image:
        size = smart_resize((image.width, image.height), self.max_pixels)
        if size == (image.width, image.height) or (self.grid and image.width * image.height <= self.max_pixels):
            return image
        import PIL.Image

        PIL.Image.open(io.BytesIO(image.png)).resize(size).save(png := io.BytesIO(), "PNG", compress_level=1)
        return Image(png.getvalue(), *size)


def _split(text: str) -> tuple[str, list[Any], str]:
    """What comes before the calls, the calls (a `BadCall` for each that is not JSON), and what follows them.

    A call within the thinking or the conclusion is only text, and so is a tag within a JSON string.
    """
    text = re.sub(r"\\(.)", lambda escape: "'" if escape[1] == "'" else escape[0], text)  # MAI-UI is told to write \'
    pattern = _TAGGED if CALL_START in text else _BARE
    calls: list[Any] = []
    first, last, position, concluded = len(text), len(text), 0, False
    while len(calls) <= MAX_CALLS and (found := pattern.search(text, position)):
        position = max(found.end(), found.start() + 1)
        if found["end"]:
            calls, first, last, concluded = [], len(text), len(text), False
        elif found["conclusion"]:
            concluded = bool(calls)
        elif not concluded:
            try:
                call, position = _DECODER.raw_decode(text, found.end())
            except (ValueError, RecursionError):
                call = BadCall("the tool call is not valid JSON")
            calls.append(call)
            first, last = min(first, found.start()), position
    return _THINKING.sub("", text[:first]).strip(), calls, text[last:]


def _checked(call: Any) -> Any:
    """A call that can be stored: it has no NaN and no half of a character. Its arguments may come as JSON text."""
    if isinstance(call, BadCall):
        raise call
    with suppress(ValueError, RecursionError):
        if isinstance(call, dict) and isinstance(call.get("arguments"), str):
            call = {**call, "arguments": _DECODER.decode(call["arguments"])}
        json.dumps(call, allow_nan=False, ensure_ascii=False).encode()
        return call
    raise BadCall("the tool call is not valid JSON")


def conclusion_of(reply: Reply) -> str:
    """Its `<conclusion>`, or else its "Action:" line, or else its calls, as MAI-UI writes neither."""
    if not reply.actions:
        return "no valid call"
    before, calls, after = _split(reply.text or "")
    said = re.findall(r"<conclusion>(.*?)(?:</conclusion>|\Z)", after, re.DOTALL)
    said = said or re.findall(r"^Action:(.*)", before, re.MULTILINE)
    if said and said[-1].strip():
        return " ".join(said[-1].split())
    return _in_words(calls) if calls else "; ".join(map(str, reply.actions))


def _in_words(calls: Sequence[Any]) -> str:
    def words(call: Any) -> str:
        given = call.get("arguments", call) if isinstance(call, dict) else None
        if not isinstance(given, dict):
            return str(given)
        values = (json.dumps(value, ensure_ascii=False) for name, value in given.items() if name != "action")
        return " ".join([str(given.get("action", call.get("name"))), *values])

    return "; ".join(map(words, calls))


def _history(messages: Sequence[Message]) -> list[str]:
    steps: list[str] = []
    for index, message in enumerate(messages):
        if message.reply is not None:
            steps.append(f"Step {len(steps) + 1}: {conclusion_of(message.reply)}")
            continue
        result = _text(message)
        ends_turn = index + 1 == len(messages) or messages[index + 1].reply is not None
        if ends_turn and (view := _VIEW.match(result)):
            result = view[1]
        if steps and result != "ok":
            steps[-1] += f"\nResult: {result}"
    return steps


def _screenshot(context: Context) -> Image | None:
    return next((part for part in context.messages[-1].parts if isinstance(part, Image)), None)


def _text(message: Message) -> str:
    return "".join(part for part in message.parts if isinstance(part, str))


def openai_part(part: object) -> dict[str, Any]:
    if isinstance(part, Image):
        return {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{base64.b64encode(part.png).decode()}"},
        }
    return {"type": "text", "text": part}
