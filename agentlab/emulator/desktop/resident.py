"""The first process of a desktop's sandbox: it starts the X session, and answers one line of JSON with another.

The system's Python runs this text inside the sandbox, so it imports nothing of agentlab.
"""

import ctypes
import itertools
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

HOME = "/home/user"
VARIABLES = {
    "HOME": HOME,
    "USER": "user",
    "SHELL": "/bin/bash",
    "PATH": "/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "DISPLAY": ":0",
    "XDG_RUNTIME_DIR": "/tmp/run",
    "XDG_CACHE_HOME": "/tmp/cache",
    "XDG_DATA_HOME": "/tmp/data",
    "DBUS_SESSION_BUS_ADDRESS": "unix:path=/tmp/run/bus",
    "GSETTINGS_BACKEND": "keyfile",
    "HISTFILE": "/dev/null",
    "GTK_OVERLAY_SCROLLING": "0",
    "GIO_USE_VFS": "local",
    "XDG_CONFIG_DIRS": "/tmp/xdg:/etc/xdg",
}
SETTINGS = {
    "/tmp/passwd": f"user:x:1000:1000::{HOME}:/bin/bash\n",
    "/tmp/machine-id": "0" * 31 + "1\n",
    "/tmp/xdg/gtk-3.0/settings.ini": "[Settings]\ngtk-cursor-blink=0\ngtk-enable-animations=0\n",
    "/tmp/xdg/mimeapps.list": "[Default Applications]\n"
    + "".join(f"text/{kind}=org.xfce.mousepad.desktop\n" for kind in ("plain", "csv", "markdown")),
    "/tmp/xdg/xfce4/xfconf/xfce-perchannel-xml/thunar.xml": '<channel name="thunar" version="1.0">'
    '<property name="last-view" type="string" value="ThunarDetailsView"/>'
    '<property name="last-side-pane" type="string" value="void"/></channel>',
}
MAX_OUTPUT, MAX_TEXT, MAX_NODES, MAX_CHILDREN = 100_000, 2000, 600, 200
POLL, CALM, SETTLE = 0.04, 0.08, 5.0  # seconds: between looks, in which nothing runs, and at most after an action
AFTER_INPUT = 0.35  # GTK lets up to a quarter of a second pass before it checks a typed name, or a button acts
PRESSED = ("push button", "toggle button", "menu", "page tab", "combo box", "table cell", "table column header", "link")
CHECKED = ("check box", "radio button", "check menu item", "radio menu item")
FIELDS = ("text", "password text", "entry", "spin button", "terminal")

essential: dict[str, subprocess.Popen[bytes]] = {}
limits: dict[str, Any] = {}


def spawn(*command: str, **options: Any) -> subprocess.Popen[bytes]:
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return subprocess.Popen(command, start_new_session=True, **quiet | options)


def await_path(path: str) -> None:
    while not os.path.exists(path):
        alive()
        time.sleep(0.005)


def alive() -> None:
    for name, process in essential.items():
        if process.poll() is not None:
            raise RuntimeError(f"{name} has ended")


def start(size: list[int]) -> None:
    for path, text in SETTINGS.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    for path in ("/tmp/run", "/tmp/.X11-unix"):
        os.mkdir(path, 0o700)
    shape = f"{size[0]}x{size[1]}x24"
    options = ("-screen", "0", shape, "-fbdir", "/tmp/run", "-noreset", "-extension", "GLX", "-r", "-nocursor")
    essential["the X server"] = spawn("Xvfb", ":0", *options)
    essential["the message bus"] = spawn("dbus-daemon", "--session", "--address=unix:path=/tmp/run/bus")
    for path in ("/tmp/run/bus", "/tmp/.X11-unix/X0", "/tmp/run/Xvfb_screen0"):
        await_path(path)
    essential["the window manager"] = spawn("openbox", "--startup", "touch /tmp/run/managed")
    await_path("/tmp/run/managed")


def activity() -> tuple[bool, int]:
    """Whether any other thread wants the processor, and how often all have woken. So a busy machine only slows it."""
    busy, woken = False, 0
    for process in (name for name in os.listdir("/proc") if name.isdigit() and name != "1"):
        with suppress(OSError, IndexError):
            for thread in os.listdir(f"/proc/{process}/task"):
                with open(f"/proc/{process}/task/{thread}/status", "rb") as file:
                    status = file.read()
                busy |= b"\nState:\tR" in status or b"\nState:\tD" in status
                woken += int(status.partition(b"\nvoluntary_ctxt_switches:")[2].split(None, 1)[0])
    return busy, woken


def settle(calm: float = CALM) -> None:
    """Until nothing has run for so many seconds."""
    began, last = time.monotonic(), -1
    since = began
    while (now := time.monotonic()) - since < calm and now - began < SETTLE:
        busy, woken = activity()
        if busy or woken != last:
            since, last = now, woken
        time.sleep(POLL)


def write(files: dict[str, str | None]) -> None:
    for name, text in files.items():
        path = Path(HOME, name)
        (path if text is None else path.parent).mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text, encoding="utf-8")


def launch(command: list[str]) -> None:
    spawn(*command)
    settle()


def xdotool(words: list[str]) -> None:
    subprocess.run(["xdotool", *words], capture_output=True, timeout=40)
    settle(AFTER_INPUT)


