"""The main job: the numbered notebooks in order, and the project files that they need."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from agentlab.errors import InputError
from agentlab.experiments import publishing, training_data
from agentlab.experiments.config import BEFORE_RL, Config, Control, Rl, Rounds, names, refuse_idle, resolve
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.parameters import find_notebook
from agentlab.experiments.provenance import publishable
from agentlab.experiments.results import Results, read_results, write_results
from agentlab.experiments.sweep.spec import COMPUTED, read_notebook
from agentlab.files import bundled
from agentlab.outputs import RESULTS, is_free, writing
from agentlab.tasks import load_suite

MADE_BY_USE = ("runs", "figures", "__pycache__")  # folders of a checkout that a new project does not get
TOUR, SFT, RL = "01_phone_and_harness", "02_sft_cold_start", "03_care_grpo"
MADE = (*RESULTS, f"notebooks/{SFT}.ipynb")
SHARED = ("seed", *names(*BEFORE_RL))  # by the notebooks of SFT and RL


def copy_project(target: Path) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks, sweeps, data and manual. Returns the files copied, and those that were left as found."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target}: not a folder")
    copied, kept, root = [], [], bundled()
    for source in sorted(path for name in ("notebooks", "data", "docs") for path in (root / name).rglob("*")):
        name = source.relative_to(root)
        if not source.is_file() or any(part.startswith(".") or part in MADE_BY_USE for part in name.parts):
            continue
        if (target / name).exists():
            kept.append(name)
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target / name)
            copied.append(name)
    return copied, kept


def main_job(out: Path | None, profile: str, parameters: dict[str, Any], command: str) -> tuple[Results, Path]:
    """Run the notebooks, and return the results and the cache. Those in `./notebooks` come first, so edits count.

    Without `out` the results go to `runs/PROFILE`, or to `runs/PROFILE-2` and so on where other inputs have taken that.
    """
    sources = {name: find_notebook(name) for name in (TOUR, SFT, RL)}
    config, given = _given(profile, parameters, sources)
    home, began = out or Path("runs", profile), time.monotonic()
    cache, draft = home / "cache", home / "cache" / "job"
    resumed = cache.exists()
    if out:
        _check_out(out, command, config)
    with writing(home), _peak_memory() as peak:
        shutil.rmtree(draft, ignore_errors=True)

        def execute(name: str, **more: Any) -> None:
            print(f"Running {name}.ipynb", flush=True)
            execute_notebook(
                sources[name], draft / "notebooks" / f"{name}.ipynb", more | given[name], echo=name != TOUR
            )

        print("A time that is left is that of one stage. Each result is printed as its stage ends.", file=sys.stderr)
        execute(TOUR)
        cold_start = {}
        if config.sft_steps:
            execute(SFT, out=str(draft / SFT), cache=str(cache))
            cold_start = _cold_start(read_results(draft / SFT).manifest, resolve(**given[SFT]), cache)
            shutil.rmtree(draft / SFT)
        execute(RL, out=str(draft), cache=str(cache), **cold_start)
        results = read_results(draft)
        manifest = results.manifest
        write_results(
            draft,
            results.episodes,
            command=command,
            config=manifest["config"],
            suite=manifest["suite"],
            seconds=time.monotonic() - began,
            curves=results.curves,
            extra={name: manifest[name] for name in ("inputs", "stage_seconds", "models")}
            | {"resumed": resumed, "peak_memory_gb": round(peak[0] / 1e9, 2)},
        )
        return read_results(publishing.publish(draft, home, fixed=bool(out))), cache


def _given(
    profile: str, parameters: dict[str, Any], sources: dict[str, Path]
) -> tuple[Config, dict[str, dict[str, Any]]]:
    """The configuration, and what each notebook gets. Bad input is refused here, before any work.

    The two that train share one SFT model, so what the cell of either says of it holds for both.
    """
    edits: dict[str, Any] = {}
    cells = [_set_in(sources[name]) for name in (SFT, RL)]
    for cell in cells:
        for name, value in cell.items():
            is_edit = name in SHARED and name not in parameters and (name, value) != ("seed", 0)
            if is_edit and edits.setdefault(name, value) != value:
                raise InputError(
                    f"{name} is {edits[name]!r} in {sources[SFT]} and {value!r} in {sources[RL]}, which trains on "
                    "from its model; set it in one of them"
                )
    own = {name: value for name, value in cells[1].items() if name in names(Rl)}
    config = resolve(profile, **own | edits | parameters)
    for name in parameters.keys() & set(names(Rounds)):
        raise InputError(f"parameter {name} has no effect in the main job; it is for the loop of notebooks 13 and 14")
    refuse_idle(config, parameters)
    training_data.imported(config, load_suite(config.suite))
    values = config.model_dump(mode="json")
    given = {name: values[name] for name in ("profile", *edits, *parameters)}
    before_rl = {name: value for name, value in given.items() if name not in names(Rl, Control, "more_sft")}
    return config, {
        TOUR: {name: values[name] for name in given.keys() & _declared(sources[TOUR])},
        SFT: before_rl,
        RL: given,
    }


def _declared(notebook: Path) -> set[str]:
    return set(read_notebook(notebook).parameters)


def _set_in(notebook: Path) -> dict[str, Any]:
    defaults = {name: each.default for name, each in read_notebook(notebook).parameters.items()}
    return {name: value for name, value in defaults.items() if value is not None and value is not COMPUTED}


def _cold_start(manifest: dict[str, Any], expected: Config, cache: Path) -> dict[str, Any]:
    """For RL: the very model that SFT's notebook trained, whatever its cells did, with the parameters that they set."""
    foreseen = publishable(expected.model_dump(mode="json"))
    computed = {name: manifest["config"][name] for name in SHARED if manifest["config"][name] != foreseen[name]}
    # A manifest holds neither a cell's function nor a whole path. RL's notebook finds those by its `after`.
    computed = {name: value for name, value in computed.items() if not str(value).startswith(("__main__:", ".../"))}
    return computed | {"cold_start": str(cache / [*manifest["models"].values()][-1])}


def _check_out(out: Path, command: str, config: Config) -> None:
    """Refuse before the work what would be refused after it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if (earlier := publishing.manifest_of(out)) is None:
        if (out / "runs" / "index.csv").exists() or (
            not (out / "cache" / "job").exists() and not is_free(out, "", MADE)
        ):
            raise publishing.taken(out)
    elif earlier.get("command") != command and not publishing.is_of(earlier, config):
        raise publishing.taken(out)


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
