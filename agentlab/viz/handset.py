"""The phone's screen as a widget: its picture, which takes clicks and keystrokes, and the controls under it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets as widgets
import traitlets

from agentlab.emulator.gui import keyboard
from agentlab.emulator.gui.boxes import HEIGHT, STATUS_BAR, WIDTH, Frame
from agentlab.emulator.screen.areas import area
from agentlab.emulator.screen.nodes import Bounds
from agentlab.emulator.screen.view import Screen, read_screen
from agentlab.episode import Action
from agentlab.viz.markup import block, tag
from agentlab.viz.panel import bar, button
from agentlab.viz.screens import png

SCALE = 5 / 6
GESTURES = {"Tap": "click", "Double tap": "double_click", "Long press": "long_press"}
SLIDER_STOPS = 10


class Spot(NamedTuple):
    """Something on the screen that takes a touch."""

    name: str
    bounds: Bounds
    aim: dict[str, Any]  # the arguments of an action that touches it

    @property
    def shown(self) -> dict[str, Any]:
        """As the page has it. Two quick clicks on a key are two letters, and anywhere else they are one tap."""
        repeats = self.bounds in keyboard.KEYS.values()
        return {"name": self.name, "box": [round(side * SCALE) for side in self.bounds], "repeats": repeats}


class Glass(anywidget.AnyWidget):
    """The picture, with a transparent button on each spot. handset.js says what it sends."""

    _esm = Path(__file__).with_name("handset.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("handset.css").read_text(encoding="utf-8")
    picture = traitlets.Bytes().tag(sync=True)
    spots = traitlets.List(traitlets.Dict()).tag(sync=True)


class Handset(widgets.VBox):
    """It changes nothing itself: each gesture goes to `act` as one of the twelve actions, and keystrokes to `write`."""

    def __init__(self, act: Callable[[Action], object], write: Callable[[str], object]) -> None:
        super().__init__(layout={"width": f"{WIDTH * SCALE + 16:.0f}px", "flex": "none"})
        self._act, self._write = act, write
        self.spots: list[Spot] = []
        size = {"width": f"{WIDTH * SCALE:.0f}px", "height": f"{HEIGHT * SCALE:.0f}px"}
        self.glass = Glass(layout={**size, "margin": "4px", "flex": "none"})
        self.caption = widgets.HTML(layout={"height": "52px"})  # fixed, so that the picture never moves under the mouse
        self._painted: object = None
        self.glass.on_msg(lambda _, message, __: self.receive(message))
        self.gesture = widgets.Dropdown(options=GESTURES, tooltip="What a click does", layout={"width": "105px"})
        self.text = widgets.Text(placeholder="text to type", continuous_update=False, layout={"width": "175px"})
        pull = {"x": WIDTH // 2, "y": STATUS_BAR // 2, "x2": WIDTH // 2, "y2": HEIGHT // 2}
        self.buttons = {
            "Type": button("Type", lambda: self._type({})),
            "Replace": button("Replace", lambda: self._type({"clear": True})),
            "Scroll down": button("Scroll down", lambda: self._scroll("up")),
            "Scroll up": button("Scroll up", lambda: self._scroll("down")),
            "Shade": button("Shade", lambda: act(Action("drag", pull))),
        }
        made = list(self.buttons.values())
        typing = submits(bar(self.text, *made[:2]), made[0])
        self.children = (self.caption, self.glass, typing, bar(self.gesture, *made[2:]))

    def show(self, frame: Frame, caption: str, enabled: bool, touches: Sequence[tuple[int, ...]] = ()) -> None:
        self._screen = read_screen(frame.windows)
        self.spots = sorted(_spots(self._screen, frame), key=lambda spot: -area(spot.bounds)) if enabled else []
        with self.glass.hold_sync():
            self.glass.spots = [spot.shown for spot in self.spots]
            if self._painted != (frame, touches):
                self.glass.picture, self._painted = png(frame, touches), (frame, touches)
        self.caption.value = block(tag("p", caption))
        typing, scrolls = keyboard.WINDOW in frame.windows, any(e.scrollable for e in self._screen.elements)
        for name, control in self.buttons.items():
            possible = scrolls if name.startswith("Scroll") else typing or name == "Shade"
            control.disabled = not (enabled and possible)

    def receive(self, message: dict[str, Any]) -> None:
        """A click that waited while the screen changed finds its spot gone, and does nothing."""
        if not self.spots:
            return
        if "keys" in message:
            self._write(message["keys"])
        elif "enter" in message:
            if not self.buttons["Type"].disabled:
                self._act(Action("system_button", {"button": "enter"}))
        elif spot := next((spot for spot in self.spots if spot.shown == message["spot"]), None):
            gesture, self.gesture.value = self.gesture.value, "click"
            self._act(Action(gesture, spot.aim))

    def _scroll(self, direction: str) -> None:
        for element in [element for element in self._screen.elements if element.scrollable][:1]:
            self._act(Action("drag", {"direction": direction, "element": element.number}))

    def _type(self, options: dict[str, bool]) -> None:
        text, self.text.value = self.text.value, ""
        self._act(Action("type", {"text": text, **options}))


def submits(fields: widgets.Box, submit: widgets.Button) -> widgets.Box:
    """Make Enter in any of these fields press the button, which is among them. handset.js does it."""
    submit.add_class("al-submit")
    return fields.add_class("al-fields")


def _spots(screen: Screen, frame: Frame) -> Iterator[Spot]:
    for element in screen.elements:
        name, (left, top, right, bottom) = " | ".join(element.labels), element.bounds
        if element.kind.endswith("SeekBar"):
            half = (right - left) // (2 * SLIDER_STOPS)
            for stop in range(SLIDER_STOPS + 1):
                x = left + round((right - 1 - left) * stop / SLIDER_STOPS)
                aim = {"x": x, "y": element.point[1]}
                label = f"{element.description} {100 * stop // SLIDER_STOPS}"
                yield Spot(label, Bounds(x - half, top, x + half, bottom), aim)
        elif element.clickable:
            yield Spot(name, element.bounds, {"element": element.number})
    if keyboard.WINDOW in frame.windows:
        for key, bounds in keyboard.KEYS.items():
            if key not in (keyboard.DELETE, keyboard.ENTER):
                yield Spot(f"key {key}", bounds, dict(zip("xy", bounds.centre, strict=True)))
