"""Which files are the user's, and which of them a piece of work reads, as Python's audit events tell."""

import importlib.util
import os
import site
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/lib", "/run", "/usr/lib", "/usr/share", "/usr/bin", "/System", "/Library")
LIBRARIES = [
    os.path.dirname(__file__),
    os.path.dirname(os.__file__),
    *site.getsitepackages(),
    site.getusersitepackages(),
]

Listener = Callable[[str, bool], None]  # is told a file's absolute path, and whether it is opened for writing

_sources: dict[str, tuple[ModuleType, bytes]] = {}  # of the user's modules, as they were loaded
_listeners: list[Listener] = []
_listening = threading.local()


def is_users(path: str) -> bool:
    """Whether a file is outside agentlab, the libraries, the system, and hidden folders such as `~/.cache`."""
    path = os.path.abspath(path)
    if path.startswith(tuple(root + os.sep for root in LIBRARIES)) or f"{os.sep}site-packages{os.sep}" in path:
        return False
    near = os.path.commonpath([path, os.getcwd()])  # the project itself may lie anywhere
    if near == os.getcwd() and near != os.sep:
        return f"{os.sep}." not in path[len(near) :]
    return f"{os.sep}." not in path[len(near.rstrip(os.sep)) :] and not path.startswith(tuple(r + "/" for r in SYSTEM))


def users_modules() -> dict[str, ModuleType]:
    """Those that have been imported so far, without the script or notebook itself."""
    modules = {name: each for name, each in list(sys.modules.items()) if isinstance(each, ModuleType)}
    return {name: each for name, each in modules.items() if not name.startswith("__") and is_users_module(vars(each))}


def is_users_module(variables: Mapping[str, Any]) -> bool:
    """Of the module that has these global variables. A script and a notebook are the user's."""
    file = variables.get("__file__")
    return variables.get("__name__") == "__main__" or (isinstance(file, str) and _is_users_source(file))


@cache
def _is_users_source(file: str) -> bool:
    return file.endswith(".py") and os.path.isabs(file) and is_users(file)


def remember_modules() -> None:
    """Note the source of those that are new, so that a later edit can be told."""
    for name, module in users_modules().items():
        if name not in _sources or _sources[name][0] is not module:
            _sources[name] = (module, _source(module))


def forget_edited_modules(also: Set[str]) -> None:
    """If there are any, `also` go with them, since these may hold on to what the edited ones defined."""
    loaded = users_modules()
    edited = {
        n for n, (module, text) in _sources.items() if loaded.get(n) is module and _source(module) not in (b"", text)
    }
    for name in edited:
        with suppress(OSError, TypeError):  # bytecode cannot tell apart two edits of one length within a second
            os.remove(vars(loaded[name]).get("__cached__"))  # type: ignore[arg-type]
    for name in (edited | also) & loaded.keys() if edited else ():
        del sys.modules[name]


def _source(module: ModuleType) -> bytes:
    with suppress(OSError):
        return Path(str(module.__file__)).read_bytes()
    return b""


def project_folder() -> Path:
    """The working folder, or the one above it for a kernel that JupyterLab started in `notebooks`."""
    return Path(".." if Path.cwd().name == "notebooks" else ".")


def in_project(path: str) -> str:
    """A path that commands would find from the project's folder also works in a kernel that runs in `notebooks`."""
    return path if os.path.exists(path) or not os.path.exists(there := project_folder() / path) else str(there)


def listen(listener: Listener) -> None:
    """Tell of each file of the user's that Python opens or imports, or that a started program's command names."""
    _install()
    _listeners.append(listener)


@contextmanager
def watching(listener: Listener) -> Iterator[None]:
    listen(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def unwatched() -> Iterator[None]:
    """For bookkeeping, whose reading is nobody's input."""
    before, _listening.now = getattr(_listening, "now", False), True
    try:
        yield
    finally:
        _listening.now = before


@cache
def _install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners or event not in ("open", "subprocess.Popen") or getattr(_listening, "now", False):
        return
    if event == "open":
        paths, writes = [arguments[0]], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    else:
        words = arguments[1] if isinstance(arguments[1], list | tuple) else []
        paths, writes = [word for word in words[1:] if os.path.isfile(word)], False
    named = [os.path.abspath(os.fsdecode(each)) for each in paths if not isinstance(each, int)]
    with unwatched():
        for path in map(_without_bytecode, named):
            if is_users(path) and not os.path.isdir(path) and "__pycache__" not in path:
                for listener in list(_listeners):
                    listener(path, writes)


def _without_bytecode(path: str) -> str:
    """An import opens only the bytecode, if there is any."""
    with suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path
