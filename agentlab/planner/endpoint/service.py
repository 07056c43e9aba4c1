"""From a request to its answer and price: the cache, the cap, retries and the account."""

import json
import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from agentlab.episode import Cost
from agentlab.errors import RunError
from agentlab.planner.endpoint.answers import Answer
from agentlab.planner.endpoint.cache import ResponseCache
from agentlab.planner.endpoint.connection import Connection, Failed
from agentlab.planner.endpoint.spending import Hold, SpendingCap, Usage

FIRST_WAIT = 0.5  # seconds, doubled after each try
RATE_LIMIT_FACTOR = 8  # such limits are usually by the minute
LONGEST_WAIT = 60
MAX_FAILURES = 16  # requests in a row
# For an estimate where the server counts nothing, and for a bound that its count will not pass.
BYTES_A_TOKEN, PIXELS_A_TOKEN = 4, 750
FEWEST_PIXELS_A_TOKEN, TEMPLATE_TOKENS = 50, 512


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    seed: int  # the context's own, which tells rollouts apart
    pixels: int

    @property
    def text_bytes(self) -> int:
        return sum(len(text.encode()) for text in _texts(self.body))


class Service:
    """Any number of threads may ask at once."""

    def __init__(
        self,
        connection: Connection,
        cache: ResponseCache | None,
        cap: SpendingCap | None,
        prices: tuple[float, float],
        retries: int,
    ) -> None:
        self.connection, self.cache, self.cap, self.prices, self.retries = connection, cache, cap, prices, retries
        self.usage, self._failures = Usage(), 0
        self._lock = threading.Lock()

    def ask(self, request: Request, cancelled: threading.Event) -> tuple[Answer, Cost]:
        """A request that has left is seen through and cached even when it is cancelled, as it will be billed."""
        if not self.cache:
            return self._fetch(request, cancelled)
        key = self.cache.key(self.connection.url, request.seed, request.body)
        with self.cache.claim(key):
            if answer := self.cache.get(key):
                with self._lock:
                    self.usage += Usage(cached=1, estimated=answer.input_tokens is None)
                return answer, self._cost(request, answer)
            answer, cost = self._fetch(request, cancelled)
            self.cache.put(key, answer)
            return answer, cost

    def _fetch(self, request: Request, cancelled: threading.Event) -> tuple[Answer, Cost]:
        tries = 0
        while True:
            try:
                return self._try(request, cancelled)
            except Failed as error:
                if not error.again or tries == self.retries:
                    self._count_failure(error)
                    raise
                usual = FIRST_WAIT * 2 ** min(tries, 10) * (RATE_LIMIT_FACTOR if error.status == 429 else 1)
                cancelled.wait(min(usual, LONGEST_WAIT) if error.wait is None else error.wait)
                tries += 1

    def _try(self, request: Request, cancelled: threading.Event) -> tuple[Answer, Cost]:
        """Where the bill is unknown, the cap is charged the most that it can be."""
        longest = request.text_bytes + request.pixels // FEWEST_PIXELS_A_TOKEN + TEMPLATE_TOKENS
        most = self._price(longest, request.body["max_tokens"])
        with self.cap.holding(most) if self.cap else nullcontext(Hold(most)) as hold:
            try:
                if cancelled.is_set():
                    raise CancelledError
                answer = self.connection.send(request.body)
            except (Failed, RunError, CancelledError) as error:
                hold.charge = most if isinstance(error, Failed) and error.billed else 0.0
                raise
            cost, estimated = self._cost(request, answer), answer.input_tokens is None
            hold.charge = most if estimated else cost.money
        with self._lock:
            self.usage += Usage(1, 0, estimated, cost.input_tokens, cost.output_tokens, cost.money)
            self._failures = 0
        return answer, cost

    def _count_failure(self, error: Failed) -> None:
        with self._lock:
            self._failures = (self._failures + 1) % MAX_FAILURES
            if not self._failures:
                raise RunError(f"{MAX_FAILURES} requests in a row have failed. The last: {error}") from None

    def _cost(self, request: Request, answer: Answer) -> Cost:
        read, written = answer.input_tokens, answer.output_tokens
        if read is None or written is None:
            said = "".join([answer.reasoning, answer.content, *map("".join, answer.calls)]).encode()
            read = math.ceil(request.text_bytes / BYTES_A_TOKEN + request.pixels / PIXELS_A_TOKEN)
            written = min(len(said) // BYTES_A_TOKEN + 1, request.body["max_tokens"])
        return Cost(read, written, min(answer.reasoning_tokens or 0, written), self._price(read, written))

    def _price(self, read: int, written: int) -> float:
        return (read * self.prices[0] + written * self.prices[1]) / 1e6


def _texts(body: dict[str, Any]) -> Iterator[str]:
    """All of a request but its images."""
    yield json.dumps({**body, "messages": None}, ensure_ascii=False)
    for message in body["messages"]:
        if isinstance(content := message["content"], list):
            content = [part for part in content if part["type"] == "text"]
        yield json.dumps({**message, "content": content}, ensure_ascii=False)
