"""One episode in progress."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from agentlab.emulator.controls import ASSISTANT_TOOLS
from agentlab.episode import (
    ACTING,
    MALFORMED,
    Action,
    Call,
    Context,
    Environment,
    Episode,
    Evidence,
    Image,
    Observation,
    Reply,
    Supplied,
    ToolSpec,
    Turn,
    Verdict,
)
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import board
from agentlab.harness.assistance import Assistance, RecordedAssistance
from agentlab.harness.delegation import Delegation
from agentlab.harness.errands import Errand, on_screen, withheld
from agentlab.harness.harness import Harness, conversation
from agentlab.harness.roles import AGENT, ROLES, briefing
from agentlab.tasks import Task

DECLINED = Observation("the user did not approve this", "not_approved", approved=False)


class Rollout:
    """It never asks the verifier whether to stop. In a replay, `recorded` says what the harness supplied then."""

    def __init__(
        self,
        task: Task,
        harness: Harness | None = None,
        seed: int = 0,
        environment: Callable[[Task], Environment] = Task.phone,
        *,
        recorded: Episode | None = None,
    ) -> None:
        self.task, self.harness, self.seed = task, harness or Harness(), seed
        self.turns: list[Turn] = []
        self.stop: str | None = None
        self.repeatable = True  # until something is done that starting again would do twice
        self.environment: Any = None
        self.screen: Any = None
        self._images: dict[bool, Image] = {}  # of the current screen, by whether they have marks
        self._failure = ""
        self._context: Context | None = None
        self._spent = 0
        self._tools: tuple[ToolSpec, ...] = ()
        self._opening: str | None = None
        self._moves: list[Turn] = []  # the turns that count against the turn budget
        self._supplied = Supplied()
        self._heard = self._said = 0  # calls up to the user's last words, and how often the user has spoken
        self._delegation = Delegation(self, recorded)
        self.assignments = self._delegation.assignments  # the handles of its sub-agents
        if task.sub_agents and self.harness.interface != "tools":
            raise InputError(f"{task.template or task.goal} has sub-agents, so its planner needs the interface 'tools'")
        self._withheld = withheld(task) if task.sub_agents else set()
        try:
            self.environment = environment(task)
            if self.harness.interface != "tools":
                shuffle = task.seed if self.harness.shuffle else None
                self.environment = on_screen(self.environment, self.harness.interface, shuffle)
            self.environment.reset()
            self._tools = self._delegation.tools(self._withheld)
            self._opening = self._look()
            self._assistance = (
                RecordedAssistance(task, self.harness, self.environment, self._tools, recorded)
                if recorded
                else Assistance(task, self.harness, self.environment, self._tools)
            )
            self._tools, self._supplied = self._assistance.tools, self._assistance.supplied
            self.repeatable = not self._supplied.user_memory  # its reminders fire once, and its writes stay
        except EnvironmentFailure as error:
            self.fail(error)
        except BaseException:
            self.close()
            raise
        self.board = board.Board(self.harness.instructions, task.goal, self._tools, self._opening or "")

    @property
    def errand(self) -> Errand | None:
        """The goal that a sub-agent is working on, if one has the turn."""
        return self._delegation.errand

    @property
    def role(self) -> str:
        """Whose turn it is."""
        if errand := self.errand:
            return errand.role
        return self.harness.team.next_role(self.board) if self.harness.team else AGENT

    @property
    def _given(self) -> tuple[str, ...]:
        found = (key for turn in self.turns for seen in turn.observations for key in seen.gives)
        return tuple(dict.fromkeys([*self._supplied.gives, *found]))

    def context(self) -> Context:
        if self._context is None and self.errand:
            self._context = self._delegation.context()
        if self._context is None:
            harness, role, tools, seed = self.harness, self.role, self._tools, self.seed
            own = self.turns if harness.team else self._delegation.turns(None)
            if role == AGENT:
                messages = conversation(harness.instructions, self.task.goal, own, self._opening, self._supplied)
            else:
                messages, tools = briefing(role, self.board)
                seed += len(self.turns) << 32  # policies tell turns apart by the number of messages, which stays 2
            if image := self._images.get(harness.screenshots == "marked" and role in (AGENT, *ACTING)):
                messages = (*messages[:-1], replace(messages[-1], parts=(*messages[-1].parts, image)))
            self._context = Context(
                handle=self,
                messages=messages,
                tools=tools,
                max_tokens=min(harness.max_reply_tokens, harness.max_episode_tokens - self._spent),
                seed=seed,
                observations=own[-1].told if own else (),
                task=self.task,
                screen=self.screen,
                role=role,
                board=self.board if harness.team else None,
                given=self._given,
            )
        return self._context

    def advance(self, reply: Reply) -> None:
        if self.stop:
            raise InputError(f"the episode has already stopped ({self.stop})")
        if reply.failure:
            self.repeatable = False  # another device would not mend it
            self.fail(EnvironmentFailure(reply.failure))
            return
        self._context = None
        if self.errand:
            self._delegation.advance(reply)
        else:
            self._take_turn(reply)
        if not self.errand:  # a planner's last turn still gets its result
            self.stop = self.stop or self._budget_stop()

    def _take_turn(self, reply: Reply) -> None:
        role, before, user = self.role, self.screen, None
        aside = role not in (AGENT, *ACTING)
        seen = [] if reply.actions else [Observation(reply.problem or "no tool call", MALFORMED, internal=aside)]
        try:
            for action in reply.actions:
                seen.append(self._as_agent(action) if role == AGENT else self._as_role(role, action))
                if seen[-1].error or seen[-1].ends or self.errand:
                    break
            if role == AGENT and not self.errand:
                user = self._user_speaks()
                if (user or not seen[-1].ends) and (reminder := self._assistance.reminder(len(self.turns))):
                    seen[-1] = replace(seen[-1], reminder=reminder)
            if not seen[-1].ends and not all(each.internal for each in seen) and (screen := self._look()) is not None:
                seen[-1] = replace(seen[-1], screen=screen)
        except EnvironmentFailure as error:
            self.fail(error)
        parent = self.board.delegated_at if role != AGENT and not aside else None
        handoff = self.errand.handoff if self.errand else None
        self.turns.append(turn := Turn(reply, tuple(seen), role, parent, user=user, handoff=handoff))
        if role != AGENT:
            self.board = (self.board if turn.internal else replace(self.board, touched=before)).after(turn)
        if not aside or (ROLES[role].kind == "leads" and not self.board.waiting):
            self._moves.append(turn)
        self._spent += reply.cost.output_tokens
        self.stop = self.stop or (seen[-1].ends if user is None else None)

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

    def _as_agent(self, action: Action) -> Observation:
        if (handed := self._delegation.hand_over(action, self.task.sub_agents)) is not None:
            return handed
        if action.name in self._withheld:
            return self._delegation.turn_down(action)
        if call := self._assistance.own(action):
            return self.execute(call, self._assistance)
        return self.execute(action, self.environment)

    def _as_role(self, role: str, action: Action) -> Observation:
        assert self.harness.team
        if action.name in ROLES[role].writes:
            return board.write(action, self.harness.team.precedents, self.task.goal)
        called = str(action.arguments.get("name")).strip() if action.name == "api_call" else None
        if ROLES[role].may_use(action.name) and called not in ASSISTANT_TOOLS:
            return self.execute(action, self.environment)
        return Observation(f"no tool named {called or action.name}", "unknown_tool", internal=role not in ACTING)

    def execute(self, action: Action, environment: Any) -> Observation:
        """A simulated user approves what is put to them. On a real phone only `Harness.approve` can."""
        approve = self.harness.approve
        real = getattr(environment, "real", False)
        repeatable = getattr(environment, "repeatable", True)
        self.repeatable &= repeatable or bool(self.task.checks)  # only a task with checks is set up and undone
        guarded = (approve or real or self.screen or self._supplied.user_memory) and hasattr(environment, "sensitive")
        if not guarded or (effect := environment.sensitive(action)) is None:
            return environment.step(action)
        if not (approve(effect) if approve else not real):
            environment.note(effect, DECLINED)
            return DECLINED
        self.repeatable &= repeatable
        return replace(environment.step(action), approved=True)

    def _look(self) -> str | None:
        if self.harness.interface == "tools":
            return None
        self.screen = self.environment.look()
        if self.harness.screenshots != "none":
            kinds = {self.harness.screenshots == "marked", *([False] if self.harness.team else [])}
            self._images = {marks: self.environment.screenshot(marks=marks) for marks in kinds}
        return self.screen.prompt

    def fail(self, error: EnvironmentFailure) -> None:
        self.stop, self._failure = "environment_error", str(error)

    def close(self) -> None:
        """Give a device back, as it was found. Call `episode` first."""
        if hasattr(self.environment, "close"):
            self.environment.close()

    def _budget_stop(self) -> str | None:
        harness = self.harness
        moves = self._moves if harness.team else self._delegation.turns(None)
        return self.exhausted(moves, harness.turn_budget(self.task), harness.max_episode_tokens - self._spent)

    def exhausted(self, moves: Sequence[Turn], max_turns: int, tokens_left: int) -> str | None:
        """Why an agent with these turns must stop. In a team, an actor's malformed replies are for the lead."""
        harness = self.harness
        recent = [turn for turn in moves[-harness.max_malformed :] if turn.parent is None or not harness.team]
        if sum(turn.error == MALFORMED for turn in recent) == harness.max_malformed:
            return "malformed"
        made = [(turn.reply.actions, turn.told, turn.user) for turn in moves[-harness.max_repeats :]]
        if made and made.count(made[-1]) == harness.max_repeats:
            return "repeating"
        if tokens_left <= 0:
            return "token_budget"
        return "turn_budget" if len(moves) >= max_turns else None

    def _evidence(self) -> Evidence:
        """An agent that stopped, and was then spoken to, has yet to finish."""
        evidence = replace(self.environment.evidence(), given=self._given)
        if self._said and self._heard == len(evidence.calls):
            return replace(evidence, calls=(*evidence.calls, Call(Action("user"), Observation(""), wrote=False)))
        return evidence

    def episode(self, policy: str = "") -> Episode:
        """The record so far, judged as it stands."""
        task = self.task
        if self.stop != "environment_error":
            try:
                verdict = task.verify(self._evidence())
            except EnvironmentFailure as error:
                self.fail(error)
        if self.stop == "environment_error":
            verdict = Verdict("environment_error", 0.0, self._failure)
        return Episode(
            task.goal,
            self.harness.instructions,
            self._tools,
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
            screen=self._opening,
            shuffled=self.harness.shuffle,
            capability=task.capability,
            supplied=self._supplied,
        )
