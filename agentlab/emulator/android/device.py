"""An Android phone as a device.

Typing sets the focused field's text and reads it back. Spacing, letter case and the punctuation of numbers may differ,
and anything else gives the error `not_typed`. Of a password only the length is read back.
"""

import re
import time
from typing import TYPE_CHECKING, Any

from agentlab.emulator.android.stages import ServedStage, StockStage
from agentlab.emulator.screen.device import Button, Device, ShellResult
from agentlab.emulator.screen.dumps import parse_hierarchy
from agentlab.emulator.screen.nodes import Node, Windows, extent, walk
from agentlab.emulator.screen.view import has_placeholder, role_of
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Evidence, Observation, ToolSpec
from agentlab.errors import EnvironmentFailure, InputError

if TYPE_CHECKING:
    from PIL.Image import Image

    from agentlab.emulator.android.link import Link

MAX_DUMPS = 12  # before a screen that keeps moving is taken as it is
MAX_DEPTH = 100
MAX_COMMAND = 60_000  # bytes; a request to adb holds 65,535
READ_BACKS = 4
DRAG_STEPS = 55  # of 5 ms
DOUBLE_TAP_GAP = 0.05  # seconds; Android wants 40 to 300 ms
DOWN, UP = 0, 1
KEYS = {"menu": "recent"}  # as in `mobile_use`, the menu is the list of recent apps
# A selector's mask says which of its conditions count.
MASK_CLASS, MASK_FOCUSED, MASK_PACKAGE = 0x10, 0x20000, 0x80000
LAUNCH = ("-a", "android.intent.action.MAIN", "-c", "android.intent.category.LAUNCHER")
# The names that are no part of their app's package.
PACKAGE_PARTS = {
    "alarms": ("deskclock", "clockpackage"),
    "clock": ("deskclock", "clockpackage"),
    "files": ("documentsui", "files", "myfiles"),
    "gmail": ("gm",),
    "messages": ("messaging", "mms"),
    "notes": ("notes", "keep"),
    "phone": ("dialer",),
    "playstore": ("vending",),
}
MAX_LISTED = 40


class AndroidDevice(Device):
    """It drives the default display only. The screen has settled when two dumps, `settle` seconds apart, agree."""

    real = True

    def __init__(self, link: "Link", stage: ServedStage | StockStage, allow_shell: bool, settle: float) -> None:
        self.link, self.repeatable = link, link.served
        self._stage, self._allow_shell, self._settle = stage, allow_shell, settle
        self._xml = ""
        self._windows: Windows = ()
        self._settled = False
        self._sizes: dict[str, tuple[int, int]] = {}  # by rotation
        self.size = (0, 0)

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self._stage.tools

    def reset(self) -> None:
        self._settled = False
        self._stage.reset()

    def step(self, action: Action) -> Observation:
        self._settled = False
        return self._stage.step(action)

    def evidence(self) -> Evidence:
        return self._stage.evidence()

    def sensitive(self, action: Action) -> Action | None:
        return self._stage.sensitive(action)

    def note(self, action: Action, observation: Observation) -> None:
        self._stage.note(action, observation)

    def close(self) -> None:
        self._stage.close()

    def windows(self) -> Windows:
        previous, problem = self._windows if self._settled else None, ""
        for attempt in range(MAX_DUMPS):
            if attempt or not self._settled:  # right after an action, the screen may not have begun to move
                time.sleep(self._settle)
            xml = self.link.read("dumpWindowHierarchy", False, MAX_DEPTH) or ""
            try:
                if xml != self._xml or not self._windows:
                    self._windows, self._xml = parse_hierarchy(xml, self.link.serial), xml
            except InputError as error:
                previous, problem = None, str(error)
                continue
            if self._windows == previous:  # not the XML, in which another display may never come to rest
                break
            previous = self._windows
        if previous is None:
            raise EnvironmentFailure(problem)
        self._settled = True
        self._measure()
        return self._windows

    def _measure(self) -> None:
        """A dump of a dialog is smaller than the display, and the reported size may lack the navigation bar."""
        rotation = found[1] if (found := re.search(r'<hierarchy[^>]* rotation="(\d+)"', self._xml)) else ""
        if rotation not in self._sizes:
            info = self.link.read("deviceInfo")
            self._sizes[rotation] = info["displayWidth"], info["displayHeight"]
        (width, height), (right, bottom) = self._sizes[rotation], extent(self._windows)
        self.size = max(width, right), max(height, bottom)

    def screenshot(self) -> "Image":
        return self.link.screenshot()

    def tap(self, x: int, y: int) -> None:
        self._do("click", x, y)

    def double_tap(self, x: int, y: int) -> None:
        """`click` waits before it returns, which could leave too long a gap after the first tap."""
        self._do("injectInputEvent", DOWN, x, y, 0)
        self._do("injectInputEvent", UP, x, y, 0)
        time.sleep(DOUBLE_TAP_GAP)
        self._do("click", x, y)

    def long_press(self, x: int, y: int, seconds: float) -> None:
        self._do("click", x, y, round(1000 * seconds), lasting=seconds)

    def drag(self, x: int, y: int, x2: int, y2: int) -> None:
        self._do("swipe", x, y, x2, y2, DRAG_STEPS)

    def press(self, button: Button) -> None:
        self._do("pressKey", KEYS.get(button, button))

    def type(self, text: str, clear: bool = False) -> None:
        """Sets the field's text through accessibility, which needs no input method, clipboard or shell."""
        if (field := _focused(self.windows())) is None:
            raise ToolError("precondition", "no text field has the focus")
        wanted = text if clear else self._held(field) + text
        self._set(field, wanted)
        for _ in range(READ_BACKS):
            now = _focused(self.windows())
            if now is None or (now.resource_id, now.password) != (field.resource_id, field.password):
                return  # the app took the text and moved on, as after the last digit of a code
            if not wanted and _may_be_empty(now):
                return
            if _took(now, held := self._text(now), wanted):
                return
            self._settled = False
        raise ToolError("not_typed", "the field did not take the text" + f"; it holds {held!r}" * (not field.password))

    def open(self, app: str) -> None:
        component, self._settled = _component(self.link, app), False
        stdout, stderr, status = self.link.run("am", "start", *LAUNCH, "-n", component)
        if status or "Error" in stderr:
            raise ToolError("precondition", f"{app} did not start: {(stderr or stdout).strip()[:200]}")

    def wait(self, seconds: float) -> None:
        self._settled = False
        self._stage.wait(seconds)

    def shell(self, command: str) -> ShellResult:
        if not self._allow_shell:
            raise ToolError("not_allowed", "the user has not allowed shell commands on this phone")
        data = command.encode(errors="replace")
        if not command.strip() or b"\0" in data or len(data) > MAX_COMMAND:
            raise ToolError("invalid_argument", f"a command has 1 to {MAX_COMMAND} bytes, and none of them is 0")
        self._stage.before_command(command)
        self._settled = False
        return self.link.command(data.decode())

    def _do(self, method: str, *parameters: Any, lasting: float = 0) -> None:
        self._settled = False
        self.link.send(method, *parameters, lasting=lasting)

    def _set(self, field: Node, text: str) -> None:
        self._do(*(("setText", _selector(field), text) if text else ("clearTextField", _selector(field))))

    def _text(self, field: Node) -> str:
        """Not from the dump, which has dots for emoji. An empty field gives its hint as its text."""
        if field.text in ("", field.hint):
            return ""
        return self.link.read("getText", _selector(field)) or ""

    def _held(self, field: Node) -> str:
        held = self._text(field)
        if held and field.password:
            if has_placeholder(field):
                return ""
            raise ToolError("precondition", "a password cannot be added to; type all of it, with clear")
        if held and _may_be_empty(field):  # a placeholder shows itself by outlasting a clearing
            self._set(field, "")
            return "" if self._text(field) == held else held
        return held


