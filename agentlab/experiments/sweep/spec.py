"""The sweep file, checked against its notebook."""

import math
import re
from dataclasses import dataclass
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import unknown
from agentlab.experiments.sweep.document import Entry, read_document
from agentlab.experiments.sweep.signature import Notebook, read_notebook

KEYS = ("notebook", "parameters", "grid", "arms", "outputs", "timeout", "cpus", "gpus", "format_version")
FORMAT_VERSION = 1
MAX_RUNS = 10_000
UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Setting(NamedTuple):
    value: Any
    entry: Entry


@dataclass(frozen=True)
class Spec:
    path: Path
    notebook: Notebook
    parameters: dict[str, Setting]
    grid: dict[str, list[Setting]]
    arms: dict[str, dict[str, Setting]]
    outputs: list[str]
    timeout: float | None
    cpus: float | None
    gpus: float | None


def read_spec(path: Path, suite: str | None = None) -> Spec:
    """`suite` takes the place of the file's parameter of that name."""
    document = read_document(path)
    top = document.mapping("a sweep file")
    if "format_version" in top and top["format_version"].value() not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise top["format_version"].error(f"this agentlab reads format_version {FORMAT_VERSION} only")
    for key, entry in top.items():
        if key not in KEYS:
            raise entry.error(unknown("key", key, KEYS))
    given = {key: top.get(key, Entry(None, document.place)) for key in KEYS}
    notebook = read_notebook(_find_notebook(given["notebook"], path))

    def setting(name: str, entry: Entry) -> Setting:
        if name == "out" and notebook.takes_text("out"):
            raise entry.error("the sweep gives each run its own 'out'; choose the sweep's folder with --out")
        return Setting(notebook.read(name, entry), entry)

    def settings(entry: Entry, what: str) -> dict[str, Setting]:
        return {name: setting(name, value) for name, value in entry.mapping(what).items()}

    parameters = settings(given["parameters"], "'parameters'")
    arms = {name: settings(arm, f"the arm {name!r}") for name, arm in given["arms"].mapping("'arms'").items()}
    grid = {}
    for name, entry in given["grid"].mapping("'grid'").items():
        if not isinstance(entry.content, list) or not entry.content:
            raise entry.error(f"the grid needs a list of one or more values, as in '{name}: [first, second]'")
        if any(name in fixed for fixed in (parameters, *arms.values())):
            raise entry.error(f"{name} is in the grid and also has a fixed value; keep one of them")
        grid[name] = [setting(name, value) for value in entry.content]
    if suite is not None:
        entry = Entry(suite, "--suite", quoted=True)
        if "suite" in grid or any("suite" in arm for arm in arms.values()):
            raise entry.error(f"{path} varies the suite in its grid or its arms; keep one of them")
        parameters["suite"] = setting("suite", entry)
    if max(len(arms), 1) * math.prod(map(len, grid.values())) > MAX_RUNS:
        raise given["grid"].error(f"more than {MAX_RUNS:,} runs; split the sweep")
    return Spec(
        path,
        notebook,
        parameters,
        grid,
        arms,
        outputs=_outputs(given["outputs"], notebook),
        timeout=_seconds(given["timeout"]),
        cpus=_need(given["cpus"], "cpus", least=0.01),
        gpus=_need(given["gpus"], "gpus", least=0),
    )


def _find_notebook(entry: Entry, file: Path) -> Path:
    if not isinstance(entry.content, str):
        raise entry.error("a sweep file needs 'notebook: PATH'")
    for path in (file.parent / expanduser(entry.content), Path(entry.content)):
        if isfile(path):
            return path
    raise entry.error(f"no notebook {entry.content!r} beside this file or in the working folder")


def _outputs(entry: Entry, notebook: Notebook) -> list[str]:
    names = entry.value(as_text=True) or []
    names = [str(name) for name in (names if isinstance(names, list) else [names])]
    for name in names:
        if name not in notebook.parameters:
            raise entry.error(unknown("parameter", name, notebook.parameters))
    return names


def _seconds(entry: Entry) -> float | None:
    if entry.content is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]*)", str(entry.value()))
    if not match or match[2] not in UNITS or float(match[1]) == 0:
        raise entry.error("timeout must be a positive number of seconds, or have a unit as in 90s, 30m or 2h")
    return float(match[1]) * UNITS[match[2]]


def _need(entry: Entry, name: str, least: float) -> float | None:
    value = entry.value()
    if value is not None and (
        type(value) not in (int, float) or not least <= value <= 4096 or (value > 1 and value % 1)
    ):
        raise entry.error(f"{name} must be a whole number up to 4096, or a fraction from {least} to 1")
    return value
