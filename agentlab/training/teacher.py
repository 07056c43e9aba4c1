"""Demonstrations that a stronger model plays, usually behind an endpoint."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentlab.episode import Episode, Policy, Reply
from agentlab.errors import RunError
from agentlab.harness import Harness, run_episodes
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
) -> list[Episode]:
    """`harness` is the student's. The teacher has its turns, but not its token budgets.

    Raises `RunError` unless every task was played to its verdict, since what is trained on a part would be kept.
    """
    if isinstance(teacher, str):
        teacher = load_policy(teacher, cache=cache)
    reply_tokens = max(REPLY_TOKENS, harness.max_reply_tokens)
    roomy = replace(harness, max_reply_tokens=reply_tokens, max_episode_tokens=10**9)
    progress = Progress(f"Demonstrations by {teacher.name}", len(tasks))

    def count(episode: Episode) -> None:
        if episode.success is not None:
            progress.advance()

    played = run_episodes(teacher, tasks, roomy, seed=seed, on_episode=count)
    if lost := [episode for episode in played if episode.success is None]:
        raise RunError(
            f"{len(lost)} of {len(played)} demonstrations by {teacher.name} ended in an environment error, so the set "
            f"is incomplete. The first: {lost[0].verdict.reason}\n"
            "Run the same again: replies that are in a cache are not asked for twice"
        )
    return [_for_student(episode, wordiness, harness.max_reply_tokens) for episode in played]


def _for_student(episode: Episode, wordiness: float, budget: int) -> Episode:
    """A student that copied long reasons would be cut off before its call. A character a token leaves it room."""
    rng = random.Random(episode.seed)

    def shown(reply: Reply) -> Reply:
        if not reply.actions:
            return replace(reply, tokens=None)
        kept = rng.random() < wordiness and len(reply.thought) <= budget
        return replace(reply, thought=reply.thought if kept else "", text=None, tokens=None)

    return replace(episode, turns=tuple(replace(turn, reply=shown(turn.reply)) for turn in episode.turns))
