"""The `mobile_use` format of GUI-Owl and MAI-UI: its prompt, its calls and their coordinates.

A reply is `<thinking>`, one or more `<tool_call>` and a `<conclusion>`. Thinking may also be in `<think>` tags or in an
`Action:` line, and a call may lack its tags. The action names, the coordinates and the resizing follow the public code
of X-PLUG/MobileAgent, Tongyi-MAI/MAI-UI and Tongyi-MAI/MobileWorld. The system prompt is agentlab's own, and so are
`element`, `clear` and the status `refused`. Under the `hybrid` interface, a call of any other name is an `api_call`.
In a browser and on a desktop the function is `computer_use`, whose actions are in the file of that name.
"""

import io
import json
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

from agentlab.episode import ACTING, Action, Context, Image, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner import computer_use
from agentlab.planner.chat import COMPACT_CHAT, Body, openai_part, text_messages
from agentlab.planner.formats import Completion, Prompt, function_schema, message_images, message_texts

FORMATS = ("mobile_use", "mobile_use_grid", "mobile_use_compact")
CALL_START = "<tool_call>"
MAX_CALLS = 32
NAME = "mobile_use"
PATCH = 28
GRID = 999
MIN_PIXELS, MAX_PIXELS = 4 * PATCH**2, 12_800 * PATCH**2  # GUI-Owl's
TOUCHES = ("click", "double_click", "long_press")
OTHERS = ("swipe", "type", "open", "key", "system_button", "wait", "ask_user", "answer", "terminate")
ALIASES = {
    "tap": "click",
    "double_tap": "double_click",
    "drag": "swipe",
    "open_app": "open",
    "interact": "ask_user",
}
BUTTONS = ("back", "home", "menu", "enter")
KEYS = {"4": "back", "3": "home", "82": "menu", "66": "enter"}  # Android's key codes

ACTIONS = {
    "click": "tap coordinate",
    "double_click": "tap coordinate twice",
    "long_press": "hold coordinate for time seconds",
    "swipe": "move a finger from coordinate to coordinate2, or in a direction",
    "type": "add text to the focused field; with clear, replace what it holds",
    "open": "start the app named in text",
    "system_button": "press button",
    "wait": "let time seconds pass",
    "ask_user": "put the question in text to the user",
    "answer": "give the user the text that they asked for, and stop",
    "terminate": "stop with a status",
}
NOT_AN_ACTORS = ("ask_user", "answer", "terminate")
STAND_ALONE = ("cli_command", "api_call")  # offered as functions of their own
REPLY = f"""Reply in three parts:
<thinking>
your reasoning
</thinking>
<tool_call>
{{"name": "{NAME}", "arguments": {{"action": ...}}}}
</tool_call>
<conclusion>
what you did, in one sentence; it is all that you will remember of this step
</conclusion>"""

_THINKING = re.compile(r"</?think(?:ing)?>")
_BOUNDARY = r"(?P<end></think(?:ing)?>)|(?P<conclusion><conclusion>)"
_TAGGED = re.compile(_BOUNDARY + r"|<tool_call>\s*(?:```(?:json)?\s*)?")
_BARE = re.compile(_BOUNDARY + r'|(?=\{\s*"(?:name|action)"\s*:)')
_TAG = re.compile("<(?=/?(?:think|thinking|tool_call|conclusion)>)")
_VIEW = re.compile(r"(.*)\n\[[^\n]*\](?:\n|\Z)", re.DOTALL)  # a text view starts with its package in brackets
_DECODER = json.JSONDecoder(strict=False)

Size = tuple[int, int]
Call = dict[str, Any]


class BadCall(ValueError):
    """Its message is written for the model."""


def smart_resize(size: Size, max_pixels: int = MAX_PIXELS) -> Size:
    """Qwen2.5-VL's rule: the nearest multiples of 28, scaled if need be to lie within the bounds on pixels."""
    width, height = (max(1, round(side / PATCH)) for side in size)
    if width * height * PATCH**2 > max_pixels:
        shrink = math.sqrt(size[0] * size[1] / max_pixels)
        width, height = (max(1, math.floor(side / shrink / PATCH)) for side in size)
    elif width * height * PATCH**2 < MIN_PIXELS:
        grow = math.sqrt(MIN_PIXELS / (size[0] * size[1]))
        width, height = (math.ceil(side * grow / PATCH) for side in size)
    return width * PATCH, height * PATCH


