"""One connection, as a served phone reads and writes it."""

import socket
from collections.abc import Callable

from agentlab.emulator.served.phone import Fault, ServedPhone

IDLE = 60  # seconds that a client may take over a request


class Hangup(Exception):
    """Ends a connection without another word."""


class Stream:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(IDLE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.file, self.write = connection, connection.makefile("rb"), connection.sendall

    def read(self, size: int) -> bytes:
        if len(data := self.file.read(size)) < size:
            raise Hangup
        return data

    def wait_for_close(self) -> None:
        self.socket.settimeout(None)
        while self.socket.recv(4096):
            pass

    def answer(self, phone: ServedPhone, request: str, work: Callable[[Fault | None], bytes]) -> None:
        """Do the work and send its reply, as far as the request's fault allows."""
        fault = phone.admit(request)
        if fault == "timeout":
            self.wait_for_close()
        if fault not in ("timeout", "disconnect_before", "offline"):
            with phone.lock:
                reply = work(fault)
            if fault != "disconnect_after":
                self.write(reply)
