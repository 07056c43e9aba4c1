"""The simulated phone's touchscreen: fingers and keys in, windows and pixels out.

A gesture finds the box under the finger in the current frame, and that box's effect is then done. All that the screen
remembers apart from the phone's state is here: the back stacks, with their dialogs, focus and typed text. Opening,
scrolling and reading make no call, so they meet no fault and do not move the phone's clock.
"""

import re
from typing import TYPE_CHECKING

from agentlab.emulator.gui import layout, pages, parts
from agentlab.emulator.gui.layout import Box, Frame, Scroll
from agentlab.emulator.gui.parts import Dialog, Effect, Page, Sheet
from agentlab.emulator.phone import ASSISTANT, Phone
from agentlab.emulator.screen.device import Button
from agentlab.emulator.screen.nodes import SYSTEM_UI, Windows
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, State
from agentlab.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

LAUNCHER = "com.android.launcher3"
SLOP = 8  # pixels that a finger may move and still tap
LONG_PRESS = 0.4  # seconds
ALIASES = {"clock": "alarms"}
SOLID = ("card", "keyboard", "navigation")  # a touch does not pass through these


class Touchscreen:
    """Whatever changes what is shown drops `_laid_out`, so that the next frame is laid out anew."""

    size = (layout.WIDTH, layout.HEIGHT)

    def __init__(self, phone: Phone, popups: float) -> None:
        if not 0 <= popups <= 1:
            raise InputError(f"popups must be a share from 0 to 1, not {popups}")
        self.phone, self.popups, self._screens = phone, popups, pages.screens_of(phone)
        self.packages = {
            app: self._screens[app].package if app in self._screens else f"com.example.{_package_name(app)}"
            for app in dict.fromkeys(tool.app for tool in phone.registry.values())
            if app != ASSISTANT
        }
        self.restart()

    def restart(self) -> None:
        """Go to the launcher, with no app open. The phone stays as it is."""
        self._home = Page("", pages.launcher, tuple(self.packages))
        self._stacks: dict[str, list[Page]] = {}  # by the app that began each, the latest last
        self._stack: list[Page] = []  # the one in front; the launcher shows when it is empty
        self._shade: Page | None = None
        self._shifted = False
        self._opened = 0
        self._laid_out: tuple[Frame, State, int] | None = None  # with the state and the time that it shows

    # What it shows.

    @property
    def page(self) -> Page:
        return self._shade or (self._stack[-1] if self._stack else self._home)

    @property
    def foreground(self) -> str:
        return self.packages.get(self._stack[-1].app, LAUNCHER) if self._stack else LAUNCHER

    @property
    def focused_text(self) -> str | None:
        page = self.page
        self._sheet(page)  # a field loses the focus with its record
        return None if page.focus is None else page.fields.get(page.focus, "")

    @property
    def frame(self) -> Frame:
        phone, kept = self.phone, self._laid_out
        if kept is None or kept[1] is not phone.state or kept[2] != phone.now:
            kept = self._laid_out = self._lay_out(), phone.state, phone.now
        return kept[0]

    def windows(self) -> Windows:
        self._laid_out = None  # a table may have been edited in place
        return self.frame.windows

    def screenshot(self) -> "Image":
        from agentlab.emulator.gui.painting import paint

        return paint(self.frame)

    def _lay_out(self) -> Frame:
        page, status = self.page, pages.status(self.phone)
        sheet, dialog = self._sheet(page), self._dialog(page)
        package = SYSTEM_UI if self._shade else self.foreground
        return layout.lay_out(package, page, sheet, dialog, status, nested=len(self._stack) > 1, shifted=self._shifted)

    def _sheet(self, page: Page) -> Sheet:
        if not pages.permitted(self.phone, page.app):
            page.focus = None
            return pages.without_permission(page)
        try:
            return page.view(self.phone, page)
        except ToolError:
            page.focus = None
            return pages.without_record(page)

    def _dialog(self, page: Page) -> Dialog | None:
        """A dialog closes by itself once a call from elsewhere has settled its question."""
        if page.dialog is None:
            return None
        view, key = page.dialog
        try:
            if view is not pages.permission or not pages.permitted(self.phone, key):
                return view(self.phone, key)
        except ToolError:
            pass
        page.dialog, page.error = None, ""
        return None

    # Gestures.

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
            flips = isinstance(box.tap, parts.Call) and "on" in box.tap.arguments
            if flips or (isinstance(box.tap, parts.Key) and box.tap.label != layout.ENTER):
                self.tap(x, y)

    def long_press(self, x: int, y: int, seconds: float) -> None:
        if box := self._under(x, y):
            self._touch(box, box.hold if box.hold is not None and seconds >= LONG_PRESS else box.tap, x)

    def drag(self, x: int, y: int, x2: int, y2: int) -> None:
        across, down, box, scroll = x2 - x, y2 - y, self._under(x, y), self.frame.scroll
        self._laid_out = None
        if max(abs(across), abs(down)) <= SLOP:
            if box and box.bounds.holds(x2, y2):
                self._touch(box, box.tap, x)
        elif abs(across) > abs(down):
            if box and isinstance(box.tap, parts.Slide):
                self._touch(box, box.tap, x2)
        elif y < layout.STATUS_BAR and down > 0:
            self.pull_shade()
        elif scroll and y < scroll.bottom:
            if (first := _scrolled(scroll, -down)) != scroll.first:
                self.page.first = first
            elif self._shade and down < 0:
                self.press("back")
            elif self.page is self._home and down > 0:
                self.pull_shade()

    def stroke(self, x: int, y: int, x2: int, y2: int, seconds: float) -> None:
        """A finger that goes down at one point and comes up at another, or at the same."""
        if (x, y) == (x2, y2):
            self.long_press(x, y, seconds)
        else:
            self.drag(x, y, x2, y2)

    def pull_shade(self) -> None:
        self._shade, self._laid_out = self._shade or Page("", pages.shade, tuple(self._screens)), None

    def _under(self, x: int, y: int) -> Box | None:
        for box in reversed(self.frame.boxes):
            if (box.tap is not None or box.double is not None or box.style in SOLID) and box.bounds.holds(x, y):
                return box
        return None

    def _touch(self, box: Box, effect: Effect | None, x: int) -> None:
        if isinstance(effect, parts.Slide):
            share = (x - box.bounds.left) / (box.bounds.right - 1 - box.bounds.left)
            effect = parts.Call(effect.tool, {"level": round(100 * min(max(share, 0), 1))})
        if effect is not None:
            self.do(effect)

    # Keys.

    def type(self, text: str, clear: bool = False) -> None:
        if (held := self.focused_text) is None:
            raise ToolError("precondition", "no text field has the focus")
        page, self._laid_out = self.page, None
        page.fields[str(page.focus)] = text if clear or page.selected else held + text
        page.selected = False

    def backspace(self) -> None:
        if (held := self.focused_text) is not None:
            self.type("" if self.page.selected else held[:-1], clear=True)

    def press(self, button: Button) -> None:
        """Back closes the dialog, the keyboard, the shade or the page, in that order. Enter never sends a form."""
        page, self._laid_out = self.page, None
        if button == "enter":
            fields = self._lay_out().fields
            if page.focus is not None:
                later = fields[fields.index(page.focus) + 1 :] if page.focus in fields else ()
                page.focus, page.selected = later[0] if later else None, False
        elif button != "back":
            page.focus = self._shade = None
            self._stack = [Page("", pages.recents, tuple(reversed(self._stacks)))] if button == "menu" else []
        elif self._dialog(page):
            page.dialog, page.error = None, ""
        elif page.focus is not None:
            page.focus = None
        elif self._shade:
            self._shade = None
        elif self._stack:
            self._stack.pop()

    def _key(self, label: str) -> None:
        self._shifted = label == layout.SHIFT and not self._shifted
        if label == layout.DELETE:
            self.backspace()
        elif label == layout.ENTER:
            self.press("enter")
        elif label != layout.SHIFT and self.focused_text is not None:
            self.type(label)

    # Apps and the clock.

    def open(self, app: str) -> None:
        """An app opens at its first page. The list of recent apps returns to where it was left."""
        wanted = app.strip().casefold()
        for name, package in sorted(self.packages.items(), key=lambda item: item[0].casefold() != wanted):
            if wanted in (name.casefold(), package) or ALIASES.get(wanted) == name:
                return self.do(parts.Launch(name))
        if wanted != LAUNCHER:
            raise ToolError("not_found", f"no app named {app}; there are {', '.join(self.packages) or 'none'}")
        self.press("home")

    def stop(self, package: str) -> None:
        """Close an app's pages, with whatever was typed into them."""
        self._laid_out = None
        for app, stack in list(self._stacks.items()):
            stack[:] = [page for page in stack if package not in (self.packages[app], self.packages.get(page.app))]
            if not stack:
                del self._stacks[app]

    def wait(self, seconds: float) -> None:
        self.phone.now += round(seconds)

    # Effects.

    def do(self, effect: Effect) -> None:
        page, self._laid_out = self.page, None
        match effect:
            case parts.Go(view, key, fields, app):
                if self._shade:
                    first = self._begin(app)
                    self._stack.append(first)
                self._push(Page(app or page.app, view, key, dict(fields)))
            case parts.Call():
                self._call(effect)
            case parts.Focus(name, select):
                page.focus, page.selected = name, select
            case parts.Fill(name, value):
                page.fields[name] = value
            case parts.Ask():
                page.dialog, page.focus, page.error = effect, None, ""
            case parts.Launch(app, resume=True) if self._stacks.get(app):
                self._stack = self._stacks[app] = self._stacks.pop(app)
            case parts.Launch(app):
                self._push(self._begin(app))
            case parts.Key(label):
                self._key(label)
            case parts.Press(button):
                self.press(button)
            case parts.Close():
                page.focus = None
                self.press("back")

    def _begin(self, app: str) -> Page:
        """Bring a new, empty stack to the front, and return the app's first page."""
        self._stacks.pop(app, None)
        self._stack = self._stacks[app] = []
        self._shade = None
        return Page(app, self._screens[app].first if app in self._screens else pages.without_screens)

    def _push(self, page: Page) -> None:
        if self._stack:
            self._stack[-1].focus, self._stack[-1].error = None, ""
        self._stack.append(page)
        popup = pages.draw_popup(self.phone.seed, self._opened, self.popups, page.app)
        page.dialog = popup if pages.permitted(self.phone, page.app) else parts.Ask(pages.permission, page.app)
        self._opened += 1

    def _call(self, call: parts.Call) -> None:
        """The screen believes the tool's answer, so a lost write closes its form like any other."""
        page = self.page
        typed = {name: page.fields.get(name, "") for name in call.fields}
        seen = self.phone.step(Action(call.tool, {**call.arguments, **typed}))
        page.error = seen.text if seen.error else ""
        if seen.error:
            return
        page.dialog = None
        if typed:
            page.fields.clear()
            page.first = None
        if call.leaves or not self._exists(page):
            self._stack.pop()

    def _exists(self, page: Page) -> bool:
        try:
            page.view(self.phone, page)
        except ToolError:
            return False
        return True


def _package_name(app: str) -> str:
    return re.sub(r"\W", "_", app.lower())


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
