"""One configuration's way from a base model through SFT and RL to results. The notebooks call this."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.digest import digest
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.experiments import publishing
from agentlab.experiments.asking import WithExamples, with_native_budgets, worked_examples
from agentlab.experiments.config import (
    Config,
    Context,
    Control,
    Evaluation,
    Incidental,
    Part,
    Parts,
    Rl,
    Rounds,
    chosen,
    names,
    refuse_idle,
    resolve,
)
from agentlab.experiments.evaluation import evaluate, record, success_line, with_columns
from agentlab.experiments.fingerprint import fingerprint, modules_behind, package_fingerprint
from agentlab.experiments.parameters import Parameters, cells_of, command, lineage, read_parameters
from agentlab.experiments.pipeline import CONTROL, ROLLOUTS, STAGES, Pipeline, stage_parts
from agentlab.experiments.results import Results, read_results
from agentlab.experiments.setting import with_only, without
from agentlab.harness import Cast, Harness
from agentlab.inputs import project_folder
from agentlab.planner.formats import read_settings
from agentlab.planner.renaming import Naming, Renamed
from agentlab.planner.renaming import renamed as under
from agentlab.storage import write_episodes

GROUPS: dict[str, type[Part] | str] = {"RL": Rl, "loop": Rounds}
NAMINGS = 4  # under which a renamed evaluation plays; the episodes of each share its tool list
RELEASES = "releases"  # a loop's, in `out`


def default_folder(profile: str) -> Path:
    """`runs/PROFILE` in the project."""
    return project_folder() / "runs" / profile


class Run(Pipeline):
    """Each stage is made when it is first needed, kept in `cache`, and resumed after an interruption.

    Results go to `out`, which must hold none of other parameters. Without it they go to `runs/PROFILE/NAME`, beside the
    cache of `agentlab run`, or to `NAME-2` and so on where that is taken.
    """

    def __init__(
        self, config: Config, out: str | Path | None = None, cache: str | Path | None = None, name: str = "notebook"
    ) -> None:
        super().__init__(config, Path(cache) if cache else Path(out or default_folder(config.profile), "cache"))
        self.name, self.parameters, self._chose_out = name, Parameters(), bool(out)
        self.out = Path(out) if out else default_folder(config.profile) / name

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
        run.parameters, run._asked, run._arm = parameters, parameters.asked, parameters.places["arm"]
        run._keyed = {name: value for name, value in parameters.own.items() if name not in passed}
        run._cache.before_work = run._check_out
        for each in parameters.given.keys() & set(names(*(GROUPS.get(each, each) for each in unused))):
            raise InputError(f"parameter {each} has no effect in the notebook {name}; leave it out")
        for earlier in lineage(parameters.places["after"]):
            cells = cells_of(earlier, "parameters", "method", run=run)
            run.trainers |= {stage: cells[f"{stage}_trainer"] for stage in STAGES[1:] if f"{stage}_trainer" in cells}
        if variables.get("cold_start"):
            run._cold_start = Path(variables["cold_start"])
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
        other._cache = replace(self._cache, config=other.config, code=other._code)
        other._chose_out, other._cold_start, other._keyed = self._chose_out, self._cold_start, self._keyed
        other.trainers = dict(self.trainers)
        if not changes.keys() & {"suite", "only_templates"}:
            other._loaded = self._loaded
        return other

    def evaluate(
        self,
        stage: str,
        roles: Mapping[str, "Run"] | None = None,
        *,
        templates: Collection[str] = (),
        renamed: bool = False,
    ) -> list[Episode]:
        """`roles` hands roles of the team to the models that other runs have after that stage.

        `templates` keeps to the tasks of these. With `renamed` the tools have names that training never used.
        """
        c, roles = self.config, roles or {}
        stage = "base" if stage == "sft" and not c.sft_steps else stage
        for name in set(templates) - self.suite.templates.keys():
            raise unknown("template", name, self.suite.templates)

        def play(folder: Path) -> list[Episode]:
            policy, harness, columns = self._asking(stage, roles, renamed)
            played = evaluate(
                Renamed(policy, NAMINGS) if renamed else policy,
                with_only(self.suite, templates) if templates else self.suite,
                without(harness, c.absent_roles),
                split=c.split,
                episodes=c.eval_episodes,
                held_out_episodes=c.held_out_episodes,
                novel_episodes=c.novel_episodes,
                start=c.first_task,
                seed=c.seed,
                batch=c.batch_episodes,
                journal=folder / "journal",
            )
            return [with_columns(episode, columns) for episode in played]

        key: dict[str, Any] = {"model": self._model(stage), "templates": sorted(templates), "renamed": renamed}
        key |= {"roles": {role: run._model(stage) for role, run in roles.items()}}
        key |= self._cache.key([*stage_parts(c, stage), Context, Evaluation, "seed"])
        episodes = self._cache.played(f"evaluate_{stage}", key, play, [__name__])
        weights = {"checkpoint": _weights(self.checkpoint(stage))} if key["model"] and not roles else {}
        return [with_columns(episode, weights) for episode in episodes]

    def _asking(self, stage: str, roles: Mapping[str, "Run"], renamed: bool) -> tuple[Policy, Harness, dict[str, str]]:
        """A base model of others is asked in the way that suits it best, and the column `asked` says how."""
        if stage != "base" or roles or read_settings(self.checkpoint(stage)):
            return self.players(stage, roles), self.harness, {}
        if native := self.native_policy(stage, temperature=self.config.temperature):
            harness = self.harness if self.config.call_format == "native" else with_native_budgets(self.harness)
            return native, harness, {"asked": "in its native format"}
        policy = self.policy(stage, call_format="compact", list_tools=True, temperature=self.config.temperature)
        if self.config.on_screen or not (examples := worked_examples(self.suite)):
            return policy, self.harness, {"asked": "in the compact format without examples"}
        if renamed:
            examples = [under(each, Naming(each.tools, n, unseen=True)) for n in range(NAMINGS) for each in examples]
        return WithExamples(policy, examples), self.harness, {"asked": "in the compact format with worked examples"}

    def native_policy(self, stage: str, **options: Any) -> Policy | None:
        """A stage's model in the call format of its chat template, if that has one."""
        with suppress(InputError):
            return self.policy(stage, call_format="native", list_tools=True, **options)
        return None

    def players(self, stage: str, roles: Mapping[str, "Run"] | None = None) -> Policy:
        """A stage's models, in the run's call format. A role that RL left frozen is played by the one before RL."""

        def load(run: Run, stage: str) -> Policy:
            # A model that agentlab trained knows the tools from its demonstrations. Any other can only be told.
            listed = read_settings(run.checkpoint(stage)).get("list_tools", True)
            return run.policy(stage, list_tools=listed, temperature=self.config.temperature)

        cast = dict.fromkeys(self.frozen_roles, load(self, "sft")) if stage == "rl" and self.frozen_roles else {}
        cast |= {role: load(run, stage) for role, run in (roles or {}).items()}
        return Cast(cast, load(self, stage)) if cast else load(self, stage)

    def record(self, last: str, arm: str | None = None) -> Results:
        """Evaluate `last`, its `earlier_stages` and any control, and write the results to `out`. `arm` renames `last`.

        Each result is printed as soon as it exists, so the base model's comes before any training.
        """
        c = self.config
        if last not in STAGES:
            raise unknown("stage", last, STAGES)
        earlier = [stage for stage in STAGES[: STAGES.index(last)] if stage in c.earlier_stages]
        done: dict[str, str] = {stage: stage for stage in (each if c.sft_steps else "base" for each in earlier)}
        if c.more_sft and (last != "rl" or not c.sft_steps):
            raise InputError("parameter more_sft has no effect without both SFT and RL; leave it out")
        control = {CONTROL: CONTROL} if c.more_sft else {}
        if (name := arm or self.label(last)) in done | control:
            raise InputError(f"arm {name!r} is the name of an earlier stage; choose another")
        self._check_out()
        refuse_idle(c, self._asked & set(names(*stage_parts(c, last), Control)))
        played = {each: self._arm_of(each, stage) for each, stage in (done | {name: last} | control).items()}
        done |= control | {name: last}  # an arm is read against the one before it
        trained = {name: stage for name, stage in done.items() if stage != "base"}
        return self.write(
            {name: played[name] for name in done},
            {stage: self.train(stage) for stage in trained.values()},
            {"arm": arm} if arm else None,
            rollouts=self.rollouts() if last == "rl" else (),
            models={name: Path(self.checkpoint(stage)).name for name, stage in trained.items()},
        )

    def _arm_of(self, name: str, stage: str) -> list[Episode]:
        episodes, seconds = self.evaluate(stage), self.training_seconds(stage)
        print(success_line(name, episodes), flush=True)
        columns = {"training_seconds": round(seconds, 2)}
        if stage == CONTROL:
            start = self.training_seconds("sft")
            columns["share_of_rl_seconds"] = round((seconds - start) / (self.training_seconds("rl") - start), 3)
        return [with_columns(episode, columns) for episode in episodes]

    def write(
        self,
        arms: Mapping[str, Sequence[Episode]],
        curves: dict[str, pd.DataFrame],
        parameters: Mapping[str, Any] | None = None,
        suite: str | None = None,
        rollouts: Sequence[Episode] = (),
        rows: Sequence[pd.DataFrame] = (),
        **extra: Any,
    ) -> Results:
        """Write a results folder. `parameters` are further ones of the notebook, for the manifest's command.

        `rows` join the table of episodes, for those that must not be kept whole.
        """
        c = self.config
        given = chosen(c) | {name: getattr(c, name) for name in self.parameters.given}
        given |= {name: value for name, value in self.parameters.own.items() if value is not None}
        given |= {name: self.parameters.places[name] for name in self.parameters.injected & {"after"}}
        with publishing.drafting(self.cache) as draft:
            if rollouts:
                write_episodes(draft / ROLLOUTS, rollouts)
            record(
                draft,
                arms,
                seed=c.seed,
                temperature=c.temperature,
                rows=rows,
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
        return self._cache.stage(
            name, self._key(ignoring) | {"key": dict(key)}, make, {__name__, *modules_behind(make)}
        )

    def played(self, name: str, key: Mapping[str, Any], play: Callable[[Path], list[Episode]]) -> list[Episode]:
        """The episodes of such a stage. If an environment broke in some of them, the next run plays it again."""
        return self._cache.played(name, self._key() | {"key": dict(key)}, play, {__name__, *modules_behind(play)})

    def _key(self, ignoring: Parts = ()) -> dict[str, Any]:
        return self._cache.key([*Config.model_fields.keys() - {*names(Incidental, *ignoring)}])

    def _inputs(self) -> str:
        """A hash of all that the results are made from."""
        start, key = self._cold_start and self._cold_start.name, self._key()
        return fingerprint([self.name, key, digest(self.parameters.own), start, package_fingerprint([__name__])])

    @property
    def _follows_releases(self) -> bool:
        """A loop's results change with each review, and stay beside its releases."""
        return (self.out / RELEASES).is_dir()

    def _check_out(self) -> None:
        """Refuse before the work what would be refused after it."""
        earlier = publishing.manifest_of(self.out) if self._chose_out and not self._follows_releases else None
        if earlier is not None and not publishing.is_of(earlier, self.config):
            raise publishing.taken(self.out)


def _weights(checkpoint: str) -> str:
    """A hash that tells when two arms are one model. The letter keeps it from reading as a number."""
    found = hashlib.sha256()
    for path in sorted(Path(checkpoint).glob("*.safetensors")):
        with path.open("rb") as file:
            found.update(hashlib.file_digest(file, "sha256").digest())
    return f"w{found.hexdigest()[:11]}"
