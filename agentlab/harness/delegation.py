"""The turns of sub-agents within an episode. They come between two turns of whoever delegated, in the same loop."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from agentlab.emulator import ToolError
from agentlab.episode import (
    MALFORMED,
    Action,
    Assignment,
    Context,
    Episode,
    Handoff,
    Observation,
    Reply,
    ToolSpec,
    Turn,
)
from agentlab.errors import EnvironmentFailure
from agentlab.harness import errands
from agentlab.harness.errands import Errand
from agentlab.harness.harness import conversation
from agentlab.tasks import SubAgent

if TYPE_CHECKING:
    from agentlab.harness.rollout import Rollout


class Delegation:
    """In a replay, `recorded` says when each sub-agent was cut off, since the budgets of that harness are gone."""

    def __init__(self, rollout: "Rollout", recorded: Episode | None) -> None:
        self._rollout, self._recorded = rollout, recorded
        self._open: list[Errand] = []
        self.assignments: list[Assignment] = []

    @property
    def errand(self) -> Errand | None:
        """Whose turn it is. None is the planner's."""
        return self._open[-1] if self._open else None

    def turns(self, parent: int | None) -> list[Turn]:
        return [turn for turn in self._rollout.turns if turn.parent == parent]

    def tools(self, withheld: Collection[str]) -> tuple[ToolSpec, ...]:
        """The planner's."""
        kept = [tool for tool in self._rollout.environment.tools if tool.name not in withheld]
        return errands.with_sub_agents(kept, self._rollout.task.sub_agents)

    def hand_over(self, action: Action, agents: Sequence[SubAgent]) -> Observation | None:
        """Begin an errand, if the action names one of these sub-agents."""
        rollout, harness = self._rollout, self._rollout.harness
        if (agent := next((each for each in agents if each.name == action.name), None)) is None:
            return None
        try:
            goal = errands.goal_of(agent, action)
        except ToolError as error:
            return self._noted(action, Observation(str(error), error.code))
        environment = errands.on_screen(rollout.environment, "gui", None) if agent.screen else rollout.environment
        assignment = Assignment(rollout, agent.name, sum(each.agent == agent.name for each in self.assignments))
        handoff = Handoff("", goal, errands.tools_of(agent, rollout.task, environment))
        errand = Errand(agent, assignment, len(rollout.turns), handoff, environment)
        screen = errand.look(harness.actor_screenshots)
        errand.handoff = replace(handoff, instructions=errands.INSTRUCTIONS[errand.role], screen=screen)
        self._open.append(errand)
        self.assignments.append(assignment)
        return self._noted(action, errands.HANDED)

    def turn_down(self, action: Action) -> Observation:
        """To an agent that lacks a tool, the phone does not have it."""
        return self._noted(action, Observation(f"no tool named {action.name}", "unknown_tool"))

    def context(self) -> Context:
        rollout, errand = self._rollout, self._open[-1]
        handoff, turns = errand.handoff, self.turns(errand.parent)
        *earlier, last = conversation(handoff.instructions, handoff.goal, turns, handoff.screen)
        return Context(
            handle=errand.assignment,
            messages=(*earlier, replace(last, parts=(*last.parts, errand.image)) if errand.image else last),
            tools=handoff.tools,
            max_tokens=min(rollout.harness.max_reply_tokens, self._tokens_left(errand)),
            seed=rollout.seed + (errand.parent + 1 << 32),  # policies tell turns apart by the number of messages
            observations=turns[-1].told if turns else (),
            task=rollout.task,
            screen=errand.screen,
            role=errand.role,
            assignment=errand.assignment,
        )

    def advance(self, reply: Reply) -> None:
        rollout, errand = self._rollout, self._open[-1]
        seen = [] if reply.actions else [Observation(reply.problem or "no tool call", MALFORMED)]
        try:
            for action in reply.actions:
                seen.append(self._execute(errand, action))
                if seen[-1].error or errand.result or self.errand is not errand:
                    break
            if not errand.result and (screen := errand.look(rollout.harness.actor_screenshots)) is not None:
                seen[-1] = replace(seen[-1], screen=screen)
        except EnvironmentFailure as error:
            rollout.fail(error)
        handoff = None if self.errand is errand else self._open[-1].handoff
        rollout.turns.append(Turn(reply, tuple(seen), errand.role, errand.parent, handoff=handoff))
        while self._open and not (handoff or rollout.stop) and (result := self._result(self._open[-1])):
            ended = self._open.pop()
            returned = replace(ended.handoff, result=result)
            rollout.turns[ended.parent] = replace(rollout.turns[ended.parent], handoff=returned)

    def _execute(self, errand: Errand, action: Action) -> Observation:
        if all(tool.name != action.name for tool in errand.handoff.tools):
            return self.turn_down(action)
        if reported := errand.report(action):
            return self._noted(action, reported)
        return self.hand_over(action, errand.agent.sub_agents) or self._rollout.execute(action, errand.environment)

    def _result(self, errand: Errand) -> Observation | None:
        if errand.result:
            return errand.result
        if self._recorded:
            return errand.as_recorded(self._recorded, len(self._rollout.turns))
        stop = self._rollout.exhausted(self.turns(errand.parent), errand.agent.turn_budget, self._tokens_left(errand))
        return errands.CUT_OFF[stop] if stop else None

    def _tokens_left(self, errand: Errand) -> int:
        budget = errand.agent.max_tokens or self._rollout.harness.max_episode_tokens
        return budget - sum(turn.reply.cost.output_tokens for turn in self.turns(errand.parent))

    def _noted(self, action: Action, observation: Observation) -> Observation:
        if hasattr(self._rollout.environment, "note"):
            self._rollout.environment.note(action, observation)
        return observation
