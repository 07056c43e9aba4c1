"""The results folder: its format, the rows that count, and the whole episodes that it keeps.

    episodes.csv    one row for each episode of each arm's final evaluation
    curve_NAME.csv  a training curve or a loop's log, with any columns
    sample.jsonl    some whole episodes of each arm, which `sample_rows` chooses
    episodes.jsonl  every episode, whole
    rollouts.jsonl  a few episodes of every RL step, with `step` and `advantage` in their metadata
    images/         the images of those episodes
    manifest.json   where the results came from; written last, so a folder without one may be unfinished

Only episodes.csv is required, and of its columns only those down to `invalid_calls`:

    arm, seed                     the arm's name and the training seed
    template, task_seed           the task, on which arms are paired
    success                       1 or 0, and empty for an environment error
    output_tokens, invalid_calls  counts for the episode
    split, capability             read in lower case
    held_out                      1 for a template that training never saw, else 0
    temperature, round            the sampling temperature, and the round of a loop
    probe                         which of several tests of one model it is, by default `plain`
    checkpoint                    a hash of the trained weights; blank for a hub model
    ungated_success               `success` if the gates of skills did not count

Further columns are kept, as numbers if every cell is one. agentlab's own runs add `progress`, `turns`, `stop`,
`faults` (calls that met a transient fault), `reasoning_tokens` and `call_tokens`; a team adds `ROLE_input_tokens` and
`ROLE_output_tokens`, a ladder `ROLE_parameters` and `rescued_by_ROLE`, and a judge `judge:NAME`.
`Run.record` adds `training_seconds`, of all the steps that led to the arm's model, and for `more_sft` its own as a
`share_of_rl_seconds`. `asked` says how a base model of others was asked.

The manifest has `format_version`, `command`, `config`, `suite`, `commit` (null for an installed copy; uncommitted
edits do not show), `packages`, `hardware` and `seconds`. A `Run` adds `inputs`, a hash of all that the results are made
from. Training adds `stage_seconds` and `models`, and `agentlab run` adds `resumed` and `peak_memory_gb`. A sweep adds
`sweep`: the number of runs `planned`, the merged `runs` with what sets each apart from the shared `config`, and the
`primary` contrast and the `checks` if its file declares them (sweep/design.py).
Credentials are redacted and absolute paths are cut to their last part, so that a manifest can be published.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments import provenance
from agentlab.experiments.tables import MISSING, Parser, format_table, number, parse_table, text
from agentlab.files import read_text, write_text
from agentlab.harness.loop import episode_seeds
from agentlab.storage import read_episodes

__all__ = ["Results", "read_results", "write_results"]

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 16 * 2**20
REQUIRED = ("arm", "seed", "template", "task_seed", "success", "output_tokens", "invalid_calls")
LABELS = ("arm", "template", "split", "capability")
USUAL = {"probe": "plain", "split": "test", "temperature": 1}  # of an arm's several settings, which are never pooled
SAMPLED_TEMPLATES = 24

Reader = Callable[[Path], list[Episode]]


@dataclass(frozen=True)
class Results:
    """What a figure is drawn from. Episodes that came without a manifest have an empty one."""

    episodes: pd.DataFrame
    manifest: dict[str, Any]
    curves: dict[str, pd.DataFrame]
    folder: Path | None


def read_results(path: str | Path) -> Results:
    """Read a results folder, the episodes.csv in one, or a bare table of episodes under any name."""
    path = Path(path)
    table = path / "episodes.csv" if path.is_dir() else path
    if path.is_dir() and not table.exists():
        raise InputError(f"{path}: no episodes.csv in this folder; give the folder of one finished run")
    described = table.name == "episodes.csv" and table.with_name("manifest.json").exists()
    manifest = _read_manifest(table.with_name("manifest.json")) if described else {}
    episodes = _parse_episodes(read_text(table), table)
    if not (described or path.is_dir()):
        return Results(episodes, {}, {}, None)
    files = sorted(table.parent.glob("curve_*.csv"))
    curves = {file.stem.removeprefix("curve_"): parse_table(read_text(file), file) for file in files}
    return Results(episodes, manifest, curves, table.parent)


def write_results(
    folder: str | Path,
    episodes: pd.DataFrame,
    *,
    command: str,
    config: dict[str, Any],
    suite: str,
    seconds: float,
    curves: dict[str, pd.DataFrame] | None = None,
    extra: dict[str, Any] | None = None,
) -> Results:
    """Write a results folder and return it as read back. The manifest comes last and marks it finished.

    It replaces the folder's result, and with new episodes removes the curves and the report of the old ones. Within
    `agentlab.outputs.claim(folder, inputs)` there is one writer, and results of other inputs are refused.
    """
    folder = Path(folder)
    files = {"episodes.csv": format_table(episodes, LABELS)}
    _parse_episodes(files["episodes.csv"], folder / "episodes.csv")  # refuse before an older result is touched
    for name, curve in (curves or {}).items():
        if not re.fullmatch(r"[\w.=+-]+", name):
            raise InputError(f"{folder}: the curve name {name!r} may hold only letters, digits and _ . = + -")
        files[f"curve_{name}.csv"] = format_table(curve)
    manifest = {
        "format_version": FORMAT_VERSION,
        "command": command,
        "config": config,
        "suite": suite,
        "commit": provenance.commit(),
        "packages": provenance.packages(),
        "hardware": provenance.hardware(),
        "seconds": round(seconds, 3),
    }
    if taken := sorted(manifest.keys() & (extra or {}).keys()):
        raise InputError(f"{folder}: extra may not replace the manifest's {', '.join(taken)}")
    files["manifest.json"] = json.dumps(provenance.publishable(manifest | (extra or {})), indent=2) + "\n"
    (folder / "manifest.json").unlink(missing_ok=True)  # an old manifest must never vouch for new episodes
    table = folder / "episodes.csv"
    if table.exists() and table.read_bytes() != files[table.name].encode():  # nor may their curves and report stay
        for stale in (*folder.glob("curve_*.csv"), folder / "report.html"):
            stale.unlink(missing_ok=True)
    for name, content in files.items():
        write_text(folder / name, content)
    return read_results(folder)


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(path, MAX_MANIFEST_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a manifest") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: needs a format_version, a whole number from 1")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version {version} is newer than this agentlab reads ({FORMAT_VERSION}); upgrade agentlab"
        )
    return manifest


def _parse_episodes(content: str, path: Path) -> pd.DataFrame:
    episodes = parse_table(content, path, PARSERS, REQUIRED)
    if episodes.empty:
        raise InputError(f"{path}: a header but no episodes")
    return episodes


def _name(cell: str) -> str:
    if not (name := text(cell)):
        raise ValueError("a name")
    return name


def _keyword(cell: str) -> str:
    # A row typed as "Test" would otherwise be another split, and drop out of the headline.
    return unicodedata.normalize("NFKC", text(cell)).lower().rstrip(".")


def _seed(cell: str) -> int:
    # 1.2E+18 is refused: a spreadsheet has rounded it, and different tasks would be paired as one.
    if not (match := re.fullmatch(r"([+-]?\d{1,30})(?:[.,]0{1,2})?", cell.strip())):
        raise ValueError("a whole number in plain digits")
    return int(match[1])


def _amount(cell: str) -> float:
    if (value := number(cell)) < 0:
        raise ValueError("0 or more")
    return value


def _count(cell: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell.strip()):
        raise ValueError("written without a thousands separator")
    if (value := _amount(cell)) >= 2**53:
        raise ValueError("below 2^53")
    return value


def _flag(cell: str) -> int:
    try:
        return {0.0: 0, 1.0: 1}[number({"yes": "1", "no": "0"}.get(cell.strip().lower(), cell))]
    except (KeyError, ValueError):
        raise ValueError("0 or 1") from None


def _success(cell: str) -> float:
    try:
        return float(_flag(cell))
    except ValueError:
        if cell.strip().lower() in MISSING:
            return math.nan
        raise ValueError("0, 1, or empty for an environment error") from None


PARSERS: dict[str, Parser] = {
    "arm": _name,
    "seed": _seed,
    "template": _name,
    "task_seed": _seed,
    "success": _success,
    "output_tokens": _count,
    "invalid_calls": _count,
    "split": _keyword,
    "held_out": _flag,
    "temperature": _amount,
    "capability": _keyword,
    "ungated_success": _success,
}


# A blank in a column that rows are chosen or grouped by never drops its row without a word.


def filled(rows: pd.DataFrame, column: str, by: str | None = None) -> pd.DataFrame:
    """Give each blank the one value that the other rows have, or those that agree with it in the column `by`.

    A column that is missing or wholly blank stays so. A blank that could be several values is refused.
    """
    if column not in rows:
        return rows
    blank = is_blank(rows[column])
    if blank.all() or not blank.any():
        return rows
    groups = rows[column].mask(blank).groupby(rows[by].to_numpy() if by else [0] * len(rows))
    if (unclear := blank & (groups.transform("nunique") != 1)).any():
        raise _refusal(rows[unclear], column, f", and could be any of {values(rows, column)[:10]}")
    return rows.assign(**{column: groups.transform("first")})


def require(rows: pd.DataFrame, column: str) -> None:
    """Refuse blanks among values, in a column where no row can stand in for another."""
    if column in rows and (blank := is_blank(rows[column])).any() and not blank.all():
        raise _refusal(rows[blank], column)


def _refusal(rows: pd.DataFrame, column: str, cause: str = "") -> InputError:
    keys = (name for name in ("arm", "seed", "template", "task_seed", "step") if name in rows and name != column)
    place = ", ".join(f"{name} {rows[name].iloc[0]}" for name in keys)
    return InputError(f"{column} is blank in {len(rows)} of the rows{cause}; fill it in. The first has {place}")


def values(rows: pd.DataFrame, column: str) -> list:
    """The distinct values that are not blank, in the order of the table."""
    distinct = rows[column].drop_duplicates() if column in rows else pd.Series()
    return distinct[~is_blank(distinct)].tolist()


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.isna() | cells.isin(MISSING)


def last_round(episodes: pd.DataFrame) -> pd.DataFrame:
    """Of one arm. Each round of a loop has a model of its own, so rounds are never pooled."""
    episodes = with_rounds(episodes)
    return episodes[episodes["round"] == max(rounds)] if (rounds := values(episodes, "round")) else episodes


def with_rounds(episodes: pd.DataFrame) -> pd.DataFrame:
    """One arm's episodes, with a number for the round in every row or in none."""
    if "round" not in episodes:
        return episodes
    return filled(episodes.assign(round=pd.to_numeric(episodes["round"], errors="coerce")), "round")


