"""The fast sampler: continuous batching over a cache that lasts across turns.

Episodes leave and join the batch between tokens. The prefix that they share is computed once, and rollouts of one task
run as one sequence until they differ. The cache is dropped when a weight changes. It keeps within a budget of memory,
so episodes may have to wait for a slot, or lose theirs and be read again.
"""

import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from agentlab.planner.fast import linears
from agentlab.planner.fast.attention import SHORT, Segment, SharedCache, extend, hooked
from agentlab.planner.models import computing_in
from agentlab.planner.sampling import Choose, Request, common_length

MAX_SEGMENT = 256  # a longer context is read over several passes, which bounds the attention scores
MAX_PASS = 768
FEW_FAMILIES, MAX_FAMILIES, POOLED = 6, 24, "pooled"
SMALL_FAMILY = 1000  # tokens in all its contexts
SPARE_ROWS = 32  # a pass this small is bound by reading the weights, so guessed tokens ride along cheaply
ORDER = 3
LOOK_BACK = 160
MAX_ENTRIES = 200_000


@dataclass
class _Stored:
    """What the cache holds of one episode. Episodes that have been identical so far have the same slot."""

    slot: int | None = None
    shared: int = 0
    ids: list[int] = field(default_factory=list)  # after the shared part


@dataclass
class _Family:
    cache: SharedCache
    episodes: dict[Hashable, _Stored] = field(default_factory=dict)


