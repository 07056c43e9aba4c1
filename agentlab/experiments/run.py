"""One configuration's way from a base model through SFT and RL to results. The notebooks call this."""

import inspect
import random
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments import stages
from agentlab.experiments.config import TINY, Config, from_variables, resolve
from agentlab.experiments.evaluation import evaluate, record
from agentlab.experiments.fingerprint import fingerprint, input_fingerprint
from agentlab.experiments.results import Results
from agentlab.harness import Harness
from agentlab.reward import CareSchedule, ModelJudge, TrajectoryRelative
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Task, load_suite
from agentlab.tasks.suite import SPLIT_SIZE
from agentlab.training.preflight import check_setup

if TYPE_CHECKING:
    from agentlab.planner import LocalPolicy

STAGES = ("base", "sft", "rl")
# The parameters that each stage adds to those of the stages before it.
DEPENDS_ON = {
    "base": "sft_seed suite model call_format list_tools precision max_turns max_reply_tokens max_episode_tokens",
    "sft": "lora_rank frozen_layers optimizer demonstrations wordiness mistake_rate masking sft_steps sft_batch "
    "sft_accumulation sft_learning_rate interleave",
    "rl": "seed estimator calibrate p_low p_high lambda_progress lambda_efficiency rl_steps groups group_size "
    "rl_learning_rate format_penalty replay judge rl_tasks",
}
EVALUATION = ("seed", "split", "eval_episodes", "held_out_episodes", "temperature")


def default_folder(profile: str) -> Path:
    """`runs/PROFILE` in the project, also for a kernel that JupyterLab started in `notebooks`."""
    return Path(".." if Path.cwd().name == "notebooks" else ".", "runs", profile)


