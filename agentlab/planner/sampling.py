"""The sampling step that both samplers share."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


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

    @property
    def done(self) -> bool:
        return len(self.output) >= self.max_tokens or (bool(self.output) and self.output[-1] in self.stop_ids)


# Adds one token to each request, from the row of logits with the same index.
Choose = Callable[[Sequence[Request], Tensor], None]


def sample(requests: Sequence[Request], logits: Tensor, temperature: float) -> None:
    """Draw by the inverse of the cumulative distribution: one random number a token. Temperature 0 is greedy."""
    logits = logits.float()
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
