"""Short hashes of what a result depends on: configuration, input files and this package's code."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from agentlab.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
PRESENTATION = ("viz", "cli", "bundled")
WHOLE_BYTES = 1 << 20
MAX_FILES = 100_000


def fingerprint(value: Any) -> str:
    """A hash of JSON-able data that is the same in every process, whatever the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def code_fingerprint() -> str:
    """A hash of the source that can change a result: all but the figures and the command line."""
    sources = {path.relative_to(PACKAGE): path for path in PACKAGE.rglob("*.py")}
    return fingerprint(
        {
            name.as_posix(): path.read_text(encoding="utf-8")
            for name, path in sources.items()
            if name.parts[0] not in PRESENTATION and not any(part.startswith(".") for part in name.parts)
        }
    )


def package_fingerprint() -> str:
    """Of that source, and of the versions of the libraries that train and sample."""
    return fingerprint([code_fingerprint(), _versions()])


@cache
def _versions() -> dict[str, str]:
    from agentlab.experiments.provenance import packages  # a kernel imports this file before its first cell

    return packages()


def input_fingerprint(text: str) -> str | None:
    """A hash of the file or folder that `text` names, or None if it names neither.

    A file of up to 1 MiB counts by its content, a larger one by its size and modification time.
    """
    name = os.path.expanduser(text)
    if os.path.isfile(name):
        return fingerprint(_identity(Path(name)))
    if not os.path.isdir(name):
        return None
    entries = list(islice(_files(name), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise InputError(f"{text}: an input folder may hold at most {MAX_FILES:,} files")
    return fingerprint({path.relative_to(name).as_posix(): _identity(path) for path in entries if path.is_file()})


class Reads:
    """The user's files that a piece of work has read, each with its fingerprint at the time. `None` was not there.

    Paths within the working folder are relative, so that a copy of a project is held against its own files.
    """

    def __init__(self, ignoring: Iterable[str | Path], changed: Callable[[dict[str, Any]], object]) -> None:
        self.found: dict[str, str | None] = {}
        self._root = Path.cwd()
        self._ignored, self._changed = {os.path.abspath(os.path.expanduser(path)) for path in ignoring}, changed

    def __call__(self, path: str, writes: bool = False) -> None:
        """A listener for `inputs.watching`. What the work writes is a result, and no input."""
        file = Path(os.path.abspath(path))
        if any(str(place) in self._ignored for place in (file, *file.parents)):
            return
        name = str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        if writes:
            self._ignored.add(str(file))
            if self.found.pop(name, False) is not False:
                self._changed(self.found)
        elif name not in self.found:
            self.found[name] = input_fingerprint(str(file))
            self._changed(self.found)
            if file.name.endswith("config.json"):  # a model's weights are opened by compiled code, which goes unseen
                for weights in file.parent.glob("*.safetensors"):
                    self(str(weights))


def lasting(reads: Mapping[str, str | None], root: Path = Path()) -> dict[str, str | None]:
    """At the end of the work. A file that has come or gone since it was read was the work's own."""
    return {name: found for name, found in reads.items() if (found is not None) == os.path.isfile(root / name)}


def unchanged(reads: Mapping[str, str | None], root: Path = Path()) -> bool:
    return all(input_fingerprint(str(root / name)) == found for name, found in reads.items())


def _files(root: str) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in files if not name.startswith("."))


def _identity(path: Path) -> str:
    status = path.stat()
    with suppress(PermissionError), path.open("rb") as file:  # opened in any case, so that it counts as read
        if status.st_size <= WHOLE_BYTES:
            return hashlib.sha256(file.read()).hexdigest()
    return f"{status.st_size}:{status.st_mtime_ns}"
