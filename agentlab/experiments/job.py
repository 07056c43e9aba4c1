"""The main job: the numbered notebooks in order, and the project files that they need."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from agentlab.errors import InputError
from agentlab.experiments import material
from agentlab.experiments.config import resolve
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.results import Results, read_results, write_results
from agentlab.files import bundled
from agentlab.tasks import load_suite

TOUR, SFT, RL = "01_phone_and_harness", "02_sft_cold_start", "03_care_grpo"


def copy_project(target: Path) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks, sweeps and recorded results. Returns the files copied, and those that were left as found."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target}: not a folder")
    copied, kept, root = [], [], bundled()
    for source in sorted(path for name in ("notebooks", "data") for path in (root / name).rglob("*")):
        name = source.relative_to(root)
        if not source.is_file() or any(part.startswith(".") or part in ("runs", "__pycache__") for part in name.parts):
            continue
        if (target / name).exists():
            kept.append(name)
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target / name)
            copied.append(name)
    return copied, kept


def main_job(out: Path, profile: str, parameters: dict[str, Any], command: str) -> Results:
    """Run the notebooks into `out`. Those in `./notebooks` are used where they exist, so a user's edits count."""
    config = resolve(profile, **parameters)
    material.imported(config, load_suite(config.suite))  # bad input is refused before any work
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    began, cache = time.monotonic(), out / "cache"
    resumed = cache.exists()
    given = {"profile": profile, **{name: config.model_dump(mode="json")[name] for name in parameters}}
    places = {TOUR: {}, SFT: {"out": str(out / SFT), "cache": str(cache)}, RL: {"out": str(out), "cache": str(cache)}}
    with _peak_memory() as peak:
        for name, place in places.items():
            source = Path("notebooks", f"{name}.ipynb")
            source = source if source.is_file() else bundled() / source
            print(f"Running {source.name}", flush=True)
            execute_notebook(source, out / "notebooks" / source.name, given | place, echo=name != TOUR)
    results = read_results(out)
    manifest = results.manifest
    return write_results(
        out,
        results.episodes,
        command=command,
        config=manifest["config"],
        suite=manifest["suite"],
        seconds=time.monotonic() - began,
        curves=results.curves,
        extra={
            "stage_seconds": manifest["stage_seconds"],
            "models": manifest["models"],
            "resumed": resumed,
            "peak_memory_gb": round(peak[0] / 1e9, 2),
        },
    )


@contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """The largest sum of resident memory of this process and its children, looked at twice a second."""
    peak, over, me = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not over.wait(0.5):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in [me, *me.children(recursive=True)]))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        over.set()
