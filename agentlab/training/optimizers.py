"""Muon for a model's hidden matrices and AdamW for the rest, as one optimiser."""

from typing import Any

import torch


class MuonWithAdamW(torch.optim.Optimizer):
    def __init__(self, model: Any, learning_rate: float) -> None:
        embeddings = {id(layer.weight) for layer in (model.get_input_embeddings(), model.get_output_embeddings())}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        matrices = [p for p in trained if p.ndim == 2 and id(p) not in embeddings]
        rest = [p for p in trained if p.ndim != 2 or id(p) in embeddings]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(matrices, learning_rate, weight_decay=0.0, adjust_lr_fn="match_rms_adamw")
        ]
        if rest:
            self._parts.append(torch.optim.AdamW(rest, learning_rate, weight_decay=0.0))
        super().__init__(trained, {})
        self._link()

    def _link(self) -> None:
        """The scheduler sets the learning rate in these very dictionaries."""
        self.param_groups = [group for part in self._parts for group in part.param_groups]

    def step(self, closure: Any = None) -> Any:
        for part in self._parts:
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self._parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
        self._link()
