"""vLLM as RL's sampler, through TRL, which starts or finds it and sends it the weights. It has never met vLLM itself.

Only the sampling moves. The policy still writes each context as ids and reads the ids that come back, so the trained
tokens are the sampled ones, and the loss corrects for vLLM's other rounding as it does for stale weights.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from accelerate.utils import gather_object

from agentlab.errors import InputError, RunError
from agentlab.planner.local import LocalPolicy
from agentlab.planner.sampling import Choose, Request

# TRL's settings that pass through.
VLLM = (
    *("use_vllm", "vllm_mode", "vllm_model_impl", "vllm_server_base_url", "vllm_server_timeout", "vllm_group_port"),
    *("vllm_gpu_memory_utilization", "vllm_max_model_length", "vllm_tensor_parallel_size", "vllm_enable_sleep_mode"),
)


def check_vllm(policy: LocalPolicy) -> None:
    if policy.format.sees or policy.compressor or policy.shards:
        raise InputError("vLLM samples for a whole text model: without images, continuous memory or shard")
    if not find_spec("vllm"):
        raise InputError("use_vllm needs vLLM and a GPU; install the release that TRL asks for, with trl[vllm]")


class VllmSampler:
    """`generation` is TRL's `VLLMGeneration`."""

    def __init__(self, generation: Any) -> None:
        self.generation = generation
        self.in_step = generation.mode == "server" or generation.tensor_parallel_size > 1  # a call is then collective

    def advance(self, requests: Sequence[Request], choose: Choose) -> None:
        """vLLM draws the tokens, with random numbers of its own. A call has one budget, so each reply is cut."""
        if self.in_step:
            gather_object([True])
        self.generation.max_completion_length = max(request.max_tokens for request in requests)
        self.generation.generation_kwargs |= {"stop_token_ids": sorted(requests[0].stop_ids), "ignore_eos": True}
        _, outputs, logprobs, *_ = self.generation.generate([request.ids for request in requests], None, 1)
        for request, output, scores in zip(requests, outputs, logprobs, strict=True):
            request.output = list(output[: request.max_tokens])
            request.logprobs = [sampled for sampled, *_ in scores[: request.max_tokens]]
            if None in request.logprobs:
                raise RunError("vLLM gave a log-probability that is not a number; lower the learning rate")
            request.max_tokens = len(request.output)  # its own window may have ended the reply

    def release(self, handle: Hashable) -> None:
        """vLLM's prefix cache keeps what it can between turns."""

    def forget(self) -> None:
        """TRL empties that cache when it sends weights."""


@contextmanager
def sampling_in(generation: Any, policy: LocalPolicy) -> Iterator[None]:
    """With the policy's present weights. A process that has played its episodes keeps the others company."""
    generation.sync_weights()
    own, policy.sampler = policy.sampler, (sampler := VllmSampler(generation))
    try:
        yield
    finally:
        policy.sampler = own
    while sampler.in_step and any(gather_object([False])):
        generation.generate([], None, 1)
