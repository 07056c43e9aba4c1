"""A task on a phone: setting it up, running its tools, taking its evidence, and putting the phone back.

A stage is all of a device that is not its screen or its shell. A served phone takes any task on the core apps. On a
stock phone, only the settings can be set up and verified over adb, with commands meant for Android 11 and later.
Do Not Disturb is not verified, and a command that builds the name of airplane mode's key from parts is not noticed.
"""

import contextlib
import json
import re
import shlex
import time
import warnings
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from agentlab.emulator.apps.core import ASSISTANT_APP, CORE_APPS, SETTINGS
from agentlab.emulator.phone import Faults, Phone
from agentlab.emulator.served.phone import pack_state, unpack_evidence, unpack_observation, unpack_state
from agentlab.emulator.shell.keys import KEYS, MAX_BRIGHTNESS, SCREEN_TIMEOUT, SWITCHES, from_percent, to_percent
from agentlab.emulator.tools import App, ToolError
from agentlab.episode import Action, Call, Evidence, Observation, State, Step
from agentlab.errors import EnvironmentFailure, InputError

if TYPE_CHECKING:
    from agentlab.emulator.android.link import Link

NAMES = tuple(KEYS)  # in the order in which they are set: one may change those that follow it
RADIOS = ("wifi", "airplane")  # they can cut off adb over Wi-Fi
AUTO_BRIGHTNESS = "system screen_brightness_mode"  # any other key is named so, with its namespace
TIMEOUT = " ".join(SCREEN_TIMEOUT)
AWAKE = 30 * 60_000  # ms; Settings offers it too, so a killed process leaves nothing that its owner cannot see
# The keys in which services note their state. They are put back too, since a service reads its note at the next boot.
NOTES = tuple(" ".join(KEYS[name][:2]) for name in ("wifi", "bluetooth", "silent"))
POLLS = 30
_SWITCHES = {name: (command, on, off) for command, (name, on, off) in reversed(SWITCHES.items())}
# Anyone can write a service's key and change nothing, so the service is asked. The group is its word for its state.
_REPORTS = {
    "saver": ("dumpsys power", r"Battery Saver is currently: (\w+)"),
    "wifi": ("cmd wifi status", r"Wifi is (enabled|disabled)"),
    "bluetooth": ("dumpsys bluetooth_manager", r"^\s*[Ss]tate:\s+(\w+)"),
    "silent": ("dumpsys audio", r"- mode \(internal\) = (\w+)"),
}
_ON = ("ON", "enabled", "SILENT")
_VOLUME = ("cmd", "media_session", "volume", "--stream", "3")
APPS = (SETTINGS, ASSISTANT_APP)
ABSENT = "request_permission"
SUBJECTS = {"set_volume": "volume", "set_brightness": "brightness", "get_battery": "battery", ABSENT: "permissions"}
# Both are searched in a command without its quotes.
_PUT = re.compile(r"\b(?:put|delete)\s+(system|secure|global)\s+([\w.:-]+)")
_AIRPLANE_PUT = re.compile(rf"\b(put|delete|insert|update)\b[^;&|\n]*\b{KEYS['airplane'].name}\b")


class Task(Protocol):
    """`agentlab.tasks.Task`, which lies in a layer above this one."""

    goal: str
    apps: tuple[App, ...]
    state: State
    solution: tuple[Step, ...]
    checks: tuple[Any, ...]
    user: tuple[str, ...]
    faults: Faults
    seed: int

    def phone(self) -> Phone: ...


class ServedStage:
    """A task on a served phone, through the methods that only such a phone has."""

    def __init__(self, link: "Link", task: Task) -> None:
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


class Setting(NamedTuple):
    value: bool | int | str  # as the simulated phone has it, where it has the setting
    command: tuple[str, ...]  # what sets it, more exactly than a percentage can


