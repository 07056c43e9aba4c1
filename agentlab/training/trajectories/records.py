"""A record in any of the layouts and dialects, as one list of messages. One that cannot be read raises `InputError`.

The layout is found from the record's keys:

- Messages, under one of `LISTS` or as a bare list: OpenAI, tau-bench, ShareGPT, Hermes, ToolACE and LLaMA-Factory.
- A prompt and a reply, under `PROMPTS` and `REPLIES`, with any `history`: TRL, Alpaca, ms-swift and xLAM.
- A preference pair, of which only the preferred reply is trained on. A pair, or a KTO record with a true label, judges
  only what follows the user's last message, so earlier turns have weight 0.

Reasoning is a `<think>` block, or a field or a part named in `REASONING`. Each of `WEIGHTS` is a weight of 0 or 1, and
`"masked": true` is weight 0. On a part of a message it holds for the turn, and a 0 on the record masks every turn.

A table gives each call the arguments of all the others, as null. Those are removed, and a null that a model wrote
cannot be told from them there, unless the arguments are JSON text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Literal

from agentlab.episode import ToolSpec
from agentlab.errors import InputError
from agentlab.files import too_deep
from agentlab.training.trajectories.calls import (
    Requested,
    as_text,
    between,
    calls_in,
    decoded,
    folded,
    keys_of,
    read_call,
    read_tools,
    tools_in,
    without_nulls,
    written_calls,
)

MAX_MESSAGES = 10_000
LISTS = ("messages", "traj", "conversations", "conversation")
PROMPTS = ("prompt", "query", "instruction", "input")
PREFERRED = ("chosen", "chosen_messages")
REJECTED = ("rejected", "rejected_messages", "rejected_response")
REPLIES = ("completion", "response", "output", "answers")
MEDIA = ("image", "video", "audio")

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
# On a message, a part of one, or the whole record.
WEIGHTS = ("weight", "loss", "loss_weight", "loss_scale", "step_loss_mask", "train", "training", "trainable")
# On the record, or in its details, such as `metadata`.
SUCCESSES = ("success", "is_success", "successful", "is_successful", "succeeded", "passed", "resolved", "kto_tag")
SCORES = ("reward", "score")
TRUTHS = {
    **dict.fromkeys(("true", "yes", "1", "1.0", "desirable", "good"), True),
    **dict.fromkeys(("false", "no", "0", "0.0", "undesirable", "bad"), False),
}

Raw = dict[str, Any]  # a message as the record has it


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


@dataclass(frozen=True)
class Dialogue:
    format: str
    messages: tuple[Said, ...]
    tools: tuple[ToolSpec, ...]
    fields: dict[str, Any]  # the rest of the record


def read_dialogue(record: Any, tools: Sequence[ToolSpec] = ()) -> Dialogue:
    """`tools` are for a record without a list of its own. Failing both, the system prompt's are taken."""
    if too_deep(record):
        raise InputError("nested too deeply")
    record = {"messages": record} if isinstance(record, list) else record
    fields = keys_of(record, "a record")
    name, listed = _conversation(fields)
    if any(role_of(each) == "user" and None in each.values() for each in listed):
        listed = without_nulls(listed)  # it has been a table, which gives each call the arguments of all the others
    listed = [keys_of(each, "a message") for each in listed]
    for kind in MEDIA:
        if (fields.get(kind) or fields.get(f"{kind}s")) and f"<{kind}>" in as_text(listed):
            raise InputError(f"holds {kind}s, and only text can be imported")
    system = [read_words(0, "system", {"content": fields.pop("system")})] if "system" in fields else []
    opening = list(takewhile(lambda each: role_of(each) == "system", listed))
    instructions = "\n".join(said.text for said in [*system, *_messages(opening, (), "")])
    offered = read_tools(fields.pop("tools", None) or fields.pop("functions", None))
    offered = offered or tuple(tools) or tools_in(instructions)
    blank = {key: "" for key in (*SUCCESSES, *SCORES) if key in folded(decoded(record))}
    return Dialogue(name, (*system, *_messages(listed, offered, instructions)), offered, blank | fields)


def _messages(listed: Sequence[Raw], tools: Sequence[ToolSpec], instructions: str) -> list[Said]:
    roles = [role_of(fields) for fields in listed]
    messages: list[Said] = []
    reply = None
    for number, (fields, role) in enumerate(zip(listed, roles, strict=True), 1):
        follows_reply = bool(messages) and messages[-1] is reply
        try:
            if role is None:
                raise InputError(f"unknown role {speaker(fields)[:40]!r}" if speaker(fields) else "has no role")
            if role == "assistant":
                said = read_reply(number, fields, tools, instructions)
                reply = continued(messages.pop(), said) if follows_reply and speaker(fields) == "tool_call" else said
                messages.append(reply)
            elif role == "tool":
                alone = follows_reply and "tool" not in roles[number : number + 1]
                messages += read_results(number, fields, reply.calls if reply else (), alone)
            else:
                messages.append(read_words(number, role, fields))
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
    return messages


