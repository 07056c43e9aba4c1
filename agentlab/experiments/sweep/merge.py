"""The finished runs of a sweep as one results folder.

Rows that several runs give for one arm and seed, such as a shared `sft` baseline, appear once. If those rows differ,
all are kept, as `sft@LABEL` for each run's label. Curves gain the columns `arm` and `seed`.
"""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.publishing import drafting, supersede
from agentlab.experiments.results import read_results, write_results
from agentlab.experiments.sweep.design import Design
from agentlab.experiments.sweep.plan import Run, finished_record
from agentlab.experiments.tables import format_table
from agentlab.files import read_text, write_text
from agentlab.storage import IMAGES

EPISODES = ""  # the episodes' name among the curves


@dataclass(frozen=True)
class Part:
    run: Run
    manifest: dict[str, Any]
    record: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    @property
    def config(self) -> dict[str, Any]:
        """What the run says that it did comes before what it was asked to do."""
        reported = self.manifest.get("config")
        return {
            name: reported.get(name, value) if isinstance(reported, dict) else value
            for name, value in self.run.config.items()
        }

    def current(self, arm: object) -> str:
        """A run's label changes when the grid gains a parameter, although its key stays."""
        return self.run.arm if str(arm) == self.record["arm"] else str(arm)


def merge_results(runs: list[Run], out: Path, command: str, design: Design) -> int:
    """Write the results of the finished runs to `out`, and return how many had any."""
    parts = [part for run in runs if (part := _read_part(run))]
    if not parts:
        return 0
    suites = sorted({str(part.manifest.get("suite")) for part in parts})
    if len(suites) > 1:
        raise InputError(f"the runs used different suites ({', '.join(suites)}); read each run's own folder")
    disputed = _disputed_arms(parts)

    def label(part: Part, arm: object) -> str:
        name = part.current(arm)
        return f"{name}@{part.run.arm}" if name in disputed and name != part.run.arm else name

    blocks: dict[str, dict[tuple[Any, ...], pd.DataFrame]] = defaultdict(dict)
    for part in parts:
        for name, table in part.tables.items():
            for (arm, seed), rows in table.groupby(["arm", "seed"], sort=False, dropna=False):
                owner = part.run.key if part.current(arm) in disputed else None
                blocks[name].setdefault((label(part, arm), seed, owner), rows.assign(arm=label(part, arm)))
    tables = {name: pd.concat(found.values(), ignore_index=True) for name, found in blocks.items()}
    samples = "".join(dict.fromkeys(line for part in parts for line in _samples(part, label)))

    configs = [part.config for part in parts]
    common = {name: value for name, value in configs[0].items() if all(each.get(name) == value for each in configs)}
    sweep = {"planned": len(runs), "runs": [_describe(part, common) for part in parts]}
    ladders = [part.manifest.get("ladder") for part in parts]  # the models, where the configuration's is not used
    models = {"ladder": ladders[0]} if ladders[0] and ladders.count(ladders[0]) == len(parts) else {}
    with drafting(out / "runs") as draft:
        if samples:
            write_text(draft / "sample.jsonl", samples)
            _copy_images(parts, samples, draft / IMAGES)
        write_results(
            draft,
            tables.pop(EPISODES),
            command=command,
            config=common,
            suite=suites[0],
            seconds=sum(part.record["seconds"] for part in parts),
            curves=tables,
            extra={"sweep": sweep | design.model_dump(exclude_unset=True), **models},
        )
        supersede(draft, out)
    return len(parts)


def _read_part(run: Run) -> Part | None:
    record = finished_record(run.folder)
    if not record or not {"episodes.csv", "manifest.json"} <= set(record["files"]):
        return None
    results = read_results(run.folder)
    arms, seeds = results.episodes["arm"].unique(), results.episodes["seed"].unique()
    labels = {"arm": arms[0] if len(arms) == 1 else record["arm"], "seed": seeds[0] if len(seeds) == 1 else run.seed}
    # Where the run's label is none of its arms, a stage's curve is that of the arm whose model the stage made.
    models = {} if labels["arm"] in arms else results.manifest.get("models", {})
    owners = {str(model).partition("-")[0]: {"arm": arm} for arm, model in models.items()}
    curves = {
        name: curve.assign(**{key: value for key, value in (labels | owners.get(name, {})).items() if key not in curve})
        for name, curve in results.curves.items()
    }
    return Part(run, results.manifest, record, {EPISODES: results.episodes, **curves})


def _disputed_arms(parts: list[Part]) -> set[str]:
    """The arms for which two runs give different rows at one seed. Timings do not count as a difference."""
    versions = defaultdict(set)
    for part in parts:
        for name, table in part.tables.items():
            untimed = [column for column in table if column != "arm" and "second" not in column]
            for (arm, seed), rows in table.groupby(["arm", "seed"], dropna=False):
                versions[name, part.current(arm), seed].add(hash(format_table(rows[untimed])))
    return {arm for (_, arm, _), found in versions.items() if len(found) > 1}


def _samples(part: Part, label: Callable[[Part, object], str]) -> list[str]:
    path = part.run.folder / "sample.jsonl"
    lines = []
    for number, line in enumerate(read_text(path).split("\n") if path.exists() else [], 1):
        if not line.strip():
            continue
        try:
            sample = json.loads(line)
            holders = [sample, *sample.values()]
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{path}, line {number}: not a JSON object") from None
        for holder in holders:
            if isinstance(holder, dict) and "arm" in holder:
                holder["arm"] = label(part, holder["arm"])
        lines.append(json.dumps(sample, ensure_ascii=False) + "\n")
    return lines


def _copy_images(parts: list[Part], samples: str, target: Path) -> None:
    """Those that the samples name. An image's name is the hash of its content, so those of several runs never clash."""
    words = set(re.findall(r"\w+", samples))
    for image in (image for part in parts for image in (part.run.folder / IMAGES).glob("*")):
        if image.stem in words:
            target.mkdir(exist_ok=True)
            shutil.copy(image, target)


def _describe(part: Part, common: dict[str, Any]) -> dict[str, Any]:
    return {
        "key": part.run.key,
        "arm": part.run.arm,
        "config": {name: value for name, value in part.config.items() if name not in common},
        **{name: part.manifest.get(name) for name in ("commit", "hardware", "seconds")},
    }
