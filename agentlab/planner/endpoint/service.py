"""From a request to its answer and price: the cache, the cap, retries and the account."""

import threading
from concurrent.futures import CancelledError
from contextlib import nullcontext
from functools import partial

from agentlab.episode import Cost
from agentlab.errors import RunError
from agentlab.planner.endpoint.answers import FULL, Answer
from agentlab.planner.endpoint.blame import Controls, Traffic, is_suspect
from agentlab.planner.endpoint.cache import ResponseCache
from agentlab.planner.endpoint.clipping import ClipGuard
from agentlab.planner.endpoint.connection import Connection
from agentlab.planner.endpoint.refusals import Failed
from agentlab.planner.endpoint.request import BYTES_A_TOKEN, Request
from agentlab.planner.endpoint.spending import Hold, SpendingCap, Usage

FIRST_WAIT = 0.5  # seconds, doubled after each try
RATE_LIMIT_FACTOR = 8  # such limits are usually by the minute
LONGEST_WAIT = 60
MAX_FAILURES = 16  # requests in a row


class _Blamed(Exception):
    """The model's failure, found from the server's error. It is not cached, as another server may well answer."""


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
        self._traffic, self._controls, self._clipping = Traffic(), Controls(), ClipGuard(connection.url)
        self._lock = threading.Lock()

    def ask(self, request: Request, cancelled: threading.Event) -> tuple[Answer, Cost]:
        """A request that has left is seen through and cached even when it is cancelled, as it will be billed."""
        try:
            answer = self._cached(request, cancelled)
        except _Blamed as blamed:
            answer = Answer(problem=str(blamed), input_tokens=0, output_tokens=0)
        except Failed as error:
            self._count_failure(error)
            raise
        return answer, self._cost(request, answer)

    def _cached(self, request: Request, cancelled: threading.Event) -> Answer:
        if not self.cache:
            return self._fetch(request, cancelled)
        key = self.cache.key(self.connection.url, request.seed, request.body)
        with self.cache.claim(key):
            if answer := self.cache.get(key):
                with self._lock:
                    self.usage += Usage(cached=1, estimated=answer.input_tokens is None)
                return answer
            answer = self._fetch(request, cancelled)
            self.cache.put(key, answer)
            return answer

    def _fetch(self, request: Request, cancelled: threading.Event) -> Answer:
        def check(question: Request) -> Answer:
            with self._traffic.together():
                return self._check(question, cancelled)

        try:
            answer = self._send_with_retries(request, cancelled)
        except Failed as error:
            if not is_suspect(request, error) or not (error.full or self.retries):
                raise
            with self._traffic.alone():
                answer = self._examine(request, error, cancelled)
        self._clipping.check(request, answer.input_tokens, check)
        self._controls.note(request)
        with self._lock:
            self.usage += Usage(requests=1, estimated=answer.input_tokens is None)
            self._failures = 0
        return answer

    def _send_with_retries(self, request: Request, cancelled: threading.Event) -> Answer:
        tries = 0
        while True:
            try:
                with self._traffic.together():
                    return self._send(request, cancelled)
            except Failed as error:
                if not error.again or tries == self.retries:
                    raise
                usual = FIRST_WAIT * 2 ** min(tries, 10) * (RATE_LIMIT_FACTOR if error.status == 429 else 1)
                cancelled.wait(min(usual, LONGEST_WAIT) if error.wait is None else error.wait)
                tries += 1

    def _examine(self, request: Request, error: Failed, cancelled: threading.Event) -> Answer:
        """The last try, with no other request on its way. Raises `_Blamed` if the failure is the model's."""
        check = partial(self._check, cancelled=cancelled)
        if not error.full and not self._controls.passed(request, check):
            raise error
        try:
            return self._send(request, cancelled)
        except Failed as last:
            if last.full and not request.is_first:
                raise _Blamed(FULL) from None
            repeated = last.status == error.status and not (error.full or last.full)
            if repeated and self._controls.passed(request, check):
                raise _Blamed(f"the server fails on this turn alone, with {last}") from None
            raise

    def _check(self, question: Request, cancelled: threading.Event) -> Answer:
        answer = self._send(question, cancelled)
        with self._lock:
            self.usage += Usage(checks=1)
        return answer

    def _send(self, request: Request, cancelled: threading.Event) -> Answer:
        """Where the bill is unknown, the cap is charged the most that it can be."""
        most = self._price(request.most_tokens, request.body["max_tokens"])
        with self.cap.holding(most) if self.cap else nullcontext(Hold(most)) as hold:
            try:
                if cancelled.is_set():
                    raise CancelledError
                answer = self.connection.send(request.body)
            except (Failed, RunError, CancelledError) as error:
                hold.charge = most if isinstance(error, Failed) and error.billed else 0.0
                raise
            cost = self._cost(request, answer)
            hold.charge = most if answer.input_tokens is None else cost.money
        with self._lock:
            self.usage += Usage(input_tokens=cost.input_tokens, output_tokens=cost.output_tokens, money=cost.money)
        return answer

    def _count_failure(self, error: Failed) -> None:
        with self._lock:
            self._failures = (self._failures + 1) % MAX_FAILURES
            if not self._failures:
                last = f"{self.connection.url}: {error}"
                raise RunError(f"{MAX_FAILURES} requests in a row have failed. The last: {last}") from None

    def _cost(self, request: Request, answer: Answer) -> Cost:
        read, written = answer.input_tokens, answer.output_tokens
        if read is None or written is None:
            said = "".join([answer.reasoning, answer.content, *map("".join, answer.calls)]).encode()
            read, written = request.likely_tokens, min(len(said) // BYTES_A_TOKEN + 1, request.body["max_tokens"])
        return Cost(read, written, min(answer.reasoning_tokens or 0, written), self._price(read, written))

    def _price(self, read: int, written: int) -> float:
        return (read * self.prices[0] + written * self.prices[1]) / 1e6