class Frame(NamedTuple):
    screen: Size  # in pixels
    model: Size  # the model's coordinates of the bottom right corner

    def read(self, name: str, value: Any) -> tuple[int, int]:
        """A box stands for its centre. One past the corner is let through, since some models count to 1000."""
        if not (isinstance(value, list) and len(value) in (2, 4) and all(type(v) in (int, float) for v in value)):
            raise BadCall(f"{name} must be [x, y]")
        if not all(0 <= v <= self.model[index % 2] + 1 for index, v in enumerate(value)):
            raise BadCall(f"{name} is outside the screen, which ends at [{self.model[0]}, {self.model[1]}]")
        centre = ((value[0] + value[-2]) / 2, (value[1] + value[-1]) / 2)
        x, y = (min(round(v * side / end), side - 1) for v, side, end in zip(centre, *self, strict=True))
        return x, y

    def write(self, x: int, y: int) -> list[int]:
        return [round(v * end / side) for v, side, end in zip((x, y), *self, strict=True)]


@dataclass(frozen=True)
class MobileUse:
    """The format of GUI-Owl and MAI-UI. It loads no torch, so a client for a served model can use it.

    Coordinates are pixels of the screenshot resized to multiples of 28, or with `grid` run from 0 to 999.

    `screen_text` shows the text view beside the screenshot, and offers element numbers in place of coordinates.
    """

    grid: bool = False
    screen_text: bool = False
    max_pixels: int = MAX_PIXELS
    call_start: ClassVar[str] = CALL_START
    images_first: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.max_pixels < MIN_PIXELS:
            raise InputError(f"max_pixels must be {MIN_PIXELS} or more, not {self.max_pixels}")

    @property
    def name(self) -> str:
        return FORMATS[self.grid]

    def prompt(self, context: Context) -> Prompt[Body]:
        """Where the model does not operate the screen, as a planner or a judge, it gets a chat with compact calls."""
        if not operates(context):
            return COMPACT_CHAT.prompt(context)

        def read(completion: Completion) -> Reply:
            """A server that parses calls has taken them out of the text."""
            calls = (json.dumps({"name": name, "arguments": given}) for name, given in completion.calls)
            text = completion.content + "".join(f"{CALL_START}{call}</tool_call>" for call in calls)
            return self.parse(text, self.size(context), context.tools)

        system, user = text_messages(self.chat(context), ())
        if self.images_first and isinstance(parts := user["content"], list):
            parts.append(parts.pop(0))
        return Prompt({"messages": [system, user]}, read, partial(self.written, context=context))

    def chat(self, context: Context) -> tuple[Message, Message]:
        """A system and a user message. Of each earlier turn there is only its conclusion and what came of it.

        The screenshots of the context are shown in their order, so the last is the current one.
        """
        numbers = self.screen_text or _screenshot(context) is None
        system = self.system(_text(context.messages[0]), context, numbers)
        steps = _history(context.messages[2:], partial(self.said, context=context))
        said = message_texts(context.messages[1])
        request = "".join(said[:-1] if context.role in ACTING else said[:1])  # without the screen
        text = "\n".join([f"Request: {request}", *(["Done so far:", *steps] if steps else [])])
        if numbers and context.screen is not None:
            text += f"\nThe screen:\n{context.screen.prompt}"
        images = (self._resized(image) for message in context.messages for image in message_images(message))
        return Message("system", (system,)), Message("user", (text, *images))

    def system(self, instructions: str, context: Context, numbers: bool) -> str:
        return system_prompt(instructions, self._frame(self.size(context)).model, numbers, context.tools)

    def said(self, reply: Reply, context: Context) -> str:
        """An earlier turn, in the history. One that no model wrote reads as if one had."""
        return conclusion_of(reply if reply.text else replace(reply, text=self.written(reply, context)))

    def written(self, reply: Reply, context: Context) -> str:
        """A model's own text is kept, if it is in this format."""
        size = self.size(context)
        if reply.text is not None and self.parse(reply.text, size, context.tools).actions == reply.actions:
            return reply.text
        return self.write(reply, size, computer=computer_use.is_computer([tool.name for tool in context.tools]))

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

    def write(self, reply: Reply, size: Size, screen: Any = None, conclusion: str = "", computer: bool = False) -> str:
        """What a model would write for the reply's actions. With the `Screen`, element numbers become coordinates."""
        calls = [call for action in reply.actions for call in write_calls(action, self._frame(size), screen, computer)]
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


def operates(context: Context) -> bool:
    """Whether the context asks for a move, and not for a plan or a judgement."""
    return bool(context.tools) and context.role in ("agent", *ACTING)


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


