"""From a configuration to a trained model in a folder, for a run's stages and for the rounds of a loop alike."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab import training
from agentlab.episode import Episode, Policy
from agentlab.experiments import material
from agentlab.experiments.config import Config, Method
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.provenance import publishable
from agentlab.files import write_text
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.planner import load_policy
from agentlab.reward import ModelJudge, TrajectoryRelative
from agentlab.tasks import Suite, Task
from agentlab.training.advantages import Advantages
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum
from agentlab.training.experience import Experience

if TYPE_CHECKING:
    from agentlab.experiments.run import Run
    from agentlab.planner import LocalPolicy

DECISIONS = "decisions.json"  # the controller's, beside the model
ROLLOUTS = "rollouts.jsonl"
LOGS = "tensorboard"  # in the cache
TRL = ("beta", "loss_type", "epsilon", "epsilon_high", "num_iterations")  # parameters that are TRL's settings
MEMORY_VECTORS = 8
POOL_ROUNDS = 8  # tasks of each template, at least, that a curriculum can choose from


def load(config: Config, model: str | Path, **options: Any) -> "LocalPolicy":
    from agentlab.planner import LocalPolicy

    names = ("lora_rank", "frozen_layers", "precision", "call_format", "list_tools", "temperature")
    given: dict[str, Any] = {name: getattr(config, name) for name in names} | {"seed": material.sft_seed(config)}
    given |= {"memory_vectors": MEMORY_VECTORS} if config.precedents == "vectors" else {}
    return LocalPolicy.load(model, **given | options)


def decider(run: "Run", role: str) -> Policy | None:
    """The policy that the parameter `role` names. None leaves the decision to the rules."""
    name = getattr(run.config, role)
    return load_policy(name, temperature=0, cache=run.responses) if name else None


def trainer_options(run: "Run", stage: str) -> dict[str, Any]:
    c = run.config
    options = {name: getattr(c, name) for name in ("optimizer", "pack_tokens", "gradient_checkpointing", "report_to")}
    trl = {name: getattr(c, name) for name in TRL if stage == "rl"}
    seed, config = c.seed if stage == "rl" else run.sft_seed, publishable(c.model_dump(mode="json"))
    name = re.sub(r"[^\w.=,+-]+", "_", f"{run.label(stage)}-seed{seed}-{stage}")
    return options | {
        "trl": trl,
        "name": f"{name}-{fingerprint(config)[:4]}",
        "config": config,
        "logs": run.cache / LOGS,
    }


def sft_trainer(
    run: "Run",
    policy: "LocalPolicy",
    folder: Path,
    episodes: Sequence[Episode] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    rate_share: float = 1.0,
) -> Any:
    """The run's cold start, unless the rest says otherwise."""
    c, rate = run.config, rate_share * run.config.sft_learning_rate
    seed = run.sft_seed if seed is None else seed
    settings = training.Training(folder, steps or c.sft_steps, rate, seed, **trainer_options(run, "sft"))
    options: dict[str, Any] = {"batch": c.sft_batch, "accumulation": c.sft_accumulation, "roles": c.sft_roles or None}
    episodes = run.curated if episodes is None else episodes
    return training.sft_trainer(policy, episodes, settings, interleave=c.interleave, thin=c.thin, **options)


def rl_tasks(config: Config, suite: Suite, purpose: str, chosen: bool = False) -> list[Task]:
    """`chosen` says that they will be drawn by weight, as they also are under a curriculum."""
    fewest = POOL_ROUNDS * len(suite.templates) if chosen or config.curriculum else 0
    count = config.rl_tasks or max(config.rl_steps * config.groups, fewest)
    return material.train_tasks(suite, purpose, count, config.seed)


def advantages(config: Config) -> Advantages:
    if isinstance(config.estimator, Method):
        return config.estimator.function
    if config.estimator == "relative":
        return Experience(TrajectoryRelative(config.format_penalty, config.replay))
    return partial(training.care, calibrate=config.calibrate) if config.estimator == "care" else training.vanilla


def grpo_options(run: "Run", policy: "LocalPolicy", harness: Harness) -> dict[str, Any]:
    c, judge = run.config, decider(run, "judge")
    frozen = dict.fromkeys(run.frozen_roles, run.policy("sft", temperature=1.0)) if run.frozen_roles else None

    def dev() -> list[Episode]:
        players = Cast(frozen, policy) if frozen else policy
        return run_episodes(players, run.suite.tasks("dev", c.control_episodes), harness, batch=c.batch_episodes)

    return {
        "harness": harness,
        "schedule": None if c.estimator in ("vanilla", "relative") else run.schedule,
        "masking": c.rl_masking.function if isinstance(c.rl_masking, Method) else None,
        "frozen": frozen,
        "judge": ModelJudge(judge) if judge else None,
        "batch": c.batch_episodes,
        "controller": Controller(c.control_every, decider(run, "controller"), dev) if c.control_every else None,
        "curriculum": Curriculum() if c.curriculum else None,
    }


def rl_trainer(
    run: "Run",
    policy: "LocalPolicy",
    folder: Path,
    tasks: Sequence[Task] | None = None,
    seed: int | None = None,
    **changes: Any,
) -> Any:
    """The run's RL, unless the rest says otherwise. `changes` go to `grpo_trainer`."""
    c, seed = run.config, run.config.seed if seed is None else seed
    settings = training.Training(folder, c.rl_steps, c.rl_learning_rate, seed, **trainer_options(run, "rl"))
    options = grpo_options(run, policy, changes.get("harness", run.harness)) | changes
    options |= {"advantages": run.advantages, "groups": c.groups, "group_size": c.group_size}
    return training.grpo_trainer(policy, tasks or run.rl_tasks, settings, **options)


def fit(folder: Path, trainer: Any) -> None:
    """Train, and leave the model in `folder` with its curve, and with RL's rollouts and decisions."""
    training.train(trainer).to_csv(folder / "curve.csv", index=False, float_format="%.6g")
    trainer.policy.save(folder)
    if kept := sorted(Path(trainer.args.output_dir).glob("rollouts/*.jsonl")):
        write_text(folder / ROLLOUTS, "".join(file.read_text(encoding="utf-8") for file in kept))
    if controller := getattr(trainer, "controller", None):
        write_text(folder / DECISIONS, json.dumps(controller.decisions, indent=1) + "\n")
