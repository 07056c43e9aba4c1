"""Float32 products with weights that are stored in 16 bits, through FBGEMM on x86.

Decoding is bound by reading the weights, and published checkpoints hold only 16 bits of each. Only a weight that
float16 holds whole is narrowed, and inputs and sums stay in float32, so the computation is the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

GRAIN = 2.0**-25  # float16 rounds a value near zero by up to this much, which is below float32's error in a sum
PROBES = 512

Product = Callable[[Tensor], Tensor]
_KEPT: WeakKeyDictionary[nn.Linear, tuple[Tensor, Product | None]] = WeakKeyDictionary()


@torch.no_grad()
def narrowed(layer: nn.Linear) -> Product | None:
    """A CPU layer's product, without gradients, if it can be narrowed. A frozen one is kept while it stays the same."""
    weight = layer.weight
    if weight.dtype != torch.float32 or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return None
    # Merging an adapter writes through `.data`, which raises no version, so some of the values are compared too.
    probes = weight.flatten()[:: weight.numel() // PROBES | 1]
    bias = [] if layer.bias is None else [layer.bias]
    mark = torch.cat([probes, *bias, torch.tensor([weight._version, weight.data_ptr()], dtype=torch.double)])
    if layer in _KEPT and torch.equal(_KEPT[layer][0], mark):
        return _KEPT[layer][1]
    whole = all((part.half().float() - part).abs().max() <= GRAIN for part in (probes, *weight.split(2048)))
    found = (
        partial(_product, torch.ops.quantized.linear_prepack_fp16(weight, layer.bias), len(weight)) if whole else None
    )
    if not weight.requires_grad:
        _KEPT[layer] = (mark, found)
    return found


def _product(packed: Any, outputs: int, x: Tensor) -> Tensor:
    if not x.numel():
        return x.new_zeros(*x.shape[:-1], outputs)
    return torch.ops.quantized.linear_dynamic_fp16.default(x, packed)
