"""Noticing that a server answered after it had silently dropped a part of the prompt.

Ollama drops the oldest messages, beginning with the goal, and then cuts what is left to the size of its context. Either
way, words that are added to the goal do not raise its count of the prompt's tokens.
"""

import threading
import warnings
from collections.abc import Callable
from typing import Any

from agentlab.errors import RunError
from agentlab.planner.endpoint.answers import Answer
from agentlab.planner.endpoint.refusals import Failed
from agentlab.planner.endpoint.request import Request

PADDING = " one two three four"
ROUND = 256  # the size of a context is usually a multiple of it
DOUBTFUL, IMPLAUSIBLE = 2, 4  # how many times fewer tokens than estimated


class ClipGuard:
    """Asks the server only about a prompt that is the longest so far, and whose count looks too small or too round."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._longest = (0, 0)  # the estimate and the count of the longest prompt that was read whole
        self._counts = True  # False for a server that reports one number for every prompt
        self._lock = threading.Lock()

    def check(self, request: Request, counted: int | None, send: Callable[[Request], Answer]) -> None:
        """Raises `RunError` for a clipped prompt, and `Failed` for an implausible count that cannot be checked."""
        with self._lock:
            longer = request.likely_tokens - self._longest[0]
            if not counted or not self._counts or longer <= 0:
                return
            if counted - self._longest[1] < longer // DOUBTFUL or counted % ROUND == 0:
                self._examine(request, counted, send)
            self._longest = (request.likely_tokens, counted)

    def _examine(self, request: Request, counted: int, send: Callable[[Request], Answer]) -> None:
        found = f"the server read {counted} tokens of a prompt of about {request.likely_tokens}"
        try:
            if send(request.as_check(messages=_padded(request.body["messages"]))).input_tokens != counted:
                return
            greeting = {"model": request.body["model"], "messages": [{"role": "user", "content": "Hi"}]}
            self._counts = send(Request(greeting, request.seed, 0).as_check()).input_tokens != counted
        except Failed as error:
            if counted * IMPLAUSIBLE < request.likely_tokens:
                raise Failed(f"{found}, and seems to have clipped it. A check of that failed: {error}") from None
            return
        if self._counts:
            raise RunError(
                f"{self._url}: {found}, and clipped the rest without a word. Serve the model with a longer context; "
                "for Ollama, set OLLAMA_CONTEXT_LENGTH, or num_ctx in the Modelfile"
            )
        warnings.warn(f"{self._url} reports {counted} tokens for any prompt, so it may clip one unseen", stacklevel=1)


def _padded(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    at = next((index for index, message in enumerate(messages) if message["role"] == "user"), 0)
    content = messages[at]["content"]
    longer = content + (PADDING if isinstance(content, str) else [{"type": "text", "text": PADDING}])
    return [*messages[:at], {**messages[at], "content": longer}, *messages[at + 1 :]]
