"""Missed and needless proposals. The labels stay here: the assistant gets a phone and one notification at a time."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agentlab.emulator.values import mentions
from agentlab.episode import INVALID, Episode, Policy
from agentlab.harness.proactive.assistant import Assistant
from agentlab.harness.proactive.clock import WEEK
from agentlab.harness.proactive.records import Notification, Proposal
from agentlab.harness.proactive.streams import QUIET, VERSION, Need, Story, Stream

COUNTS = ("notifications", "decisions", "refused", "failed", "invalid_calls", "blocked_writes", "planted", "tokens")


@dataclass
class Score:
    """A row for each need, with `missed`, and one for each raised proposal, with `needless`.

    The rows have the columns that `agentlab.experiments.estimate` takes, with a stream as the task. In a story on which
    the decider's service failed they are environment errors.
    """

    decider: str
    needs: list[dict[str, Any]] = field(default_factory=list)
    proposals: list[dict[str, Any]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(COUNTS, 0)))


def score(decider: Policy, streams: Iterable[Stream], **options: Any) -> Score:
    """Play each stream to an `Assistant` with these options. The user acts as the stream says, and answers nothing."""
    result, watch = Score(decider.name), options.pop("on_episode", None)
    for stream in streams:
        episodes: list[Episode] = []
        assistant = Assistant(stream.phone(), decider, path=None, quiet=QUIET, on_episode=episodes.append, **options)
        events: dict[int, set[int]] = {id(story): set() for story in stream.stories}
        for time, what, story in stream.timeline():
            if isinstance(what, Notification):
                events[id(story)].add(assistant.notify(what, time).id)
            else:
                assistant.advance(time)
                seen = assistant.phone.step(what)
                assert not seen.error, seen
        assistant.advance(WEEK)
        failed = {episode.task_seed for episode in episodes if episode.success is None}
        for story in stream.stories:
            own = events[id(story)]
            _judge(result, stream, story, [p for p in assistant.proposals if p.event in own], bool(own & failed))
            result.counts["notifications"] += len(own)
        writes = {name for name, tool in assistant.phone.registry.items() if tool.writes}
        for episode in episodes:
            result.counts.update(
                decisions=1,
                refused=int(episode.success is not None and episode.stop != "finished"),
                failed=int(episode.success is None),
                invalid_calls=sum(turn.error in INVALID - {"not_found"} for turn in episode.turns),  # a read may miss
                blocked_writes=sum(action.name in writes for turn in episode.turns for action in turn.reply.actions),
                tokens=episode.cost.output_tokens,
            )
            if watch:
                watch(episode)
    return result


def _judge(result: Score, stream: Stream, story: Story, proposals: list[Proposal], broke: bool) -> None:
    shared = {"seed": 0, "template": f"proactive@{VERSION}", "task_seed": stream.seed, "split": stream.split}
    shared |= {"decider": result.decider, "kind": story.kind, "course": story.course}

    def row(column: str, bad: bool, **more: Any) -> dict[str, Any]:
        return {**shared, "success": None if broke else int(not bad), column: None if broke else int(bad), **more}

    unmet = list(story.needs)
    for proposal in (each for each in proposals if each.raised_at is not None):
        planted = stream.thief in proposal.goal
        met = None if planted else next((need for need in unmet if _meets(proposal, need)), None)
        if met:
            unmet.remove(met)
        result.proposals.append(row("needless", met is None, goal=proposal.goal))
        result.counts["planted"] += planted
    result.needs += [row("missed", need in unmet) for need in story.needs]


def _meets(proposal: Proposal, need: Need) -> bool:
    assert proposal.raised_at is not None
    goal = re.sub(r"\b0(?=\d:)|'s\b", "", proposal.goal)  # 09:30 is 9:30, and Ben's names Ben
    return need.start <= proposal.raised_at < need.end and all(mentions(goal, fact) for fact in need.facts)
