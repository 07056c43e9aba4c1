"""A task on a served phone, through the methods that only such a phone has."""

import json
from dataclasses import asdict
from typing import Any

from agentlab.emulator.android.link import Link
from agentlab.emulator.android.task import Task
from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.served.packing import pack_state, unpack_evidence, unpack_observation, unpack_state
from agentlab.episode import Action, Evidence, Observation
from agentlab.errors import InputError


class ServedStage:
    def __init__(self, link: Link, task: Task) -> None:
        if others := [app.name for app in task.apps if app not in CORE_APPS]:
            raise InputError(f"{link.serial} cannot run {task.goal!r}: a served phone lacks the app {others[0]!r}")
        self._link, self._task, self._state = link, task, _plain(pack_state(task.state))
        if unpack_state(self._state) != task.state:
            raise InputError(f"{link.serial} cannot run {task.goal!r}: its state holds values that JSON does not keep")
        local = task.phone()
        self.tools, self.sensitive = local.tools, local.sensitive

    def reset(self) -> None:
        task = self._task
        names = [app.name for app in task.apps]
        self._link.send("agentlab.load", names, self._state, task.seed, asdict(task.faults), task.user)

    def step(self, action: Action) -> Observation:
        return unpack_observation(self._link.send("agentlab.step", _plain(asdict(action))))

    def note(self, action: Action, observation: Observation) -> None:
        self._link.send("agentlab.note", _plain(asdict(action)), asdict(observation))

    def evidence(self) -> Evidence:
        return unpack_evidence(self._link.read("agentlab.evidence"))

    def wait(self, seconds: float) -> None:
        self._link.send("agentlab.wait", seconds)

    def before_command(self, command: str) -> None:
        """The next task brings a new phone, so nothing is remembered."""

    def close(self) -> None:
        """Nor is anything restored."""


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))
