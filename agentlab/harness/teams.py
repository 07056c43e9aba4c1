"""Teams on the screen: their board, what each role is told and may call, and whose turn it is.

The split is the experiment. A lead knows the goal and sees no element's number, so it must decide and cannot act. An
actor sees the numbers and only its subgoal, so it must ground and cannot decide.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from agentlab.emulator.screen.actions import OK
from agentlab.emulator.screen.environment import ASSISTANT_TOOLS, BESIDE_THE_SCREEN
from agentlab.emulator.screen.view import Screen, read_line
from agentlab.emulator.tools import AnyCase, App, Text
from agentlab.episode import (
    ACTING,
    AGENT,
    Action,
    Context,
    Environment,
    Episode,
    Image,
    Message,
    Observation,
    Recalled,
    ToolSpec,
    Turn,
)
from agentlab.errors import InputError, unknown
from agentlab.harness.agent import Agent
from agentlab.harness.harness import Harness
from agentlab.tasks.task import Task

Recall = Callable[[str, str], str | None]  # from a query and the present goal to a past trajectory in words
Assessment = Literal["success", "wrong_page", "no_change"]

MAX_RESULT = 1000  # characters of what a command or an API call returned
NOTHING_FOUND = "nothing found"

calls = App("board")


@calls.writes
def plan(_: object, steps: Text) -> str:
    """Replace the plan: the steps that are left, as far as they can be foreseen."""
    return "ok"


@calls.writes
def subgoal(_: object, text: Text) -> str:
    """Hand over the next thing to do on this screen, such as: tap Save. Include any text that is to be typed."""
    return "ok"


@calls.writes
def note(_: object, text: Text) -> str:
    """Write down a fact from this screen that will be needed later."""
    return "ok"


@calls.reads
def keep(_: object) -> str:
    """Leave the memory as it is."""
    return "ok"


@calls.reads
def refresh(find: Callable[[str], str | None], query: Text) -> str:
    """Replace the recalled trajectory by the past one that best fits this query."""
    return find(query) or NOTHING_FOUND


@calls.writes
def assess(_: object, outcome: Annotated[Assessment, AnyCase]) -> str:
    """Say what the action came to: success, wrong_page or no_change."""
    return "ok"


@dataclass(frozen=True)
class Board:
    """A function of the episode's record, so that any turn's context can be built again for training."""

    instructions: str
    goal: str
    tools: tuple[ToolSpec, ...]  # the phone's
    screen: str
    turns: int = 0
    last_role: str = ""
    answer: str = ""  # the user's, if the last turn got one
    plan: str = ""
    history: tuple[str, ...] = ()  # subgoals and questions, each with what came of it unless that was plain success
    notes: tuple[str, ...] = ()
    recalled: str | None = None  # None until the first refresh
    subgoals: tuple[str, ...] = ()  # several make one batch of actions
    delegated_at: int | None = None  # the turn that set them
    waiting: bool = False  # whether they have yet to be tried
    move: Turn | None = None  # the last turn that was meant for the phone
    before: str = ""  # the screen before it
    touched: Screen | None = field(default=None, compare=False)  # the same with its geometry, for the oracle alone
    failures: int = 0  # in a row, at the present subgoals
    trouble: str = ""  # what the last of them was

    def after(self, turn: Turn) -> "Board":
        board = replace(self, turns=self.turns + 1, last_role=turn.role, answer="")
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False):
            if seen.internal and not seen.error:
                board = board._written(action.name, calls.tools[action.name].validate(action.arguments), seen.text)
            elif action.name == "ask_user" and not seen.error:
                asked = f"asked: {action.arguments['question']} user: {seen.text}"
                board = replace(board, answer=seen.text)._logged(asked)
            elif action.name in BESIDE_THE_SCREEN and not seen.error:
                board = board._logged(f"result: {seen.text[:MAX_RESULT]}")
        if turn.observations and (screen := turn.observations[-1].screen) is not None:
            board = replace(board, move=turn, before=self.screen, screen=screen)
        if turn.role in ACTING:
            board = replace(board, waiting=False, trouble="")
            return board._failed(turn.observations[-1].text) if turn.error else board
        if turn.role == "reflector" and turn.error and not board.trouble:
            return board._failed("no change")
        if turn.role in ("planner", "manager") and turn.error:
            return board._logged(f"error: {turn.observations[-1].text}")
        return board

    def _written(self, name: str, given: dict[str, Any], answer: str) -> "Board":
        match name:
            case "plan":
                return replace(self, plan=given["steps"])
            case "subgoal":
                subgoals = (*(self.subgoals if self.waiting else ()), given["text"])
                board = replace(self, subgoals=subgoals, delegated_at=self.turns - 1, waiting=True)
                return replace(board, failures=0, trouble="")._logged(given["text"])
            case "note" if given["text"] not in self.notes:
                return replace(self, notes=(*self.notes, given["text"]))
            case "refresh":
                return replace(self, recalled="" if answer == NOTHING_FOUND else answer)
            case "assess" if given["outcome"] != "success" and not self.trouble:
                return self._failed(given["outcome"].replace("_", " "))
        return self

    def _failed(self, trouble: str) -> "Board":
        return replace(self, failures=self.failures + 1, trouble=trouble)._logged(f"failed: {trouble}")

    def _logged(self, line: str) -> "Board":
        return replace(self, history=(*self.history, line))


LEADS_OWN = ("ask_user", "terminate")


@dataclass(frozen=True)
class Role:
    kind: Literal["leads", "acts", "helps"]
    instructions: str
    shown: tuple[str, ...]  # keys of SECTIONS, with what changes most often last
    writes: tuple[str, ...] = ()  # its calls to the board

    def may_use(self, tool: str) -> bool:
        """Of the phone's actions."""
        return self.kind == ("leads" if tool in LEADS_OWN else "acts")


