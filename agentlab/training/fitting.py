"""SFT and RL from start to finish: the preflight, the trainer's settings, progress and resuming."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import torch
from transformers import PrinterCallback, TrainingArguments
from transformers.integrations import TensorBoardCallback, get_available_reporting_integrations
from trl import GRPOConfig, SFTConfig

from agentlab.digest import digest
from agentlab.episode import Environment, Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness import Harness
from agentlab.planner.local import LocalPolicy
from agentlab.reward import CareSchedule, Judge, TrajectoryRelative
from agentlab.tasks import Task
from agentlab.training.advantages import CARE, Advantages, care, vanilla
from agentlab.training.callbacks import COMPLETE, Carry, Describe, Watch
from agentlab.training.controller import Controller
from agentlab.training.curation import Mask, interleaved
from agentlab.training.curriculum import Curriculum
from agentlab.training.experience import Experience
from agentlab.training.optimizers import MuonWithAdamW
from agentlab.training.preflight import check_frozen, check_round_trip, check_setup, check_supervision
from agentlab.training.rows import rows, thinned, tokenise
from agentlab.training.trainers import AVERAGED_BY, CareTrainer, MaskedSFTTrainer

Trainer = TypeVar("Trainer", MaskedSFTTrainer, CareTrainer)

# Of the settings that are GRPO's own, those that act on our rollouts, with agentlab's defaults.
GRPO: dict[str, Any] = {"beta": 0.0, "loss_type": "grpo", "epsilon": 0.2, "epsilon_high": 0.28, "num_iterations": 1}
ALSO_GRPO = ("delta", "use_bias_correction_kl", "sapo_temperature_pos", "sapo_temperature_neg")
# These follow from the arguments of `Training` and of the trainers' functions.
OURS = ("output_dir", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "logging_steps")


@dataclass(frozen=True)
class Training:
    """What SFT and RL both need. `folder` holds the checkpoints, and the same call resumes from them.

    `trl` holds further settings of TRL's, such as `{"beta": 0.04}`. The loggers of `report_to` call the run `name` and
    record its `config`. TensorBoard's files go to `logs/name`, by default within `folder`.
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


