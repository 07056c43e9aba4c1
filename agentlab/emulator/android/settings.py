"""A stock phone's settings over adb: reading them, setting them, and putting them back."""

import re
import shlex
import time
import warnings
from typing import NamedTuple

from agentlab.emulator.android.link import Link
from agentlab.emulator.shell.keys import KEYS, MAX_BRIGHTNESS, SCREEN_TIMEOUT, from_percent, to_percent
from agentlab.errors import EnvironmentFailure

NAMES = tuple(KEYS)  # in the order in which they are set: one may change those that follow it
RADIOS = ("wifi", "airplane")  # they can cut off adb over Wi-Fi
AUTO_BRIGHTNESS = "system screen_brightness_mode"  # any other key is named so, with its namespace
TIMEOUT = " ".join(SCREEN_TIMEOUT)
AWAKE = 30 * 60_000  # ms; Settings offers it too, so a killed process leaves nothing that its owner cannot see
# The keys in which services note their state. They are put back too, since a service reads its note at the next boot.
NOTES = tuple(" ".join(KEYS[name][:2]) for name in ("wifi", "bluetooth", "silent"))
POLLS = 30
_SWITCHES = {
    "airplane": ("cmd connectivity airplane-mode", "enable", "disable"),
    "saver": ("cmd power set-mode", "1", "0"),
    "wifi": ("svc wifi", "enable", "disable"),
    "bluetooth": ("svc bluetooth", "enable", "disable"),
    "location": ("cmd location set-location-enabled", "true", "false"),
    "silent": ("cmd audio set-ringer-mode", "SILENT", "NORMAL"),
}
# Anyone can write a service's key and change nothing, so the service is asked. The group is its word for its state.
_REPORTS = {
    "saver": ("dumpsys power", r"Battery Saver is currently: (\w+)"),
    "wifi": ("cmd wifi status", r"Wifi is (enabled|disabled)"),
    "bluetooth": ("dumpsys bluetooth_manager", r"^\s*[Ss]tate:\s+(\w+)"),
    "silent": ("dumpsys audio", r"- mode \(internal\) = (\w+)"),
}
_ON = ("ON", "enabled", "SILENT")
_VOLUME = ("cmd", "media_session", "volume", "--stream", "3")


class Setting(NamedTuple):
    value: bool | int | str  # as the simulated phone has it, where it has the setting
    command: tuple[str, ...]  # what sets it, more exactly than a percentage can


class Settings:
    """It outlives a task, so that what a lost connection left changed is put back when the phone returns."""

    def __init__(self, link: Link, pause: float) -> None:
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
