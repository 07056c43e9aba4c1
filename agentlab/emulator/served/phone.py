"""One served phone: its simulated device, its connection, and the faults that it is to meet."""

import contextlib
import random
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.gui import SimulatedDevice
from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.nodes import Node, Windows
from agentlab.emulator.served.touches import Finger
from agentlab.emulator.shell import Shell
from agentlab.emulator.shell.keys import SCREEN_TIMEOUT
from agentlab.episode import State
from agentlab.errors import InputError, unknown

Fault = Literal["disconnect_before", "disconnect_after", "error_after", "timeout", "empty_dump", "offline"]
AdbState = Literal["device", "offline", "unauthorized"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
DUMP = "dumpWindowHierarchy"
REMEMBERED = 1000  # requests
ACTIVITY = ("click", "swipe", "drag", "injectInputEvent", "pressKey", "wakeUp", "shell:input")  # keeps the screen on
PLACEHOLDER = "type here"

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
    """A request is named by its JSON-RPC method, or is `shell:` and its command. `requests` holds the latest ones."""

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
        """Have the next requests whose names start with `on` meet a fault."""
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
