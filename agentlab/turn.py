"""The record of one turn. Import its names from `agentlab.episode`."""

from dataclasses import dataclass, field
from typing import Any, Literal

REPORTED = "reported"  # in an imported result, whose text stays as it was recorded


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
    gives: tuple[str, ...] = ()  # the records and skills that it holds, such as `memory 3` and `skill focus`
    reminder: str = ""  # from the user's memory, where one came due in this turn

    def __str__(self) -> str:
        text = f"error: {self.text}" if self.error and self.error != REPORTED else self.text
        text = f"{text}\n{self.reminder}" if self.reminder else text
        return text if self.screen is None else f"{text}\n{self.screen}"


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
class Handoff:
    """All that a sub-agent was told, and what came back. There is no result if the episode ended first."""

    instructions: str
    goal: str
    tools: tuple[ToolSpec, ...]
    screen: str | None = None
    result: Observation | None = None


@dataclass(frozen=True)
class Turn:
    reply: Reply
    observations: tuple[Observation, ...]  # one for each action that ran; a batch stops at its first error
    role: str = "agent"
    parent: int | None = None  # index of the turn that delegated this one
    masked: str | None = None  # why the turn is left out of the loss
    user: str | None = None  # what the user said after it, unasked
    handoff: Handoff | None = None  # where its last action handed a goal to a sub-agent

    @property
    def told(self) -> tuple[Observation, ...]:
        """The observations as its agent sees them: a sub-agent's result answers the action that delegated."""
        result = self.handoff and self.handoff.result
        return (*self.observations[:-1], result) if result else self.observations

    @property
    def error(self) -> str | None:
        return self.observations[-1].error if self.observations else None

    @property
    def internal(self) -> bool:
        """Whether it was only talk within a team, of which the phone saw nothing."""
        return bool(self.observations) and all(seen.internal for seen in self.observations)
