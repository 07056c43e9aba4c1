"""A whole sweep: check, run what is missing, and merge."""

import math
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock
from tqdm import tqdm

from agentlab.errors import InputError
from agentlab.experiments.fingerprint import code_fingerprint, input_fingerprint
from agentlab.experiments.results import read_results
from agentlab.experiments.stages import files_read
from agentlab.experiments.sweep.attempt import PROGRESS, Launch, Outcome, finished_record
from agentlab.experiments.sweep.cluster import run_on_ray
from agentlab.experiments.sweep.local import run_locally
from agentlab.experiments.sweep.merge import merge_results
from agentlab.experiments.sweep.plan import Run, plan_runs
from agentlab.experiments.sweep.spec import Spec, read_spec
from agentlab.experiments.tables import format_table
from agentlab.files import write_text

WATCH_SECONDS = 1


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
) -> Summary:
    """Run what a sweep file asks for and `out` lacks. A failed run is in the summary; only bad input raises."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}")
    spec = read_spec(Path(file), suite)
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
        outcomes |= _execute(spec, pending, jobs, ray)
        _warn_of_changes([run for run in pending if outcomes[run.key].status == "done"])
    ended = [(run, outcomes[run.key]) for run in runs]
    command = shlex.join(["agentlab", "sweep", str(file), "--out", str(out), *(["--suite", suite] if suite else [])])
    try:
        with FileLock(out / "runs" / ".lock"):  # of two sweeps, the later to merge sees the runs of both
            return Summary(out, ended, merge_results(runs, out, command))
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


def _execute(spec: Spec, runs: list[Run], jobs: int | None, ray: str | None) -> dict[str, Outcome]:
    if ray is None:
        jobs = min(jobs or 1, len(runs))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        share = max(1, cores // jobs) if jobs > 1 else None
        launch = Launch(spec.notebook.text, Path.cwd(), spec.timeout, math.ceil(spec.cpus) if spec.cpus else share)
        endings = run_locally(runs, launch, jobs)
    else:
        needs = {"CPU": spec.cpus or 1, "GPU": spec.gpus or 0}
        launch = Launch(spec.notebook.text, Path.cwd(), spec.timeout, math.ceil(needs["CPU"]))
        endings = run_on_ray(runs, launch, jobs or len(runs), ray, needs)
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
            "All of them will be made again next time.",
            file=sys.stderr,
        )
    inputs = {each for run in runs for each in (run.inputs | files_read(run.folder)).items()}
    for path in sorted({path for path, before in inputs if input_fingerprint(path) != before}):
        print(
            f"{path} changed during the sweep, so its runs will be made again next time. "
            "If the notebook writes there, list that parameter under 'outputs'.",
            file=sys.stderr,
        )
