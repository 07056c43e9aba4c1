"""One configuration's way from a base model through SFT and RL to results. The notebooks call this."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentlab import training
from agentlab.digest import digest
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.experiments import fits, leakage, material, publishing, stages
from agentlab.experiments.cache import Cache, values
from agentlab.experiments.config import (
    TEAM_ROLES,
    TINY_SHAPE,
    Config,
    Context,
    Data,
    Evaluation,
    Method,
    Model,
    Part,
    Parts,
    Rl,
    Rounds,
    Setting,
    Sft,
    chosen,
    idle,
    names,
    resolve,
)
from agentlab.experiments.evaluation import evaluate, record, with_columns
from agentlab.experiments.fingerprint import fingerprint, package_fingerprint
from agentlab.experiments.parameters import Parameters, cells_of, command, read_parameters
from agentlab.experiments.results import Results, read_results
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.inputs import project_folder
from agentlab.reward import CareSchedule
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Suite, Task
from agentlab.training.advantages import Advantages, in_groups, rewarded
from agentlab.training.curation import Mask
from agentlab.training.preflight import check_setup

if TYPE_CHECKING:
    from agentlab.planner import LocalPolicy

MakeTrainer = Callable[["Run", "LocalPolicy", Path], Any]

STAGES = ("base", "sft", "rl")
GROUPS: dict[str, type[Part] | str] = {"RL": Rl, "loop": Rounds}
RELEASES = "releases"  # a loop's, in `out`


def default_folder(profile: str) -> Path:
    """`runs/PROFILE` in the project."""
    return project_folder() / "runs" / profile


def stage_parts(config: Config, stage: str) -> Parts:
    """The parameters that a stage's model depends on, with those of the stages before it."""
    if stage not in STAGES:
        raise unknown("stage", stage, STAGES)
    # A tiny model's tokenizer reads the trajectories. On the screen, `demonstrations` sizes its text.
    base: Parts = [Setting, Model, "trajectories", *["demonstrations"] * (config.interface == "gui")]
    sft: Parts = [*base, Data, Sft, *([] if config.mixed_contexts else [Context])]
    return {"base": base, "sft": sft, "rl": [*sft, Context, Rl, "seed"]}[stage]


