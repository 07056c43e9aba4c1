"""What a server's error means, as far as its status and its words tell."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from agentlab.errors import EnvironmentFailure, RunError
from agentlab.planner.calls import CUT_OFF
from agentlab.planner.endpoint.answers import FILTERED, UNREADABLE, Answer
from agentlab.planner.endpoint.keys import Key
from agentlab.planner.endpoint.secrets import without_secrets

MAX_WAIT = 300  # seconds; a longer Retry-After is a quota
MAX_MESSAGE = 400
BAD_REQUEST = (400, 413, 422)

_SPENT = re.compile(r"insufficient[ _](quota|balance|credit|funds)|credit balance|billing_hard_limit", re.I)
_SOON = re.compile(r"retry|try again|per min", re.I)
# Known wordings need no controls. `blame` has the rule for all others.
_FULL = re.compile(r"context[ _](length|size|window)|(prompt|input) is too long|model takes at most", re.I)
_ABOUT_THE_REPLY = {
    UNREADABLE: re.compile(
        r"tool_use_failed|(parse|parsing) tool call"  # Groq, llama.cpp and Ollama
        r"|does not match the expected \S+ format|failed to parse input at pos"  # llama.cpp
        r"|tokens remaining in message header"  # vLLM
        r"|could not parse region|transform placeholder .* is missing",  # transformers serve
        re.I,
    ),
    CUT_OFF: re.compile(r"output limit was reached", re.I),  # OpenAI, when reasoning took the whole limit
    FILTERED: re.compile(r"content_filter|content_policy_violation"),
}


class Failed(EnvironmentFailure):
    """A request without an answer. `wait` is the seconds that the server asked for before another try."""

    def __init__(
        self,
        cause: str,
        status: int = 0,
        *,
        again: bool = False,
        wait: float | None = None,
        billed: bool = False,
        full: bool = False,
    ) -> None:
        super().__init__(cause)
        self.status, self.wait, self.billed = status, wait, billed
        self.again = again  # another try may help
        self.full = full  # the server says that the context is full


def read_refusal(url: str, key: Key, status: int, headers: Mapping[str, str], response: Any) -> Answer:
    """An error about the model's reply is an answer. Others raise `Failed`, or `RunError` if every request would."""
    error = response.get("error") or response.get("detail") or response if isinstance(response, dict) else response
    said = error.get("message") or error if isinstance(error, dict) else error
    words = " ".join("".join(c if c.isprintable() else " " for c in str(said)[: 2 * MAX_MESSAGE]).split())
    words = without_secrets(words)[:MAX_MESSAGE] or "no message"  # a gateway may repeat a key of its own
    cause = f"status {status}{' without a reply' * (status == 200)}: {words}"
    code = error.get("code") if isinstance(error, dict) else None
    status = code if status == 200 and isinstance(code, int) and 400 <= code < 600 else status
    whole, wait = str(error), _retry_after(headers)
    for problem, wording in _ABOUT_THE_REPLY.items():  # first, as the message may quote whatever the model wrote
        if wording.search(whole):
            return Answer(problem=problem)
    quota = status == 429 and wait is None and "quota" in whole.lower() and not _SOON.search(whole)
    if quota or status == 402 or _SPENT.search(whole):
        raise RunError(f"the quota or credit is spent. {url}: {cause}")
    if status in (401, 403):
        raise RunError(f"{key.advice}. {url}: {cause}")
    if status in (404, 405):
        raise RunError(f"check the model's name, and the URL, which usually ends in /v1. {url}: {cause}")
    if wait is not None and wait > MAX_WAIT:
        raise RunError(f"the server asks for a wait of {wait / 60:.0f} minutes. {url}: {cause}")
    if status in (*BAD_REQUEST, 500) and _FULL.search(whole):
        raise Failed(cause, status, full=True)
    again = status in (200, 408, 409, 429) or status >= 500
    raise Failed(cause, status, again=again, wait=wait, billed=status == 200)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(given))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    return None
