"""What the SFT and GRPO trainers share: their settings, `train`, checkpoints, logging and the Muon optimiser.

They are TRL's trainers, but a step's rows go through `Update`, which runs its own backward passes on the unwrapped
model. So gradients are summed over processes here, and not by DDP.

Each use of a private name of TRL's, here and in sft.py and grpo.py, is marked `TRL private`. Check those first when
TRL is upgraded.

A checkpoint is transformers' own folder `checkpoint-N`, with the files of each part that has a state, and an empty
file `complete` that is written last.
"""

import hashlib
import json
import math
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback, TrainingArguments
from transformers.integrations import TensorBoardCallback, get_available_reporting_integrations

from agentlab.errors import InputError, RunError, unknown
from agentlab.planner.local import LocalPolicy
from agentlab.planner.models import release_freed_memory
from agentlab.progress import Progress

COMPLETE = "complete"  # a checkpoint without this file was interrupted while it was being written
# These follow from the arguments of `Training` and of the trainers.
OURS = ("output_dir", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "logging_steps")
MOMENTUM = 0.95  # Muon's
RELEASE_SECONDS = 10  # between two returns of freed memory, each of which slows the next step


@dataclass(frozen=True)
class Training:
    """What SFT and RL both need. `folder` holds the checkpoints, and the same call resumes from them.

    The learning rate falls linearly over the last 40% of the steps, and in SFT it warms up over the first 5%.

    `trl` holds further settings: those of transformers' `TrainingArguments`, and for RL `beta`, `epsilon`,
    `epsilon_high`, `delta`, `num_iterations`, `use_bias_correction_kl`, SAPO's two temperatures and `loss_type`. Of the
    loss types, `grpo` and `sapo` average over each episode, `dapo`, `bnpo` and `cispo` over the step's tokens, and
    `dr_grpo` divides by `max_episode_tokens`. `use_vllm` samples in vLLM, with the settings in vllm.py. TRL's other
    settings are refused, since they are about its own rollouts or need a whole episode in one row.

    The loggers of `report_to` call the run `name` and record its `config`. TensorBoard's files go to `logs/name`, by
    default within `folder`.
    """

    folder: str | Path
    steps: int
    learning_rate: float
    seed: int = 0
    optimizer: str = "adamw"
    pack_tokens: int = 1024
    gradient_checkpointing: bool = False
    checkpoint_seconds: float = 60
    report_to: Sequence[str] = ()
    trl: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    logs: str | Path | None = None

    def __post_init__(self) -> None:
        if self.optimizer not in ("adamw", "muon"):
            raise unknown("optimizer", self.optimizer, ("adamw", "muon"))
        if self.steps < 1:
            raise InputError(f"steps must be 1 or more, not {self.steps}")


