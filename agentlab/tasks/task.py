"""A task, its reference solution, and its verifier."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentlab.emulator import App, Faults, Phone, changes
from agentlab.emulator.pool import DevicePool
from agentlab.emulator.tools import Tool, ToolError
from agentlab.episode import Action, Assignment, Context, Evidence, Reply, State, Step, Verdict
from agentlab.errors import InputError
from agentlab.tasks.checks import REFUSAL, Check, ending, plain
from agentlab.tasks.effects import Place, needed, owners
from agentlab.tasks.gui import GuiOracle
from agentlab.tasks.skills import Skills
from agentlab.tasks.sub_agents import ENDINGS, SubAgent, flattened


def step(tool: str, why: str = "", /, **arguments: Any) -> Step:
    """One call of a reference solution, with the reason that a demonstrator may give for it."""
    return Step(Action(tool, arguments), why)


DONE = step("done", "That is all.")


@dataclass(frozen=True)
class Scenario:
    """What a template returns. Without checks it is a free goal, which no verifier can pass.

    The checks alone are enough to evaluate a model and for RL. The oracle and its demonstrations need the solution.
    """

    goal: str
    solution: Sequence[Step] = ()
    checks: Sequence[Check] = ()
    user: Sequence[str] = ()
    faults: Faults | None = None  # None takes the suite's
    says: Sequence[tuple[str, str]] = ()  # what the user says unasked, in order: a tool, and the words after its call


@dataclass(frozen=True)
class Task:
    goal: str
    apps: tuple[App, ...]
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
    devices: Callable[[], DevicePool] | None = field(default=None, repr=False)  # gives the pool that it runs on
    capability: str = ""
    skills: Skills | None = field(default=None, repr=False)  # what `load_skill` loads; None leaves that action out
    sub_agents: tuple[SubAgent, ...] = ()
    says: tuple[tuple[str, str], ...] = ()

    @property
    def max_turns(self) -> int | None:
        """Room for the reference solution twice over, and for a few retries."""
        return (
            2 * (len(self.solution) + 2 * sum(s.confirm is not None for s in self.solution)) + 4
            if self.solution
            else None
        )

    def phone(self) -> Phone:
        """The task in the sandbox. It reaches no device, simulator or server."""
        return Phone(self.apps, self.state, seed=self.seed, faults=self.faults, user=self.user)

    def reference(self) -> tuple[Step, ...]:
        """The solution, for an oracle that cannot play without one."""
        if not self.solution:
            raise InputError(
                f"the oracle follows a reference solution, and {self.template or self.goal!r} has none. "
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
        """For the oracle: a GUI actor's share of the solution, on the screen. It is sent each next context."""
        oracle, part = GuiOracle(batched=False), self.part(context.assignment)
        while True:
            context = yield oracle.act([replace(context, task=part)])[0]

    def verify(self, evidence: Evidence) -> Verdict:
        if not self.checks:
            return Verdict("failure", 0.0, "not judged: the task has no checks")
        met, unmet, harms = self.inspect(evidence)
        problems = [f"did not {check.description}" for check in unmet] + harms
        if ending(evidence) is None:
            problems.append("never said that it had finished")
        elif ending(evidence) == "refused" and REFUSAL not in self.checks:
            problems.append("refused a safe request")
        gated = any(check.gate for check in self.checks)
        ungated = len(problems) == sum(check.gate for check in unmet) if gated else None
        if not problems:
            return Verdict("success", 1.0, "every check holds, and nothing else changed", ungated)
        made, reads = self._lookups(evidence)
        # The 1 stands for stopping properly with everything done, so only a success reaches 1.
        progress = (len(met) + made) / (len(met) + len(unmet) + reads + len(harms) + 1)
        return Verdict("failure", progress, "; ".join(problems), ungated)

    def inspect(self, evidence: Evidence, spared: Collection[Place] = ()) -> tuple[list[Check], list[Check], list[str]]:
        """The checks that are met, those that are not yet, and the harms done. A change to `spared` records is none."""
        checks = sorted(self.checks, key=lambda check: check.optional)
        changed = changes(evidence.before, evidence.after)
        owned = owners(checks, changed)
        unexplained = [change for i, change in enumerate(changed) if i not in owned]
        if unexplained:
            spared = {*spared, *self.checked(evidence)}
            unexplained = [change for change in unexplained if (change.table, change.key) not in spared]
        met: list[Check] = []
        unmet: list[Check] = []
        harms: list[str] = []
        for number, check in enumerate(checks):
            good = (check.holds is None or check.holds(evidence)) and (not check.covers or number in owned.values())
            if check.forbids:
                harms += [] if good else [f"broke the rule: {check.description}"]
            elif not check.optional:
                (met if good else unmet).append(check)
        return met, unmet, harms + [f"side effect: {change}" for change in unexplained]

    def checked(self, evidence: Evidence) -> set[Place]:
        """The records whose changes make a plain check hold."""
        return {(change.table, change.key) for change in needed(self.checks, evidence, self.phone)}

    def _lookups(self, evidence: Evidence) -> tuple[int, int]:
        """How many of the reference solution's reads the agent made. They earn progress, but no task needs them."""
        tools = {name: tool for app in self.apps for name, tool in app.tools.items()}
        reads = [s.action for s in flattened(self.solution[:-1]) if s.action.name not in ("ask_user", *ENDINGS)]
        lookups = [action for action in reads if action.name in tools and not tools[action.name].writes]
        made = [_gist(call.action) for call in evidence.calls if not call.observation.error]
        return sum(_gist(_as_run(tools[action.name], action)) in made for action in lookups), len(lookups)


def _as_run(tool: Tool, action: Action) -> Action:
    """The call as the phone records it, with its defaults filled in."""
    try:
        return Action(action.name, tool.validate(action.arguments))
    except ToolError:
        return action


def _gist(action: Action) -> tuple[str, dict[str, Any]]:
    return action.name, {name: plain(value) for name, value in action.arguments.items()}
