"""From a request to its completion and price: the cache, the cap, retries, and checks of the server.

The cache has one JSON file for each completion, named for a hash of the URL, the rollout's seed and the whole request.
It holds `format_version` (1) and `answer`, the fields of a `Completion`, and neither the prompt nor the key.
"""

import hashlib
import json
import math
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import tenacity

from agentlab.episode import Cost
from agentlab.errors import InputError, RunError
from agentlab.files import write_text
from agentlab.planner.endpoint.connection import BAD_REQUEST, BYTES_A_TOKEN, Connection, Failed, Request
from agentlab.planner.formats import CONTEXT_FULL, Completion

FIRST_WAIT = 0.5  # seconds, doubled after each try
RATE_LIMIT_FACTOR = 8  # such limits are usually by the minute
LONGEST_WAIT = 60
MAX_FAILURES = 16  # requests in a row

FORMAT_VERSION = 1
MAX_BYTES = 64 * 2**20

PADDING = " one two three four"
ROUND = 256  # the size of a context is usually a multiple of it
DOUBTFUL, IMPLAUSIBLE = 2, 4  # how many times fewer tokens than estimated


@dataclass(frozen=True)
class Usage:
    """Of one policy since it was made. Replies from the cache add no tokens and no money."""

    requests: int = 0  # that were answered
    cached: int = 0
    estimated: int = 0  # replies whose tokens the server did not count
    input_tokens: int = 0
    output_tokens: int = 0
    money: float = 0.0
    checks: int = 0  # requests that only tested the server; their tokens and money are counted too

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass
class Hold:
    charge: float  # the most that the request can cost, until its real price is known


class SpendingCap:
    """A limit that several endpoints can share.

    A request is sent only while the most that it can cost fits beside what is spent and what is on its way. That
    is a token for each byte or 50 pixels, 512 for the template, and the whole limit of the reply. A request whose bill
    is unknown, after a timeout or without usage, counts at that bound.
    """

    def __init__(self, limit: float) -> None:
        if not 0 <= limit < math.inf:
            raise InputError(f"max_cost must be 0 or more, not {limit}")
        self.limit, self.spent = limit, 0.0
        self._held: list[float] = []
        self._settled = threading.Condition()

    @contextmanager
    def holding(self, most: float) -> Iterator[Hold]:
        """Waits for the requests on their way, since they usually cost far less than was held for them."""
        with self._settled:
            while most and self.spent + sum(self._held) + most > self.limit:
                if not self._held:
                    raise RunError(
                        f"stopped at the spending cap of {self.limit:g}: up to {self.spent:.4g} is spent, and the next "
                        f"request could cost {most:.4g}"
                    )
                self._settled.wait()
            self._held.append(most)
        hold = Hold(most)
        try:
            yield hold
        finally:
            with self._settled:
                self._held.remove(most)
                self.spent += hold.charge
                self._settled.notify_all()


class ResponseCache:
    """One file for each completion, so that threads and processes can share a folder and a crash spoils nothing."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be the cache's folder: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{folder}: cannot be the cache's folder, as it is read-only")
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    @staticmethod
    def key(*request: object) -> str:
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def claim(self, key: str) -> threading.Lock:
        """Held while a request is on its way, so that a second asker waits for its answer and does not pay again."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def get(self, key: str) -> Completion | None:
        """A damaged file is a miss."""
        path = self.folder / f"{key}.json"
        try:
            with path.open("rb") as file:
                record = json.loads(file.read(MAX_BYTES))
            version = record["format_version"]
            if version == FORMAT_VERSION:
                return Completion.model_validate(record["answer"])
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return None
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")

    def put(self, key: str, completion: Completion) -> None:
        record = {"format_version": FORMAT_VERSION, "answer": completion.model_dump(exclude_defaults=True)}
        write_text(self.folder / f"{key}.json", json.dumps(record) + "\n")