_LEAD = Role(
    "leads",
    "You plan, and another agent acts. Keep the plan up to date, and give one subgoal at a time.",
    ("Goal", "Recalled", "So far", "Notes", "Plan", "View"),
    ("plan", "subgoal"),
)
_ACTOR = Role(
    "acts",
    "You operate a phone by its screen, on which a number follows each element. Do the subgoal and nothing else.",
    ("Subgoal", "Last try", "Screen"),
)
ROLES = {
    "planner": _LEAD,
    "actor": _ACTOR,
    "memory": Role(
        "helps",
        "You keep a planner's memory. Note what it will need from this screen. Then keep or refresh what is recalled.",
        ("Goal", "Recalled", "So far", "Notes", "View"),
        ("note", "keep", "refresh"),
    ),
    "manager": _LEAD,
    "worker": _ACTOR,
    "reflector": Role(
        "helps",
        "Compare a phone's screens before and after an action, and assess whether it did what the subgoal asked.",
        ("Subgoal", "Before", "Action", "Result", "After"),
        ("assess",),
    ),
    "notetaker": Role(
        "helps",
        "Note what this screen shows that the goal will need later. If there is nothing new, keep the notes.",
        ("Goal", "Notes", "View"),
        ("note", "keep"),
    ),
}


def unnumbered(screen: str) -> str:
    lines = ((re.sub(r" \d+-\d+ keys$", " keys", text), read_line(text)) for text in screen.split("\n"))
    return "\n".join(" ".join((line.shown, *line.states)) if line else text for text, line in lines)


SECTIONS: dict[str, Callable[[Board], str | None]] = {
    "Goal": lambda board: board.goal,
    "Recalled": lambda board: board.recalled,
    "So far": lambda board: "; ".join(board.history),
    "Notes": lambda board: "; ".join(board.notes),
    "Plan": lambda board: board.plan,
    "View": lambda board: unnumbered(board.screen),
    "Subgoal": lambda board: "\n".join(board.subgoals),
    "Last try": lambda board: board.trouble,
    "Screen": lambda board: board.screen,
    "Before": lambda board: board.before,
    "Action": lambda board: "; ".join(map(str, board.move.reply.actions if board.move else ())),
    "Result": lambda board: "; ".join(s.text for s in (board.move.observations if board.move else ()) if s.text != OK),
    "After": lambda board: board.screen,
}


