"""The hook through which the fast path runs an ordinary Hugging Face model.

The model sees one flat row of tokens with explicit positions. Its attention layers hand their queries, keys and values
to a layout, which knows which token belongs to which sequence.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# (layer, query [heads, tokens, width], key and value [key heads, tokens, width], scale) -> [tokens, heads, width]
Layout = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
NAME = "agentlab"


class Unsupported(Exception):
    """The fast path cannot serve this model. The message says why."""


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, scaling: float | None = None, **options: Any
) -> tuple[Tensor, None]:
    for name in ("sliding_window", "softcap", "s_aux", "position_bias"):
        if options.get(name) is not None:
            raise Unsupported(f"its attention uses {name}")
    if "layout" not in options:
        raise Unsupported("it does not pass options on to its attention")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    mixed = options["layout"](module.layer_idx, query[0].to(value.dtype), key[0].to(value.dtype), value[0], scale)
    return mixed[None], None


AttentionInterface.register(NAME, _attend)


@contextmanager
def hooked(model: Any) -> Iterator[None]:
    """Route the model's attention to layouts. With gradient checkpointing this must span the backward pass too."""
    before = model.config._attn_implementation
    model.config._attn_implementation = NAME
    try:
        yield
    finally:
        model.config._attn_implementation = before


def flat_logits(model: Any, ids: list[int], positions: list[int], keep: list[int], layout: Layout) -> Tensor:
    """Run a hooked model, and project to the vocabulary only at the `keep` tokens."""
    ids_, positions_, keep_ = (torch.tensor(x, dtype=torch.long, device=model.device) for x in (ids, positions, keep))
    output = model(
        input_ids=ids_[None], position_ids=positions_[None], logits_to_keep=keep_, use_cache=False, layout=layout
    )
    return output.logits[0]


def run_prefix(model: Any, ids: list[int]) -> dict[int, tuple[Tensor, Tensor]]:
    """Each layer's keys and values for one sequence."""
    states: dict[int, tuple[Tensor, Tensor]] = {}

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        states.setdefault(layer, (key, value))  # gradient checkpointing comes by a second time
        mixed = scaled_dot_product_attention(
            query[None], key[None], value[None], is_causal=True, scale=scale, enable_gqa=True
        )
        return mixed[0].transpose(0, 1)

    flat_logits(model, ids, list(range(len(ids))), [], layout)
    return states
