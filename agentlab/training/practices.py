"""Ways of working that an instruction can ask for or forbid. Demonstrations follow them, and an editor tries them.

`reasoning` is measured as the share of calls that have a thought, `checking` as that of writes whose next call reads
the same app, and `looking` as that of writes whose previous call reads it.
"""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from agentlab.emulator.tools import Tool
from agentlab.episode import TRANSIENT, Episode
from agentlab.harness import Harness
from agentlab.tasks import Skill, Skills, Task


@dataclass(frozen=True)
class Practice:
    name: str
    asked: str
    forbidden: str  # the same instruction reversed
    rate: Callable[[Episode, Task], float | None]  # how much of it an episode shows; None if it had no occasion
    skill: bool = False  # whether it belongs in a skill, where the harness supplies skills

    def text(self, wanted: bool) -> str:
        return self.asked if wanted else self.forbidden

    def stance(self, text: str) -> bool | None:
        """Whether the text asks for it or forbids it. None if it is silent."""
        return True if self.asked in text else False if self.forbidden in text else None

    def told(self, harness: Harness, wanted: bool | None, own: Skills | None = None) -> Harness:
        """The harness with this stance in place of any other. `own` are the suite's skills."""
        lines = [line for line in instructions_of(harness).split("\n") if line not in (self.asked, self.forbidden)]
        if not (self.skill and harness.skills):
            return replace(harness, instructions="\n".join(lines + ([] if wanted is None else [self.text(wanted)])))
        skills = Skills(skill for skill in skills_of(harness, own) if skill.name != self.name)
        if wanted is not None:
            skills = skills.updated(Skill(self.name, "1", f"On {self.name}", (), self.text(wanted)))
        return replace(harness, instructions="\n".join(lines), skills=skills)


def instructions_of(harness: Harness) -> str:
    """The text that an editor revises and a release holds."""
    return harness.instructions


def skills_of(harness: Harness, own: Skills | None) -> Skills:
    """Those that the harness supplies."""
    return harness.skills if isinstance(harness.skills, Skills) else (harness.skills and own) or Skills()


def _reasoning(episode: Episode, task: Task) -> float | None:
    made = [turn.reply for turn in episode.turns if turn.parent is None and turn.reply.actions]
    return fmean(bool(reply.thought) for reply in made) if made else None


def _read_beside(offset: int) -> Callable[[Episode, Task], float | None]:
    """The share of the planner's writes whose next call, or whose previous one, reads the same app."""

    def rate(episode: Episode, task: Task) -> float | None:
        tools = {name: tool for app in task.apps for name, tool in app.tools.items()}
        turns = [t for t in episode.turns if t.parent is None and t.reply.actions and t.error != TRANSIENT]
        used: list[Tool | None] = [tools.get(turn.reply.actions[0].name) for turn in turns][::offset]
        found = [
            other is not None and other.app == tool.app and not other.writes
            for tool, other in pairwise([*used, None])
            if tool and tool.writes
        ]
        return fmean(found) if found else None

    return rate


REASONING = Practice("reasoning", "Always give a reason for a call.", "Never give a reason for a call.", _reasoning)
CHECKING = Practice("checking", "Always check after a change.", "Never check after a change.", _read_beside(1), True)
LOOKING = Practice(
    "looking", "Always look before a change.", "Never look before a change unless you must.", _read_beside(-1), True
)
PRACTICES = (REASONING, CHECKING, LOOKING)
Stances = Mapping[Practice, bool | None]


def stances(text: str, withheld: Collection[str] = ()) -> Stances:
    """Silence forbids the `withheld` practices."""
    return {each: bool(each.stance(text)) if each.name in withheld else each.stance(text) for each in PRACTICES}


def varied(harness: Harness, own: Skills | None, rng: random.Random) -> Harness:
    """Each practice is asked for, forbidden or left unsaid, at equal odds."""
    for practice in PRACTICES:
        harness = practice.told(harness, rng.choice((True, False, None)), own)
    return harness