def briefing(name: str, board: Board) -> tuple[tuple[Message, ...], tuple[ToolSpec, ...]]:
    """A role's messages and tools. Each turn starts afresh, so a context holds no screen that has gone."""
    if name not in ROLES:
        raise unknown("role", name, (AGENT, *ROLES))
    role = ROLES[name]
    system = f"{board.instructions} {role.instructions}" if role.kind == "leads" else role.instructions
    if any(tool.name == "hover" for tool in board.tools):  # it has a mouse
        system = system.replace("a phone", "a computer")
    first, *rest = (f"{title}: {text}" for title in role.shown if (text := SECTIONS[title](board)))
    parts = (first, *((Recalled if part.startswith("Recalled") else str)(f"\n{part}") for part in rest))
    tools = (*(calls.tools[call].spec for call in role.writes), *(t for t in board.tools if role.may_use(t.name)))
    return (Message("system", (system,)), Message("user", parts)), tools


def briefings(episode: Episode) -> Iterator[tuple[tuple[Message, ...], tuple[ToolSpec, ...]]]:
    board = Board(episode.instructions, episode.goal, episode.tools, episode.screen or "")
    for turn in episode.turns:
        yield briefing(turn.role, board)
        board = board.after(turn)


@dataclass(frozen=True)
class PlanningTeam:
    """Memory manager, planner and actor, in turn. `precedents` is what the memory manager recalls from."""

    memory: bool = True
    precedents: Recall | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.precedents and not self.memory:
            raise InputError("precedents need the memory manager, which recalls them")

    @property
    def roles(self) -> tuple[str, ...]:
        return ("planner", "actor", "memory")[: 2 + self.memory]

    def next_role(self, board: Board) -> str:
        if board.waiting:
            return "actor"
        news = board.answer or board.last_role not in ("memory", "planner")
        return "memory" if self.memory and news else "planner"


@dataclass(frozen=True)
class ReflectingTeam:
    """Manager, worker, reflector and notetaker. A subgoal goes back to the manager after `escalate_after` failures."""

    reflector: bool = True
    notetaker: bool = True
    escalate_after: int = 2
    precedents: ClassVar[None] = None

    def __post_init__(self) -> None:
        if self.escalate_after < 1:
            raise InputError(f"escalate_after must be 1 or more, not {self.escalate_after}")

    @property
    def roles(self) -> tuple[str, ...]:
        return ("manager", "worker", *(role for role in ("reflector", "notetaker") if getattr(self, role)))

    def next_role(self, board: Board) -> str:
        if board.waiting:
            return "worker"
        if board.last_role not in ("worker", "reflector"):
            return "manager"
        if board.trouble:
            return "worker" if board.failures < self.escalate_after else "manager"
        if self.reflector and board.last_role == "worker":
            return "reflector"
        return "notetaker" if self.notetaker else "manager"


class RecordedTeam:
    """The team of a stored episode: its roles speak in the recorded order, and recall what they recalled then."""

    def __init__(self, episode: Episode) -> None:
        self._order = [turn.role for turn in episode.turns]
        self.roles = tuple(dict.fromkeys(self._order))
        for role in set(self.roles) - ROLES.keys():
            raise unknown("role of a team", role, ROLES)
        self._recalled = [
            seen.text
            for turn in episode.turns
            for action, seen in zip(turn.reply.actions, turn.observations, strict=False)
            if action.name == "refresh" and not seen.error
        ]

    def precedents(self, query: str, goal: str) -> str | None:
        return self._recalled.pop(0) if self._recalled else None

    def next_role(self, board: Board) -> str:
        return self._order[min(board.turns, len(self._order) - 1)]


