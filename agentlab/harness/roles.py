"""What each role of a team is told, is shown and may call.

The split is the experiment. A lead knows the goal and sees no element's number, so it must decide and cannot act. An
actor sees the numbers and only its subgoal, so it must ground and cannot decide.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from agentlab.emulator.actions import OK
from agentlab.emulator.screen.wording import read_line
from agentlab.episode import Message, Recalled, ToolSpec
from agentlab.errors import unknown
from agentlab.harness.board import Board, calls

AGENT = "agent"  # the role of a single agent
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
    first, *rest = (f"{title}: {text}" for title in role.shown if (text := SECTIONS[title](board)))
    parts = (first, *((Recalled if part.startswith("Recalled") else str)(f"\n{part}") for part in rest))
    tools = (*(calls.tools[call].spec for call in role.writes), *(t for t in board.tools if role.may_use(t.name)))
    return (Message("system", (system,)), Message("user", parts)), tools