def cache_budget(device: torch.device) -> int:
    """In bytes: half of what a GPU has free, which leaves the rest to a pass, or a quarter of the machine's memory."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (torch.cuda.mem_get_info(device)[0] + unused) // 2
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4


class Sampler:
    def __init__(self, model: Any, dtype: torch.dtype, speculate: bool = True) -> None:
        self.model, self.dtype = model, dtype
        self.tokens_run = 0  # through the model, guesses included
        self._speculate, self._drafter = speculate, Drafter()
        self._families: dict[Hashable, _Family] = {}
        self._forwards: linears.Forwards | None = None
        self._budget, self._sharded = 0, hasattr(model, "shards")
        self._parameters = list(model.parameters())
        self._versions: list[int] = []
        # Fused optimisers change weights without raising their versions.
        versions = self._versions
        weakref.finalize(self, register_optimizer_step_post_hook(lambda *_: versions.clear()).remove)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in a collector, starts with an empty cache."""
        return type(self), (self.model, self.dtype, self._speculate)

    def advance(self, requests: Sequence[Request], choose: Choose) -> None:
        """Write until at least one request is done."""
        versions = [parameter._version for parameter in self._parameters]
        if versions != self._versions:  # no cache outlives a change of the weights
            self.forget()
            self._versions[:] = versions
        if self._forwards is None:
            self._forwards = {} if self._sharded else linears.for_sampling(self.model, self.dtype)
            self._budget = cache_budget(self.model.device)
        families = self._by_family(requests)
        with (
            torch.no_grad() if self._sharded else torch.inference_mode(),  # FSDP reuses what it gathers into
            computing_in(self.dtype, self.model.device),
            hooked(self.model),
            linears.replaced(self._forwards),
        ):
            while not any(request.done for request in requests):
                self._step([(self._family(key, members), members) for key, members in families.items()], choose)
        for request in requests:
            if request.done and self._speculate:
                self._drafter.learn(request)

    def release(self, handle: Hashable) -> None:
        for family in self._families.values():
            family.episodes.pop(handle, None)

    def forget(self) -> None:
        """Guesses go too: they shape the passes and so the rounding, which must not depend on earlier batches."""
        self._families, self._forwards, self._drafter = {}, None, Drafter()

    def _by_family(self, requests: Sequence[Request]) -> dict[Hashable, list[Request]]:
        """Each family has a cache of its own. Of many, the small ones are pooled, and share what they all start with.

        An episode stays where its cache is.
        """
        sizes: Counter[Hashable] = Counter()
        for request in requests:
            sizes[request.family] += len(request.ids)
        own = {
            key for key, size in sizes.most_common(MAX_FAMILIES) if size >= SMALL_FAMILY or len(sizes) <= FEW_FAMILIES
        }
        families = defaultdict(list)
        for request in requests:
            held = (key for key in (request.family, POOLED) if key in self._families)
            home = next((key for key in held if request.handle in self._families[key].episodes), None)
            families[home or (request.family if request.family in own else POOLED)].append(request)
        return families

    def _family(self, key: Hashable, requests: list[Request]) -> _Family:
        if key not in self._families:
            self._families = {name: family for name, family in self._families.items() if family.episodes}
            first = requests[0].ids
            length = min(common_length(first, request.ids[:-1]) for request in requests)
            self._families[key] = _Family(SharedCache(self.model, first[: max(length, 1)]))
            self.tokens_run += max(length, 1)
            for family in self._families.values():
                self._seated(family, [])
        for request in requests:  # so that the next new family does not take this one for finished
            self._families[key].episodes.setdefault(request.handle, _Stored())
        return self._families[key]

    def _seated(self, family: _Family, requests: list[Request]) -> list[Request]:
        """Those that run now. Families share the budget equally.

        A request keeps its slot, and the others take what is left. An episode that asks for nothing gives way to them.
        """
        asking = {request: _match(family, request) for request in requests}
        tokens = max((len(request.ids) - stored.shared + SHORT for request, stored in asking.items()), default=0)
        used = max((stored.slot + 1 for stored in family.episodes.values() if stored.slot is not None), default=0)
        seats = family.cache.fit(tokens, self._budget // len(self._families), used)
        for stored in family.episodes.values():
            if stored.slot is not None and stored.slot >= seats:
                stored.slot, stored.ids = None, []
        if len(family.episodes) <= seats:
            return requests
        seated = sorted(requests, key=lambda request: asking[request].slot is None)[:seats]
        handles = {request.handle for request in seated}
        idle = [each for handle, each in family.episodes.items() if each.slot is not None and handle not in handles]
        for stored in idle[seats - len(seated) :]:
            stored.slot, stored.ids = None, []
        return seated

    def _step(self, families: Sequence[tuple[_Family, list[Request]]], choose: Choose) -> None:
        """One forward pass for all families. Requests with the same past and the same new tokens share one segment."""
        work, total = [], 0
        for family, asking in families:
            if total >= MAX_PASS:
                break
            requests, groups = self._seated(family, asking), []
            for (*_, new, whole), members in _alike(family, requests).items():
                if total < MAX_PASS:
                    work.append((family, members, list(new), whole))
                    groups.append([family.episodes[request.handle] for request in members])
                    total += len(new)
            _assign_slots(family, groups, len(requests))

        segments: defaultdict[SharedCache, list[Segment]] = defaultdict(list)
        ready, row, spare = [], 0, max(0, SPARE_ROWS - total) // len(work)
        for family, members, ids, whole in work:
            room = min(spare, SHORT - 1 if len(ids) > SHORT else SHORT - len(ids))
            guess = self._drafter.guess(members[0], room) if self._speculate and whole else []
            stored, keep = family.episodes[members[0].handle], whole + len(guess)
            assert stored.slot is not None
            segments[family.cache].append(Segment(stored.slot, stored.shared, len(stored.ids), ids + guess, keep))
            for request in members:
                family.episodes[request.handle].ids += ids + guess  # `_match` drops the guesses that were wrong
            ready += [(request, row, guess) for request in members if whole]
            row += keep
            self.tokens_run += len(ids) + len(guess)
        logits = extend(self.model, segments)

        while ready:
            choose([request for request, _, _ in ready], logits[[row for _, row, _ in ready]])
            ready = [(r, row + 1, guess[1:]) for r, row, guess in ready if guess[:1] == r.ids[-1:] and not r.done]


def _alike(family: _Family, requests: list[Request]) -> dict[tuple[Any, ...], list[Request]]:
    """By what is stored of them, their next tokens, and whether those end their contexts."""
    alike = defaultdict(list)
    for request in requests:
        stored = family.episodes[request.handle]
        start = stored.shared + len(stored.ids)
        whole = len(request.ids) - start <= MAX_SEGMENT
        new = tuple(request.ids[start : start + MAX_SEGMENT])
        alike[stored.slot, stored.shared, len(stored.ids), new, whole].append(request)
    return alike


def _match(family: _Family, request: Request) -> _Stored:
    """Cut what is stored back to what the request still starts with, short of its last token."""
    stored = family.episodes.setdefault(request.handle, _Stored())
    context = request.ids[:-1]
    shared = common_length(family.cache.prefix, context)
    if shared != stored.shared:
        stored.shared, stored.ids = shared, []
    del stored.ids[common_length(stored.ids, context[shared:]) :]
    if not stored.ids:
        stored.slot = None
    return stored


def _assign_slots(family: _Family, groups: list[list[_Stored]], expected: int) -> None:
    """Give each group a slot that no other episode holds. A slot is copied only when its episodes part ways."""
    holders = Counter(stored.slot for stored in family.episodes.values())
    for members in groups:
        old = members[0].slot
        free = next(slot for slot in range(len(holders) + 1) if not holders[slot])
        # A lone slot far above the others moves down, since decoding reads every slot below it.
        if old is None or holders[old] > len(members) or old > 2 * len(family.episodes) > 2 * free:
            family.cache.reserve(max(free + 1, expected))
            if old is not None:
                family.cache.copy(old, free, len(members[0].ids))
            holders[old] -= len(members)
            holders[free] += len(members)
            for stored in members:
                stored.slot = free


class Drafter:
    """Guesses at the next tokens, which the sampler checks in the same forward pass as the current one.

    A guess is used only where the token that was really sampled equals it, so it changes the speed and nothing else.
    """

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
