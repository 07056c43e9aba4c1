"""Where results go. Nothing that other inputs made is replaced, and a folder has one writer at a time."""

import filecmp
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout

from agentlab.errors import InputError
from agentlab.files import drafting, write_text

MARK = ".inputs"  # the hash of what a folder's results are made from
RESULTS = (
    "episodes.csv",
    "episodes.jsonl",
    "sample.jsonl",
    "rollouts.jsonl",
    "images/" + "[0-9a-f]" * 64 + ".png",  # named by content, unlike a user's own
    "manifest.json",
    "curve_*.csv",
    "report.html",
)


@contextmanager
def creating(path: Path) -> Iterator[TextIO]:
    """Open a text file that appears at `path` once it is complete. A file with other content there is refused."""

    def finish(draft: Path) -> None:
        try:
            path.touch(exist_ok=False)  # of two processes that finish together, only one gets the name
        except FileExistsError:
            if path.is_file() and filecmp.cmp(draft, path, shallow=False):
                return
            raise InputError(f"{path}: already exists, with other content; choose another name, or delete it") from None
        draft.replace(path)

    with drafting(path, finish) as file:
        yield file


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the one writer of a folder. The lock ends with its process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock", timeout=0, is_singleton=True).acquire()
    except Timeout:
        raise InputError(f"{folder}: another process is writing here; wait for it, or choose another folder") from None
    with held:
        yield


def is_free(folder: Path, inputs: str, names: Iterable[str] = RESULTS) -> bool:
    """Whether the folder holds none of `names`, or only those that these inputs made."""
    mark = folder / MARK
    same = mark.is_file() and mark.read_bytes() == inputs.encode()
    return same or not any(any(folder.glob(name)) for name in names)


@contextmanager
def claim(folder: Path, inputs: str, names: Iterable[str] = RESULTS) -> Iterator[None]:
    """Hold a folder in order to write `names` into it. `inputs` is a hash of all that they are made from."""
    with writing(folder):
        if not is_free(folder, inputs, names):
            raise InputError(f"{folder}: holds results that other inputs made; choose another folder, or delete it")
        write_text(folder / MARK, inputs)
        yield


def numbered(path: Path) -> Iterator[Path]:
    """`path`, and then `path-2` and so on, for a place that the user did not choose."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
