"""Trying each action on a phone, harmlessly: it taps nothing but a search field, and submits nothing."""

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from agentlab.emulator.android.phones import android_phones
from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.phone import Faults, Phone
from agentlab.emulator.screen import sensitivity
from agentlab.emulator.screen.environment import ScreenEnvironment
from agentlab.emulator.screen.view import Element
from agentlab.emulator.served.phone import SAMPLE
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action
from agentlab.errors import EnvironmentFailure, RunError

TEXT = "agentlab é 你好 🙂"
APPS = ("Settings", "Contacts")  # where a search field is looked for
GOAL = SimpleNamespace(
    goal="check", apps=CORE_APPS, state=SAMPLE, checks=(), user=("yes",), faults=Faults(), seed=0, solution=()
)
GOAL.phone = lambda: Phone(CORE_APPS)


class Finding(NamedTuple):
    action: str
    outcome: str  # ok, failed or skipped
    detail: str


class _Skipped(Exception):
    pass


class _Checkup:
    """Each public method checks what it is named after, and returns what it saw."""

    def __init__(self, controls: ScreenEnvironment) -> None:
        self._controls = controls
        self._typing = False

    def observe(self) -> str:
        screen = self._controls.look()
        return f"{len(screen.elements)} elements of {screen.package}"

    def screenshot(self) -> str:
        image = self._controls.screenshot()
        return f"{image.width} by {image.height}"

    def open(self) -> str:
        self._do("open", app=APPS[0])
        return self._expect("settings" in (package := self._controls.look().package), f"{package} is in front")

    def drag(self) -> str:
        before = self._controls.look().elements
        if not (lists := [e for e in before if e.scrollable and "settings" in e.package]):
            raise _Skipped("no list of Settings is in front")
        self._do("drag", direction="up", element=lists[0].number)
        moved = self._controls.look().elements != before
        self._do("drag", direction="down")
        return self._expect(moved, "the list moved" if moved else "the list did not move")

    def click(self) -> str:
        for app in APPS:
            try:
                self._do("open", app=app)
            except ToolError:
                continue
            if app.lower() not in self._controls.look().package:  # another app's field may hold a draft
                continue
            if search := next(filter(_searches, self._controls.look().elements), None):
                self._do("click", element=search.number)
                self._typing = True
                self._field()
                return f"the search field of {app} took the focus"
        raise _Skipped(f"no search field in {' or '.join(APPS)}")

    def type(self) -> str:
        self._field()
        self._do("type", text=TEXT[:-1], clear=True)
        self._do("type", text=TEXT[-1])
        self._field()
        return f"typed and read back {TEXT!r}"

    def double_click(self) -> str:
        return self._touch_field("double_click")

    def long_press(self) -> str:
        return self._touch_field("long_press")

    def system_button(self) -> str:
        if self._typing:
            with contextlib.suppress(ToolError):
                self._do("type", text="", clear=True)
            self._do("system_button", button="back")
        before = self._controls.look().package
        self._do("system_button", button="home")
        return self._expect((package := self._controls.look().package) != before, f"{package} is in front")

    def wait(self) -> str:
        self._do("wait", seconds=0.1)
        return "0.1 s"

    def cli_command(self) -> str:
        seen = self._do("cli_command", command="echo agentlab")
        return self._expect("stdout: agentlab" in seen, seen.replace("\n", ", "))

    def api_call(self) -> str:
        """Reads only, so that a lost connection can leave nothing changed."""
        names = ("wifi", "bluetooth", "location", "airplane", "brightness")
        return ", ".join(f"{n} {self._do('api_call', name='get_setting', arguments={'name': n})}" for n in names)

    def ask_user(self) -> str:
        return f"the scripted user said {self._do('ask_user', question='Ready?')}"

    def terminate(self) -> str:
        return self._do("terminate")

    def _touch_field(self, action: str) -> str:
        self._do(action, element=self._field().number)
        return "sent to the search field"

    def _field(self) -> Element:
        if not self._typing:
            raise _Skipped("no search field")
        if field := next((e for e in self._controls.look().elements if e.editable and e.focused), None):
            return field
        raise ToolError("failed", "no text field has the focus")

    def _do(self, action: str, /, **arguments: Any) -> str:
        if (seen := self._controls.step(Action(action, arguments))).error:
            raise ToolError(seen.error, seen.text)
        return seen.text

    def _expect(self, holds: bool, seen: str) -> str:
        if not holds:
            raise ToolError("failed", seen)
        return seen


def _searches(element: Element) -> bool:
    named = "search" in element.resource_id.lower() or any(s.lower().startswith("search") for s in element.labels)
    return named and element.clickable and not sensitivity.of_element(element)


def check_phone(serial: str, adb_port: int | None = None, **options: Any) -> list[Finding]:
    """A finding for the hierarchy, the screenshot and each action. Options are those of `android_phones`.

    It opens Settings, scrolls, types into a search field, clears it and goes home. It submits nothing and changes no
    setting but the screen timeout, so it does not try the commands that set up a task.
    """
    with android_phones(serial, adb_port, True, **{"strikes": 1, "patience": 0, **options}) as phones:
        try:
            with contextlib.closing(ScreenEnvironment(phones(GOAL), hybrid=True)) as controls:
                controls.reset()
                checkup = _Checkup(controls)
                return [_attempt(name, getattr(checkup, name)) for name in vars(_Checkup) if not name.startswith("_")]
        except EnvironmentFailure as failure:
            raise RunError(str(failure).removeprefix("no phone is left: ")) from None


def _attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except _Skipped as reason:
        return Finding(name, "skipped", str(reason))
    except (ToolError, EnvironmentFailure) as error:
        return Finding(name, "failed", str(error))