class Teamwork(Agent):
    """A team at work. The board says whose turn it is, and each turn has a context of its own."""

    def __init__(self, task: Task, harness: Harness, environment: Environment, handle: Hashable, seed: int) -> None:
        super().__init__(task, harness, environment, handle, seed)
        assert harness.team
        self._team = harness.team
        self._moves: list[Turn] = []
        self._plain: tuple[Image, ...] = ()  # without marks, for the roles that must see no numbers
        self._before: Screen | None = None  # the screen on which the present turn began

    @cached_property
    def board(self) -> Board:
        return Board(self.told.instructions, self.told.goal, self.told.tools, self.told.screen or "")

    @property
    def role(self) -> str:
        return self._team.next_role(self.board)

    def own(self, turns: Sequence[Turn]) -> list[Turn]:
        return list(turns)

    def moves(self, turns: Sequence[Turn]) -> Sequence[Turn]:
        return self._moves

    def look(self) -> str | None:
        text = super().look()
        self._plain = (self.environment.picture(),) if self.screenshots == "marked" else self.images
        self._before = self._before or self.environment.shown
        return text

    def messages(self, own: Sequence[Turn]) -> tuple[tuple[Message, ...], tuple[ToolSpec, ...], Sequence[Image]]:
        return *briefing(self.role, self.board), self.images if self.role in ACTING else self._plain

    def context(self, turns: Sequence[Turn]) -> Context:
        """Policies tell turns apart by the number of messages, which stays 2, so each turn needs a seed of its own."""
        return replace(super().context(turns), board=self.board, seed=self.seed + (len(turns) << 32))

    def answer(self, action: Action) -> Observation | None:
        role, recall = ROLES[self.role], self._team.precedents
        if action.name in role.writes:
            return replace(calls.call(lambda query: recall and recall(query, self.told.goal), action), internal=True)
        called = str(action.arguments.get("name")).strip() if action.name == "api_call" else None
        if role.may_use(action.name) and called not in ASSISTANT_TOOLS:
            return None
        return Observation(f"no tool named {called or action.name}", "unknown_tool", internal=role.kind != "acts")

    def unreadable(self, problem: str) -> Observation:
        return replace(super().unreadable(problem), internal=self.role not in ACTING)

    def took(self, turn: Turn) -> Turn:
        role = self.role
        turn = replace(turn, role=role, parent=self.board.delegated_at if role in ACTING else None)
        self.board = (self.board if turn.internal else replace(self.board, touched=self._before)).after(turn)
        self._before = self.environment.shown
        if role in ACTING or (ROLES[role].kind == "leads" and not self.board.waiting):
            self._moves.append(turn)
        return turn


MAX_CHARACTERS = 400


class Precedents:
    """Each successful team episode as its goal and its subgoals. One with the present goal is never recalled."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._texts: dict[str, str] = {}
        for episode in episodes:
            if episode.split not in ("train", ""):
                raise InputError(f"precedents must come from the train split, but one is from {episode.split}")
            if episode.success and (subgoals := _subgoals(episode)):
                self._texts.setdefault(episode.goal, f"{episode.goal}: {'; '.join(subgoals)}"[:MAX_CHARACTERS])
        if not self._texts:
            raise InputError("precedents need at least one successful episode of a team")
        self.name = hashlib.sha256(repr(self._texts).encode()).hexdigest()[:16]  # tells training jobs apart
        self._words = {goal: _words(goal) for goal in self._texts}
        counts = Counter(word for words in self._words.values() for word in words)
        # A word of one goal alone is a name or a time, and says little of the kind of task.
        self._weights = {word: math.log(1 + min(count, len(self._texts) / count)) for word, count in counts.items()}

    def __call__(self, query: str, goal: str) -> str | None:
        asked = _words(query)
        fits = {past: self._fit(asked, words) for past, words in self._words.items() if past != goal and asked & words}
        return self._texts[max(fits, key=fits.__getitem__)] if fits else None

    def _fit(self, asked: set[str], words: set[str]) -> float:
        """Weighted Jaccard similarity. `fsum` keeps it independent of the sets' order."""
        shared, either = (math.fsum(self._weights.get(w, 0) for w in part) for part in (asked & words, asked | words))
        return shared / either


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _subgoals(episode: Episode) -> list[str]:
    said = [
        str(action.arguments["text"])
        for turn in episode.turns
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False)
        if action.name == "subgoal" and not seen.error
    ]
    return [text for text, previous in zip(said, [None, *said], strict=False) if text != previous]
