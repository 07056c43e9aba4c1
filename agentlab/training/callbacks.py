"""What runs beside a trainer: progress, checkpoints, and the state that the trainer does not know of."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback

from agentlab.errors import RunError
from agentlab.progress import Progress

COMPLETE = "complete"  # a checkpoint without this file was interrupted while it was being written


class Carry(TrainerCallback):
    """Takes each part, which has `save` and `load` or is None, through checkpoints.

    `begin` first puts parts that an earlier run may have used back to their start.
    """

    def __init__(self, parts: Sequence[Any], begin: Sequence[Callable[[], None]] = ()) -> None:
        self.parts, self.begin = [part for part in parts if part], begin

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for begin in self.begin:
            begin()
        for part in self.parts if state.global_step else ():
            part.load(_checkpoint(args, state))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for part in self.parts if state.is_world_process_zero else ():
            part.save(_checkpoint(args, state))


class Watch(TrainerCallback):
    """Shows progress, and saves a checkpoint every so many seconds."""

    def __init__(self, label: str, shown: str, seconds: float) -> None:
        self.label, self.shown, self.seconds = label, shown, seconds

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress, self._saved = Progress(self.label, state.max_steps, state.global_step), time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = [time.monotonic() - self._saved >= self.seconds and state.global_step < state.max_steps]
        control.should_save = broadcast_object_list(due)[0]  # every process must take part in a save

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs and not math.isfinite(logs["loss"] + logs.get("grad_norm", 0)):
            raise RunError(
                f"{self.label} diverged at step {state.global_step}; lower its learning rate of {args.learning_rate}"
            )
        if state.is_world_process_zero and "loss" in logs:
            value = logs[self.shown]
            self._progress.advance("" if value is None else f"{self.shown} {value:.2f}")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saved = time.monotonic()
        if state.is_world_process_zero:
            (_checkpoint(args, state) / COMPLETE).touch()


def _checkpoint(args: Any, state: Any) -> Path:
    return Path(args.output_dir, f"checkpoint-{state.global_step}")
