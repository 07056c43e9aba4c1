"""The plain sampler, for any architecture: `generate` on the whole history at every turn."""

from collections.abc import Hashable, Mapping, Sequence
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
        width, pad = len(batch[-1].ids), min(batch[0].stop_ids)
        ids = torch.tensor([[pad] * (width - len(r.ids)) + r.ids for r in batch], device=self.model.device)
        mask = torch.tensor([[0] * (width - len(r.ids)) + [1] * len(r.ids) for r in batch], device=ids.device)
        with computing_in(self.dtype, ids.device):
            output = generate(self.model, {"input_ids": ids, "attention_mask": mask}, batch, choose)
        self.tokens_run += output.numel() - len(batch)

    def release(self, handle: Hashable) -> None:
        """Nothing is kept between turns."""

    def forget(self) -> None:
        """Nothing is kept between turns."""


def generate(model: Any, inputs: Mapping[str, Any], requests: Sequence[Request], choose: Choose) -> Tensor:
    """Run the model's own `generate` on a row for each request, until at least one is done. `choose` picks each token.

    A row that is done runs on with the others. So the smallest budget ends the call, or that row could pass the window.
    """
    stop = min(requests[0].stop_ids)

    def take_over(_: Tensor, logits: Tensor) -> Tensor:
        # On MPS, `generate` notices a step late that every row is done.
        if rows := [i for i, request in enumerate(requests) if not request.done]:
            choose([requests[i] for i in rows], logits[rows])
        forced = torch.tensor([[stop if r.done else r.output[-1]] for r in requests], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, forced, 0.0)

    config = GenerationConfig(
        max_new_tokens=min(request.max_tokens - len(request.output) for request in requests),
        do_sample=False,
        use_cache=True,
        eos_token_id=stop,
        pad_token_id=stop,
    )
    # The model's own defaults, such as a repetition penalty, would make this another policy than the trained one.
    owner = model.get_base_model() if hasattr(model, "peft_config") else model
    defaults, owner.generation_config = owner.generation_config, config
    try:
        return owner.generate(**inputs, logits_processor=LogitsProcessorList([take_over]))
    finally:
        owner.generation_config = defaults
