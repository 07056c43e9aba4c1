"""Turn-level error masking: finding erroneous turns from evidence, and choosing what the loss sees."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from numbers import Integral

from agentlab.emulator import Faults
from agentlab.episode import EARLIER, IMPORTED, TRANSIENT, Action, Episode, Turn
from agentlab.errors import InputError, unknown
from agentlab.harness.replays import can_replay, replayed
from agentlab.tasks import Task
from agentlab.tasks.checks import plain
from agentlab.tasks.sub_agents import flattened

MASKINGS = ("masked", "observed", "unmasked", "dropped", "random")
Mask = Callable[[Episode], Collection[int]]  # the turns to leave out of the loss, counted from 0


def observed_errors(episode: Episode) -> set[int]:
    """The turns that the record alone shows to be wrong: they got an error, and the same call never worked later.

    It needs no task, verifier or replay, so it is all that can be known of an imported conversation.
    """
    turns = episode.turns

    def works_later(index: int) -> bool:
        same = (t for t in turns[index + 1 :] if t.parent == turns[index].parent and not t.error)
        return any(turn.reply.actions == turns[index].reply.actions for turn in same)

    return {index for index, turn in enumerate(turns) if turn.error not in (None, TRANSIENT) and not works_later(index)}


def mark_errors(episode: Episode, task: Task) -> Episode:
    """Set `masked` on each erroneous turn, with the evidence. The episode's metadata is never read.

    A turn is erroneous when it got an error, or when a replay shows that it did harm to the phone. A transient fault is
    not the turn's doing. Nor is an obstacle, such as a missing permission, if the very same call later succeeds. Nor is
    a change that the reference solution also makes and takes back, as when the user changes their mind, nor the first
    meeting with an error that it also meets, such as a service that is down.

    What only the replay can tell is added to the metadata: the turns that were `harmful`, and those `foreseen` by the
    reference solution.

    A task with a verifier in place of checks has no measure of harm, so there only errors count.

    On the screen, a move is erroneous when it got an error, or when the same subgoal was then done by other actions.
    """
    if episode.interface != "tools":
        return _mark_moves(episode)
    turns, detours, dead_ends = [], None, None
    failed = observed_errors(episode)
    found: dict[str, list[int]] = {"harmful": [], "foreseen": []}
    for index, (turn, (before, after)) in enumerate(zip(episode.turns, pairwise(_harms(episode, task)), strict=True)):
        reason, made = None, [_gist(action) for action in turn.reply.actions]
        if len(after) > len(before):
            detours = _detours(task) if detours is None else detours
            if made in detours:
                detours.remove(made)
                found["foreseen"].append(index)
            else:
                reason = next((harm for harm in after if harm not in before), after[-1])
                found["harmful"].append(index)
        elif index in failed:
            dead_ends = _dead_ends(task) if dead_ends is None else dead_ends
            if (made, turn.error) in dead_ends:
                dead_ends.remove((made, turn.error))
                found["foreseen"].append(index)
            else:
                reason = str(turn.observations[-1])
        turns.append(replace(turn, masked=reason))
    return replace(episode, turns=tuple(turns), metadata=episode.metadata | found)


def _harms(episode: Episode, task: Task) -> list[list[str]]:
    """Before the first turn and after each.

    A plain check that needs several writes holds only after the last, so the end says which records it is about.
    """
    if task.environment or task.verifier:  # only checks say what a harm is
        return [[]] * (len(episode.turns) + 1)
    stages = [rollout.evidence() for rollout in replayed(task, episode)]
    checked = task.checked(stages[-1])
    return [task.inspect(stage, checked)[2] for stage in stages]


def _detours(task: Task) -> list[list[object]]:
    """The steps of the reference solution that do a harm, which it later undoes."""
    phone, harms = replace(task, faults=Faults()).phone(), 0
    found = []
    for step in flattened(task.solution):
        phone.step(step.action)
        before, harms = harms, len(task.inspect(phone.evidence())[2])
        found += [[_gist(step.action)]] if harms > before else []
    return [] if harms else found


def _dead_ends(task: Task) -> list[tuple[list[object], str | None]]:
    """The calls of the reference solution that get an error and never succeed, each with that error."""
    if not can_replay(task):
        return []
    with closing(replace(task, faults=Faults()).open()) as environment:
        environment.reset()
        names = {tool.name for tool in environment.tools}
        calls = [step.action for step in flattened(task.solution) if step.action.name in names]
        played = [(call, environment.step(call).error) for call in calls]
    return [([_gist(call)], error) for call, error in played if error and (call, None) not in played]


def _gist(action: Action) -> object:
    return action.name, plain(action.arguments)


def _mark_moves(episode: Episode) -> Episode:
    def subgoals(turn: Turn) -> list[Action] | None:
        given = None if turn.parent is None else episode.turns[turn.parent].reply.actions
        return None if given is None else [action for action in given if action.name == "subgoal"]

    def redone(index: int) -> bool:
        turn, later = episode.turns[index], (episode.turns[other] for other in moves if other > index)
        tries = takewhile(lambda other: subgoals(other) == subgoals(turn), later)
        return any(other.reply.actions != turn.reply.actions for other in tries)

    turns, screen = list(episode.turns), episode.screen
    moves = [index for index, turn in enumerate(turns) if turn.observations and not turn.internal]
    for index, turn in enumerate(turns):
        reason = turn.observations[-1].text if turn.error not in (None, TRANSIENT) else None
        if index in moves:
            before, screen = screen, turn.observations[-1].screen
            if turn.parent is not None and redone(index) and (before == screen or _opens(turn)):
                reason = reason or "the subgoal had to be done again"
        turns[index] = replace(turn, masked=reason)
    return replace(episode, turns=tuple(turns))


def _opens(turn: Turn) -> bool:
    return [action.name for action in turn.reply.actions] == ["open"]


def masked_by(rule: Mask, episode: Episode) -> Episode:
    """With the rule's turns masked, and no others. An import keeps its own marks too, and a step its earlier turns."""
    name, chosen = getattr(rule, "__name__", "the masking rule"), rule(episode)
    turns = list(chosen) if isinstance(chosen, Collection | Iterator) else [chosen]
    if any(
        isinstance(turn, bool) or not isinstance(turn, Integral) or not 0 <= int(turn) < len(episode.turns)
        for turn in turns
    ):
        raise InputError(
            f"{name} must give turns from 0 to {len(episode.turns) - 1} for this episode, not {chosen!r:.100}"
        )
    kept = (i for i, t in enumerate(episode.turns) if t.masked and (episode.stop == IMPORTED or t.masked == EARLIER))
    masked = {*turns, *kept}
    marked = (
        replace(t, masked=(t.masked or f"by {name}") if i in masked else None) for i, t in enumerate(episode.turns)
    )
    return replace(episode, turns=tuple(marked))


