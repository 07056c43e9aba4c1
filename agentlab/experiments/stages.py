"""A cache of finished stages, such as a checkpoint or an evaluation, which runs and processes share.

A stage is found by its key, which is known beforehand, and by the user's files that making it turned out to read.
"""

import json
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from agentlab.errors import RunError
from agentlab.experiments.fingerprint import Reads, fingerprint, lasting, package_fingerprint, unchanged
from agentlab.files import naming, write_text
from agentlab.inputs import watching

FORMAT_VERSION = 1
RECORD = "stage.json"  # written last, so it marks the stage as finished
READS = "reads.json"  # kept up to date as the stage is made, so that a try is resumed only with the files that it read


def stage(
    cache: Path,
    name: str,
    key: Any,
    make: Callable[[Path], object],
    *,
    read: Iterable[str] = (),
    keyed: Iterable[str] = (),
) -> Path:
    """The folder of this stage, filled by `make` unless it is finished. `make` finds what an interrupted try left.

    If it returns `False`, the stage stays unfinished.
    `read` are files whose content `make` may already have in memory, and `keyed` are those that the key stands for.
    """
    stem = f"{name}-{fingerprint([FORMAT_VERSION, name, key, package_fingerprint()])[:12]}"
    with _locked(cache / ".locks" / stem, name):
        tries = [folder for folder in sorted(cache.glob(f"{stem}*")) if unchanged(files_read(folder))]
        if finished := [folder for folder in tries if (folder / RECORD).exists()]:
            return finished[0]
        folder = tries[0] if tries else cache / f"{stem}.{uuid.uuid4().hex[:8]}"
        folder.mkdir(exist_ok=True)
        began, earlier = time.monotonic(), files_read(folder)
        seen = Reads([cache, *keyed], lambda found: write_text(folder / READS, json.dumps(earlier | found, indent=2)))
        for path in read:
            seen(path)
        with watching(seen), naming(folder):
            try:
                if make(folder) is False:
                    return folder
            except SafetensorError as error:  # such as a full disk, for which it names no place
                raise RunError(f"{folder}: {error}") from error
        write_text(folder / READS, json.dumps(found := lasting(files_read(folder)), indent=2))
        if (place := cache / f"{stem}{fingerprint(found)[:8]}") != folder:
            shutil.rmtree(place, ignore_errors=True)  # if there is one, it was made from the same
            folder = folder.rename(place)
        record = {"format_version": FORMAT_VERSION, "key": key, "seconds": round(time.monotonic() - began, 1)}
        write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
        return folder


def files_read(folder: Path) -> dict[str, str | None]:
    return json.loads((folder / READS).read_bytes()) if (folder / READS).exists() else {}


def record(folder: Path) -> dict[str, Any]:
    """The `key` and the `seconds` of a finished stage."""
    return json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}


@contextmanager
def _locked(path: Path, name: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"{name}: waiting for another process that is making it", flush=True)
        held = lock.acquire()
    with held:
        yield
