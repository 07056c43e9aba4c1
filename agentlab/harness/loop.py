"""Playing many episodes at once, for evaluation, demonstrations and RL, and giving each role a policy of its own."""

import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from agentlab.episode import ROLES, Context, Environment, Environments, Episode, Policy, Reply
from agentlab.errors import InputError, unknown
from agentlab.harness.harness import Harness
from agentlab.harness.rollout import Rollout
from agentlab.tasks.backends import OwnBackends
from agentlab.tasks.task import Task


class _Seat:
    """One task on its way to an episode. Whatever touches the environment is a job, and jobs may run in a thread."""

    def __init__(self, begin: Callable[[], Rollout], policy: str, reroutes: int, threads: ThreadPoolExecutor | None):
        self._begin, self._policy, self.reroutes, self._threads = begin, policy, reroutes, threads
        self.rollout: Rollout | None = None
        self.episode: Episode | None = None
        self.ended: list[Rollout] = []  # for the policy to release
        self.job: Future[None] | None = None
        self._faults: list[str] = []

    def play(self, reply: Reply | None = None) -> None:
        if self._threads:
            self.job = self._threads.submit(self._play, reply)
        else:
            self._play(reply)

    def ready(self) -> bool:
        if self.job and self.job.done():
            job, self.job = self.job, None
            job.result()
        return self.job is None

    def _play(self, reply: Reply | None) -> None:
        if self.rollout and reply:
            self.rollout.advance(reply)
        while (rollout := self.rollout or self._begin()).stop:
            self.rollout = rollout
            episode = rollout.episode(self._policy)
            rollout.close()
            self.rollout = None
            self.ended.append(rollout)
            if episode.success is not None or not rollout.repeatable or len(self._faults) >= self.reroutes:
                self.episode = replace(episode, metadata={"rerouted": self._faults}) if self._faults else episode
                return
            self._faults.append(episode.verdict.reason)
        self.rollout = rollout


class Playing:
    """Episodes in progress, up to `batch` at a time, each under a key of the caller's. More may join at any time.

    `tasks` are all that may join. Close it to give every device back.
    """

    def __init__(
        self,
        policy: Policy,
        tasks: Sequence[Task],
        harness: Harness | None,
        batch: int,
        environment: Callable[[Task], Environment] | None,
    ) -> None:
        if batch < 1:
            raise InputError(f"batch must be 1 or more, not {batch}")
        environment = environment or OwnBackends(tasks, policy)
        self._source = environment if isinstance(environment, Environments) else Environments(environment)
        self._policy, self._harness, self._batch = policy, harness, min(batch, self._source.capacity or batch)
        self._threads = ThreadPoolExecutor(self._batch, "episode") if self._source.capacity else None
        self._waiting: dict[Any, Callable[[], Rollout]] = {}
        self._live: dict[Any, _Seat] = {}
        self._dropped: list[_Seat] = []  # each keeps its place until its environment has answered

    def __len__(self) -> int:
        return len(self._waiting) + len(self._live) + len(self._dropped)

    def add(self, key: Hashable, task: Task, seed: int) -> None:
        self._waiting[key] = partial(Rollout, task, self._harness, seed, self._source)

    def drop(self, key: Hashable) -> None:
        """Give an episode up, if it has not ended."""
        self._waiting.pop(key, None)
        if seat := self._live.pop(key, None):
            seat.reroutes = 0
            self._dropped.append(seat)

    def advance(self, timeout: float | None = None) -> Iterator[tuple[Any, Episode]]:
        """Let the policy act once, and yield the episodes that ended. If all environments are busy, wait for one."""
        self._clear_dropped()
        for key in list(islice(self._waiting, self._batch - len(self._live) - len(self._dropped))):
            self._live[key] = _Seat(self._waiting.pop(key), self._policy.name, self._source.reroutes, self._threads)
            self._live[key].play()
        if not (ready := [seat for seat in self._live.values() if seat.ready()]):
            self._wait(timeout)
        _act(self._policy, ready)
        for key, seat in list(self._live.items()):
            while seat.ready() and seat.ended:
                _release(self._policy, seat.ended.pop())
            if seat.job is None and seat.episode:
                del self._live[key]
                yield key, seat.episode

    def close(self) -> None:
        """A seat that is waiting for a device is told to stop."""
        for key in list(self._live):
            self.drop(key)
        while self._dropped:
            self._source.interrupt()
            self._clear_dropped()
            self._wait(0.1)
        if self._threads:
            self._threads.shutdown()

    def _wait(self, timeout: float | None) -> None:
        wait([seat.job for seat in (*self._live.values(), *self._dropped) if seat.job], timeout, FIRST_COMPLETED)

    def _clear_dropped(self) -> None:
        for seat in [seat for seat in self._dropped if seat.job is None or seat.job.done()]:
            self._dropped.remove(seat)
            if seat.rollout:
                seat.rollout.close()
                seat.ended.append(seat.rollout)
            for rollout in seat.ended:
                _release(self._policy, rollout)


