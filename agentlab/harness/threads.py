"""The conversations of a stored episode, built again from its record, for training and for export."""

from collections.abc import Iterator
from typing import NamedTuple

from agentlab.episode import AGENT, Context, Episode, Message, RecordedScreen, ToolSpec, Turn
from agentlab.errors import InputError
from agentlab.harness.harness import conversation, illustrated, views


class Thread(NamedTuple):
    """The conversation of a single agent, or of a sub-agent about one goal."""

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    turns: tuple[Turn, ...]


def thread(episode: Episode, parent: int | None = None, until: int | None = None) -> Thread:
    """That of the planner, or of the sub-agent that the turn `parent` delegated to.

    It is whole, or else as the turn `until` was shown it.
    """
    history = None if until is None else episode.max_history
    turns = tuple(turn for turn in episode.turns[:until] if turn.parent == parent)
    if parent is None:
        messages = conversation(episode.instructions, episode.goal, turns, episode.screen, episode.supplied, history)
        return Thread(messages, episode.tools, turns)
    if not 0 <= parent < len(episode.turns) or (handoff := episode.turns[parent].handoff) is None:
        raise InputError(f"{episode.template}: a turn names turn {parent + 1} as its parent, which delegated nothing")
    messages = conversation(handoff.instructions, handoff.goal, turns, handoff.screen, max_history=history)
    return Thread(messages, handoff.tools, turns)


def threads(episode: Episode) -> list[Thread]:
    """Every conversation, the planner's first. A team has none, as each of its turns has a context of its own."""
    if by_team(episode):
        return []
    return [thread(episode, parent) for parent in dict.fromkeys([None, *(turn.parent for turn in episode.turns)])]


def by_team(episode: Episode) -> bool:
    return any(turn.role != AGENT for turn in episode.turns) and not any(turn.handoff for turn in episode.turns)


def prompts(episode: Episode) -> Iterator[tuple[tuple[Message, ...], tuple[ToolSpec, ...]]]:
    """The messages and tools of each turn, from the record alone and without screenshots."""
    if by_team(episode):
        from agentlab.harness.teams import briefings

        return briefings(episode)
    return (thread(episode, turn.parent, index)[:2] for index, turn in enumerate(episode.turns))


def contexts(episode: Episode) -> Iterator[Context]:
    """The context of each turn, with the images that the record holds. A sub-agent's first screenshot is not there."""
    team = by_team(episode)
    for index, (turn, (messages, tools)) in enumerate(zip(episode.turns, prompts(episode), strict=True)):
        handoff = None if team or turn.parent is None else episode.turns[turn.parent].handoff
        before = [each for each in episode.turns[:index] if team or each.parent == turn.parent]
        shown = views(() if handoff else episode.images, before, episode.past_screenshots)
        screen = None
        if (text := (handoff or episode).screen) is not None and shown[-1]:
            texts = [text, *(seen.screen for each in before for seen in each.observations if seen.screen is not None)]
            screen = RecordedScreen(texts[-1], (shown[-1][-1].width, shown[-1][-1].height))
        yield Context(None, illustrated(messages, shown), tools, max_tokens=0, screen=screen, role=turn.role)
