"""The loop: feedback on dev, a release of data, weights and harness, its review, and training under it.

Each step of a round is a cached stage, so a killed loop loses none that it has finished.
"""

import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import pandas as pd
from pydantic import TypeAdapter

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments import pipeline
from agentlab.experiments.admission import admit
from agentlab.experiments.config import Incidental, chosen, names, sft_seed
from agentlab.experiments.fingerprint import digest, fingerprint
from agentlab.experiments.run import RELEASES, Run
from agentlab.experiments.setting import CONTEXTS, demonstrated, train_tasks
from agentlab.files import write_text
from agentlab.harness import Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.progress import Progress
from agentlab.reward import CareSchedule
from agentlab.reward.judges import recount
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Skills, Task
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum
from agentlab.training.flywheel.construction import Blueprint, Gap, construct, gaps_of
from agentlab.training.flywheel.data import Curated, curate_collected, hint, hinted, mix, template_weights, unhinted
from agentlab.training.flywheel.diagnosis import Diagnosis, diagnose
from agentlab.training.flywheel.editor import REMEDIES, Edit, Feedback, Remedies, applied, evolve, paired_rates
from agentlab.training.practices import instructions_of, skills_of, varied
from agentlab.training.preflight import check_trainable
from agentlab.training.releases import Content, Release, Releases

Aim = Callable[[Diagnosis], tuple[Sequence[Gap], Mapping[str, float]]]  # where new tasks go, and templates' weights
AIMS: dict[str, Aim] = {
    "targeted": lambda diagnosis: (gaps_of(diagnosis), template_weights(diagnosis.rates)),
    "uniform": lambda diagnosis: ([], {}),
}
Edits = Literal["every", "first"]
T = TypeVar("T")
DECIDERS = ("diagnoser", "constructor", "curator", "editor", "controller")
# The shares of SFT's episodes. They are our own and untuned.
GROUPS = {"demonstrations": 0.4, "successes": 0.3, "solutions": 0.3}
MAX_BATCHES = 10  # of blueprints, each in place of those that were refused
LATER_RATE = 0.5  # of the cold start's learning rate, for SFT that goes on from it
# A change to any other parameter makes another loop, for which no earlier step or review holds.
SAME_LOOP = ("rounds", "review", "split", "eval_episodes", "held_out_episodes", "novel_episodes", "fresh_tasks")


@dataclass(frozen=True)
class Built:
    admitted: list[Blueprint]
    refused: list[tuple[Blueprint, str]]
    decisions: list[dict[str, Any]]


@dataclass(frozen=True)
class Gathered:
    built: Built
    tasks: list[Task]  # of the admitted blueprints
    rollouts: list[Episode]  # without their hints; those that had one say so in `metadata["hinted"]`
    curated: Curated
    solutions: list[Episode]  # demonstrations of the tasks for which no rollout was kept

    def funnel(self) -> dict[str, int]:
        """How much went into each step, and what became of it."""
        helped = [episode for episode in self.rollouts if episode.metadata.get("hinted")]
        return {
            "tasks admitted": len(self.tasks),
            "tasks refused": len(self.built.refused),
            "rollouts": len(self.rollouts),
            "with a hint": len(helped),
            "successes with a hint": sum(bool(episode.success) for episode in helped),
            **{f"dropped: {reason}": count for reason, count in sorted(self.curated.dropped.items())},
            "quarantined": len(self.curated.quarantine),
            "successes kept": len(self.curated.kept),
            "solutions added": len(self.solutions),
        }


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
    steered: dict[str, Any] | None = None  # the controller's decision before this round's RL
    curves: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)


