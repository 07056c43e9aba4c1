"""One request through the `openai` client, and what its failure means.

The client's own retries are off: they would repeat a request on a spent quota, could not be called off, and would
spend past the cap.
"""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import openai

from agentlab.errors import EnvironmentFailure, InputError, RunError
from agentlab.planner.endpoint.answers import Answer, read_answer

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_RESPONSE_BYTES = 16 * 2**20
MAX_WAIT = 300  # seconds; a longer Retry-After is a quota
MAX_MESSAGE = 400
SHORTEST_SECRET = 8  # a shorter key is a placeholder, such as EMPTY, and may well be a word of a reply

_SPENT = re.compile(r"insufficient[ _](quota|balance|credit|funds)|credit balance|billing_hard_limit", re.I)
_SOON = re.compile(r"retry|try again|per min", re.I)
_FULL = re.compile(r"context[ _](length|size|window)|prompt is too long|model takes at most", re.I)
_UNREADABLE = re.compile(
    r"tool_use_failed|(parse|parsing) tool call|could not parse region|transform placeholder .* is missing", re.I
)


class Failed(EnvironmentFailure):
    """`again` is whether another try may help, `wait` the seconds that the server asked for before it."""

    def __init__(
        self, message: str, status: int = 0, *, again: bool = False, wait: float | None = None, billed: bool = False
    ) -> None:
        super().__init__(message)
        self.status, self.again, self.wait, self.billed = status, again, wait, billed


class Connection:
    def __init__(self, url: str, key_variable: str | None, timeout: float) -> None:
        self.url, self._timeout, self._variable = url, timeout, key_variable or KEY_VARIABLE
        self._key = os.environ.get(self._variable, "").strip()
        if key_variable and not self._key:  # it is not repeated, as it may be the key itself
            raise InputError(f"{url}: key_variable must be the name of an environment variable that holds the key")
        if not re.fullmatch(r"[ -~]*", self._key):
            raise InputError(f"{self._variable}: holds characters that no key has; copy it again")
        patience = httpx2.Timeout(timeout, connect=min(timeout, 10))
        client = openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=patience, max_retries=0)
        self._create: Any = client.chat.completions.with_streaming_response.create
        self._reached = False
        self._renamed: dict[str, str | None] = {}  # the fields that this server has refused, and what it takes instead

    def send(self, request: Mapping[str, Any]) -> Answer:
        """Raises `Failed` when this request fails, and `RunError` when every other would too."""
        body = {name: value for field, value in request.items() if (name := self._renamed.get(field, field))}
        try:
            return self._send(body)
        except Failed as error:
            refusal = str(error).removeprefix(self.url) if error.status in (400, 422) else ""
            if "max_tokens" in body and "max_completion_tokens" in refusal and not _FULL.search(refusal):
                self._renamed["max_tokens"] = "max_completion_tokens"
            elif "seed" in body and re.search(r"\bseed\b", refusal):
                self._renamed["seed"] = None
            else:
                raise
        return self.send(request)

    def _send(self, body: dict[str, Any]) -> Answer:
        status, headers, content = self._exchange(body)
        self._reached = True
        try:
            # Half a character could be neither sent back nor shown, so it becomes a question mark.
            text = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace").decode()
            response = json.loads(self._hidden(text))
        except (ValueError, RecursionError):
            response = self._hidden(content.decode(errors="replace"))
        if status == 200:
            with suppress(ValueError):
                answer, finish = read_answer(response), response["choices"][0].get("finish_reason")
                if finish in ("error", "abort", "content_filter"):
                    broken = finish != "content_filter"
                    raise Failed(f"{self.url}: the reply ended as {finish}", again=broken, billed=True)
                return answer
        return self._refused(status, headers, response, first=all(m["role"] != "assistant" for m in body["messages"]))

    def _exchange(self, body: dict[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._create(model=body["model"], messages=[], extra_body=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise Failed(f"{self.url}: the response is over the limit of 16 MiB", billed=True)
                    if time.monotonic() > deadline:  # the client's timeout starts again with every byte
                        raise httpx2.ReadTimeout("")
                return 200, response.headers, bytes(content)
        except openai.APIStatusError as error:
            return error.status_code, error.response.headers, error.response.content[:MAX_RESPONSE_BYTES]
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"{self.url}: cannot be reached ({self._hidden(str(cause))})"
            if not self._reached:
                raise RunError(f"{message}. Check the URL, and that the server is running")
            raise Failed(message, again=True)
        late = isinstance(cause, httpx2.TimeoutException)
        what = f"no answer within the timeout of {self._timeout:g} s" if late else "the connection broke"
        raise Failed(f"{self.url}: {what}", again=True, billed=True)

    def _refused(self, status: int, headers: Mapping[str, str], response: Any, first: bool) -> Answer:
        """Two refusals are the model's doing, and so are answers: an unreadable call, and a context that it filled."""
        error = response.get("error") or response.get("detail") or response if isinstance(response, dict) else response
        said = error.get("message") or error if isinstance(error, dict) else error
        words = " ".join("".join(c if c.isprintable() else " " for c in str(said)[:MAX_MESSAGE]).split())
        message = f"{self.url}: status {status}{' without a reply' * (status == 200)}: {words or 'no message'}"
        code = error.get("code") if isinstance(error, dict) else None
        status = code if status == 200 and isinstance(code, int) and 400 <= code < 600 else status
        whole, wait = str(error), _retry_after(headers)
        if _UNREADABLE.search(whole):  # first, as the message may quote whatever the model wrote
            return Answer(problem="the tool call cannot be read")
        quota = status == 429 and wait is None and "quota" in whole.lower() and not _SOON.search(whole)
        if quota or status == 402 or _SPENT.search(whole):
            raise RunError(f"the quota or credit is spent. {message}")
        if status in (401, 403):
            key = f"the key in {self._variable} was refused" if self._key else f"set {self._variable} to your key"
            raise RunError(f"{key}. {message}")
        if status in (404, 405):
            raise RunError(f"check the model's name, and the URL, which usually ends in /v1. {message}")
        if wait is not None and wait > MAX_WAIT:
            raise RunError(f"the server asks for a wait of {wait / 60:.0f} minutes. {message}")
        if status in (400, 413, 422) and _FULL.search(whole) and not first:
            return Answer(problem="the model's context is full", input_tokens=0, output_tokens=0)
        again = status in (200, 408, 409, 429) or status >= 500
        raise Failed(message, status, again=again, wait=wait, billed=status == 200)

    def _hidden(self, text: str) -> str:
        """A server may repeat the key."""
        return text.replace(self._key, "<key>") if len(self._key) >= SHORTEST_SECRET else text


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(given))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    return None
