"""One try at one run, under its lock, and the record that says how it ended."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock, Timeout

from agentlab.errors import AwaitingReview, InputError, RunError
from agentlab.experiments import provenance
from agentlab.experiments.fingerprint import unchanged
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.publishing import set_aside
from agentlab.experiments.stages import READS, files_read
from agentlab.experiments.sweep.plan import Run
from agentlab.files import write_text
from agentlab.planner.endpoint.secrets import without_secrets
from agentlab.progress import LINE

FORMAT_VERSION = 1
RECORD = "run.json"
PROGRESS = "progress.txt"  # the latest line of it, which reaches the terminal from any node
PRODUCTS = ("notebook.ipynb", "episodes.csv", "manifest.json")


class Outcome(NamedTuple):
    status: Literal["done", "skipped", "elsewhere", "failed", "waiting", "pending"]
    reason: str | None = None
    refused: bool = False  # the notebook turned its input down


@dataclass(frozen=True)
class Launch:
    """What every run of a sweep is started with."""

    notebook: str  # the text as it was checked and keyed, whatever happens to the file overnight
    cwd: Path
    timeout: float | None
    threads: int | None


def finished_record(folder: Path, cwd: Path = Path()) -> dict[str, Any] | None:
    """The record of a run that is done and still has what it made. A damaged one is none.

    It no longer counts after a review, or once a file that the run read has changed.
    """
    path = folder / RECORD
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] <= FORMAT_VERSION:
            intact = record["status"] == "done" and all((folder / name).is_file() for name in record["files"])
            current = record.get("reviews", {}) == _reviews(folder) and unchanged(files_read(folder), cwd)
            return record if intact and current else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise InputError(f"{path}: format_version {record['format_version']} is newer than this agentlab reads; upgrade it")


def _reviews(folder: Path) -> dict[str, int]:
    """The length of each log of releases. Entries are only added, as by a rollback."""
    return {path.parent.name: path.stat().st_size for path in sorted(folder.glob("releases/*/releases.json"))}


def attempt(run: Run, launch: Launch, stop: threading.Event | None = None) -> Outcome:
    try:
        run.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(run.folder / ".attempt.lock", timeout=0):
            return Outcome("skipped") if finished_record(run.folder, launch.cwd) else _execute(run, launch, stop)
    except Timeout:
        return Outcome("elsewhere")
    except OSError as error:
        return Outcome("failed", str(error))


def _execute(run: Run, launch: Launch, stop: threading.Event | None) -> Outcome:
    source, target = run.folder / "source.ipynb", run.folder / "notebook.ipynb"
    start = time.monotonic()

    def note(text: str) -> None:
        if lines := LINE.findall(text):
            with suppress(OSError):
                write_text(run.folder / PROGRESS, without_secrets(lines[-1]))

    if (run.folder / "manifest.json").exists():
        set_aside(run.folder, (RECORD, target.name))
    for name in (RECORD, PROGRESS):
        (run.folder / name).unlink(missing_ok=True)
    try:
        write_text(source, launch.notebook)
        limits: dict[str, Any] = {"timeout": launch.timeout, "threads": launch.threads, "stop": stop, "echo": note}
        reads = execute_notebook(source, target, run.parameters, cwd=launch.cwd, ignoring=run.outputs, **limits)
        write_text(run.folder / READS, json.dumps(reads, indent=2) + "\n")
    except (InputError, RunError, OSError) as error:
        reason, refused = without_secrets(str(error))[:4000], isinstance(error, InputError)
        outcome = Outcome("waiting" if isinstance(error, AwaitingReview) else "failed", reason, refused)
        with suppress(OSError):  # on a full disk, the reason still reaches the summary
            _write_record(run, outcome, time.monotonic() - start)
        return outcome
    _write_record(run, Outcome("done"), time.monotonic() - start)
    return Outcome("done")


def _write_record(run: Run, outcome: Outcome, seconds: float) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "status": outcome.status,
        "reason": outcome.reason,
        "key": run.key,
        "arm": run.arm,
        "config": provenance.publishable(run.config),
        "inputs": provenance.publishable(list(run.inputs.items())),
        "files": [name for name in PRODUCTS if (run.folder / name).is_file()],
        "reviews": _reviews(run.folder),
        "commit": provenance.commit(),
        "seconds": round(seconds, 3),
    }
    write_text(run.folder / RECORD, json.dumps(record, indent=2) + "\n")
