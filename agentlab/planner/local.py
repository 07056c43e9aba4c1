"""Any Hugging Face causal language model as a policy.

A turn has three steps. The episode's `Transcript` writes the context as token ids, in the policy's call format. A
sampler extends the ids of many episodes at once, and `choose` draws each token. The transcript then reads the new ids
as a reply, which keeps them and their log-probabilities, so the tokens that are trained are those that were sampled.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentlab.episode import Context, Reply
from agentlab.errors import InputError, unknown
from agentlab.planner import models
from agentlab.planner.compact import CompactFormat
from agentlab.planner.fast.attention import why_not_fast
from agentlab.planner.fast.sampler import Sampler
from agentlab.planner.formats import CONTEXT_FULL, CallFormat, Listing, Transcript, declared_stops, read_settings
from agentlab.planner.resuming import ResumingSampler, can_resume
from agentlab.planner.sampling import PlainSampler, Request, checked_temperature, sample, text_inputs

SAVED_OPTIONS = ("call_format", "list_tools", "memory_vectors")


class LocalPolicy:
    """A model in this process, with its tokenizer and call format. The trainers update it in place.

    It reads text only, so images in a context are left out. `list_tools=False` leaves the tools out of the prompt,
    and `"names"` leaves out the types and descriptions of the compact format's list.
    `fast=False` takes the plain path, in sampling and in training. `speculate=False` turns guessed tokens off.
    `memory_vectors` gives it continuous memory, which reads a recalled trajectory as that many vectors.
    """

    text_only = True
    version = 0  # of its weights, which RL counts up and each reply records

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        name: str = "model",
        call_format: str | CallFormat = "compact",
        list_tools: Listing = True,
        temperature: float = 1.0,
        precision: str = "auto",
        fast: bool = True,
        speculate: bool = True,
        memory_vectors: int = 0,
        seed: int = 0,
    ) -> None:
        self.temperature = checked_temperature(temperature)
        models.keep_freed_memory()
        self.model, self.tokenizer, self.name = model.eval(), tokenizer, name
        if isinstance(call_format, str):
            call_format = _call_format(call_format)(tokenizer, list_tools, declared_stops(tokenizer, model))
        self.format: CallFormat = call_format
        self.dtype = models.pick_precision(precision, model.device)
        plain = partial(PlainSampler, inputs=self.inputs)
        sampler: Any = partial(Sampler, speculate=speculate) if fast else plain
        self.shards: Any = getattr(model, "shards", None)
        with self.together():
            if fast and (reason := self._why_not_fast()):
                warnings.warn(f"{name} takes the plain path, which is slower: {reason}", stacklevel=2)
                fast, sampler = False, ResumingSampler if self.text_only and can_resume(model, self.dtype) else plain
        if self.shards and sampler is plain:
            raise InputError(f"{name}: a sharded model cannot sample through `generate`, as the plain path does")
        self.fast = fast
        self.compressor: Any = getattr(model, "compressor", None)
        if memory_vectors and not self.compressor:
            from agentlab.planner.continuous import Compressor

            self.compressor = Compressor(model, memory_vectors, seed)
        self.format.compress = self.compressor.ids if self.compressor else None
        self.window: int | None = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.sampler = sampler(model, self.dtype)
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
        shard: bool = False,
        **options: Any,
    ) -> "LocalPolicy":
        """Load a hub name or a folder. A checkpoint brings its own call format, unless `options` name one.

        For training, `lora_rank` adds an adapter, seeded by `seed`, and 0 keeps every weight in float32 to be trained.
        `frozen_layers` is the share of the layers, from the bottom, that get no adapter. Under `accelerate launch`,
        `shard` splits the frozen weights between the processes.
        """
        name, device = os.path.expanduser(model), models.pick_device()
        saved = {key: value for key, value in read_settings(name).items() if key in SAVED_OPTIONS}
        dtype = torch.float32 if lora_rank == 0 else models.pick_precision(precision, device)
        network, tokenizer = models.load_model(name, dtype, torch.device("cpu") if shard else device)
        if not tokenizer.encode("phone", add_special_tokens=False):
            raise InputError(f"{name}: has no tokenizer; save one beside the model")
        if lora_rank:
            network = models.with_lora(network, lora_rank, seed, frozen_layers)
        if shard:
            from agentlab.planner.shards import Shards

            network.shards = Shards(network, device)
        options = {"name": models.label(name), **saved, **options}
        policy = cls(network, tokenizer, precision=precision, seed=seed, **options)
        if policy.compressor and saved.get("memory_vectors"):
            policy.compressor.load(Path(name))
        return policy

    def save(self, folder: str | Path) -> None:
        """Write an ordinary model or adapter folder, with the call format in `agentlab.json`."""
        settings = {"call_format": self.format.name, "list_tools": self.format.list_tools}
        if self.compressor:
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.compressor.save(Path(folder))
            settings["memory_vectors"] = self.compressor.vectors
        models.save_model(Path(folder), self.model, self.tokenizer, settings)

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        """Sample until one reply is complete. The others are None, and go on from where they are in the next call."""
        if self.model.training:
            self.model.eval()
        requests = [self._requests.get(context.handle) or self._begin(context) for context in contexts]
        if requests and not any(request.done for request in requests):
            self.sampler.advance(requests, self.choose)
        return [self._finish(request) if request.done else None for request in requests]

    def together(self, *between: Callable[[], object]) -> AbstractContextManager[object]:
        """What the passes of a sharded model must be within."""
        return self.shards.together(*between) if self.shards else nullcontext()

    def inputs(self, ids: Tensor, mask: Tensor) -> dict[str, Any]:
        """The model's arguments for a padded batch, on the plain path."""
        return text_inputs(ids, mask)

    def _why_not_fast(self) -> str | None:
        return why_not_fast(self.model, self.dtype)

    def choose(self, requests: Sequence[Request], logits: Tensor) -> None:
        """The sampling step."""
        sample(requests, logits, self.temperature)

    def _begin(self, context: Context) -> Request:
        transcript = self._transcripts.setdefault(context.handle, Transcript(self.format))
        ids = transcript.open(context)
        request = self._requests[context.handle] = Request.of(context, ids, self.window, self.format.stop_ids)
        request.version = self.version
        request.matcher = context.schema and self._constraints.matcher(context.schema)
        return request

    @cached_property
    def _constraints(self) -> Any:
        from agentlab.planner.constraint import Constraints

        return Constraints(self.tokenizer, self.model.config.get_text_config().vocab_size, self.format.stop_ids)

    def _finish(self, request: Request) -> Reply:
        del self._requests[request.handle]
        if request.output:
            return self._transcripts[request.handle].read(request.output, request.logprobs, request.version)
        self._transcripts[request.handle] = Transcript(self.format)
        return Reply(text="", problem=CONTEXT_FULL)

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
