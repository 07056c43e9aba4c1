"""One exchange with a server: the request, its key, and the completion or the error in any server's dialect.

The `openai` client is not used, since it adds the headers and the account of OPENAI_* variables for any server.
"""

import json
import math
import os
import re
import time
import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from pydantic_core import from_json

from agentlab.credentials import without_secrets
from agentlab.errors import EnvironmentFailure, InputError, RunError
from agentlab.planner.formats import CUT_OFF, UNREADABLE_CALL, Completion

# For an estimate where the server counts nothing, and for a bound that its count will not pass.
BYTES_A_TOKEN, PIXELS_A_TOKEN = 4, 750
FEWEST_PIXELS_A_TOKEN, TEMPLATE_TOKENS = 50, 512

KEY_VARIABLE, URL_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
OPENAI = "https://api.openai.com/v1"
SHORTEST_SECRET = 8  # a shorter key is a placeholder, such as EMPTY, and may well be a word of a reply

MAX_RESPONSE_BYTES = 16 * 2**20
MAX_COUNT = 10**9
MAX_WAIT = 300  # seconds; a longer Retry-After is a quota
MAX_MESSAGE = 400
BAD_REQUEST = (400, 413, 422)
FILTERED = "stopped by the content filter"

_THINKING = re.compile(r"\A\s*<think>(.*?)(?:</think>\s*|\Z)|\A(.*?)</think>\s*", re.DOTALL)  # a template may open it
_SPENT = re.compile(r"insufficient[ _](quota|balance|credit|funds)|credit balance|billing_hard_limit", re.I)
_SOON = re.compile(r"retry|try again|per min", re.I)
# Known wordings need no controls. `service.Controls` has the rule for all others.
_FULL = re.compile(r"context[ _](length|size|window)|(prompt|input) is too long|model takes at most", re.I)
_ABOUT_THE_REPLY = {
    UNREADABLE_CALL: re.compile(
        r"tool_use_failed|(parse|parsing) tool call"  # Groq, llama.cpp and Ollama
        r"|does not match the expected \S+ format|failed to parse input at pos"  # llama.cpp
        r"|tokens remaining in message header"  # vLLM
        r"|could not parse region|transform placeholder .* is missing",  # transformers serve
        re.I,
    ),
    CUT_OFF: re.compile(r"output limit was reached", re.I),  # OpenAI, when reasoning took the whole limit
    FILTERED: re.compile(r"content_filter|content_policy_violation"),
}

Renaming = dict[str, str | None]  # the fields that a server refuses, and what it takes in their place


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


@dataclass(frozen=True)
class Request:
    """A request, and what can be told of it without the server."""

    body: dict[str, Any]
    seed: int  # the context's own, which tells rollouts apart
    pixels: int

    @property
    def likely_tokens(self) -> int:
        return math.ceil(self._text_bytes / BYTES_A_TOKEN + self.pixels / PIXELS_A_TOKEN)

    @property
    def most_tokens(self) -> int:
        return self._text_bytes + self.pixels // FEWEST_PIXELS_A_TOKEN + TEMPLATE_TOKENS

    @property
    def is_first(self) -> bool:
        """The model has written nothing of this prompt."""
        return all(message["role"] != "assistant" for message in self.body["messages"])

    @property
    def kind(self) -> Hashable:
        """What a server or its chat template must support to take it: tools, their results, and images."""
        results = any(message["role"] == "tool" for message in self.body["messages"])
        return "tools" in self.body, results, bool(self.pixels)

    def as_check(self, **fields: Any) -> "Request":
        """For a question about the server, which needs no more of a reply than one token."""
        return replace(self, body={**self.body, "max_tokens": 1, **fields})

    @cached_property
    def _text_bytes(self) -> int:
        return sum(len(text.encode()) for text in _texts(self.body))


def _texts(body: dict[str, Any]) -> Iterator[str]:
    """All of a request but its images."""
    yield json.dumps({**body, "messages": None}, ensure_ascii=False)
    for message in body["messages"]:
        if isinstance(content := message["content"], list):
            content = [part for part in content if part["type"] == "text"]
        yield json.dumps({**message, "content": content}, ensure_ascii=False)


@dataclass(frozen=True)
class Key:
    """It goes only to a server that the user has tied it to, and never in the clear. Without a value, none is sent."""

    variable: str = ""
    value: str = field(default="", repr=False)

    @property
    def advice(self) -> str:
        """For when the server asks who is there."""
        if self.value:
            return f"the key in {self.variable} was refused"
        if self.variable:
            return f"set {self.variable} to your key"
        return (
            f"no key was sent, as {KEY_VARIABLE} goes only to OpenAI or to {URL_VARIABLE}. "
            "Name the variable that holds this server's key: URL#MODEL,key_variable=NAME"
        )

    def hidden_in(self, text: str) -> str:
        """A server may repeat the key."""
        if len(self.value) < SHORTEST_SECRET:
            return text
        return text.replace(self.value, "<key>").replace(quote(self.value, safe=""), "<key>")


