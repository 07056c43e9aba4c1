"""A whole sweep: run what is missing, on this machine or on Ray, and merge.

Its folder holds:

    episodes.csv  curve_*.csv  sample.jsonl  manifest.json   the finished runs of the current grid, merged
    images/                                                  the images of that sample
    earlier/N/                                               merged results that a later merge would have dropped
    runs/index.csv                                           each run's arm, seed and folder
    runs/cache/                                              what the runs share, such as checkpoints
    runs/KEY/source.ipynb                                    the notebook as it was when the sweep started
    runs/KEY/notebook.ipynb                                  the executed notebook, also after a failure
    runs/KEY/reads.json                                      the files that its kernel read
    runs/KEY/run.json                                        how it ended; written last, by `_write_record`
"""

import json
import logging
import math
import os
import re
import shlex
import socket
import sys
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout
from tqdm import tqdm

from agentlab.credentials import without_secrets
from agentlab.errors import AwaitingReview, InputError, RunError
from agentlab.experiments import provenance
from agentlab.experiments.fingerprint import code_fingerprint, input_fingerprint
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.publishing import set_aside
from agentlab.experiments.results import read_results
from agentlab.experiments.stages import READS, files_read
from agentlab.experiments.sweep.merge import merge_results
from agentlab.experiments.sweep.plan import FORMAT_VERSION, RECORD, Run, finished_record, plan_runs, reviews
from agentlab.experiments.sweep.spec import Spec, read_spec
from agentlab.experiments.tables import format_table
from agentlab.files import write_text
from agentlab.progress import LINE

WATCH_SECONDS = 1
RETRIES = 2  # after a lost worker or node; a notebook's own failure is never retried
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


@dataclass(frozen=True)
class Summary:
    out: Path
    runs: list[tuple[Run, Outcome]]
    merged: int = 0  # the runs whose results `out` now holds
    merge_error: str | None = None

    def count(self, *statuses: str) -> int:
        return sum(outcome.status in statuses for _, outcome in self.runs)


