"""Muon for a model's hidden matrices and AdamW for the rest, as one optimiser."""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95


class MuonWithAdamW(torch.optim.AdamW):
    """`torch.optim.Muon` with `match_rms_adamw`, but in float32, since bfloat16 is slow on most CPUs."""

    def __init__(self, model: Any, learning_rate: float) -> None:
        embeddings = {id(layer.weight) for layer in (model.get_input_embeddings(), model.get_output_embeddings())}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        matrices = [p for p in trained if p.ndim == 2 and id(p) not in embeddings]
        rest = [p for p in trained if p.ndim != 2 or id(p) in embeddings]
        super().__init__([{"params": matrices}, {"params": rest}], learning_rate, weight_decay=0.0)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for matrix in group["params"]:
            if (grad := matrix.grad) is not None:
                state = self.state[matrix]
                state.setdefault("step", torch.zeros(()))  # AdamW expects one in every state that it loads
                momentum = state.setdefault("momentum", torch.zeros_like(grad)).lerp_(grad, 1 - MOMENTUM)
                direction = _orthogonalised(grad.lerp(momentum, MOMENTUM))
                matrix.sub_(direction, alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)
                matrix.grad = None  # so that AdamW passes it over
        return super().step(closure)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz iterations, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x
