"""What runs beside a trainer: progress, checkpoints, and the state that the trainer does not know of."""

import json
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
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
    """Shows progress, and saves a checkpoint every so many seconds. A step is `logging_steps` updates."""

    def __init__(self, label: str, shown: str, seconds: float) -> None:
        self.label, self.shown, self.seconds = label, shown, seconds

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress = Progress(
            self.label, state.max_steps // args.logging_steps, state.global_step // args.logging_steps
        )
        self._saved = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        between = state.global_step < state.max_steps and not state.global_step % args.logging_steps
        due = [between and time.monotonic() - self._saved >= self.seconds]
        control.should_save = broadcast_object_list(due)[0]  # every process must take part in a save

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs and not math.isfinite(logs["loss"] + logs.get("grad_norm", 0)):
            raise RunError(
                f"{self.label} diverged at step {state.global_step}; lower its learning rate of {args.learning_rate}"
            )
        if state.is_world_process_zero and "loss" in logs:
            shown = [name for name in self.shown.split() if logs.get(name) is not None]
            self._progress.advance(", ".join(f"{name.replace('_', ' ')} {logs[name]:.2f}" for name in shown))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saved = time.monotonic()
        if state.is_world_process_zero:
            (_checkpoint(args, state) / COMPLETE).touch()


class Describe(TrainerCallback):
    """Gives the loggers of `report_to` the run's configuration. They have started by the time that it is called."""

    def __init__(self, config: Mapping[str, Any], boards: Sequence[Any]) -> None:
        self.config, self.boards = dict(config), boards

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        for board in self.boards:
            board.tb_writer.add_text("agentlab", json.dumps(self.config, indent=2, default=str))
        if "wandb" in args.report_to:
            sys.modules["wandb"].config.update({"agentlab": self.config}, allow_val_change=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if "wandb" in args.report_to and state.is_world_process_zero:
            sys.modules["wandb"].finish()  # or the next trainer of this process would log into the same run


def _checkpoint(args: Any, state: Any) -> Path:
    return Path(args.output_dir, f"checkpoint-{state.global_step}")
