"""The loop: feedback on dev, a release of data, weights and harness, its review, and training under it."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments import fits
from agentlab.experiments.config import Incidental, chosen, names
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.rounds import instructing
from agentlab.experiments.rounds.evidence import evidence
from agentlab.experiments.rounds.gathering import Gathered, gaps, gather, template_weights
from agentlab.experiments.rounds.steps import SAME_LOOP, harness_key, kept, played, step, tasks_key
from agentlab.experiments.run import RELEASES, Run
from agentlab.harness import Harness
from agentlab.harness.loop import episode_seeds
from agentlab.reward import CareSchedule
from agentlab.tasks import Skills
from agentlab.training.curriculum import Curriculum
from agentlab.training.flywheel.blueprints import Blueprint
from agentlab.training.flywheel.diagnosis import Diagnosis, diagnose
from agentlab.training.flywheel.editor import Edit, Feedback, applied, evolve
from agentlab.training.flywheel.pool import mix
from agentlab.training.guards import check_trainable
from agentlab.training.practices import skills_of
from agentlab.training.releases import Content, Release, Releases

Data = Literal["targeted", "uniform"]
Edits = Literal["every", "first"]
DECIDERS = ("diagnoser", "constructor", "curator", "editor", "controller")
GROUPS = {"demonstrations": 0.4, "successes": 0.3, "solutions": 0.3}


@dataclass(frozen=True)
class Round:
    """Round 0 is the start. A later one has the `release` that the review let through, and the model trained on it."""

    number: int
    model: Path
    release: Release
    harness: Harness
    proposal: Release | None = None
    diagnosis: Diagnosis | None = None  # of the round before, on dev
    gathered: Gathered | None = None
    edits: list[dict[str, Any]] = field(default_factory=list)  # each with its decision, and dev before and after
    curves: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)


class Loop:
    """Iterating gives the rounds. Every step is cached, so the same code resumes after a kill or a review.

    `data` turns the flywheel: new tasks, aimed at the gaps or spread evenly, and SFT on them. `edit` says in which
    rounds the editor revises the harness, and `rl` ends each round with RL. `instruct` starts from a model that
    responds to instructions, and is by default on where there are edits. `skills` and `memory` take the place of the
    run's. The releases are in `releases/NAME-KEY` of the run's results folder.
    """

    def __init__(
        self,
        run: Run,
        name: str = "loop",
        *,
        data: Data | None = "targeted",
        edit: Edits | None = "every",
        rl: bool = True,
        instruct: bool | None = None,
        skills: bool | None = None,
        memory: bool | None = None,
    ) -> None:
        for option, value, kind in (("data", data, Data), ("edit", edit, Edits)):
            if value not in (None, *get_args(kind)):
                raise unknown(option, value, (*get_args(kind), "None"))
        if run.config.team != "single":
            raise InputError("the loop is for a single agent, and not for a team")
        self.run, self.name, self.data, self.edit, self.rl = run, name, data, edit, rl
        self.instruct = bool(edit) if instruct is None else instruct
        given: dict[str, Any] = {"skills": skills, "memory": memory}
        self._base = replace(run.harness, **{name: value for name, value in given.items() if value is not None})
        same = {*SAME_LOOP, *names(Incidental)} - {"profile"}
        # Stored releases are found by this hash, so a parameter that it did not always hold counts only once it is set.
        same |= {"attempts", "rl_masking", *fits.TRL} - chosen(run.config).keys()
        setting = [run.config.model_dump(mode="json", exclude=same), data, edit, rl, self.instruct, given]
        self.releases = Releases(run.out / RELEASES / f"{name}-{fingerprint(setting)[:8]}")

    def __iter__(self) -> Iterator[Round]:
        """Raises `AwaitingReview` at a release that waits for a person."""
        for role in DECIDERS:  # a wrong name stops the loop before its work
            fits.decider(self.run, role)
        harness = self._base
        content = Content(harness.instructions, self._skills(harness), group_weights=GROUPS if self.data else {})
        root = self.releases.propose(content, parent=None, round=0, evidence={"summary": ["The starting point."]})
        done = [Round(0, self._start[0], root, self._harness(root))]
        yield done[0]
        while len(done) <= self.run.config.rounds:
            done.append(self._round(done))
            yield done[-1]

    def evaluate(self, round: Round, held_out: bool = True) -> list[Episode]:
        """On the run's `split`, which no step of the loop looks at unless it is dev."""
        c, suite = self.run.config, self.run.suite
        parts = [
            suite.tasks(c.split, c.eval_episodes),
            suite.tasks(c.split, c.held_out_episodes * held_out, held_out=True),
        ]
        return [episode for tasks in parts for episode in played(self.run, round.model, round.harness, tasks)]

    def dev(self, round: Round) -> list[Episode]:
        """The episodes that the next round's diagnosis is of."""
        return self._dev(round.model, round.harness)

    @cached_property
    def _start(self) -> tuple[Path, list[Episode]]:
        return instructing.instructed(self.run) if self.instruct else (Path(self.run.checkpoint("sft")), [])

    def _skills(self, harness: Harness) -> Skills | None:
        return skills_of(harness, self.run.suite.skills) if harness.skills else None

    def _harness(self, release: Release) -> Harness:
        content = release.content
        return replace(self._base, instructions=content.instructions, skills=content.skills or False)

    def _round(self, done: Sequence[Round]) -> Round:
        last, c = done[-1], self.run.config
        [seed] = episode_seeds(("round", c.seed, len(done)), 1)
        now = Round(len(done), last.model, last.release, last.harness)
        proposes = self.data or self._edits_in(now)
        if proposes or c.curriculum:
            now = replace(now, diagnosis=self._diagnose(last))
        if proposes:
            now = self._propose(now, [edit["answer"]["reason"] for each in done for edit in each.edits], seed)
            assert now.proposal
            release = self.releases.gate(now.proposal, c.review)
            now = replace(now, release=release, harness=self._harness(release))
        if now.release.content.data and now.release.id != last.release.id:
            now = _trained(now, "sft", self._sft(now, seed))
        return _trained(now, "rl", self._rl(now, last, seed)) if self.rl else now

    def _edits_in(self, round: Round) -> bool:
        return self.edit == "every" or (self.edit == "first" and round.number == 1)

    def _dev(self, model: Path, harness: Harness) -> list[Episode]:
        return played(self.run, model, harness, self.run.suite.tasks("dev", self.run.config.dev_episodes))

    def _diagnose(self, round: Round) -> Diagnosis:
        run, episodes = self.run, self.dev(round)

        def make() -> Diagnosis:
            tasks = run.suite.tasks("dev", len(episodes))
            return diagnose(episodes, tasks, fits.decider(run, "diagnoser"), seed=run.config.seed)

        return kept(run, "diagnose", _key(round), Diagnosis, make)

    def _propose(self, now: Round, earlier: list[str], seed: int) -> Round:
        """The harness is edited first, so that new data is collected under the harness that it will be used with."""
        assert now.diagnosis
        harness, content, edits, gathered = now.harness, now.release.content, [], None
        if self._edits_in(now):
            for edit in (edits := self._edits(now, earlier, seed)):
                harness = applied(Edit(**edit["answer"]), harness, self.run.suite) if edit["kept"] else harness
            content = replace(content, instructions=harness.instructions, skills=self._skills(harness))
        if self.data:
            aims = gaps(now.diagnosis) if self.data == "targeted" else []
            known = [episode for group in content.data.values() for episode in group]
            gathered = gather(self.run, now.model, harness, aims, known, seed)
            new = {"successes": gathered.curated.kept, "solutions": gathered.solutions}
            content = replace(
                content,
                data={**content.data, **{name: [*content.data.get(name, ()), *more] for name, more in new.items()}},
                tasks=[*content.tasks, *(each.model_dump(mode="json") for each in gathered.built.admitted)],
                group_weights=dict.fromkeys(GROUPS, 0.0) | dict(content.group_weights),
                template_weights=(template_weights(now.diagnosis) if self.data == "targeted" else {})
                | self._set_by_hand(now.release),
            )
        proposal = self.releases.propose(
            content,
            parent=now.release,
            round=now.number,
            evidence=evidence(now.diagnosis, self.dev(now), edits, gathered),
            quarantine=gathered.curated.quarantine if gathered else (),
        )
        return replace(now, proposal=proposal, edits=edits, gathered=gathered)

    def _set_by_hand(self, release: Release) -> dict[str, float]:
        """The template weights that a reviewer changed on the way to this release. They hold in later rounds."""
        return {
            name: weight
            for each in self.releases.lineage(release)
            if each.edited_from
            for name, weight in each.content.template_weights.items()
            if weight != self.releases[each.edited_from].content.template_weights.get(name)
        }

    def _edits(self, now: Round, earlier: list[str], seed: int) -> list[dict[str, Any]]:
        assert now.diagnosis
        run, found = self.run, now.diagnosis
        feedback = Feedback(dict(found.causes()), [f"{each.cause}: {each.evidence}" for each in found.examples()])

        def make() -> list[dict[str, Any]]:
            options: dict[str, Any] = {"tries": run.config.edits, "earlier": earlier, "seed": seed}
            policy = fits.decider(run, "editor")
            return evolve(now.harness, run.suite, feedback, lambda h: self._dev(now.model, h), policy, **options)[1]

        key = {"feedback": fingerprint(vars(feedback)), "earlier": earlier, "round": seed}
        return kept(run, "edit", _key(now) | key, list[dict[str, Any]], make)

    def _sft(self, now: Round, seed: int) -> Path:
        run, c, content = self.run, self.run.config, now.release.content

        def make(folder: Path) -> None:
            groups = {**content.data, "demonstrations": [*run.curated, *self._start[1]]}
            weights = dict.fromkeys(groups, 0.0) | dict(content.group_weights)
            count = c.round_sft_steps * c.sft_batch * c.sft_accumulation
            episodes = mix(groups, weights, count, template_weights=content.template_weights, seed=seed)
            policy, how = fits.load(c, now.model), (c.round_sft_steps, seed, instructing.LATER_RATE)
            fits.fit(folder, fits.sft_trainer(run, policy, folder / "trainer", episodes, *how))

        key = {"model": now.model.name, "release": now.release.id, "instructed": self._start[0].name, "round": seed}
        return step(run, "round_sft", key, make)

    def _rl(self, now: Round, last: Round, seed: int) -> Path:
        run, c, content = self.run, self.run.config, now.release.content
        weights, rates = dict(content.template_weights), now.diagnosis.rates if now.diagnosis and c.curriculum else None
        built = [Blueprint(**each).build(run.suite) for each in content.tasks]
        tasks = built + fits.rl_tasks(c, run.suite, f"round {now.number}", chosen=bool(weights))
        tasks = random.Random(seed).sample(tasks, len(tasks)) if built else tasks  # a round may not reach them all
        check_trainable(tasks, f"release {now.release.id}")
        schedule = _last_schedule(last) or run.schedule

        def make(folder: Path) -> None:
            policy = fits.load(c, now.model, temperature=1.0)
            curriculum = Curriculum(weights, rates=rates, adaptive=c.curriculum) if c.curriculum or weights else None
            changes = {"harness": now.harness, "curriculum": curriculum}
            steered = {"schedule": schedule} if c.estimator == "care" else {}
            fits.fit(folder, fits.rl_trainer(run, policy, folder / "trainer", tasks, seed, **changes, **steered))

        key = {"model": now.model.name, "harness": harness_key(now.harness), "tasks": tasks_key(tasks), "round": seed}
        return step(run, "round_rl", key | {"weights": weights, "rates": rates, **vars(schedule)}, make)


def _key(round: Round) -> dict[str, Any]:
    return {"model": round.model.name, "harness": harness_key(round.harness)}


def _trained(now: Round, name: str, folder: Path) -> Round:
    return replace(now, model=folder.absolute(), curves={**now.curves, name: pd.read_csv(folder / "curve.csv")})


def _last_schedule(round: Round) -> CareSchedule | None:
    """Where a controller left it."""
    columns = [each.name for each in fields(CareSchedule)]
    curve = round.curves.get("rl")
    return CareSchedule(*map(float, curve[columns].iloc[-1])) if curve is not None and columns[0] in curve else None
