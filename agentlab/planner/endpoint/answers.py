"""What a server answered, in one shape whatever its dialect."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt
from pydantic_core import from_json

from agentlab.planner.calls import CUT_OFF

_THINKING = re.compile(r"\A\s*<think>(.*?)(?:</think>\s*|\Z)|\A(.*?)</think>\s*", re.DOTALL)  # a template may open it
MAX_COUNT = 10**9
# Why an answer cannot be run, beside being cut off. A local model's reply has the first in the same words.
FULL = "the model's context is full"
UNREADABLE, FILTERED = "the tool call cannot be read", "stopped by the content filter"


class Answer(BaseModel):
    """This is also what the cache stores."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    content: str = ""
    reasoning: str = ""
    calls: tuple[tuple[str, str], ...] = ()  # each name, and its arguments as they were written
    problem: str = ""  # why it cannot be run, whatever it holds
    input_tokens: NonNegativeInt | None = None  # None where the server did not say
    output_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None


def read_answer(response: Any, max_tokens: int) -> Answer:
    """Raises ValueError for what is not a chat completion."""
    try:
        choice = response["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = _text(message.get("content") or message.get("refusal"))
        reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        calls = tuple((function.get("name") or "", _arguments(function.get("arguments"))) for function in functions)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("not a chat completion") from None
    if thinking := _THINKING.match(content):
        content, reasoning = content[thinking.end() :], reasoning + (thinking[1] or thinking[2] or "")
    # vLLM and Ollama give `tool_calls` as the finish reason of whatever they could parse from a reply that was cut off.
    cut = finish == "length" or (_count(response.get("usage"), "completion_tokens") or 0) >= max_tokens
    problem = FILTERED if finish == "content_filter" else CUT_OFF if cut else ""
    return Answer(content=content, reasoning=reasoning.strip(), calls=calls, problem=problem, **_usage(response))


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part.get("type") == "text")


def _arguments(given: Any) -> str:
    """Some servers give the object itself, and some encode as JSON what the model already wrote as JSON text."""
    if not isinstance(given, str):
        return "" if given is None else json.dumps(given, ensure_ascii=False)
    with suppress(ValueError):
        if isinstance(inner := from_json(given), str):
            return inner
    return given


def _usage(response: Any) -> dict[str, Any]:
    """No prompt is empty, so a count of zero means that nothing was counted."""
    usage = response.get("usage")
    prompt, output = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    if not prompt or output is None:
        return {}
    return {
        "input_tokens": prompt,
        "output_tokens": max(output, (_count(usage, "total_tokens") or 0) - prompt),  # some bill reasoning only there
        "reasoning_tokens": _count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    }


def _count(record: Any, name: str) -> int | None:
    value = record.get(name) if isinstance(record, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < MAX_COUNT else None
