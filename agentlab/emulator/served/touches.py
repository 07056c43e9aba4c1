"""From the single events of a finger to the gestures that a simulated device takes."""

import time

from agentlab.emulator.gui import SimulatedDevice
from agentlab.emulator.shell.device_commands import LONG_PRESS, stroke

DOUBLE_TAP = 1.0  # seconds; longer than Android's, so that a busy host does not split one

Point = tuple[int, int]


class Finger:
    """A tap made of events is held back until the next request, which shows whether it began a double tap."""

    def __init__(self, device: SimulatedDevice) -> None:
        self._device = device
        self._down: tuple[Point, float] | None = None
        self._held: tuple[Point, float] | None = None

    def down(self, point: Point) -> None:
        self._down = point, time.monotonic()

    def up(self, point: Point) -> None:
        (start, since), self._down = self._down or (point, time.monotonic()), None
        if start != point or time.monotonic() - since >= LONG_PRESS:
            self.finish()
            stroke(self._device, *start, *point, time.monotonic() - since)
        elif not self._doubles(point):
            self._held = point, time.monotonic()

    def tap(self, point: Point) -> None:
        if not self._doubles(point):
            self._device.tap(*point)

    def finish(self) -> None:
        if self._held:
            (point, _), self._held = self._held, None
            self._device.tap(*point)

    def _doubles(self, point: Point) -> bool:
        if self._held and self._held[0] == point and time.monotonic() - self._held[1] < DOUBLE_TAP:
            self._held = None
            self._device.double_tap(*point)
            return True
        self.finish()
        return False