class Controls:
    """Whether a request that keeps failing is the model's doing or the server's, whatever the error's wording.

    Servers report a reply that they cannot parse, or a full context, with the same statuses as their own faults. So the
    request is sent once more, alone, between two controls: requests of its kind that the server has answered before. An
    outage fails the controls too, and a chat template that cannot take this kind of request has answered none. A server
    that always fails on one prompt, and on no other, cannot be told from a model that always breaks there.
    """

    def __init__(self) -> None:
        self._answered: dict[Hashable, Request] = {}  # the first of each kind
        self._sent = 0
        self._reliable = True  # a server that has failed a control is not believed about the model again

    def note(self, request: Request) -> None:
        self._answered.setdefault(request.kind, request)

    def passed(self, request: Request, send: Callable[[Request], Completion]) -> bool:
        """Until one of its kind is answered, `request` is its own control, cut to a reply too short to be at fault."""
        if not self._reliable:
            return False
        control = self._answered.get(request.kind, request)
        self._sent += 1
        try:
            send(control.as_check(seed=self._sent))  # a new seed, so that no cache can answer for the server
        except Failed as error:
            if control is not request and error.status in (*BAD_REQUEST, 500):
                self._reliable = False
            return False
        return True


class Traffic:
    """Lets a request have the server to itself. Those that llama.cpp runs together share one context, and all fail."""

    def __init__(self) -> None:
        self._open = 0
        self._door = threading.Lock()
        self._changed = threading.Condition()

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._door, self._changed:
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._open)
            yield


