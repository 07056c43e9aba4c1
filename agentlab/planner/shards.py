"""A model that does not fit one device: its frozen weights are split between the processes by torch's FSDP.

The adapter stays whole in each, so gradients, optimisers and checkpoints are as they are without shards. Each pass
gathers one layer at a time from all processes, so they must all make the same passes. Episodes and rows differ in
number, and a process that has finished its own makes passes on one token until the others have too.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import PartialState
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from agentlab.errors import InputError

DONE, FORWARD, BOTH_WAYS = 0, 1, 2


class Shards:
    def __init__(self, model: Any, device: torch.device) -> None:
        """`model` is on the CPU, and goes to `device` a layer at a time."""
        if (processes := PartialState(cpu=device.type == "cpu").num_processes) < 2:
            raise InputError("shard needs two or more processes; start the script with `accelerate launch`")
        if not hasattr(model, "peft_config"):
            raise InputError("shard splits the frozen weights, so it needs an adapter; give a lora_rank above 0")
        self.model, self.device, self._together, self._idle = model, device, False, False
        for parameter in (adapter := {each for each in model.parameters() if each.requires_grad}):
            parameter.data = parameter.data.to(device)
        options: dict[str, Any] = {"mesh": init_device_mesh(device.type, (processes,)), "ignored_params": adapter}
        for layer in (each for each in model.modules() if type(each).__name__ in model._no_split_modules):
            fully_shard(layer, **options)
        fully_shard(model, reshard_after_forward=False, **options)
        model.is_distributed_loading_by_transformers = True  # so that the trainer neither moves it nor adds DDP
        model.register_forward_pre_hook(self._announce, prepend=True)

    @contextmanager
    def together(self, between: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Every pass must be within this, in all processes. One with gradients must go backward before the next.

        `between` takes the place of a loss that is itself collective.
        """
        self._together = True
        try:
            yield
            self._idle = True
            token = torch.zeros(1, 1, dtype=torch.long, device=self.device)
            while needed := self._most(DONE):
                with torch.set_grad_enabled(needed == BOTH_WAYS):
                    nothing = 0 * self.model(input_ids=token, use_cache=False).logits.sum()
                if needed == BOTH_WAYS:
                    between()
                    nothing.backward()
            self.model.reshard()  # the embeddings stay whole from pass to pass
        finally:
            self._together = self._idle = False

    def _announce(self, *_: object) -> None:
        if not self._together:
            raise InputError("a sharded model runs only in the trainers; save the policy, and load it to evaluate it")
        if not self._idle:
            self._most(BOTH_WAYS if torch.is_grad_enabled() else FORWARD)

    def _most(self, own: int) -> int:
        torch.distributed.all_reduce(needed := torch.tensor(own, device=self.device), torch.distributed.ReduceOp.MAX)
        return int(needed)
