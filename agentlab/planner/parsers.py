"""The response templates with which transformers can read a model's tool calls."""

from collections.abc import Iterator
from typing import Any

from trl import chat_template_utils as trl

Parser = dict[str, Any]


def _with_calls(parser: Parser, **changes: Any) -> Parser:
    return {**parser, "fields": {**parser["fields"], "tool_calls": {**parser["fields"]["tool_calls"], **changes}}}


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


def candidates(header: str) -> Iterator[Parser]:
    """Each known syntax, and then each for a family that borrows it and starts a turn with another `header`."""
    yield from KNOWN
    if anchor := header.partition("<think>")[0]:
        yield from ({"defaults": each["defaults"], "start_anchor": anchor, "fields": each["fields"]} for each in KNOWN)