def _may_be_empty(field: Node) -> bool:
    """No dump of uiautomator2 says so. A field without a hint, as all are before Android 8, may show a placeholder."""
    return not field.hint or has_placeholder(field)


def _focused(windows: Windows) -> Node | None:
    return next((n for n in walk(windows[::-1]) if n.focused and (n.password or role_of(n.kind) == "field")), None)


def _selector(field: Node) -> dict[str, Any]:
    conditions = {"focused": True, "className": field.kind, "packageName": field.package}
    mask = MASK_CLASS | MASK_FOCUSED | MASK_PACKAGE
    return {"mask": mask, "childOrSibling": [], "childOrSiblingSelector": [], **conditions}


def _took(field: Node, held: str, wanted: str) -> bool:
    if field.password:  # it shows a dot for each unit of UTF-16, or nothing
        return len(held) in (0, len(wanted), len(wanted.encode("utf-16-le")) // 2)
    if not held:
        return not wanted.strip() or wanted == field.hint
    return _gist(held) == _gist(wanted)


def _gist(text: str) -> str:
    """Text without what a field may add or change as it formats a number or a date."""
    return re.sub(r"[\s()./,:-]", "", text).casefold()


def _component(link: "Link", app: str) -> str:
    """What starts an app. adb does not give the names on a launcher, so packages stand in for them."""
    listing = link.ask("cmd", "package", "query-activities", "--brief", *LAUNCH)
    found: dict[str, str] = {}
    for whole, package in re.findall(r"^\s*(([\w.]+)/\S+)\s*$", listing, re.MULTILINE):
        found.setdefault(package, whole)
    if app.strip() in found:
        return found[app.strip()]
    name = re.sub(r"\s", "", app.casefold())
    parts = PACKAGE_PARTS.get(name, (name,))
    ending = [package for package in found if package.lower().rpartition(".")[2] in parts]
    matches = ending or [package for package in found if set(parts) & set(package.lower().split(".")[1:])]
    if len(matches) == 1:
        return found[matches[0]]
    if matches:
        raise ToolError("invalid_argument", f"{app} could be {' or '.join(matches[:MAX_LISTED])}; give the package")
    known = ", ".join(sorted(found)[:MAX_LISTED]) + ", …" * (len(found) > MAX_LISTED)
    raise ToolError("not_found", f"no app named {app}; tap its icon, or give one of {known}")
