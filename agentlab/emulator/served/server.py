"""The listening socket, and a thread for each connection."""

import contextlib
import re
import socket
import socketserver
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from agentlab.emulator.served.adb import serve_adb
from agentlab.emulator.served.phone import ServedPhone
from agentlab.emulator.served.stream import Hangup, Stream
from agentlab.errors import InputError

HOST = "127.0.0.1"
ADB_PORT = 5037
MAX_PHONES = 500  # adb's list of devices holds 65,535 bytes
SPARE_CONNECTIONS = 256  # beyond two for each phone


class PhoneServer:
    """Simulated phones on a loopback port, from now until `close` or the end of a `with` block.

    `phones` is their number or their serials. With `stock`, they are as real phones are: they lack the methods that
    load and judge a task, and have Android's keys that do not act, its placeholders and its screen timeout.
    """

    def __init__(self, phones: int | Sequence[str] = 1, port: int = 0, stock: bool = False) -> None:
        if not 1 <= (count := phones if isinstance(phones, int) else len(phones)) <= MAX_PHONES:
            raise InputError(f"phones must be from 1 to {MAX_PHONES}, not {count}")
        serials = [f"agentlab-{number + 1}" for number in range(count)] if isinstance(phones, int) else phones
        if isinstance(serials, str) or len({s for s in serials if re.fullmatch(r"[!-~]{1,60}", s)}) < count:
            raise InputError(f"serials must be a list of different words in ASCII, not {phones!r}")
        if port == ADB_PORT:
            raise InputError(f"port {port} belongs to the real adb server; choose another, or 0 for any free one")
        if not 0 <= port <= 65535:
            raise InputError(f"port must be from 0 to 65535, not {port}")
        self.phones = [ServedPhone(serial, stock) for serial in serials]
        try:
            self._listener = _Listener(port, {phone.serial: phone for phone in self.phones})
        except OSError as error:
            raise InputError(f"cannot listen on {HOST}:{port}: {error.strerror}") from None
        self.port: int = self._listener.server_address[1]
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), name="served phones", daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, port: int, phones: Mapping[str, ServedPhone]) -> None:
        self.phones = phones
        self.connections: set[socket.socket] = set()
        super().__init__((HOST, port), socketserver.BaseRequestHandler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections.add(request)
        return len(self.connections) <= 2 * len(self.phones) + SPARE_CONNECTIONS

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(Hangup, OSError), (stream := Stream(request)).file:
            serve_adb(stream, self.phones)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)
