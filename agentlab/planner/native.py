"""The native call format: the model's own chat template, with its tool calls.

Templates differ in how a turn ends, where a thought goes and how a call is written. None of this is kept in a list of
models: it is found by rendering a short exchange. Calls are read with the tokenizer's `response_template`, or else with
the first known parser that reads back a call as the chat template writes it, so an edited template works too.

Thinking is switched off wherever a template allows it, in training as in sampling. A demonstration's thought is trained
where the model will be able to write it:

| Templates | The thought before a call |
|---|---|
| Qwen2.5 and later, Granite 4, Nemotron 3, GLM up to 5.2, Laguna, LFM2.5, DeepSeek-V3 | Is plain text |
| Those that always think, such as Qwen3-Thinking, DeepSeek-R1 and GLM-5.3 | Fills the `<think>` block |
| Gemma 4, gpt-oss | Fills the thought or analysis channel, unless the prompt has closed that channel |
| Llama 3.1 and 3.2 | Is left out. These and gpt-oss take one call a turn |
"""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError
from trl import chat_template_utils as trl

from agentlab.episode import Action, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner.formats import (
    UNREADABLE,
    UNREADABLE_CALL,
    CallFormat,
    Listing,
    any_of,
    argument_schemas,
    as_prose,
    call_ids,
    checked_call,
    expression,
    function_schema,
    python_value,
)
from agentlab.planner.sampling import common_length

Parser = dict[str, Any]


ADVICE = "use the call format 'compact'"
REASONING = ("reasoning_content", "thinking")  # the names that templates have for a message's reasoning
THINK_TAG = re.compile(r"</?think>")

_ASKED = (Message("system", ("Help.",)), Message("user", ("Look.",)))
_ANSWER, _CALL = Reply(thought="Welcome"), Reply((Action("look", {"at": "Lisbon"}),), "Because")
_ANSWERED = (*_ASKED, Message("assistant", reply=_ANSWER), Message("user", ("Go on.",)))
_CALLED = (*_ASKED, Message("assistant", reply=_CALL), Message("tool", ("Seen.",)))