class ClipGuard:
    """Notices that a server answered after it had silently dropped a part of the prompt.

    Ollama drops the oldest messages, beginning with the goal, and then cuts what is left to the size of its context.
    Either way, words that are added to the goal do not raise its count of the prompt's tokens. That is tried only for
    a prompt that is the longest so far, and whose count looks too small or too round. It cannot see clipping by a
    server that reports no usage, or that keeps the goal and drops later messages.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._longest = (0, 0)  # the estimate and the count of the longest prompt that was read whole
        self._counts = True  # False for a server that reports one number for every prompt
        self._lock = threading.Lock()

    def check(self, request: Request, counted: int | None, send: Callable[[Request], Completion]) -> None:
        """Raises `RunError` for a clipped prompt, and `Failed` for an implausible count that cannot be checked."""
        with self._lock:
            longer = request.likely_tokens - self._longest[0]
            if not counted or not self._counts or longer <= 0:
                return
            if counted - self._longest[1] < longer // DOUBTFUL or counted % ROUND == 0:
                self._examine(request, counted, send)
            self._longest = (request.likely_tokens, counted)

    def _examine(self, request: Request, counted: int, send: Callable[[Request], Completion]) -> None:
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

    def ask(self, request: Request, cancelled: threading.Event) -> tuple[Completion, Cost]:
        """A request that has left is seen through and cached even when it is cancelled, as it will be billed."""
        try:
            completion = self._cached(request, cancelled)
        except _Blamed as blamed:
            completion = Completion(problem=str(blamed), input_tokens=0, output_tokens=0)
        except Failed as error:
            self._count_failure(error)
            raise
        return completion, self._cost(request, completion)

    def _cached(self, request: Request, cancelled: threading.Event) -> Completion:
        if not self.cache:
            return self._fetch(request, cancelled)
        key = self.cache.key(self.connection.url, request.seed, request.body)
        with self.cache.claim(key):
            if completion := self.cache.get(key):
                with self._lock:
                    self.usage += Usage(cached=1, estimated=completion.input_tokens is None)
                return completion
            completion = self._fetch(request, cancelled)
            self.cache.put(key, completion)
            return completion

    def _fetch(self, request: Request, cancelled: threading.Event) -> Completion:
        def check(question: Request) -> Completion:
            with self._traffic.together():
                return self._check(question, cancelled)

        try:
            completion = self._send_with_retries(request, cancelled)
        except Failed as error:
            if not _is_suspect(request, error) or not (error.full or self.retries):
                raise
            with self._traffic.alone():
                completion = self._examine(request, error, cancelled)
        self._clipping.check(request, completion.input_tokens, check)
        self._controls.note(request)
        with self._lock:
            self.usage += Usage(requests=1, estimated=completion.input_tokens is None)
            self._failures = 0
        return completion

    def _send_with_retries(self, request: Request, cancelled: threading.Event) -> Completion:
        def send() -> Completion:
            with self._traffic.together():
                return self._send(request, cancelled)

        def sleep(seconds: float) -> None:
            cancelled.wait(seconds)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Failed) and error.again),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=_pause,
            sleep=sleep,
            reraise=True,
        )
        return retrying(send)

    def _examine(self, request: Request, error: Failed, cancelled: threading.Event) -> Completion:
        """The last try, with no other request on its way. Raises `_Blamed` if the failure is the model's."""
        check = partial(self._check, cancelled=cancelled)
        if not error.full and not self._controls.passed(request, check):
            raise error
        try:
            return self._send(request, cancelled)
        except Failed as last:
            if last.full and not request.is_first:
                raise _Blamed(CONTEXT_FULL) from None
            repeated = last.status == error.status and not (error.full or last.full)
            if repeated and self._controls.passed(request, check):
                raise _Blamed(f"the server fails on this turn alone, with {last}") from None
            raise

    def _check(self, question: Request, cancelled: threading.Event) -> Completion:
        completion = self._send(question, cancelled)
        with self._lock:
            self.usage += Usage(checks=1)
        return completion

    def _send(self, request: Request, cancelled: threading.Event) -> Completion:
        """Where the bill is unknown, the cap is charged the most that it can be."""
        most = self._price(request.most_tokens, request.body["max_tokens"])
        with self.cap.holding(most) if self.cap else nullcontext(Hold(most)) as hold:
            try:
                if cancelled.is_set():
                    raise CancelledError
                completion = self.connection.send(request.body)
            except (Failed, RunError, CancelledError) as error:
                hold.charge = most if isinstance(error, Failed) and error.billed else 0.0
                raise
            cost = self._cost(request, completion)
            hold.charge = most if completion.input_tokens is None else cost.money
        with self._lock:
            self.usage += Usage(input_tokens=cost.input_tokens, output_tokens=cost.output_tokens, money=cost.money)
        return completion

    def _count_failure(self, error: Failed) -> None:
        with self._lock:
            self._failures = (self._failures + 1) % MAX_FAILURES
            if not self._failures:
                last = f"{self.connection.url}: {error}"
                raise RunError(f"{MAX_FAILURES} requests in a row have failed. The last: {last}") from None

    def _cost(self, request: Request, completion: Completion) -> Cost:
        read, written = completion.input_tokens, completion.output_tokens
        if read is None or written is None:
            said = "".join([completion.reasoning, completion.content, *map("".join, completion.calls)]).encode()
            read, written = request.likely_tokens, min(len(said) // BYTES_A_TOKEN + 1, request.body["max_tokens"])
        return Cost(read, written, min(completion.reasoning_tokens or 0, written), self._price(read, written))

    def _price(self, read: int, written: int) -> float:
        return (read * self.prices[0] + written * self.prices[1]) / 1e6


def _is_suspect(request: Request, error: Failed) -> bool:
    """A gateway's status, a rate limit and silence are never the model's, nor is a first prompt that is refused."""
    return error.status == 500 or (error.status in BAD_REQUEST and not request.is_first)


def _pause(state: Any) -> float:
    """The wait that the server asked for, or else one that doubles."""
    error = state.outcome.exception()
    first = FIRST_WAIT * (RATE_LIMIT_FACTOR if error.status == 429 else 1)
    return tenacity.wait_exponential(first, max=LONGEST_WAIT)(state) if error.wait is None else error.wait
