"""Whether a request that keeps failing is the model's doing or the server's, whatever the error's wording.

Servers report a reply that they cannot parse, or a full context, with the same statuses as their own faults. So the
request is sent once more, alone, between two controls: requests of its kind that the server has answered before. An
outage fails the controls too, and a chat template that cannot take this kind of request has answered none.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from agentlab.planner.endpoint.answers import Answer
from agentlab.planner.endpoint.refusals import BAD_REQUEST, Failed
from agentlab.planner.endpoint.request import Request


def is_suspect(request: Request, error: Failed) -> bool:
    """A gateway's status, a rate limit and silence are never the model's, nor is a first prompt that is refused."""
    return error.status == 500 or (error.status in BAD_REQUEST and not request.is_first)


class Controls:
    def __init__(self) -> None:
        self._answered: dict[Hashable, Request] = {}  # the first of each kind
        self._sent = 0
        self._reliable = True  # a server that has failed a control is not believed about the model again

    def note(self, request: Request) -> None:
        self._answered.setdefault(request.kind, request)

    def passed(self, request: Request, send: Callable[[Request], Answer]) -> bool:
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
