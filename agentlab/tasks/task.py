"""A task: its goal, its environment, its verifier and its reference solution."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from agentlab.emulator import App, Faults, Phone
from agentlab.emulator.tools import Tool, ToolError
from agentlab.episode import (
    Action,
    Assignment,
    Context,
    Environment,
    Environments,
    Episode,
    Evidence,
    Interface,
    Reply,
    State,
    Step,
    Verdict,
)
from agentlab.errors import InputError, first_problem
from agentlab.tasks.checks import Check, Place, inspected, needed, plain, verdict
from agentlab.tasks.skills import Skills
from agentlab.tasks.solvers import Solver, solving
from agentlab.tasks.sub_agents import ENDINGS, SubAgent, flattened


def step(tool: str, why: str = "", /, **arguments: Any) -> Step:
    """One call of a reference solution, with the reason that a demonstrator may give for it."""
    return Step(Action(tool, arguments), why)


T = TypeVar("T")
Verifier = Callable[[Any], bool | Verdict]  # of an environment's evidence
NEVER_ENDS = 'the reference solution never ends the episode; let a tool return Observation(..., ends="finished")'
PHONES = ("checks", "apps", "user", "says", "sub_agents", "devices")  # the fields that only a phone's task may have
DONE = step("done", "That is all.")


@dataclass(frozen=True)
class Scenario:
    """What a template returns. Without checks it is a free goal, which no verifier can pass.

    The checks alone are enough to evaluate a model and for RL. The oracle and its demonstrations need the solution.

    `user` holds the replies to `ask_user`. Each of `says` is spoken after the next successful call of its tool. After
    "done", which stands for any way of finishing, the episode goes on and the agent must finish again.
    """

    goal: str
    solution: Sequence[Step] = ()
    checks: Sequence[Check] = ()
    user: Sequence[str] = ()
    faults: Faults | None = None  # None takes the suite's
    says: Sequence[tuple[str, str]] = ()  # what the user says unasked, in order: a tool, and the words after its call
    environment: Callable[["Task"], Environment] | None = None  # None is the simulated phone
    verifier: Verifier | None = None  # in place of the checks
    solver: Solver | None = None  # in place of the solution, where each step depends on what the environment shows


@dataclass(frozen=True)
class Task:
    """A goal, a way to open its environment, a verifier of that environment's evidence, and perhaps a solution.

    Without an `environment` it is on the simulated phone, which `apps`, `state`, `user` and `faults` describe. Without
    a `verifier` it is judged by its `checks` of that phone.
    """

    goal: str
    apps: tuple[App, ...] = ()
    state: State = field(default_factory=dict, repr=False)
    solution: tuple[Step, ...] = ()
    checks: tuple[Check, ...] = ()
    user: tuple[str, ...] = ()
    faults: Faults = field(default_factory=Faults)
    suite: str = ""
    template: str = ""
    seed: int = 0
    split: str = ""
    held_out: bool = False
    devices: Callable[[], Environments] | None = field(default=None, repr=False)  # gives the pool that it runs on
    capability: str = ""
    skills: Skills | None = field(default=None, repr=False)  # what `load_skill` loads; None leaves that action out
    sub_agents: tuple[SubAgent, ...] = ()
    says: tuple[tuple[str, str], ...] = ()
    environment: Callable[["Task"], Environment] | None = field(default=None, repr=False)
    verifier: Verifier | None = field(default=None, repr=False)
    solver: Solver | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in PHONES if self.environment else ():
            if getattr(self, name):
                raise InputError(f"{self.name} has an environment of its own, so it takes a verifier and no {name}")
        if self.verifier and self.checks:
            raise InputError(f"{self.name} has both checks and a verifier; give one of the two")
        if self.solver and (self.solution or not self.environment):
            raise InputError(f"{self.name} has a solver, so it needs an environment of its own and takes no solution")

    @property
    def name(self) -> str:
        return repr(self.template or self.goal)

    @property
    def judged(self) -> bool:
        return bool(self.checks or self.verifier)

    @property
    def solvable(self) -> bool:
        """Whether the oracle can play it."""
        return bool(self.solution or self.solver)

    def played_in(self, episode: Episode) -> bool:
        """An environment may have worded the episode's goal itself."""
        named = self.suite and (self.template, self.seed) == (episode.template, episode.task_seed)
        return self.goal == episode.goal or bool(self.environment and named)

    @property
    def max_turns(self) -> int | None:
        """Room for the reference solution twice over, and for a few retries."""
        return (
            2 * (len(self.solution) + 2 * sum(s.confirm is not None for s in self.solution)) + 4
            if self.solution
            else None
        )

    def open(self) -> Environment:
        """A new environment. That of a phone's task is the sandbox, which reaches no device, simulator or server."""
        if not self.environment:
            return self.phone()
        try:
            return self.through(self.environment(self), "tools")
        except TypeError as error:
            raise InputError(f"{self.name}: its environment is called with the task, and raised: {error}") from error

    def conforming(self, kind: Any, value: T, what: str) -> T:
        """What a user's environment or verifier gave, checked at once and not only when it is stored."""
        if not (self.environment or self.verifier):
            return value
        try:
            return _adapter(kind).validate_python(vars(value) if type(value) is kind else value)
        except ValidationError as error:
            cause = f" ({first_problem(error)})" if type(value) is kind else ""
            raise InputError(f"{self.name}: {what}, not {value!r:.100}{cause}") from None

    def through(self, environment: Environment, interface: Interface, shuffle: int | None = None) -> Environment:
        """Its environment as that interface presents it. `shuffle` seeds the numbering of a screen's elements."""
        if not isinstance(environment, Environment):
            raise InputError(
                f"{self.name}: {type(environment).__name__} must be a subclass of agentlab.episode.Environment"
            )
        if interface == "tools":
            return environment
        from agentlab.emulator.screen.environment import on_screen

        return on_screen(environment, interface, shuffle)

    def verify(self, evidence: Any) -> Verdict:
        if not self.judged:
            return Verdict("failure", 0.0, "not judged: the task has no checks")
        if not self.verifier:
            return verdict(self.checks, evidence, self.phone, self._lookups)
        if isinstance(found := self.verifier(evidence), Verdict):
            return self.conforming(Verdict, found, "its verifier must return a valid Verdict")
        if type(found).__name__ != "bool":  # NumPy's has that name too
            raise InputError(f"{self.name}: its verifier must return True, False or a Verdict, not {found!r:.60}")
        return (
            Verdict("success", 1.0, "the verifier passed it")
            if found
            else Verdict("failure", 0.0, "the verifier failed it")
        )

    def phone(self) -> Phone:
        """The sandbox of a phone's task."""
        if self.environment:
            raise InputError(f"this needs a task on the phone, and {self.name} has an environment of its own")
        return Phone(self.apps, self.state, seed=self.seed, faults=self.faults, user=self.user)

    def reference(self) -> tuple[Step, ...]:
        """The solution, for an oracle that cannot play without one."""
        if not self.solution:
            raise InputError(
                f"the oracle follows a reference solution, and {self.name} has none. "
                "Give its Scenario a solution, or let a model play it"
            )
        return self.solution

    def part(self, assignment: Assignment | None) -> "Task":
        """For the oracle: a sub-agent's share of the solution, from the state that the steps before it leave.

        A sub-agent that is handed more goals than the solution gives it has nothing left to do, and gives its last
        answer again.
        """
        solution = self.reference()
        if assignment is None:
            return self
        phone, number, last = replace(self, faults=Faults()).phone(), 0, DONE
        for each in flattened(solution):
            if each.steps and each.action.name == assignment.agent:
                if number == assignment.number:
                    return replace(self, state=phone.state, solution=each.steps)
                number, last = number + 1, each.steps[-1]
            phone.step(each.action)
        return replace(self, solution=(last,))

    def moves(self, context: Context) -> Generator[Reply, Context, None]:
        """For the oracle: a solver's moves, or a GUI actor's share of the solution. It is sent each next context."""
        if self.solver:
            return (yield from solving(self.solver, context))
        from agentlab.tasks.gui import GuiOracle

        oracle, part = GuiOracle(batched=False), self.part(context.assignment)
        while True:
            context = yield oracle.act([replace(context, task=part)])[0]

    def inspect(self, evidence: Evidence, spared: Collection[Place] = ()) -> tuple[list[Check], list[Check], list[str]]:
        """The checks that are met, those that are not yet, and the harms done. A change to `spared` records is none."""
        return inspected(self.checks, evidence, self.phone, spared)

    def checked(self, evidence: Evidence) -> set[Place]:
        """The records whose changes make a plain check hold."""
        return needed(self.checks, evidence, self.phone)

    def _lookups(self, evidence: Evidence) -> tuple[int, int]:
        """How many of the reference solution's reads the agent made. They earn progress, but no task needs them."""
        tools = {name: tool for app in self.apps for name, tool in app.tools.items()}
        reads = [s.action for s in flattened(self.solution[:-1]) if s.action.name not in ("ask_user", *ENDINGS)]
        lookups = [action for action in reads if action.name in tools and not tools[action.name].writes]
        made = [_gist(call.action) for call in evidence.calls if not call.observation.error]
        return sum(_gist(_as_run(tools[action.name], action)) in made for action in lookups), len(lookups)


_adapter = cache(TypeAdapter)


def _as_run(tool: Tool, action: Action) -> Action:
    """The call as the phone records it, with its defaults filled in."""
    try:
        return Action(action.name, tool.validate(action.arguments))
    except ToolError:
        return action


def _gist(action: Action) -> tuple[str, dict[str, Any]]:
    return action.name, {name: plain(value) for name, value in action.arguments.items()}
