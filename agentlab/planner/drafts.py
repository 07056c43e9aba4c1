"""Guesses at the next tokens, which the sampler checks in the same forward pass as the current one.

A guess is used only where the token that was really sampled equals it, so guessing changes the speed and nothing else.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from agentlab.planner.sampling import Request

ORDER = 3
LOOK_BACK = 160
MAX_ENTRIES = 200_000


class Drafter:
    def __init__(self) -> None:
        self._following: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, request: Request) -> None:
        if len(self._following) > MAX_ENTRIES:
            self._following.clear()
        ids = request.ids
        for i in range(len(ids) - len(request.output), len(ids)):
            for order in range(1, ORDER + 1):
                self._following[tuple(ids[i - order : i])][ids[i]] += 1

    def guess(self, request: Request, count: int) -> list[int]:
        """What usually followed in earlier replies, or else what followed earlier in this context, as in a copy."""
        ids = request.ids[-LOOK_BACK:]
        count = min(count, request.max_tokens - len(request.output) - 1)
        start = len(ids)
        while len(ids) - start < count:
            token = self._usual(ids)
            token = _copied(ids) if token is None else token
            if token is None or token in request.stop_ids:
                break
            ids.append(token)
        return ids[start:]

    def _usual(self, ids: Sequence[int]) -> int | None:
        for order in range(ORDER, 0, -1):
            if (seen := self._following.get(tuple(ids[-order:]))) and seen.total() > 2:
                token, times = seen.most_common(1)[0]
                return token if times > 0.4 * seen.total() else None
        return None


def _copied(ids: Sequence[int]) -> int | None:
    places = [i for i in range(1, len(ids) - 1) if ids[i] == ids[-1]]
    return ids[max(places, key=lambda i: (ids[i - 1] == ids[-2], i)) + 1] if places else None
