"""The one replay: a stored episode's replies, run again on a new environment without a model."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from agentlab.episode import Episode, Image, Turn
from agentlab.errors import InputError
from agentlab.harness.harness import Unhurried
from agentlab.harness.rollout import Rollout
from agentlab.harness.threads import by_team
from agentlab.tasks.backends import recorded_phone
from agentlab.tasks.task import Task


def can_replay(task: Task) -> bool:
    """A phone's task always can, in the sandbox."""
    return not task.environment or task.open().replays


def replayed(task: Task, episode: Episode) -> Generator[Rollout, None, None]:
    """One rollout, as it stands before the first turn and after each recorded one. Once it has stopped it stays so.

    It has no budgets, and its user and backends answer as the episode's did.
    """
    if not can_replay(task):
        raise InputError(f"the environment of {task.name} does not declare that it replays")
    turns = len(episode.turns) + 1
    decisions = [seen.approved for turn in episode.turns for seen in turn.observations if seen.approved is not None]
    approve = (lambda _: decisions.pop(0) if decisions else True) if decisions else None
    harness = Unhurried(episode.instructions, turns, 1, 10**9, turns, turns, episode.interface, approve=approve)
    if by_team(episode) and episode.screen is not None:
        from agentlab.harness.teams import RecordedTeam

        harness = replace(harness, team=RecordedTeam(episode))
    environment = task.open() if task.environment else recorded_phone(task, episode)
    harness = replace(harness, shuffle=episode.shuffled, max_history=episode.max_history)
    with closing(Rollout(task, harness, episode.seed, lambda _: environment, recorded=episode)) as rollout:
        yield rollout
        for turn in episode.turns:
            # A broken device may have cut the last turn short, which is then run as far as it got.
            ran = turn.reply.actions[: len(turn.observations)] if episode.success is None else turn.reply.actions
            if not rollout.stop and (ran or not turn.reply.actions):
                rollout.advance(replace(turn.reply, actions=ran))
            yield rollout


def replay(task: Task, episode: Episode) -> Episode:
    """Run a stored episode's replies again and judge them, without a model. Its images stay the recorded ones."""
    if episode.success is None:
        return episode  # the device broke, and one that works cannot say what would have followed
    with closing(replayed(task, episode)) as steps:
        rollout = next(islice(steps, len(episode.turns), None))
        rollout.stop = rollout.stop or episode.stop
        again = rollout.episode(episode.policy)
    turns = tuple(map(with_images, again.turns, episode.turns))
    return replace(again, turns=turns, images=episode.images, capability=episode.capability)


def with_images(turn: Turn, recorded: Turn) -> Turn:
    """A replayed turn with the images of the recorded one, since a replay takes no screenshots."""
    if len(turn.observations) != len(recorded.observations):
        return turn
    pairs = zip(turn.observations, recorded.observations, strict=True)
    return replace(turn, observations=tuple(replace(seen, images=then.images) for seen, then in pairs))


def screenshots(task: Task, episode: Episode) -> list[Image]:
    """The screen before the first turn and after each one, from a replay."""
    pictures: list[Image] = []
    for turn, rollout in zip((None, *episode.turns), replayed(task, episode), strict=True):
        if not turn and rollout.environment.observe() != episode.screen:
            raise InputError(f"{episode.template}: the replay starts on another screen than the episode")
        pictures.append(pictures[-1] if turn and turn.internal else rollout.environment.picture())
    return pictures
