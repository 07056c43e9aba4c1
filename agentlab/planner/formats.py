"""The prompt interface: from a context to what a model is given, and from what it wrote to a reply.

Every format is a `Format`, and a policy is the same three steps around any of them: `format.prompt(context)`, run the
model on `prompt.given`, and `prompt.reply(completion)`.

| Format | The model is given | It runs |
|---|---|---|
| `CompactFormat`, `NativeFormat` | Text for one tokenizer | In this process, where it can be trained |
| `Chat`, `MobileUse`, `Taps` | The messages of a chat, with images | At an endpoint, or within `VisionFormat` |
| `VisionFormat` | Such a chat as text for one processor | In this process, where it can be trained |

A checkpoint names its format in `agentlab.json`, which holds `format_version` (2), `call_format`, `list_tools` and,
with continuous memory, `memory_vectors`. The compact list of version 1 had neither types nor descriptions, so such a
checkpoint reads as `list_tools="names"`. Nothing here loads torch, and nothing that a model wrote is ever run.
"""

import ast
import json
import operator
import random
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, NonNegativeInt
from pydantic_core import from_json

from agentlab.episode import Action, Context, Cost, Image, Message, Recalled, Reply, Tokens, ToolSpec
from agentlab.errors import InputError
from agentlab.files import write_text

# Why a reply is not run. The words are the same wherever the model runs.
CUT_OFF = "reply too long"
CONTEXT_FULL = "the model's context is full"
UNREADABLE_CALL = "the tool call cannot be read"

CALL_MARKUP = r"""</?(?:tool|function|invoke|think)|<\||\[TOOL_|["'](?:name|arguments|parameters)["']\s*:"""
FIRST_VECTOR = 2**62  # ids from here on stand for vectors: those of an image, or of continuous memory
FENCE = "\ue000"  # a private-use character, around text that is to be compressed
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
UNREADABLE = (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError)

SETTINGS = "agentlab.json"
FORMAT_VERSION = 2
MAX_SETTINGS_BYTES = 1 << 20

Listing = bool | Literal["names"]
Given = TypeVar("Given", covariant=True)