class Loop:
    """Iterating gives the rounds. Every step is cached, so the same code resumes after a kill or a review.

    `data` turns the flywheel: new tasks, and SFT on them. It is `targeted`, `uniform`, or your function from a
    diagnosis to gaps and template weights. `edit` says in which rounds the editor revises the harness, and `remedies`
    what its rules may try. `rl` ends each round with RL. `instruct` starts from a model that responds to instructions,
    and is by default on where there are edits. `skills` and `memory` take the place of the run's. The releases are in
    `releases/NAME-KEY` of the run's results folder, where `KEY` changes with any parameter that would make another
    loop. After a rejection the round skips SFT, and RL goes on under the release before.
    """

    def __init__(
        self,
        run: Run,
        name: str = "loop",
        *,
        data: str | Aim | None = "targeted",
        edit: Edits | None = "every",
        remedies: Remedies = REMEDIES,
        rl: bool = True,
        instruct: bool | None = None,
        skills: bool | None = None,
        memory: bool | None = None,
    ) -> None:
        for option, value, known in (("data", None if callable(data) else data, AIMS), ("edit", edit, get_args(Edits))):
            if value not in (None, *known):
                raise unknown(option, value, (*known, "None"))
        if run.config.team != "single":
            raise InputError("the loop is for a single agent, and not for a team")
        self.run, self.name, self.edit, self.remedies, self.rl = run, name, edit, remedies, rl
        self.data = AIMS[data] if isinstance(data, str) else data
        self.instruct = bool(edit) if instruct is None else instruct
        given: dict[str, Any] = {"skills": skills, "memory": memory}
        self._base = replace(run.harness, **{name: value for name, value in given.items() if value is not None})
        same = {*SAME_LOOP, *names(Incidental)} - {"profile"}
        # Stored releases are found by this hash, so a parameter that it did not always hold counts only once it is set.
        later = {"attempts", "rl_masking", "renamed_share", "general_share", "max_history", *pipeline.TRL}
        same |= {*later, "collectors", "ahead", "patience", "withheld", "more_sft_rate"} - chosen(run.config).keys()
        aim, own = digest(data) if callable(data) else data, [digest(remedies)] * (remedies != REMEDIES)
        setting = [run.config.model_dump(mode="json", exclude=same), aim, edit, rl, self.instruct, given, *own]
        self.releases = Releases(run.out / RELEASES / f"{name}-{fingerprint(setting)[:8]}")

    def __iter__(self) -> Iterator[Round]:
        """Raises `AwaitingReview` at a release that waits for a person."""
        for role in DECIDERS:  # a wrong name stops the loop before its work
            pipeline.decider(self.run, role)
        harness = self._base
        content = Content(instructions_of(harness), self._skills(harness), group_weights=GROUPS if self.data else {})
        root = self.releases.propose(content, parent=None, round=0, evidence={"summary": ["The starting point."]})
        done = [Round(0, self._start[0], root, self._harness(root.content))]
        yield done[0]
        while len(done) <= self.run.config.rounds:
            done.append(self._round(done))
            yield done[-1]

    def evaluate(self, round: Round, held_out: bool = True) -> list[Episode]:
        """On the run's `split`, which no step of the loop looks at unless it is dev."""
        c, suite = self.run.config, self.run.suite
        parts = [
            suite.tasks(c.split, c.eval_episodes, start=c.first_task),
            suite.tasks(c.split, c.held_out_episodes * held_out, held_out=True, start=c.first_task),
            suite.tasks("novel", c.novel_episodes, start=c.first_task),
        ]
        return [episode for tasks in parts for episode in played(self.run, round.model, round.harness, tasks)]

    def dev(self, round: Round) -> list[Episode]:
        """The episodes that the next round's diagnosis is of."""
        return self._dev(round.model, round.harness)

    @cached_property
    def _start(self) -> tuple[Path, list[Episode]]:
        return instructed(self.run) if self.instruct else (Path(self.run.checkpoint("sft")), [])

    def _skills(self, harness: Harness) -> Skills | None:
        return skills_of(harness, self.run.suite.skills) if harness.skills else None

    def _harness(self, content: Content) -> Harness:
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
            # What awaits review may have been proposed under another review, or edited since.
            waiting = self.releases.latest(now.proposal)
            tried = self._tried(now, waiting.content, seed) if waiting in self.releases.pending else None
            release = self.releases.gate(now.proposal, c.review, tried)
            now = replace(now, release=release, harness=self._harness(release.content))
        if now.release.content.data and now.release.id != last.release.id:
            now = _trained(now, "sft", self._sft(now.model, now.release.content, seed))
        if not self.rl:
            return now
        if c.control_every and "rl" in last.curves:
            now = replace(now, steered=self._steer(now, last, seed))
        return _trained(now, "rl", self._rl(now, seed))

    def _edits_in(self, round: Round) -> bool:
        return self.edit == "every" or (self.edit == "first" and round.number == 1)

    def _dev(self, model: Path, harness: Harness) -> list[Episode]:
        return played(self.run, model, harness, self.run.suite.tasks("dev", self.run.config.dev_episodes))

    def _diagnose(self, round: Round) -> Diagnosis:
        run, episodes = self.run, self.dev(round)

        def make() -> Diagnosis:
            tasks = run.suite.tasks("dev", len(episodes))
            return diagnose(episodes, tasks, pipeline.decider(run, "diagnoser"), seed=run.config.seed)

        return _cached(run, "diagnose", _key(round.model, round.harness), Diagnosis, make)

    def _propose(self, now: Round, earlier: list[str], seed: int) -> Round:
        """The harness is edited first, so that new data is collected under the harness that it will be used with."""
        assert now.diagnosis
        harness, content, edits, gathered = now.harness, now.release.content, [], None
        if self._edits_in(now):
            for edit in (edits := self._edits(now, earlier, seed)):
                harness = applied(Edit(**edit["answer"]), harness, self.run.suite) if edit["kept"] else harness
            content = replace(content, instructions=instructions_of(harness), skills=self._skills(harness))
        if self.data:
            aims, weights = self.data(now.diagnosis)
            known = [episode for group in content.data.values() for episode in group]
            gathered = gather(self.run, now.model, harness, aims, known, seed)
            new = {"successes": gathered.curated.kept, "solutions": gathered.solutions}
            content = replace(
                content,
                data={**content.data, **{name: [*content.data.get(name, ()), *more] for name, more in new.items()}},
                tasks=[*content.tasks, *(each.model_dump(mode="json") for each in gathered.built.admitted)],
                group_weights=dict.fromkeys(GROUPS, 0.0) | dict(content.group_weights),
                template_weights=dict(weights) | self._set_by_hand(now.release),
            )
        now = replace(now, edits=edits, gathered=gathered)
        shown, held = _evidence(now, self.dev(now)), gathered.curated.quarantine if gathered else ()
        shown |= self._tried(now, content, seed)
        proposal = self.releases.propose(content, parent=now.release, round=now.number, evidence=shown, quarantine=held)
        return replace(now, proposal=proposal)

    def _tried(self, now: Round, content: Content, seed: int) -> dict[str, Any]:
        """The evidence that `not_worse` needs. Only training shows what data does."""
        if self.run.config.review != "not_worse":
            return {}
        model = self._sft(now.model, content, seed) if content.data else now.model
        before, after = paired_rates(self.dev(now), self._dev(model, self._harness(content)))
        return {} if before is None else {"dev": {"before": before, "after": after}}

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
        options: dict[str, Any] = {"tries": run.config.edits, "earlier": earlier, "seed": seed}
        options["remedies"] = self.remedies

        def make() -> list[dict[str, Any]]:
            policy = pipeline.decider(run, "editor")
            return evolve(now.harness, run.suite, feedback, lambda h: self._dev(now.model, h), policy, **options)[1]

        key = {"feedback": fingerprint(vars(feedback)), "options": digest(options)}
        return _cached(run, "edit", _key(now.model, now.harness) | key, list[dict[str, Any]], make)

    def _sft(self, model: Path, content: Content, seed: int) -> Path:
        """Its key is the data and not the release, so that what was tried before a review is not trained again."""
        run, c = self.run, self.run.config

        def make(folder: Path) -> None:
            groups = {**dict(sorted(content.data.items())), "demonstrations": [*run.curated, *self._start[1]]}
            weights = dict.fromkeys(groups, 0.0) | dict(content.group_weights)
            count = c.round_sft_steps * c.sft_batch * c.sft_accumulation
            episodes = mix(groups, weights, count, template_weights=content.template_weights, seed=seed)
            policy, how = pipeline.load_model(c, model), (c.round_sft_steps, seed, LATER_RATE)
            pipeline.fit(folder, pipeline.sft_trainer(run, policy, folder / "trainer", episodes, *how))

        data = {name: list(map(_taught, group)) for name, group in content.data.items()}
        mixed = fingerprint([data, dict(content.group_weights), dict(content.template_weights)])
        key = {"model": model.name, "data": mixed, "instructed": self._start[0].name, "round": seed}
        return _stage(run, "round_sft", key, make)

    def _steer(self, now: Round, last: Round, seed: int) -> dict[str, Any]:
        """The controller takes up where the last round left it, and judges the model that this round's RL will get."""
        run, curve = self.run, last.curves["rl"]

        def make() -> dict[str, Any]:
            controller = Controller(
                run.config.control_every, pipeline.decider(run, "controller"), lambda: self.dev(now)
            )
            controller.begin(run.schedule)
            for decision in (made := controller_decisions(last)):
                controller.adopt(decision)
            for row in curve[curve["step"] > (made[-1]["step"] if made else 0)].to_dict("records"):
                controller.observe(row)
            return controller.propose(0, seed)

        return _cached(run, "steer", _key(now.model, now.harness) | {"last": last.model.name}, dict[str, Any], make)

    def _rl(self, now: Round, seed: int) -> Path:
        run, c, content = self.run, self.run.config, now.release.content
        weights, rates = dict(content.template_weights), now.diagnosis.rates if now.diagnosis and c.curriculum else None
        built = [Blueprint(**each).build(run.suite) for each in content.tasks]
        tasks = built + pipeline.rl_tasks(c, run.suite, f"round {now.number}", chosen=bool(weights))
        tasks = random.Random(seed).sample(tasks, len(tasks)) if built else tasks  # a round may not reach them all
        check_trainable(tasks, f"release {now.release.id}")
        schedule = CareSchedule(**now.steered["answer"]) if now.steered else run.schedule

        def make(folder: Path) -> None:
            policy = pipeline.load_model(c, now.model, temperature=1.0)
            curriculum = Curriculum(weights, rates=rates, adaptive=c.curriculum) if c.curriculum or weights else None
            changes = {"harness": now.harness, "curriculum": curriculum}
            steered = {"schedule": schedule} if c.estimator == "care" else {}
            pipeline.fit(
                folder, pipeline.rl_trainer(run, policy, folder / "trainer", tasks, seed, **changes, **steered)
            )

        key = _key(now.model, now.harness) | {"tasks": _tasks_key(tasks), "round": seed}
        return _stage(run, "round_rl", key | {"weights": weights, "rates": rates, **vars(schedule)}, make)


