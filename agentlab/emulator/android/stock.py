"""A task on a stock phone, whose settings are all that can be set up and verified over adb."""

import contextlib
import re
import time
from dataclasses import replace

from agentlab.emulator.android.link import Link
from agentlab.emulator.android.settings import AUTO_BRIGHTNESS, NAMES, NOTES, RADIOS, TIMEOUT, Settings
from agentlab.emulator.android.task import Task
from agentlab.emulator.apps import ASSISTANT_APP, settings
from agentlab.emulator.phone import Phone
from agentlab.emulator.shell.keys import KEYS
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Call, Evidence, Observation, State
from agentlab.errors import EnvironmentFailure, InputError

APPS = (settings.app, ASSISTANT_APP)
ABSENT = "request_permission"
SUBJECTS = {"set_volume": "volume", "set_brightness": "brightness", "get_battery": "battery", ABSENT: "permissions"}
# Both are searched in a command without its quotes.
_PUT = re.compile(r"\b(?:put|delete)\s+(system|secure|global)\s+([\w.:-]+)")
_AIRPLANE_PUT = re.compile(rf"\b(put|delete|insert|update)\b[^;&|\n]*\b{KEYS['airplane'].name}\b")


def _subject(action: Action) -> str | None:
    """The setting that a call reads or changes."""
    return SUBJECTS.get(action.name, action.arguments.get("name")) if action.name in settings.app.tools else None


def _subjects(task: Task) -> set[str]:
    named = filter(None, (_subject(step.action) for step in task.solution))
    return {*named, *map(str, task.state.get("settings", ()))}


def needs_cable(task: Task) -> bool:
    """Whether a task switches Wi-Fi or airplane mode, either of which would cut off adb over Wi-Fi."""
    return bool(_subjects(task) & set(RADIOS))


def _obstacle(link: Link, task: Task) -> str | None:
    others = [*(app.name for app in task.apps if app not in APPS), *(t for t in task.state if t != "settings")]
    if others := others or sorted(_subjects(task) - set(NAMES)):
        return (
            f"it needs {others[0]!r}, and only the settings {', '.join(NAMES)} can be set up and verified on a stock "
            "phone; use the suite 'android', a goal without checks, or a served phone"
        )
    if link.wireless and needs_cable(task):
        return "it would cut off adb over Wi-Fi; use a cable, or leave out the tasks for which needs_cable(task) holds"
    return None


class StockStage:
    """A goal without checks is the user's own wish, so nothing is set up for it and nothing that it does is undone.

    The simulated settings app checks each call against the real phone's values, and then the change is made over adb.
    """

    def __init__(self, link: Link, phone_settings: Settings, task: Task) -> None:
        if task.checks and (obstacle := _obstacle(link, task)):
            raise InputError(f"{link.serial} cannot run {task.goal!r}: {obstacle}")
        self._link, self._settings, self._task = link, phone_settings, task
        self._mirror = Phone(APPS, user=task.user)
        self._before: State = {}
        self.tools = tuple(tool for tool in self._mirror.tools if tool.name != ABSENT)
        self.sensitive, self.note, self.wait = self._mirror.sensitive, self._mirror.note, time.sleep

    def reset(self) -> None:
        self._settings.restore()
        self._mirror.reset()
        self._settings.stay_awake()
        if self._task.checks:
            self._settings.remember(*NAMES, *NOTES, AUTO_BRIGHTNESS, TIMEOUT)
            given = self._task.state.get("settings", {})
            # Adaptive brightness would look like the agent's doing.
            values = {AUTO_BRIGHTNESS: "0", **{name: given[name]["value"] for name in NAMES if name in given}}
            for name, value in values.items():
                if not self._settings.put(name, self._settings.wanted(name, value)):
                    raise EnvironmentFailure(f"{self._link.serial}: could not set {name} to {value} over adb")
            self._link.run("am", "force-stop", "com.android.settings")
            self._link.send("pressKey", "home")
        self._before = self._state()

    def step(self, action: Action) -> Observation:
        if action.name not in settings.app.tools:
            return self._mirror.step(action)
        known = self._state()["settings"]
        if level := re.search(r"^\s*level: (\d+)", self._link.ask("dumpsys", "battery"), re.MULTILINE):
            known["battery"] = {"value": int(level[1])}
        self._mirror.state["settings"] = {**settings.app.tables["settings"], **known}
        self._mirror.step(action)
        call = self._mirror.calls[-1]
        if not call.observation.error and (problem := self._carry_out(call, set(known))):
            call = self._mirror.calls[-1] = replace(call, observation=Observation(problem, "precondition"), wrote=False)
        return call.observation

    def _carry_out(self, call: Call, known: set[int | str]) -> str | None:
        if (name := str(_subject(call.action))) not in known:
            return f"{name} cannot be reached over adb on this phone; use the screen"
        if not call.wrote:
            return None
        value = self._mirror.setting(name)
        if self._link.wireless and (name, value) in (("wifi", False), ("airplane", True)):
            return "that would cut off the connection to the phone"
        return None if self._settings.put(name, self._settings.wanted(name, value)) else f"{name} did not change"

    def evidence(self) -> Evidence:
        self._settings.await_radios()
        return Evidence(self._before, self._state(), tuple(self._mirror.calls))

    def before_command(self, command: str) -> None:
        command = re.sub(r"""["'\\]""", "", command)
        if _AIRPLANE_PUT.search(command):  # no service reports airplane mode, so its key must stay true
            advice = "use cmd connectivity airplane-mode enable|disable"
            raise ToolError("not_allowed", f"writing that key does not switch airplane mode; {advice}")
        if self._task.checks:
            watched = [key[:2] for key in KEYS.values()]
            self._settings.remember(*(" ".join(place) for place in _PUT.findall(command) if place not in watched))

    def close(self) -> None:
        if not self._task.checks:
            with contextlib.suppress(EnvironmentFailure):
                self._settings.keep_new_timeout()
        self._settings.restore_or_warn()

    def _state(self) -> State:
        return {"settings": {name: {"value": value} for name, value in self._settings.values().items()}}