def key_for(url: str, variable: str | None) -> Key:
    """The key in `variable`. By default that is OPENAI_API_KEY for the one server that it belongs to, and else none."""
    private = url.startswith("https://") or is_local(url)
    if not variable:
        own = _origin(url) == _origin(os.environ.get(URL_VARIABLE, "").strip() or OPENAI)
        return _read(KEY_VARIABLE) if own and private else Key()
    if not (key := _read(variable)).value:  # it is not repeated, as it may be the key itself
        raise InputError(f"{url}: key_variable must be the name of an environment variable that holds the key")
    if not private:
        raise InputError(f"{url}: a key is not sent to another machine in the clear; use https:// or an SSH tunnel")
    return key


def is_local(url: str) -> bool:
    """Servers print 0.0.0.0 as their address, and that reaches this machine too."""
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


def _read(variable: str) -> Key:
    value = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", value):
        raise InputError(f"{variable}: holds characters that no key has; copy it again")
    return Key(variable, value)


def _origin(url: str) -> tuple[str, str | None, int]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise InputError(f"{URL_VARIABLE} is not a URL") from None


class Connection:
    """The `optional` fields of a request are left out for a server that refuses them."""

    def __init__(self, url: str, key_variable: str | None, timeout: float, optional: Collection[str]) -> None:
        self.url, self._timeout, self._optional = url, timeout, optional
        self._key = key_for(url, key_variable)
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key.value}"} if self._key.value else {},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
            limits=httpx2.Limits(max_connections=None),
            follow_redirects=True,  # httpx drops the key on the way to another origin
            trust_env=not (url.startswith("http://") and is_local(url)),  # a proxy could read the key
        )
        self._reached = False
        self._renaming: Renaming | None = None  # settled by the first answer

    def send(self, request: Mapping[str, Any]) -> Completion:
        """Raises `Failed` when this request fails, and `RunError` when every other would too."""
        settled = self._renaming
        renaming = settled or {}
        while True:
            body = {name: value for field, value in request.items() if (name := renaming.get(field, field))}
            try:
                completion = self._send(body, request["max_tokens"])
            except Failed as error:
                if settled is not None or not (change := self._change(body, error)):
                    raise
                renaming = renaming | change
            else:
                self._settle(renaming)
                return completion

    def _settle(self, renaming: Renaming) -> None:
        if self._renaming is None:
            self._renaming = renaming
            if refused := sorted(field for field, name in renaming.items() if not name):
                warnings.warn(f"{self.url} refuses {', '.join(refused)}, so its own defaults hold", stacklevel=1)

    def _change(self, body: Mapping[str, Any], error: Failed) -> Renaming:
        """What to try next. A server that does not say which field it refuses gets none of the optional ones.

        A schema is the last to go, since it does most for the answer.
        """
        if error.status not in BAD_REQUEST or error.full:
            return {}
        if "max_tokens" in body and "max_completion_tokens" in str(error):
            return {"max_tokens": "max_completion_tokens"}
        optional = [field for field in self._optional if field in body]
        named = [field for field in optional if re.search(rf"\b{field}\b", str(error))]
        return dict.fromkeys(named or [field for field in optional if field != "response_format"] or optional)

    def _send(self, body: dict[str, Any], max_tokens: int) -> Completion:
        status, headers, content = self._exchange(body)
        self._reached = True
        try:
            # Half a character could be neither sent back nor shown, so it becomes a question mark.
            text = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace").decode()
            response = json.loads(self._key.hidden_in(text))
        except (ValueError, RecursionError):
            response = self._key.hidden_in(content.decode(errors="replace"))
        if status == 200:
            with suppress(ValueError):
                completion = _read_completion(response, max_tokens)
                if (finish := response["choices"][0].get("finish_reason")) in ("error", "abort"):
                    raise Failed(f"the reply ended as {finish}", again=True, billed=True)
                return completion
        return _read_refusal(self.url, self._key, status, headers, response)

    def _exchange(self, body: dict[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream("POST", f"{self.url}/chat/completions", json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise Failed("the response is over the limit of 16 MiB", billed=True)
                    if time.monotonic() > deadline:  # the client's timeout starts again with every byte
                        raise httpx2.ReadTimeout("")
                return response.status_code, response.headers, bytes(content)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = f"cannot be reached ({self._key.hidden_in(str(error))})"
            if not self._reached:
                raise RunError(f"{self.url}: {cause}. Check the URL, and that the server is running") from None
            raise Failed(cause, again=True) from None
        except httpx2.TimeoutException:
            raise Failed(f"no answer within the timeout of {self._timeout:g} s", again=True, billed=True) from None
        except httpx2.HTTPError:
            raise Failed("the connection broke", again=True, billed=True) from None


def _read_completion(response: Any, max_tokens: int) -> Completion:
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
    return Completion(content=content, reasoning=reasoning.strip(), calls=calls, problem=problem, **_usage(response))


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


def _read_refusal(url: str, key: Key, status: int, headers: Mapping[str, str], response: Any) -> Completion:
    """An error about the model's reply completes it. Others raise `Failed`, or `RunError` if every request would."""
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
            return Completion(problem=problem)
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
