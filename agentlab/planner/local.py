"""Any Hugging Face causal language model as a policy."""

import math
import os
import random
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentlab.episode import Context, Reply
from agentlab.errors import InputError, unknown
from agentlab.planner import models
from agentlab.planner.compact import CompactFormat
from agentlab.planner.continuous import Compressor
from agentlab.planner.control_tokens import declared_stops
from agentlab.planner.formats import CallFormat, Transcript
from agentlab.planner.hardware import computing_in, keep_freed_memory, pick_device, pick_precision
from agentlab.planner.plain import PlainSampler
from agentlab.planner.sampler import Sampler
from agentlab.planner.sampling import Request, sample
from agentlab.planner.support import why_not_fast


class LocalPolicy:
    """A model in this process, with its tokenizer and call format. The trainers update it in place.

    `fast=False` takes the plain path, in sampling and in training. `speculate=False` turns guessed tokens off.
    `memory_vectors` gives it continuous memory, which reads a recalled trajectory as that many vectors.
    """

    text_only = True  # so a cast gives it no screenshots

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        name: str = "model",
        call_format: str = "compact",
        list_tools: bool = True,
        temperature: float = 1.0,
        precision: str = "auto",
        fast: bool = True,
        speculate: bool = True,
        memory_vectors: int = 0,
        seed: int = 0,
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {temperature}")
        keep_freed_memory()
        self.model, self.tokenizer, self.name, self.temperature = model.eval(), tokenizer, name, temperature
        self.format = _call_format(call_format)(tokenizer, list_tools, declared_stops(tokenizer, model))
        self.dtype = pick_precision(precision, model.device)
        if fast:
            with computing_in(self.dtype, model.device):
                reason = why_not_fast(model)
            if reason:
                warnings.warn(f"{name} takes the plain path, which is slower: {reason}", stacklevel=2)
                fast = False
        self.fast = fast
        self.compressor: Compressor | None = getattr(model, "compressor", None)
        if memory_vectors and not self.compressor:
            self.compressor = Compressor(model, memory_vectors, seed)
        self.format.compress = self.compressor.ids if self.compressor else None
        self.window: int | None = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.sampler = Sampler(model, self.dtype, speculate) if fast else PlainSampler(model, self.dtype)
        self._transcripts: dict[Hashable, Transcript] = {}
        self._requests: dict[Hashable, Request] = {}

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        lora_rank: int | None = None,
        frozen_layers: float = 0.0,
        seed: int = 0,
        precision: str = "auto",
        **options: Any,
    ) -> "LocalPolicy":
        """Load a hub name or a folder. A checkpoint brings its own call format, unless `options` name one.

        For training, `lora_rank` adds an adapter, seeded by `seed`, and 0 keeps every weight in float32 to be trained.
        `frozen_layers` is the share of the layers, from the bottom, that get no adapter.
        """
        name, device = os.path.expanduser(model), pick_device()
        settings = models.read_settings(name)
        saved = {
            key: value for key, value in settings.items() if key in ("call_format", "list_tools", "memory_vectors")
        }
        dtype = torch.float32 if lora_rank == 0 else pick_precision(precision, device)
        network, tokenizer = models.load_model(name, dtype, device)
        if not tokenizer.encode("phone", add_special_tokens=False):
            raise InputError(f"{name}: has no tokenizer; save one beside the model")
        if lora_rank:
            network = models.with_lora(network, lora_rank, seed, frozen_layers)
        label = Path(name).resolve().name if Path(name).is_dir() else name
        options = {"name": label, **saved, **options}
        policy = cls(network, tokenizer, precision=precision, seed=seed, **options)
        if policy.compressor and saved.get("memory_vectors"):
            policy.compressor.load(Path(name))
        return policy

    def save(self, folder: str | Path) -> None:
        settings = {"call_format": self.format.name, "list_tools": self.format.list_tools}
        if self.compressor:
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.compressor.save(Path(folder))
            settings["memory_vectors"] = self.compressor.vectors
        models.save_model(Path(folder), self.model, self.tokenizer, settings)

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        if self.model.training:
            self.model.eval()
        requests = [self._requests.get(context.handle) or self._begin(context) for context in contexts]
        if requests and not any(request.done for request in requests):
            self.sampler.advance(requests, self.choose)
        replies: list[Reply | None] = []
        for context, request in zip(contexts, requests, strict=True):
            if not request.done:
                replies.append(None)
                continue
            del self._requests[context.handle]
            transcript = self._transcripts[context.handle]
            if request.max_tokens > 0:
                replies.append(transcript.read(request.output, request.logprobs, context.tools))
            else:
                self._transcripts[context.handle] = Transcript(self.format)
                replies.append(Reply(text="", problem="the model's context is full"))
        return replies

    def choose(self, requests: Sequence[Request], logits: Tensor) -> None:
        """The sampling step."""
        sample(requests, logits, self.temperature)

    def _begin(self, context: Context) -> Request:
        transcript = self._transcripts.setdefault(context.handle, Transcript(self.format))
        ids = transcript.open(context.messages, context.tools)
        self._requests[context.handle] = Request(
            context.handle,
            (context.messages[0].parts, tuple(tool.name for tool in context.tools)),
            list(ids),
            min(context.max_tokens, self.window - len(ids)) if self.window else context.max_tokens,
            self.format.stop_ids,
            random.Random(f"{context.seed}/{len(context.messages)}"),
        )
        return self._requests[context.handle]

    def release(self, handle: Hashable) -> None:
        self._requests.pop(handle, None)
        self._transcripts.pop(handle, None)
        self.sampler.release(handle)
        if not self._transcripts:  # frees the cache for the update
            self.sampler.forget()


def _call_format(name: str) -> type[CallFormat]:
    if name == "compact":
        return CompactFormat
    if name != "native":
        raise unknown("call format", name, ("compact", "native"))
    from agentlab.planner.native import NativeFormat  # loads TRL

    return NativeFormat
