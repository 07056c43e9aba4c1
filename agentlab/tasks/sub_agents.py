"""The sub-agents that a task offers, and the part of a reference solution that is theirs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentlab.episode import Action, Step
from agentlab.errors import InputError

MAX_DEPTH = 2  # of sub-agents below the planner
TURNS, SCREEN_TURNS = 10, 40
ENDINGS = ("answer", "refuse", "done")


@dataclass(frozen=True)
class SubAgent:
    """Its `name` is the action that hands it a goal. Whoever delegates to it lacks the tools of its `apps`.

    With `screen` it is the GUI actor, which works the phone's screen. Otherwise it is a specialist, which calls the
    tools of its apps. The budgets are for each goal, and `max_tokens` is by default that of the harness for an episode.
    """

    name: str
    apps: Sequence[str] = ()
    screen: bool = False
    max_turns: int | None = None
    max_tokens: int | None = None
    sub_agents: Sequence["SubAgent"] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z]\w{0,63}", self.name, re.ASCII):
            raise InputError(f"a sub-agent's name is that of an action, such as calendar_agent, not {self.name!r}")
        apps = (self.apps,) if isinstance(self.apps, str) else self.apps
        object.__setattr__(self, "apps", tuple(getattr(app, "name", app) for app in apps))
        object.__setattr__(self, "sub_agents", listed(self.sub_agents))
        if not (self.apps or self.screen or self.sub_agents):
            raise InputError(f"sub-agent {self.name} has nothing to work with: give it apps, or screen=True")
        if self.screen and self.sub_agents:
            raise InputError(f"sub-agent {self.name} works the screen, so it has no sub-agents of its own")
        if any(budget is not None and budget < 1 for budget in (self.max_turns, self.max_tokens)):
            raise InputError(f"sub-agent {self.name}: max_turns and max_tokens must be 1 or more")
        if self.depth > MAX_DEPTH:
            raise InputError(f"sub-agent {self.name}: sub-agents may be {MAX_DEPTH} deep, not {self.depth}")

    @property
    def depth(self) -> int:
        return 1 + max((each.depth for each in self.sub_agents), default=0)

    @property
    def turn_budget(self) -> int:
        return self.max_turns or (SCREEN_TURNS if self.screen else TURNS)


def listed(agents: SubAgent | Sequence[SubAgent]) -> tuple[SubAgent, ...]:
    found = tuple(agents) if isinstance(agents, list | tuple) else (agents,)
    for other in (each for each in found if not isinstance(each, SubAgent)):
        raise InputError(f"sub_agents must be a list of SubAgent, and holds {other!r:.80}")
    return found


def everyone(agents: Sequence[SubAgent]) -> Iterator[SubAgent]:
    for agent in agents:
        yield agent
        yield from everyone(agent.sub_agents)


def delegate(agent: SubAgent, goal: str, *steps: Step, why: str = "Hand it over.") -> Step:
    """The step of a reference solution that hands over a goal. `steps` are the sub-agent's, as tool calls."""
    if not isinstance(agent, SubAgent) or not all(isinstance(each, Step) for each in steps):
        raise InputError("delegate takes a SubAgent, its goal, and then its steps one by one")
    if not steps or steps[-1].action.name not in ENDINGS:
        raise InputError(f"the steps of {agent.name} must end with DONE, or with the answer that it gives back")
    return Step(Action(agent.name, {"goal": goal}), why, steps=steps)


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """In the order in which they are made, without the steps by which sub-agents stop."""
    for step in steps:
        yield step
        yield from (inner for inner in flattened(step.steps) if inner.action.name not in ENDINGS)
