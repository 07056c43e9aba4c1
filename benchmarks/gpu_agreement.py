"""The sampler's and the update's numbers against the model's own forward and backward pass, on episodes that it plays.

The reference is in float32, with transformers' eager attention, one row at a time. In bfloat16 the model's own pass
departs from it too, and that departure is the yardstick.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from random_models import random_model
from torch import Tensor

from agentlab.harness import Harness, run_episodes
from agentlab.planner import LocalPolicy
from agentlab.planner.models import PRECISIONS, computing_in, with_lora
from agentlab.tasks import load_suite
from agentlab.training.rows import Row, rows
from agentlab.training.update import Update

FLOAT32_ERROR = 1e-4
BFLOAT16_FACTOR = 2  # of the error of the model's own pass in bfloat16
HARNESS = Harness(max_reply_tokens=12)
PACK_TOKENS = 256  # so few that the rows need several trees below their prefix


def agreement(model: str, device: torch.device) -> dict[str, Any]:
    cases = {
        f"{precision}, {'LoRA' if lora else 'every weight'}": one_case(model, device, precision, lora)
        for precision, lora in product(PRECISIONS, (True, False))
    }
    return {"passed": all(case["passed"] for case in cases.values()), "model": model, **cases}


def one_case(name: str, device: torch.device, precision: str, lora: bool) -> dict[str, Any]:
    """The weights are stored as `LocalPolicy.load` stores them. LoRA has checkpointing, as in the `gpu` profile."""
    dtype = PRECISIONS[precision]
    model, tokenizer = random_model(name, dtype if lora else torch.float32, device)
    if lora:
        model = with_lora(model, 16, seed=0)
        for key, parameter in model.named_parameters():
            if "lora_B" in key:  # it starts at zero, where the other factor would have no gradient
                torch.nn.init.normal_(parameter, std=0.02)
        model.activation_checkpointing_enable()
    policy = LocalPolicy(model, tokenizer, precision=precision)
    tasks = [task for task in load_suite("core").tasks("dev", 3) for _ in range(3)]
    played = [row for episode in run_episodes(policy, tasks, HARNESS, batch=6) for row in rows(episode)]
    sampled = torch.tensor([logprob for row in played for logprob in row.logprobs], device=device)
    advantages = torch.randn_like(sampled)

    model.train()
    updated = torch.full_like(sampled, torch.nan)

    def loss(logprobs: Tensor, tokens: Tensor) -> Tensor:
        updated[tokens] = logprobs.detach()
        return logprobs @ advantages[tokens]

    Update(policy, played, PACK_TOKENS).backward(loss)
    gradient = _take_gradient(model)

    own_logprobs, own_gradient = _own_pass(model, dtype, played, advantages)
    model.set_attn_implementation("eager")
    right_logprobs, right_gradient = _own_pass(model.float(), torch.float32, played, advantages)

    def logprob_error(found: Tensor) -> float:
        return float((found - right_logprobs).square().mean().sqrt())

    def gradient_error(found: Tensor) -> float:
        return float((found - right_gradient).norm() / right_gradient.norm())

    # Each is agentlab's error, and then that of the model's own pass.
    errors = {
        "sampler": (logprob_error(sampled), logprob_error(own_logprobs)),
        "update": (logprob_error(updated), logprob_error(own_logprobs)),
        "gradient": (gradient_error(gradient), gradient_error(own_gradient)),
    }
    close = all(
        ours <= (FLOAT32_ERROR if dtype == torch.float32 else BFLOAT16_FACTOR * own) for ours, own in errors.values()
    )
    return {"passed": policy.fast and close, "fast_path": policy.fast, "tokens": len(sampled), **errors}


def _own_pass(model: Any, dtype: torch.dtype, played: Sequence[Row], advantages: Tensor) -> tuple[Tensor, Tensor]:
    found = []
    for row, weights in zip(played, advantages.split([len(row.trained) for row in played]), strict=True):
        ids, trained = (torch.tensor(values, device=model.device) for values in (row.ids, row.trained))
        with computing_in(dtype, model.device):
            logits = model(input_ids=ids[None], use_cache=False).logits[0, trained - 1]
        logprobs = logits.float().log_softmax(-1).gather(1, ids[trained, None])[:, 0]
        (logprobs @ weights).backward()
        found.append(logprobs.detach())
    return torch.cat(found), _take_gradient(model)


def _take_gradient(model: Any) -> Tensor:
    gradient = torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad])
    model.zero_grad()
    return gradient
