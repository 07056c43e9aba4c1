"""Collectors: Ray actors that play RL's episodes while the trainer updates, each with its environments and sampler.

The trainer orders a step's episodes `ahead` steps before it trains on them, and sends its weights with every order. So
a step has the tasks and seeds that it has without collectors, and a long episode is as likely to be trained on as a
short one. A collector takes new weights between two tokens, and hands over each episode as soon as it ends.
"""

import io
import logging
import os
import pickle
import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from agentlab.emulator.tools import App
from agentlab.episode import Environment, Episode, Policy
from agentlab.errors import EnvironmentFailure, InputError, RunError
from agentlab.harness import Cast, Harness, Rollout
from agentlab.harness.loop import Playing
from agentlab.inputs import users_modules
from agentlab.planner.local import LocalPolicy
from agentlab.tasks import Task
from agentlab.tasks.checks import Check

POLL_SECONDS = 0.02  # how long a collector whose environments are all busy overlooks a new order
START_SECONDS, CLOSE_SECONDS = 900, 60
MAX_DEATHS = 3  # of one collector over the same episodes
_TOKEN = secrets.token_hex()  # of a private cluster. Ray reads a token once in a process


@dataclass(frozen=True)
class Collectors:
    """`count` collectors, which may run `ahead` of the trainer by so many steps.

    A step waits until none of its episodes has ended for `patience` seconds. The rest then count as environment errors.
    """

    count: int = 1
    ahead: int = 1
    patience: float = 300.0

    def __post_init__(self) -> None:
        if self.count < 1 or self.ahead < 0 or not self.patience > 0:
            raise InputError(f"count must be 1 or more, ahead 0 or more, and patience above 0, but these are {self}")


@dataclass(frozen=True)
class Setup:
    """What each collector gets a copy of. `tasks` are all that may be ordered."""

    policy: LocalPolicy
    tasks: Sequence[Task]
    harness: Harness
    batch: int
    environment: Callable[[Task], Environment] | None = None
    frozen: Mapping[str, Policy] = field(default_factory=dict)


def packed(value: object) -> bytes:
    """For `pickle.loads` in a collector. What a module names goes by that name, and what a notebook defines by value.

    Apps and checks go by name too, being told apart by identity: a copy of the check for a refusal is another check.
    """
    from ray.cloudpickle import CloudPickler

    ours = {name: module for name, module in list(sys.modules.items()) if name.startswith("agentlab.") and module}
    variables = ((module, *each) for module, own in (users_modules() | ours).items() for each in vars(own).items())
    names = {id(each): f"{module}:{name}" for module, name, each in variables if type(each) in (App, Check)}

    class Pickler(CloudPickler):
        def reducer_override(self, each: Any) -> Any:
            return (resolve_name, (names[id(each)],)) if id(each) in names else super().reducer_override(each)

    try:
        Pickler(file := io.BytesIO()).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"collectors need copies of the policies, tasks, harness and environment, but: {error}. "
            "Open a connection or a file in an environment's `reset`, and not before"
        ) from None
    return file.getvalue()