def _trained(now: Round, name: str, folder: Path) -> Round:
    return replace(now, model=folder.absolute(), curves={**now.curves, name: pd.read_csv(folder / "curve.csv")})


def controller_decisions(round: Round) -> list[dict[str, Any]]:
    """Before the round's RL, and during it."""
    file = round.model / pipeline.DECISIONS
    during = json.loads(file.read_bytes()) if "rl" in round.curves and file.is_file() else []
    return [round.steered, *during] if round.steered else during


def _evidence(round: Round, dev: Sequence[Episode]) -> dict[str, Any]:
    """For a reviewer. `dev` are the episodes that were diagnosed."""
    assert round.diagnosis
    diagnosis, edits, gathered = round.diagnosis, round.edits, round.gathered
    causes = ", ".join(f"{cause} {count}" for cause, count in diagnosis.causes()) or "none"
    summary = [f"On dev, {diagnosis.successes} of {diagnosis.episodes} episodes succeed. Failures: {causes}."]
    summary += [_edit_line(edit) for edit in edits if edit["before"] is not None]
    if gathered:
        summary.append(f"New data: {', '.join(f'{name} {count}' for name, count in gathered.funnel().items())}.")
    kept, record = [edit for edit in edits if edit["kept"]], diagnosis.record()
    return {
        "summary": summary,
        **({"dev": {"before": kept[0]["before"], "after": kept[-1]["after"]}} if kept else {}),
        "diagnosis": {name: record[name] for name in ("causes", "sides", "rates")},
        "decisions": decisions(diagnosis, edits, gathered),
        "examples": [
            {"title": f"{each.cause}: {each.evidence}", "text": recount(dev[each.index])}
            for each in diagnosis.examples()
        ],
    }