class Run:
    """Each stage is made when it is first needed, kept in `cache`, and resumed after an interruption.

    Results go to `out`, which must hold none of other parameters. Without it they go to `runs/PROFILE/NAME`, beside the
    cache of `agentlab run`, or to `NAME-2` and so on where that is taken.
    """

    def __init__(
        self, config: Config, out: str | Path | None = None, cache: str | Path | None = None, name: str = "notebook"
    ) -> None:
        self.config, self.name, self._chose_out = config, name, bool(out)
        self.out = Path(out) if out else default_folder(config.profile) / name
        self.cache = Path(cache) if cache else Path(out or default_folder(config.profile), "cache")
        self.responses = self.cache / "responses"  # the replies of endpoints
        self.parameters = Parameters()
        self.sft_seed = material.sft_seed(config)
        self.trainers: dict[str, MakeTrainer] = {}
        self._cache = Cache()
        self._cold_start: Path | None = None  # the SFT model that the main job hands on
        self._loaded = material.suite(config)

    @classmethod
    def from_notebook(
        cls,
        variables: Mapping[str, Any],
        name: str,
        own: Sequence[str] = (),
        *,
        passed: Sequence[str] = (),
        unused: Sequence[str] = (),
    ) -> "Run":
        """From a notebook's `globals()`: every parameter that it has set or was given, with `out` and `cache`.

        Any other variable of its `parameters` cell, and any that `own` names, is in the key of every stage. `passed`
        names those that need not be, as they only go to functions as arguments. `unused` names the parameters that do
        nothing in this notebook, which are refused. `RL` and `loop` stand for all of theirs.
        """
        parameters = read_parameters(variables, [*own, *passed])
        run = cls(resolve(**parameters.given), variables.get("out"), variables.get("cache"), name)
        run.parameters = parameters
        run._cache.own = {name: value for name, value in parameters.own.items() if name not in passed}
        run._cache.before_work = run._check_out
        for each in parameters.given.keys() & set(names(*(GROUPS.get(each, each) for each in unused))):
            raise InputError(f"parameter {each} has no effect in the notebook {name}; leave it out")
        after = parameters.places["after"]
        if after and (trainer := cells_of(after, "parameters", "method").get("sft_trainer")):
            run.use("sft", trainer)
        if variables.get("cold_start"):
            run._cold_start = Path(variables["cold_start"])
            for each in run._unlike_the_cold_start():
                raise InputError(f"parameter {each} is not as the SFT model had it; set it where that is trained")
        return run

    def use(self, stage: str, trainer: MakeTrainer) -> None:
        """Train `sft` or `rl` with what `trainer(run, policy, folder)` returns. The function is in the stage's key."""
        if stage not in STAGES[1:]:
            raise unknown("training stage", stage, STAGES[1:])
        self.trainers[stage] = trainer

    def refuse(self, *parameters: str, because: str) -> None:
        """For a study that sets these parameters itself."""
        for name in parameters & chosen(self.config).keys():
            raise InputError(f"parameter {name} has no effect, since {because}; leave it out")

    def drawn(self, recorded: Results, only: Collection[str] | None = None) -> Results:
        """For a notebook that shows results and makes none. A parameter that asks for other results is refused.

        `only` names those to look at, where the others act on something else in the notebook.
        """
        theirs, p = recorded.manifest.get("config", {}), self.parameters
        # The cell has the values of the recording, so beside a user's own results only papermill's are a request.
        of_recording = not p.places.get("results")
        asked = {
            name: self.config.model_dump(mode="json")[name] for name in p.given if of_recording or name in p.injected
        }
        asked |= {name: value for name, value in p.own.items() if name in p.injected and value is not False}
        for name in asked.keys() & set(only or asked) - {"profile", "seed"}:
            if asked[name] != theirs.get(name):
                raise InputError(
                    f"parameter {name} = {asked[name]!r} has no effect, since the notebook only draws finished results "
                    f"with {theirs.get(name)!r}; leave it out, or switch on its `train` or `compute`"
                )
        return recorded

    def variant(self, **changes: Any) -> "Run":
        """The same run with other parameters. It shares this one's folders, and what it has made so far."""
        other = type(self)(resolve(**{**dict(self.config), **changes}), self.out, self.cache, self.name)
        other._cache, other._chose_out, other._cold_start = self._cache, self._chose_out, self._cold_start
        other.trainers = dict(self.trainers)
        if not changes.keys() & {"suite", "only_templates"}:
            other._loaded = self._loaded
        return other

    @property
    def suite(self) -> Suite:
        """One in a notebook's cells is as they now have it. A file is read once, as a run may outlast its edits."""
        return material.suite(self.config) if self.config.suite.startswith("__main__") else self._loaded

    @property
    def schedule(self) -> CareSchedule:
        c = self.config
        return CareSchedule(c.p_low, c.p_high, c.lambda_progress, c.lambda_efficiency)

    @property
    def harness(self) -> Harness:
        """As in training. An evaluation leaves out the `absent_roles`."""
        return self._cache.once(
            self, "harness", [Setting, Context, Data], lambda: material.harness(self.config, self.suite)
        )

    @property
    def masking(self) -> str | Mask:
        """As `training.curate` takes it."""
        return self.config.masking.function if isinstance(self.config.masking, Method) else self.config.masking

    @property
    def advantages(self) -> Advantages:
        """The function that `estimator` names."""
        return fits.advantages(self.config)

    @property
    def rl_tasks(self) -> list[Task]:
        return fits.rl_tasks(self.config, self.suite, "rl")

    @property
    def frozen_roles(self) -> list[str]:
        """Those that the SFT model plays during RL and after it."""
        c = self.config
        return [role for role in TEAM_ROLES[c.team] if c.rl_roles and role not in c.rl_roles]

    def trainer_options(self, stage: str) -> dict[str, Any]:
        """The further arguments of `Training`: the optimizer, memory, TRL's settings and logging."""
        return fits.trainer_options(self, stage)

    def grpo_options(self, policy: "LocalPolicy") -> dict[str, Any]:
        """Those of `grpo_trainer`: the harness, CARE's schedule, and any mask, judge, controller or curriculum."""
        return fits.grpo_options(self, policy, self.harness)

    @property
    def demonstrations(self) -> list[Episode]:
        """All of them, with their erroneous turns marked, and then the user's `trajectories`."""
        play = partial(material.demonstrations, self.config, self.suite, self.harness, self.responses)
        return self._cache.once(self, "demonstrations", [Setting, Context, Data], play) + self._imported

    @property
    def curated(self) -> list[Episode]:
        """The demonstrations under the parameter `masking`."""
        curate = partial(training.curate, self.demonstrations, self.masking, self.sft_seed)
        if kept := self._cache.once(self, "curated", [Setting, Context, Data, "masking"], curate):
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
        parts = stage_parts(self.config, stage)
        if stage == "base" and not TINY_SHAPE.fullmatch(self.config.model):
            return self.config.model
        if stage == "sft" and not self.config.sft_steps:
            return self.checkpoint("base")
        if stage == "sft" and self._cold_start and not self._unlike_the_cold_start():
            return str(self._cache.used(self._cold_start).absolute())
        for name in self.parameters.asked & set(names(*parts)) & idle(self.config).keys():
            raise InputError(f"parameter {name} has no effect without {idle(self.config)[name]}; leave it out")
        key = self._cache.key(self, parts) | (
            {} if stage == "base" else {"from": self._model(STAGES[STAGES.index(stage) - 1])}
        )
        make = {"base": self._make_tiny, "sft": self._make_sft, "rl": self._make_rl}[stage]
        return str(self._cache.stage(self, stage, key, make).absolute())

    def train(self, stage: str) -> pd.DataFrame:
        """Finish `sft` or `rl`, and return its curve."""
        if stage not in STAGES[1:]:
            raise unknown("training stage", stage, STAGES[1:])
        if stage == "sft" and not self.config.sft_steps:
            raise InputError("sft_steps is 0, so there is no SFT; RL starts from the model as it is")
        return pd.read_csv(Path(self.checkpoint(stage), "curve.csv"))

    def sample_groups(self, count: int) -> list[list[Episode]]:
        """Rollouts of the model from which RL starts, on training tasks, as an estimator would get them."""
        c, tasks = self.config, material.train_tasks(self.suite, "groups", count, self.config.seed)
        repeated = [task for task in tasks for _ in range(c.group_size)]

        def play(_: Path) -> list[Episode]:
            policy, harness = self.policy("sft", temperature=1.0), self.harness
            played = run_episodes(policy, repeated, harness, seed=c.seed, batch=c.batch_episodes)
            return [rewarded(episode, task, harness) for episode, task in zip(played, repeated, strict=True)]

        key = {"model": self._model("sft"), "count": count}
        key |= self._cache.key(self, [*stage_parts(c, "sft"), Context, "seed", "group_size"])
        groups = in_groups(self._cache.played(self, "groups", key, play), c.group_size)
        return [judged for group in groups if (judged := [episode for episode in group if episode.success is not None])]

    def rollouts(self) -> list[Episode]:
        """A few of each RL step, with `step` and `advantage` in their metadata: the best, the worst and one other."""
        return read_episodes(Path(self.checkpoint("rl"), fits.ROLLOUTS))

    def label(self, stage: str) -> str:
        """The name of the arm that a stage's model is."""
        c = self.config
        own = "uncalibrated" if c.estimator == "care" and not c.calibrate else c.estimator.rpartition(":")[2]
        return self.parameters.places.get("arm") or (own if stage == "rl" else stage)

    def evaluate(self, stage: str, roles: Mapping[str, "Run"] | None = None) -> list[Episode]:
        """`roles` hands roles of the team to the models that other runs have after that stage."""
        c, roles = self.config, roles or {}
        stage = "base" if stage == "sft" and not c.sft_steps else stage

        def play(folder: Path) -> list[Episode]:
            return evaluate(
                self.players(stage, roles),
                self.suite,
                material.without(self.harness, c.absent_roles),
                split=c.split,
                episodes=c.eval_episodes,
                held_out_episodes=c.held_out_episodes,
                seed=c.seed,
                batch=c.batch_episodes,
                journal=folder / "journal",
            )

        key = {"model": self._model(stage), "roles": {role: run._model(stage) for role, run in roles.items()}}
        key |= self._cache.key(self, [*stage_parts(c, stage), Context, Evaluation, "seed"])
        episodes = self._cache.played(self, f"evaluate_{stage}", key, play)
        weights = {"checkpoint": _weights(self.checkpoint(stage))} if key["model"] and not roles else {}
        return [with_columns(episode, weights) for episode in episodes]

    def players(self, stage: str, roles: Mapping[str, "Run"] | None = None) -> Policy:
        """What `evaluate` plays with. A role that RL left frozen is played by the model from before RL."""
        from agentlab.planner.models import read_settings

        def load(run: Run, stage: str) -> Policy:
            # A model that agentlab trained knows the tools from its demonstrations. Any other can only be told.
            listed = read_settings(run.checkpoint(stage)).get("list_tools", True)
            return run.policy(stage, list_tools=listed, temperature=self.config.temperature)

        cast = dict.fromkeys(self.frozen_roles, load(self, "sft")) if stage == "rl" and self.frozen_roles else {}
        cast |= {role: load(run, stage) for role, run in (roles or {}).items()}
        return Cast(cast, load(self, stage)) if cast else load(self, stage)

    def record(self, last: str, arm: str | None = None) -> Results:
        """Evaluate `last` and its `earlier_stages`, and write the results to `out`. `arm` renames `last`."""
        c = self.config
        if last not in STAGES:
            raise unknown("stage", last, STAGES)
        earlier = [stage for stage in STAGES[: STAGES.index(last)] if stage in c.earlier_stages]
        done: dict[str, str] = {stage: stage for stage in (each if c.sft_steps else "base" for each in earlier)}
        if (name := arm or self.label(last)) in done:
            raise InputError(f"arm {name!r} is the name of an earlier stage; choose another")
        done[name] = last
        self._check_out()
        self.checkpoint(last)
        trained = {name: stage for name, stage in done.items() if stage != "base"}
        return self.write(
            {name: self.evaluate(stage) for name, stage in done.items()},
            {stage: self.train(stage) for stage in trained.values()},
            {"arm": arm} if arm else None,
            rollouts=self.rollouts() if last == "rl" else (),
            models={name: Path(self.checkpoint(stage)).name for name, stage in trained.items()},
        )

    def write(
        self,
        arms: Mapping[str, Sequence[Episode]],
        curves: dict[str, pd.DataFrame],
        parameters: Mapping[str, Any] | None = None,
        suite: str | None = None,
        rollouts: Sequence[Episode] = (),
        **extra: Any,
    ) -> Results:
        """Write a results folder. `parameters` are further ones of the notebook, for the manifest's command."""
        c = self.config
        given = chosen(c) | {name: getattr(c, name) for name in self.parameters.given}
        given |= {name: value for name, value in self.parameters.own.items() if value is not None}
        given |= {name: self.parameters.places[name] for name in self.parameters.injected & {"after"}}
        with publishing.drafting(self.cache) as draft:
            if rollouts:
                write_episodes(draft / fits.ROLLOUTS, rollouts)
            record(
                draft,
                arms,
                seed=c.seed,
                temperature=c.temperature,
                command=command(self.name, given | dict(parameters or {})),
                config=c.model_dump(mode="json"),
                suite=suite or self.suite.id,
                seconds=sum(self._cache.seconds.values()),
                curves=curves,
                extra={"inputs": self._inputs(), "stage_seconds": self._cache.stage_seconds(), **extra},
            )
            if self._follows_releases:
                publishing.supersede(draft, folder := self.out)
            elif (folder := publishing.publish(draft, self.out, fixed=self._chose_out)) != self.out:
                print(f"{self.out} holds the results of other inputs, so these are in {folder}", flush=True)
        return read_results(folder)

    def stage(self, name: str, key: Mapping[str, Any], make: Callable[[Path], object], ignoring: Parts = ()) -> Path:
        """The cached folder of further work. It depends on `key`, and on every parameter but those in `ignoring`."""
        return self._cache.stage(self, name, self._cache.key_without(self, ignoring) | {"key": dict(key)}, make)

    def played(self, name: str, key: Mapping[str, Any], play: Callable[[Path], list[Episode]]) -> list[Episode]:
        """The episodes of such a stage. If an environment broke in some of them, the next run plays it again."""
        return self._cache.played(self, name, self._cache.key_without(self) | {"key": dict(key)}, play)

    def _model(self, stage: str) -> str:
        """For a key. That of a model which agentlab did not make is in its parameters."""
        folder = self.checkpoint(stage)
        return "" if folder == self.config.model else Path(folder).name

    def _unlike_the_cold_start(self) -> list[str]:
        theirs = stages.record(self._cold_start)["key"]["parameters"] if self._cold_start else {}
        return [name for name, value in values(self, theirs).items() if value != theirs[name]]

    def _inputs(self) -> str:
        """A hash of all that the results are made from."""
        start, key = self._cold_start and self._cold_start.name, self._cache.key_without(self)
        return fingerprint([self.name, key, digest(self.parameters.own), start, package_fingerprint()])

    @property
    def _follows_releases(self) -> bool:
        """A loop's results change with each review, and stay beside its releases."""
        return (self.out / RELEASES).is_dir()

    def _check_out(self) -> None:
        """Refuse before the work what would be refused after it."""
        earlier = publishing.manifest_of(self.out) if self._chose_out and not self._follows_releases else None
        if earlier is not None and not publishing.is_of(earlier, self.config):
            raise publishing.taken(self.out)

    @property
    def _imported(self) -> list[Episode]:
        return self._cache.once(self, "imported", [Setting, Data], lambda: leakage.imported(self.config, self.suite))

    def _make_tiny(self, folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model

        c = self.config
        make = partial(material.tokenizer, c, self.suite, self._imported)
        tokenizer = self._cache.once(self, "tokenizer", [Setting, Data], make)
        shape = dict(zip(("width", "layers"), map(int, re.findall(r"\d+", c.model)), strict=False))
        model = tiny_model(tokenizer, self.sft_seed, copying=c.interface == "gui", **shape)
        LocalPolicy(model, tokenizer, list_tools=c.list_tools).save(folder)

    def _make_sft(self, folder: Path) -> None:
        c, policy = self.config, self.policy("base")
        tasks = material.train_tasks(self.suite, "sft", material.early_tasks(c), self.sft_seed)
        check_setup(policy.format, tasks, self.harness, policy.window)
        fits.fit(folder, self.trainers.get("sft", fits.sft_trainer)(self, policy, folder / "trainer"))

    def _make_rl(self, folder: Path) -> None:
        policy = self.policy("sft", temperature=1.0)
        fits.fit(folder, self.trainers.get("rl", fits.rl_trainer)(self, policy, folder / "trainer"))


def _weights(checkpoint: str) -> str:
    """A hash that tells when two arms are one model. The letter keeps it from reading as a number."""
    found = hashlib.sha256()
    for path in sorted(Path(checkpoint).glob("*.safetensors")):
        with path.open("rb") as file:
            found.update(hashlib.file_digest(file, "sha256").digest())
    return f"w{found.hexdigest()[:11]}"
