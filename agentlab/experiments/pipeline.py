"""The stages that train: from a base model through SFT to RL, and how each trainer is set up from the parameters.

A checkpoint's cache key holds the source of this module and of all that it imports. What only uses a trained model,
such as evaluation, therefore belongs in `Run`, where an edit trains nothing again.
"""

import copy
import json
import math
import random
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentlab import training
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.experiments import stages, training_data
from agentlab.experiments.config import (
    TEAM_ROLES,
    TINY_SHAPE,
    Config,
    Context,
    Control,
    Data,
    Method,
    Model,
    Parts,
    Rl,
    Setting,
    Sft,
    names,
    refuse_idle,
    sft_seed,
)
from agentlab.experiments.fingerprint import code_hash, fingerprint, own_code
from agentlab.experiments.provenance import publishable
from agentlab.experiments.setting import build_harness, build_suite, early_tasks, train_tasks
from agentlab.files import write_text
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.planner import load_policy
from agentlab.reward import CareSchedule, ModelJudge, TrajectoryRelative
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Suite, Task
from agentlab.training.advantages import Advantages, Experience, in_groups, rewarded
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum
from agentlab.training.masking import Mask
from agentlab.training.preflight import check_setup

if TYPE_CHECKING:
    from agentlab.planner import LocalPolicy

MakeTrainer = Callable[[Any, "LocalPolicy", Path], Any]  # of the run, the policy to train, and a folder

STAGES = ("base", "sft", "rl")
CONTROL = "more_sft"  # a branch from `sft` beside `rl`, which spends RL's seconds on SFT
DECISIONS = "decisions.json"  # the controller's, beside the model
ROLLOUTS = "rollouts.jsonl"
LOGS = "tensorboard"  # in the cache
TRL = ("beta", "loss_type", "epsilon", "epsilon_high", "num_iterations", "use_vllm")  # are TRL's settings
MEMORY_VECTORS = 8
POOL_ROUNDS = 8  # tasks of each template, at least, that a curriculum can choose from


def stage_parts(config: Config, stage: str) -> Parts:
    """The parameters that a stage's model depends on, with those of the stages before it."""
    if stage not in (*STAGES, CONTROL):
        raise unknown("stage", stage, (*STAGES, CONTROL))
    # A tiny model's tokenizer reads the trajectories. On the screen, `demonstrations` sizes its text.
    base: Parts = [Setting, Model, "trajectories", *["demonstrations"] * config.on_screen]
    sft: Parts = [*base, Data, Sft, *([] if config.mixed_contexts else [Context])]
    return {"base": base, "sft": sft, CONTROL: [*sft, Control], "rl": [*sft, Context, Rl, "seed"]}[stage]


