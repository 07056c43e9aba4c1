"""What every layer shares: the record of an episode, and the protocols of policies and environments."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

__all__ = [
    "Action",
    "Context",
    "Cost",
    "Environment",
    "Episode",
    "Evidence",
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
TRANSIENT = "transient"
MALFORMED = "malformed"
REPORTED = "reported"  # in an imported result, whose text stays as it was recorded
IMPORTED = "imported"  # the stop reason of a conversation that was recorded elsewhere
# The error codes that say the call itself was wrong, whatever the phone's settings and permissions.
INVALID = frozenset({MALFORMED, "unknown_tool", "invalid_argument", "not_found"})


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


@dataclass(frozen=True)
class Action:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


@dataclass(frozen=True)
class Observation:
    text: str
    error: str | None = None  # a code, such as `not_found`
    ends: Literal["finished", "refused", "gave_up"] | None = None  # set by the actions with which the agent stops
    screen: str | None = None  # the text view after a turn's last action
    touched: tuple[int, ...] = ()  # x and y of a tap, or of both ends of a drag
    approved: bool | None = None  # the user's decision, where one was asked for
    internal: bool = False  # the call went to the team's board, and not to the phone

    def __str__(self) -> str:
        text = f"error: {self.text}" if self.error and self.error != REPORTED else self.text
        return text if self.screen is None else f"{text}\n{self.screen}"


@dataclass(frozen=True)
class Step:
    """One call of a reference solution."""

    action: Action
    why: str = ""
    confirm: Action | None = None  # a read whose result holds `shows` once the write has really happened
    shows: str = ""

    def confirmed_by(self, read: "Step", shows: str) -> "Step":
        return Step(self.action, self.why, read.action, shows)


@dataclass(frozen=True)
class Tokens:
    """The exact tokens of one model call.

    When the previous call's context and output are a prefix of this call's context, `continues` is true and
    `prompt` holds only what follows them. Otherwise `prompt` is the whole context.
    """

    prompt: tuple[int, ...]
    output: tuple[int, ...]
    continues: bool = False
    logprobs: tuple[float, ...] = ()  # empty when the output was written and not sampled


@dataclass(frozen=True)
class Cost:
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0  # the part of the output that comes before the call
    money: float = 0.0  # at the prices that an endpoint was given, even where the reply came from its cache

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.money + other.money,
        )


@dataclass(frozen=True)
class Reply:
    """One decision. A reply without actions is malformed, and `problem` may say why.

    With a `failure` there was no decision: the service behind the policy broke, and the model is not to be blamed.
    """

    actions: tuple[Action, ...] = ()
    thought: str = ""
    text: str | None = None  # as a model wrote it; None when the reply was built from its parts
    problem: str = ""
    tokens: Tokens | None = None
    cost: Cost = Cost()
    reasoning: str = ""  # what a served model thought apart from its reply; it is never shown again or trained on
    failure: str = ""


@dataclass(frozen=True)
class Turn:
    reply: Reply
    observations: tuple[Observation, ...]  # one for each action that ran; a batch stops at its first error
    role: str = "agent"
    parent: int | None = None  # index of the turn that delegated this one
    masked: str | None = None  # why the turn is left out of the loss
    user: str | None = None  # what the user said after it, in an imported conversation

    @property
    def error(self) -> str | None:
        return self.observations[-1].error if self.observations else None

    @property
    def internal(self) -> bool:
        """Whether it was only talk within a team, of which the phone saw nothing."""
        return bool(self.observations) and all(seen.internal for seen in self.observations)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    progress: float
    reason: str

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
class Context:
    """What a policy is given for one decision."""

    handle: Hashable  # the same for every turn of an episode
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    max_tokens: int
    seed: int = 0
    observations: tuple[Observation, ...] = ()  # of the previous turn, with their error codes
    task: Any = None  # privileged: read by the oracle and the demonstrator, never shown to a model
    screen: Any = None  # the current `agentlab.emulator.Screen`, where the interface has one
    role: str = "agent"
    board: Any = None  # privileged, like `task`: all that a team has said and seen, of which a role is shown a part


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


class Environment(Protocol):
    @property
    def tools(self) -> tuple[ToolSpec, ...]: ...

    def reset(self) -> None: ...

    def step(self, action: Action) -> Observation:
        """A bad call gives an error observation. A broken device raises `EnvironmentFailure`."""

    def evidence(self) -> Evidence: ...
