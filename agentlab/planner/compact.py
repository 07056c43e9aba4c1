"""The compact call format, for small models: `Some reasoning. > send_message 5551 | on my way`.

Only the instructions and the goal pass through the chat template. The turns follow as one transcript, which spares
about ten tokens of role markers a turn. A value has a space before it wherever it stands, so its tokens can be copied.

The instructions end with the tools, each on a line with its types and its description.
Arguments go by position between `|`, or as one JSON object. A call in Python's syntax, such as `> find(name="Maya")`,
is read too. Further lines that start with `>` make a batch.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from agentlab.episode import Action, Message, Reply, ToolSpec
from agentlab.planner.formats import (
    UNREADABLE,
    CallFormat,
    Listing,
    argument_schemas,
    checked_call,
    expression,
    python_call,
)

CALL = re.compile(r"(?:^|\s)> ?(?=[A-Za-z_])")
IN_PYTHON = re.compile(r"([\w.]+)\(")
GUIDE = "Reply with one call: > tool argument | argument\nTools:"
KINDS = {"string": "text", "boolean": "on, off"}
BOOLEANS = {"on": True, "true": True, "off": False, "false": False}


class CompactFormat(CallFormat):
    name = "compact"
    call_start = ">"

    def __init__(self, tokenizer: Any, list_tools: Listing = True, stops: Iterable[int] = ()) -> None:
        super().__init__(tokenizer, list_tools, stops)
        self.stop_ids |= self._ends_of_template()

    @cached_property
    def _opening(self) -> Callable[..., str]:
        return lru_cache(maxsize=1024)(self._through_template)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in a collector, makes its own cache."""
        return {name: value for name, value in vars(self).items() if name != "_opening"}

    def _ends_of_template(self) -> set[int]:
        """The opening is a chat, so a model that is not yet trained closes its reply as its template does."""
        chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Welcome"}]
        with suppress(TemplateError):
            text = self.tokenizer.apply_chat_template(chat, tokenize=False) if self.tokenizer.chat_template else ""
            if end := self._controls.match(text.partition("Welcome")[2].lstrip()):
                return {self.tokenizer.convert_tokens_to_ids(end[0])}
        return set()

    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        system = self.text_of(messages[0])
        system = with_guide(system, tools, described=self.list_tools != "names") if self.list_tools else system
        # Worked examples before the request are a chat, and only what follows a reply is the transcript.
        first = next((index for index, message in enumerate(messages) if message.reply), len(messages))
        turns = (
            self.write(message.reply, (), tools) if message.reply else f" {self.text_of(message)}\n"
            for message in messages[first:]
        )
        return self._opening(system, tuple((m.role, self.text_of(m)) for m in messages[1:first])) + "".join(turns)

    def _through_template(self, system: str, said: tuple[tuple[str, str], ...]) -> str:
        if not self.tokenizer.chat_template:
            lines = (f"Request: {text}\n" if role == "user" else f"{text}{self.end}\n" for role, text in said)
            return f"{self.tokenizer.bos_token or ''}{system}\n{''.join(lines)}"
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        chat = [{"role": role, "content": text} for role, text in said]
        try:
            return self.tokenizer.apply_chat_template([{"role": "system", "content": system}, *chat], **options)
        except TemplateError:  # some templates have no system role
            chat[0]["content"] = f"{system}\n\n{chat[0]['content']}"
            return self.tokenizer.apply_chat_template(chat, **options)

    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        return write_reply(reply, tools) + self.end

    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        if context.rstrip().endswith("<think>") or text.lstrip().startswith("<think>"):
            reasoning, _, rest = text.rpartition("</think>")  # a call that is only considered there is not made
            reply = read_reply(rest, tools)
            return replace(reply, thought=f"{reasoning.replace('<think>', '')} {reply.thought}".strip(), text=text)
        return read_reply(text, tools)

    def in_history(self, output: Sequence[int]) -> str:
        """Any stop token stands for `end`, so a model goes on seeing the one that it wrote."""
        return self.decode(output[:-1]) + self.end if output[-1] in self.stop_ids else self.decode(output)


