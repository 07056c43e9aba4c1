"""What may be trained on: curation of collected episodes, and their mix by weight."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness import replay
from agentlab.reward.questions import recount
from agentlab.tasks import Task
from agentlab.training.curation import mark_errors
from agentlab.training.deciding import Answer, Case, decide
from agentlab.training.flywheel.blueprints import family
from agentlab.training.guards import check_trainable, checked_weight, for_evaluation

INSTRUCTIONS = (
    "You review an episode of an agent that operates a phone. A verifier passed it. Keep it as a training example only "
    "if the agent did what the goal asks on purpose, and not by luck or by flailing."
)


class Review(Answer):
    keep: bool
    reason: Annotated[str, Field(max_length=200)] = ""


@dataclass(frozen=True)
class Curated:
    kept: list[Episode]  # with their erroneous turns masked, and without the sampler's tokens
    quarantine: list[tuple[Episode, str]]
    dropped: dict[str, int]  # by the reason
    decisions: list[dict[str, Any]]


def curate_collected(
    episodes: Sequence[Episode],
    tasks: Sequence[Task],
    policy: Policy | None = None,
    *,
    known: Iterable[Episode] = (),
    seed: int = 0,
) -> Curated:
    """The verified successes, once each, that are not doubtful. `known` is the data that there is already.

    What is wrong with a record as such is never put to the `policy`, which decides only whether a sound one is good.
    """
    if len(episodes) != len(tasks):
        raise InputError(f"there are {len(episodes)} episodes for {len(tasks)} tasks")
    seen, dropped = set(map(_identity, known)), Counter[str]()
    sound: list[Episode] = []
    quarantine = []
    for episode, task in zip(episodes, tasks, strict=True):
        if for_evaluation(episode) or for_evaluation(task):
            dropped["kept for evaluation"] += 1
        elif not episode.success:
            dropped["environment error" if episode.success is None else "failure"] += 1
        elif _identity(episode) in seen:
            dropped["duplicate"] += 1
        elif problem := _unsound(episode, task):
            quarantine.append((episode, problem))
        else:
            seen.add(_identity(episode))
            sound.append(_as_data(mark_errors(episode, task)))
    cases = [Case(recount(episode), partial(_review, episode)) for episode in sound]
    decisions = decide("curation", policy, INSTRUCTIONS, Review, cases, seed=seed)
    reviewed = list(zip(sound, decisions, strict=True))
    quarantine += [(e, f"{d.answer.reason or 'doubtful'} ({d.by})") for e, d in reviewed if not d.answer.keep]
    kept = [episode for episode, decision in reviewed if decision.answer.keep]
    return Curated(kept, quarantine, dict(dropped), [decision.record() for decision in decisions])


def _identity(episode: Episode) -> str:
    """Episodes that differ only in their reasons teach the same calls."""
    calls = [(a.name, sorted(a.arguments.items())) for turn in episode.turns for a in turn.reply.actions]
    return repr((episode.template, episode.task_seed, episode.goal, calls))


def _unsound(episode: Episode, task: Task) -> str:
    if episode.goal != task.goal:
        return "its goal is not the task's, so it may hold a hint"
    again = replay(task, episode)
    if not again.success:
        return f"it fails when it is replayed: {again.verdict.reason}"
    told = [[str(seen) for turn in each.turns for seen in turn.observations] for each in (episode, again)]
    return "its results differ when it is replayed" if told[0] != told[1] else ""


def _as_data(episode: Episode) -> Episode:
    turns = (replace(turn, reply=replace(turn.reply, tokens=None)) for turn in episode.turns)
    return replace(episode, turns=tuple(turns))


def _review(episode: Episode) -> Review:
    masked = sum(bool(turn.masked) for turn in episode.turns)
    if 2 * masked >= len(episode.turns):
        return Review(keep=False, reason=f"{masked} of its {len(episode.turns)} turns are errors")
    return Review(keep=True)


def mix(
    groups: Mapping[str, Sequence[Episode]],
    weights: Mapping[str, float],
    count: int,
    *,
    template_weights: Mapping[str, float] | None = None,
    seed: int = 0,
) -> list[Episode]:
    """`count` episodes, of which each group gives a share by its weight and not by its size.

    Within a group an episode counts as its template's weight, or as 1. An empty group's share goes to the others.
    """
    for name in groups.keys() - weights.keys():
        raise unknown("data group, which has no weight,", name, weights)
    for name, weight in (*weights.items(), *(template_weights or {}).items()):
        checked_weight(weight, repr(name))
    for name, group in groups.items():
        check_trainable(group, f"data group {name!r}")
    rng = random.Random(f"mix/{seed}")
    shares: list[tuple[Episode, float]] = []
    for name, group in groups.items():
        own = [(episode, (template_weights or {}).get(family(episode.template), 1.0)) for episode in group]
        total = sum(weight for _, weight in own)
        shares += [(e, weights[name] * w / total) for e, w in rng.sample(own, len(own)) if w and weights[name]]
    if not shares:
        raise InputError("no data group has both episodes and a weight above 0")
    # Systematic sampling: every group and every episode is drawn as often as its share says, to within one.
    scale, reached = count / sum(share for _, share in shares), rng.random()
    drawn: list[Episode] = []
    for episode, share in shares:
        reached += scale * share
        drawn += [episode] * (min(int(reached), count) - len(drawn))
    return rng.sample(drawn, len(drawn))
