"""The policy: each context becomes a request in a thread, and is answered as soon as its reply is there."""

import json
import math
import os
import random
import threading
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentlab.episode import ACTING, Context, Cost, Image, Reply
from agentlab.errors import InputError, RunError, unknown
from agentlab.planner.endpoint.answers import Answer
from agentlab.planner.endpoint.cache import ResponseCache
from agentlab.planner.endpoint.chat import Chat, plain_messages
from agentlab.planner.endpoint.connection import Connection
from agentlab.planner.endpoint.naming import base_url, refuse_secrets
from agentlab.planner.endpoint.refusals import Failed
from agentlab.planner.endpoint.request import Request
from agentlab.planner.endpoint.service import Service
from agentlab.planner.endpoint.spending import SpendingCap, Usage
from agentlab.planner.mobile_use import FORMATS, MobileUse
from agentlab.planner.settings import SETTINGS, read_settings

CALL_FORMATS = ("native", "compact", *FORMATS)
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
LEAST = {"concurrency": 1, "max_tokens": 1, "timeout": 0.001}


@dataclass
class _Asked:
    context: Context
    cancelled: threading.Event = field(default_factory=threading.Event)
    stopped_by: RunError | None = None
    reply: Future[Reply] = field(init=False)


class EndpointPolicy:
    """A model behind an OpenAI-compatible server. Prices are for a million tokens. `key_variable` names its key.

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
        self.format: Chat | MobileUse = (
            MobileUse.named(call_format, screen_text=screen_text) if call_format in FORMATS else Chat(call_format)
        )
        self.name = Path(self.model).resolve().name if os.path.isdir(self.model) else self.model
        self.temperature, self.concurrency, self.text_only = temperature, concurrency, text_only
        self._max_tokens, self._extra = max_tokens, dict(extra_body or {})
        cap = max_cost if isinstance(max_cost, SpendingCap | None) else SpendingCap(max_cost)
        connection = Connection(self.url, key_variable, timeout, optional={"seed", *SAMPLING} - self._extra.keys())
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
            return self._reply(*self._service.ask(self._request(context), asked.cancelled), context)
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

    def _speaker(self, context: Context) -> Chat | MobileUse:
        """A model of the screen gets compact calls where it does not operate it, as a planner or a judge."""
        operates = context.tools and context.role in ("agent", *ACTING)
        return self.format if operates or isinstance(self.format, Chat) else Chat("compact")

    def _request(self, context: Context) -> Request:
        speaker = self._speaker(context)
        body = {
            "model": self.model,
            **(
                speaker.request(context)
                if isinstance(speaker, Chat)
                else {"messages": plain_messages(speaker.chat(context))}
            ),
            "max_tokens": self._max_tokens or context.max_tokens,
            "temperature": float(self.temperature),
            "seed": random.Random(f"{context.seed}/{len(context.messages)}").getrandbits(31),
            **SAMPLING,
            **self._extra,
        }
        try:
            body = json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: a tool's schema, a call or extra_body is not JSON: {error}") from None
        images = (part for message in context.messages for part in message.parts if isinstance(part, Image))
        return Request(body, context.seed, sum(image.width * image.height for image in images))

    def _reply(self, answer: Answer, cost: Cost, context: Context) -> Reply:
        speaker = self._speaker(context)
        if isinstance(speaker, Chat) or answer.problem:
            reply = (speaker if isinstance(speaker, Chat) else Chat("compact")).reply(answer, context)
        else:  # a server that parses calls has taken them out of the text
            calls = (json.dumps({"name": name, "arguments": given}) for name, given in answer.calls)
            text = answer.content + "".join(f"<tool_call>{call}</tool_call>" for call in calls)
            reply = speaker.parse(text, speaker.size(context), context.tools)
        cost = replace(cost, reasoning_tokens=_before_the_call(reply, answer, cost))
        return replace(reply, cost=cost, reasoning=answer.reasoning)


def _before_the_call(reply: Reply, answer: Answer, cost: Cost) -> int:
    """The reasoning tokens that the server counted, and of the others the share that the thought has of the text."""
    if not reply.actions:
        return cost.output_tokens
    uncounted = "" if cost.reasoning_tokens else answer.reasoning
    whole = len(uncounted + answer.content + "".join(map("".join, answer.calls)))
    share = len(uncounted + reply.thought) / whole
    return cost.reasoning_tokens + round(share * (cost.output_tokens - cost.reasoning_tokens))


def _without_images(context: Context) -> Context:
    messages = (replace(m, parts=tuple(p for p in m.parts if not isinstance(p, Image))) for m in context.messages)
    return replace(context, messages=tuple(messages))
