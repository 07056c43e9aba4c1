"""From a configuration to a trained model in a folder, for a run's stages and for the rounds of a loop alike."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab import training
from agentlab.episode import Episode, Policy
from agentlab.experiments import material
from agentlab.experiments.config import Config
from agentlab.files import write_text
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.planner import load_policy
from agentlab.reward import CareSchedule, ModelJudge, TrajectoryRelative
from agentlab.tasks import Suite, Task
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum

if TYPE_CHECKING:
    from agentlab.experiments.run import Run
    from agentlab.planner import LocalPolicy

DECISIONS = "decisions.json"  # the controller's, beside the model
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


def settings(config: Config, folder: Path, steps: int, learning_rate: float, seed: int) -> "training.Training":
    names = ("optimizer", "pack_tokens", "gradient_checkpointing", "report_to")
    return training.Training(folder / "trainer", steps, learning_rate, seed, **{n: getattr(config, n) for n in names})


def sft(
    config: Config,
    folder: Path,
    policy: "LocalPolicy",
    episodes: Sequence[Episode],
    steps: int,
    seed: int,
    rate_share: float = 1.0,
) -> None:
    c = config
    options: dict[str, Any] = {"batch": c.sft_batch, "accumulation": c.sft_accumulation, "roles": c.sft_roles or None}
    how = settings(c, folder, steps, rate_share * c.sft_learning_rate, seed)
    _fit(folder, training.sft_trainer(policy, episodes, how, interleave=c.interleave, thin=c.thin, **options))


def rl_tasks(config: Config, suite: Suite, purpose: str, chosen: bool = False) -> list[Task]:
    """`chosen` says that they will be drawn by weight, as they also are under a curriculum."""
    fewest = POOL_ROUNDS * len(suite.templates) if chosen or config.curriculum else 0
    count = config.rl_tasks or max(config.rl_steps * config.groups, fewest)
    return material.train_tasks(suite, purpose, count, config.seed)


def rl(
    run: "Run",
    folder: Path,
    policy: "LocalPolicy",
    tasks: Sequence[Task],
    harness: Harness,
    seed: int,
    *,
    frozen: Mapping[str, Policy] | None = None,
    schedule: CareSchedule | None = None,
    weights: Mapping[str, float] | None = None,
    rates: Mapping[str, float] | None = None,
) -> None:
    """`schedule` is CARE's at the start, `weights` are by template, and `rates` what is known of their success."""
    c, judge = run.config, decider(run, "judge")
    care, relative = schedule or run.schedule, TrajectoryRelative(c.format_penalty, c.replay)

    def dev() -> list[Episode]:
        players = Cast(frozen, policy) if frozen else policy
        return run_episodes(players, run.suite.tasks("dev", c.control_episodes), harness, batch=c.batch_episodes)

    controller = Controller(c.control_every, decider(run, "controller"), dev) if c.control_every else None
    trainer = training.grpo_trainer(
        policy,
        tasks,
        settings(c, folder, c.rl_steps, c.rl_learning_rate, seed),
        harness=harness,
        schedule=care if c.estimator == "care" else relative if c.estimator == "relative" else None,
        frozen=frozen,
        judge=ModelJudge(judge) if judge else None,
        calibrate=c.calibrate,
        groups=c.groups,
        group_size=c.group_size,
        batch=c.batch_episodes,
        controller=controller,
        curriculum=Curriculum(weights, rates=rates, adaptive=c.curriculum) if c.curriculum or weights else None,
    )
    _fit(folder, trainer)
    if controller:
        write_text(folder / DECISIONS, json.dumps(controller.decisions, indent=1) + "\n")


def _fit(folder: Path, trainer: Any) -> None:
    training.train(trainer).to_csv(folder / "curve.csv", index=False, float_format="%.6g")
    trainer.policy.save(folder)
