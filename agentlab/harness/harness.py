"""The harness: what the agent is told, its budgets, and the context that each turn is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, get_args

from agentlab.emulator.phone import INSTRUCTIONS, SCREEN_INSTRUCTIONS
from agentlab.episode import Action, Environment, Episode, Image, Interface, Message, Supplied, Turn
from agentlab.errors import InputError, unknown
from agentlab.tasks.skills import Skills
from agentlab.tasks.task import Task

if TYPE_CHECKING:
    from agentlab.harness.memory import Memory

SCREEN_BUDGETS = {"max_turns": 100, "max_reply_tokens": 256, "max_episode_tokens": 4096}
TURNS_A_CALL = 5  # on the screen, for what one tool call does
LEFT_OUT = "(Earlier turns are left out.)"
STRETCH = {"tools": 1, "gui": TURNS_A_CALL, "hybrid": TURNS_A_CALL}  # of a task's turn budget

Screenshots = Literal["none", "plain", "marked"]


class Team(Protocol):
    """Says whose turn it is, from a `teams.Board`. `precedents` recalls a past trajectory for a query and a goal."""

    @property
    def roles(self) -> tuple[str, ...]: ...

    @property
    def precedents(self) -> Callable[[str, str], str | None] | None: ...

    def next_role(self, board: Any) -> str: ...


@dataclass(frozen=True)
class Harness:
    """What the agent is told, and its budgets. It never decides for the agent.

    With several devices, `approve` is called from their threads. Its decisions are recorded, and a replay repeats them.
    """

    instructions: str = INSTRUCTIONS  # unless they are changed, an environment's own take their place
    max_turns: int = 24  # a task may allow fewer
    max_reply_tokens: int = 40
    max_episode_tokens: int = 256  # of output, over all turns
    max_malformed: int = 2  # replies in a row without a call
    max_repeats: int = 4  # turns in a row with the same call and the same result
    interface: Interface = "tools"
    screenshots: Screenshots = "none"  # of the current screen, beside its text
    approve: Callable[[Action], bool] | None = field(default=None, repr=False)  # before each sensitive action
    team: Team | None = None  # None is a single agent
    shuffle: bool = False  # number each screen's elements in a random order, so that none can be memorised
    skills: Skills | bool = False  # supply guidance: True takes the task's skills, and a set takes their place
    memory: "Memory | bool" = False  # recall before the first turn: True from the task's records, or from a user's file
    monday: date | None = None  # of the simulated phone's week, for the reminders in a user's file; None is this week's
    actor_screenshots: Screenshots = "none"  # for a sub-agent that works the screen
    max_history: int | None = None  # turns in a context. Beyond that the older half leaves; None keeps all
    past_screenshots: int = 0  # how many earlier screenshots stay in the context, beside the current one

    @classmethod
    def for_screens(cls, interface: Interface = "gui", **options: Any) -> Self:
        """With budgets that suit the screen, where a task also has five times its own turns."""
        return cls(**{"instructions": SCREEN_INSTRUCTIONS, "interface": interface, **SCREEN_BUDGETS, **options})

    def __post_init__(self) -> None:
        for name, kind in (("interface", Interface), ("screenshots", Screenshots), ("actor_screenshots", Screenshots)):
            if getattr(self, name) not in get_args(kind):
                raise unknown(name, getattr(self, name), get_args(kind))
        if not isinstance(self.skills, bool | Skills):
            raise InputError(f"skills must be True, False or Skills.read(folder), not {self.skills!r:.60}")
        if not isinstance(self.memory, bool):
            from agentlab.harness.memory import Memory

            if not isinstance(self.memory, Memory):
                raise InputError(f"memory must be True, False or Memory(file), not {self.memory!r:.60}")
        if type(self.past_screenshots) is not int or self.past_screenshots < 0:
            raise InputError(f"past_screenshots must be a whole number from 0, not {self.past_screenshots!r:.60}")
        for name in ("skills", "memory", "max_history", "past_screenshots"):
            if getattr(self, name) and self.team:
                raise InputError(f"{name} is for a single agent, and not for a team")
        if not isinstance(self.monday, date | None):
            raise InputError(f"monday must be a date, not {self.monday!r:.60}")
        for name in ("team", "shuffle"):
            if getattr(self, name) and self.interface == "tools":
                raise InputError(f"{name} needs the interface 'gui' or 'hybrid': use Harness.for_screens()")
        for name, value in vars(self).items():
            if name.startswith("max_") and value is not None and value < 1:
                raise InputError(f"{name} must be 1 or more, not {value}")

    def instructions_in(self, environment: Environment) -> str:
        standard = self.instructions in (INSTRUCTIONS, SCREEN_INSTRUCTIONS)
        return environment.instructions if standard else self.instructions

    def turn_budget(self, task: Task) -> int:
        return min(self.max_turns, STRETCH[self.interface] * (task.max_turns or self.max_turns))

    def cost(self, task: Task, episode: Episode) -> float:
        """CARE's execution cost: the mean of the shares of the token budget and of the call budget that were spent."""
        tokens = min(1.0, episode.cost.output_tokens / self.max_episode_tokens)
        return (tokens + min(1.0, episode.calls / self.turn_budget(task))) / 2


