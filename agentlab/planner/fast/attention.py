"""Attention on the fast path: the hook into an ordinary Hugging Face model, and the KV cache that episodes share.

The model sees one flat row of tokens with explicit positions. Its attention layers hand their queries, keys and values
to a layout, which knows which token belongs to which sequence.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from agentlab.planner.models import computing_in

# From the layer, its query [heads, tokens, width], key and value [key heads, tokens, width], scale and sliding window,
# to [tokens, heads, width]. A token sees so many positions as the window says, its own included.
Layout = Callable[[int, Tensor, Tensor, Tensor, float, int | None], Tensor]
NAME = "agentlab"
SHORT = 6  # segments up to this long attend in place, as one batch over the slots
ALONE = 500  # what one more batch costs, in cached tokens read


class Unsupported(Exception):
    """The fast path cannot serve this model. The message says why."""


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, scaling: float | None = None, **options: Any
) -> tuple[Tensor, None]:
    for name in ("softcap", "s_aux", "position_bias"):
        if options.get(name) is not None:
            raise Unsupported(f"its attention uses {name}")
    if "layout" not in options:
        raise Unsupported("it does not pass options on to its attention")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    states = (each[0].to(value.dtype) for each in (query, key, value))
    return options["layout"](module.layer_idx, *states, scale, options.get("sliding_window"))[None], None


AttentionInterface.register(NAME, _attend)


@contextmanager
def hooked(model: Any) -> Iterator[None]:
    """Route the model's attention to layouts. With gradient checkpointing this must span the backward pass too."""
    config = model.config.get_text_config()  # a vision tower keeps its own attention
    before, config._attn_implementation = config._attn_implementation, NAME
    try:
        yield
    finally:
        config._attn_implementation = before


def flat_logits(model: Any, ids: list[int], positions: list[int], keep: list[int], layout: Layout) -> Tensor:
    """Run a hooked model, and project to the vocabulary only at the `keep` tokens."""
    ids_, positions_, keep_ = (torch.tensor(x, dtype=torch.long, device=model.device) for x in (ids, positions, keep))
    output = model(
        input_ids=ids_[None], position_ids=positions_[None], logits_to_keep=keep_, use_cache=False, layout=layout
    )
    return output.logits[0]


def masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """CUDA's fused kernels take a mask or grouped keys, but not both, and the kernel that does keeps every score."""
    if not query.is_cpu:
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], dim=1) for each in (key, value))
    return scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=query.is_cpu)


def causal_layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
    """For one sequence."""
    if window and window < (count := query.shape[1]):
        near = query.new_ones(count, count, dtype=torch.bool).tril().triu(1 - window)
        return masked_attention(query[None], key[None], value[None], near, scale)[0].transpose(0, 1)
    mixed = scaled_dot_product_attention(
        query[None], key[None], value[None], is_causal=True, scale=scale, enable_gqa=True
    )
    return mixed[0].transpose(0, 1)


def run_prefix(model: Any, ids: list[int]) -> dict[int, tuple[Tensor, Tensor]]:
    """Each layer's keys and values for one sequence."""
    states: dict[int, tuple[Tensor, Tensor]] = {}

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        states.setdefault(layer, (key, value))  # gradient checkpointing comes by a second time
        return causal_layout(layer, query, key, value, scale, window)

    flat_logits(model, ids, list(range(len(ids))), [], layout)
    return states


@dataclass(frozen=True)
class Segment:
    """New tokens for one slot."""

    slot: int
    shared: int  # how much of the prefix this sequence starts with
    stored: int  # how many of its later tokens the slot holds
    ids: Sequence[int]
    keep: int  # logits are wanted at this many last tokens


@dataclass(frozen=True)
class _Batch:
    """Segments padded to one length, for attention to their own slots."""

    slots: slice | Tensor
    span: int  # of the slots, in tokens
    grid: Tensor  # [slots, longest segment]: the flat index of each token, 0 as padding
    tokens: Tensor  # flat indices, with the row and column of each in `grid`
    rows: Tensor
    columns: Tensor