def run_episodes(
    policy: Policy,
    tasks: Sequence[Task],
    harness: Harness | None = None,
    *,
    seed: int | Sequence[int] = 0,
    batch: int = 64,
    environment: Callable[[Task], Environment] | None = None,
    on_episode: Callable[[Episode], object] | None = None,
) -> list[Episode]:
    """Play each task once, up to `batch` at a time: when an episode ends, a waiting one takes its place.

    `seed` is one sampling seed for each task, or a number from which they are drawn. Episodes come back in the order of
    their tasks, and `on_episode` sees each as it ends.

    By default each task runs where it and its apps say. `environment` overrides that: it is a function from a task to
    an environment, or `Environments` such as a device pool.
    """
    seeds = seed if isinstance(seed, Sequence) else episode_seeds(seed, len(tasks))
    if len(seeds) != len(tasks):
        raise InputError(f"seed holds {len(seeds)} seeds for {len(tasks)} tasks")
    episodes: dict[int, Episode] = {}
    with closing(Playing(policy, tasks, harness, batch, environment)) as playing:
        for index, task in enumerate(tasks):
            playing.add(index, task, seeds[index])
        while playing:
            for index, episode in playing.advance():
                episodes[index] = episode
                if on_episode:
                    on_episode(episode)
    return [episodes[index] for index in range(len(tasks))]


def _act(policy: Policy, seats: list[_Seat]) -> None:
    if not (acting := {seat: seat.rollout.context() for seat in seats if seat.rollout}):
        return
    replies = policy.act(list(acting.values()))
    if all(reply is None for reply in replies):
        raise RuntimeError(f"policy {policy.name} answered none of its {len(acting)} contexts")
    for seat, reply in zip(acting, replies, strict=True):
        if reply is not None:
            seat.play(reply)


def _release(policy: Policy, rollout: Rollout) -> None:
    for handle in (*rollout.assignments, rollout):
        policy.release(handle)


def episode_seeds(key: object, count: int) -> list[int]:
    rng = random.Random(str(key))
    return [rng.getrandbits(31) for _ in range(count)]


class Cast:
    """One policy made of a policy for each role. `others` plays the roles that are not named."""

    def __init__(self, roles: Mapping[str, Policy], others: Policy | None = None) -> None:
        for role in roles.keys() - set(ROLES):
            raise unknown("role", role, ROLES)
        self.roles, self.others = dict(roles), others
        self.name = ", ".join([*(f"{role}={p.name}" for role, p in roles.items()), *([others.name] if others else [])])

    def player(self, role: str) -> Policy:
        if (policy := self.roles.get(role, self.others)) is None:
            raise InputError(f"the cast has no policy for the role {role!r}, only for {', '.join(self.roles)}")
        return policy

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        asked: dict[int, tuple[Policy, list[int]]] = {}
        for index, context in enumerate(contexts):
            policy = self.player(context.role)
            asked.setdefault(id(policy), (policy, []))[1].append(index)
        replies: dict[int, Reply | None] = {}
        for policy, indices in asked.values():
            replies.update(zip(indices, policy.act([contexts[index] for index in indices]), strict=True))
        return [replies[index] for index in range(len(contexts))]

    def release(self, handle: Hashable) -> None:
        for policy in {id(each): each for each in (*self.roles.values(), self.others) if each}.values():
            policy.release(handle)