def with_settings(episodes: pd.DataFrame) -> pd.DataFrame:
    """One arm's episodes, with each setting in every row or in none."""
    episodes = filled(episodes, "held_out", by="template")
    for column in USUAL:
        episodes = filled(episodes, column)
    return episodes


def usual_setting(episodes: pd.DataFrame) -> pd.DataFrame:
    """Of one arm: the last round and the `USUAL` settings, or for want of these the first in the table."""
    rows = with_settings(last_round(episodes))
    for column, usual in USUAL.items():
        if len(settings := values(rows, column)) > 1:
            rows = rows[rows[column] == (usual if usual in settings else settings[0])]
    return rows


def same_checkpoint(a: pd.DataFrame, b: pd.DataFrame) -> str:
    """`the same checkpoint`, with the number of B's seeds where it holds only for some. Empty where it does not."""
    if not (shared := set(values(a, "checkpoint")) & set(values(b, "checkpoint"))):
        return ""
    alike, seeds = b.loc[b["checkpoint"].isin(shared), "seed"].nunique(), b["seed"].nunique()
    return "the same checkpoint" + (f" in {alike} of {seeds} seeds" if alike < seeds else "")


def sample_rows(table: pd.DataFrame, templates: int = SAMPLED_TEMPLATES) -> pd.DataFrame:
    """The rows whose episodes a reader of this table will ask for, of the templates that go worst or differ most.

    Each template has every arm's first task, a failure of each arm that has one, and for each two arms a task that the
    one solves and the other fails, both ways round. They are of its `usual_setting`, as the figures are.
    """
    rows = pd.concat(usual_setting(own) for _, own in table.groupby("arm", sort=False))
    rows = rows.assign(success=rows["success"].astype(float))
    rates = rows.groupby(["template", "arm"], sort=False)["success"].mean().unstack()
    spread = rates.max(axis=1) - rates.min(axis=1)
    ranks = pd.concat([rates, -spread], axis=1).rank(method="first").min(axis=1)
    rows = rows[rows["template"].isin(ranks.sort_values(kind="stable").index[:templates])]
    kept = set(rows.drop_duplicates(["arm", "template"]).index)
    for _, own in rows.groupby("template"):
        kept.update(_telling(own))
    return table[table.index.isin(kept)]


