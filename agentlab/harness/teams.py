"""Teams, which say whose turn it is, and the cast, which says who plays each role."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

from agentlab.episode import SPECIALIST, Context, Episode, Image, Policy, Reply
from agentlab.errors import InputError, unknown
from agentlab.harness.board import Board, Recall
from agentlab.harness.roles import AGENT, ROLES


class Team(Protocol):
    @property
    def roles(self) -> tuple[str, ...]: ...

    @property
    def precedents(self) -> Recall | None: ...

    def next_role(self, board: Board) -> str: ...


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


class _Recorded:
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


def as_recorded(episode: Episode) -> Team | None:
    on_screen = episode.interface != "tools"
    return _Recorded(episode) if on_screen and any(turn.role != AGENT for turn in episode.turns) else None


class Cast:
    """One policy made of a policy for each role. `others` plays the roles that are not named."""

    def __init__(self, roles: Mapping[str, Policy], others: Policy | None = None) -> None:
        for role in roles.keys() - {AGENT, *ROLES, SPECIALIST}:
            raise unknown("role", role, (AGENT, *ROLES, SPECIALIST))
        self.roles, self.others = dict(roles), others
        self.name = ", ".join([*(f"{role}={p.name}" for role, p in roles.items()), *([others.name] if others else [])])

    def player(self, role: str) -> Policy:
        if (policy := self.roles.get(role, self.others)) is None:
            raise InputError(f"the cast has no policy for the role {role!r}, only for {', '.join(self.roles)}")
        return policy

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        asked: dict[int, tuple[Policy, list[int]]] = {}
        for index, context in enumerate(contexts):
            policy = self.player(context.role)
            asked.setdefault(id(policy), (policy, []))[1].append(index)
        replies: dict[int, Reply | None] = {}
        for policy, indices in asked.values():
            blind = getattr(policy, "text_only", False)
            own = [_without_images(contexts[i]) if blind else contexts[i] for i in indices]
            replies.update(zip(indices, policy.act(own), strict=True))
        return [replies[index] for index in range(len(contexts))]

    def release(self, handle: Hashable) -> None:
        for policy in {id(each): each for each in (*self.roles.values(), self.others) if each}.values():
            policy.release(handle)


def _without_images(context: Context) -> Context:
    *earlier, last = context.messages
    text = tuple(part for part in last.parts if not isinstance(part, Image))
    return context if len(text) == len(last.parts) else replace(context, messages=(*earlier, replace(last, parts=text)))
