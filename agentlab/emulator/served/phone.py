"""One served phone: its simulated device, the faults that it is to meet, and how its state travels as JSON."""

import contextlib
import random
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Literal, NamedTuple, get_args

from pydantic import TypeAdapter

from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.gui import SimulatedDevice
from agentlab.emulator.gui.touchscreen import LONG_PRESS
from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.nodes import Node, Windows
from agentlab.emulator.shell import Shell
from agentlab.emulator.shell.keys import SCREEN_TIMEOUT
from agentlab.episode import Call, Evidence, Observation, State
from agentlab.errors import InputError, unknown

Point = tuple[int, int]
Packed = dict[str, list[tuple[int | str, dict[str, Any]]]]
Fault = Literal["disconnect_before", "disconnect_after", "error_after", "timeout", "empty_dump", "offline"]
AdbState = Literal["device", "offline", "unauthorized"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
DUMP = "dumpWindowHierarchy"
REMEMBERED = 1000  # requests
ACTIVITY = ("click", "swipe", "drag", "injectInputEvent", "pressKey", "wakeUp", "shell:input")  # keeps the screen on
PLACEHOLDER = "type here"
DOUBLE_TAP = 1.0  # seconds; longer than Android's, so that a busy host does not split one

SAMPLE: State = {
    "contacts": {
        1: {"name": "Ada Okafor", "number": "5550101"},
        2: {"name": "Bruno Silva", "number": "5550102"},
        3: {"name": "Chen Wei", "number": "5550103"},
    },
    "messages": {1: {"number": "5550102", "text": "see you at lunch", "outgoing": False, "at": 0}},
    "events": {
        1: {"title": "dentist", "day": "Tuesday", "time": "9:30"},
        2: {"title": "lunch", "day": "Friday", "time": "12:00"},
    },
    "alarms": {1: {"time": "7:00", "on": True}, 2: {"time": "8:15", "on": False}},
    "notes": {1: {"title": "shopping", "text": "rice, lemons"}},
}


class Jar(NamedTuple):
    """All that is kept of uiautomator2's server, which is pushed and never run."""

    size: int
    md5: str


class ServedPhone:
    """A phone of a `PhoneServer`. `device` is its `SimulatedDevice`, and `state` can be set to take it offline.

    A request is named by its JSON-RPC method, or is `shell:` and its command. `requests` holds the latest ones.
    """

    def __init__(self, serial: str, stock: bool = False) -> None:
        self.serial, self.stock = serial, stock
        self.lock = threading.RLock()  # held while a request works on the phone
        self.requests: deque[str] = deque(maxlen=REMEMBERED)
        self.on_request: Callable[[str], object] | None = None  # called before each, and may block to slow it
        self.faults_met = 0
        self.outage = 1.0  # seconds for which the fault `offline` lasts
        self.screen_on, self.locked = True, False
        self.touched_at = time.monotonic()
        self.second_display: Windows = ()  # shown in dumps, as a cast or a cover screen is
        self.clipboard: str | None = None
        self.jar: Jar | None = None
        self.launchers: set[socket.socket] = set()  # uiautomator2's server runs while one of these is open
        self._state: AdbState = "device"
        self._back_at = 0.0
        self._planned: list[tuple[Fault, str]] = []
        self._chance: tuple[float, random.Random, Sequence[Fault]] = (0.0, random.Random(0), ())
        self.load(Phone(CORE_APPS, SAMPLE))

    def load(self, phone: Phone) -> None:
        """Serve this phone from now on, at its home screen."""
        with self.lock:
            self._device = SimulatedDevice(phone)
            self.shell, self.finger = Shell(self._device, self.stock), Finger(self._device)

    @property
    def device(self) -> SimulatedDevice:
        with self.lock:
            self.finger.finish()
            return self._device

    def windows(self) -> Windows:
        """A stock phone lists them in no useful order, and its fields are Material's."""
        windows = self.device.windows()
        return tuple(map(_as_material, reversed(windows))) if self.stock else windows

    @property
    def state(self) -> AdbState:
        """As `adb devices` shows it."""
        return "offline" if time.monotonic() < self._back_at else self._state

    @state.setter
    def state(self, state: AdbState) -> None:
        if state not in get_args(AdbState):
            raise unknown("state", state, get_args(AdbState))
        self._state, self._back_at = state, 0.0
        if state != "device":
            self._unplug()

    def inject(self, fault: Fault, on: str = "", times: int = 1) -> None:
        """Have the next requests whose names start with `on` meet a fault.

        `disconnect_before` closes the connection before the request takes effect, and `disconnect_after` afterwards.
        With `error_after` it takes effect, and the client sees HTTP 500 or a closed shell. With `timeout` it has no
        effect and gets no answer. `empty_dump` gives a hierarchy without nodes. `offline` takes the phone offline for
        `outage` seconds, and stops its uiautomator2.
        """
        _known([fault])
        with self.lock:
            self._planned += [(fault, DUMP if fault == "empty_dump" else on)] * times

    def fail_at_random(self, rate: float, seed: int = 0, faults: Sequence[Fault] = FAULTS) -> None:
        """Have this share of requests meet one of the faults."""
        if not 0 <= rate <= 1 or not faults:
            raise InputError(f"fail_at_random needs a rate from 0 to 1 and a fault or more, not {rate} and {faults}")
        self._chance = rate, random.Random(f"{seed}/{self.serial}"), _known(faults)

    def heal(self) -> None:
        """Drop every fault, and come back online."""
        with self.lock:
            self._planned.clear()
            self.fail_at_random(0)
            self.state = "device"

    def admit(self, request: str) -> Fault | None:
        """Note a request, and say which fault it meets."""
        if self.on_request:
            self.on_request(request)
        with self.lock:
            self.requests.append(request)
            self._doze(request)
            rate, rng, faults = self._chance
            if planned := next((plan for plan in self._planned if request.startswith(plan[1])), None):
                self._planned.remove(planned)
            fault = planned[0] if planned else rng.choice(faults) if rng.random() < rate else None
            if fault is None or (fault == "empty_dump" and request != DUMP):
                return None
            self.faults_met += 1
            if fault == "offline":
                self._back_at = time.monotonic() + self.outage
                self._unplug()
            return fault

    def _doze(self, request: str) -> None:
        """The screen goes off once the screen timeout, if one was set, has passed without a touch."""
        timeout, now = self.shell.settings.get(SCREEN_TIMEOUT, ""), time.monotonic()
        if self.stock and timeout.isdecimal() and 1000 * (now - self.touched_at) > int(timeout):
            self.screen_on = False
        if request.startswith(ACTIVITY):
            self.touched_at = now

    def _unplug(self) -> None:
        with self.lock:
            while self.launchers:
                with contextlib.suppress(OSError):
                    self.launchers.pop().shutdown(socket.SHUT_RDWR)


def _as_material(node: Node) -> Node:
    if node.hint and not node.text:
        node = node._replace(text=f"{node.hint}, {PLACEHOLDER}" if node.focused else node.hint)
    return node._replace(children=tuple(map(_as_material, node.children)))


def _known(faults: Sequence[Fault]) -> Sequence[Fault]:
    for fault in faults:
        if fault not in FAULTS:
            raise unknown("fault", fault, FAULTS)
    return faults


class Finger:
    """Turns the single events of a finger into gestures.

    A tap made of events is held back until the next request, which shows whether it began a double tap.
    """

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
            self._device.stroke(*start, *point, time.monotonic() - since)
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


# States and evidence as JSON. A table travels as a list of pairs, since a JSON object has no integer keys.


unpack_observation = TypeAdapter(Observation).validate_python
_CALLS = TypeAdapter(tuple[Call, ...])


def pack_state(state: State) -> Packed:
    return {name: [(key, dict(record)) for key, record in table.items()] for name, table in state.items()}


def unpack_state(packed: Packed) -> State:
    return {name: dict(pairs) for name, pairs in packed.items()}


def pack_evidence(evidence: Evidence) -> dict[str, Any]:
    calls = [asdict(call) for call in evidence.calls]
    return {"before": pack_state(evidence.before), "after": pack_state(evidence.after), "calls": calls}


def unpack_evidence(packed: dict[str, Any]) -> Evidence:
    calls = _CALLS.validate_python(packed["calls"])
    return Evidence(unpack_state(packed["before"]), unpack_state(packed["after"]), calls)
