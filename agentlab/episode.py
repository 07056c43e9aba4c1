"""What every layer shares: the record of an episode, and what a policy and an environment must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from agentlab.errors import InputError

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

AGENT = "agent"  # the role of a single agent, and of a planner with sub-agents
ACTING = ("actor", "worker")  # the roles of a team that operate the screen
SPECIALIST, ACTOR = SUB_AGENTS = ("specialist", "actor")  # the roles of sub-agents: with tools, and on the screen
ROLES = (AGENT, "planner", "actor", "memory", "manager", "worker", "reflector", "notetaker", SPECIALIST)
TRANSIENT = "transient"
MALFORMED = "malformed"
REPORTED = "reported"  # the error of an imported result, whose text stays as it was recorded
EARLIER = "an earlier step"  # why a turn is masked that was taken before the agent took over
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
class Image:
    """A picture in an observation or a message, as the bytes of a PNG file."""

    png: bytes = field(repr=False)
    width: int
    height: int

    def _repr_png_(self) -> bytes:
        return self.png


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
    images: tuple[Image, ...] = ()  # a model is shown those of its latest turn
    pinned: bool = False  # the latest such text stays in view when its turn has left the context, as a note must
    target: tuple[int, ...] = field(default=(), compare=False)  # left, top, right and bottom of what was touched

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
    version: int = 0  # in RL, the steps that the weights had taken when the reply was begun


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

    Where a model's convention is to speak to the user without a call, its format gives that as `prose`, and the rollout
    fills in the action that it stands for.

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
    prose: str = ""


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
    role: str = AGENT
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
    def pointed(self) -> "Turn":
        """With the points that were touched in place of element numbers. Typing into an element is a tap first."""
        pairs: list[tuple[Action, Observation]] = []
        for action, seen in zip(self.reply.actions, self.observations, strict=False):
            if "element" in action.arguments and seen.touched and action.name != "select":
                rest = {name: value for name, value in action.arguments.items() if name not in ("element", "onto")}
                points = dict(zip(("x", "y", "x2", "y2"), seen.touched, strict=False))
                if action.name == "type":
                    pairs.append((Action("click", points), Observation("ok", touched=seen.touched, target=seen.target)))
                    points = {}
                if "x2" in points:
                    rest.pop("direction", None)
                action = Action(action.name, rest | points)
            pairs.append((action, seen))
        actions = (*(action for action, _ in pairs), *self.reply.actions[len(self.observations) :])
        if actions == self.reply.actions:
            return self
        reply = replace(self.reply, actions=actions, text=None)
        return replace(self, reply=reply, observations=tuple(seen for _, seen in pairs))

    @property
    def error(self) -> str | None:
        return self.observations[-1].error if self.observations else None

    @property
    def internal(self) -> bool:
        """Whether it was only talk within a team, of which the phone saw nothing."""
        return bool(self.observations) and all(seen.internal for seen in self.observations)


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
    images: tuple[Image, ...] = ()  # the screenshot before the first turn
    max_history: int | None = None  # the most turns that a context held
    past_screenshots: int = 0  # the earlier turns whose images a context held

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


class RecordedScreen(NamedTuple):
    """As much as a record keeps of a screen: its text view, and its size in pixels."""

    prompt: str
    size: tuple[int, int]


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
    screen: Any = None  # the environment's `shown`, such as a phone's `Screen`
    role: str = AGENT
    board: Any = None  # privileged, like `task`: all that a team has said and seen, of which a role is shown a part
    given: tuple[str, ...] = ()  # the records and skills that the messages hold
    assignment: Assignment | None = None  # for a sub-agent
    schema: Mapping[str, Any] | None = None  # that the reply must fit, as JSON and in place of a call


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
    """The evidence of a phone: its tables, and the calls that it was given."""

    before: State
    after: State
    calls: tuple[Call, ...]
    given: tuple[str, ...] = ()  # the records and skills that reached the agent, asked for or not


class Environment(ABC):
    """What an agent acts in, for one episode. A subclass needs `tools`, `step` and `evidence`.

    Making one must be cheap and touch nothing, since it may only be asked what it can do. Start things in `reset`.
    """

    instructions = "Use the tools to reach the goal."
    replays = False  # whether the same actions always give the same observations, and touch nothing outside
    real = False  # whether a sensitive action needs `Harness.approve`
    repeatable = True  # whether an episode may start again elsewhere, even after a sensitive action
    goal: str | None = None  # set by `reset` where the environment words the task itself, as a benchmark's page does
    past: Episode | None = None  # set by `reset` where the agent takes over after these recorded turns and images
    capacity: int | None = None  # how many of its kind may be open at a time. They are then stepped in threads
    reroutes = 0  # with a capacity, how often an episode starts again in a new one when this one breaks

    @property
    @abstractmethod
    def tools(self) -> tuple[ToolSpec, ...]: ...

    @abstractmethod
    def step(self, action: Action) -> Observation:
        """A bad call gives an error observation. A broken device raises `EnvironmentFailure`."""

    @abstractmethod
    def evidence(self) -> Any:
        """What the task's verifier sees and the agent does not. Later steps must leave this value as it is."""

    def reset(self) -> None:
        """Called before the first turn."""

    def close(self) -> None:
        """Let go of all that it holds. It may be called twice."""

    def observe(self) -> str | None:
        """What the agent is told unasked, at the start and after each turn, such as the text of a screen."""
        return None

    @property
    def shown(self) -> Any:
        """What `observe` last described, as data for an oracle or for a policy that points at it."""
        return None

    @property
    def seconds(self) -> int | None:
        """Since Monday 0:00, on a simulated clock. None is the real time."""
        return None

    def picture(self, marks: bool = False) -> Image:
        """For a harness that asks for screenshots. With `marks` it shows the numbers of the elements."""
        raise InputError(f"screenshots need the method picture(marks), which {type(self).__name__} lacks")

    def sensitive(self, action: Action) -> Action | None:
        """What the action would do, if that needs the user's approval."""
        return None

    def note(self, action: Action, observation: Observation) -> None:
        """Hear of a call that the harness answered in its place, such as one that the user declined."""

    def fork(self) -> "Environment | None":
        """An independent copy with the same past and future, if it can make one."""
        return None


class Environments:
    """Opens an environment for each task. With a `capacity`, that many episodes run at a time, each in a thread.

    An episode whose environment breaks starts again, up to `reroutes` times.
    """

    capacity: int | None = None
    reroutes = 0

    def __init__(self, opening: Callable[[Any], Environment]) -> None:
        self._opening = opening

    def __call__(self, task: Any) -> Environment:
        return self._opening(task)

    def interrupt(self) -> None:
        """Make the calls that are now waiting for an environment fail."""