class Collector:
    """One thread plays all episodes. Each call of `play` has another, which waits for the episodes of its order."""

    def __init__(self, paths: list[str], setup: bytes) -> None:
        sys.path += [path for path in paths if path not in sys.path]  # where a user's suite was found
        self._setup = given = pickle.loads(setup)
        players = Cast(given.frozen, given.policy) if given.frozen else given.policy
        self._playing = Playing(players, given.tasks, given.harness, given.batch, given.environment)
        self._inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._open: dict[int, tuple[set[int], SimpleQueue]] = {}  # by order: the places to come, and where they go
        given.policy.version = -1
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def play(
        self, order: int, jobs: dict[int, tuple[int, int]], version: int, weights: dict[str, Tensor]
    ) -> Iterator[tuple[int, Episode]]:
        """`jobs` holds the number of a task and a seed for each place in the order."""
        ended: SimpleQueue = SimpleQueue()

        def begin() -> None:
            self._open[order] = set(jobs), ended
            if version > (policy := self._setup.policy).version:
                policy.model.load_state_dict(weights, strict=False)
                policy.version = version
            for place, (task, seed) in jobs.items():
                self._playing.add((order, place), self._setup.tasks[task], seed)

        self._inbox.put(begin)
        for _ in jobs:
            if isinstance(found := ended.get(), BaseException):
                raise found
            if found is None:
                return
            yield found

    def forget(self, order: int) -> None:
        def drop() -> None:
            places, ended = self._open.pop(order, (set(), SimpleQueue()))
            for place in places:
                self._playing.drop((order, place))
            ended.put(None)

        self._inbox.put(drop)

    def close(self) -> None:
        """Give every device back."""
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            with closing(self._playing):
                while True:
                    if self._playing and self._inbox.empty():
                        for (order, place), episode in self._playing.advance(POLL_SECONDS):
                            self._open[order][0].remove(place)
                            self._open[order][1].put((place, episode))
                    elif request := self._inbox.get():
                        request()
                    else:
                        return
        except BaseException as error:  # the trainer raises it
            for _, ended in self._open.values():
                ended.put(error)


@dataclass
class _Order:
    tasks: Sequence[Task]
    seeds: Sequence[int]
    owners: list[int]  # the collector of each place
    episodes: dict[int, Episode] = field(default_factory=dict)

    def missing(self, collector: int) -> list[int]:
        return [place for place, owner in enumerate(self.owners) if owner == collector and place not in self.episodes]