def _conversation(fields: dict[str, Any]) -> tuple[str, list[Raw]]:
    """Take the messages out of `fields`, with weight 0 on those that the record does not offer for training."""
    is_pair = any(fields.get(key) for key in REJECTED)
    is_labelled = any(truth(fields.get(key)) for key in ("label", "kto_tag"))
    name, prompt, reply = _prompt_and_reply(fields)
    if (count := len(listed := prompt + reply)) > MAX_MESSAGES:
        raise InputError(f"has {count:,} messages, and the limit is {MAX_MESSAGES:,}")
    context = len(prompt) if reply else 0
    if not reply and (is_pair or is_labelled):  # the judgement is of what follows the user's last words
        context = max((index for index, each in enumerate(listed) if role_of(each) == "user"), default=0)
    if is_withheld(fields):
        context = count
    return name, [{**each, "weight": 0} for each in listed[:context]] + listed[context:]


def _prompt_and_reply(fields: dict[str, Any]) -> tuple[str, list[Raw], list[Raw]]:
    """The format's name, the messages, and any reply to them that the record holds apart."""
    key = next((key for key in LISTS if key in fields), None)
    apart = (*PREFERRED, *(("completion",) if key else REPLIES))
    answer = next((each for each in apart if each in fields and not isinstance(fields[each], bool)), None)
    reply = _listed(fields.pop(answer), "function_call" if answer == "answers" else "assistant") if answer else []
    if reply and role_of(reply[0]) in ("system", "user"):
        return "preference", reply, []
    if key:
        if not isinstance(given := decoded(fields.pop(key)), list):
            raise InputError(f"{key} must be a list of messages")
        listed = _listed(given, "")
        name = "tau-bench" if key == "traj" else "sharegpt" if listed and "from" in listed[0] else "openai"
        if reply and listed and role_of(listed[-1]) == "assistant":  # in a pair, that may be the rejected reply
            return (name, listed[:-1], reply) if answer in PREFERRED else (name, listed, [])
        return name, listed, reply
    if not reply or not (asked := [fields.pop(each) for each in PROMPTS if fields.get(each)]):
        if "role" in fields or "from" in fields:
            raise InputError('a single message; put those of each conversation in {"messages": [...]}')
        found = ", ".join([*fields, *filter(None, [answer])][:10])[:200] or "nothing"
        raise InputError(f"needs messages (OpenAI), traj (tau-bench) or conversations (ShareGPT), but has {found}")
    if not all(isinstance(each, str) for each in asked):
        return "prompt", _listed(asked[0], "user"), reply
    history = fields.pop("history", [])
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise InputError("history must be a list of pairs of a prompt and its reply")
    earlier = _listed([{"human": question, "assistant": said} for question, said in history], "")
    listed = [*earlier, {"role": "user", "content": "\n".join(asked)}, *reply]
    return "xlam" if answer == "answers" else "prompt", listed, []


def _listed(value: Any, role: str) -> list[Raw]:
    """Messages from a list of them, from one, or from the content of one. ms-swift may hold two in one object."""
    given = value if isinstance(value, list) else [value]
    if role and not all(isinstance(each, dict) and speaker(folded(each)) for each in given):
        return [{"role": role, "content": value}]
    listed = []
    for number, each in enumerate(given, 1):
        if not isinstance(each := decoded(each), dict):
            raise InputError(f"message {number}: a message must be a JSON object")
        if (message := folded(each)).keys() == {"human", "assistant"}:
            listed += [{"role": who, "content": message[who]} for who in ("human", "assistant")]
        else:
            listed.append(message)
    return listed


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


def truth(value: Any) -> bool | None:
    return None if isinstance(value, dict | list) else TRUTHS.get(as_word(value))


def weights(fields: dict[str, Any]) -> list[bool]:
    """Those of a message, or of a part of one. Of several, the lowest holds."""
    if fields.get("train_detail"):
        raise InputError("train_detail marks pieces of a message, but a turn is trained whole or not at all")
    given = {key: fields[key] for key in WEIGHTS if fields.get(key, "") != ""}
    for key, value in given.items():
        if truth(value) is None:
            raise InputError(f"{key} must be 0 or 1, not {str(value)[:40]}")
    return [bool(truth(value)) for value in given.values()] + [False] * (fields.get("masked") is True)


def is_withheld(fields: dict[str, Any]) -> bool:
    """Whether a whole record is not to be trained on. Its weight may be any number, as it may be one for sampling."""
    return fields.get("masked") is True or any(truth(fields.get(key)) is False for key in WEIGHTS)


def as_word(value: Any) -> str:
    return str(value).strip().lower()
