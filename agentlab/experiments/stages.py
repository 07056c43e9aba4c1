"""A cache of finished stages, such as a checkpoint or an evaluation, which runs and processes share."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agentlab.experiments.fingerprint import code_fingerprint, fingerprint
from agentlab.files import write_text

FORMAT_VERSION = 1
RECORD = "stage.json"  # written last, so it marks the stage as finished


def stage(cache: Path, name: str, key: Any, make: Callable[[Path], object]) -> Path:
    """The folder of this stage, filled by `make` unless it is finished. `make` finds what an interrupted try left."""
    folder = cache / f"{name}-{fingerprint([FORMAT_VERSION, name, key, code_fingerprint()])}"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"{name}: waiting for another process that is making it", flush=True)
        lock.acquire()
    try:
        if not (folder / RECORD).exists():
            began = time.monotonic()
            make(folder)
            record = {"format_version": FORMAT_VERSION, "key": key, "seconds": round(time.monotonic() - began, 1)}
            write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
    finally:
        lock.release()
    return folder


def seconds(folder: Path) -> float:
    return json.loads((folder / RECORD).read_text(encoding="utf-8"))["seconds"]
