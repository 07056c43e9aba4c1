"""A sampler for models that the fast path cannot serve, such as hybrids, which keeps their own cache between turns.

Each episode has a cache of its context, and reads only what a turn has added. A recurrent state cannot be cut back or
shared, so replies are written on a joined copy of these caches, and a context that was rewritten is read again.
"""

import copy
from collections.abc import Hashable, Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from agentlab.planner.fast.sampler import cache_budget
from agentlab.planner.models import computing_in
from agentlab.planner.sampling import BATCH, Choose, Request

BY_TOKEN = ("keys", "values")  # of a cache's layer. Its other tensors are states of one size


class ResumingSampler:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.tokens_run = 0
        self._kept: dict[Hashable, tuple[list[int], Any, int]] = {}  # the ids that were read, their cache and its bytes
        self._versions: list[int] = []

    @torch.no_grad()
    def advance(self, requests: Sequence[Request], choose: Choose) -> None:
        """A row that is done runs on with the others. So the smallest budget ends the call, as in `generate`."""
        if (versions := [parameter._version for parameter in self.model.parameters()]) != self._versions:
            self._kept, self._versions = {}, versions
        batch, device = sorted(requests, key=lambda request: len(request.ids))[:BATCH], self.model.device
        with computing_in(self.dtype, device):
            cache = _joined([self._read(request) for request in batch])
            lengths = torch.tensor([[len(request.ids)] for request in batch], device=device)
            mask = torch.arange(len(batch[-1].ids), 0, -1, device=device) <= lengths
            for step in range(min(request.max_tokens - len(request.output) for request in batch)):
                if not (rows := [row for row, request in enumerate(batch) if not request.done]):
                    break
                ids = torch.tensor([request.ids[-1:] for request in batch], device=device)
                inputs = {"attention_mask": pad(mask, (0, step), value=True).long(), "position_ids": lengths - 1 + step}
                logits = self.model(input_ids=ids, cache=cache, use_cache=True, **inputs).logits
                self.tokens_run += len(batch)
                choose([batch[row] for row in rows], logits[rows, -1])

    def release(self, handle: Hashable) -> None:
        self._kept.pop(handle, None)

    def forget(self) -> None:
        self._kept = {}

    def _read(self, request: Request) -> Any:
        """The cache of all its ids but the last. It is kept if the budget has room."""
        context, (read, cache, _) = request.ids[:-1], self._kept.pop(request.handle, ([], None, 0))
        if context[: len(read)] != read:
            read, cache = [], None
        if new := context[len(read) :]:
            ids, positions = (
                torch.tensor([x], device=self.model.device) for x in (new, range(len(read), len(context)))
            )
            options = {"cache": cache, "use_cache": True, "logits_to_keep": 1}
            cache = self.model(input_ids=ids, position_ids=positions, **options).cache
            self.tokens_run += len(new)
        size = sum(holder[name].nbytes for holder, name in _places(cache))
        if size + sum(taken for _, _, taken in self._kept.values()) <= cache_budget(self.model.device):
            self._kept[request.handle] = context, cache, size
        return cache


def _places(cache: Any) -> list[tuple[dict[Any, Tensor], Any]]:
    """Where its tensors are: among a layer's attributes, or in one that is a mapping."""
    holders = [
        each for layer in cache.layers for each in (vars(layer), *vars(layer).values()) if isinstance(each, dict)
    ]
    return [
        (each, name) for each in holders for name, value in each.items() if torch.is_tensor(value) and value.ndim > 1
    ]


def _joined(caches: Sequence[Any]) -> Any:
    """One cache with a row for each, padded on the left. The last is the longest."""
    joined = copy.deepcopy(caches[-1])
    for (holder, name), *own in zip(_places(joined), *map(_places, caches), strict=True):
        rows = [each[name] for each, _ in own]
        if name in BY_TOKEN:
            rows = [pad(row, (0, 0, rows[-1].shape[-2] - row.shape[-2], 0)) for row in rows]
        holder[name] = torch.cat(rows)
    return joined


@torch.no_grad()
def can_resume(model: Any, dtype: torch.dtype) -> bool:
    """Whether two turns of two episodes of unequal length give the logits of the model's own pass."""
    if (getattr(model.config.get_text_config(), "rope_parameters", None) or {}).get("rope_type") in (
        "dynamic",
        "longrope",
    ):
        return False  # a longer context moves the positions of its earlier tokens
    sampler, found = ResumingSampler(model, dtype), []
    contexts = [[5, 6, 7, 8, 9], [10, 11, 12, 13, 14, 15, 16, 17]]

    def take(requests: Sequence[Request], logits: Tensor) -> None:
        found.append(logits.float())

    try:
        for end in (-3, None):
            sampler.advance(
                [Request(i, 0, ids[:end], 1, frozenset(), Random()) for i, ids in enumerate(contexts)], take
            )
    except (TypeError, AttributeError, ValueError, IndexError, KeyError, RuntimeError):
        return False
    with computing_in(dtype, model.device):
        passes = (model(input_ids=torch.tensor([ids], device=model.device), use_cache=False) for ids in contexts)
        wanted = torch.stack([each.logits[0, -1].float() for each in passes])
    rounding = 1e-3 if dtype == model.dtype == torch.float32 else 0.1
    return bool((found[-1] - wanted).norm() <= rounding * wanted.norm())
