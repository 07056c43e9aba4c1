"""The data side of a round: construct tasks for the gaps, collect rollouts, and curate them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agentlab import training
from agentlab.episode import Episode
from agentlab.experiments import fits
from agentlab.experiments.admission import admit
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.rounds.steps import harness_key, kept, kept_episodes, played, tasks_key
from agentlab.experiments.run import Run
from agentlab.harness import Harness
from agentlab.tasks import Task
from agentlab.training.curriculum import standing
from agentlab.training.flywheel.blueprints import Blueprint
from agentlab.training.flywheel.construction import Gap, construct
from agentlab.training.flywheel.diagnosis import Diagnosis
from agentlab.training.flywheel.hints import hint, hinted, unhinted
from agentlab.training.flywheel.pool import Curated, curate_collected

MAX_BATCHES = 10  # of blueprints, each in place of those that were refused
# A mastered template is kept, but seldom. An unsolved one also gets new tasks.
WEIGHTS = {"mastered": 0.25, "unsolved": 1.0, "unseen": 1.0, "unstable": 2.0}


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


def gaps(diagnosis: Diagnosis) -> list[Gap]:
    """The model's own failures. New tasks would not mend a harness or a phone."""
    found = defaultdict(list)
    for finding in diagnosis.findings:
        if finding.side == "model":
            found[finding.template, finding.cause].append(finding)
    return [
        Gap(
            template,
            cause,
            len(own),
            tuple(name for name, _ in Counter(t for f in own for t in f.tools).most_common(3)),
        )
        for (template, cause), own in found.items()
    ]


def template_weights(diagnosis: Diagnosis) -> dict[str, float]:
    return {template: WEIGHTS[standing(rate)] for template, rate in diagnosis.rates.items()}


def gather(
    run: Run, model: Path, harness: Harness, aims: Sequence[Gap], known: Sequence[Episode], seed: int
) -> Gathered:
    """Without `aims` the tasks are spread evenly. The number of tasks and of rollouts is the same either way."""
    aims = aims or [Gap(name, "", 1) for name, template in run.suite.templates.items() if not template.held_out]
    key: dict[str, Any] = {"harness": harness_key(harness), "round_seed": seed}
    wanted = {"gaps": fingerprint([asdict(gap) for gap in aims])}
    built = kept(run, "construct", key | wanted, Built, lambda: _build(run, harness, aims, seed))
    tasks = [blueprint.build(run.suite) for blueprint in built.admitted]
    key |= {"tasks": tasks_key(tasks)}
    solutions = kept_episodes(run, "solve", key, lambda: _solve(run, harness, tasks, seed))
    rollouts, asked = _collect(run, model, harness, tasks, solutions, seed)

    def curate() -> Curated:
        return curate_collected(rollouts, asked, fits.decider(run, "curator"), known=known, seed=seed)

    key |= {"model": model.name, "known": fingerprint(list(map(_name, known)))}
    curated = kept(run, "curate", key, Curated, curate)
    solved = set(map(_name, [*curated.kept, *known]))
    return Gathered(built, tasks, rollouts, curated, training.curate([e for e in solutions if _name(e) not in solved]))


def _name(episode: Episode) -> tuple[str, int, str]:
    return episode.template, episode.task_seed, episode.goal


def _build(run: Run, harness: Harness, aims: Sequence[Gap], seed: int) -> Built:
    c, policy = run.config, fits.decider(run, "constructor")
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
