"""Sampling from a model in this process: the step that every sampler shares, and the plain sampler."""

import math
import random
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from agentlab.episode import Context
from agentlab.errors import InputError
from agentlab.planner.formats import turn_rng
from agentlab.planner.models import computing_in

BATCH = 16  # of the plain sampler


@dataclass(eq=False)
class Request:
    """One reply being written. Its random numbers are its own, so the batch around it does not change it."""

    handle: Hashable
    family: Hashable  # requests of one family start alike
    ids: list[int]  # the context, and then the output so far
    max_tokens: int
    stop_ids: frozenset[int]
    rng: random.Random
    output: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    version: int = 0  # of the weights with which it was begun
    matcher: Any = None  # holds the output to the context's schema

    @classmethod
    def of(cls, context: Context, ids: Sequence[int], window: int | None, stop_ids: frozenset[int]) -> "Request":
        """For a context that was written as `ids`. If they fill the model's window, it is done from the start."""
        family = (context.messages[0].parts, tuple(tool.name for tool in context.tools))
        budget = min(context.max_tokens, window - len(ids)) if window else context.max_tokens
        return cls(context.handle, family, list(ids), budget, stop_ids, turn_rng(context))

    @property
    def done(self) -> bool:
        return len(self.output) >= self.max_tokens or (bool(self.output) and self.output[-1] in self.stop_ids)


# Adds one token to each request, from the row of logits with the same index.
Choose = Callable[[Sequence[Request], Tensor], None]
# From a padded batch of ids and its attention mask to the model's arguments.
Inputs = Callable[[Tensor, Tensor], dict[str, Any]]


def text_inputs(ids: Tensor, mask: Tensor) -> dict[str, Any]:
    return {"input_ids": ids, "attention_mask": mask}


def checked_temperature(temperature: float) -> float:
    if not 0 <= temperature < math.inf:
        raise InputError(f"temperature must be 0 or more, not {temperature}")
    return temperature


def sample(requests: Sequence[Request], logits: Tensor, temperature: float) -> None:
    """Draw by the inverse of the cumulative distribution: one random number a token. Temperature 0 is greedy."""
    logits = logits.float()
    for row, request in enumerate(requests):
        if request.matcher:
            from agentlab.planner.constraint import forbid

            forbid(logits[row], request.matcher, request.output)
    probabilities = (logits if temperature in (0, 1) else logits / temperature).softmax(-1)
    if temperature == 0:
        tokens = logits.argmax(-1, keepdim=True)
    else:
        cumulative = probabilities.cumsum(-1)
        draws = torch.tensor([[1 - request.rng.random()] for request in requests], device=logits.device)
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:]).clamp_(max=logits.shape[-1] - 1)
    logprobs = probabilities.gather(1, tokens).log()
    for request, token, logprob in zip(requests, tokens[:, 0].tolist(), logprobs[:, 0].tolist(), strict=True):
        request.ids.append(token)
        request.output.append(token)
        request.logprobs.append(logprob)


def common_length(one: Sequence[object], two: Sequence[object]) -> int:
    shorter = min(len(one), len(two))
    if one[:shorter] == two[:shorter]:
        return shorter
    return next((i for i in range(shorter) if one[i] != two[i]), shorter)


class PlainSampler:
    """For any architecture: `generate` on the whole history at every turn."""

    def __init__(self, model: Any, dtype: torch.dtype, inputs: Inputs = text_inputs) -> None:
        self.model, self.dtype, self.inputs = model, dtype, inputs
        self.tokens_run = 0

    def advance(self, requests: Sequence[Request], choose: Choose) -> None:
        batch = sorted(requests, key=lambda request: len(request.ids))[:BATCH]
        width, pad = len(batch[-1].ids), min(batch[0].stop_ids)
        ids = torch.tensor([[pad] * (width - len(r.ids)) + r.ids for r in batch], device=self.model.device)
        mask = torch.tensor([[0] * (width - len(r.ids)) + [1] * len(r.ids) for r in batch], device=ids.device)
        with computing_in(self.dtype, ids.device):
            output = generate(self.model, self.inputs(ids, mask), batch, choose)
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
