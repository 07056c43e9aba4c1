"""What an endpoint has cost, and the cap on it."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass

from agentlab.errors import InputError, RunError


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

    A request is sent only while the most that it can cost fits beside what is spent and what is on its way.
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