class Run:
    """Each stage is made when it is first needed, kept in `cache`, and resumed after an interruption.

    Results go to `out`. Without it they go to `runs/PROFILE/NAME`, beside the cache of `agentlab run`.
    """

    def __init__(
        self, config: Config, out: str | Path | None = None, cache: str | Path | None = None, name: str = "notebook"
    ) -> None:
        self.config, self.name = config, name
        self.out = Path(out) if out else default_folder(config.profile) / name
        self.cache = Path(cache) if cache else Path(out or default_folder(config.profile), "cache")
        self.suite = load_suite(config.suite)
        self.harness = Harness(
            max_turns=config.max_turns,
            max_reply_tokens=config.max_reply_tokens,
            max_episode_tokens=config.max_episode_tokens,
        )
        self.schedule = CareSchedule(config.p_low, config.p_high, config.lambda_progress, config.lambda_efficiency)
        self._sft_seed = config.seed if config.sft_seed is None else config.sft_seed
        self._seconds: dict[str, float] = {}

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any], name: str) -> "Run":
        """From a notebook's `globals()`: every parameter that it has set or was given, with `out` and `cache`."""
        return cls(from_variables(variables), variables.get("out"), variables.get("cache"), name)

    @cached_property
    def demonstrations(self) -> list[Episode]:
        """All of them, with their erroneous turns marked."""
        c = self.config
        tasks = self._train_tasks("sft", c.demonstrations, self._sft_seed)
        shown = training.demonstrations(
            tasks, self.harness, wordiness=c.wordiness, mistake_rate=c.mistake_rate, seed=self._sft_seed
        )
        return [training.mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]

    @cached_property
    def curated(self) -> list[Episode]:
        """What SFT trains on."""
        if kept := training.curate(self.demonstrations, self.config.masking, self._sft_seed):
            return kept
        first = self.demonstrations[0]
        raise InputError(
            f"no demonstration is left to train on. The first, of {first.template}, stopped as {first.stop} after "
            f"{len(first.turns)} turns: {first.verdict.reason}. Check max_turns, masking and `agentlab tasks audit`"
        )

    def policy(self, stage: str, **options: Any) -> "LocalPolicy":
        """A newly loaded copy of the model after `base`, `sft` or `rl`. `options` go to `LocalPolicy.load`."""
        from agentlab.planner import LocalPolicy

        names = ("lora_rank", "frozen_layers", "precision", "call_format", "list_tools", "temperature")
        settings = {name: getattr(self.config, name) for name in names}
        return LocalPolicy.load(
            self.checkpoint(stage), **{"name": stage, "seed": self._sft_seed, **settings, **options}
        )

    def checkpoint(self, stage: str) -> str:
        """The hub name or folder of a stage's model, which is trained first if need be."""
        key = self._key(stage)
        if stage == "base" and self.config.model != TINY:
            return self.config.model
        if stage != "base":
            self.checkpoint(STAGES[STAGES.index(stage) - 1])
        make = {"base": self._make_tiny, "sft": self._make_sft, "rl": self._make_rl}[stage]
        return str(self._stage(stage, key, make).absolute())

    def train(self, stage: str) -> pd.DataFrame:
        """Finish `sft` or `rl`, and return its curve."""
        if stage not in STAGES[1:]:
            raise unknown("training stage", stage, STAGES[1:])
        return pd.read_csv(Path(self.checkpoint(stage), "curve.csv"))

    def evaluate(self, stage: str) -> list[Episode]:
        c = self.config
        self.checkpoint(stage)

        def make(folder: Path) -> None:
            from agentlab.planner.models import read_settings

            # A model that agentlab trained knows the tools from its demonstrations. Any other can only be told.
            listed = read_settings(self.checkpoint(stage)).get("list_tools", True)
            policy = self.policy(stage, list_tools=listed)
            found = evaluate(
                policy,
                self.suite,
                self.harness,
                split=c.split,
                episodes=c.eval_episodes,
                held_out_episodes=c.held_out_episodes,
                seed=c.seed,
                batch=c.batch_episodes,
            )
            write_episodes(folder / "episodes.jsonl", found)

        key = self._key(stage) | {name: getattr(c, name) for name in EVALUATION}
        return read_episodes(self._stage(f"evaluate_{stage}", key, make) / "episodes.jsonl")

    def record(self, last: str, arm: str | None = None) -> Results:
        """Evaluate `last` and its `earlier_stages`, and write the results to `out`. `arm` renames `last`."""
        c = self.config
        self.checkpoint(last)
        done = [*(stage for stage in STAGES[: STAGES.index(last)] if stage in c.earlier_stages), last]
        trained = [stage for stage in done if stage != "base"]
        names: dict[str, str] = {"rl": "uncalibrated" if c.estimator == "care" and not c.calibrate else c.estimator}
        names |= {last: arm} if arm else {}
        if arm in done[:-1]:
            raise InputError(f"arm {arm!r} is the name of an earlier stage; choose another")
        arms = {names.get(stage, stage): self.evaluate(stage) for stage in done}
        curves = {stage: self.train(stage) for stage in trained}
        defaults = resolve(c.profile)
        changed = {name: value for name, value in c if name == "profile" or value != getattr(defaults, name)}
        words = {name: ",".join(v) or "none" if isinstance(v, tuple) else str(v) for name, v in changed.items()}
        flags = [word for pair in words.items() for word in ("-p", *pair)]
        models = {names.get(stage, stage): Path(self.checkpoint(stage)).name for stage in trained}
        return record(
            self.out,
            arms,
            seed=c.seed,
            temperature=c.temperature,
            command=shlex.join(["papermill", f"notebooks/{self.name}.ipynb", "out.ipynb", *flags]),
            config=c.model_dump(mode="json"),
            suite=self.suite.id,
            seconds=sum(self._seconds.values()),
            curves=curves,
            extra={"stage_seconds": self._seconds, "models": models},
        )

    def _stage(self, name: str, key: dict[str, Any], make: Callable[[Path], None]) -> Path:
        folder = stages.stage(self.cache, name, key, make)
        self._seconds[name] = stages.seconds(folder)
        return folder

    def _key(self, stage: str) -> dict[str, Any]:
        if stage not in STAGES:
            raise unknown("stage", stage, STAGES)
        names = [name for earlier in STAGES[: STAGES.index(stage) + 1] for name in DEPENDS_ON[earlier].split()]
        key = {name: getattr(self.config, name) for name in names} | {"sft_seed": self._sft_seed} | self._inputs
        judge = self.config.judge if stage == "rl" else None
        return key | ({"judge_files": input_fingerprint(judge)} if judge else {})

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        """A user's model folder or suite may change under one name."""
        templates = self.suite.templates
        functions: list[Any] = [self.suite.background, *(template.build for template in templates.values())]
        functions += [tool.function for app in self.suite.apps for tool in app.tools.values()]
        drawn = (self.suite.task(name, index) for name in templates for index in range(5))  # word lists show here
        sources = {repr((task.goal, task.state, task.solution, task.faults)) for task in drawn}
        for function in filter(None, functions):
            for code in (function, inspect.getmodule(function)):
                with suppress(OSError, TypeError):
                    sources.add(inspect.getsource(code))  # type: ignore[arg-type]
        model = None if self.config.model == TINY else input_fingerprint(self.config.model)
        return {"model_files": model, "suite_source": fingerprint([self.suite.id, sorted(sources)])}

    def _train_tasks(self, purpose: str, count: int, seed: int) -> list[Task]:
        """The trained templates in turn, so that any stretch of the list is balanced."""
        rng = random.Random(f"{purpose}/{seed}")
        tasks = self.suite.tasks("train", count, start=rng.randrange(SPLIT_SIZE - count))
        if not tasks:
            raise InputError(f"suite {self.suite.id} has no template to train on")
        size = len({task.template for task in tasks})
        rounds = (tasks[i : i + size] for i in range(0, count, size))
        return [task for turn in rounds for task in rng.sample(turn, len(turn))]

    def _make_tiny(self, folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model, tiny_tokenizer

        # The same text whatever the seed and the demonstrator's settings, so that arms count the same tokens.
        tokenizer = tiny_tokenizer(training.demonstrations(self._train_tasks("tokenizer", 1000, seed=0)))
        LocalPolicy(tiny_model(tokenizer, self._sft_seed), tokenizer, list_tools=self.config.list_tools).save(folder)

    def _make_sft(self, folder: Path) -> None:
        c, policy = self.config, self.policy("base")
        tasks = self._train_tasks("sft", min(c.demonstrations, 200), self._sft_seed)
        check_setup(policy.format, tasks, self.harness, policy.window)
        settings = self._settings(folder, c.sft_steps, c.sft_learning_rate, self._sft_seed)
        options: dict[str, Any] = {"batch": c.sft_batch, "accumulation": c.sft_accumulation, "interleave": c.interleave}
        self._fit(folder, training.sft_trainer(policy, self.curated, settings, **options))

    def _make_rl(self, folder: Path) -> None:
        from agentlab.planner import load_policy

        c = self.config
        relative = TrajectoryRelative(c.format_penalty, c.replay)
        trainer = training.grpo_trainer(
            self.policy("sft", temperature=1.0),
            self._train_tasks("rl", c.rl_tasks or c.rl_steps * c.groups, c.seed),
            self._settings(folder, c.rl_steps, c.rl_learning_rate, c.seed),
            harness=self.harness,
            schedule=self.schedule if c.estimator == "care" else relative if c.estimator == "relative" else None,
            judge=ModelJudge(load_policy(c.judge, temperature=0)) if c.judge else None,
            calibrate=c.calibrate,
            groups=c.groups,
            group_size=c.group_size,
            batch=c.batch_episodes,
        )
        self._fit(folder, trainer)

    def _settings(self, folder: Path, steps: int, learning_rate: float, seed: int) -> "training.Training":
        c = self.config
        return training.Training(
            folder / "trainer",
            steps,
            learning_rate,
            seed=seed,
            optimizer=c.optimizer,
            pack_tokens=c.pack_tokens,
            gradient_checkpointing=c.gradient_checkpointing,
            report_to=c.report_to,
        )

    @staticmethod
    def _fit(folder: Path, trainer: Any) -> None:
        training.train(trainer).to_csv(folder / "curve.csv", index=False, float_format="%.6g")
        trainer.policy.save(folder)