def _history(messages: Sequence[Message], said: Callable[[Reply], str]) -> list[str]:
    steps: list[str] = []
    for index, message in enumerate(messages):
        if message.reply is not None:
            steps.append(f"Step {len(steps) + 1}: {said(message.reply)}")
            continue
        result = _text(message)
        ends_turn = index + 1 == len(messages) or messages[index + 1].reply is not None
        if ends_turn and (view := _VIEW.match(result)):
            result = view[1]
        if steps and result != "ok":
            steps[-1] += f"\nResult: {result}"
    return steps


def _screenshot(context: Context) -> Image | None:
    return next(reversed(message_images(context.messages[-1])), None)


def _text(message: Message) -> str:
    return "".join(message_texts(message))


def tool_spec(corner: Size, numbers: bool, may_stop: bool = True, computer: bool = False) -> ToolSpec:
    actions = computer_use.ACTIONS if computer else ACTIONS
    offered = {name: text for name, text in actions.items() if may_stop or name not in NOT_AN_ACTORS}
    point = {"type": "array", "description": "[x, y]"}
    properties: dict[str, Any] = {
        "action": {
            "type": "string",
            "enum": list(offered),
            "description": " ".join(f"{name}: {meaning}." for name, meaning in offered.items()),
        },
        "coordinate": point,
        "coordinate2": point,
        "direction": {"type": "string", "enum": ["up", "down", "left", "right"]},
        "text": {"type": "string"},
        "clear": {"type": "boolean"},
        "time": {"type": "number"},
        "button": {"type": "string", "enum": [button.capitalize() for button in BUTTONS]},
        "status": {"type": "string", "enum": ["success", "failure", "refused"]},
    }
    if numbers:
        properties["element"] = {"type": "integer", "description": "an element's number, in place of coordinate"}
    if computer:
        properties = {k: v for k, v in properties.items() if k not in ("direction", "button")} | computer_use.ARGUMENTS
    name, what = (computer_use.NAME, "mouse and keyboard") if computer else (NAME, "phone's touchscreen")
    description = f"Operate the {what}, from [0, 0] at the top left to {list(corner)} at the bottom right."
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": ["action"]})


def system_prompt(instructions: str, corner: Size, numbers: bool, tools: Sequence[ToolSpec]) -> str:
    may_stop = not tools or any(tool.name == "terminate" for tool in tools)
    computer = computer_use.is_computer([tool.name for tool in tools])
    alone = (*STAND_ALONE, *(computer_use.STAND_ALONE if computer else ()))
    specs = [tool_spec(corner, numbers, may_stop, computer), *(tool for tool in tools if tool.name in alone)]
    listed = "\n".join(json.dumps(function_schema(spec), ensure_ascii=False) for spec in specs)
    return f"{instructions}\n\nYour functions:\n<tools>\n{listed}\n</tools>\n\n{REPLY.replace(NAME, specs[0].name)}"


def read_call(call: Any, frame: Frame, offered: Collection[str]) -> Action:
    """Values other than coordinates pass as they are, for the action to check."""
    if not isinstance(call, dict):
        raise BadCall("a tool call must be a JSON object")
    computer = computer_use.is_computer(offered)
    name, given = (
        call.get("name", computer_use.NAME if computer else NAME),
        call.get("arguments", call if "action" in call else {}),
    )
    if not isinstance(name, str) or not isinstance(given, dict):
        raise BadCall("a tool call needs a name, and its arguments as an object")
    if computer and name in offered:
        return Action(name, given)
    if (whole := name in (NAME, computer_use.NAME)) or ALIASES.get(name, name) in (*TOUCHES, *OTHERS):
        action = given.get("action", None if whole else name)
        if not isinstance(action, str):
            raise BadCall("missing action")
        action = action.strip().lower()
        own = computer_use.ALIASES.get(action, action)
        if name == computer_use.NAME and (read := computer_use.read(own, given, partial(_point, given, frame))):
            return read
        return _read_action("open" if own == "open" else ALIASES.get(action, action), given, frame, offered)
    if name not in offered and "api_call" in offered:  # as MAI-UI calls an MCP tool
        return Action("api_call", {"name": name, "arguments": given})
    return Action(name, given)


def _point(given: Mapping[str, Any], frame: Frame, axes: tuple[str, str], *names: str) -> dict[str, int]:
    name = next((name for name in names if given.get(name) is not None), None)
    return dict(zip(axes, frame.read(name, given[name]), strict=True)) if name else {}