class Unhurried(Harness):
    """No task lowers its turn budget. For runs that must not fail for want of turns, such as a replay."""

    def turn_budget(self, task: Task) -> int:
        return self.max_turns


def with_supplied(instructions: str, goal: str, supplied: Supplied) -> tuple[str, str]:
    return (
        f"{instructions}\n{supplied.guidance}" if supplied.guidance else instructions,
        f"{goal}\n{supplied.recalled}" if supplied.recalled else goal,
    )


def conversation(
    instructions: str,
    goal: str,
    turns: Sequence[Turn],
    screen: str | None = None,
    supplied: Supplied | None = None,
    max_history: int | None = None,
) -> tuple[Message, ...]:
    """The context after these turns. What varies between tasks comes last, so that episodes share a prefix.

    Old turns leave half a history at a time, so that in between each context continues the last and its cache.
    """
    instructions, goal = with_supplied(instructions, goal, supplied or Supplied())
    if max_history and len(turns) > max_history:
        stride = max(max_history // 2, 1)
        gone = -(-(len(turns) - max_history) // stride) * stride
        notes = [seen.text for turn in turns[:gone] for seen in turn.observations if seen.pinned]
        goal, screen, turns = "\n".join([goal, LEFT_OUT, *notes[-1:]]), None, turns[gone:]
    messages = [
        Message("system", (instructions,)),
        Message("user", (goal,) if screen is None else (goal, f"\n{screen}")),
    ]
    for turn in turns:
        messages.append(Message("assistant", reply=turn.reply))
        messages += [Message("tool" if turn.reply.actions else "user", (str(seen),)) for seen in turn.told]
        if turn.user is not None:
            messages.append(Message("user", (turn.user,)))
    return tuple(messages)


def illustrated(messages: Sequence[Message], views: Sequence[Sequence[Image]]) -> tuple[Message, ...]:
    """With the images of each view on the message that its turn answered. The last view goes with the last message."""
    answered = [index - 1 for index, message in enumerate(messages) if message.reply] + [len(messages) - 1]
    shown = dict(zip(reversed(answered), reversed(views), strict=False))
    return tuple(replace(m, parts=(*m.parts, *shown[i])) if shown.get(i) else m for i, m in enumerate(messages))


def views(first: Sequence[Image], turns: Sequence[Turn], past: int = 0) -> list[Sequence[Image]]:
    """The images in view now, after those before each of the `past` turns. A turn that brings none changes nothing."""
    found = [first]
    for turn in turns:
        found.append([image for seen in turn.observations for image in seen.images] or found[-1])
    return found[-past - 1 :]
