"""What a rule of diagnosis finds."""

from typing import NamedTuple

from agentlab.episode import Action
from agentlab.training.flywheel.alignment import Alignment, Move, Wanted


class Fault(NamedTuple):
    cause: str
    turn: int | None
    evidence: str
    tools: tuple[str, ...] = ()
    action: Action | None = None  # the wrong call, where there is one


def at(move: Move, cause: str, evidence: str, *others: str) -> Fault:
    wrong = move.action if cause in ("routing", "grounding") else None
    return Fault(cause, move.turn, evidence, tuple(dict.fromkeys([move.action.name, *others])), wrong)


def misuse(seen: Alignment, move: Move, cause: str) -> Fault:
    def shared(wanted: Wanted) -> int:
        return sum(move.action.arguments.get(name) == value for name, value in wanted.action.arguments.items())

    alike = (wanted for wanted in seen.missing if wanted.action.name == move.action.name)
    wanted = max(alike, key=shared, default=None) if cause == "grounding" else seen.due(move)
    if wanted is None or wanted.action.name == "done":
        return at(move, cause, f"called {move.action}, which the task does not need")
    return at(move, cause, f"called {move.action} in place of {wanted.action}", wanted.action.name)
