"""The simulated phone as a device: fingers and keys in, windows and pixels out."""

from typing import TYPE_CHECKING

from agentlab.emulator.device import Button, ShellResult
from agentlab.emulator.gui import keyboard
from agentlab.emulator.gui.boxes import HEIGHT, STATUS_BAR, WIDTH, Box, Frame, Scroll
from agentlab.emulator.gui.parts import Call, Effect, Key, Slide
from agentlab.emulator.gui.session import LAUNCHER, Session
from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.nodes import Windows
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Evidence, Observation, State, ToolSpec
from agentlab.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

    from agentlab.emulator.shell import Shell

SLOP = 8  # pixels that a finger may move and still tap
LONG_PRESS = 0.4  # seconds
ALIASES = {"clock": "alarms"}
SOLID = ("card", "keyboard", "navigation")  # a touch does not pass through these


class SimulatedDevice:
    """Screens over a `Phone`. They show its state, and change it only by calling its tools.

    `popups` is the share of openings of an app or a page that meet a pop-up, by default that of the phone's faults.
    """

    real, repeatable = False, True
    size = (WIDTH, HEIGHT)

    def __init__(self, phone: Phone, popups: float | None = None) -> None:
        popups = phone.faults.popups if popups is None else popups
        if not 0 <= popups <= 1:
            raise InputError(f"popups must be a share from 0 to 1, not {popups}")
        self.phone, self.popups = phone, popups
        self._session = Session(phone, popups)
        self._shell: Shell | None = None
        self._laid_out: tuple[Frame, State, int] | None = None  # with the state and the time that it shows
        self.packages = self._session.packages

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self.phone.tools

    def reset(self) -> None:
        self.phone.reset()
        self._session, self._shell, self._laid_out = Session(self.phone, self.popups), None, None

    def step(self, action: Action) -> Observation:
        return self.phone.step(action)

    def evidence(self) -> Evidence:
        return self.phone.evidence()

    def sensitive(self, action: Action) -> Action | None:
        return self.phone.sensitive(action)

    def note(self, action: Action, observation: Observation) -> None:
        self.phone.note(action, observation)

    def close(self) -> None:
        """Nothing is held."""

    @property
    def frame(self) -> Frame:
        phone, kept = self.phone, self._laid_out
        if kept is None or kept[1] is not phone.state or kept[2] != phone.now:
            kept = self._laid_out = self._session.frame(), phone.state, phone.now
        return kept[0]

    @property
    def foreground(self) -> str:
        return self._session.foreground

    @property
    def focused_text(self) -> str | None:
        return self._session.focused_text()

    def windows(self) -> Windows:
        self._laid_out = None  # a table may have been edited in place
        return self.frame.windows

    def screenshot(self) -> "Image":
        from agentlab.emulator.gui.painting import paint

        return paint(self.frame)

    def tap(self, x: int, y: int) -> None:
        if box := self._under(x, y):
            self._touch(box, box.tap, x)

    def double_tap(self, x: int, y: int) -> None:
        """Only a key or a switch takes the second tap, so it cannot land on a button that the agent never saw."""
        box = self._under(x, y)
        if box and box.double is not None:
            self._touch(box, box.double, x)
        elif box:
            self._touch(box, box.tap, x)
            flips = isinstance(box.tap, Call) and "on" in box.tap.arguments
            if flips or (isinstance(box.tap, Key) and box.tap.label != keyboard.ENTER):
                self.tap(x, y)

    def long_press(self, x: int, y: int, seconds: float) -> None:
        if box := self._under(x, y):
            self._touch(box, box.hold if box.hold is not None and seconds >= LONG_PRESS else box.tap, x)

    def drag(self, x: int, y: int, x2: int, y2: int) -> None:
        across, down, box, scroll = x2 - x, y2 - y, self._under(x, y), self.frame.scroll
        if max(abs(across), abs(down)) <= SLOP:
            if box and box.bounds.holds(x2, y2):
                self._touch(box, box.tap, x)
        elif abs(across) > abs(down):
            if box and isinstance(box.tap, Slide):
                self._touch(box, box.tap, x2)
        elif y < STATUS_BAR and down > 0:
            self._changing().pull_shade()
        elif scroll and y < scroll.bottom:
            session, first = self._changing(), _scrolled(scroll, -down)
            if first != scroll.first:
                session.page.first = first
            elif session.shade and down < 0:
                session.press("back")
            elif session.page is session.home and down > 0:
                session.pull_shade()

    def type(self, text: str, clear: bool = False) -> None:
        if self.focused_text is None:
            raise ToolError("precondition", "no text field has the focus")
        self._changing().write(text, clear)

    def backspace(self) -> None:
        self._changing().backspace()

    def press(self, button: Button) -> None:
        self._changing().press(button)

    def open(self, app: str) -> None:
        """An app opens at its first page. The list of recent apps returns to where it was left."""
        wanted = app.strip().casefold()
        for name, package in sorted(self.packages.items(), key=lambda item: item[0].casefold() != wanted):
            if wanted in (name.casefold(), package) or ALIASES.get(wanted) == name:
                return self._changing().launch(name)
        if wanted != LAUNCHER:
            raise ToolError("not_found", f"no app named {app}; there are {', '.join(self.packages) or 'none'}")
        self.press("home")

    def stop(self, package: str) -> None:
        """Close an app's pages, with whatever was typed into them."""
        self._changing().stop(package)

    def wait(self, seconds: float) -> None:
        self.phone.now += round(seconds)

    def shell(self, command: str) -> ShellResult:
        if self._shell is None:
            from agentlab.emulator.shell import Shell

            self._shell = Shell(self)
        try:
            return self._shell.run(command)
        finally:
            self._laid_out = None

    def _changing(self) -> Session:
        self._laid_out = None
        return self._session

    def _under(self, x: int, y: int) -> Box | None:
        for box in reversed(self.frame.boxes):
            if (box.tap is not None or box.double is not None or box.style in SOLID) and box.bounds.holds(x, y):
                return box
        return None

    def _touch(self, box: Box, effect: Effect | None, x: int) -> None:
        if isinstance(effect, Slide):
            share = (x - box.bounds.left) / (box.bounds.right - 1 - box.bounds.left)
            effect = Call(effect.tool, {"level": round(100 * min(max(share, 0), 1))})
        if effect is not None:
            self._changing().do(effect)


def _scrolled(scroll: Scroll, distance: int) -> int:
    """The topmost part after a drag. It moves by one part at least, and never past one that was not in sight."""
    heights, first = scroll.heights, scroll.first
    if distance > 0:
        ahead, sign = heights[first : min(scroll.last_first, first + max(scroll.shown, 1))], 1
    else:
        ahead, sign = heights[:first][::-1], -1
    room, moved = min(abs(distance), sum(heights[first : first + scroll.shown])), 0
    while moved < len(ahead) and (not moved or room >= ahead[moved]):
        room -= ahead[moved]
        moved += 1
    return first + sign * moved