class Completion(BaseModel):
    """What a model wrote, before it is read. An endpoint's cache stores these fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    content: str = ""
    reasoning: str = ""  # that a server gave apart from the content
    calls: tuple[tuple[str, str], ...] = ()  # that a server parsed: each name, and its arguments as they were written
    problem: str = ""  # why it cannot be run, whatever it holds
    input_tokens: NonNegativeInt | None = None  # None where no server counted them
    output_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.content, *(f"{name} {given}" for name, given in self.calls)]))


@dataclass(frozen=True)
class Prompt(Generic[Given]):
    """One context as a model is given it, the way to read what it writes next, and the way to write that for it."""

    given: Given
    read: Callable[[Completion], Reply]
    write: Callable[[Reply], str]

    def reply(self, completion: Completion) -> Reply:
        """One with a problem stays text. If it was cut off, its arguments may be too."""
        return Reply(text=completion.text, problem=completion.problem) if completion.problem else self.read(completion)


class Format(Protocol[Given]):
    @property
    def name(self) -> str: ...

    def prompt(self, context: Context) -> Prompt[Given]: ...


class CallFormat(ABC):
    """A `Format` that is text for one tokenizer. It can also write a reply, which is what training needs.

    `stops` are the ids with which the tokenizer's model ends a turn.
    """

    name: str
    call_start: str  # output before this text counts as reasoning
    sees = False  # whether it shows images
    points = False  # whether it shows no element numbers, so that a touch needs coordinates
    compress: Callable[[Sequence[int]], list[int]] | None = None  # continuous memory, from ids to its own

    def __init__(self, tokenizer: Any, list_tools: Listing = True, stops: Iterable[int] = ()) -> None:
        if tokenizer.eos_token is None:
            raise InputError(f"{tokenizer.name_or_path}: the tokenizer has no end-of-sequence token")
        self.tokenizer, self.list_tools = tokenizer, list_tools
        self.end: str = tokenizer.eos_token  # closes a model's turn
        self.stop_ids = declared_stops(tokenizer).union(stops)
        self._controls = control_tokens(tokenizer)

    def prompt(self, context: Context) -> Prompt[str]:
        text = self.render(context.messages, context.tools)
        return Prompt(
            text,
            lambda completion: self.parse(completion.content, text, context.tools),
            lambda reply: self.write(reply, context.messages, context.tools),
        )

    @abstractmethod
    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """The context, up to where the model starts to write."""

    @abstractmethod
    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """What a model would write to give this reply in this context, with the end of its turn."""

    @abstractmethod
    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        """Read a whole turn, given without its end. Text that holds no call gives a reply without actions."""

    def in_history(self, output: Sequence[int]) -> str:
        """The text that a later context must hold for these ids to stay."""
        return self.decode(output)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def encode_context(self, text: str) -> list[int]:
        if not self.compress or text.count(FENCE) != 2:
            return self.encode(text)
        before, recalled, after = map(self.encode, text.split(FENCE))
        return [*before, *self.compress(recalled), *after]

    def decode(self, ids: Sequence[int]) -> str:
        """Vectors have no text."""
        return self.tokenizer.decode([i for i in ids if i < FIRST_VECTOR], clean_up_tokenization_spaces=False)

    def text_of(self, message: Message) -> str:
        """Images are left out, as the model reads text only."""
        parts = message_texts(message)
        text = "".join(parts)
        if self.compress:
            recalled = "".join(part for part in parts if isinstance(part, Recalled)).replace(FENCE, "")
            rest = "".join(part for part in parts if not isinstance(part, Recalled)).replace(FENCE, "")
            text = f"{FENCE}{recalled}{FENCE}{rest}" if recalled else rest
        return broken_up(text, self._controls)


class Transcript:
    """One episode's ids. Earlier turns are never tokenised again unless the format has rewritten them."""

    def __init__(self, call_format: CallFormat) -> None:
        self.format = call_format
        self.ids: list[int] = []
        self._text = ""
        self._added: tuple[int, ...] = ()  # what the open turn's context adds to the ids
        self._continues = False

    def open(self, context: Context) -> list[int]:
        """Begin a turn, and return the ids of its whole context."""
        self._prompt = self.format.prompt(context)
        text = self._prompt.given
        self._continues = bool(self._text) and text.startswith(self._text)
        self._added = tuple(self.format.encode_context(text[len(self._text) :] if self._continues else text))
        self.ids = [*self.ids, *self._added] if self._continues else list(self._added)
        self._text = text
        return self.ids

    def read(self, output: Sequence[int], logprobs: Sequence[float] = (), version: int = 0) -> Reply:
        """End the turn with sampled ids."""
        if output[-1] in self.format.stop_ids:
            completion = Completion(content=self.format.decode(output[:-1]))
        else:
            completion = Completion(content=self.format.decode(output), problem=CUT_OFF)
        return self.close(self._prompt.reply(completion), output, logprobs, version)

    def write(self, reply: Reply) -> Reply:
        """End the turn with the ids that a model would have written for this reply."""
        return self.close(reply, self.format.encode(self._prompt.write(reply)))

    def close(self, reply: Reply, output: Sequence[int], logprobs: Sequence[float] = (), version: int = 0) -> Reply:
        """End the turn, and return its reply with its tokens and cost."""
        text = self.format.decode(output)
        before_call, found, _ = text.partition(self.format.call_start)
        if not reply.actions:
            reasoning = len(output)
        else:
            reasoning = len(self.format.encode(before_call.rstrip() if found else reply.thought))
        cost = Cost(len(self.ids), len(output), min(reasoning, len(output)))
        self.ids, self._text = [*self.ids, *output], self._text + self.format.in_history(output)
        tokens = Tokens(self._added, tuple(output), self._continues, tuple(logprobs), version)
        return replace(reply, tokens=tokens, cost=cost)


def message_texts(message: Message) -> list[str]:
    if other := [part for part in message.parts if not isinstance(part, str | Image)]:
        raise InputError(f"a model takes text only, or text and images, but a message holds {type(other[0]).__name__}")
    return [part for part in message.parts if isinstance(part, str)]


def message_images(message: Message) -> list[Image]:
    return [part for part in message.parts if isinstance(part, Image)]


def declared_stops(tokenizer: Any, model: Any = None) -> frozenset[int]:
    """A tokenizer names one end token. Gemma, Llama and others list those that end a turn only with the model."""
    listed = None if model is None else model.generation_config.eos_token_id
    return frozenset({tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None})


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def control_tokens(tokenizer: Any) -> re.Pattern[str]:
    return any_of(token for token in tokenizer.get_added_vocab() if len(token.strip()) > 2)


