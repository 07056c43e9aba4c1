"""From a sweep file to its runs, each keyed on its resolved configuration, its inputs and the code."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from agentlab.digest import digest
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config, idle, named_files, resolve
from agentlab.experiments.fingerprint import fingerprint, input_fingerprint, own_code, package_fingerprint, unchanged
from agentlab.experiments.parameters import implied
from agentlab.experiments.stages import files_read
from agentlab.experiments.sweep.spec import COMPUTED, Setting, Spec
from agentlab.tasks.loading import load_suite

FORMAT_VERSION = 1
RECORD = "run.json"


@dataclass(frozen=True)
class Run:
    key: str
    arm: str
    seed: Any
    parameters: dict[str, Any]  # what the notebook is given
    config: dict[str, Any]  # the same over every default, without the label and the folders
    inputs: dict[str, str]  # each path that a parameter names, and its fingerprint
    folder: Path
    outputs: list[str]  # where it writes, so that what it reads there is no input

    @property
    def name(self) -> str:
        return self.arm if self.seed is None else f"{self.arm} seed={self.seed}"


def plan_runs(spec: Spec, out: Path) -> list[Run]:
    """The runs, seed by seed, so that a sweep cut short has every arm at its first seeds."""
    out = out.resolve()
    code = fingerprint([spec.notebook.code, package_fingerprint([])])

    @cache
    def stamp(text: str) -> str | None:
        # A folder that holds the sweep changes with every run, so it cannot be an input.
        is_input = os.path.exists(os.path.expanduser(text)) and not out.is_relative_to(
            Path(text).expanduser().resolve()
        )
        return input_fingerprint(text) if is_input else None

    own_suite = cache(_own_suite)
    runs: dict[str, Run] = {}
    names = sorted(spec.grid, key=lambda name: name != "seed")
    for *values, arm in product(*(spec.grid[name] for name in names), spec.arms or [""]):
        varied: dict[str, Any] = dict(zip(names, values, strict=True))
        first = spec.first_seed if spec.first_seed and varied["seed"] == spec.grid["seed"][0] else {}
        settings = spec.parameters | spec.arms.get(str(arm), {}) | first | varied
        config = _resolve(spec, settings)
        inputs = {text: found for text in _possible_paths(spec, config) if (found := stamp(text))}
        try:
            suite = own_suite(config["suite"]) if spec.notebook.configured else []
        except InputError as error:
            if "suite" in settings:
                raise InputError(f"{settings['suite'].place}: {error}") from None
            suite = []  # the notebook's default, which one of its cells may write
        key = fingerprint([{name: _plain(value) for name, value in config.items()}, inputs, code, *suite])
        label = _label(str(arm), varied) or str(config.get("arm") or _default_label(spec))
        folder = out / "runs" / key
        offered = {"out": str(folder), "cache": str(out / "runs" / "cache"), "arm": label}
        parameters = {name: value for name, value in offered.items() if spec.notebook.takes_text(name)}
        parameters |= {name: setting.value for name, setting in settings.items()}
        written = [(config | parameters).get(name) for name in ("cache", *spec.outputs)]
        run = Run(
            key, label, config.get("seed"), parameters, config, inputs, folder, [str(out / "runs"), *_texts(written)]
        )
        if twin := runs.get(key):
            same = [each.place for each in reversed(settings.values())] or [str(spec.path)]
            differing = [each.place for name, each in settings.items() if _differs(name, twin, run)]
            raise InputError(
                f"{(differing or same)[0]}: the runs '{twin.name}' and '{run.name}' resolve to the same configuration; "
                "remove the duplicate"
            )
        runs[key] = run
    if spec.notebook.reads_every_parameter:
        _excuse_idle_parameters(list(runs.values()))
    if spec.notebook.takes_text("arm"):  # any other notebook names its arms itself, once it runs
        known = [*dict.fromkeys(run.arm for run in runs.values()), "base", "sft", "more_sft"]
        for name, place in spec.named_arms:
            if name not in known and name.partition("@")[2] not in known:
                raise InputError(f"{place}: {unknown('arm', name, known)}")
    return list(runs.values())


def _own_suite(name: str) -> list[str]:
    """One in the notebook's cells is part of the code already."""
    return [] if name.startswith("__main__") else [own_code(load_suite(name))]