def decisions(
    diagnosis: Diagnosis | None, edits: Sequence[dict[str, Any]], gathered: Gathered | None
) -> list[dict[str, Any]]:
    """The records of all that a round's roles decided, apart from its controller."""
    data = [*gathered.built.decisions, *gathered.curated.decisions] if gathered else []
    return [*(diagnosis.decisions if diagnosis else ()), *edits, *data]


def _edit_line(edit: dict[str, Any]) -> str:
    return (
        f"Edit by {edit['by']} ({edit['answer']['reason'] or 'no reason given'}): dev {edit['before']:.1%} to "
        f"{edit['after']:.1%}, {'kept' if edit['kept'] else 'not kept'}."
    )


def gather(
    run: Run, model: Path, harness: Harness, aims: Sequence[Gap], known: Sequence[Episode], seed: int
) -> Gathered:
    """Without `aims` the tasks are spread evenly. The number of tasks and of rollouts is the same either way."""
    aims = aims or [Gap(name, "", 1) for name, template in run.suite.templates.items() if not template.held_out]
    key: dict[str, Any] = {"harness": _harness_key(harness), "round_seed": seed}
    wanted = {"gaps": fingerprint([asdict(gap) for gap in aims])}
    built = _cached(run, "construct", key | wanted, Built, lambda: _build(run, harness, aims, seed))
    tasks = [blueprint.build(run.suite) for blueprint in built.admitted]
    key |= {"tasks": _tasks_key(tasks)}
    solutions = _cached_episodes(run, "solve", key, lambda: _solve(run, harness, tasks, seed))
    rollouts, asked = _collect(run, model, harness, tasks, solutions, seed)

    def curate() -> Curated:
        return curate_collected(rollouts, asked, pipeline.decider(run, "curator"), known=known, seed=seed)

    key |= {"model": model.name, "known": fingerprint(list(map(_name, known)))}
    curated = _cached(run, "curate", key, Curated, curate)
    solved = set(map(_name, [*curated.kept, *known]))
    return Gathered(built, tasks, rollouts, curated, training.curate([e for e in solutions if _name(e) not in solved]))


