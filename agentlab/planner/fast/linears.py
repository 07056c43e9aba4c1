"""Faster linear layers on the CPU. The model's own weights are never changed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import psutil
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

WORTH_PACKING = 100_000  # weights; below this, a packed product's cost for each call outweighs its gain
GRAIN = 2.0**-25  # float16 rounds a value near zero by up to this much, which is below float32's error in a sum
PROBES = 512

Product = Callable[[Tensor], Tensor]
Forwards = dict[nn.Module, Product]
_KEPT: WeakKeyDictionary[nn.Linear, tuple[Tensor, Product | None]] = WeakKeyDictionary()


@contextmanager
def replaced(forwards: Forwards) -> Iterator[None]:
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in forwards:
            del vars(module)["forward"]


def _layers(module: nn.Module) -> Iterator[tuple[nn.Module, nn.Linear, tuple[Tensor, Tensor, float] | None]]:
    """Each linear layer that is plain or has one plain LoRA adapter: the module, its base, and the adapter."""
    layer: Any = module
    if "forward" in vars(module) and not list(module.children()):
        return
    if type(module) is nn.Linear:
        yield module, module, None
    elif hasattr(module, "base_layer"):
        names = layer.active_adapters
        simple = hasattr(module, "lora_A") and type(layer.base_layer) is nn.Linear and not layer.lora_variant
        if simple and len(names) == 1 and names[0] in layer.lora_A and not (layer.merged or layer.disable_adapters):
            down, up = layer.lora_A[names[0]], layer.lora_B[names[0]]
            if up.bias is None and "forward" not in vars(module):
                yield module, layer.base_layer, (down.weight, up.weight, layer.scaling[names[0]])
    else:
        for child in module.children():
            yield from _layers(child)


@torch.no_grad()
def for_sampling(model: Any, dtype: torch.dtype) -> Forwards:
    """A copy of the weights laid out for few rows: in 16 bits where that loses nothing, or else with LoRA merged in."""
    size = sum(parameter.numel() for parameter in model.parameters()) * dtype.itemsize
    if model.device.type != "cpu" or size > psutil.virtual_memory().available / 2:
        return {}
    forwards: Forwards = {}
    for module, base, adapter in _layers(model):
        weight: Tensor = base.weight
        large = dtype == torch.float32 and weight.numel() >= WORTH_PACKING
        if large and (narrow := narrowed(base)):
            forwards[module] = _with_adapter(narrow, *adapter) if adapter else narrow
            continue
        if adapter:
            down, up, scale = adapter
            weight = torch.addmm(weight.float(), up.float(), down.float(), alpha=scale)
        weight, bias = weight.to(dtype), None if base.bias is None else base.bias.to(dtype)
        if large and torch.backends.mkldnn.is_available():
            forwards[module] = partial(_packed, torch.ops.mkldnn._reorder_linear_weight(weight, 64), bias)
        else:
            forwards[module] = partial(linear, weight=weight, bias=bias)
    return forwards


def _with_adapter(base: Product, down: Tensor, up: Tensor, scale: float) -> Product:
    down, up = (down.T * scale).contiguous(), up.T.contiguous()
    return lambda x: base(x).add_(x @ down @ up)


def _packed(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    if not x.numel():
        return x.new_zeros(*x.shape[:-1], weight.shape[0])
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def for_training(model: Any) -> Forwards:
    """LoRA without dropout as one accumulating product, which spares two passes over each layer's output."""
    return {module: partial(_lora, base, *adapter) for module, base, adapter in _layers(model) if adapter}


def _lora(base: nn.Linear, down: Tensor, up: Tensor, scale: float, x: Tensor) -> Tensor:
    flat = x.flatten(0, -2)
    output = linear(flat, base.weight, base.bias)
    return output.addmm_((linear(flat, down) * scale).to(output.dtype), up.T.to(output.dtype)).unflatten(
        0, x.shape[:-1]
    )


@torch.no_grad()
def narrowed(layer: nn.Linear) -> Product | None:
    """A CPU layer's product, without gradients, if it can be narrowed. A frozen one is kept while it stays the same.

    The product is in float32 with weights that are stored in 16 bits, through FBGEMM on x86. Decoding is bound by
    reading the weights, and published checkpoints hold only 16 bits of each. Only a weight that float16 holds whole is
    narrowed, and inputs and sums stay in float32, so the computation is the same.
    """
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
