"""The sandbox in which a desktop runs, since a model's commands are untrusted.

It is bubblewrap with every namespace unshared. So it has no network, and sees none of the user's processes, display or
variables. Of the files it has the system's programs, read-only, and a home in memory that goes when it ends. Started
by root, it runs as `nobody`. Its first process is `resident.py`, with which all the others end, and which ends as soon
as this process lets go of its socket.
"""

import json
import os
import shutil
import socket
import stat
import subprocess
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from agentlab.errors import EnvironmentFailure, InputError

PYTHON = "/usr/bin/python3"  # the system's, which has the bindings for accessibility
PROGRAMS = ("bwrap", "Xvfb", "xdotool", "openbox", "dbus-daemon", "gsettings", "mousepad", "thunar", "lxterminal")
INSTALL = (
    "apt-get install --no-install-recommends bubblewrap xvfb xdotool openbox dbus at-spi2-core python3-gi "
    "gir1.2-atspi-2.0 libglib2.0-bin mousepad thunar lxterminal fonts-dejavu-core adwaita-icon-theme"
)
HOME = "/home/user"
NOBODY = 65534
SYSTEM = ("/usr", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/xdg", "/var/cache/fontconfig")
MERGED = ("/bin", "/sbin", "/lib", "/lib64")  # links into /usr on most systems
WATCH = 0.25  # seconds between looks at the memory
MAX_REPLY = 4 << 20
MAX_FILES, MAX_FILE = 2000, 1 << 20  # of the home, as it is read for the verifier


class Limits(NamedTuple):
    seconds: float = 1800  # for the whole session
    command_seconds: float = 10
    memory: int = 2 << 30  # of all its processes together
    disk: int = 64 << 20  # each of the home and /tmp
    processes: int = 512  # with their threads


class Exceeded(EnvironmentFailure):
    """The sandbox was ended for what ran in it."""


def _command(limits: Limits) -> list[str]:
    return [
        *("bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--as-pid-1", "--die-with-parent"),
        *(
            "--new-session",
            "--cap-drop",
            "ALL",
            "--clearenv",
            "--hostname",
            "desktop",
            "--uid",
            "1000",
            "--gid",
            "1000",
        ),
        *(word for path in (*SYSTEM, *MERGED) for word in ("--ro-bind-try", path, path)),
        *("--proc", "/proc", "--dev", "/dev", "--symlink", "/tmp/passwd", "/etc/passwd"),
        *("--symlink", "/tmp/machine-id", "/etc/machine-id"),
        *(word for path in (HOME, "/tmp", "/dev/shm") for word in ("--size", str(limits.disk), "--tmpfs", path)),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", HOME),
    ]


def _as_whom() -> dict[str, Any]:
    """No limit on processes binds root."""
    unprivileged = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    return {"cwd": "/", "env": {"PATH": os.environ.get("PATH", os.defpath)}, **unprivileged}


@cache
def check() -> None:
    """There is no way to run without the sandbox."""
    if missing := [name for name in (*PROGRAMS, PYTHON) if not shutil.which(name)]:
        raise InputError(f"the desktop needs {', '.join(missing)}. On Debian: {INSTALL}")
    for test, problem in (
        ([PYTHON, "-c", ""], "its sandbox cannot start. It needs bubblewrap 0.8 and user namespaces"),
        (
            [PYTHON, "-c", "import gi; gi.require_version('Atspi', '2.0')"],
            f"a library is missing. On Debian: {INSTALL}",
        ),
    ):
        tried = subprocess.run([*_command(Limits()), *test], capture_output=True, text=True, **_as_whom())
        if tried.returncode:
            raise InputError(f"the desktop does not run: {problem}\n{tried.stderr.strip()[-300:]}")


class Sandbox:
    def __init__(self, size: tuple[int, int], limits: Limits) -> None:
        check()
        self._limits, self._exceeded, self._held = limits, "", []
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(60 + limits.command_seconds)
        self._replies = self._socket.makefile("rb")
        source = Path(__file__).with_name("resident.py").read_text(encoding="utf-8")
        command = [*_command(limits), PYTHON, "-I", "-c", source, json.dumps([size, limits._asdict()])]
        # bubblewrap dies with the thread that started it, and the caller's may not last.
        self._watcher = threading.Thread(target=self._watch, args=(command, theirs), name="desktop", daemon=True)
        self._closing = threading.Event()
        self._watcher.start()
        with suppress(OSError):
            self._held = socket.recv_fds(self._socket, 1, 2, socket.MSG_CMSG_CLOEXEC)[1]
        if len(self._held) != 2:
            self.close()
            raise EnvironmentFailure("the desktop did not start")
        self._home, self._pixels = self._held

    def _watch(self, command: list[str], channel: socket.socket) -> None:
        with channel:
            process = psutil.Popen(
                command, stdin=channel, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **_as_whom()
            )
        end = time.monotonic() + self._limits.seconds
        while not (self._closing.wait(WATCH) or self._exceeded) and process.poll() is None:
            if time.monotonic() > end:
                self._exceeded = f"{self._limits.seconds:g} seconds"
            elif _memory(process) > self._limits.memory:
                self._exceeded = f"{self._limits.memory >> 20} MiB of memory"
        with suppress(psutil.Error):
            for first in process.children():
                first.kill()
        with suppress(psutil.TimeoutExpired):
            process.wait(5)
        with suppress(psutil.Error):
            process.kill()
            process.wait()

    def ask(self, name: str, *arguments: object) -> Any:
        """Call a function of `resident.py`."""
        try:
            self._socket.sendall(json.dumps([name, arguments]).encode() + b"\n")
            problem, value = json.loads(self._replies.readline(MAX_REPLY))
        except (OSError, ValueError):
            problem, value = "it stopped answering", None
        if self._exceeded:
            raise Exceeded(f"the desktop was closed at its limit of {self._exceeded}")
        if problem:
            raise EnvironmentFailure(f"the desktop failed: {problem}")
        return value

    def pixels(self, count: int) -> bytes:
        """The end of the X server's frame buffer, after its header."""
        return os.pread(self._pixels, count, max(os.fstat(self._pixels).st_size - count, 0)).ljust(count, b"\0")

    def files(self, skipped: tuple[str, ...]) -> dict[str, tuple[bytes | None, bool]]:
        """Each path in the home with its content, None for a folder, and whether it is executable.

        They are read from outside, so nothing in the sandbox can lie about them. No link is followed.
        """
        found: dict[str, tuple[bytes | None, bool]] = {}
        for folder, folders, files, within in os.fwalk(".", dir_fd=self._home):
            paths = {name: os.path.normpath(f"{folder}/{name}") for name in (*folders, *files)}
            folders[:] = [name for name in folders if paths[name] not in skipped and paths[name].count("/") < 32]
            for name in (name for name, path in paths.items() if path not in skipped):
                if len(found) >= MAX_FILES:
                    return found
                found[paths[name]] = _entry(name, within)
        return found

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._replies.close()
        self._socket.close()
        while self._held:
            os.close(self._held.pop())


def _entry(name: str, folder: int) -> tuple[bytes | None, bool]:
    with suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            if stat.S_ISDIR(mode := os.fstat(descriptor).st_mode):
                return None, False
            if stat.S_ISREG(mode):
                return os.read(descriptor, MAX_FILE), bool(mode & stat.S_IXUSR)
        finally:
            os.close(descriptor)
    return b"\0not a readable file", False


def _memory(process: psutil.Process) -> int:
    """Without the shared libraries, which every process would count again."""
    total = 0
    with suppress(psutil.Error):
        for each in process.children(recursive=True):
            with suppress(psutil.Error):
                used = each.memory_info()
                total += used.rss - used.shared
    return total
