"""The server of simulated phones: a thread for each connection, the adb server protocol, and HTTP inside it.

Of adb it offers listing, the shell, push and pull, and not installing, forwarding, `logcat` or an interactive shell.
"""

import contextlib
import hashlib
import json
import re
import socket
import socketserver
import stat
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any, Self

from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.served.phone import Fault, Jar, ServedPhone
from agentlab.emulator.served.uiautomator import INVALID_REQUEST, PARSE_ERROR, answer, rpc_error
from agentlab.emulator.shell.commands import png
from agentlab.emulator.shell.files import Failure
from agentlab.errors import InputError

IDLE = 60  # seconds that a client may take over a request
HOST = "127.0.0.1"
ADB_PORT = 5037
MAX_PHONES = 500  # adb's list of devices holds 65,535 bytes
SPARE_CONNECTIONS = 256  # beyond two for each phone
VERSION = 41
OKAY = b"OKAY"
UIAUTOMATOR = "tcp:9008"
DETAILS = "product:simulated model:Simulated device:simulated"
STDOUT, STDERR, EXIT = 1, 2, 3  # the kinds of packet of `shell,v2`
_TRANSPORT = re.compile(r"host:(?:(?P<tport>tport:(?:serial:|any$))|transport(?::|-any$))(?P<serial>.*)")
JAR = "/data/local/tmp/u2.jar"
MAX_CHUNK = 64 * 2**10  # the protocol's
MAX_PUSH = 16 * 2**20
MODIFIED = 1_700_000_000  # files keep no time, and adbutils takes 0 for a file that is missing
MAX_HEAD = 16 * 2**10
MAX_BODY = 4 * 2**20


class Hangup(Exception):
    """Ends a connection without another word."""


class Stream:
    """One connection, as a served phone reads and writes it."""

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