def run_sweep(
    file: str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    suite: str | None = None,
    seeds: int | None = None,
) -> Summary:
    """Run what a sweep file asks for and `out` lacks. A failed run is in the summary; only bad input raises.

    `seeds` keeps to so many of the grid's first seeds. A later sweep without it adds the others.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}")
    spec = read_spec(Path(file), suite)
    if seeds is not None:
        if not 1 <= seeds <= len(listed := spec.grid.get("seed", [])):
            raise InputError(f"--seeds must be from 1 to the {len(listed)} seeds in the grid of {file}, not {seeds}")
        spec = replace(spec, grid=spec.grid | {"seed": listed[:seeds]})
    out = Path("runs", spec.path.stem) if out is None else Path(out)
    _check_folder(out)
    runs = plan_runs(spec, out)
    outcomes = {run.key: Outcome("skipped" if finished_record(run.folder) else "pending") for run in runs}
    if dry_run:
        return Summary(out, [(run, outcomes[run.key]) for run in runs])

    (out / "runs" / "cache").mkdir(parents=True, exist_ok=True)
    index = pd.DataFrame([{"arm": run.arm, "seed": run.seed, "folder": run.key} for run in runs])
    write_text(out / "runs" / "index.csv", format_table(index, ("arm", "folder")))
    if pending := [run for run in runs if outcomes[run.key].status == "pending"]:
        outcomes |= _run_all(spec, pending, jobs, ray)
        _warn_of_changes([run for run in pending if outcomes[run.key].status == "done"])
    ended = [(run, outcomes[run.key]) for run in runs]
    flags = [word for flag, value in (("--suite", suite), ("--seeds", seeds)) if value for word in (flag, str(value))]
    command = shlex.join(["agentlab", "sweep", str(file), "--out", str(out), *flags])
    try:
        with FileLock(out / "runs" / ".lock"):  # of two sweeps, the later to merge sees the runs of both
            return Summary(out, ended, merge_results(runs, out, command, spec.design))
    except (InputError, OSError) as error:
        return Summary(out, ended, merge_error=str(error))


def _check_folder(out: Path) -> None:
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing}: not a folder; choose another --out")
    if (out / "runs" / "index.csv").exists():
        return
    taken = [*out.glob("episodes.csv"), *out.glob("manifest.json"), *out.glob("sample.jsonl"), *out.glob("curve_*.csv")]
    if taken and not ((out / "episodes.csv").exists() and "sweep" in read_results(out).manifest):
        raise InputError(f"{taken[0]}: no sweep wrote this file, and this one would replace it; choose another --out")


def _run_all(spec: Spec, runs: list[Run], jobs: int | None, ray: str | None) -> dict[str, Outcome]:
    if ray is None:
        jobs = min(jobs or 1, len(runs))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        share = max(1, cores // jobs) if jobs > 1 else None
        launch = Launch(spec.notebook.text, Path.cwd(), spec.timeout, math.ceil(spec.cpus) if spec.cpus else share)
        endings = _run_locally(runs, launch, jobs)
    else:
        needs = {"CPU": spec.cpus or 1, "GPU": spec.gpus or 0}
        launch = Launch(spec.notebook.text, Path.cwd(), spec.timeout, math.ceil(needs["CPU"]))
        endings = _run_on_ray(runs, launch, jobs or len(runs), ray, needs)
    outcomes = {}
    with (
        closing(endings),
        tqdm(total=len(runs), desc=spec.path.stem, unit="run", smoothing=0) as bar,
        _shown(runs, bar),
    ):
        for run, outcome in endings:
            outcomes[run.key] = outcome
            if outcome.status == "failed":
                bar.write(f"{run.name} failed: {outcome.reason}", file=sys.stderr)
            if outcome.status == "waiting":
                bar.write(f"{run.name} is waiting: {outcome.reason}", file=sys.stderr)
            if outcome.status in ("done", "failed", "waiting"):
                bar.update()
            else:
                bar.total -= 1  # another sweep's run took no time here, and would spoil the estimate
    return outcomes


@contextmanager
def _shown(runs: list[Run], bar: tqdm) -> Iterator[None]:
    """Print each run's stage and latest figures as they change."""
    over = threading.Event()

    def lines() -> dict[str, str]:
        found = {}
        for run in runs:
            with suppress(OSError):
                found[run.key] = f"{run.name}: {(run.folder / PROGRESS).read_text(encoding='utf-8')}"
        return found

    def watch(before: dict[str, str]) -> None:
        while not over.wait(WATCH_SECONDS):
            for key, line in lines().items():
                if line != before.get(key):
                    bar.write(line, file=sys.stderr)
                    before[key] = line

    threading.Thread(target=watch, args=(lines(),), daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _warn_of_changes(runs: list[Run]) -> None:
    if code_fingerprint.__wrapped__() != code_fingerprint():  # each kernel imports the source as it is at its start
        print(
            "agentlab's source changed during the sweep, so its runs may have used different code. "
            "Those that used it will be made again next time.",
            file=sys.stderr,
        )
    inputs = {each for run in runs for each in (run.inputs | files_read(run.folder)).items()}
    for path in sorted({path for path, before in inputs if input_fingerprint(path) != before}):
        print(
            f"{path} changed during the sweep, so its runs will be made again next time. "
            "If the notebook writes there, list that parameter under 'outputs'.",
            file=sys.stderr,
        )


def _run_locally(runs: list[Run], launch: Launch, jobs: int) -> Generator[tuple[Run, Outcome], None, None]:
    """Yield each run as it ends. Closing the generator stops the rest, and waits until their kernels have gone."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(_attempt, run, launch, stop): run for run in runs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
        pool.shutdown()


def _run_on_ray(
    runs: list[Run], launch: Launch, jobs: int, address: str, needs: dict[str, float]
) -> Generator[tuple[Run, Outcome], None, None]:
    """Yield each run as it ends. `needs` holds a run's CPU and GPU. The nodes must share the sweep's folder."""
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install 'agentlab-mobile[ray]'") from None
    _check_address(address)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(node.get(name, 0) >= amount for name, amount in needs.items()) for node in nodes):
            raise RunError(
                f"no node at {address} has the {needs['CPU']:g} CPU and {needs['GPU']:g} GPU that a run needs"
            )
        task = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"], max_retries=RETRIES)(_attempt_on_node)
        shared, waiting = ray.put(launch), runs[::-1]
        active: dict[Any, Run] = {}
        while waiting or active:
            while waiting and len(active) < jobs:
                run = waiting.pop()
                active[task.remote(run, shared, code_fingerprint())] = run
            for ready in ray.wait(list(active), timeout=1)[0]:
                try:
                    outcome = ray.get(ready)
                except ray.exceptions.RayError as error:
                    outcome = Outcome("failed", f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}")
                yield active.pop(ready), outcome
    finally:
        ray.shutdown()  # ends this job's workers, and each kernel goes with its worker


def _check_address(address: str) -> None:
    """Ray retries a wrong address for minutes, and takes some words as an order to start a cluster."""
    if address == "auto":
        return
    match = re.fullmatch(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InputError("--ray takes HOST:PORT, ray://HOST:PORT or auto")
    try:
        socket.create_connection((match[1], int(match[2])), timeout=20).close()
    except (OSError, UnicodeError) as error:
        raise RunError(f"cannot reach the Ray cluster at {address}: {error}") from None


def _attempt_on_node(run: Run, launch: Launch, code: str) -> Outcome:
    if code != code_fingerprint():
        return Outcome("failed", "this node has other agentlab code than the machine that started the sweep")
    if not (run.folder.parent.is_dir() and launch.cwd.is_dir()):
        return Outcome("failed", f"this node must share {run.folder.parent} and {launch.cwd}")
    return _attempt(run, launch)


def _attempt(run: Run, launch: Launch, stop: threading.Event | None = None) -> Outcome:
    """One try at one run, under its lock."""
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
        "reviews": reviews(run.folder),
        "commit": provenance.commit(),
        "seconds": round(seconds, 3),
    }
    write_text(run.folder / RECORD, json.dumps(record, indent=2) + "\n")
