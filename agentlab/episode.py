"""What every layer shares: the record of an episode, and the protocols of policies and environments."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from agentlab.turn import REPORTED as REPORTED
from agentlab.turn import Action, Cost, Handoff, Observation, Reply, Tokens, ToolSpec, Turn

__all__ = [
    "Action",
    "Context",
    "Cost",
    "Environment",
    "Episode",
    "Evidence",
    "Handoff",
    "Image",
    "Message",
    "Observation",
    "Policy",
    "Reply",
    "Tokens",
    "ToolSpec",
    "Turn",
    "Verdict",
]

Outcome = Literal["success", "failure", "environment_error"]
Interface = Literal["tools", "gui", "hybrid"]  # `hybrid` is the screen, the shell and the API
Record = Mapping[str, Any]  # never changed in place, so snapshots can share it
State = dict[str, dict[int | str, Record]]  # table -> key -> record

ACTING = ("actor", "worker")  # the roles of a team that operate the screen
SPECIALIST, ACTOR = SUB_AGENTS = ("specialist", "actor")  # the roles of sub-agents: with tools, and on the screen
TRANSIENT = "transient"
MALFORMED = "malformed"
IMPORTED = "imported"  # the stop reason of a conversation that was recorded elsewhere
# The error codes that say the call itself was wrong, whatever the phone's settings and permissions.
INVALID = frozenset({MALFORMED, "unknown_tool", "invalid_argument", "not_found"})


@dataclass(frozen=True)
class Step:
    """One call of a reference solution."""

    action: Action
    why: str = ""
    confirm: Action | None = None  # a read whose result holds `shows` once the write has really happened
    shows: str = ""
    gives: tuple[str, ...] = ()  # the records or the skill that it is made for
    steps: tuple["Step", ...] = ()  # of the sub-agent that it hands a goal to

    def confirmed_by(self, read: "Step", shows: str) -> "Step":
        return replace(self, confirm=read.action, shows=shows)


@dataclass(frozen=True)
class Supplied:
    """What the harness put in the first context, unasked."""

    guidance: str = ""  # of skills, after the instructions
    recalled: str = ""  # from memory, after the goal
    gives: tuple[str, ...] = ()  # as in an observation
    user_memory: bool = False  # whether the memory was a user's own file, and not the task's


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    progress: float
    reason: str
    ungated: bool | None = None  # whether it passes without the task's gates; None for a task that has none

    @property
    def judged(self) -> bool:
        return not self.reason.startswith("not judged")


@dataclass(frozen=True)
class Episode:
    goal: str
    instructions: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[Turn, ...]
    stop: str
    verdict: Verdict
    suite: str = ""
    template: str = ""
    task_seed: int = 0
    split: str = ""
    held_out: bool = False
    policy: str = ""
    seed: int = 0  # of the policy's sampling
    metadata: dict[str, Any] = field(default_factory=dict)
    interface: Interface = "tools"
    screen: str | None = None  # the text view before the first turn
    shuffled: bool = False  # whether each screen's elements were numbered in a random order
    capability: str = ""  # of its template
    supplied: Supplied = Supplied()

    @property
    def success(self) -> bool | None:
        """None after an environment error, which is neither a success nor a failure."""
        return None if self.verdict.outcome == "environment_error" else self.verdict.outcome == "success"

    @property
    def claimed_success(self) -> bool:
        return self.stop == "finished"

    @property
    def costs(self) -> dict[str, Cost]:
        by_role: dict[str, Cost] = {}
        for turn in self.turns:
            by_role[turn.role] = by_role.get(turn.role, Cost()) + turn.reply.cost
        return by_role

    @property
    def cost(self) -> Cost:
        return sum(self.costs.values(), Cost())

    @property
    def calls(self) -> int:
        return sum(not seen.internal for turn in self.turns for seen in turn.observations)

    @property
    def invalid_calls(self) -> int:
        return sum(turn.error in INVALID for turn in self.turns)


@dataclass(frozen=True)
class Image:
    """A part of a message."""

    png: bytes = field(repr=False)
    width: int
    height: int

    def _repr_png_(self) -> bytes:
        return self.png


class Recalled(str):
    """A part of a message that holds a past trajectory. A policy with continuous memory reads it as vectors."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    parts: tuple[object, ...] = ()  # text is `str`; other types are for policies that take images or embeddings
    reply: Reply | None = None  # what an assistant message said


@dataclass(frozen=True)
class Assignment:
    """Names one goal that was handed to a sub-agent. It is the handle of that sub-agent's contexts."""

    episode: Hashable  # the planner's handle
    agent: str
    number: int  # of the goals that this sub-agent was handed before


@dataclass(frozen=True)
class Context:
    """What a policy is given for one decision."""

    handle: Hashable  # the same for every turn of an episode, except that each goal of a sub-agent has its own
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    max_tokens: int
    seed: int = 0
    observations: tuple[Observation, ...] = ()  # of the previous turn, with their error codes
    task: Any = None  # privileged: read by the oracle and the demonstrator, never shown to a model
    screen: Any = None  # the current `agentlab.emulator.Screen`, where the interface has one
    role: str = "agent"
    board: Any = None  # privileged, like `task`: all that a team has said and seen, of which a role is shown a part
    given: tuple[str, ...] = ()  # the records and skills that the messages hold
    assignment: Assignment | None = None  # for a sub-agent


class Policy(Protocol):
    name: str

    def act(self, contexts: Sequence[Context]) -> Sequence[Reply | None]:
        """Answer at least one context. Those answered with None are offered again, unchanged, in the next call.

        A service that fails one context gives it a reply with a `failure`. One that can serve none raises `RunError`.
        """

    def release(self, handle: Hashable) -> None:
        """Forget an episode that has ended."""


@dataclass(frozen=True)
class Call:
    action: Action  # with its arguments validated and normalised, where they were valid
    observation: Observation
    wrote: bool  # whether the state changed: false for a write that was lost, or that set what was already so


@dataclass(frozen=True)
class Evidence:
    """What a verifier sees and the agent does not."""

    before: State
    after: State
    calls: tuple[Call, ...]
    given: tuple[str, ...] = ()  # the records and skills that reached the agent, asked for or not


class Environment(Protocol):
    @property
    def tools(self) -> tuple[ToolSpec, ...]: ...

    def reset(self) -> None: ...

    def step(self, action: Action) -> Observation:
        """A bad call gives an error observation. A broken device raises `EnvironmentFailure`."""

    def evidence(self) -> Evidence: ...