class PolicyTrainer:
    """Stands before one of TRL's trainers among the bases, and sets it up to train a policy in place."""

    stage: ClassVar[str]  # its name in progress lines and errors
    shown: ClassVar[tuple[str, ...]]  # the metrics in a progress line
    accelerator: Any
    callback_handler: Any
    collectors: Any = None

    def __init__(
        self,
        policy: LocalPolicy,
        training: Training,
        args: Any,
        stateful: Sequence[Any] = (),
        begin: Sequence[Callable[[], None]] = (),
        **data: Any,
    ) -> None:
        self.policy, self.pack_tokens = policy, training.pack_tokens
        # With several GPUs in sight the trainer would use DataParallel. They are used through `accelerate launch`.
        args._n_gpu = min(args.n_gpu, 1)  # TRL private
        # accelerate's configuration would override the policy's precision, and with fp16 expect a scaled loss.
        args.mixed_precision = "bf16" if args.bf16 else "no"
        optimizer = MuonWithAdamW(policy.model, training.learning_rate) if training.optimizer == "muon" else None
        watch = _Watch(self.stage, self.shown, training.checkpoint_seconds, alone=not self.collectors)
        options = {
            "args": args,
            "processing_class": policy.tokenizer,
            "optimizers": (optimizer, None),
            "callbacks": [
                _SaveState([policy.compressor, *stateful], begin),
                watch,
            ],  # the last marks a save as complete
        }
        super().__init__(policy.model, **options, **data)  # type: ignore[call-arg]
        boards = [each for each in self.callback_handler.callbacks if isinstance(each, TensorBoardCallback)]
        for board in boards if training.name else ():
            board.logging_dir = str(Path(training.logs or training.folder, str(training.name)))
        self.callback_handler.add_callback(_Describe(training.config, boards))

    def _send_telemetry(self) -> None:  # TRL private
        """Training contacts nobody."""

    def create_model_card(self, *args: Any, **options: Any) -> None:
        """Checkpoints serve only to resume."""

    def _trained(self) -> list[Tensor]:
        return [parameter for parameter in self.policy.model.parameters() if parameter.requires_grad]

    def _sum_gradients(self) -> None:
        if self.accelerator.num_processes == 1 or not self.accelerator.sync_gradients:
            return
        trained = self._trained()
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
        total = self.accelerator.reduce(flat, "sum")
        for parameter, grad in zip(trained, total.split([p.numel() for p in trained]), strict=True):
            parameter.grad = grad.view_as(parameter)


def train(trainer: Any) -> pd.DataFrame:
    """Train the trainer's policy in place, from its last complete checkpoint if any. Returns one row a step.

    A step's `seconds` are the process's CPU time over all threads, or on a GPU and with collectors the time that
    passed.
    """
    trainer.remove_callback(PrinterCallback)
    saved = [marker.parent for marker in Path(trainer.args.output_dir).glob(f"checkpoint-*/{COMPLETE}")]
    last = max(saved, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=last and str(last))
    trainer.policy.model.eval()
    if trainer.is_world_process_zero():
        for checkpoint in Path(trainer.args.output_dir).glob("checkpoint-*"):
            shutil.rmtree(checkpoint)
    curve = pd.DataFrame([entry for entry in trainer.state.log_history if "loss" in entry]).drop(columns="epoch")
    curve["step"] //= trainer.args.logging_steps
    if controller := getattr(trainer, "controller", None):  # TRL's metrics hold only numbers
        curve = controller.annotate(curve)
    return curve[["step", *curve.columns.drop("step")]]


