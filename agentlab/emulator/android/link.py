"""The connection to one phone. What changes the phone is sent once, and only what reads it is tried again.

The clients of adbutils and uiautomator2 are given deadlines here, and lose their resending and their starting of adb.
This is the only module that imports them, and it is loaded when a phone is asked for.
"""

import atexit
import http.client
import re
import shlex
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import adbutils
import uiautomator2
from PIL.Image import Image
from uiautomator2 import core, exceptions

from agentlab.emulator.screen.device import ShellResult
from agentlab.emulator.tools import ToolError
from agentlab.errors import EnvironmentFailure

T = TypeVar("T")

_LOCKED = re.compile(r"(mDreamingLockscreen|mShowingLockscreen|isKeyguardShowing)=true")
TIMED_OUT = 124  # the exit status that `timeout` gives
MAX_REPLY = 64 * 2**20
# What the two raise when a connection breaks, at whichever byte it does.
BROKEN = (
    *(adbutils.AdbError, exceptions.BaseException, http.client.HTTPException),
    *(OSError, EOFError, ValueError, AssertionError, struct.error),
)
OVERRUN = (TimeoutError, adbutils.AdbTimeout)


class Overrun(EnvironmentFailure):
    """No whole answer came in time."""


class Link:
    """`timeout` bounds each request, in seconds. One thread uses a link at a time."""

    def __init__(self, serial: str, server: tuple[str, int], timeout: float) -> None:
        self.serial, self.timeout = serial, timeout
        self.wireless = bool(re.search(r":\d+$|\._tcp", serial))
        self.served = False  # known once `check` has passed
        self._client = Client(*server, timeout)
        self._adb = Adb(self._client, serial)
        self._automator = Automator(self._adb)
        self._running = False

    def check(self) -> None:
        """Make sure that the phone answers, and is awake and unlocked."""
        try:
            awake = self.read("deviceInfo")["screenOn"]
        except EnvironmentFailure:
            self._automator.stop_uiautomator(wait=False)  # one that hangs would else be found running for ever
            raise
        self.served = self._twice(self._is_served)
        if not awake:
            self.send("wakeUp")
        if _LOCKED.search(self.ask("dumpsys", "window")):
            self.run("wm", "dismiss-keyguard")  # opens only a lock screen that has no secret
            if _LOCKED.search(self.ask("dumpsys", "window")):
                raise EnvironmentFailure(f"{self.serial}: the screen is locked; unlock it")

    def send(self, method: str, *parameters: Any, lasting: float = 0) -> Any:
        """Call uiautomator2's server once. `lasting` is the time that the call is meant to take."""
        with self._automating(method, lasting):
            return self._automator.jsonrpc_call(method, parameters)

    def read(self, method: str, *parameters: Any) -> Any:
        return self._twice(lambda: self.send(method, *parameters))

    def shell(self, line: str) -> ShellResult:
        with self._guard("a shell command"):
            result = self._adb.shell2(line, v2=True)
        return ShellResult(result.stdout or ("" if result.stderr else result.output), result.stderr, result.returncode)

    def command(self, line: str) -> ShellResult:
        """An agent's command, which may be at fault itself when it never ends, as `logcat` would be."""
        try:
            return self.shell(line)
        except Overrun:
            if self.served:  # none of its commands takes time
                raise
            self.ask("true")  # fails unless the phone still answers
            return ShellResult("", f"stopped: no end after {self.timeout:g} s, or too much output\n", TIMED_OUT)

    def run(self, *words: str) -> ShellResult:
        """Run a command once, with every word quoted."""
        return self.shell(shlex.join(words))

    def ask(self, *words: str) -> str:
        """The output of a command that changes nothing."""
        return self._twice(lambda: self.run(*words)).stdout.strip()

    def screenshot(self) -> Image:
        def take() -> Image:
            with self._automating("a screenshot"):
                return self._automator.screenshot().convert("RGB")

        return self._twice(take)

    def close(self) -> None:
        """Stop uiautomator2's server, if this link started it."""
        self._running = False
        self._automator.close()

    def _is_served(self) -> bool:
        with self._automating("a health check"):
            try:
                return self._automator.jsonrpc_call("agentlab.served", ()) is True
            except exceptions.RPCUnknownError:
                return False

    def _twice(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except EnvironmentFailure:
            return read()

    @contextmanager
    def _automating(self, what: str, lasting: float = 0) -> Iterator[None]:
        if not self._running:
            with self._guard("the start of uiautomator2"):
                self._automator.start()
            self._running = True
        with self._guard(what, lasting):
            yield

    @contextmanager
    def _guard(self, what: str, lasting: float = 0) -> Iterator[None]:
        self._client.timeout = self.timeout + lasting
        try:
            yield
        except exceptions.UiObjectNotFoundError:
            raise ToolError("stale", "the field is no longer on the screen") from None
        except OVERRUN as error:
            self._running = False
            raise Overrun(f"{self.serial}: no answer to {what} in {self._client.timeout:g} s") from error
        except BROKEN as error:
            self._running = False
            cause = str(error.args[0] if error.args and isinstance(error.args[0], str) else error)[:300]
            raise EnvironmentFailure(f"{self.serial}: {what} failed: {cause or type(error).__name__}") from error


class _Socket(socket.socket):
    """Its deadline covers the whole exchange. A timeout alone would begin again at every byte."""

    deadline: float | None = None
    _received = 0

    def _arm(self) -> None:
        left = None if self.deadline is None else self.deadline - time.monotonic()
        if left is not None and (left <= 0 or self._received > MAX_REPLY):
            raise TimeoutError("timed out")
        self.settimeout(left)

    def connect(self, address: Any) -> None:
        self._arm()
        super().connect(address)

    def recv(self, size: int, flags: int = 0) -> bytes:
        self._arm()
        self._received += len(data := super().recv(size, flags))
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        self._arm()
        self._received += (size := super().recv_into(buffer, nbytes, flags))
        return size

    def sendall(self, data: Any, flags: int = 0) -> None:
        self._arm()
        super().sendall(data, flags)

    def send(self, data: Any, flags: int = 0) -> int:
        """adbutils takes for granted that all is sent."""
        self.sendall(data, flags)
        return len(data)


class _Connection(adbutils.AdbConnection):
    def __init__(self, host: str, port: int, seconds: float) -> None:
        self._address, self._seconds = (host, port), seconds
        super().__init__(host, port)

    def _safe_connect(self) -> socket.socket:
        """The original starts an adb server when nothing answers."""
        connection = _Socket()
        connection.deadline = time.monotonic() + self._seconds
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect(self._address)
        except OSError:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        """The original sleeps for 10 ms."""
        with suppress(OSError):
            self.conn.shutdown(socket.SHUT_RDWR)
        self.conn.close()


class Client(adbutils.AdbClient):
    def __init__(self, host: str, port: int, timeout: float) -> None:
        super().__init__(host, port)
        self.timeout, self._version = timeout, 0

    def make_connection(self, timeout: float | None = None) -> _Connection:
        return _Connection(self.host, self.port, self.timeout)

    def server_version(self) -> int:
        """adbutils asks before every request, on a connection of its own."""
        self._version = self._version or super().server_version()
        return self._version


class Adb(adbutils.AdbDevice):
    def open_shell(self, cmdargs: Any) -> Any:
        connection: Any = super().open_shell(cmdargs)
        if str(cmdargs).startswith("CLASSPATH="):  # uiautomator2's server lives as long as this shell
            connection.conn.deadline = None
        return connection


class Automator(uiautomator2.Device):
    """It touches the phone only once `start` is called, so a failed start leaves an object that can be stopped."""

    def start_uiautomator(self) -> None:
        pass

    def start(self) -> None:
        super().start_uiautomator()

    def jsonrpc_call(self, method: str, params: Any = None, timeout: float = 10) -> Any:
        """The original restarts the server after an error and sends the call again."""
        return core._jsonrpc_call(self._dev, self._device_server_port, method, params, timeout, False)

    def close(self) -> None:
        self.stop_uiautomator(wait=False)
        atexit.unregister(self.stop_uiautomator)