def sft_trainer(
    policy: LocalPolicy,
    episodes: Sequence[Episode],
    training: Training,
    *,
    batch: int = 8,
    accumulation: int = 1,
    interleave: bool = False,
    roles: Collection[str] | None = None,
    thin: bool = False,
) -> MaskedSFTTrainer:
    """A trainer for eq. 4 on these episodes, leaving out the turns that are `masked`. `batch` counts rows.

    The rows are shuffled, or with `interleave` ordered so that each template comes up at even intervals.
    `roles` keeps only the turns of these roles of a team. `thin` drops most rows of the commonest replies.
    """
    present = {turn.role for episode in episodes for turn in episode.turns}
    roles = [roles] if isinstance(roles, str) else roles
    for role in set(roles or ()) - present:
        raise unknown("role of these demonstrations", role, sorted(present))
    without = set() if roles is None else present - set(roles)
    episodes = [e for e in episodes if not without or any(turn.role not in without for turn in e.turns)]
    episodes = [tokenise(episode, policy.format, without) for episode in episodes]
    check_supervision(episodes, without)
    for episode in {episode.template: episode for episode in episodes}.values():
        check_round_trip(policy.format, episode)
    episodes = interleaved(episodes, training.seed) if interleave else episodes
    data = [row for episode in episodes for row in rows(episode, without) if row.trained]
    data = thinned(data, training.seed) if thin else data
    own = {"warmup_steps": training.steps // 20, "train_sampling_strategy": "sequential" if interleave else "random"}
    args = SFTConfig(
        **_arguments(policy, training, (batch, accumulation, data)) | own | _passed(training),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        max_length=None,
        pad_to_multiple_of=None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    trainer = MaskedSFTTrainer(policy, data, args, training.pack_tokens, **_options(policy, training, "SFT", "loss"))
    return _named(trainer, training)


def grpo_trainer(
    policy: LocalPolicy,
    tasks: Sequence[Task],
    training: Training,
    *,
    advantages: Advantages | None = None,
    masking: Mask | None = None,
    harness: Harness | None = None,
    schedule: CareSchedule | TrajectoryRelative | None = CARE,
    calibrate: bool = True,
    groups: int = 4,
    group_size: int = 8,
    batch: int = 64,
    environment: Callable[[Task], Environment] = Task.phone,
    frozen: Mapping[str, Policy] | None = None,
    judge: Judge | None = None,
    controller: Controller | None = None,
    curriculum: Curriculum | None = None,
) -> CareTrainer:
    """A trainer for GRPO with the estimator `advantages`, a function from a group's episodes to their advantages.

    Without one it is CARE, or the estimator that `schedule` names: None is vanilla GRPO. `masking` is a function from
    an episode to the turns that are left out of the loss.

    Each step takes the next `groups` tasks, and the list starts over when it ends. `frozen` gives roles of the team to
    policies that are not trained, and `policy` plays the rest. A `judge` gives the reward in place of the verifier.
    A `controller` changes the schedule as training goes on. A `curriculum` picks each step's tasks from `tasks`.
    """
    harness = harness or Harness()
    check_frozen(policy, frozen or {}, harness)
    if policy.temperature != 1:
        raise InputError(f"RL samples at temperature 1, but the policy has {policy.temperature}")
    if len(tasks) < groups:
        raise InputError(f"a step of {groups} groups needs {groups} tasks, but there are {len(tasks)}")
    if isinstance(schedule, TrajectoryRelative):
        advantages, schedule = advantages or Experience(schedule), None
    advantages = advantages or (partial(care, calibrate=calibrate) if schedule else vanilla)
    grpo = GRPO | _passed(training, *GRPO, *ALSO_GRPO)
    if grpo["loss_type"] not in AVERAGED_BY:
        raise unknown("loss_type for episodes of several rows", grpo["loss_type"], AVERAGED_BY)
    begin: list[Callable[[], None]] = []
    if controller:
        if not schedule:
            raise InputError("a controller sets CARE's parameters, so it needs the estimator 'care': a CareSchedule")
        begin.append(partial(controller.begin, schedule))
    if curriculum:
        curriculum.check(tasks)
        begin.append(partial(curriculum.begin, tasks, training.seed))
    check_setup(policy.format, tasks, harness, policy.window, frozen or ())
    work = [(task.template, task.seed, task.goal) for task in tasks]
    parts = {**(frozen or {}), "judge": judge, "precedents": harness.team and harness.team.precedents}
    others = {key: _identity(part) for key, part in parts.items() if part} | _steering(controller, curriculum)
    job = (
        harness,
        schedule,
        digest([advantages, getattr(advantages, "estimator", None), masking]),
        groups,
        group_size,
        work,
        others,
    )
    arguments = _arguments(policy, training, job, grpo["num_iterations"])
    processes = SFTConfig(**arguments).world_size
    if groups * group_size % processes:
        raise InputError(f"{groups} groups of {group_size} cannot be shared equally between {processes} processes")
    args = GRPOConfig(
        **arguments | grpo,
        per_device_train_batch_size=groups * group_size // processes,
        num_generations=group_size,
        shuffle_dataset=False,
        disable_dropout=True,
        router_aux_loss_coef=0.0,
    )
    carried = (advantages if hasattr(advantages, "save") else None, controller, curriculum)
    in_turn = list(islice(cycle(tasks), training.steps * groups))  # TRL would drop the last few of each pass
    trainer = CareTrainer(
        policy,
        in_turn,
        args,
        training.pack_tokens,
        harness=harness,
        advantages=advantages,
        schedule=schedule,
        masking=masking,
        batch=batch,
        environment=environment,
        frozen=frozen,
        judge=judge,
        controller=controller,
        curriculum=curriculum,
        **_options(policy, training, "RL", "success output_tokens entropy", carried, begin),
    )
    return _named(trainer, training)


def train(trainer: MaskedSFTTrainer | CareTrainer) -> pd.DataFrame:
    """Train the trainer's policy in place, from its last complete checkpoint if any. Returns one row a step."""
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
    if isinstance(trainer, CareTrainer) and trainer.controller:  # TRL's metrics hold only numbers
        curve = trainer.controller.annotate(curve)
    return curve[["step", *curve.columns.drop("step")]]


def _arguments(policy: LocalPolicy, training: Training, work: object, updates: int = 1) -> dict[str, Any]:
    """Each distinct job has its own subfolder, so that it never resumes from the checkpoint of another.

    A step has so many `updates`, which TRL counts.
    """
    trained = {name: parameter for name, parameter in policy.model.named_parameters() if parameter.requires_grad}
    if any(parameter.dtype != torch.float32 for parameter in trained.values()):
        raise InputError(
            f"{policy.name} is loaded in half precision, in which small updates round away; "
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


def _passed(training: Training, *own: str) -> dict[str, Any]:
    """TRL's other settings are about its own data, rollouts and rewards, and would do nothing here."""
    known = [*own, *(each.name for each in fields(TrainingArguments) if each.name not in OURS)]
    for name in training.trl.keys() - set(known):
        raise unknown("setting of TRL's that acts here", name, known)
    changed: dict[str, Any] = {"lr_scheduler_kwargs": {}} if "lr_scheduler_type" in training.trl else {}
    return changed | dict(training.trl)


def _named(trainer: Trainer, training: Training) -> Trainer:
    boards = [each for each in trainer.callback_handler.callbacks if isinstance(each, TensorBoardCallback)]
    for board in boards if training.name else ():
        board.logging_dir = str(Path(training.logs or training.folder, str(training.name)))
    trainer.add_callback(Describe(training.config, boards))
    return trainer


def _identity(part: Any) -> tuple[str, ...]:
    model = getattr(getattr(part, "policy", part), "model", None)
    return getattr(part, "name", ""), getattr(model, "name_or_path", "")


def _steering(controller: Controller | None, curriculum: Curriculum | None) -> dict[str, Any]:
    """What tells one steered job from another. Empty for a job with neither."""
    settings: dict[str, Any] = {}
    if controller:
        asked = controller.policy and _identity(controller.policy)
        settings["controller"] = (controller.every, controller.bounds, asked, controller.dev is not None)
    if curriculum:
        settings["curriculum"] = (curriculum.weights, curriculum.beliefs, curriculum.adaptive)
    return settings


def _options(
    policy: LocalPolicy,
    training: Training,
    label: str,
    shown: str,
    carried: Sequence[Any] = (),
    begin: Sequence[Callable[[], None]] = (),
) -> dict[str, Any]:
    optimizer = MuonWithAdamW(policy.model, training.learning_rate) if training.optimizer == "muon" else None
    watch = Watch(label, shown, training.checkpoint_seconds)  # last, as it marks a checkpoint as complete
    return {"optimizers": (optimizer, None), "callbacks": [Carry([policy.compressor, *carried], begin), watch]}
