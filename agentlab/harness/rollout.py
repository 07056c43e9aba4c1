"""One episode in progress."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentlab.emulator import Phone, ScreenEnvironment, SimulatedDevice
from agentlab.emulator.controls import ASSISTANT_TOOLS
from agentlab.episode import (
    ACTING,
    MALFORMED,
    Action,
    Context,
    Environment,
    Episode,
    Image,
    Observation,
    Reply,
    ToolSpec,
    Turn,
    Verdict,
)
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import board
from agentlab.harness.harness import Harness, conversation
from agentlab.harness.roles import AGENT, ROLES, briefing
from agentlab.tasks import Task

DECLINED = Observation("the user did not approve this", "not_approved", approved=False)


class Rollout:
    """It never asks the verifier whether to stop."""

    def __init__(
        self,
        task: Task,
        harness: Harness | None = None,
        seed: int = 0,
        environment: Callable[[Task], Environment] = Task.phone,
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
        try:
            self.environment = environment(task)
            if self.harness.interface != "tools":
                shuffle = task.seed if self.harness.shuffle else None
                self.environment = _on_screen(self.environment, self.harness.interface, shuffle)
            self.environment.reset()
            self._tools = self.environment.tools
            self._opening = self._look()
        except EnvironmentFailure as error:
            self.fail(error)
        except BaseException:
            self.close()
            raise
        self.board = board.Board(self.harness.instructions, task.goal, self._tools, self._opening or "")

    @property
    def role(self) -> str:
        """Whose turn it is."""
        return self.harness.team.next_role(self.board) if self.harness.team else AGENT

    def context(self) -> Context:
        if self._context is None:
            harness, role, tools, seed = self.harness, self.role, self._tools, self.seed
            if role == AGENT:
                messages = conversation(harness.instructions, self.task.goal, self.turns, self._opening)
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
                observations=self.turns[-1].observations if self.turns else (),
                task=self.task,
                screen=self.screen,
                role=role,
                board=self.board if harness.team else None,
            )
        return self._context

    def advance(self, reply: Reply) -> None:
        if self.stop:
            raise InputError(f"the episode has already stopped ({self.stop})")
        if reply.failure:
            self.repeatable = False  # another device would not mend it
            self.fail(EnvironmentFailure(reply.failure))
            return
        role, before = self.role, self.screen
        aside = role not in (AGENT, *ACTING)
        seen = [] if reply.actions else [Observation(reply.problem or "no tool call", MALFORMED, internal=aside)]
        try:
            for action in reply.actions:
                seen.append(self._execute(action) if role == AGENT else self._as_role(role, action))
                if seen[-1].error or seen[-1].ends:
                    break
            if not seen[-1].ends and not all(each.internal for each in seen) and (screen := self._look()) is not None:
                seen[-1] = replace(seen[-1], screen=screen)
        except EnvironmentFailure as error:
            self.fail(error)
        parent = self.board.delegated_at if role != AGENT and not aside else None
        self.turns.append(turn := Turn(reply, tuple(seen), role, parent))
        if role != AGENT:
            self.board = (self.board if turn.internal else replace(self.board, touched=before)).after(turn)
        if not aside or (ROLES[role].kind == "leads" and not self.board.waiting):
            self._moves.append(turn)
        self._context = None
        self._spent += reply.cost.output_tokens
        self.stop = self.stop or seen[-1].ends or self._budget_stop()

    def _as_role(self, role: str, action: Action) -> Observation:
        assert self.harness.team
        if action.name in ROLES[role].writes:
            return board.write(action, self.harness.team.precedents, self.task.goal)
        called = str(action.arguments.get("name")).strip() if action.name == "api_call" else None
        if ROLES[role].may_use(action.name) and called not in ASSISTANT_TOOLS:
            return self._execute(action)
        return Observation(f"no tool named {called or action.name}", "unknown_tool", internal=role not in ACTING)

    def _execute(self, action: Action) -> Observation:
        """A simulated user approves what is put to them. On a real phone only `Harness.approve` can."""
        environment, approve = self.environment, self.harness.approve
        real = getattr(environment, "real", False)
        repeatable = getattr(environment, "repeatable", True)
        self.repeatable &= repeatable or bool(self.task.checks)  # only a task with checks is set up and undone
        guarded = (approve or real or self.screen) and hasattr(environment, "sensitive")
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
        """In a team, an actor's malformed replies are for the lead to deal with."""
        harness = self.harness
        recent = self._moves[-harness.max_malformed :]
        if sum(turn.error == MALFORMED and turn.parent is None for turn in recent) == harness.max_malformed:
            return "malformed"
        made = [(turn.reply.actions, turn.observations) for turn in self._moves[-harness.max_repeats :]]
        if made and made.count(made[-1]) == harness.max_repeats:
            return "repeating"
        if self._spent >= harness.max_episode_tokens:
            return "token_budget"
        return "turn_budget" if len(self._moves) >= harness.turn_budget(self.task) else None

    def episode(self, policy: str = "") -> Episode:
        """The record so far, judged as it stands."""
        task = self.task
        if self.stop != "environment_error":
            try:
                verdict = task.verify(self.environment.evidence())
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
        )


def _on_screen(environment: Any, interface: str, shuffle: int | None) -> ScreenEnvironment:
    device = SimulatedDevice(environment) if isinstance(environment, Phone) else environment
    if not hasattr(device, "windows"):
        raise InputError(f"interface {interface!r} needs a screen, and {type(environment).__name__} has none")
    return ScreenEnvironment(device, hybrid=interface == "hybrid", shuffle=shuffle)
