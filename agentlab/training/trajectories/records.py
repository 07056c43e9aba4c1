"""A record in any of the layouts, as one list of messages. A record that cannot be read raises `InputError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agentlab.episode import ToolSpec
from agentlab.errors import InputError
from agentlab.files import too_deep
from agentlab.training.trajectories.literals import as_text, decoded, folded, keys_of, without_nulls
from agentlab.training.trajectories.marks import SCORES, SUCCESSES, is_withheld, truth
from agentlab.training.trajectories.messages import (
    Said,
    continued,
    read_reply,
    read_results,
    read_words,
    role_of,
    speaker,
)
from agentlab.training.trajectories.tools import read_tools, tools_in

MAX_MESSAGES = 10_000
LISTS = ("messages", "traj", "conversations", "conversation")
PROMPTS = ("prompt", "query", "instruction", "input")
PREFERRED = ("chosen", "chosen_messages")
REJECTED = ("rejected", "rejected_messages", "rejected_response")
REPLIES = ("completion", "response", "output", "answers")
MEDIA = ("image", "video", "audio")

Raw = dict[str, Any]  # a message as the record has it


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