class NativeFormat(CallFormat):
    """`end` closes a turn with calls. A thought is the text before them, as thinking is switched off.

    Where a template thinks regardless, or has no place for text before a call, the thought is the turn's reasoning.
    """

    name = "native"
    call_start = "<tool_call>"

    def __init__(self, tokenizer: Any, list_tools: Listing = True, stops: Iterable[int] = ()) -> None:
        super().__init__(tokenizer, list_tools, stops)
        if not tokenizer.chat_template or not trl.supports_tool_calling(tokenizer):
            raise InputError(f"{tokenizer.name_or_path}: its chat template has no tool calls; {ADVICE}")
        self._special = any_of(str(token) for token in tokenizer.added_tokens_decoder.values() if token.special)
        self._arguments_as_text = self._as_reasoning = self._thinks = False
        try:
            self._study_template()
            self._find_ends()
        except TemplateError as error:
            raise InputError(
                f"{tokenizer.name_or_path}: its chat template refuses a call ({error}); {ADVICE}"
            ) from None
        if getattr(tokenizer, "response_template", None) is None:
            tokenizer.response_template = self._find_parser()  # an export takes it along, for a server

    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        return self._apply(messages, tools, prompt=True)

    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """A turn is rendered as the first of a chat, since a template may rewrite earlier turns when it adds one."""
        prompt, start, whole = self._prompt, "", self._finished(reply)
        if not whole.startswith(prompt):  # the prompt opens or closes a block of reasoning that the turn lacks
            prompt = prompt.removesuffix(self._prefill)
            if self.render(messages, tools).endswith(self._prefill):
                start = f"{self._said(reply)[0]}</think>" if self._thinks else ""
                whole = self._finished(Reply(reply.actions) if reply.actions else reply)
        if not whole.startswith(prompt) or not self._header.endswith(self._prefill):
            raise InputError(
                f"{self.tokenizer.name_or_path}: the chat template does not round-trip: a finished turn must continue "
                f"its own prompt. Fix the template, or {ADVICE}"
            )
        turn = start + whole[len(prompt) :]
        if end := self._stops.search(turn):
            return turn[: end.end()]
        return turn + (self.end if reply.actions else self._end_of_answer)

    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        return self._read(self.tokenizer.response_template, text, context, tools)

    def _read(self, parser: Parser, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        schemas = list(map(function_schema, tools))
        try:
            message = self.tokenizer.parse_response(text + self.end, parser, prefix=context, tools=schemas)
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            actions = tuple(_with_lists(checked_call(call["name"], call.get("arguments")), tools) for call in calls)
        except (*UNREADABLE, KeyError, AttributeError):
            return Reply(text=text, problem=UNREADABLE_CALL)
        said = " ".join(message.get(key) or "" for key in (*REASONING, "content"))
        content = (message.get("content") or "").replace(self.end, "")
        prose = "" if actions or self._special.search(content) else as_prose(content, tools)
        return Reply(actions, self._special.sub("", said.replace(self.end, "")).strip(), text, prose=prose)

    def _study_template(self) -> None:
        try:
            called = self._finished(_CALL)
        except TypeError:  # DeepSeek's templates join the arguments to other text
            self._arguments_as_text = True
            called = self._finished(_CALL)
        self._prompt = prompt = self.render(_ASKED, ())
        self._prefill = prompt[common_length(prompt, self._finished(_ANSWER)) :]
        self._header = prompt[common_length(prompt, self._apply(_ASKED, (), prompt=False)) :]
        self._thinks = prompt.rstrip().endswith("<think>")
        self._as_reasoning = self._thinks or "Because" not in called.partition("Lisbon")[0]

    def _find_ends(self) -> None:
        """Gemma 4 and gpt-oss end a call with another token than an answer. GLM ends a turn by opening the next."""
        answered = self._finished(_ANSWER).partition("Welcome")[2].strip()
        called = self._finished(Reply(_CALL.actions)).partition("Lisbon")[2].strip()
        if answered:
            added = self.tokenizer.get_added_vocab().values()
            self.stop_ids |= {last for text in (answered, called) for last in self.encode(text)[-1:] if last in added}
        else:
            answered = self.render(_ANSWERED, ()).partition("Welcome")[2]
            called = self.render(_CALLED, ()).partition("Lisbon")[2]
        self._stops = any_of(filter(None, (self.decode([stop]) for stop in self.stop_ids)))
        of_answer, of_call = self._stops.search(answered), self._stops.search(called)
        if not (of_answer and of_call):
            raise InputError(
                f"{self.tokenizer.name_or_path}: its chat template ends a turn with no token that stops the model; "
                f"list that token as eos_token_id in generation_config.json, or {ADVICE}"
            )
        self._end_of_answer, self.end = of_answer[0], of_call[0]

    def _find_parser(self) -> Parser:
        """The first that reads what the template writes. In a second turn, so that it must find where a turn starts."""
        context, written = self.render(_CALLED, ()), self.write(_CALL, _CALLED, ()).removesuffix(self.end)
        for parser in _parsers(self._header):
            reply = self._read(parser, written, context, ())
            if reply.actions == _CALL.actions and reply.thought in ("", _CALL.thought):
                return parser
        raise InputError(
            f"{self.tokenizer.name_or_path}: no parser is known for its chat template; "
            f"give the tokenizer a response_template, or {ADVICE}"
        )

    def _finished(self, reply: Reply) -> str:
        return self._apply([*_ASKED, Message("assistant", reply=reply)], (), prompt=False)

    def _apply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], prompt: bool) -> str:
        return self.tokenizer.apply_chat_template(
            self._chat(messages),
            tools=list(map(function_schema, tools)) if self.list_tools and tools else None,
            tokenize=False,
            add_generation_prompt=prompt,
            enable_thinking=False,
        )

    def _chat(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        """Some templates name the tool in its result, and find it by the id of the call."""
        chat: list[dict[str, Any]] = []
        ids = call_ids()
        unanswered: list[dict[str, str]] = []
        for message in messages:
            if (reply := message.reply) is None:
                call = unanswered.pop(0) if message.role == "tool" and unanswered else {}
                chat.append({"role": message.role, "content": self.text_of(message), **call})
                continue
            reasoning, content = self._said(reply)
            calls: list[dict[str, Any]] = [
                {"type": "function", "id": next(ids), "function": self._function(action)} for action in reply.actions
            ]
            unanswered = [{"tool_call_id": call["id"], "name": call["function"]["name"]} for call in calls]
            more = {**dict.fromkeys(REASONING, reasoning), "tool_calls": calls}
            chat.append({"role": "assistant", "content": content} | {key: each for key, each in more.items() if each})
        return chat

    def _function(self, action: Action) -> dict[str, Any]:
        if self._arguments_as_text:
            return {"name": action.name, "arguments": json.dumps(action.arguments, ensure_ascii=False)}
        return copy.deepcopy(vars(action))

    def _said(self, reply: Reply) -> tuple[str, str]:
        """A message's reasoning and content, without the markup that the template adds itself."""
        thought, text = THINK_TAG.sub("", self._special.sub("", reply.thought)).strip(), reply.text
        if reply.actions:
            return (thought, "") if self._as_reasoning else ("", thought)
        if text is None or self._special.search(text):
            return "", thought or self._special.sub("", text or "")
        reasoning, _, answer = text.rpartition("</think>")
        return reasoning.strip() if self._thinks else "", answer


def _with_lists(call: Action, tools: Sequence[ToolSpec]) -> Action:
    """Qwen3-Coder's XML may hold a list or an object as Python prints it, where transformers reads only JSON."""
    arguments = dict(call.arguments)
    for name, schema in (argument_schemas(call.name, tools) or {}).items():
        nested = isinstance(schema, dict) and schema.get("type") in ("array", "object")
        if nested and isinstance(text := arguments.get(name), str) and text.startswith(("[", "{")):
            with suppress(*UNREADABLE):
                arguments[name] = python_value(expression(text))
    return checked_call(call.name, arguments)


def _with_calls(parser: Parser, **changes: Any) -> Parser:
    return {**parser, "fields": {**parser["fields"], "tool_calls": {**parser["fields"]["tool_calls"], **changes}}}


# The response templates with which transformers reads calls, mended where models write otherwise than TRL expects.
# Llama 3.1 also writes calls with a `type`, and over several lines.
LLAMA = _with_calls(
    trl.llama3_template,
    open_pattern=r'\{\s*(?:"type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]+)",\s*"parameters":\s*',
    close_pattern=r"\}\s*<\|eot_id\|>\s*",
)
# Qwen3-Coder often leaves out the <tool_call> around a <function=...>.
QWEN_XML = _with_calls(
    trl.qwen3_5_template,
    open_pattern=r"(?:<tool_call>\s*)?<function=(?P<name>[^\n>]+)>",
    close_pattern=r"</function>\s*(?:</tool_call>\s*)?",
)
# gpt-oss is prompted with the recipient before the channel, and writes it after the channel.
GPT_OSS = _with_calls(
    trl.gptoss_template,
    open_pattern=r"(?:<\|channel\|>commentary )?to=functions\.(?P<name>[^\s<]+)[\w\s<|>]*?<\|message\|>",
)
# TRL's pattern for LFM2 misreads quotes within a value, and takes `, word(` in prose for a call.
_PYTHON_LIST = {
    "open": "<|tool_call_start|>",
    "close": "<|tool_call_end|>",
    "content": "python-call-list",
    "transform_each": True,
    "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{arguments}"}},
}
LFM = {**trl.lfm2_2_5_template, "fields": {**trl.lfm2_2_5_template["fields"], "tool_calls": _PYTHON_LIST}}
KNOWN = (
    trl.qwen3_template,
    QWEN_XML,
    LLAMA,
    GPT_OSS,
    LFM,
    trl.gemma4_template,
    trl.glm4moe_template,
    trl.laguna_template,
    trl.deepseekv3_template,
    trl.deepseekv3_v5_template,
)


def _parsers(header: str) -> Iterator[Parser]:
    """Each known syntax, and then each for a family that borrows it and starts a turn with another `header`."""
    yield from KNOWN
    if anchor := header.partition("<think>")[0]:
        yield from ({"defaults": each["defaults"], "start_anchor": anchor, "fields": each["fields"]} for each in KNOWN)
