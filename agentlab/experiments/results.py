"""The results folder: episodes.csv, training curves and a manifest. docs/results.md gives the format."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments import provenance
from agentlab.experiments.tables import MISSING, Parser, format_table, number, parse_table, read_text, text
from agentlab.files import write_text

__all__ = ["Results", "read_results", "write_results"]

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 16 * 2**20
REQUIRED = ("arm", "seed", "template", "task_seed", "success", "output_tokens", "invalid_calls")
LABELS = ("arm", "template", "split", "capability")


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
    """Write a results folder and return it as read back. The manifest comes last and marks it finished."""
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
