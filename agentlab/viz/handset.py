"""The phone's screen as a widget: its picture, with a transparent button over everything that takes a touch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ipywidgets as widgets

from agentlab.emulator.gui import keyboard
from agentlab.emulator.gui.boxes import HEIGHT, STATUS_BAR, WIDTH, Frame
from agentlab.emulator.screen.areas import area
from agentlab.emulator.screen.nodes import Bounds
from agentlab.emulator.screen.view import Screen, read_screen
from agentlab.episode import Action
from agentlab.viz.panel import bar, button
from agentlab.viz.screens import png

SCALE = 5 / 6
GESTURES = {"Tap": "click", "Double tap": "double_click", "Long press": "long_press"}
SLIDER_STOPS = 10
STYLE = """
.al-glass>*{grid-area:1/1}
.al-glass>img{box-shadow:0 0 0 1px #8888}
.al-glass>.jupyter-button{background:none!important;color:transparent!important;box-shadow:none!important;padding:0}
.al-glass>.jupyter-button:hover:enabled{background:#0072b230!important;border-radius:6px}
.al-glass>.jupyter-button:focus:not(:focus-visible){outline:none!important}
""".replace("\n", "")

Spot = tuple[str, Bounds, dict[str, Any]]  # its name, its place, and the arguments that aim at it


class Handset(widgets.VBox):
    """It changes nothing itself: each gesture goes to `act` as one of the twelve actions."""

    def __init__(self, act: Callable[[Action], object]) -> None:
        super().__init__(layout={"width": f"{WIDTH * SCALE + 16:.0f}px", "flex": "none"})
        self._act = act
        self._pool: list[widgets.Button] = []
        self._spots: list[Spot] = []
        size = {"width": f"{WIDTH * SCALE:.0f}px", "height": f"{HEIGHT * SCALE:.0f}px"}
        self.picture = widgets.Image(format="png", layout={**size, "margin": "0"})
        self.glass = widgets.GridBox([self.picture], layout={**size, "margin": "4px", "overflow": "visible"})
        self.glass.add_class("al-glass")
        self.gesture = widgets.Dropdown(options=GESTURES, tooltip="What a click does", layout={"width": "105px"})
        self.text = widgets.Text(placeholder="text to type", continuous_update=False, layout={"width": "175px"})
        pull = {"x": WIDTH // 2, "y": STATUS_BAR // 2, "x2": WIDTH // 2, "y2": HEIGHT // 2}
        self.buttons = {
            "Scroll down": button("Scroll down", lambda: self._scroll("up")),
            "Scroll up": button("Scroll up", lambda: self._scroll("down")),
            "Type": button("Type", lambda: self._type({})),
            "Replace": button("Replace", lambda: self._type({"clear": True})),
            "Shade": button("Shade", lambda: act(Action("drag", pull))),
        }
        made = list(self.buttons.values())
        self.children = (self.glass, bar(self.text, *made[2:4]), bar(self.gesture, *made[:2], made[4]))

    @property
    def spots(self) -> list[widgets.Button]:
        return self._pool[: len(self._spots)]

    def show(self, frame: Frame, enabled: bool) -> None:
        self._screen = read_screen(frame.windows)
        self._spots = sorted(_spots(self._screen, frame), key=lambda spot: -area(spot[1])) if enabled else []
        self.picture.value = png(frame)
        while len(self._pool) < len(self._spots):
            self._pool.append(button("", partial(self._touch, len(self._pool))))
        for spot, (name, (left, top, right, bottom), _) in zip(self._pool, self._spots, strict=False):
            spot.description = name
            with spot.layout.hold_sync():
                spot.layout.margin = f"{top * SCALE:.1f}px 0 0 {left * SCALE:.1f}px"
                spot.layout.width = f"{(right - left) * SCALE:.1f}px"
                spot.layout.height = f"{(bottom - top) * SCALE:.1f}px"
        self.glass.children = (self.picture, *self.spots)
        typing, scrolls = keyboard.WINDOW in frame.windows, any(e.scrollable for e in self._screen.elements)
        for name, control in self.buttons.items():
            possible = scrolls if name.startswith("Scroll") else typing or name == "Shade"
            control.disabled = not (enabled and possible)

    def _touch(self, index: int) -> None:
        if index < len(self._spots):  # a second click may have waited while the screen changed
            gesture, self.gesture.value = self.gesture.value, "click"
            self._act(Action(gesture, self._spots[index][2]))

    def _scroll(self, direction: str) -> None:
        for element in [element for element in self._screen.elements if element.scrollable][:1]:
            self._act(Action("drag", {"direction": direction, "element": element.number}))

    def _type(self, options: dict[str, bool]) -> None:
        text, self.text.value = self.text.value, ""
        self._act(Action("type", {"text": text, **options}))


def _spots(screen: Screen, frame: Frame) -> Iterator[Spot]:
    for element in screen.elements:
        name, (left, top, right, bottom) = " | ".join(element.labels), element.bounds
        if element.kind.endswith("SeekBar"):
            half = (right - left) // (2 * SLIDER_STOPS)
            for stop in range(SLIDER_STOPS + 1):
                x = left + round((right - 1 - left) * stop / SLIDER_STOPS)
                aim = {"x": x, "y": element.point[1]}
                yield (
                    f"{element.description} {100 * stop // SLIDER_STOPS}",
                    Bounds(x - half, top, x + half, bottom),
                    aim,
                )
        elif element.clickable:
            yield name, element.bounds, {"element": element.number}
    if keyboard.WINDOW in frame.windows:
        for key, bounds in keyboard.KEYS.items():
            if key not in (keyboard.DELETE, keyboard.ENTER):
                yield f"key {key}", bounds, dict(zip("xy", bounds.centre, strict=True))
