"""The adb server protocol. A request is four hex digits of length and a text, and is answered by OKAY or FAIL."""

import re
import struct
from collections.abc import Mapping
from functools import partial

from agentlab.emulator.served.phone import Fault, ServedPhone
from agentlab.emulator.served.rpc import serve_http
from agentlab.emulator.served.stream import Hangup, Stream
from agentlab.emulator.served.sync import JAR, serve_sync
from agentlab.emulator.shell.device_commands import png

VERSION = 41
OKAY = b"OKAY"
UIAUTOMATOR = "tcp:9008"
DETAILS = "product:simulated model:Simulated device:simulated"
STDOUT, STDERR, EXIT = 1, 2, 3  # the kinds of packet of `shell,v2`
_TRANSPORT = re.compile(r"host:(?:(?P<tport>tport:(?:serial:|any$))|transport(?::|-any$))(?P<serial>.*)")


class Refusal(Exception):
    """Answered with FAIL and the message."""


def serve_adb(stream: Stream, phones: Mapping[str, ServedPhone]) -> None:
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
        serve_http(stream, phone)
    elif request == "sync:":
        stream.write(OKAY)
        serve_sync(stream, phone)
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
