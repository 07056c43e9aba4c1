"""Demonstrations that a model plays: a stronger one, or the student itself with several attempts at each task."""

import gc
import random
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentlab.episode import Episode, Policy, Reply
from agentlab.errors import RunError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.planner import load_policy
from agentlab.progress import Progress
from agentlab.tasks import Task

REPLY_TOKENS = 1024  # a teacher writes in a longer format than its student, and may reason first


def teacher_demonstrations(
    teacher: Policy | str,
    tasks: Sequence[Task],
    harness: Harness,
    wordiness: float,
    seed: int,
    cache: str | Path | None,
    attempts: int = 1,
) -> list[Episode]:
    """`harness` is the student's. The teacher has its turns, but not its token budgets.

    Raises `RunError` unless every task was played to its verdict, since what is trained on a part would be kept.
    """
    reply_tokens = max(REPLY_TOKENS, harness.max_reply_tokens)
    roomy = replace(harness, max_reply_tokens=reply_tokens, max_episode_tokens=10**9)
    if isinstance(teacher, str):
        played = _until_passed(load_policy(teacher, cache=cache), tasks, roomy, seed, attempts)
        _free_memory()
    else:
        played = _until_passed(teacher, tasks, roomy, seed, attempts)
    return [_for_student(episode, wordiness, harness.max_reply_tokens) for episode in played]


def _until_passed(teacher: Policy, tasks: Sequence[Task], harness: Harness, seed: int, attempts: int) -> list[Episode]:
    """Rejection sampling: each task's first success, or else its last failure."""
    label = f"Demonstrations by {teacher.name}"
    latest: dict[int, Episode] = {}
    waiting = list(range(len(tasks)))
    for attempt in range(1, attempts + 1):
        # A task's seeds do not depend on which other tasks are left, so a cache of replies serves a longer run too.
        seeds = episode_seeds(seed if attempt == 1 else f"{seed}/attempt {attempt}", len(tasks))
        progress = Progress(label if attempt == 1 else f"{label}, attempt {attempt}", len(waiting))
        played = _play(teacher, [tasks[i] for i in waiting], harness, [seeds[i] for i in waiting], progress)
        latest.update(zip(waiting, played, strict=True))
        waiting = [i for i in waiting if not latest[i].success and latest[i].verdict.judged]
        if not waiting:
            break
    if tasks:
        passed = sum(bool(episode.success) for episode in latest.values())
        tries = "in one attempt" if attempts == 1 else f"within {attempts} attempts"
        print(f"{label}: {passed} of {len(tasks)} tasks passed ({passed / len(tasks):.0%}) {tries}", flush=True)
    return list(latest.values())


def _play(
    teacher: Policy, tasks: Sequence[Task], harness: Harness, seeds: Sequence[int], progress: Progress
) -> list[Episode]:
    def count(episode: Episode) -> None:
        if episode.success is not None:
            progress.advance()

    played = run_episodes(teacher, tasks, harness, seed=seeds, on_episode=count)
    if lost := [episode for episode in played if episode.success is None]:
        raise RunError(
            f"{len(lost)} of {len(played)} demonstrations by {teacher.name} ended in an environment error, so the set "
            f"is incomplete. The first: {lost[0].verdict.reason}\n"
            "Run the same again: replies that are in a cache are not asked for twice"
        )
    return played


def _free_memory() -> None:
    """A model's hooks keep it alive in cycles, and torch keeps the GPU memory that it frees. The student needs both."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _for_student(episode: Episode, wordiness: float, budget: int) -> Episode:
    """A student that copied long reasons would be cut off before its call. A character a token leaves it room."""
    rng = random.Random(episode.seed)

    def shown(reply: Reply) -> Reply:
        if not reply.actions:
            return replace(reply, tokens=None)
        kept = rng.random() < wordiness and len(reply.thought) <= budget
        return replace(reply, thought=reply.thought if kept else "", text=None, tokens=None)

    return replace(episode, turns=tuple(replace(turn, reply=shown(turn.reply)) for turn in episode.turns))