class Pipeline:
    """The half of `Run` that trains. Each model is made when it is first needed, and kept in `cache`."""

    def __init__(self, config: Config, cache: Path) -> None:
        self.config, self.cache, self.sft_seed = config, cache, sft_seed(config)
        self.responses = cache / "responses"  # the replies of endpoints
        self.trainers: dict[str, MakeTrainer] = {}
        self._cache = stages.Cache(cache, config, self._code)
        self._loaded = build_suite(config)
        self._arm: str | None = None
        self._asked: frozenset[str] = frozenset()  # parameters that must act
        self._keyed: dict[str, Any] = {}  # further values that any stage might read, such as a notebook's parameters
        self._cold_start: Path | None = None  # the SFT model that the main job hands on

    def use(self, stage: str, trainer: MakeTrainer) -> None:
        """Train `sft` or `rl` with what `trainer(run, policy, folder)` returns. The function is in the stage's key."""
        if stage not in STAGES[1:]:
            raise unknown("training stage", stage, STAGES[1:])
        self.trainers[stage] = trainer

    @property
    def suite(self) -> Suite:
        """One in a notebook's cells is as they now have it. A file is read once, as a run may outlast its edits."""
        return build_suite(self.config) if self.config.suite.startswith("__main__") else self._loaded

    @property
    def schedule(self) -> CareSchedule:
        c = self.config
        return CareSchedule(c.p_low, c.p_high, c.lambda_progress, c.lambda_efficiency)

    @property
    def harness(self) -> Harness:
        """As in training. An evaluation leaves out the `absent_roles`."""
        return self._cache.once("harness", [Setting, Context, Data], partial(build_harness, self.config, self.suite))

    @property
    def masking(self) -> str | Mask:
        """As `training.curate` takes it."""
        return self.config.masking.function if isinstance(self.config.masking, Method) else self.config.masking

    @property
    def advantages(self) -> Advantages:
        """The function that `estimator` names."""
        c = self.config
        if isinstance(c.estimator, Method):
            return c.estimator.function
        if c.estimator == "relative":
            return Experience(TrajectoryRelative(c.format_penalty, c.replay))
        return partial(training.care, calibrate=c.calibrate) if c.estimator == "care" else training.vanilla

    @property
    def rl_tasks(self) -> list[Task]:
        return rl_tasks(self.config, self.suite, "rl")

    @property
    def frozen_roles(self) -> list[str]:
        """Those that the SFT model plays during RL and after it."""
        c = self.config
        return [role for role in TEAM_ROLES[c.team] if c.rl_roles and role not in c.rl_roles]

    def trainer_options(self, stage: str) -> dict[str, Any]:
        """The further arguments of `Training`: the optimizer, memory, TRL's settings and logging."""
        c, passed = self.config, ("optimizer", "pack_tokens", "gradient_checkpointing", "report_to")
        seed, config = c.seed if stage == "rl" else self.sft_seed, publishable(c.model_dump(mode="json"))
        name = re.sub(r"[^\w.=,+-]+", "_", f"{self.label(stage)}-seed{seed}-{stage}")
        return {name: getattr(c, name) for name in passed} | {
            "trl": {name: getattr(c, name) for name in TRL if stage == "rl"},
            "name": f"{name}-{fingerprint(config)[:4]}",
            "config": config,
            "logs": self.cache / LOGS,
        }

    def grpo_options(self, policy: "LocalPolicy", harness: Harness | None = None) -> dict[str, Any]:
        """Those of `grpo_trainer`: the harness, CARE's schedule, and any mask, judge, controller or curriculum."""
        harness = harness or self.harness
        c, judge = self.config, decider(self, "judge")
        frozen = dict.fromkeys(self.frozen_roles, self.policy("sft", temperature=1.0)) if self.frozen_roles else None

        def dev() -> list[Episode]:
            players = Cast(frozen, policy) if frozen else policy
            return run_episodes(players, self.suite.tasks("dev", c.control_episodes), harness, batch=c.batch_episodes)

        return {
            "harness": harness,
            "schedule": None if c.estimator in ("vanilla", "relative") else self.schedule,
            "masking": c.rl_masking.function if isinstance(c.rl_masking, Method) else None,
            "frozen": frozen,
            "judge": ModelJudge(judge) if judge else None,
            "batch": c.batch_episodes,
            "controller": Controller(c.control_every, decider(self, "controller"), dev) if c.control_every else None,
            "curriculum": Curriculum() if c.curriculum else None,
            "collectors": training.Collectors(c.collectors, c.ahead, c.patience) if c.collectors else None,
        }

    @property
    def demonstrations(self) -> list[Episode]:
        """All of them, with their erroneous turns marked, and then the user's `trajectories`."""
        play = partial(training_data.demonstrations, self.config, self.suite, self.harness, self.responses)
        return self._cache.once("demonstrations", [Setting, Context, Data], play) + self._imported

    @property
    def curated(self) -> list[Episode]:
        """The demonstrations under the parameter `masking`."""
        curate = partial(training.curate, self.demonstrations, self.masking, sft_seed(self.config))
        if kept := self._cache.once("curated", [Setting, Context, Data, "masking"], curate):
            return kept
        first = self.demonstrations[0]
        if not self.config.demonstrations:
            raise InputError(f"{self.config.trajectories}: no episode is a success with an unmasked turn to train on")
        raise InputError(
            f"no demonstration is left to train on. The first, of {first.template}, stopped as {first.stop} after "
            f"{len(first.turns)} turns: {first.verdict.reason}. Check max_turns, masking and `agentlab tasks audit`"
        )

    def policy(self, stage: str, **options: Any) -> "LocalPolicy":
        """A new copy of the model after `base`, `sft`, `rl` or `more_sft`, with `LocalPolicy.load`'s options."""
        return load_model(self.config, self.checkpoint(stage), **{"name": stage, **options})

    def checkpoint(self, stage: str) -> str:
        """The hub name or folder of a stage's model, which is trained first if need be."""
        parts = stage_parts(self.config, stage)
        if stage == "base" and not TINY_SHAPE.fullmatch(self.config.model):
            return self.config.model
        if stage == "sft" and not self.config.sft_steps:
            return self.checkpoint("base")
        if stage == "sft" and self._cold_start and not self._unlike_the_cold_start():
            return str(self._cache.used(self._cold_start).absolute())
        refuse_idle(self.config, self._asked & set(names(*parts)))
        start: dict[str, Any] = {"steps": self.control_steps} if stage == CONTROL else {}
        start |= {} if stage == "base" else {"from": self._model("base" if stage == "sft" else "sft")}
        make = {"base": self._make_tiny, "sft": self._make_sft, "rl": self._make_rl, CONTROL: self._make_control}[stage]
        return str(self._cache.stage(stage, self._cache.key(parts) | start, make, [__name__]).absolute())

    def train(self, stage: str) -> pd.DataFrame:
        """Finish `sft`, `rl` or `more_sft`, and return its curve."""
        if stage not in (known := (*STAGES[1:], CONTROL)):
            raise unknown("training stage", stage, known)
        if stage == "sft" and not self.config.sft_steps:
            raise InputError("sft_steps is 0, so there is no SFT; RL starts from the model as it is")
        return pd.read_csv(Path(self.checkpoint(stage), "curve.csv"))

    def training_seconds(self, stage: str) -> float:
        """Of all the steps that led to a stage's model, as the trainers measured them."""
        if stage == "base" or (stage == "sft" and not self.config.sft_steps):
            return 0.0
        return float(self.train(stage)["seconds"].sum()) + self.training_seconds("base" if stage == "sft" else "sft")

    @property
    def control_steps(self) -> int:
        """The SFT steps that take as long as RL did. They follow from the cached curves, so a rerun finds the same."""
        steps = self.train("sft")["seconds"]
        pace = steps.tail(max(len(steps) - 1, 1)).mean()  # the first step also pays for setting up
        return math.ceil(self.train("rl")["seconds"].sum() / pace)

    def sample_groups(self, count: int) -> list[list[Episode]]:
        """Rollouts of the model from which RL starts, on training tasks, as an estimator would get them."""
        c, tasks = self.config, train_tasks(self.suite, "groups", count, self.config.seed)
        repeated = [task for task in tasks for _ in range(c.group_size)]

        def play(_: Path) -> list[Episode]:
            policy, harness = self.policy("sft", temperature=1.0), self.harness
            played = run_episodes(policy, repeated, harness, seed=c.seed, batch=c.batch_episodes)
            return [rewarded(episode, task, harness) for episode, task in zip(played, repeated, strict=True)]

        key = {"model": self._model("sft"), "count": count}
        key |= self._cache.key([*stage_parts(c, "sft"), Context, "seed", "group_size"])
        groups = in_groups(self._cache.played("groups", key, play, [__name__]), c.group_size)
        return [judged for group in groups if (judged := [episode for episode in group if episode.success is not None])]

    def rollouts(self) -> list[Episode]:
        """A few of each RL step, with `step` and `advantage` in their metadata: the best, the worst and one other."""
        return read_episodes(Path(self.checkpoint("rl"), ROLLOUTS))

    def label(self, stage: str) -> str:
        """The name of the arm that a stage's model is."""
        c = self.config
        own = "uncalibrated" if c.estimator == "care" and not c.calibrate else c.estimator.rpartition(":")[2]
        return self._arm or (own if stage == "rl" else stage)

    def _code(self) -> dict[str, str]:
        """A hash of what every stage depends on, and one for each parameter that a function of the user's goes with."""
        subclasses = [each for each in type(self).__mro__[:-1] if not each.__module__.startswith("agentlab.")]
        found = {"": own_code(self.suite, subclasses, self._keyed)}
        found |= {name: code_hash(value.function) for name, value in self.config if isinstance(value, Method)}
        return found | {f"{stage}_steps": code_hash(trainer, type(self)) for stage, trainer in self.trainers.items()}

    def _model(self, stage: str) -> str:
        """For a key. That of a model which agentlab did not make is in its parameters."""
        folder = self.checkpoint(stage)
        return "" if folder == self.config.model else Path(folder).name

    def _unlike_the_cold_start(self) -> list[str]:
        theirs = stages.record(self._cold_start)["key"]["parameters"] if self._cold_start else {}
        return [name for name, value in self._cache.values(theirs).items() if value != theirs[name]]

    @property
    def _imported(self) -> list[Episode]:
        return self._cache.once("imported", [Setting, Data], lambda: training_data.imported(self.config, self.suite))

    def _make_tiny(self, folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model

        c = self.config
        make = partial(training_data.tokenizer, c, self.suite, self._imported)
        tokenizer = self._cache.once("tokenizer", [Setting, Data], make)
        shape = dict(zip(("width", "layers"), map(int, re.findall(r"\d+", c.model)), strict=False))
        model = tiny_model(tokenizer, self.sft_seed, copying=c.on_screen, **shape)
        LocalPolicy(model, tokenizer, list_tools=c.list_tools).save(folder)

    def _make_sft(self, folder: Path) -> None:
        c, policy = self.config, self.policy("base")
        tasks = train_tasks(self.suite, "sft", early_tasks(c), self.sft_seed)
        untrained = [role for role in TEAM_ROLES[c.team] if c.sft_roles and role not in c.sft_roles]
        check_setup(policy.format, tasks, self.harness, policy.window, untrained)
        fit(folder, self.trainers.get("sft", sft_trainer)(self, policy, folder / "trainer"))

    def _make_control(self, folder: Path) -> None:
        """SFT's own trainer and schedule again, with its own steps, rate and order of the same demonstrations."""
        again, rate = copy.copy(self), self.config.more_sft_rate * self.config.sft_learning_rate
        again.config = self.config.model_copy(update={"sft_steps": self.control_steps, "sft_learning_rate": rate})
        again.sft_seed = random.Random(f"{CONTROL}/{self.sft_seed}").getrandbits(32)
        fit(folder, self.trainers.get("sft", sft_trainer)(again, self.policy("sft"), folder / "trainer"))

    def _make_rl(self, folder: Path) -> None:
        policy = self.policy("sft", temperature=1.0)
        fit(folder, self.trainers.get("rl", rl_trainer)(self, policy, folder / "trainer"))


def load_model(config: Config, model: str | Path, **options: Any) -> "LocalPolicy":
    from agentlab.planner import LocalPolicy

    passed = ("lora_rank", "frozen_layers", "precision", "call_format", "list_tools", "temperature")
    given: dict[str, Any] = {name: getattr(config, name) for name in passed} | {"seed": sft_seed(config)}
    given |= {"memory_vectors": MEMORY_VECTORS} if config.precedents == "vectors" else {}
    return LocalPolicy.load(model, **given | options)


def decider(run: Pipeline, role: str) -> Policy | None:
    """The policy that the parameter `role` names. None leaves the decision to the rules."""
    name = getattr(run.config, role)
    return load_policy(name, temperature=0, cache=run.responses) if name else None


def sft_trainer(
    run: Pipeline,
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
    settings = training.Training(folder, steps or c.sft_steps, rate, seed, **run.trainer_options("sft"))
    options: dict[str, Any] = {"batch": c.sft_batch, "accumulation": c.sft_accumulation, "roles": c.sft_roles or None}
    episodes = run.curated if episodes is None else episodes
    return training.sft_trainer(policy, episodes, settings, interleave=c.interleave, thin=c.thin, **c.shares, **options)


def rl_tasks(config: Config, suite: Suite, purpose: str, chosen: bool = False) -> list[Task]:
    """`chosen` says that they will be drawn by weight, as they also are under a curriculum."""
    fewest = POOL_ROUNDS * len(suite.templates) if chosen or config.curriculum else 0
    count = config.rl_tasks or max(config.rl_steps * config.groups, fewest)
    return train_tasks(suite, purpose, count, config.seed)


def rl_trainer(
    run: Pipeline,
    policy: "LocalPolicy",
    folder: Path,
    tasks: Sequence[Task] | None = None,
    seed: int | None = None,
    **changes: Any,
) -> Any:
    """The run's RL, unless the rest says otherwise. `changes` go to `grpo_trainer`."""
    c, seed = run.config, run.config.seed if seed is None else seed
    settings = training.Training(folder, c.rl_steps, c.rl_learning_rate, seed, **run.trainer_options("rl"))
    options = run.grpo_options(policy, changes.get("harness")) | changes
    options |= {"advantages": run.advantages, "groups": c.groups, "group_size": c.group_size}
    return training.grpo_trainer(policy, tasks or run.rl_tasks, settings, **options)


def fit(folder: Path, trainer: Any) -> None:
    """Train, and leave the model in `folder` with its curve, and with RL's rollouts and decisions."""
    training.train(trainer).to_csv(folder / "curve.csv", index=False, float_format="%.6g")
    trainer.policy.save(folder)
    if kept := sorted(Path(trainer.args.output_dir).glob("rollouts/*.jsonl")):
        write_episodes(folder / ROLLOUTS, (episode for file in kept for episode in read_episodes(file)))
    if controller := getattr(trainer, "controller", None):
        write_text(folder / DECISIONS, json.dumps(controller.decisions, indent=1) + "\n")