def _telling(rows: pd.DataFrame) -> Iterator[Hashable]:
    """Of one template. The tasks that show the most come first, so that few are needed."""
    tasks: dict[tuple[int, int], dict[str, tuple[float, Hashable]]] = {}
    for index, seed, task, arm, success in rows[["seed", "task_seed", "arm", "success"]].itertuples():
        tasks.setdefault((seed, task), {})[arm] = (success, index)
    shown: set[tuple[str, ...]] = set()
    for task in sorted(tasks.values(), key=lambda task: -len(_findings(task))):
        for finding in _findings(task) - shown:
            shown.add(finding)
            yield from (task[arm][1] for arm in finding)


def _findings(task: dict[str, tuple[float, Hashable]]) -> set[tuple[str, ...]]:
    """Each arm that fails the task, alone and with each arm that solves it."""
    failing = {(arm,) for arm, (success, _) in task.items() if success == 0}
    return failing | {(a, b) for a, b in permutations(task, 2) if (task[a][0], task[b][0]) == (0, 1)}


def whole_episodes(results: Results, rows: pd.DataFrame, read: Reader | None = None) -> dict[Hashable, Episode]:
    """By the index of their row, those that the folder has. Each carries its row's arm in `metadata["arm"]`."""
    found, read, table = {}, read or cache(read_episodes), results.episodes
    for (arm, seed), wanted in rows.groupby(["arm", "seed"], sort=False):
        own = last_round(table[(table["arm"] == arm) & (table["seed"] == seed)])
        stored = {(e.template, e.task_seed): e for e in _stored(results, own, read)}
        for index, template, task_seed in wanted[["template", "task_seed"]].itertuples():
            if episode := stored.get((template, task_seed)):
                found[index] = replace(episode, metadata={**episode.metadata, "arm": arm})
    return {index: found[index] for index in rows.index if index in found}