class SharedCache:
    """The KV cache of many episodes: one shared prefix, and a preallocated slot for the rest of each."""

    def __init__(self, model: Any, prefix: list[int]) -> None:
        self.model, self.prefix = model, prefix
        self._prefix = {layer: (k.contiguous(), v.contiguous()) for layer, (k, v) in run_prefix(model, prefix).items()}
        # Per layer, keys and values of shape [slots, key heads, tokens, width].
        self._slots = {
            layer: [x.new_zeros(0, x.shape[0], 0, x.shape[2]) for x in pair] for layer, pair in self._prefix.items()
        }
        self._capacity, self._limit = (0, 0), 1
        self._token_bytes = sum(x[:, 0].nbytes for pair in self._prefix.values() for x in pair)

    @property
    def layers(self) -> int:
        return len(self._prefix)

    @property
    def bytes(self) -> int:
        return sum(store.nbytes for pair in (*self._prefix.values(), *self._slots.values()) for store in pair)

    def fit(self, tokens: int, budget: int, used: int) -> int:
        """Make slots hold so many tokens, and say how many fit in `budget` bytes beside the prefix: one at least.

        Others are lost. Only the first `used` slots grow, since the last episodes of a batch are its longest.
        """
        slots, had = self._capacity
        slots, tokens = (slots, had) if tokens <= had else (min(slots, used), max(tokens, had * 3 // 2, 96))
        self._limit = max((budget // self._token_bytes - len(self.prefix)) // max(tokens, 1), 1)
        self._resize(min(slots, self._limit), tokens)
        return self._limit

    def reserve(self, slots: int) -> None:
        """Slots and their tokens grow by half at least, so that copying costs a constant for each token."""
        had, tokens = self._capacity
        if slots > had:
            self._resize(max(slots, min(had * 3 // 2, self._limit)), tokens)

    def _resize(self, slots: int, tokens: int) -> None:
        for pair in self._slots.values() if (slots, tokens) != self._capacity else ():
            for i, old in enumerate(pair):
                pair[i] = old.new_zeros(slots, old.shape[1], tokens, old.shape[3])
                pair[i][: len(old), :, : old.shape[2]] = old[:slots]
        self._capacity = (slots, tokens)

    def copy(self, source: int, target: int, tokens: int) -> None:
        for pair in self._slots.values():
            for store in pair:
                store[target, :, :tokens] = store[source, :, :tokens]

    def layout(self, segments: Sequence[Segment]) -> Layout:
        """For the tokens of these segments, at most one a slot. `fit` and `reserve` must have made room for them."""
        span = max(s.stored + len(s.ids) for s in segments)
        starts = accumulate((len(s.ids) for s in segments[:-1]), initial=0)
        places = [(s.slot, s.stored + i, s.shared) for s in segments for i in range(len(s.ids))]
        device = self.model.device
        slot, offset, shared = torch.tensor(places, device=device).unbind(1)
        length = len(self.prefix)

        @cache
        def bias(window: int | None) -> Tensor:
            early, late = torch.arange(length, device=device), torch.arange(span, device=device)
            hidden = torch.cat([early >= shared[:, None], late > offset[:, None]], dim=1)
            if window:
                hidden |= torch.cat([(shared + offset)[:, None] - early, offset[:, None] - late], dim=1) >= window
            return torch.zeros(hidden.shape, device=device).masked_fill_(hidden, -torch.inf)[:, None]

        batches = _batches(list(zip(starts, segments, strict=True)), device)

        def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
            keys, values = self._slots[layer]
            prefix_keys, prefix_values = self._prefix[layer]
            keys[slot, :, offset], values[slot, :, offset] = key.transpose(0, 1), value.transpose(0, 1)
            heads, count, _ = key.shape
            # [key heads, tokens, queries of one key head, width]
            query = (query * scale).unflatten(0, (heads, -1)).transpose(1, 2).contiguous()
            group = query.shape[2]
            scores = query.new_zeros(heads, count, group, length + span, dtype=torch.float32)
            scores[..., :length] = (query.flatten(1, 2) @ prefix_keys.mT).unflatten(1, (count, group))
            for b in batches:
                own = _spread(query, b) @ keys[b.slots, :, : b.span].mT
                scores[:, b.tokens, :, length : length + b.span] = _collect(own, b).float()
            weights = scores.add_(bias(window)).softmax(-1).to(value.dtype)
            mixed = (weights[..., :length].flatten(1, 2) @ prefix_values).unflatten(1, (count, group))
            for b in batches:
                own = _spread(weights[..., length : length + b.span], b) @ values[b.slots, :, : b.span]
                mixed.index_add_(1, b.tokens, _collect(own, b))
            return mixed.transpose(0, 1).flatten(1, 2)

        return layout


def extend(model: Any, work: Mapping[SharedCache, Sequence[Segment]]) -> Tensor:
    """Run the segments of all these caches in one forward pass. Returns the logits that they keep, in order."""
    ids: list[int] = []
    positions: list[int] = []
    keep: list[int] = []
    for segment in chain(*work.values()):
        ids += segment.ids
        positions += range(start := segment.shared + segment.stored, start + len(segment.ids))
        keep += range(len(ids) - segment.keep, len(ids))
    layouts = [shared.layout(segments) for shared, segments in work.items()]
    sizes = [sum(len(segment.ids) for segment in segments) for segments in work.values()]

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        parts = zip(layouts, query.split(sizes, 1), key.split(sizes, 1), value.split(sizes, 1), strict=True)
        return torch.cat([own(layer, q, k, v, scale, window) for own, q, k, v in parts])

    return flat_logits(model, ids, positions, keep, layout if len(layouts) > 1 else layouts[0])


def _batches(placed: list[tuple[int, Segment]], device: torch.device) -> list[_Batch]:
    """Decoding reads the slots where they lie. Only a longer segment, once a turn, has its slot gathered."""
    short = sorted((pair for pair in placed if len(pair[1].ids) <= SHORT), key=lambda pair: -pair[1].stored)
    long = [pair for pair in placed if len(pair[1].ids) > SHORT]
    # A few overlong episodes attend alone, so that the others are not padded to their length.
    costs = [k * ALONE + len(short) * segment.stored for k, (_, segment) in enumerate(short)]
    alone = costs.index(min(costs)) if costs else 0
    batches = []
    for members, in_place in [*(([pair], True) for pair in short[:alone]), (short[alone:], True), (long, False)]:
        if not members:
            continue
        slots = [s.slot for _, s in members]
        first = min(slots)
        lines = [slot - first for slot in slots] if in_place else range(len(members))
        cells = [(start + i, row, i) for row, (start, s) in zip(lines, members, strict=True) for i in range(len(s.ids))]
        tokens, rows, columns = torch.tensor(cells, device=device).unbind(1)
        grid = tokens.new_zeros(max(lines) + 1, max(len(s.ids) for _, s in members))
        grid[rows, columns] = tokens
        where = slice(first, max(slots) + 1) if in_place else torch.tensor(slots, device=device)
        batches.append(_Batch(where, max(s.stored + len(s.ids) for _, s in members), grid, tokens, rows, columns))
    return batches


def _spread(flat: Tensor, batch: _Batch) -> Tensor:
    """[key heads, tokens, group, n] -> [slots, key heads, longest segment * group, n]"""
    return flat[:, batch.grid].transpose(0, 1).flatten(2, 3)


def _collect(padded: Tensor, batch: _Batch) -> Tensor:
    """The reverse of `_spread`, for the batch's own tokens."""
    return padded.unflatten(2, (batch.grid.shape[1], -1))[batch.rows, :, batch.columns].transpose(0, 1)


def why_not_fast(model: Any, dtype: torch.dtype) -> str | None:
    """None if the fast path can serve the model. The configuration shows what a short probe cannot."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := sorted(kinds - {"full_attention", "sliding_attention"}):
        return f"it has layers of type {', '.join(other)}"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the length of the sequence"
    if not getattr(model, "_supports_attention_backend", False):
        return "its attention cannot be replaced"
    try:
        with computing_in(dtype, model.device):
            _probe(model, config)
    except (Unsupported, TypeError, AttributeError, ValueError, IndexError, RuntimeError) as error:
        return str(error).split("\n")[0]
    return None


def _check_windows(model: Any, config: Any) -> None:
    """A probe is too short to notice a window that is only in the model's own mask."""
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    wanted = [getattr(config, "sliding_window", None) if kind == "sliding_attention" else None for kind in kinds]

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        if window != wanted[layer]:
            raise Unsupported("it does not pass its sliding window on to its attention")
        return value.new_zeros(1, len(query), value.shape[2])

    flat_logits(model, [5], [0], [], layout)


@torch.no_grad()
def _probe(model: Any, config: Any) -> None:
    prefix, one, two = [5, 6, 7], [8, 9, 10], [11, 12]
    wanted = model(input_ids=torch.tensor([prefix + two], device=model.device), use_cache=False).logits[0, -1].float()
    with hooked(model):
        shared = SharedCache(model, prefix)
        if shared.layers != config.num_hidden_layers:
            raise Unsupported("some of its layers mix tokens by other means than attention")
        _check_windows(model, config)
        shared.fit(len(one), 0, 0)
        shared.reserve(2)
        got = extend(model, {shared: [Segment(0, 3, 0, one, 0), Segment(1, 3, 0, two, 1)]})
    rounding = 1e-3 if got.dtype == torch.float32 and model.dtype == torch.float32 else 0.1
    if got.shape[0] != 1 or not (got[0].float() - wanted).norm() <= rounding * wanted.norm():
        raise Unsupported("a probe gave other logits than its own forward pass")