class Settings:
    """A stock phone's settings over adb: reading them, setting them, and putting them back.

    It outlives a task, so that what a lost connection left changed is put back when the phone returns.
    """

    def __init__(self, link: "Link", pause: float) -> None:
        self._link, self._pause = link, pause
        self._original: dict[str, Setting] = {}

    def read(self, name: str) -> Setting | None:
        """None where this phone does not tell."""
        if name == "volume":
            level, maximum = self._volume()
            return Setting(to_percent(level, maximum), (*_VOLUME, "--set", str(level))) if maximum else None
        if name in _REPORTS:
            return self._reported(name)
        place = KEYS[name][:2] if name in KEYS else tuple(name.split())
        text = self._link.ask("settings", "get", *place)
        command = ("settings", "delete", *place) if text == "null" else ("settings", "put", *place, text)
        if name not in KEYS:
            return Setting(text, command)
        if name == "brightness":
            return Setting(to_percent(int(text), MAX_BRIGHTNESS), command) if text.isdecimal() else None
        return self.wanted(name, text in KEYS[name].on) if text in KEYS[name].on + KEYS[name].off else None

    def _reported(self, name: str) -> Setting | None:
        command, pattern = _REPORTS[name]
        if not (found := re.search(pattern, self._link.ask(*command.split()), re.MULTILINE)):
            return None
        if found[1] == "VIBRATE":
            return Setting(True, (*_SWITCHES[name][0].split(), "VIBRATE"))
        return self.wanted(name, found[1] in _ON)

    def values(self) -> dict[str, bool | int | str]:
        return {name: setting.value for name in NAMES if (setting := self.read(name))}

    def await_radios(self) -> None:
        """A switch writes its key at once, and the radio takes a moment to follow. After a bare write it never does."""
        for name in ("wifi", "bluetooth"):
            noted = self._link.ask("settings", "get", *KEYS[name][:2])
            for _ in range(POLLS):
                if noted not in ("0", "1") or self.read(name) in (None, self.wanted(name, noted == "1")):
                    break
                time.sleep(self._pause)

    def stay_awake(self) -> None:
        """Until `restore`. A phone that does not let adb write its settings can still be driven."""
        timeout = self.read(TIMEOUT)
        if timeout and not (str(timeout.value).isdecimal() and int(timeout.value) >= AWAKE):
            self.remember(TIMEOUT)
            self._link.run(*self.wanted(TIMEOUT, AWAKE).command)

    def keep_new_timeout(self) -> None:
        """Leave a screen timeout that the agent has set, where that may be what the user asked for."""
        if TIMEOUT in self._original and self.read(TIMEOUT) != self.wanted(TIMEOUT, str(AWAKE)):
            del self._original[TIMEOUT]

    def wanted(self, name: str, value: bool | int | str) -> Setting:
        if name in _SWITCHES:
            start, on, off = _SWITCHES[name]
            return Setting(value, (*start.split(), on if value else off))
        if name == "volume":
            level = from_percent(int(value), maximum := self._volume()[1] or 100)
            return Setting(to_percent(level, maximum), (*_VOLUME, "--set", str(level)))
        if name == "brightness":  # 0 turns some screens off
            return Setting(
                value, ("settings", "put", *KEYS[name][:2], str(from_percent(int(value), MAX_BRIGHTNESS) or 1))
            )
        return Setting(value, ("settings", "put", *name.split(), str(value)))

    def put(self, name: str, setting: Setting) -> bool:
        """Whether the phone has the setting afterwards."""
        if self.read(name) == setting:
            return True
        self._link.run(*setting.command)
        if name == "airplane":  # the radios follow it after a moment
            time.sleep(5 * self._pause)
        for _ in range(POLLS):
            if (now := self.read(name)) and now.value == setting.value:
                return True
            time.sleep(self._pause)
        return False

    def remember(self, *names: str) -> None:
        for name in names:
            if name not in self._original and (setting := self.read(name)):
                self._original[name] = setting

    def restore(self) -> None:
        """Warns of what the phone refuses. After a lost connection the rest stays remembered."""
        refused = {}
        try:
            for name, setting in list(self._original.items()):
                if not self.put(name, setting):
                    refused[name] = setting
                del self._original[name]
        finally:
            if refused:
                self._warn("the phone did not take them", refused)

    def restore_or_warn(self) -> None:
        try:
            self.restore()
        except EnvironmentFailure:
            try:
                self.restore()  # setting a value twice does no harm
            except EnvironmentFailure as failure:
                self._warn(str(failure), self._original)

    def _warn(self, cause: str, settings: dict[str, Setting]) -> None:
        adb = f"adb -s {shlex.quote(self._link.serial)} shell"
        rows = [f"  {name} was {s.value}: {adb} {shlex.quote(shlex.join(s.command))}" for name, s in settings.items()]
        heading = f"settings of {self._link.serial} were not restored ({cause}). To put them back:"
        warnings.warn("\n".join([heading, *rows]), RuntimeWarning, stacklevel=2)

    def _volume(self) -> tuple[int, int]:
        found = re.search(r"volume is (\d+) in range \[\d+\.\.(\d+)\]", self._link.ask(*_VOLUME, "--get"))
        return (int(found[1]), int(found[2])) if found else (0, 0)


def _subject(action: Action) -> str | None:
    """The setting that a call reads or changes."""
    return SUBJECTS.get(action.name, action.arguments.get("name")) if action.name in SETTINGS.tools else None


def _subjects(task: Task) -> set[str]:
    named = filter(None, (_subject(step.action) for step in task.solution))
    return {*named, *map(str, task.state.get("settings", ()))}


def needs_cable(task: Task) -> bool:
    """Whether a task switches Wi-Fi or airplane mode, either of which would cut off adb over Wi-Fi."""
    return bool(_subjects(task) & set(RADIOS))


def _obstacle(link: "Link", task: Task) -> str | None:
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

    def __init__(self, link: "Link", settings: Settings, task: Task) -> None:
        if task.checks and (obstacle := _obstacle(link, task)):
            raise InputError(f"{link.serial} cannot run {task.goal!r}: {obstacle}")
        self._link, self._settings, self._task = link, settings, task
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
        if action.name not in SETTINGS.tools:
            return self._mirror.step(action)
        known = self._state()["settings"]
        if level := re.search(r"^\s*level: (\d+)", self._link.ask("dumpsys", "battery"), re.MULTILINE):
            known["battery"] = {"value": int(level[1])}
        self._mirror.state["settings"] = {**SETTINGS.tables["settings"], **known}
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