def _read_action(action: str, given: Mapping[str, Any], frame: Frame, offered: Collection[str]) -> Action:
    def need(name: str) -> Any:
        if given.get(name) is None:
            raise BadCall(f"{action} needs {name}")
        return given[name]

    def optional(**names: str) -> dict[str, Any]:
        return {ours: given[theirs] for ours, theirs in names.items() if given.get(theirs) is not None}

    point = partial(_point, given, frame)
    if action in TOUCHES or action == "swipe":
        start = point(("x", "y"), "coordinate", "start_coordinate") or optional(element="element")
        if action == "swipe":
            end = point(("x2", "y2"), "coordinate2", "end_coordinate")
            if not (start and end) and (end or given.get("direction") is None):
                raise BadCall("swipe needs coordinate and coordinate2, or a direction")
            return Action("drag", start | (end or optional(direction="direction")))
        if not start:
            raise BadCall(f"{action} needs coordinate")
        return Action(action, start | (optional(seconds="time") if action == "long_press" else {}))
    match action:
        case "type":
            return Action("type", {"text": need("text"), **optional(element="element", clear="clear")})
        case "open":
            return Action("open", {"app": given.get("app_name") or need("text")})
        case "system_button":
            return Action("system_button", {"button": str(need("button")).lower()})
        case "key":
            return _read_key(str(need("text")), offered)
        case "wait":
            return Action("wait", optional(seconds="time"))
        case "ask_user":
            return Action("ask_user", {"question": need("text")})
        case "answer":
            return Action("terminate", {"status": "success", "answer": need("text")})
        case "terminate":
            status = str(given.get("status") or "success").lower()
            return Action("terminate", {"status": "failure" if status in ("fail", "failed") else status})
    raise BadCall(f"no action named {action[:40]}")


def _read_key(text: str, offered: Collection[str]) -> Action:
    key = text.strip().lower().removeprefix("keycode_")
    if KEYS.get(key, key) in BUTTONS:
        return Action("system_button", {"button": KEYS.get(key, key)})
    if key == "clear":
        return Action("type", {"text": "", "clear": True})
    if "cli_command" in offered and re.fullmatch("[a-z0-9_]{1,40}", key):
        return Action(
            "cli_command", {"command": f"input keyevent {key if key.isdigit() else f'KEYCODE_{key.upper()}'}"}
        )
    raise BadCall(f"the keys are {', '.join(BUTTONS)} and clear")


def write_calls(action: Action, frame: Frame, screen: Any = None, computer: bool = False) -> list[Call]:
    """With the `Screen`, an element's number becomes its point, and typing into an element a click and a `type`."""
    given = {name: value for name, value in action.arguments.items() if value is not None}

    def call(name: str, **arguments: Any) -> Call:
        present = {key: value for key, value in arguments.items() if value is not None}
        return {"name": computer_use.NAME if computer else NAME, "arguments": {"action": name, **present}}

    start: dict[str, Any] = {}
    if "x" in given and "y" in given:
        start = {"coordinate": frame.write(given["x"], given["y"])}
    elif "element" in given and screen is None:
        start = {"element": given["element"]}
    elif "element" in given:
        if (element := screen.numbered(given["element"])) is None:
            raise InputError(f"{action}: the screen has no such element")
        start = {"coordinate": frame.write(*element.point)}
    end = frame.write(given["x2"], given["y2"]) if "x2" in given and "y2" in given else None
    if "onto" in given and screen and (onto := screen.numbered(given["onto"])):
        end = frame.write(*onto.point)
    if computer and (own := computer_use.write(action.name, given, start, end)):
        return [call(own.pop("action"), **own)]
    match action.name:
        case "click" | "double_click" | "long_press":
            return [call(action.name, **start, time=given.get("seconds"))]
        case "drag":
            return [call("swipe", **start, coordinate2=end, direction=given.get("direction"))]
        case "type":
            typed = call("type", text=given.get("text"), element=start.get("element"), clear=given.get("clear") or None)
            return [call("click", **start), typed] if "coordinate" in start else [typed]
        case "open" | "ask_user":
            return [call(action.name, text=given.get("app", given.get("question")))]
        case "system_button":
            return [call("system_button", button=str(given.get("button", "")).capitalize())]
        case "wait":
            return [call("wait", time=given.get("seconds"))]
        case "terminate" if given.get("answer") and given.get("status", "success") == "success":
            return [call("answer", text=given["answer"])]
        case "terminate":
            return [call("terminate", status=given.get("status", "success"))]
    return [{"name": action.name, "arguments": action.arguments}]