def broken_up(text: str, tokens: re.Pattern[str]) -> str:
    """A zero-width space breaks up each token, so that a note, a goal or a screen cannot end a turn."""
    return tokens.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)


def checked_call(name: Any, arguments: Any) -> Action:
    """A call that can be stored: it has no NaN and no half of a character. Some models give arguments as JSON text."""
    if isinstance(arguments, str):
        arguments = from_json(arguments.strip() or "{}")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ValueError("a call needs a name and an object of arguments")
    return Action(*json.loads(json.dumps([name, arguments or {}], allow_nan=False, ensure_ascii=False).encode()))


def as_prose(content: str, tools: Sequence[ToolSpec]) -> str:
    """What a reply without a call says to the user. Nothing if it tried to write a call, or had no tools to call."""
    names = "|".join(re.escape(tool.name) for tool in tools)
    attempt = rf"{CALL_MARKUP}|\b(?:{names})(?:\(|\s*\{{)|(?:^|\s)> ?(?:{names})\b|^\W*(?=\w+_)(?:{names})\b"
    return content.strip() if tools and not re.search(attempt, content) else ""


def argument_schemas(name: str, tools: Sequence[ToolSpec]) -> dict[str, Any] | None:
    return next((tool.parameters.get("properties", {}) for tool in tools if tool.name == name), None)


def expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # of odd escapes in a model's text
        return ast.parse(text, mode="eval").body


def python_call(node: ast.expr, names: Iterable[str] = ()) -> Action:
    """Arguments by position take `names`, and are dropped where those run out."""
    if not isinstance(node, ast.Call):
        raise ValueError("not a call")
    given = [*zip(names, node.args, strict=False), *((str(word.arg), word.value) for word in node.keywords)]
    return Action(ast.unparse(node.func), {name: python_value(value) for name, value in given})


def python_value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.List(elts=items):
            return [python_value(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(python_value(item) for item in items)
        case ast.Dict(keys=keys, values=values):
            return {python_value(key): python_value(value) for key, value in zip(keys, values, strict=True)}
        case ast.UnaryOp(op=op, operand=operand):
            return _arithmetic(op, python_value(operand))
        case ast.BinOp(op=op, left=left, right=right):
            return _arithmetic(op, python_value(left), python_value(right))
        case ast.Name() | ast.Call() | ast.Subscript() | ast.Constant():
            return ast.unparse(node)
    raise ValueError("not a value")


def _arithmetic(op: ast.AST, *numbers: Any) -> int | float:
    if type(op) not in OPERATORS or not all(isinstance(number, int | float) for number in numbers):
        raise ValueError("not arithmetic")
    float(OPERATORS[type(op)](*map(float, numbers)))  # overflows at once where whole numbers would grow for ever
    return OPERATORS[type(op)](*numbers)


def function_schema(tool: ToolSpec) -> dict[str, Any]:
    return {"type": "function", "function": vars(tool)}


def call_ids() -> Iterator[str]:
    """They are counted, so that a prompt repeats exactly. Mistral wants nine letters or digits."""
    return (f"call{number:05}" for number in count())


def turn_rng(context: Context) -> random.Random:
    """It differs for each rollout and turn, and does not depend on the batch."""
    return random.Random(f"{context.seed}/{len(context.messages)}")


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    write_text(folder / SETTINGS, json.dumps({"format_version": FORMAT_VERSION, **settings}, indent=2) + "\n")


def read_settings(name: str) -> dict[str, Any]:
    """Empty for a model that agentlab did not save."""
    path = Path(name, SETTINGS)
    if not path.is_file():
        return {}
    settings = read_object(path)
    if (version := settings.get("format_version")) not in (1, FORMAT_VERSION):
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads versions 1 and {FORMAT_VERSION}")
    listing = settings.get("list_tools")
    if not isinstance(settings.get("call_format"), str) or not (isinstance(listing, bool) or listing == "names"):
        raise InputError(f"{path}: needs call_format (text) and list_tools (true or false)")
    if type(settings.get("memory_vectors", 0)) is not int:
        raise InputError(f"{path}: memory_vectors must be a whole number")
    return (
        settings | {"list_tools": "names"}
        if (version, settings["call_format"], listing) == (1, "compact", True)
        else settings
    )


def read_object(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MiB")
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{path}: not a JSON object")
    return value
