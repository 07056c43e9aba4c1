"""One episode in progress, and the one place where a turn is executed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentlab.episode import (
    AGENT,
    Action,
    Assignment,
    Call,
    Context,
    Environment,
    Episode,
    Handoff,
    Image,
    Observation,
    Reply,
    Supplied,
    ToolSpec,
    Turn,
    Verdict,
)
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness.agent import Agent
from agentlab.harness.assistance import Assistance, RecordedAssistance
from agentlab.harness.delegation import HANDED, Errand, delegated, no_such_tool, with_sub_agents, withheld
from agentlab.harness.harness import Harness, views, with_supplied
from agentlab.harness.prose import meant
from agentlab.tasks.task import Task

DECLINED = Observation("the user did not approve this", "not_approved", approved=False)


class Rollout:
    """Alternate `context()` and `advance(reply)` until `stop` is set, and then take `episode()`.

    It never asks the verifier whether to stop. In a replay, `recorded` says what the harness supplied then.
    """

    environment: Environment

    def __init__(
        self,
        task: Task,
        harness: Harness | None = None,
        seed: int = 0,
        environment: Callable[[Task], Environment] = Task.open,
        *,
        recorded: Episode | None = None,
    ) -> None:
        self.task, self.harness, self.seed = task, harness or Harness(), seed
        self.turns: list[Turn] = []
        self.stop: str | None = None
        self.repeatable = True  # until something is done that starting again would do twice
        self.assignments: list[Assignment] = []  # the handles of its sub-agents
        self._recorded, self._failure = recorded, ""
        self._context: Context | None = None
        self._told, self._supplied = Handoff(self.harness.instructions, task.goal, ()), Supplied()
        self._images: tuple[Image, ...] = ()
        self._heard = self._said = 0  # calls up to the user's last words, and how often the user has spoken
        self._withheld = withheld(task)
        self.environment = _Unopened()
        # The agent or team of the episode, and then the sub-agents that are at work, of which the last has the turn.
        self._agents = [Agent(task, self.harness, self.environment, self, seed)]
        try:
            self._open(environment)
        except EnvironmentFailure as error:
            self.fail(error)
        except BaseException:
            self.close()
            raise

    def _open(self, opening: Callable[[Task], Environment]) -> None:
        task, harness, recorded = self.task, self.harness, self._recorded
        self.environment = task.through(opening(task), "tools")  # so that it is closed even if it has no screen
        shuffle = task.seed if harness.shuffle else None
        self.environment = environment = task.through(self.environment, harness.interface, shuffle)
        environment.reset()
        kind = Agent
        if harness.team:
            from agentlab.harness.teams import Teamwork

            kind = Teamwork
        agent = self._agents[0] = kind(task, harness, environment, self, self.seed)
        tools = task.conforming(tuple[ToolSpec, ...], environment.tools, "tools must be ToolSpecs, such as app.specs")
        tools = with_sub_agents([tool for tool in tools if tool.name not in self._withheld], task.sub_agents)
        instructions = recorded.instructions if recorded else harness.instructions_in(environment)
        self._told = Handoff(instructions, environment.goal or task.goal, tools)
        self._told, self._images = replace(self._told, screen=agent.look()), agent.images
        if past := environment.past:
            self.turns += past.turns
            self._told, self._images = replace(self._told, screen=past.screen), past.images
            agent.images = tuple(views(past.images, past.turns)[-1])
        agent.first_images = self._images
        if task.sub_agents and self._told.screen is not None:
            raise InputError(f"{task.name} has sub-agents, so its planner needs the interface 'tools'")
        self._assistance = (
            RecordedAssistance(task, harness, environment, tools, recorded)
            if recorded
            else Assistance(task, harness, environment, tools)
        )
        self._told = replace(self._told, tools=self._assistance.offered)
        self._supplied = past.supplied if past else self._assistance.supplied
        instructions, goal = with_supplied(instructions, self._told.goal, self._supplied)
        agent.told, agent.sub_agents = replace(self._told, instructions=instructions, goal=goal), task.sub_agents
        self.repeatable = not self._supplied.user_memory  # its reminders fire once, and its writes stay

    @property
    def errand(self) -> Errand | None:
        """The sub-agent that has the turn, if one has."""
        return agent if isinstance(agent := self._agents[-1], Errand) else None

    @property
    def role(self) -> str:
        """Whose turn it is."""
        return self._agents[-1].role

    @property
    def screen(self) -> Any:
        """What the environment last showed, such as a phone's `Screen`."""
        return self.environment.shown

    @property
    def _given(self) -> tuple[str, ...]:
        found = (key for turn in self.turns for seen in turn.observations for key in seen.gives)
        return tuple(dict.fromkeys([*self._supplied.gives, *found]))

    def context(self) -> Context:
        if self._context is None:
            self._context = self._agents[-1].context(self.turns)
            if not self.errand and (given := self._given):
                self._context = replace(self._context, given=given)
        return self._context

    def advance(self, reply: Reply) -> None:
        """Run the reply's actions, until one fails, stops its agent or hands over a goal."""
        if self.stop:
            raise InputError(f"the episode has already stopped ({self.stop})")
        if reply.failure:
            self.repeatable = False  # another device would not mend it
            self.fail(EnvironmentFailure(reply.failure))
            return
        if reply.prose and not reply.actions and (actions := meant(reply.prose, self.context().tools, self.evidence)):
            reply = replace(reply, actions=actions, thought=reply.thought.removesuffix(reply.prose).strip())
        self._context, agent, user = None, self._agents[-1], None
        seen = [] if reply.actions else [agent.unreadable(reply.problem)]
        try:
            for action in reply.actions:
                seen.append(self._call(agent, action))
                if seen[-1].error or seen[-1].ends or agent.result or self._agents[-1] is not agent:
                    break
            if self.role == AGENT:
                user = self._user_speaks()
                if (user or not seen[-1].ends) and (reminder := self._assistance.reminder(len(self.turns))):
                    seen[-1] = replace(seen[-1], reminder=reminder)
            going_on = not (seen[-1].ends or agent.result or all(each.internal for each in seen))
            if going_on and ((screen := agent.look()) is not None or agent.images):
                seen[-1] = replace(seen[-1], screen=screen, images=(*seen[-1].images, *agent.images))
        except EnvironmentFailure as error:
            self.fail(error)
        handoff = None if self._agents[-1] is agent else self._agents[-1].told
        self.turns.append(agent.took(Turn(reply, tuple(seen), user=user, handoff=handoff)))
        if not (self.stop or handoff):
            self._settle(seen[-1].ends if user is None and not self.errand else None)

    def _settle(self, ending: str | None) -> None:
        """Take back the results of sub-agents that have stopped. A planner's last turn still gets its result."""
        while (errand := self.errand) and (result := errand.outcome(self.turns, self._recorded)):
            self._agents.pop()
            self.turns[errand.parent] = replace(self.turns[errand.parent], handoff=replace(errand.told, result=result))
        if not self.errand:
            self.stop = ending or self._agents[0].exhausted(self.turns)

    def _call(self, agent: Agent, action: Action) -> Observation:
        if (seen := agent.answer(action)) is not None:
            return seen
        if isinstance(handed := delegated(agent, action, self, len(self.turns), self.assignments), Errand):
            self._agents.append(handed)
            self.assignments.append(handed.assignment)
            seen = HANDED
        elif handed or (agent.role == AGENT and action.name in self._withheld):
            seen = handed or no_such_tool(action)
        elif agent.role == AGENT and (call := self._assistance.own(action)):
            return self._execute(call, self._assistance)
        else:
            return self._execute(action, agent.environment)
        self.environment.note(action, seen)
        return seen

    def _execute(self, action: Action, environment: Environment) -> Observation:
        """A simulated user approves what is put to them. In a real environment only `Harness.approve` can."""
        approve = self.harness.approve
        self.repeatable &= environment.repeatable or self.task.judged  # only a judged task is set up and undone
        guarded = approve or environment.real or self._told.screen is not None or self._supplied.user_memory
        if not guarded or (effect := environment.sensitive(action)) is None:
            return self._step(action, environment)
        if not (approve(effect) if approve else not environment.real):
            environment.note(effect, DECLINED)
            return DECLINED
        self.repeatable &= environment.repeatable
        return replace(self._step(action, environment), approved=True)

    def _step(self, action: Action, environment: Environment) -> Observation:
        return self.task.conforming(Observation, environment.step(action), "step must return a valid Observation")

    def _user_speaks(self) -> str | None:
        """The task's next words, once their tool has been called. `done` stands for any way of finishing."""
        if self._said == len(self.task.says):
            return None
        (tool, text), calls = self.task.says[self._said], self.environment.evidence().calls
        for call in calls[self._heard :]:
            made = call.observation.ends == "finished" if tool == "done" else call.action.name == tool
            if made and not call.observation.error:
                self._said, self._heard = self._said + 1, len(calls)
                return text
        return None

    def fail(self, error: EnvironmentFailure) -> None:
        self.stop, self._failure = "environment_error", str(error)

    def close(self) -> None:
        """Give a device back, as it was found. Call `episode` first."""
        self.environment.close()

    def evidence(self) -> Any:
        return self.environment.evidence()

    def _verdict(self) -> Verdict:
        """Checks are also told what reached the agent, and that one which was spoken to has yet to finish."""
        evidence = self.evidence()
        if self.task.checks:
            evidence = replace(evidence, given=self._given)
            if self._said and self._heard == len(evidence.calls):
                evidence = replace(evidence, calls=(*evidence.calls, Call(Action("user"), Observation(""), False)))
        return self.task.verify(evidence)

    def episode(self, policy: str = "") -> Episode:
        """The record so far, judged as it stands."""
        task = self.task
        if self.stop != "environment_error":
            try:
                verdict = self._verdict()
            except EnvironmentFailure as error:
                self.fail(error)
        if self.stop == "environment_error":
            verdict = Verdict("environment_error", 0.0, self._failure)
        return Episode(
            self._told.goal,
            self._told.instructions,
            self._told.tools,
            tuple(self.turns),
            self.stop or "running",
            verdict,
            suite=task.suite,
            template=task.template,
            task_seed=task.seed,
            split=task.split,
            held_out=task.held_out,
            policy=policy,
            seed=self.seed,
            interface=self.harness.interface,
            screen=self._told.screen,
            shuffled=self.harness.shuffle,
            capability=task.capability,
            supplied=self._supplied,
            images=self._images,
            max_history=self.harness.max_history,
            past_screenshots=self.harness.past_screenshots,
        )


class _Unopened(Environment):
    """Stands in for an environment that could not be had."""

    tools = ()

    def step(self, action: Action) -> Observation:
        raise EnvironmentFailure("the environment was never opened")

    def evidence(self) -> None:
        return None
