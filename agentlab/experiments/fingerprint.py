"""Short hashes of what a result depends on: configuration, input files and this package's code."""

import hashlib
import json
import os
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from agentlab.errors import InputError
from agentlab.inputs import users_modules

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


def _files(root: str) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in files if not name.startswith("."))


def _identity(path: Path) -> str:
    status = path.stat()
    if status.st_size > WHOLE_BYTES or not os.access(path, os.R_OK):
        return f"{status.st_size}:{status.st_mtime_ns}"
    return hashlib.sha256(path.read_bytes()).hexdigest()


def user_code() -> dict[str, str | None]:
    """A hash of each module of the user's that has been imported."""
    return {name: input_fingerprint(str(module.__file__)) for name, module in users_modules().items()}
