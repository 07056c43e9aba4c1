"""A sub-agent at work on one goal: what it is told, what it may call, and what goes back to whoever delegated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentlab.emulator import ASSISTANT_APP, App, Phone, ScreenEnvironment, SimulatedDevice, ToolError
from agentlab.emulator.actions import app as ACTIONS
from agentlab.emulator.values import Text
from agentlab.episode import ACTOR, SPECIALIST, Action, Assignment, Episode, Handoff, Image, Observation, ToolSpec
from agentlab.errors import InputError, unknown
from agentlab.tasks import SubAgent, Task
from agentlab.tasks.sub_agents import ENDINGS, everyone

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
def hand_over(agent: SubAgent, goal: Text) -> str:
    """Hand a goal to a sub-agent, which sees nothing else, and get its result."""
    return goal


def goal_of(agent: SubAgent, action: Action) -> str:
    return hand_over(agent, **_calls.tools["hand_over"].validate(action.arguments))


def _spec(agent: SubAgent) -> ToolSpec:
    spec, apps = _calls.tools["hand_over"].spec, [app for each in everyone([agent]) for app in each.apps]
    means = ["the screen"] * agent.screen + list(dict.fromkeys(apps))
    return replace(spec, name=agent.name, description=f"{spec.description} It has {', '.join(means)}.")


def withheld(task: Task) -> set[str]:
    """The tools that only sub-agents have."""
    agents, apps = list(everyone(task.sub_agents)), {app.name: app for app in task.apps}
    names = [*(name for app in task.apps for name in app.tools), *ACTIONS.tools, *(agent.name for agent in agents)]
    for agent in agents:
        if names.count(agent.name) > 1:
            raise InputError(f"sub-agent {agent.name}: a tool or another sub-agent has that name")
        for name in (name for name in agent.apps if name not in apps or apps[name] is ASSISTANT_APP):
            raise unknown(f"app of sub-agent {agent.name}", name, sorted(apps.keys() - {ASSISTANT_APP.name}))
    return {tool for agent in agents for name in agent.apps for tool in apps[name].tools}


def with_sub_agents(tools: Sequence[ToolSpec], agents: Sequence[SubAgent]) -> tuple[ToolSpec, ...]:
    return (*tools, *map(_spec, agents))


def tools_of(agent: SubAgent, task: Task, environment: Any) -> tuple[ToolSpec, ...]:
    """No sub-agent can ask the user, who spoke to the planner."""
    own = {*ENDINGS, *(tool for app in task.apps if app.name in agent.apps for tool in app.tools)}
    kept = [tool for tool in environment.tools if (tool.name != "ask_user" if agent.screen else tool.name in own)]
    return with_sub_agents(kept, agent.sub_agents)


def on_screen(environment: Any, interface: str, shuffle: int | None) -> ScreenEnvironment:
    device = SimulatedDevice(environment) if isinstance(environment, Phone) else environment
    if not hasattr(device, "windows"):
        raise InputError(f"interface {interface!r} needs a screen, and {type(environment).__name__} has none")
    return ScreenEnvironment(device, hybrid=interface == "hybrid", shuffle=shuffle)


@dataclass
class Errand:
    """`parent` is the index of the turn that delegated it, and `environment` the phone or its screen."""

    agent: SubAgent
    assignment: Assignment
    parent: int
    handoff: Handoff
    environment: Any
    screen: Any = None
    image: Image | None = None
    result: Observation | None = None

    @property
    def role(self) -> str:
        return ACTOR if self.agent.screen else SPECIALIST

    def look(self, screenshots: str) -> str | None:
        if not self.agent.screen:
            return None
        self.screen = self.environment.look()
        self.image = None if screenshots == "none" else self.environment.screenshot(marks=screenshots == "marked")
        return self.screen.prompt

    def report(self, action: Action) -> Observation | None:
        """Take a call by which it stops. That ends its errand and not the episode, so the phone never runs it."""
        if action.name not in (("terminate",) if self.agent.screen else ENDINGS):
            return None
        try:
            given = (ACTIONS if self.agent.screen else ASSISTANT_APP).tools[action.name].validate(action.arguments)
        except ToolError as error:
            return Observation(str(error), error.code)
        if action.name == "refuse" or given.get("status") == "refused":
            self.result = Observation("it refused", FAILED)
        elif given.get("status") == "failure":
            self.result = Observation("it gave up", FAILED)
        else:
            self.result = Observation(given.get("text") or given.get("answer", "").strip() or "done")
        return REPORTED

    def as_recorded(self, episode: Episode, turns: int) -> Observation | None:
        """Its result in a stored episode, once it has had the turns that it had there."""
        if any(turn.parent == self.parent for turn in episode.turns[turns:]):
            return None
        return next((turn.handoff.result for turn in episode.turns[self.parent :][:1] if turn.handoff), None)