def shell(command: str) -> tuple[str, str, int]:
    """What it leaves running in the background goes on, but is not listened to."""
    process = spawn("bash", "-c", command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout and process.stderr
    got = {process.stdout.fileno(): b"", process.stderr.fileno(): b""}
    pipes, end, note = list(got), time.monotonic() + limits["command_seconds"], b""
    while not note:
        ended = process.poll() is not None
        ready = select.select(pipes, [], [], 0 if ended else 0.01)[0]
        for pipe in ready:
            got[pipe] += (chunk := os.read(pipe, 65536))
            pipes = pipes if chunk else [other for other in pipes if other != pipe]
        if ended and not ready:
            break
        if sum(map(len, got.values())) > MAX_OUTPUT:
            note = b"stopped: too much output\n"
        elif time.monotonic() > end:
            note = b"stopped after %g seconds\n" % limits["command_seconds"]
    if note:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    out, errors = got.values()
    process.stdout.close()
    process.stderr.close()
    status = process.wait()
    settle()
    return out.decode(errors="replace"), (note + errors).decode(errors="replace"), status or 137 * bool(note)


def windows() -> list[dict[str, Any]]:
    """The active window as its program describes it, and then any menus that are open over it."""
    import gi

    gi.require_version("Atspi", "2.0")
    from gi.repository import Atspi, GLib

    state, counted = Atspi.StateType, itertools.count()
    flags = {"checked": state.CHECKED, "enabled": state.SENSITIVE, "focused": state.FOCUSED, "selected": state.SELECTED}
    layers: list[dict[str, Any]] = []

    def children(node: Any) -> Iterator[Any]:
        return filter(None, (node.get_child_at_index(i) for i in range(min(node.get_child_count(), MAX_CHILDREN))))

    def describe(node: Any, within: str = "") -> list[dict[str, Any]]:
        states = node.get_state_set()
        if not states.contains(state.SHOWING) or next(counted) >= MAX_NODES:
            return []
        role, name = node.get_role_name(), node.get_name() or ""
        closed = role == "menu" and within.startswith("menu") and not states.contains(state.SELECTED)
        whole = closed or role in (*FIELDS, "push button", "table column header")
        inside = [] if whole else [found for child in children(node) for found in describe(child, role)]
        if role == "menu" and inside:
            layers.insert(0, around(inside))
            inside = []
        if role.endswith("table"):
            return in_rows(inside)
        pressed = role in (*PRESSED, *CHECKED) or role.endswith("menu item")
        if not (pressed or role in (*FIELDS, "label", "status bar")) or (
            inside and role in ("table cell", "status bar")
        ):
            return inside
        if role in FIELDS:
            text = Atspi.Text.get_text(node, 0, -1).strip()
            text = (text[-MAX_TEXT:] if role == "terminal" else text[:MAX_TEXT]).replace("\n", " \u21b5 ")
            own = {"kind": "EditText", "text": text, "description": name, "password": role == "password text"}
        elif name := name or node.get_description():
            own = {"kind": role, "text": name[:MAX_TEXT], "clickable": pressed}
        else:
            return inside
        box = node.get_extents(Atspi.CoordType.SCREEN)
        own |= {flag: states.contains(value) for flag, value in flags.items()}
        own |= {"bounds": [box.x, box.y, box.x + box.width, box.y + box.height], "resource_id": role}
        return [own | {"checkable": role in CHECKED or own["checked"]}, *inside]

    active, others = "desktop", []
    for program in children(Atspi.get_desktop(0)):
        with suppress(GLib.Error):  # it has ended, or does not answer
            for window in children(program):
                if window.get_state_set().contains(state.ACTIVE):
                    active, inside = window.get_name() or program.get_name(), describe(window)
                    layers[:0] = [around(inside)] if inside else []
                elif window.get_role_name() == "window":  # such as a context menu
                    layers += [around(inside)] if (inside := describe(window)) else []
                elif window.get_state_set().contains(state.SHOWING):
                    others.append(window.get_name() or program.get_name())
    title = active + (f" | behind it: {', '.join(others)}" if others else "")
    return [layer | {"package": title} for layer in layers]


def around(nodes: list[dict[str, Any]]) -> dict[str, Any]:
    lefts, tops, rights, bottoms = zip(*(each["bounds"] for each in nodes), strict=True)
    return {"kind": "window", "bounds": [min(lefts), min(tops), max(rights), max(bottoms)], "children": nodes}


def in_rows(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row's cells are one element, at the place of the first."""
    found = [each for each in nodes if each["kind"] != "table cell"]
    cells = (each for each in nodes if each["kind"] == "table cell")
    for _, (first, *rest) in itertools.groupby(cells, lambda cell: cell["bounds"][1]):
        labels = [{"kind": "label", "bounds": first["bounds"], "text": cell["text"]} for cell in rest]
        found.append(first | {"children": labels})
    return found


def main() -> None:
    size, given = json.loads(sys.argv[1])
    limits.update(given)
    os.environ.update(VARIABLES)
    ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE: no other process may read this one, or take its socket
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # of the signals from inside, a first process gets those it handles
    caps = {resource.RLIMIT_NPROC: "processes", resource.RLIMIT_DATA: "memory", resource.RLIMIT_FSIZE: "disk"}
    for kind, name in caps.items():
        resource.setrlimit(kind, (limits[name], limits[name]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = socket.socket(fileno=0)
    start(size)
    socket.send_fds(channel, [b"."], [os.open(path, os.O_RDONLY) for path in (HOME, "/tmp/run/Xvfb_screen0")])
    calls: dict[str, Any] = {each.__name__: each for each in (write, launch, xdotool, shell, windows, alive)}
    for line in channel.makefile("rb"):
        name, arguments = json.loads(line)
        try:
            alive()
            reply = ["", calls[name](*arguments)]
            alive()
        except Exception as error:
            reply = [str(error) or type(error).__name__, None]
        with suppress(ChildProcessError):  # orphans come to the first process
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and not reply[0]:
                if any(ended.si_pid == process.pid for process in essential.values()):
                    break
                os.waitpid(ended.si_pid, 0)
        channel.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main()
