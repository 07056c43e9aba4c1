"""adb's `sync:` service, which pushes, pulls and lists files."""

import hashlib
import stat
import struct

from agentlab.emulator.served.phone import Jar, ServedPhone
from agentlab.emulator.served.stream import Hangup, Stream
from agentlab.emulator.shell.context import Failure

JAR = "/data/local/tmp/u2.jar"
MAX_CHUNK = 64 * 2**10  # the protocol's
MAX_PUSH = 16 * 2**20
MODIFIED = 1_700_000_000  # files keep no time, and adbutils takes 0 for a file that is missing


def serve_sync(stream: Stream, phone: ServedPhone) -> None:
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