def _name(episode: Episode) -> tuple[str, int, str]:
    return episode.template, episode.task_seed, episode.goal


def _taught(episode: Episode) -> tuple[object, ...]:
    turns = [(t.reply.thought, t.masked, *map(str, (*t.reply.actions, *t.observations))) for t in episode.turns]
    return *_name(episode), episode.instructions, episode.supplied.guidance, episode.supplied.recalled, turns


def _build(run: Run, harness: Harness, aims: Sequence[Gap], seed: int) -> Built:
    c, policy = run.config, pipeline.decider(run, "constructor")
    built, seen = Built([], [], []), set[Blueprint]()
    for batch in range(MAX_BATCHES):
        if not (lacking := c.new_tasks - len(built.admitted)):
            break
        blueprints, decisions = construct(
            run.suite, aims, lacking, policy, seed=seed + batch, screens=c.interface == "gui"
        )
        found = admit([each for each in blueprints if each not in seen], run.suite, harness)
        seen.update(blueprints)
        built.admitted.extend(blueprint for blueprint, _ in found.admitted)
        built.refused.extend(found.refused)
        built.decisions.extend(decisions)
    return built


def _solve(run: Run, harness: Harness, tasks: list[Task], seed: int) -> list[Episode]:
    manner: dict[str, Any] = {
        name: getattr(run.config, name) for name in ("wordiness", "mistake_rate", "teacher", "attempts")
    }
    shown = training.demonstrations(tasks, harness, seed=seed, cache=run.responses, **manner)
    return [training.mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]


def _collect(
    run: Run, model: Path, harness: Harness, tasks: list[Task], solutions: list[Episode], seed: int
) -> tuple[list[Episode], list[Task]]:
    """Half of a task's rollouts come first. If they all fail, the rest get a hint from its solution."""
    later = run.config.new_rollouts // 2
    first = run.config.new_rollouts - later
    plain = played(run, model, harness, tasks * first, seed)
    hard = [not any(episode.success for episode in plain[at :: len(tasks)]) for at in range(len(tasks))]
    guided = [
        hinted(task, hint(solution)) if failed and solution.success else task
        for task, solution, failed in zip(tasks, solutions, hard, strict=True)
    ]
    again = zip(played(run, model, harness, guided * later, seed + 1), tasks * later, strict=True)
    return [*plain, *(unhinted(episode, task) for episode, task in again)], tasks * (first + later)