def trl_arguments(policy: LocalPolicy, training: Training, work: object, updates: int = 1) -> dict[str, Any]:
    """Each distinct job has its own subfolder, so that it never resumes from the checkpoint of another.

    A step has so many `updates`, which TRL counts.
    """
    trained = {name: parameter for name, parameter in policy.model.named_parameters() if parameter.requires_grad}
    if not trained or any(parameter.dtype != torch.float32 for parameter in trained.values()):
        why = "in half precision, in which small updates round away" if trained else "with every weight frozen"
        raise InputError(
            f"{policy.name} is loaded {why}; "
            "load it with lora_rank=16 to train an adapter, or lora_rank=0 to train every weight"
        )
    for name in set(training.report_to) - set(installed := get_available_reporting_integrations()):
        raise InputError(
            f"report_to: {name!r} is unknown or not installed; available: {', '.join(installed) or 'none'}"
        )
    shapes = {name: parameter.shape for name, parameter in trained.items()}
    settings = (training.steps, training.learning_rate, training.seed, training.optimizer, training.trl)
    job = hashlib.sha256(repr((policy.model.name_or_path, shapes, settings, work)).encode()).hexdigest()[:16]
    return {
        "output_dir": str(Path(training.folder, job)),
        "run_name": training.name,
        "max_steps": training.steps * updates,
        "learning_rate": training.learning_rate,
        "lr_scheduler_type": "warmup_stable_decay",
        "lr_scheduler_kwargs": {"num_decay_steps": training.steps * updates * 2 // 5, "decay_type": "linear"},
        "seed": training.seed,
        "use_cpu": policy.model.device.type == "cpu",
        "bf16": False,  # the policy's own precision applies
        "activation_checkpointing": training.gradient_checkpointing,
        "report_to": list(training.report_to),
        "logging_steps": updates,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "save_total_limit": 2,
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
    }


def passed_on(training: Training, *own: str) -> dict[str, Any]:
    """TRL's other settings are about its own data, rollouts and rewards, and would do nothing here."""
    known = [*own, *(each.name for each in fields(TrainingArguments) if each.name not in (*OURS, "fp16"))]
    for name in training.trl.keys() - set(known):
        raise unknown("setting of TRL's that acts here", name, known)
    changed: dict[str, Any] = {"lr_scheduler_kwargs": {}} if "lr_scheduler_type" in training.trl else {}
    return changed | dict(training.trl)


class _SaveState(TrainerCallback):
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


class _Watch(TrainerCallback):
    """Shows progress, times each step, and saves a checkpoint now and then. A step is `logging_steps` updates."""

    def __init__(self, label: str, shown: Sequence[str], seconds: float, alone: bool) -> None:
        self.label, self.shown, self.seconds, self.alone = label, shown, seconds, alone

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress = Progress(
            self.label, state.max_steps // args.logging_steps, state.global_step // args.logging_steps
        )
        self._clock = time.process_time if args.use_cpu and self.alone else time.monotonic
        self._saved, self._began = time.monotonic(), self._clock()
        self._released = -math.inf

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if time.monotonic() - self._released >= RELEASE_SECONDS:
            release_freed_memory()
            self._released = time.monotonic()
        between = state.global_step < state.max_steps and not state.global_step % args.logging_steps
        due = [between and time.monotonic() - self._saved >= self.seconds]
        control.should_save = broadcast_object_list(due)[0]  # every process must take part in a save

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs and not math.isfinite(logs["loss"] + logs.get("grad_norm", 0)):
            raise RunError(
                f"{self.label} diverged at step {state.global_step}; lower its learning rate of {args.learning_rate}"
            )
        if "loss" in logs:  # the history goes into checkpoints, so a resumed run counts each step once
            state.log_history[-1]["seconds"], self._began = self._clock() - self._began, self._clock()
        if state.is_world_process_zero and "loss" in logs:
            shown = [name for name in self.shown if logs.get(name) is not None]
            self._progress.advance(", ".join(f"{name.replace('_', ' ')} {logs[name]:.2f}" for name in shown))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saved, self._began = time.monotonic(), self._clock()
        if state.is_world_process_zero:
            (_checkpoint(args, state) / COMPLETE).touch()


class _Describe(TrainerCallback):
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


class MuonWithAdamW(torch.optim.AdamW):
    """`torch.optim.Muon` with `match_rms_adamw`, but in float32, since bfloat16 is slow on most CPUs."""

    def __init__(self, model: Any, learning_rate: float) -> None:
        embeddings = {id(layer.weight) for layer in (model.get_input_embeddings(), model.get_output_embeddings())}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        matrices = [p for p in trained if p.ndim == 2 and id(p) not in embeddings]
        rest = [p for p in trained if p.ndim != 2 or id(p) in embeddings]
        super().__init__([{"params": matrices}, {"params": rest}], learning_rate, weight_decay=0.0)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for matrix in group["params"]:
            if (grad := matrix.grad) is not None:
                state = self.state[matrix]
                state.setdefault("step", torch.zeros(()))  # AdamW expects one in every state that it loads
                momentum = state.setdefault("momentum", torch.zeros_like(grad)).lerp_(grad, 1 - MOMENTUM)
                direction = _orthogonalised(grad.lerp(momentum, MOMENTUM))
                matrix.sub_(direction, alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)
                matrix.grad = None  # so that AdamW passes it over
        return super().step(closure)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz iterations, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x
