"""From a model's own rollouts to its training data: hints for hard tasks, curation, and the mix by weight."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

from pydantic import ConfigDict, Field, with_config

from agentlab.episode import Action, Episode, Policy, Reply, Supplied
from agentlab.errors import InputError, unknown
from agentlab.harness import replay
from agentlab.harness.deciding import Answer, Case, decide
from agentlab.harness.memory import recall
from agentlab.harness.threads import by_team
from agentlab.reward.judges import recount
from agentlab.tasks import Task
from agentlab.tasks.memories import TABLE
from agentlab.tasks.skills import skill_key
from agentlab.training.curriculum import family, standing
from agentlab.training.masking import mark_errors
from agentlab.training.preflight import check_trainable, checked_weight, for_evaluation

LABEL = "Hint: "
# A mastered template is kept, but seldom. An unsolved one also gets new tasks.
TEMPLATE_WEIGHTS = {"mastered": 0.25, "unsolved": 1.0, "unseen": 1.0, "unstable": 2.0}
INSTRUCTIONS = (
    "You review an episode of an agent that operates a phone. A verifier passed it. Keep it as a training example only "
    "if the agent did what the goal asks on purpose, and not by luck or by flailing."
)


def hint(success: Episode) -> str:
    """The tools of its good, unmasked calls, in order. Without their arguments it gives no answer away."""
    if not success.success:
        raise InputError(f"{success.template or success.goal}: a hint comes from a success, and this episode is none")
    team = by_team(success)
    return ", ".join(
        action.name
        for turn in success.turns
        if not turn.masked and (team or turn.parent is None)
        for action, seen in zip(turn.reply.actions, turn.told, strict=False)
        if not seen.error and not seen.internal
    )


def hinted(task: Task, hint: str) -> Task:
    line = " ".join(hint.split())
    return replace(task, goal=f"{task.goal}\n{LABEL}{line}") if line else task


def unhinted(episode: Episode, task: Task) -> Episode:
    """The episode as if it had been played on `task`, the plain one. It is for SFT, and no on-policy sample.

    It loses its stored tokens, any copy of the hint in an argument, and any thought that speaks of a hint or quotes two
    of its tools in a row. A paraphrase is not detected. What the harness recalled is searched for again.
    It is judged again. A success can become a failure, as when only the hint's words recalled a record that it needed.
    """
    given = episode.goal.removeprefix(f"{task.goal}\n{LABEL}")
    same = (episode.template, episode.task_seed) == (task.template, task.seed)
    if same and episode.goal == task.goal:
        return episode
    if not same or given == episode.goal:
        raise InputError(f"{episode.template}, seed {episode.task_seed}: it was not played on this task with a hint")
    turns = tuple(replace(turn, reply=_plain_reply(turn.reply, given)) for turn in episode.turns)
    plain = replace(episode, goal=task.goal, turns=turns, supplied=_plain_supplied(episode.supplied, task))
    again = replay(task, plain)
    turns = tuple(replace(new, masked=old.masked) for new, old in zip(again.turns, turns, strict=False))
    return replace(again, turns=turns, metadata={**episode.metadata, "hinted": True})


def _plain_reply(reply: Reply, given: str) -> Reply:
    """A reply without `text` is written again from its parts."""
    actions = tuple(Action(action.name, _without(action.arguments, given)) for action in reply.actions)
    plain = replace(reply, actions=actions, tokens=None, reasoning="")
    thought = "" if _tells(reply.thought, given) else reply.thought
    if actions == reply.actions and thought == reply.thought and not _tells(reply.text or "", given):
        return plain
    return replace(plain, thought=thought, text=None, problem="" if _tells(reply.problem, given) else reply.problem)


def _tells(text: str, given: str) -> bool:
    """Whether it speaks of a hint, or quotes as much of this one as two of its tools in a row."""
    quotes = [rf"\b{re.escape(a)}\W+(?:(?:and|then)\W+)*{re.escape(b)}\b" for a, b in pairwise(given.split(", "))]
    return bool(re.search("|".join([r"\bhint", *quotes]), text, re.IGNORECASE))


def _without(value: Any, given: str) -> Any:
    """An agent may pass its whole request on, as to a sub-agent. Other words in arguments are the task's own."""
    if isinstance(value, dict):
        return {name: _without(item, given) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, given) for item in value]
    if not isinstance(value, str):
        return value
    label = f"(?:{LABEL}){'?' * (', ' in given)}"  # one tool's name alone is no quotation
    return re.sub(rf"\s*{label}{re.escape(given)}", "", value, flags=re.IGNORECASE)


def _plain_supplied(supplied: Supplied, task: Task) -> Supplied:
    """The harness searched memory with the hinted goal. Where that found nothing, the plain goal's words find none."""
    if not supplied.recalled:
        return supplied
    if supplied.user_memory:
        raise InputError(f"{task.template}: the hint took part in a search of a user's memory, which cannot be redone")
    found = recall.shown(recall.search_table(task.state.get(TABLE, {}), task.goal))
    skills = tuple(key for key in supplied.gives if key.startswith(skill_key("")))
    return replace(supplied, recalled=found.text if found.gives else "", gives=(*skills, *found.gives))


class Review(Answer):
    keep: bool
    reason: Annotated[str, Field(max_length=200)] = ""


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))  # a loop caches it as JSON, with its images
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

    A success that still has a hint, or that differs when it is replayed, goes to quarantine. That is never put to the
    `policy`, which decides only whether a sound one is good. The rules doubt one in which half the turns are errors.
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


def template_weights(rates: Mapping[str, float]) -> dict[str, float]:
    """By each template's success on dev: 0.25 from 90%, 1 up to 10%, and 2 between. The numbers are untuned."""
    return {template: TEMPLATE_WEIGHTS[standing(rate)] for template, rate in rates.items()}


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
