"""One episode in progress."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentlab.emulator import Phone, ScreenEnvironment, SimulatedDevice
from agentlab.episode import (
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
from agentlab.harness.harness import Harness, conversation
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
        self._image: Image | None = None
        self._failure = ""
        self._context: Context | None = None
        self._spent = 0
        self._tools: tuple[ToolSpec, ...] = ()
        self._opening: str | None = None
        try:
            self.environment = environment(task)
            if self.harness.interface != "tools":
                self.environment = _on_screen(self.environment, self.harness.interface)
            self.environment.reset()
            self._tools = self.environment.tools
            self._opening = self._look()
        except EnvironmentFailure as error:
            self.fail(error)
        except BaseException:
            self.close()
            raise

    def context(self) -> Context:
        if self._context is None:
            harness = self.harness
            messages = conversation(harness.instructions, self.task.goal, self.turns, self._opening)
            if self._image:
                messages = (*messages[:-1], replace(messages[-1], parts=(*messages[-1].parts, self._image)))
            self._context = Context(
                handle=self,
                messages=messages,
                tools=self._tools,
                max_tokens=min(harness.max_reply_tokens, harness.max_episode_tokens - self._spent),
                seed=self.seed,
                observations=self.turns[-1].observations if self.turns else (),
                task=self.task,
                screen=self.screen,
            )
        return self._context

    def advance(self, reply: Reply) -> None:
        if self.stop:
            raise InputError(f"the episode has already stopped ({self.stop})")
        seen = [] if reply.actions else [Observation(reply.problem or "no tool call", MALFORMED)]
        try:
            for action in reply.actions:
                seen.append(self._execute(action))
                if seen[-1].error or seen[-1].ends:
                    break
            if not seen[-1].ends and (screen := self._look()) is not None:
                seen[-1] = replace(seen[-1], screen=screen)
        except EnvironmentFailure as error:
            self.fail(error)
        self.turns.append(Turn(reply, tuple(seen)))
        self._context = None
        self._spent += reply.cost.output_tokens
        self.stop = self.stop or seen[-1].ends or self._budget_stop()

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
            self._image = self.environment.screenshot(marks=self.harness.screenshots == "marked")
        return self.screen.prompt

    def fail(self, error: EnvironmentFailure) -> None:
        self.stop, self._failure = "environment_error", str(error)

    def close(self) -> None:
        """Give a device back, as it was found. Call `episode` first."""
        if hasattr(self.environment, "close"):
            self.environment.close()

    def _budget_stop(self) -> str | None:
        harness, last = self.harness, self.turns[-1]
        recent = self.turns[-harness.max_malformed :]
        if sum(turn.error == MALFORMED for turn in recent) == harness.max_malformed:
            return "malformed"
        recent = self.turns[-harness.max_repeats :]
        same = sum((t.reply.actions, t.observations) == (last.reply.actions, last.observations) for t in recent)
        if same == harness.max_repeats:
            return "repeating"
        if self._spent >= harness.max_episode_tokens:
            return "token_budget"
        return "turn_budget" if len(self.turns) >= harness.turn_budget(self.task) else None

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
        )


def _on_screen(environment: Any, interface: str) -> ScreenEnvironment:
    device = SimulatedDevice(environment) if isinstance(environment, Phone) else environment
    if not hasattr(device, "windows"):
        raise InputError(f"interface {interface!r} needs a screen, and {type(environment).__name__} has none")
    return ScreenEnvironment(device, hybrid=interface == "hybrid")