def _all_masked(episode: Episode) -> bool:
    return bool(episode.turns) and all(turn.masked for turn in episode.turns)


def curate(episodes: Sequence[Episode], masking: str | Mask = "masked", seed: int = 0) -> list[Episode]:
    """The verified successes among marked episodes, with their erroneous turns treated as `masking` says.

    It names a treatment, or is a rule of your own. `observed` is the rule `observed_errors`, in place of the marks. An
    episode in which every turn is masked has nothing to teach, and is left out whatever the masking.
    """
    masking = observed_errors if masking == "observed" else masking
    if callable(masking):
        return curate([masked_by(masking, episode) for episode in episodes if episode.success])
    if masking not in MASKINGS:
        raise unknown("masking", masking, MASKINGS)
    kept = [episode for episode in episodes if episode.success and not _all_masked(episode)]
    if masking == "masked":
        return kept
    if masking == "dropped":
        return [episode for episode in kept if not any(turn.masked for turn in episode.turns)]
    rng = random.Random(seed)
    count = sum(bool(turn.masked) for episode in kept for turn in episode.turns) if masking == "random" else 0
    # One turn of each episode stays out of the draw, so that every episode has something to supervise.
    places = [(i, j) for i, e in enumerate(kept) for j in rng.sample(range(len(e.turns)), len(e.turns) - 1)]
    chosen = dict.fromkeys(rng.sample(places, count), "at random")
    return [
        replace(episode, turns=tuple(replace(turn, masked=chosen.get((i, j))) for j, turn in enumerate(episode.turns)))
        for i, episode in enumerate(kept)
    ]


def interleaved(episodes: Sequence[Episode], seed: int = 0) -> list[Episode]:
    """A shuffle that spreads each template evenly, so that small batches never go long without one."""
    rng = random.Random(seed)
    templates: dict[str, list[Episode]] = {}
    for episode in rng.sample(list(episodes), len(episodes)):
        templates.setdefault(episode.template, []).append(episode)
    placed = [((i + rng.random()) / len(found), e) for found in templates.values() for i, e in enumerate(found)]
    return [episode for _, episode in sorted(placed, key=lambda pair: pair[0])]


@dataclass(frozen=True)
class CurationScore:
    """Marked turns against the mistakes that the demonstrator injected. A share of nothing is None."""

    turns: int
    injected: int
    marked: int
    precision: float | None
    recall: float | None
    found_by_kind: dict[str, tuple[int, int]]  # kind -> (marked, injected)


def score_curation(episodes: Sequence[Episode]) -> CurationScore:
    """A teacher's episodes and imported ones are left out, since nobody knows their mistakes."""
    episodes = [episode for episode in episodes if "mistakes" in episode.metadata]
    by_kind: dict[str, tuple[int, int]] = {}
    for episode in episodes:
        for index, kind in episode.metadata["mistakes"]:
            found, made = by_kind.get(kind, (0, 0))
            by_kind[kind] = (found + bool(episode.turns[index].masked), made + 1)
    hits, injected = (sum(counts[i] for counts in by_kind.values()) for i in (0, 1))
    turns = [turn for episode in episodes for turn in episode.turns]
    marked = sum(bool(turn.masked) for turn in turns)
    shares = (hits / total if total else None for total in (marked, injected))
    return CurationScore(len(turns), injected, marked, next(shares), next(shares), dict(sorted(by_kind.items())))
