"""What the screen remembers, apart from the phone's state: back stacks, dialogs, the focus and typed text."""

import re

from agentlab.emulator.device import Button
from agentlab.emulator.gui import keyboard, parts, system
from agentlab.emulator.gui.apps import screens_of, settings
from agentlab.emulator.gui.boxes import Frame
from agentlab.emulator.gui.layout import SYSTEM_UI, lay_out
from agentlab.emulator.gui.parts import Ask, Dialog, Effect, Page, Sheet, permitted
from agentlab.emulator.phone import ASSISTANT, Phone
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action

LAUNCHER = "com.android.launcher3"


class Session:
    def __init__(self, phone: Phone, popups: float) -> None:
        self.phone, self.popups, self.screens = phone, popups, screens_of(phone)
        self.packages = {
            app: self.screens[app].package if app in self.screens else "com.example." + re.sub(r"\W", "_", app.lower())
            for app in dict.fromkeys(tool.app for tool in phone.registry.values())
            if app != ASSISTANT
        }
        self.home = Page("", system.launcher, tuple(self.packages))
        self.stacks: dict[str, list[Page]] = {}  # by the app that began each, the latest last
        self.stack: list[Page] = []  # the one in front; the launcher shows when it is empty
        self.shade: Page | None = None
        self.shifted = False
        self._opened = 0

    @property
    def page(self) -> Page:
        return self.shade or (self.stack[-1] if self.stack else self.home)

    @property
    def foreground(self) -> str:
        return self.packages.get(self.stack[-1].app, LAUNCHER) if self.stack else LAUNCHER

    def frame(self) -> Frame:
        page = self.page
        sheet, dialog = self._sheet(page), self._dialog(page)
        package, nested = SYSTEM_UI if self.shade else self.foreground, len(self.stack) > 1
        return lay_out(package, page, sheet, dialog, system.status(self.phone), nested=nested, shifted=self.shifted)

    def focused_text(self) -> str | None:
        page = self.page
        self._sheet(page)  # a field loses the focus with its record
        return None if page.focus is None else page.fields.get(page.focus, "")

    def _sheet(self, page: Page) -> Sheet:
        if not permitted(self.phone, page.app):
            page.focus = None
            return system.without_permission(page)
        try:
            return page.view(self.phone, page)
        except ToolError:
            page.focus = None
            return system.without_record(page)

    def _dialog(self, page: Page) -> Dialog | None:
        """A dialog closes by itself once a call from elsewhere has settled its question."""
        if page.dialog is None:
            return None
        view, key = page.dialog
        try:
            if view is not settings.permission or not permitted(self.phone, key):
                return view(self.phone, key)
        except ToolError:
            pass
        page.dialog, page.error = None, ""
        return None

    def do(self, effect: Effect) -> None:
        page = self.page
        match effect:
            case parts.Go(view, key, fields, app):
                if self.shade:
                    first = self._begin(app)
                    self.stack.append(first)
                self._open(Page(app or page.app, view, key, dict(fields)))
            case parts.Call():
                self._call(effect)
            case parts.Focus(name, select):
                page.focus, page.selected = name, select
            case parts.Fill(name, value):
                page.fields[name] = value
            case parts.Ask():
                page.dialog, page.focus, page.error = effect, None, ""
            case parts.Launch(app, resume):
                self.launch(app, resume)
            case parts.Key(label):
                self._key(label)
            case parts.Press(button):
                self.press(button)
            case parts.Close():
                page.focus = None
                self.press("back")

    def launch(self, app: str, resume: bool = False) -> None:
        if resume and self.stacks.get(app):
            self.stack = self.stacks[app] = self.stacks.pop(app)
        else:
            self._open(self._begin(app))

    def _begin(self, app: str) -> Page:
        """Bring a new, empty stack to the front, and return the app's first page."""
        self.stacks.pop(app, None)
        self.stack = self.stacks[app] = []
        self.shade = None
        return Page(app, self.screens[app].first if app in self.screens else system.without_screens)

    def _open(self, page: Page) -> None:
        if self.stack:
            self.stack[-1].focus, self.stack[-1].error = None, ""
        self.stack.append(page)
        popup = system.draw_popup(self.phone.seed, self._opened, self.popups, page.app)
        page.dialog = popup if permitted(self.phone, page.app) else Ask(settings.permission, page.app)
        self._opened += 1

    def stop(self, package: str) -> None:
        for app, stack in list(self.stacks.items()):
            stack[:] = [page for page in stack if package not in (self.packages[app], self.packages.get(page.app))]
            if not stack:
                del self.stacks[app]

    def pull_shade(self) -> None:
        self.shade = self.shade or Page("", system.shade, tuple(self.screens))

    def press(self, button: Button) -> None:
        page = self.page
        if button == "enter":
            fields = self.frame().fields
            if page.focus is not None:
                later = fields[fields.index(page.focus) + 1 :] if page.focus in fields else ()
                page.focus, page.selected = later[0] if later else None, False
        elif button != "back":
            page.focus = self.shade = None
            self.stack = [Page("", system.recents, tuple(reversed(self.stacks)))] if button == "menu" else []
        elif self._dialog(page):
            page.dialog, page.error = None, ""
        elif page.focus is not None:
            page.focus = None
        elif self.shade:
            self.shade = None
        elif self.stack:
            self.stack.pop()

    def write(self, text: str, clear: bool = False) -> None:
        page = self.page
        if page.focus is not None:
            page.fields[page.focus] = text if clear or page.selected else page.fields.get(page.focus, "") + text
            page.selected = False

    def backspace(self) -> None:
        page = self.page
        if page.focus is not None:
            self.write("" if page.selected else page.fields.get(page.focus, "")[:-1], clear=True)

    def _key(self, label: str) -> None:
        self.shifted = label == keyboard.SHIFT and not self.shifted
        if label == keyboard.DELETE:
            self.backspace()
        elif label == keyboard.ENTER:
            self.press("enter")
        elif label != keyboard.SHIFT:
            self.write(label)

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
            self.stack.pop()

    def _exists(self, page: Page) -> bool:
        try:
            page.view(self.phone, page)
        except ToolError:
            return False
        return True