class PhoneServer:
    """Simulated phones on a loopback port, from now until `close` or the end of a `with` block.

    `phones` is their number or their serials. With `stock`, they are as real phones are: they lack the methods that
    load and judge a task, and have Android's keys that do not act, its placeholders and its screen timeout.
    The server has no authentication.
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
            _serve_adb(stream, self.phones)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)


class Refusal(Exception):
    """Answered with FAIL and the message."""


def _serve_adb(stream: Stream, phones: Mapping[str, ServedPhone]) -> None:
    """A request is four hex digits of length and a text, and is answered by OKAY or FAIL."""
    try:
        request = _request(stream)
        if not (match := _TRANSPORT.fullmatch(request)):
            return stream.write(OKAY + _host(request, phones))
        phone = _online(_find(match["serial"], phones))
        stream.write(OKAY + (struct.pack("<Q", list(phones).index(phone.serial) + 1) if match["tport"] else b""))
        _service(stream, phone, _request(stream))
    except Refusal as refusal:
        stream.write(b"FAIL" + _block(str(refusal)[:300]))


def _request(stream: Stream) -> str:
    if not re.fullmatch(rb"[0-9a-fA-F]{4}", length := stream.read(4)):
        raise Hangup
    return stream.read(int(length, 16)).decode(errors="replace")


def _block(text: str) -> bytes:
    return b"%04x" % len(data := text.encode()) + data


def _find(serial: str, phones: Mapping[str, ServedPhone]) -> ServedPhone:
    if not serial and len(phones) > 1:
        raise Refusal("more than one device/emulator")
    if serial and serial not in phones:
        raise Refusal(f"device '{serial}' not found")
    return phones[serial or next(iter(phones))]


def _online(phone: ServedPhone) -> ServedPhone:
    if (state := phone.state) != "device":
        raise Refusal(f"device {state}")
    return phone


def _host(request: str, phones: Mapping[str, ServedPhone]) -> bytes:
    if request == "host:version":
        return _block(f"{VERSION:04x}")
    if request in ("host:devices", "host:devices-l"):
        details = f" {DETAILS}" * request.endswith("-l")
        return _block("".join(f"{serial}\t{phone.state}{details}\n" for serial, phone in phones.items()))
    place, _, query = request.rpartition(":")
    if place == "host" or place.startswith("host-serial:"):
        serial = place.partition(":")[2]
        if query.startswith("wait-for-") and _online(_find(serial, phones)):
            return OKAY
        if query in ("features", "get-state", "get-serialno", "get-devpath"):
            phone = _online(_find(serial, phones))
            return _block({"features": "shell_v2,cmd", "get-state": "device"}.get(query, phone.serial))
    raise Refusal(f"a served phone does not offer {request}")


def _service(stream: Stream, phone: ServedPhone, request: str) -> None:
    service, _, command = request.partition(":")
    kind, *modes = service.split(",")
    if request == UIAUTOMATOR and phone.launchers:
        stream.write(OKAY)
        _serve_http(stream, phone)
    elif request == "sync:":
        stream.write(OKAY)
        _serve_sync(stream, phone)
    elif kind not in ("shell", "exec") or not command:
        raise Refusal("closed" if kind == "tcp" else f"a served phone does not offer {request}")
    elif command.startswith(f"CLASSPATH={JAR} app_process ") and phone.jar:
        _run_uiautomator(stream, phone)
    else:
        stream.write(OKAY)
        stream.answer(phone, f"shell:{command[:200]}", partial(_shell, phone, command, "v2" in modes))


def _run_uiautomator(stream: Stream, phone: ServedPhone) -> None:
    """As on a real phone, the server lives as long as the shell that started it."""
    try:
        with phone.lock:
            phone.launchers.add(stream.socket)
        stream.write(OKAY + b"[server] INFO: [UiAutomator2Server] Starting Server\n")
        stream.wait_for_close()
    finally:
        with phone.lock:
            phone.launchers.discard(stream.socket)


def _shell(phone: ServedPhone, command: str, packets: bool, fault: Fault | None) -> bytes:
    device, stderr, status = phone.device, "", 0
    if command == "screencap -p":
        stdout = png(device)
    elif command == f"toybox md5sum {JAR}" and phone.jar:
        stdout = f"{phone.jar.md5}  {JAR}\n".encode()
    else:
        text, stderr, status = phone.shell.run(command)
        stdout = (text + "  mDreamingLockscreen=true\n" * (phone.locked and command == "dumpsys window")).encode()
    if fault == "error_after":
        raise Hangup
    if not packets:  # the streams are one, and clients look for an exit status that they had echoed at its end
        return stderr.encode() + stdout
    parts = ((STDOUT, stdout), (STDERR, stderr.encode()), (EXIT, bytes([status])))
    return b"".join(struct.pack("<BI", kind, len(data)) + data for kind, data in parts if data)


def _serve_sync(stream: Stream, phone: ServedPhone) -> None:
    """adb's `sync:` service, which pushes, pulls and lists files."""
    while True:
        verb, size = _header(stream)
        if verb not in (b"STAT", b"LIST", b"RECV", b"SEND") or size > MAX_CHUNK:
            raise Hangup
        path = stream.read(size).decode(errors="replace")
        try:
            content = _receive(stream) if verb == b"SEND" else b""
            with phone.lock:
                reply = _store(phone, path.rpartition(",")[0], content) if verb == b"SEND" else _read(phone, verb, path)
        except Failure as failure:
            return stream.write(_packet(b"FAIL", str(failure).encode()))
        stream.write(reply)


def _header(stream: Stream) -> tuple[bytes, int]:
    return struct.unpack("<4sI", stream.read(8))


def _packet(verb: bytes, data: bytes = b"") -> bytes:
    return struct.pack("<4sI", verb, len(data)) + data


