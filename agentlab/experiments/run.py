"""One configuration's way from a base model through SFT and RL to results. The notebooks call this."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from agentlab import training
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.experiments import fits, leakage, material, publishing, stages
from agentlab.experiments.config import (
    TEAM_ROLES,
    TINY_SHAPE,
    Config,
    Context,
    Data,
    Evaluation,
    Incidental,
    Model,
    Part,
    Rl,
    Rounds,
    Setting,
    Sft,
    chosen,
    idle,
    named_files,
    names,
    resolve,
)
from agentlab.experiments.evaluation import evaluate, record
from agentlab.experiments.fingerprint import Reads, fingerprint, lasting, package_fingerprint, unchanged
from agentlab.experiments.own_code import digest, own_code
from agentlab.experiments.parameters import Parameters, command, read_parameters
from agentlab.experiments.results import Results, read_results
from agentlab.harness import Cast, Harness
from agentlab.inputs import project_folder, watching
from agentlab.reward import CareSchedule
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Suite
from agentlab.training.preflight import check_setup

if TYPE_CHECKING:
    from agentlab.planner import LocalPolicy

T = TypeVar("T")
Parts = Sequence[type[Part] | str]

STAGES = ("base", "sft", "rl")
GROUPS: dict[str, type[Part] | str] = {"RL": Rl, "loop": Rounds}
RELEASES = "releases"  # a loop's, in `out`

# A user's code may count its own calls. That is no edit, so its hash after a run's work maps to the hash before.
_SAME_CODE: dict[str, str] = {}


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


@dataclass
class _Shared:
    """What a run has in common with its variants."""

    own: dict[str, Any] = field(default_factory=dict)  # a notebook's further parameters, which any code might read
    cold_start: Path | None = None
    before_work: Callable[[], None] = lambda: None
    made: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # by the folder of each stage
    read: set[str] = field(default_factory=set)  # the user's files, whose content may now be anywhere in memory
    code: dict[Any, str] = field(default_factory=dict)  # by suite, while work is under way


class Run:
    """Each stage is made when it is first needed, kept in `cache`, and resumed after an interruption.

    Results go to `out`, which must hold none of other inputs. Without it they go to `runs/PROFILE/NAME`, beside the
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
        self._sft_seed = material.sft_seed(config)
        self._shared = _Shared()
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
        run._shared.own = {name: value for name, value in parameters.own.items() if name not in passed}
        run._shared.before_work = run._check_out
        for each in parameters.given.keys() & set(names(*(GROUPS.get(each, each) for each in unused))):
            raise InputError(f"parameter {each} has no effect in the notebook {name}; leave it out")
        if variables.get("cold_start"):
            run._shared.cold_start = Path(variables["cold_start"])
            for each in run._unlike_the_cold_start():
                raise InputError(f"parameter {each} is not as the SFT model had it; set it where that is trained")
        return run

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
        other._shared, other._chose_out = self._shared, self._chose_out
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
        return self._once(
            "harness", self._key(Setting, Context, Data), lambda: material.harness(self.config, self.suite)
        )

    @property
    def demonstrations(self) -> list[Episode]:
        """All of them, with their erroneous turns marked, and then the user's `trajectories`."""
        play = partial(material.demonstrations, self.config, self.suite, self.harness, self.responses)
        return self._once("demonstrations", self._key(Setting, Context, Data), play) + self._imported

    @property
    def curated(self) -> list[Episode]:
        """What SFT trains on."""
        curate = partial(training.curate, self.demonstrations, self.config.masking, self._sft_seed)
        if kept := self._once("curated", self._key(Setting, Context, Data, "masking"), curate):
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
        if stage == "sft" and self._shared.cold_start and not self._unlike_the_cold_start():
            return str(self._used(self._shared.cold_start).absolute())
        given = self.parameters.given.keys() - set(self.parameters.places.get("for_other_arms") or ())
        for name in given & set(names(*parts)) & idle(self.config).keys():
            raise InputError(f"parameter {name} has no effect without {idle(self.config)[name]}; leave it out")
        key = self._key(*parts) | ({} if stage == "base" else {"from": self._model(STAGES[STAGES.index(stage) - 1])})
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
        key |= self._key(*stage_parts(c, stage), Context, Evaluation, "seed")
        return self._played(f"evaluate_{stage}", key, play)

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
        if last not in STAGES:
            raise unknown("stage", last, STAGES)
        estimator = "uncalibrated" if c.estimator == "care" and not c.calibrate else c.estimator
        done: dict[str, str] = {stage: stage for stage in STAGES[: STAGES.index(last)] if stage in c.earlier_stages}
        if (name := arm or (estimator if last == "rl" else last)) in done:
            raise InputError(f"arm {name!r} is the name of an earlier stage; choose another")
        done[name] = last
        self._check_out()
        self.checkpoint(last)
        trained = {name: stage for name, stage in done.items() if stage != "base"}
        return self.write(
            {name: self.evaluate(stage) for name, stage in done.items()},
            {stage: self.train(stage) for stage in trained.values()},
            {"arm": arm} if arm else None,
            models={name: Path(self.checkpoint(stage)).name for name, stage in trained.items()},
        )

    def write(
        self,
        arms: Mapping[str, Sequence[Episode]],
        curves: dict[str, pd.DataFrame],
        parameters: Mapping[str, Any] | None = None,
        suite: str | None = None,
        **extra: Any,
    ) -> Results:
        """Write a results folder. `parameters` are further ones of the notebook, for the manifest's command."""
        c = self.config
        values = chosen(c) | {name: getattr(c, name) for name in self.parameters.given}
        values |= {name: value for name, value in self.parameters.own.items() if value is not None}
        with publishing.drafting(self.cache) as draft:
            record(
                draft,
                arms,
                seed=c.seed,
                temperature=c.temperature,
                command=command(self.name, values | dict(parameters or {})),
                config=c.model_dump(mode="json"),
                suite=suite or self.suite.id,
                seconds=sum(self._shared.seconds.values()),
                curves=curves,
                extra={"inputs": self._inputs(), "stage_seconds": self._stage_seconds(), **extra},
            )
            if self._follows_releases:
                publishing.supersede(draft, folder := self.out)
            elif (folder := publishing.publish(draft, self.out, fixed=self._chose_out)) != self.out:
                print(f"{self.out} holds the results of other inputs, so these are in {folder}", flush=True)
        return read_results(folder)

    def stage(self, name: str, key: Mapping[str, Any], make: Callable[[Path], object], ignoring: Parts = ()) -> Path:
        """The cached folder of further work. It depends on `key`, and on every parameter but those in `ignoring`."""
        return self._stage(name, self._key_without(ignoring) | {"key": dict(key)}, make)

    def played(self, name: str, key: Mapping[str, Any], play: Callable[[Path], list[Episode]]) -> list[Episode]:
        """The episodes of such a stage. If an environment broke in some of them, the next run plays it again."""
        return self._played(name, self._key_without(()) | {"key": dict(key)}, play)

    def _played(self, name: str, key: dict[str, Any], play: Callable[[Path], list[Episode]]) -> list[Episode]:
        broken = fingerprint([name, key])

        def make(folder: Path) -> bool:
            write_episodes(folder / "episodes.jsonl", found := play(folder))
            if any(episode.success is None for episode in found):
                self._shared.made[broken] = read_episodes(folder / "episodes.jsonl")
            return broken not in self._shared.made

        folder = None if broken in self._shared.made else self._stage(name, key, make)
        return self._shared.made.get(broken) or read_episodes(Path(str(folder), "episodes.jsonl"))

    def _stage(self, name: str, key: dict[str, Any], make: Callable[[Path], object]) -> Path:
        def work(folder: Path) -> object:
            self._shared.before_work()
            with self._working():
                return make(folder)

        keyed = [getattr(self.config, name) for name in named_files(self.config)]
        return self._used(stages.stage(self.cache, name, key, work, read=sorted(self._shared.read), keyed=keyed))

    def _used(self, folder: Path) -> Path:
        self._shared.seconds[folder.name] = stages.record(folder).get("seconds", 0)
        self._shared.read.update(stages.files_read(folder))
        return folder

    def _stage_seconds(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for folder, seconds in self._shared.seconds.items():
            name = folder.rpartition("-")[0]
            totals[name] = round(totals.get(name, 0) + seconds, 1)
        return totals

    def _once(self, what: str, key: dict[str, Any], make: Callable[[], T]) -> T:
        """Kept in memory, for as long as the key and the files that were read for it stay the same."""
        name = fingerprint([what, key])
        if name not in self._shared.made or not unchanged(self._shared.made[name][1]):
            keyed = [getattr(self.config, name) for name in named_files(self.config)]
            with self._working(), watching(seen := Reads([self.cache, *keyed], self._shared.read.update)):
                self._shared.made[name] = (make(), lasting(seen.found))
        return self._shared.made[name][0]

    @contextmanager
    def _working(self) -> Iterator[None]:
        if (tasks := (self.config.suite, self.config.only_templates)) in self._shared.code:
            yield
            return
        before = self._shared.code[tasks] = self._code()
        try:
            yield
        finally:
            del self._shared.code[tasks]
            _SAME_CODE.setdefault(self._code(), before)

    def _code(self) -> str:
        """Looked at anew each time, since a cell may have been edited and run."""
        if code := self._shared.code.get((self.config.suite, self.config.only_templates)):
            return code
        now = own_code(self.suite, type(self), self._shared.own)
        return _SAME_CODE.get(now, now)

    def _key(self, *parts: type[Part] | str) -> dict[str, Any]:
        return {"parameters": self._values(names(*parts)), "code": self._code()}

    def _key_without(self, ignoring: Parts) -> dict[str, Any]:
        return self._key(*Config.model_fields.keys() - {*names(Incidental, *ignoring)})

    def _values(self, wanted: Collection[str]) -> dict[str, Any]:
        """A parameter that names a file or a folder counts by its content."""
        values = self.config.model_dump(mode="json") | {"sft_seed": self._sft_seed} | named_files(self.config)
        return {name: value for name, value in values.items() if name in wanted}

    def _model(self, stage: str) -> str:
        """For a key. That of a model which agentlab did not make is in its parameters."""
        folder = self.checkpoint(stage)
        return "" if folder == self.config.model else Path(folder).name

    def _unlike_the_cold_start(self) -> list[str]:
        assert self._shared.cold_start
        theirs = stages.record(self._shared.cold_start)["key"]["parameters"]
        return [name for name, value in self._values(theirs).items() if value != theirs[name]]

    def _inputs(self) -> str:
        """A hash of all that the results are made from."""
        start = self._shared.cold_start and self._shared.cold_start.name
        return fingerprint(
            [self.name, self._key_without(()), digest(self.parameters.own), start, package_fingerprint()]
        )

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
    def _frozen(self) -> list[str]:
        c = self.config
        return [role for role in TEAM_ROLES[c.team] if c.rl_roles and role not in c.rl_roles]

    @property
    def _imported(self) -> list[Episode]:
        return self._once("imported", self._key(Setting, Data), lambda: leakage.imported(self.config, self.suite))

    def _make_tiny(self, folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model

        c = self.config
        tokenizer = self._once(
            "tokenizer", self._key(Setting, Data), lambda: material.tokenizer(c, self.suite, self._imported)
        )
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
