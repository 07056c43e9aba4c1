"""An endpoint as a policy: its name and options, and a thread for each request."""

import json
import math
import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentlab.credentials import ADVICE, refuse_secrets
from agentlab.episode import Context, Cost, Reply
from agentlab.errors import InputError, RunError, unknown
from agentlab.planner.chat import CHAT_FORMATS, Body, Chat
from agentlab.planner.endpoint.connection import Connection, Failed, Request
from agentlab.planner.endpoint.service import ResponseCache, Service, SpendingCap, Usage
from agentlab.planner.formats import (
    SETTINGS,
    Completion,
    Format,
    message_images,
    message_texts,
    read_settings,
    turn_rng,
)
from agentlab.planner.mobile_use import FORMATS
from agentlab.planner.taps import screen_format

CALL_FORMATS = (*CHAT_FORMATS, *FORMATS)
OWN_FIELDS = ("model", "messages", "tools", "max_tokens", "max_completion_tokens", "temperature", "seed", "n", "stream")
# A local model samples from its whole distribution, and servers narrow it unless they are told not to.
SAMPLING = {
    "top_p": 1.0,
    "top_k": -1,  # SGLang and older versions of vLLM refuse 0
    "min_p": 0.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,  # llama.cpp's name for it
}
OPTIONAL = {"seed", "response_format", *SAMPLING}
LEAST = {"concurrency": 1, "max_tokens": 1, "timeout": 0.001}
EXAMPLE = "http://localhost:8000/v1"
# Those that an endpoint's name can give, each with its reader and what that takes.
OPTIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys(("call_format", "cache", "key_variable"), (str, "text")),
    **dict.fromkeys(("concurrency", "retries", "max_tokens"), (int, "a whole number")),
    **dict.fromkeys(("temperature", "input_price", "output_price", "max_cost", "timeout"), (float, "a number")),
    "text_only": (lambda word: bool(("false", "true").index(word.lower())), "true or false"),
}


@dataclass
class _Asked:
    context: Context
    cancelled: threading.Event = field(default_factory=threading.Event)
    stopped_by: RunError | None = None
    reply: Future[Reply] = field(init=False)