class Fleet:
    """The trainer's end. Episodes are ordered with `order`, and come from `take` in the same sequence."""

    def __init__(self, ray: Any, collectors: Collectors, setup: Setup) -> None:
        if collectors.count > 1 and any(task.devices for task in setup.tasks):
            raise InputError("these tasks run on devices, which several collectors would drive at once; use one")
        self._ray, self._patience, self._policy = ray, collectors.patience, setup.policy
        self._setup = ray.put(packed(setup))
        self._numbers = {id(task): number for number, task in enumerate(setup.tasks)}
        needs = {"num_cpus": 1, "num_gpus": int(setup.policy.model.device.type == "cuda")}
        self._kind = ray.remote(max_concurrency=collectors.ahead + 4, **needs)(Collector)
        self._orders: dict[int, _Order] = {}
        self._streams: dict[Any, tuple[int, int]] = {}  # with the order and the collector of each
        self._deaths = [0] * collectors.count
        self._ordered = self._dealt = 0
        self.actors = [self._kind.remote(sys.path, self._setup) for _ in range(collectors.count)]
        self._await(self.actors)

    def order(self, tasks: Sequence[Task], seeds: Sequence[int]) -> None:
        """With the policy's weights as they now are. The rollouts of a task go to one collector, to share its cache."""
        trained = {
            name: each.detach().cpu() for name, each in self._policy.model.named_parameters() if each.requires_grad
        }
        self._weights, owners = (self._policy.version, self._ray.put(trained)), []
        for place, task in enumerate(tasks):
            self._dealt += not place or task is not tasks[place - 1]
            owners.append(self._dealt % len(self.actors))
        self._orders[self._ordered] = _Order(tasks, seeds, owners)
        for collector in range(len(self.actors)):
            self._send(self._ordered, collector)
        self._ordered += 1

    def take(self) -> list[Episode]:
        """The episodes of the oldest order."""
        order = self._orders[number := min(self._orders)]
        deadline = time.monotonic() + self._patience
        while len(order.episodes) < len(order.tasks) and (left := deadline - time.monotonic()) > 0:
            for stream in self._ray.wait(list(self._streams), timeout=left)[0]:
                if self._read(stream, number):
                    deadline = time.monotonic() + self._patience
        if order.tasks and not order.episodes:
            raise RunError(f"no episode of an RL step ended within {self._patience:g} seconds; raise `patience`")
        del self._orders[number]
        self._deaths = [0] * len(self.actors)
        self._streams = {stream: of for stream, of in self._streams.items() if of[0] != number}
        for collector, actor in enumerate(self.actors):
            if 0 < len(order.missing(collector)) == order.owners.count(collector):  # it hangs, or all its places do
                self._replace(collector)
            else:
                actor.forget.remote(number)
        return [order.episodes.get(place) or self._given_up(order, place) for place in range(len(order.tasks))]

    def close(self) -> None:
        closed = [actor.close.remote() for actor in self.actors]
        self._ray.wait(closed, num_returns=len(closed), timeout=min(self._patience, CLOSE_SECONDS))
        for actor in self.actors:
            self._ray.kill(actor)

    def _send(self, number: int, collector: int) -> None:
        order = self._orders[number]
        jobs = {
            place: (self._numbers[id(order.tasks[place])], order.seeds[place]) for place in order.missing(collector)
        }
        self._streams[self.actors[collector].play.remote(number, jobs, *self._weights)] = number, collector

    def _read(self, stream: Any, awaited: int) -> bool:
        """Take one episode, or learn that there are no more. True if the order `awaited` has come nearer."""
        number, collector = self._streams[stream]
        try:
            place, episode = self._ray.get(next(stream))
        except StopIteration:
            del self._streams[stream]
            return False
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self._ray.exceptions.RayError as error:
            del self._streams[stream]
            self._deaths[collector] += 1
            if self._deaths[collector] == MAX_DEATHS:
                raise RunError(
                    f"a collector died {MAX_DEATHS} times in one step, perhaps for lack of memory"
                ) from error
            self._replace(collector)
            return True
        self._orders[number].episodes[place] = episode
        return number == awaited

    def _replace(self, collector: int) -> None:
        """Its successor starts the episodes that had not ended again."""
        self._ray.kill(self.actors[collector])
        self.actors[collector] = self._kind.remote(sys.path, self._setup)
        for stream in [stream for stream, (_, owner) in self._streams.items() if owner == collector]:
            with suppress(self._ray.exceptions.RayError):  # which comes after the episodes that had ended
                self._orders[self._streams.pop(stream)[0]].episodes.update(map(self._ray.get, stream))
        for number in self._orders:
            self._send(number, collector)
        self._await([self.actors[collector]])

    def _await(self, actors: list[Any]) -> None:
        try:
            self._ray.get([actor.__ray_ready__.remote() for actor in actors], timeout=START_SECONDS)
        except self._ray.exceptions.RayError as error:
            raise RunError(
                f"a collector did not start. Each needs a CPU, and a GPU if the model is on one: {error}"
            ) from None

    def _given_up(self, order: _Order, place: int) -> Episode:
        def never(_: Task) -> Environment:
            raise EnvironmentFailure(f"the step went on without it after {self._patience:g} seconds")

        return Rollout(order.tasks[place], seed=order.seeds[place], environment=never).episode(self._policy.name)


@contextmanager
def started(collectors: Collectors, setup: Setup) -> Iterator[Fleet]:
    """On the Ray cluster that this process has joined or that RAY_ADDRESS names, and otherwise on one of its own."""
    try:
        import ray
    except ImportError:
        raise InputError("collectors need Ray: pip install 'agentlab-mobile[ray]'") from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            if os.environ.get("RAY_ADDRESS"):
                ray.init(logging_level=logging.ERROR)
            else:
                stack.enter_context(_private_cluster(ray, collectors.count))
            stack.callback(ray.shutdown)
        fleet = Fleet(ray, collectors, setup)
        stack.callback(fleet.close)
        yield fleet


@contextmanager
def _private_cluster(ray: Any, cpus: int) -> Iterator[None]:
    """It binds to loopback, wants a token, and contacts nobody. By default Ray does none of these."""
    with tempfile.TemporaryDirectory() as home, patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray asks which cloud it is on
        private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "HOME": home}
        private |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
        private |= {"RAY_worker_niceness": "0"}  # or collectors starve beside other work
        workers = {"env_vars": {"HOME": str(Path.home())}}
        with patch.dict(os.environ, private):
            sizes = {"num_cpus": cpus, "num_gpus": torch.cuda.device_count()}
            ray.init("local", include_dashboard=False, logging_level=logging.ERROR, runtime_env=workers, **sizes)
        yield
