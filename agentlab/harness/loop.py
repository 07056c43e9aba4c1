"""The one episode loop, for evaluation, demonstrations, RL and the widgets."""

import random
from collections.abc import Callable, Sequence
from itertools import islice

from agentlab.episode import (
    MALFORMED,
    Context,
    Environment,
    Episode,
    Observation,
    Policy,
    Reply,
    ToolSpec,
    Turn,
    Verdict,
)
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness.harness import Harness, conversation
from agentlab.tasks import Task


class Rollout:
    """One episode in progress. It never asks the verifier whether to stop."""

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
        self._failure = ""
        self._context: Context | None = None
        self._spent = 0
        self._tools: tuple[ToolSpec, ...] = ()
        try:
            self.environment = environment(task)
            self.environment.reset()
            self._tools = self.environment.tools
        except EnvironmentFailure as error:
            self.fail(error)

    def context(self) -> Context:
        if self._context is None:
            harness = self.harness
            self._context = Context(
                handle=self,
                messages=conversation(harness.instructions, self.task.goal, self.turns),
                tools=self._tools,
                max_tokens=min(harness.max_reply_tokens, harness.max_episode_tokens - self._spent),
                seed=self.seed,
                observations=self.turns[-1].observations if self.turns else (),
                task=self.task,
            )
        return self._context

    def advance(self, reply: Reply) -> None:
        if self.stop:
            raise InputError(f"the episode has already stopped ({self.stop})")
        seen = [] if reply.actions else [Observation(reply.problem or "no tool call", MALFORMED)]
        try:
            for action in reply.actions:
                seen.append(self.environment.step(action))
                if seen[-1].error or seen[-1].ends:
                    break
        except EnvironmentFailure as error:
            self.fail(error)
        self.turns.append(Turn(reply, tuple(seen)))
        self._context = None
        self._spent += reply.cost.output_tokens
        self.stop = self.stop or seen[-1].ends or self._budget_stop()

    def fail(self, error: EnvironmentFailure) -> None:
        self.stop, self._failure = "environment_error", str(error)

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
        )


def run_episodes(
    policy: Policy,
    tasks: Sequence[Task],
    harness: Harness | None = None,
    *,
    seed: int | Sequence[int] = 0,
    batch: int = 64,
    environment: Callable[[Task], Environment] = Task.phone,
    on_episode: Callable[[Episode], object] | None = None,
) -> list[Episode]:
    """Play each task once, up to `batch` at a time: when an episode ends, a waiting one takes its place.

    `seed` is one sampling seed for each task, or a number from which they are drawn. Episodes come back in the order of
    their tasks, and `on_episode` sees each as it ends.
    """
    if batch < 1:
        raise InputError(f"batch must be 1 or more, not {batch}")
    seeds = seed if isinstance(seed, Sequence) else episode_seeds(seed, len(tasks))
    if len(seeds) != len(tasks):
        raise InputError(f"seed holds {len(seeds)} seeds for {len(tasks)} tasks")
    waiting = ((i, Rollout(task, harness, seeds[i], environment)) for i, task in enumerate(tasks))
    live: dict[int, Rollout] = {}
    episodes: dict[int, Episode] = {}
    try:
        while len(episodes) < len(tasks):
            live.update(islice(waiting, batch - len(live)))
            if acting := [rollout for rollout in live.values() if not rollout.stop]:
                replies = policy.act([rollout.context() for rollout in acting])
                if all(reply is None for reply in replies):
                    raise RuntimeError(f"policy {policy.name} answered none of its {len(acting)} contexts")
                for rollout, reply in zip(acting, replies, strict=True):
                    if reply is not None:
                        rollout.advance(reply)
            for index in [index for index, rollout in live.items() if rollout.stop]:
                policy.release(live[index])
                episodes[index] = live.pop(index).episode(policy.name)
                if on_episode:
                    on_episode(episodes[index])
    finally:
        for rollout in live.values():
            policy.release(rollout)
    return [episodes[index] for index in range(len(tasks))]


def episode_seeds(key: object, count: int) -> list[int]:
    rng = random.Random(str(key))
    return [rng.getrandbits(31) for _ in range(count)]


def replay(task: Task, episode: Episode) -> Episode:
    """Run a stored episode's replies again on a new phone and judge them, without a model."""
    if episode.success is None:
        return episode  # the device broke, and a phone that works cannot say what would have followed
    turns = len(episode.turns) + 1
    rollout = Rollout(task, Harness(episode.instructions, turns, 1, 10**9, turns, turns), episode.seed)
    for turn in episode.turns:
        if not rollout.stop:
            rollout.advance(turn.reply)
    rollout.stop = rollout.stop or episode.stop
    return rollout.episode(episode.policy)
