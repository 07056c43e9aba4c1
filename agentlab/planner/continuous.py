"""Continuous memory: learned queries compress a recalled trajectory into vectors that go before the input.

Each vector has a token id beyond the vocabulary, made from the recalled text. So samplers, caches and training rows
handle it like any token, and only the embedding layer knows the difference.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from agentlab.errors import InputError
from agentlab.planner.fast.attention import NAME
from agentlab.planner.formats import FIRST_VECTOR

FILE = "compressor.safetensors"
MAX_VECTORS = 256
HEADS, HEAD_WIDTH = 4, 32


class Compressor(nn.Module):
    """One Q-Former block over the last hidden states of the policy's own model, through which no gradient runs.

    It becomes a part of that model, so the trainers update it. Its weights are bare, so that LoRA leaves them alone.
    """

    def __init__(self, model: Any, vectors: int, seed: int = 0) -> None:
        if not 1 <= vectors <= MAX_VECTORS:
            raise InputError(f"memory_vectors must be from 1 to {MAX_VECTORS}, not {vectors}")
        super().__init__()
        embedding, inner = model.get_input_embeddings(), HEADS * HEAD_WIDTH
        width, generator = embedding.weight.shape[1], torch.Generator().manual_seed(seed)

        def drawn(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter(scale * torch.randn(rows, columns, generator=generator))

        self.queries = drawn(vectors, inner, 1)
        self.keys, self.values = drawn(width, inner, width**-0.5), drawn(width, inner, width**-0.5)
        self.up, self.down = drawn(inner, inner, inner**-0.5), drawn(inner, inner, inner**-0.5)
        self.out = drawn(inner, width, float(embedding.weight.detach().float().std()) * inner**-0.5)
        self.vectors = vectors
        self._body = [(model.get_base_model() if hasattr(model, "peft_config") else model).base_model]  # not a child
        self._texts: dict[int, Sequence[int]] = {}
        self._pending: list[Tensor] = []
        model.add_module("compressor", self.to(model.device))
        embedding.register_forward_pre_hook(self._before)
        embedding.register_forward_hook(self._after)

    def ids(self, text: Sequence[int]) -> list[int]:
        """What stands for a text's tokens."""
        key = int.from_bytes(hashlib.blake2b(repr(list(text)).encode(), digest_size=6).digest())
        self._texts[key] = text
        return [FIRST_VECTOR + key * MAX_VECTORS + index for index in range(self.vectors)]

    def forward(self, states: Tensor) -> Tensor:
        def heads(x: Tensor) -> Tensor:
            return x.unflatten(1, (HEADS, HEAD_WIDTH)).transpose(0, 1)

        states = layer_norm(states.float(), states.shape[-1:])
        read = scaled_dot_product_attention(heads(self.queries), heads(states @ self.keys), heads(states @ self.values))
        x = self.queries + read.transpose(0, 1).flatten(1)
        x = x + gelu(layer_norm(x, x.shape[-1:]) @ self.up) @ self.down
        return layer_norm(x, x.shape[-1:]) @ self.out

    def _before(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        self._pending.append(ids := inputs[0])
        return ids.masked_fill(ids >= FIRST_VECTOR, 0)

    def _after(self, _: nn.Module, inputs: object, embedded: Tensor) -> Tensor:
        ids = self._pending.pop()
        if not (places := ids >= FIRST_VECTOR).any():
            return embedded
        keys, which = ((ids[places] - FIRST_VECTOR) // MAX_VECTORS).unique(return_inverse=True)
        vectors = torch.stack([self(self._states(key)) for key in keys.tolist()])
        return embedded.index_put((places,), vectors[which, ids[places] % MAX_VECTORS].to(embedded.dtype))

    @torch.no_grad()
    def _states(self, key: int) -> Tensor:
        """From the present weights, so that sampling and training see the same vectors."""
        [body], ids = self._body, torch.tensor([self._texts[key]], device=self.out.device)
        attention = body.config._attn_implementation
        body.config._attn_implementation = "eager" if attention == NAME else attention
        try:
            return body(input_ids=ids, use_cache=False).last_hidden_state[0]
        finally:
            body.config._attn_implementation = attention

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / FILE)

    def load(self, folder: Path) -> None:
        try:
            self.load_state_dict(load_file(folder / FILE))
        except (OSError, RuntimeError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{folder / FILE}: not this model's continuous memory: {cause}") from None
