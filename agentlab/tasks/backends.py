"""Where each task runs: its own environment, the sandbox with its apps' simulators and servers, or a device."""

import sys
from collections.abc import Sequence
from typing import Any

from agentlab.emulator.phone import Phone
from agentlab.episode import Environment, Environments, Episode, Policy
from agentlab.errors import InputError
from agentlab.tasks.task import Task


def backends_of(task: Task) -> list[Any]:
    return list(dict.fromkeys(tool.backend for app in task.apps for tool in app.tools.values() if tool.backend))


class OwnBackends(Environments):
    """Gives each of these tasks what it and its apps ask for. `agent` is who will play them.

    Where one has a backend, a device or a program there is a `capacity`, so that an episode that waits holds up no
    other.
    """

    def __init__(self, tasks: Sequence[Task], agent: Policy | None = None) -> None:
        by_apps = {tuple(task.apps): task for task in tasks}
        backends = [backend for task in by_apps.values() for backend in backends_of(task)]
        if backends:
            from agentlab.tasks.tool_backends.simulator import SimulatedBackend

            for simulator in (backend.simulator for backend in backends if isinstance(backend, SimulatedBackend)):
                if simulator.policy is agent:
                    raise InputError(f"{simulator.name} is both the agent and the simulator; load a second copy")
        self._pools = list(dict.fromkeys(task.devices() for task in tasks if task.devices))
        own = [task.open() for task in {task.template: task for task in tasks if task.environment}.values()]
        limited = [each for each in own if each.capacity]
        limit = min((each.capacity for each in (*backends, *limited) if each.capacity), default=sys.maxsize)
        self.capacity = limit if backends or self._pools or limited else None
        self.reroutes = max([0, *(pool.reroutes for pool in self._pools), *(each.reroutes for each in limited)])

    def __call__(self, task: Task) -> Environment:
        if task.devices:
            return task.devices()(task)
        if not backends_of(task):
            return task.open()
        from agentlab.tasks.tool_backends.connections import Connections

        phone = task.phone()
        phone.outside = Connections()
        return phone

    def interrupt(self) -> None:
        for pool in self._pools:
            pool.interrupt()


def recorded_phone(task: Task, episode: Episode) -> Phone:
    """A sandbox on which the episode's calls get the replies that its simulators and servers gave."""
    phone = task.phone()
    if backends_of(task) and episode.screen is None:  # on the screen, an action is not a call of a tool
        from agentlab.tasks.tool_backends.connections import Recorded

        calls = [pair for turn in episode.turns for pair in zip(turn.reply.actions, turn.observations, strict=False)]
        phone.outside = Recorded(calls)
    return phone
