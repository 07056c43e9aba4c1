"""The plain sampler, for any architecture: `generate` on the whole history at every turn."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from agentlab.planner.hardware import computing_in
from agentlab.planner.sampling import Choose, Request

BATCH = 16


class PlainSampler:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.tokens_run = 0

    def advance(self, requests: Sequence[Request], choose: Choose) -> None:
        batch = sorted(requests, key=lambda request: len(request.ids))[:BATCH]
        width, stop = len(batch[-1].ids), min(batch[0].stop_ids)
        ids = torch.tensor([[stop] * (width - len(r.ids)) + r.ids for r in batch], device=self.model.device)
        mask = torch.tensor([[0] * (width - len(r.ids)) + [1] * len(r.ids) for r in batch], device=ids.device)

        def take_over(_: Tensor, logits: Tensor) -> Tensor:
            rows = [i for i, request in enumerate(batch) if not request.done]
            choose([batch[i] for i in rows], logits[rows])
            forced = torch.tensor([[stop if r.done else r.output[-1]] for r in batch], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, forced, 0.0)

        config = GenerationConfig(
            max_new_tokens=max(request.max_tokens for request in batch),
            do_sample=False,
            use_cache=True,
            eos_token_id=stop,
            pad_token_id=stop,
        )
        # The model's own defaults, such as a repetition penalty, would make this another policy than the trained one.
        owner = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        defaults, owner.generation_config = owner.generation_config, config
        try:
            with computing_in(self.dtype, ids.device):
                output = owner.generate(ids, attention_mask=mask, logits_processor=LogitsProcessorList([take_over]))
        finally:
            owner.generation_config = defaults
        self.tokens_run += output.numel() - len(batch)

    def release(self, handle: Hashable) -> None:
        """Nothing is kept between turns."""

    def forget(self) -> None:
        """Nothing is kept between turns."""
