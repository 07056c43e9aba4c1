"""One configuration's way from a base model through SFT and RL to results. The notebooks call this."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from agentlab import training
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.experiments import fits, material, stages
from agentlab.experiments.config import TEAM_ROLES, TINY_SHAPE, Config, chosen, from_variables, resolve
from agentlab.experiments.evaluation import evaluate, record
from agentlab.experiments.fingerprint import input_fingerprint
from agentlab.experiments.results import Results
from agentlab.harness import Cast, Harness
from agentlab.reward import CareSchedule
from agentlab.storage import read_episodes, write_episodes
from agentlab.training.preflight import check_setup

if TYPE_CHECKING:
    from agentlab.planner import LocalPolicy

T = TypeVar("T")

STAGES = ("base", "sft", "rl")
# The parameters that each stage adds to those of the stages before it.
DEPENDS_ON = {
    "base": "sft_seed suite model call_format list_tools precision max_turns max_reply_tokens max_episode_tokens "
    "only_templates interface team precedents",
    "sft": "lora_rank frozen_layers optimizer demonstrations wordiness mistake_rate masking sft_steps sft_batch "
    "sft_accumulation sft_learning_rate interleave thin batched_actions sft_roles teacher mixed_contexts",
    "rl": "seed estimator calibrate p_low p_high lambda_progress lambda_efficiency rl_steps groups group_size "
    "rl_learning_rate format_penalty replay judge rl_tasks rl_roles skills memory curriculum control_every "
    "control_episodes controller",
}
# The parameters that name files, which count by their content. A tiny base model's tokenizer reads the trajectories.
READS = {
    "base": ["trajectories"],
    "sft": ["trajectories", "teacher"],
    "rl": ["trajectories", "teacher", "judge", "controller"],
}
EVALUATION = ("seed", "split", "eval_episodes", "held_out_episodes", "temperature", "absent_roles", "skills", "memory")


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
        self.responses = self.cache / "responses"  # the replies of endpoints
        self.suite = material.suite(config)
        self._given: list[str] = []  # parameters that a notebook's own defaults may differ from
        self.schedule = CareSchedule(config.p_low, config.p_high, config.lambda_progress, config.lambda_efficiency)
        self._sft_seed = material.sft_seed(config)
        self._seconds: dict[str, float] = {}  # by the folder of each stage
        self._made: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any], name: str, own: Sequence[str] = ()) -> "Run":
        """From a notebook's `globals()`: every parameter that it has set or was given, with `out` and `cache`.

        `own` names its further parameters, so that they are not taken for misspellings.
        """
        run = cls(from_variables(variables, own), variables.get("out"), variables.get("cache"), name)
        run._given = [name for name in Config.model_fields if variables.get(name) is not None]
        return run

    def variant(self, **changes: Any) -> "Run":
        """The same run with other parameters. It shares this one's folders, and what it has made so far."""
        other = Run(resolve(**{**dict(self.config), **changes}), self.out, self.cache, self.name)
        other._made, other._seconds = self._made, self._seconds
        return other

    @cached_property
    def harness(self) -> Harness:
        """As in training. An evaluation leaves out the `absent_roles`."""
        return self._shared("harness", lambda: material.harness(self.config, self.suite))

    @cached_property
    def demonstrations(self) -> list[Episode]:
        """All of them, with their erroneous turns marked, and then the user's `trajectories`."""
        play = partial(material.demonstrations, self.config, self.suite, self.harness, self.responses)
        return self._shared("demonstrations", play) + self._imported

    @cached_property
    def curated(self) -> list[Episode]:
        """What SFT trains on."""
        if kept := training.curate(self.demonstrations, self.config.masking, self._sft_seed):
            return kept
        first = self.demonstrations[0]
        if not self.config.demonstrations:
            raise InputError(f"{self.config.trajectories}: no episode is a success with an unmasked turn to train on")
        raise InputError(
            f"no demonstration is left to train on. The first, of {first.template}, stopped as {first.stop} after "
            f"{len(first.turns)} turns: {first.verdict.reason}. Check max_turns, masking and `agentlab tasks audit`"
        )

    def policy(self, stage: str, **options: Any) -> "LocalPolicy":
        """A newly loaded copy of the model after `base`, `sft` or `rl`. `options` go to `LocalPolicy.load`."""
        return fits.load(self.config, self.checkpoint(stage), **{"name": stage, **options})

    def checkpoint(self, stage: str) -> str:
        """The hub name or folder of a stage's model, which is trained first if need be."""
        key = self._key(stage)
        if stage == "base" and not TINY_SHAPE.fullmatch(self.config.model):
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

    def evaluate(self, stage: str, roles: Mapping[str, "Run"] | None = None) -> list[Episode]:
        """`roles` hands roles of the team to the models that other runs have after that stage."""
        c, roles = self.config, roles or {}
        for run in (self, *roles.values()):
            run.checkpoint(stage)

        def make(folder: Path) -> None:
            found = evaluate(
                self.players(stage, roles),
                self.suite,
                material.without(self.harness, c.absent_roles),
                split=c.split,
                episodes=c.eval_episodes,
                held_out_episodes=c.held_out_episodes,
                seed=c.seed,
                batch=c.batch_episodes,
            )
            write_episodes(folder / "episodes.jsonl", found)

        key = self._key(stage) | {name: getattr(c, name) for name in EVALUATION}
        key |= {role: run._key(stage) for role, run in roles.items()}
        return read_episodes(self._stage(f"evaluate_{stage}", key, make) / "episodes.jsonl")

    def players(self, stage: str, roles: Mapping[str, "Run"] | None = None) -> Policy:
        """What `evaluate` plays with. A role that RL left frozen is played by the model from before RL."""
        from agentlab.planner.models import read_settings

        def load(run: Run, stage: str) -> Policy:
            # A model that agentlab trained knows the tools from its demonstrations. Any other can only be told.
            listed = read_settings(run.checkpoint(stage)).get("list_tools", True)
            return run.policy(stage, list_tools=listed, temperature=self.config.temperature)

        cast = dict.fromkeys(self._frozen, load(self, "sft")) if stage == "rl" and self._frozen else {}
        cast |= {role: load(run, stage) for role, run in (roles or {}).items()}
        return Cast(cast, load(self, stage)) if cast else load(self, stage)

    def record(self, last: str, arm: str | None = None) -> Results:
        """Evaluate `last` and its `earlier_stages`, and write the results to `out`. `arm` renames `last`."""
        c = self.config
        estimator = "uncalibrated" if c.estimator == "care" and not c.calibrate else c.estimator
        self.checkpoint(last)
        done: dict[str, str] = {stage: stage for stage in STAGES[: STAGES.index(last)] if stage in c.earlier_stages}
        if (name := arm or (estimator if last == "rl" else last)) in done:
            raise InputError(f"arm {name!r} is the name of an earlier stage; choose another")
        done[name] = last
        trained = {name: stage for name, stage in done.items() if stage != "base"}
        return self.write(
            {name: self.evaluate(stage) for name, stage in done.items()},
            {stage: self.train(stage) for stage in trained.values()},
            models={name: Path(self.checkpoint(stage)).name for name, stage in trained.items()},
        )

    def write(
        self,
        arms: Mapping[str, Sequence[Episode]],
        curves: dict[str, pd.DataFrame],
        parameters: Mapping[str, Any] | None = None,
        **extra: Any,
    ) -> Results:
        """Write a results folder to `out`. `parameters` are the notebook's own, for the manifest's command."""
        c = self.config
        values = chosen(c) | {name: getattr(c, name) for name in self._given}
        words = {name: ",".join(v) or "none" if isinstance(v, tuple) else str(v) for name, v in values.items()}
        flags = [word for name, value in {**words, **(parameters or {})}.items() for word in ("-p", name, str(value))]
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
            extra={"stage_seconds": self._stage_seconds(), **extra},
        )

    def stage(self, name: str, after: str, key: Mapping[str, Any], make: Callable[[Path], None]) -> Path:
        """The cached folder of further work that depends on the stage `after` and on `key`."""
        return self._stage(name, self._key(after) | dict(key), make)

    def _stage(self, name: str, key: dict[str, Any], make: Callable[[Path], None]) -> Path:
        folder = stages.stage(self.cache, name, key, make)
        self._seconds[folder.name] = stages.seconds(folder)
        return folder

    def _stage_seconds(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for folder, seconds in self._seconds.items():
            name = folder.rpartition("-")[0]
            totals[name] = round(totals.get(name, 0) + seconds, 1)
        return totals

    def _shared(self, what: str, make: Callable[[], T]) -> T:
        key = (what, self._sft_seed, *(getattr(self.config, name) for name in material.DEPENDS_ON))
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @property
    def _frozen(self) -> list[str]:
        c = self.config
        return [role for role in TEAM_ROLES[c.team] if c.rl_roles and role not in c.rl_roles]

    def _key(self, stage: str) -> dict[str, Any]:
        if stage not in STAGES:
            raise unknown("stage", stage, STAGES)
        names = [name for earlier in STAGES[: STAGES.index(stage) + 1] for name in DEPENDS_ON[earlier].split()]
        names += ["skills", "memory"] if stage == "sft" and not self.config.mixed_contexts else []
        key = {name: getattr(self.config, name) for name in names} | {"sft_seed": self._sft_seed} | self._inputs
        key |= {"early_tasks": material.early_tasks(self.config)} if self.config.interface == "gui" else {}
        if stage == "base" and not TINY_SHAPE.fullmatch(self.config.model):
            return key
        paths = {name: path for name in READS[stage] if (path := getattr(self.config, name))}
        return key | {f"{name}_files": self._fingerprint(path) for name, path in paths.items()}

    def _fingerprint(self, path: str) -> str:
        """Taken once, as what is read from the file is."""
        return self._shared(f"file {path}", lambda: input_fingerprint(path) or path)

    @property
    def _imported(self) -> list[Episode]:
        return self._shared("imported", lambda: material.imported(self.config, self.suite))

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        """A user's model folder or suite may change under one name."""
        model = None if TINY_SHAPE.fullmatch(self.config.model) else input_fingerprint(self.config.model)
        return {"model_files": model, "suite_source": self._shared("suite", lambda: material.source_of(self.suite))}

    def _make_tiny(self, folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model

        c = self.config
        tokenizer = self._shared("tokenizer", lambda: material.tokenizer(c, self.suite, self._imported))
        shape = dict(zip(("width", "layers"), map(int, re.findall(r"\d+", c.model)), strict=False))
        model = tiny_model(tokenizer, self._sft_seed, copying=c.interface == "gui", **shape)
        LocalPolicy(model, tokenizer, list_tools=c.list_tools).save(folder)

    def _make_sft(self, folder: Path) -> None:
        c, policy = self.config, self.policy("base")
        tasks = material.train_tasks(self.suite, "sft", material.early_tasks(c), self._sft_seed)
        check_setup(policy.format, tasks, self.harness, policy.window)
        fits.sft(c, folder, policy, self.curated, c.sft_steps, self._sft_seed)

    def _make_rl(self, folder: Path) -> None:
        c, policy = self.config, self.policy("sft", temperature=1.0)
        frozen = dict.fromkeys(self._frozen, self.policy("sft", temperature=1.0)) if self._frozen else None
        fits.rl(self, folder, policy, fits.rl_tasks(c, self.suite, "rl"), self.harness, c.seed, frozen=frozen)

    def settings(self, folder: Path, steps: int, learning_rate: float, seed: int) -> "training.Training":
        """For a trainer whose checkpoints go into a stage's folder."""
        return fits.settings(self.config, folder, steps, learning_rate, seed)