def _receive(stream: Stream) -> bytes:
    content = bytearray()
    while (header := _header(stream))[0] != b"DONE":
        if header[0] != b"DATA" or header[1] > MAX_CHUNK or len(content) + header[1] > MAX_PUSH:
            raise Failure(f"a push is {MAX_PUSH} bytes at most, in chunks of {MAX_CHUNK} at most")
        content += stream.read(header[1])
    return bytes(content)


def _store(phone: ServedPhone, path: str, content: bytes) -> bytes:
    if path == JAR:
        phone.jar = Jar(len(content), hashlib.md5(content, usedforsecurity=False).hexdigest())
    else:
        phone.shell.files.make_folders(f"{path}/..")
        phone.shell.files.write(path, content)
    return _packet(b"OKAY")


def _read(phone: ServedPhone, verb: bytes, path: str) -> bytes:
    files = phone.shell.files
    if verb == b"STAT":
        return b"STAT" + _stat(phone, path or "/")
    if verb == b"LIST":
        names = [name.encode() for name in files.names(path)] if path and files.is_folder(path) else []
        entries = (b"DENT" + _stat(phone, f"{path}/{n.decode()}") + struct.pack("<I", len(n)) + n for n in names)
        return b"".join(entries) + b"DONE" + bytes(16)
    content = files.read(path)
    chunks = (_packet(b"DATA", content[start : start + MAX_CHUNK]) for start in range(0, len(content), MAX_CHUNK))
    return b"".join(chunks) + _packet(b"DONE")


def _stat(phone: ServedPhone, path: str) -> bytes:
    files = phone.shell.files
    if path == JAR and phone.jar:
        return struct.pack("<III", stat.S_IFREG | 0o644, phone.jar.size, MODIFIED)
    if not files.exists(path):
        return bytes(12)
    mode, size = (
        (stat.S_IFDIR | 0o770, 4096) if files.is_folder(path) else (stat.S_IFREG | 0o660, len(files.read(path)))
    )
    return struct.pack("<III", mode, size, MODIFIED)


def _serve_http(stream: Stream, phone: ServedPhone) -> None:
    """uiautomator2's HTTP server: `/ping`, and JSON-RPC at `/jsonrpc/0`. A connection carries one request."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.file.readline(MAX_HEAD - len(head))):
            return stream.write(_response(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE) if head else b"")
        head += line
    length = re.search(rb"\r\ncontent-length: *(\d{1,18})\r\n", head, re.IGNORECASE)
    if head.startswith(b"GET /ping "):
        stream.write(_response(HTTPStatus.OK, b"pong"))
    elif not head.startswith(b"POST /jsonrpc/0 "):
        stream.write(_response(HTTPStatus.NOT_FOUND))
    elif not length or int(length[1]) > MAX_BODY:
        stream.write(_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE if length else HTTPStatus.LENGTH_REQUIRED))
    else:
        _serve_call(stream, phone, stream.read(int(length[1])))


def _serve_call(stream: Stream, phone: ServedPhone, body: bytes) -> None:
    try:
        call = json.loads(body)
    except (ValueError, RecursionError):
        return stream.write(_reply(None, rpc_error(PARSE_ERROR, "JSON parse error")))
    if not (isinstance(call, dict) and isinstance(call.get("method"), str)):
        return stream.write(_reply(None, rpc_error(INVALID_REQUEST, "invalid request")))
    stream.answer(phone, call["method"][:100], partial(_work, phone, call))


def _work(phone: ServedPhone, call: dict[str, Any], fault: Fault | None) -> bytes:
    outcome = {"result": to_xml(())} if fault == "empty_dump" else answer(phone, call["method"], call.get("params"))
    return _response(HTTPStatus.INTERNAL_SERVER_ERROR) if fault == "error_after" else _reply(call.get("id"), outcome)


def _reply(number: Any, outcome: dict[str, Any]) -> bytes:
    return _response(HTTPStatus.OK, json.dumps({"jsonrpc": "2.0", "id": number, **outcome}).encode())


def _response(status: HTTPStatus, body: bytes = b"") -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body