class EndpointPolicy:
    """A model behind an OpenAI-compatible server. A URL without a path gets `/v1`.

    - `call_format` is `native` for tool schemas and `tool_calls`, `compact` for a server that parses no calls,
      `mobile_use` or `mobile_use_grid`. By default it is `native`, or that of the checkpoint that `model` names.
    - `temperature` is sent with a seed that differs for each rollout and turn.
    - `concurrency` is the number of requests at a time.
    - `cache` is a folder of replies.
    - `input_price` and `output_price` are for a million tokens, in any currency.
    - `max_cost` caps the spending, and needs both prices. Several endpoints can share one `SpendingCap`.
    - `key_variable` names the environment variable that holds this server's key.
    - `timeout`, in seconds, and `retries` hold for each request.
    - `max_tokens` limits a reply in place of the caller's budget, as for a judge that reasons first.
    - `text_only` sends no images.
    - `screen_text` adds the text view to a `mobile_use` prompt.
    - `extra_body` has more fields for each request, such as `{"reasoning_effort": "low"}`.

    All but the last two can be part of a policy's name. Each request switches off `top_p`, `top_k`, `min_p` and the
    penalties, unless `extra_body` sets them. Those that the server refuses are left out, with a warning.

    A request that fails gives a reply with a `failure`. What no later request could get past raises `RunError`: a wrong
    key, URL or model, a spent quota, `max_cost`, or a long run of failures. Several threads may call `act` at once.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        call_format: str | None = None,
        temperature: float = 1.0,
        concurrency: int = 8,
        cache: str | Path | None = None,
        input_price: float | None = None,
        output_price: float | None = None,
        max_cost: float | SpendingCap | None = None,
        key_variable: str | None = None,
        timeout: float = 300.0,
        retries: int = 4,
        max_tokens: int | None = None,
        text_only: bool = False,
        screen_text: bool = False,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self.url, self.model = base_url(url), model.strip()
        refuse_secrets([self.url, self.model], "an endpoint's name")
        refuse_secrets(extra_body, "extra_body")
        if not self.model:
            raise InputError(f"{self.url}: name the model, with --model NAME or as {self.url}#NAME")
        prices = {"input_price": input_price, "output_price": output_price}
        limits = {"concurrency": concurrency, "retries": retries, "timeout": timeout, "max_tokens": max_tokens}
        for name, value in {"temperature": temperature, **prices, **limits}.items():
            if value is not None and not LEAST.get(name, 0) <= value < math.inf:
                raise InputError(f"{name} must be {LEAST.get(name, 0)} or more, not {value}")
        self.priced = None not in prices.values()
        if not self.priced and (input_price, output_price, max_cost) != (None, None, None):
            raise InputError(f"{self.model}: a cost or a cap needs both input_price and output_price, even if one is 0")
        for name in (extra_body or {}).keys() & set(OWN_FIELDS):
            raise InputError(f"extra_body may not set {name}, which agentlab sets or counts on")
        checkpoint = os.path.isfile(os.path.join(self.model, SETTINGS))
        call_format = call_format or (read_settings(self.model)["call_format"] if checkpoint else "native")
        if call_format not in CALL_FORMATS:
            raise unknown("call format", call_format, CALL_FORMATS)
        self.format: Format[Body] = (
            screen_format(call_format, screen_text=screen_text) if call_format in FORMATS else Chat(call_format)
        )
        self.name = Path(self.model).resolve().name if os.path.isdir(self.model) else self.model
        self.temperature, self.concurrency, self.text_only = temperature, concurrency, text_only
        self._max_tokens, self._extra = max_tokens, dict(extra_body or {})
        cap = max_cost if isinstance(max_cost, SpendingCap | None) else SpendingCap(max_cost)
        connection = Connection(self.url, key_variable, timeout, optional=OPTIONAL - self._extra.keys())
        kept = ResponseCache(cache) if cache else None
        self._service = Service(connection, kept, cap, (input_price or 0.0, output_price or 0.0), retries)
        self._threads = ThreadPoolExecutor(concurrency, "endpoint")
        self._asked: dict[Hashable, _Asked] = {}
        self._lock = threading.RLock()

    @property
    def usage(self) -> Usage:
        return self._service.usage

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        if len({context.handle for context in contexts}) < len(contexts):
            raise InputError("each context needs a handle of its own")
        try:
            with self._lock:
                for context in contexts:  # before anything new is sent
                    if (earlier := self._asked.get(context.handle)) and earlier.stopped_by:
                        raise earlier.stopped_by
                asked = [self._begin(context) for context in contexts]
            done = wait([each.reply for each in asked], return_when=FIRST_COMPLETED).done
            replies = [each.reply.result() if each.reply in done else None for each in asked]
        except BaseException:
            for context in contexts:
                self.release(context.handle)
            raise
        for context, reply in zip(contexts, replies, strict=True):
            if reply is not None:
                self.release(context.handle)
        return replies

    def release(self, handle: Hashable) -> None:
        with self._lock:
            if asked := self._asked.pop(handle, None):
                asked.cancelled.set()

    def _begin(self, context: Context) -> _Asked:
        asked = self._asked.get(context.handle)
        if asked is None or not (asked.context is context or asked.context == context):
            self.release(context.handle)
            asked = self._asked[context.handle] = _Asked(context)
            asked.reply = self._threads.submit(self._answer, asked)
        return asked

    def _answer(self, asked: _Asked) -> Reply:
        context = _without_images(asked.context) if self.text_only else asked.context
        try:
            if asked.cancelled.is_set():
                raise CancelledError
            prompt = self.format.prompt(context)
            completion, cost = self._service.ask(self._request(prompt.given, context), asked.cancelled)
        except Failed as error:
            return Reply(problem=f"{self.url}: {error}", failure=f"{self.url}: {error}")
        except CancelledError:
            raise asked.stopped_by or RunError(f"{self.name}: the request was called off") from None
        except RunError as error:
            with self._lock:
                for other in self._asked.values() if not asked.cancelled.is_set() else ():
                    other.stopped_by = error
                    other.cancelled.set()
            raise
        reply = prompt.reply(completion)
        cost = replace(cost, reasoning_tokens=_before_the_call(reply, completion, cost))
        return replace(reply, cost=cost, reasoning=completion.reasoning)

    def _request(self, chat: Body, context: Context) -> Request:
        body = {
            "model": self.model,
            **chat,
            "max_tokens": self._max_tokens or context.max_tokens,
            "temperature": float(self.temperature),
            "seed": turn_rng(context).getrandbits(31),
            **SAMPLING,
            **_held_to(context.schema),
            **self._extra,
        }
        try:
            body = json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: a tool's schema, a call or extra_body is not JSON: {error}") from None
        images = (image for message in context.messages for image in message_images(message))
        return Request(body, context.seed, sum(image.width * image.height for image in images))


def _held_to(schema: Mapping[str, Any] | None) -> Body:
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}}
    return {"response_format": form} if schema else {}


def _before_the_call(reply: Reply, completion: Completion, cost: Cost) -> int:
    """The reasoning tokens that the server counted, and of the others the share that the thought has of the text."""
    if not reply.actions:
        return cost.output_tokens
    uncounted = "" if cost.reasoning_tokens else completion.reasoning
    whole = len(uncounted + completion.content + "".join(map("".join, completion.calls)))
    share = len(uncounted + reply.thought) / whole
    return cost.reasoning_tokens + round(share * (cost.output_tokens - cost.reasoning_tokens))


def _without_images(context: Context) -> Context:
    messages = (replace(message, parts=tuple(message_texts(message))) for message in context.messages)
    return replace(context, messages=tuple(messages))


def read_name(name: str) -> dict[str, Any]:
    """The arguments that `URL#MODEL,option=value,...` gives. No message repeats a part that could be a secret."""
    url, _, fragment = name.partition("#")
    model, *pairs = (part.strip() for part in fragment.split(","))
    found: dict[str, Any] = {"url": (url := base_url(url)), **({"model": model} if model else {})}
    refuse_secrets(name, "an endpoint's name")
    for pair in pairs:
        option, equals, word = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"{url}: after the model's name and a comma comes option=value, as in timeout=60.5")
        if (option := option.lower().replace("-", "_")) not in OPTIONS:
            raise unknown("endpoint option", option, OPTIONS)
        read, kind = OPTIONS[option]
        try:
            found[option] = read(word)
        except ValueError:
            raise InputError(f"{url}: {option} must be {kind}, not {word!r}") from None
    return found


def base_url(url: str) -> str:
    """What comes before `/chat/completions`. A bare host gets `/v1`."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.strip().isprintable() or " " in url.strip():
        raise InputError(f"an endpoint's URL starts with http:// or https://, and has a host, as in {EXAMPLE}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"{parts.hostname}: an endpoint's URL may hold no user, password, query or fragment, since it is recorded. "
            f"{ADVICE}"
        )
    path = parts.path.rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path.removesuffix('/chat/completions') if path else '/v1'}"
