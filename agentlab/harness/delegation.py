"""Sub-agents at work: what one is told, what it may call, and what goes back to whoever delegated.

Their turns come between two turns of whoever delegated, in the same loop.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.emulator import ASSISTANT_APP
from agentlab.emulator.tools import App, Text, ToolError
from agentlab.episode import (
    ACTOR,
    SPECIALIST,
    Action,
    Assignment,
    Context,
    Episode,
    Handoff,
    Observation,
    ToolSpec,
    Turn,
)
from agentlab.errors import InputError, unknown
from agentlab.harness.agent import Agent
from agentlab.tasks.sub_agents import ENDINGS, SubAgent, everyone
from agentlab.tasks.task import Task

INSTRUCTIONS = {
    SPECIALIST: "You do one job on a phone for another agent. Stop with done or answer.",
    ACTOR: "You do one job for another agent on a phone's screen, on which a number follows each element. "
    "Stop with terminate.",
}
HANDED, REPORTED = Observation("handed over"), Observation("reported")
OUT_OF_BUDGET, FAILED = "out_of_budget", "sub_agent_failed"
CUT_OFF = {
    "turn_budget": Observation("unfinished, out of turns", OUT_OF_BUDGET),
    "token_budget": Observation("unfinished, out of tokens", OUT_OF_BUDGET),
    "malformed": Observation("unfinished, stuck", FAILED),
    "repeating": Observation("unfinished, stuck", FAILED),
}
_calls = App("delegation")


@_calls.writes
def hand_over(_: object, goal: Text) -> str:
    """Hand a goal to a sub-agent, which sees nothing else, and get its result."""
    return goal


def _spec(agent: SubAgent) -> ToolSpec:
    spec, apps = _calls.tools["hand_over"].spec, [app for each in everyone([agent]) for app in each.apps]
    means = ["the screen"] * agent.screen + list(dict.fromkeys(apps))
    return replace(spec, name=agent.name, description=f"{spec.description} It has {', '.join(means)}.")


def withheld(task: Task) -> set[str]:
    """The tools that only sub-agents have."""
    if not task.sub_agents:
        return set()
    from agentlab.emulator.screen.actions import app as screen

    agents, apps = list(everyone(task.sub_agents)), {app.name: app for app in task.apps}
    names = [*(name for app in task.apps for name in app.tools), *screen.tools, *(agent.name for agent in agents)]
    for agent in agents:
        if names.count(agent.name) > 1:
            raise InputError(f"sub-agent {agent.name}: a tool or another sub-agent has that name")
        for name in (name for name in agent.apps if name not in apps or apps[name] is ASSISTANT_APP):
            raise unknown(f"app of sub-agent {agent.name}", name, sorted(apps.keys() - {ASSISTANT_APP.name}))
    return {tool for agent in agents for name in agent.apps for tool in apps[name].tools}


def with_sub_agents(tools: Sequence[ToolSpec], agents: Sequence[SubAgent]) -> tuple[ToolSpec, ...]:
    return (*tools, *map(_spec, agents))


def no_such_tool(action: Action) -> Observation:
    """To an agent that lacks a tool, the phone does not have it."""
    return Observation(f"no tool named {action.name}", "unknown_tool")


class Errand(Agent):
    """A sub-agent with one goal. `turn` is the index of the turn that delegates it."""

    parent: int

    def __init__(self, agent: SubAgent, goal: str, by: Agent, assignment: Assignment, turn: int) -> None:
        environment = by.task.through(by.environment, "gui") if agent.screen else by.environment
        super().__init__(by.task, by.harness, environment, assignment, by.seed)
        self.agent, self.assignment, self.parent, self.sub_agents = agent, assignment, turn, agent.sub_agents
        self.max_turns, self.max_tokens = agent.turn_budget, agent.max_tokens or self.max_tokens
        self.screenshots = self.harness.actor_screenshots if agent.screen else "none"
        own = {*ENDINGS, *(tool for app in self.task.apps if app.name in agent.apps for tool in app.tools)}
        # No sub-agent can ask the user, who spoke to the planner.
        tools = [tool for tool in environment.tools if (tool.name != "ask_user" if agent.screen else tool.name in own)]
        self.told = Handoff(INSTRUCTIONS[self.role], goal, with_sub_agents(tools, agent.sub_agents), self.look())

    @property
    def role(self) -> str:
        return ACTOR if self.agent.screen else SPECIALIST

    def context(self, turns: Sequence[Turn]) -> Context:
        """Policies tell turns apart by the number of messages, so each goal needs a seed of its own."""
        return replace(super().context(turns), assignment=self.assignment, seed=self.seed + (self.parent + 1 << 32))

    def answer(self, action: Action) -> Observation | None:
        if all(tool.name != action.name for tool in self.told.tools):
            seen = no_such_tool(action)
        elif action.name in (("terminate",) if self.agent.screen else ENDINGS):
            seen = self._report(action)
        else:
            return None
        self.environment.note(action, seen)
        return seen

    def _report(self, action: Action) -> Observation:
        """A call by which it stops ends its errand and not the episode, so the phone never runs it."""
        from agentlab.emulator.screen.actions import app as screen

        try:
            given = (screen if self.agent.screen else ASSISTANT_APP).tools[action.name].validate(action.arguments)
        except ToolError as error:
            return Observation(str(error), error.code)
        if action.name == "refuse" or given.get("status") == "refused":
            self.result = Observation("it refused", FAILED)
        elif given.get("status") == "failure":
            self.result = Observation("it gave up", FAILED)
        else:
            self.result = Observation(given.get("text") or given.get("answer", "").strip() or "done")
        return REPORTED

    def outcome(self, turns: Sequence[Turn], recorded: Episode | None) -> Observation | None:
        """What goes back, once it has stopped. A replay has no budgets, so its record says when it was cut off."""
        if self.result:
            return self.result
        if not recorded:
            return CUT_OFF.get(self.exhausted(turns) or "")
        if self.own(recorded.turns[len(turns) :]):
            return None
        return next((turn.handoff.result for turn in recorded.turns[self.parent :][:1] if turn.handoff), None)


def delegated(
    by: Agent, action: Action, episode: Hashable, turn: int, earlier: Sequence[Assignment]
) -> Errand | Observation | None:
    """The errand that the action begins, or what is wrong with its goal. None if it names no sub-agent."""
    if (agent := next((each for each in by.sub_agents if each.name == action.name), None)) is None:
        return None
    if (goal := _calls.call(None, replace(action, name="hand_over"))).error:
        return goal
    assignment = Assignment(episode, agent.name, sum(each.agent == agent.name for each in earlier))
    return Errand(agent, goal.text, by, assignment, turn)