def instructed(run: Run) -> tuple[Path, list[Episode]]:
    """The cold start after `instruction_steps` of SFT under varied instructions, and what it was trained on.

    Editing instructions cannot help a model that ignores them. This teaches the practices' six sentences, and not
    instructions in general.
    """
    c = run.config
    if not c.instruction_steps or c.interface != "tools":
        return Path(run.checkpoint("sft")), []
    shown = _cached_episodes(run, "varied", {}, lambda: training.curate(_demonstrations(run)))
    if not shown:
        raise InputError("no demonstration under varied instructions succeeded; check the budgets, or raise them")

    def make(folder: Path) -> None:
        policy, steps = run.policy("sft"), c.instruction_steps
        pipeline.fit(folder, pipeline.sft_trainer(run, policy, folder / "trainer", shown, steps, rate_share=LATER_RATE))

    return _stage(run, "instructed", {}, make).absolute(), shown


def _demonstrations(run: Run) -> list[Episode]:
    """Each under instructions and skills of its own, which the reference solution is played to follow."""
    c, suite = run.config, run.suite
    rng = random.Random(f"varied/{sft_seed(c)}")
    contexts = [replace(run.harness, **context) for context in CONTEXTS.values()]
    count = c.instruction_steps * c.sft_batch * c.sft_accumulation
    shown = []
    for task in train_tasks(demonstrated(c, suite), "varied", count, sft_seed(c)):
        told = varied(rng.choice(contexts), suite.skills, rng)
        manner: dict[str, Any] = {"wordiness": c.wordiness, "mistake_rate": c.mistake_rate, "withheld": c.withheld}
        [episode] = training.demonstrations([task], told, seed=rng.getrandbits(31), **manner)
        shown.append(training.mark_errors(episode, task))
    return shown


def _stage(run: Run, name: str, key: Mapping[str, Any], make: Callable[[Path], None]) -> Path:
    """`key` holds what has come of earlier steps. The parameters are in the key already."""
    return run.stage(name, {"cold_start": Path(run.checkpoint("sft")).name, **key}, make, SAME_LOOP)


def _cached(run: Run, name: str, key: Mapping[str, Any], kind: type[T], make: Callable[[], T]) -> T:
    """What `make` returns, by way of JSON. The first try and a resumed one both read it back, so they agree."""
    adapter = TypeAdapter(kind)

    def write(folder: Path) -> None:
        write_text(folder / "value.json", adapter.dump_json(make()).decode())

    return adapter.validate_json((_stage(run, name, key, write) / "value.json").read_bytes())


def _cached_episodes(run: Run, name: str, key: Mapping[str, Any], make: Callable[[], list[Episode]]) -> list[Episode]:
    folder = _stage(run, name, key, lambda folder: write_episodes(folder / "episodes.jsonl", make()))
    return read_episodes(folder / "episodes.jsonl")


def played(run: Run, model: Path, harness: Harness, tasks: list[Task], seed: int | None = None) -> list[Episode]:
    """Models and harnesses that play the same tasks also get the same sampling seeds."""
    c = run.config
    seed = c.seed if seed is None else seed
    temperature = 1.0 if tasks and tasks[0].split == "train" else c.temperature

    def play() -> list[Episode]:
        policy = pipeline.load_model(c, model, name=model.name.rpartition("-")[0], temperature=temperature)
        progress = Progress(f"Playing {tasks[0].split} tasks", len(tasks), batch=c.batch_episodes)
        return run_episodes(
            policy, tasks, harness, seed=seed, batch=c.batch_episodes, on_episode=lambda _: progress.advance()
        )

    key = _key(model, harness) | {"tasks": _tasks_key(tasks), "seed": seed}
    return _cached_episodes(run, "play", key, play) if tasks else []


def _key(model: Path, harness: Harness) -> dict[str, Any]:
    return {"model": model.name, "harness": _harness_key(harness)}


def _harness_key(harness: Harness) -> str:
    """Of what a release or an arm can change."""
    skills = [str(skill) for skill in harness.skills] if isinstance(harness.skills, Skills) else harness.skills
    return fingerprint([instructions_of(harness), skills, harness.memory])


def _tasks_key(tasks: list[Task]) -> str:
    return fingerprint([(task.template, task.seed, task.goal) for task in tasks])