def has_every_episode(results: Results) -> bool:
    """A run's or a sweep's own folder has, and a recording has not."""
    return any(path.is_file() for path, _ in _full_files(results, None))


def _stored(results: Results, rows: pd.DataFrame, read: Reader) -> Iterator[Episode]:
    """Of one arm at one training seed. Where a file mixes seeds, an episode's sampling seed tells its own."""
    if results.folder is None:
        return
    arm, seed, arms = rows["arm"].iloc[0], rows["seed"].iloc[0], set(results.episodes["arm"])
    seeds = set(episode_seeds(int(seed), len(rows))) if results.episodes["seed"].nunique() > 1 else None
    rounds = values(rows, "round")
    for path, run in [(results.folder / "sample.jsonl", None), *_full_files(results, seed)]:
        for episode in read(path) if path.is_file() else ():
            name = episode.metadata.get("arm")
            if run:  # merging names an arm after its run where runs disagree about it, or where the grid has grown
                name = next((each for each in (f"{name}@{run}", name) if each in arms), run)
            in_round = not rounds or episode.metadata.get("columns", {}).get("round") in rounds
            if name == arm and in_round and (seeds is None or episode.seed in seeds):
                yield episode


def _full_files(results: Results, seed: int | None) -> Iterator[tuple[Path, str | None]]:
    """Each with the label of the sweep's run that wrote it."""
    if folder := results.folder:
        yield folder / "episodes.jsonl", None
        for run in results.manifest.get("sweep", {}).get("runs", ()):
            if seed is None or run["config"].get("seed", seed) == seed:
                yield folder / "runs" / Path(run["key"]).name / "episodes.jsonl", run["arm"]