def _plain(value: Any) -> Any:
    """JSON would make one key of `1` and `"1"`, and cannot sort both."""
    return (
        sorted((repr(key), _plain(item)) for key, item in value.items()) if isinstance(value, dict) else digest(value)
    )


def _configuration(values: dict[str, Any]) -> Config:
    return Config.model_construct(**{name: values[name] for name in Config.model_fields})


def _excuse_idle_parameters(runs: list[Run]) -> None:
    """A notebook refuses a parameter that another switches off. It need not where it acts in another of the runs."""
    off = [idle(_configuration(run.config)).keys() & run.parameters.keys() for run in runs]
    acting = {name for run, names in zip(runs, off, strict=True) for name in run.parameters.keys() - names}
    for run, names in zip(runs, off, strict=True):
        if names & acting:
            run.parameters["for_other_arms"] = sorted(names & acting)


def _differs(name: str, first: Run, second: Run) -> bool:
    return first.parameters.get(name, COMPUTED) != second.parameters[name]


def _resolve(spec: Spec, settings: dict[str, Setting]) -> dict[str, Any]:
    notebook = spec.notebook
    filled = [name for name in ("out", "cache", "arm") if notebook.takes_text(name)]
    values: dict[str, Any] = {
        name: parameter.typed_default
        for name, parameter in notebook.parameters.items()
        if parameter.default is not COMPUTED and name not in filled
    }
    values |= {name: setting.value for name, setting in settings.items() if name != "cache" or name not in filled}
    if not notebook.configured:
        return values
    try:
        given = {name: values[name] for name in values.keys() & Config.model_fields if values[name] is not None}
        return values | resolve(**(implied(values) if notebook.reads_every_parameter else {}) | given).model_dump()
    except InputError as error:
        blamed = [word for word in re.findall(r"\w+", str(error)) if word in settings]
        place = settings[blamed[0]].place if blamed else f"{notebook.path}, parameters cell"
        raise InputError(f"{place}: {error}") from None


def _possible_paths(spec: Spec, config: dict[str, Any]) -> Iterator[str]:
    """Of agentlab's own parameters, `split = "test"` is a choice, even beside a folder of that name."""
    configured = spec.notebook.configured
    choices = Config.model_fields.keys() - named_files(_configuration(config)).keys() if configured else set()
    for name in config.keys() - choices - {*spec.outputs, "arm", "after", "defaults"}:
        yield from _texts(config[name])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _label(arm: str, varied: dict[str, Setting]) -> str:
    parts = [arm] if arm else []
    for name, (value, _) in varied.items():
        word = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if name != "seed":
            parts.append(word if name == "arm" else f"{name}={word}")
    return ",".join(parts)


def _default_label(spec: Spec) -> str:
    default = spec.notebook.parameters["arm"].default if "arm" in spec.notebook.parameters else None
    return default if isinstance(default, str) and default else "default"


def finished_record(folder: Path, cwd: Path = Path()) -> dict[str, Any] | None:
    """The record of a run that is done and still has what it made. A damaged one is none.

    It no longer counts after a review, or once a file that the run read has changed.
    """
    path = folder / RECORD
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] <= FORMAT_VERSION:
            intact = record["status"] == "done" and all((folder / name).is_file() for name in record["files"])
            current = record.get("reviews", {}) == reviews(folder) and unchanged(files_read(folder), cwd)
            return record if intact and current else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise InputError(f"{path}: format_version {record['format_version']} is newer than this agentlab reads; upgrade it")


def reviews(folder: Path) -> dict[str, int]:
    """The length of each log of releases. Entries are only added, as by a rollback."""
    return {path.parent.name: path.stat().st_size for path in sorted(folder.glob("releases/*/releases.json"))}
