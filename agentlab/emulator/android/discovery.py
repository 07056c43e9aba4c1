"""Which phones an adb server has, and what stands in the way of using them."""

import importlib.util
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from agentlab.errors import InputError, RunError

ADB_PORT = 5037
TIMEOUT = 10.0
LIBRARIES = ("adbutils", "uiautomator2")
NO_EXTRA = "the Android backend needs the extra `android`: pip install 'agentlab-mobile[android]'"
NO_PHONE = "adb sees no phone: plug one in, and switch on USB debugging in its developer options"
PROBLEMS = {
    "device": "",
    "unauthorized": "unauthorised: unlock the phone and accept its prompt to allow USB debugging",
    "offline": "offline: plug it in again, or run `adb reconnect offline`",
    "no permissions": "no permission to use its USB port: add a udev rule for it, or join the group plugdev",
}


class AdbServer(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Listed(NamedTuple):
    serial: str
    state: str  # adb's word
    model: str
    problem: str  # empty for a phone that is ready


def adb_server(port: int | None = None) -> AdbServer:
    """By the variables that adbutils reads, where no port is given."""
    text = os.environ.get("ANDROID_ADB_SERVER_PORT", str(ADB_PORT)) if port is None else str(port)
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        place = "ANDROID_ADB_SERVER_PORT" if port is None else "the adb port"
        raise InputError(f"{place} must be a number from 1 to 65535, not {text!r}")
    return AdbServer(os.environ.get("ANDROID_ADB_SERVER_HOST", "127.0.0.1"), int(text))


def list_phones(adb_port: int | None = None) -> list[Listed]:
    """A `RunError` says why there is no list. No adb server is ever started."""
    server = adb_server(adb_port)
    if not all(importlib.util.find_spec(name) for name in LIBRARIES):
        raise RunError(NO_EXTRA)
    from agentlab.emulator.android.link import BROKEN, Client

    try:
        found = Client(*server, TIMEOUT).list(extended=True)
    except ConnectionRefusedError:
        raise RunError(_no_server(server)) from None
    except BROKEN as error:
        raise RunError(f"{server} does not answer as an adb server: {error}") from None
    states = ["no permissions" if phone.state == "no" else phone.state for phone in found]  # adbutils keeps one word
    return [
        Listed(phone.serial, state, phone.tags.get("model", ""), PROBLEMS.get(state, f"not ready: adb says {state}"))
        for phone, state in zip(found, states, strict=True)
    ]


def _no_server(server: AdbServer) -> str:
    if (program := find_adb()) is None:
        return f"no adb server at {server}, and no adb program: install Android's platform-tools"
    port = "" if server.port == ADB_PORT else f" -P {server.port}"
    return f"no adb server at {server}: start one with `{program}{port} start-server`, or try `agentlab serve`"


def find_adb() -> str | None:
    """The one on the PATH, or else the one that adbutils brings on some systems."""
    if shutil.which("adb"):
        return "adb"
    package = importlib.util.find_spec("adbutils")
    return shutil.which("adb", path=Path(package.origin).with_name("binaries")) if package and package.origin else None