def with_guide(system: str, tools: Sequence[ToolSpec], described: bool = True) -> str:
    return "\n".join([system, GUIDE, *(_listed(tool, described) for tool in tools)]) if tools else system


def _listed(tool: ToolSpec, described: bool) -> str:
    """As it is called, such as `> move_event id (integer) | day (Monday, Tuesday): Move an event.`"""
    schemas, required = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
    if not described:
        return f"{tool.name} {' | '.join(schemas)}".strip()
    arguments = (f"{name} ({_kind(schema)}{', optional' * (name not in required)})" for name, schema in schemas.items())
    return f"> {tool.name} {' | '.join(arguments)}".strip() + f": {' '.join(tool.description.split())}"


def _kind(schema: dict[str, Any] | bool) -> str:
    if not isinstance(schema, dict):
        return "any"
    if options := schema.get("anyOf"):
        return " or ".join(_kind(each) for each in options if each != {"type": "null"})
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    kind = str(schema.get("type", "any"))
    said = " ".join(str(schema.get("description", "")).split())
    return said if kind == "string" and said else ", ".join(filter(None, [KINDS.get(kind, kind), said]))


def write_reply(reply: Reply, tools: Sequence[ToolSpec]) -> str:
    """A model's own text is kept, unless it is in another format, as a teacher's may be."""
    if reply.text is not None and (not reply.actions or read_reply(reply.text, tools).actions == reply.actions):
        return reply.text
    calls = "\n".join(f"> {_write_call(action, tools)}" for action in reply.actions)
    return f"{CALL.sub(' ', reply.thought)} {calls}".strip()


def read_reply(text: str, tools: Sequence[ToolSpec]) -> Reply:
    thought, *calls = CALL.split(text, maxsplit=1)
    try:
        actions = tuple(_read_call(line, tools) for rest in calls for line in re.split(r"\n> ?(?=\w)", rest))
    except UNREADABLE:
        return Reply(text=text, problem="the arguments cannot be read")
    return Reply(actions, thought.strip(), text)


def _write_call(action: Action, tools: Sequence[ToolSpec]) -> str:
    """By position where that reads back as the same call, and otherwise with a JSON object."""
    schemas = argument_schemas(action.name, tools)
    values = [action.arguments[name] for name in schemas or action.arguments if name in action.arguments]
    words = [("on" if value else "off") if isinstance(value, bool) else str(value) for value in values]
    line = f"{action.name} {' | '.join(words)}".strip()
    plain = not any("\n" in word or word.lstrip().startswith("{") for word in words)
    if plain and ((schemas is None and tools) or read_reply(f"> {line}", tools).actions == (action,)):
        return line
    return f"{action.name} {json.dumps(action.arguments, ensure_ascii=False)}"


def _read_call(line: str, tools: Sequence[ToolSpec]) -> Action:
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if (named := IN_PYTHON.match(name)) and argument_schemas(name, tools) is None:
        call = python_call(expression(re.split(r"(?<=\))[ \t\r]*\n", line)[0]), argument_schemas(named[1], tools) or ())
        return checked_call(call.name, call.arguments)
    if rest.startswith("{"):
        return checked_call(name, rest)
    schemas = argument_schemas(name, tools) or {"argument": {}}
    words = rest.split("|", len(schemas) - 1) if rest else []
    return Action(name, {key: _typed(word.strip(), schemas[key]) for key, word in zip(schemas, words, strict=False)})


def _typed(word: str, schema: dict[str, Any] | bool) -> Any:
    """A word that does not fit its type stays text, for the tool to turn down."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "boolean":
        return BOOLEANS.get(word.lower(), word)
    if kind in ("integer", "number") and re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,18})?", word):
        return float(word) if "." in word else int(word)
    return word
