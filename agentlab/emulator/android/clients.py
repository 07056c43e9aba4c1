"""The clients of adbutils and uiautomator2, with deadlines, and without their resending or their starting of adb."""

import atexit
import contextlib
import http.client
import socket
import struct
import time
from typing import Any

import adbutils
import uiautomator2
from uiautomator2 import core, exceptions

MAX_REPLY = 64 * 2**20
# What the two raise when a connection breaks, at whichever byte it does.
BROKEN = (
    *(adbutils.AdbError, exceptions.BaseException, http.client.HTTPException),
    *(OSError, EOFError, ValueError, AssertionError, struct.error),
)
OVERRUN = (TimeoutError, adbutils.AdbTimeout)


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
        with contextlib.suppress(OSError):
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
