"""Moving finished results into their folder, where they may take the place only of what they hold themselves."""

import filecmp
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agentlab.errors import InputError
from agentlab.experiments.config import Config, Incidental, names
from agentlab.experiments.provenance import publishable
from agentlab.experiments.results import REQUIRED, read_results
from agentlab.outputs import RESULTS, numbered, writing

EARLIER = "earlier"  # the folder for results that the same command has gone beyond


@contextmanager
def drafting(near: Path) -> Iterator[Path]:
    near.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=near) as folder:
        yield Path(folder)


def publish(draft: Path, folder: Path, *, fixed: bool = True) -> Path:
    """Unless the folder is `fixed`, results of other inputs in it send these to `FOLDER-2` and so on.

    A fixed one takes the same command again after an edit to its code or files, and sets its earlier results aside.
    """
    for place in [folder] if fixed else numbered(folder):
        with writing(place):
            commands = {(manifest_of(each) or {}).get("command") for each in (draft, place)}
            if holds_all(draft, place) or (fixed and len(commands) == 1):
                supersede(draft, place)
                return place
    raise taken(folder)


def supersede(draft: Path, folder: Path) -> None:
    """What would be lost is set aside. A sweep and a loop keep their folders up to date in this way."""
    with writing(folder):
        if not holds_all(draft, folder):
            set_aside(folder, [str(file.relative_to(draft)) for file in _files(draft)])
        _move(_files(draft), draft, folder, _results(folder))


def set_aside(folder: Path, more: Iterable[str] = ()) -> None:
    """Move a folder's results to `earlier/1`, or the next number."""
    if files := _in_order({*(folder / name for name in more if (folder / name).exists()), *_results(folder)}):
        place = next(path for number in itertools.count(1) if not (path := folder / EARLIER / str(number)).exists())
        _move(files, folder, place, ())
        print(f"The results that were in {folder} are now in {place}", flush=True)


def taken(folder: Path) -> InputError:
    return InputError(f"{folder}: holds results that other inputs made; choose another folder, or delete them")


def manifest_of(folder: Path) -> dict[str, Any] | None:
    """None if the folder holds no finished results."""
    with suppress(OSError, ValueError):
        found = json.loads((folder / "manifest.json").read_bytes())
        return found if isinstance(found, dict) else {}
    return None


def is_of(manifest: dict[str, Any], config: Config) -> bool:
    """Whether one run with these parameters could have written it."""
    theirs, ours = manifest.get("config", {}), publishable(config.model_dump(mode="json", exclude={*names(Incidental)}))
    return "sweep" not in manifest and all(theirs.get(name) == value for name, value in ours.items())


def holds_all(draft: Path, folder: Path) -> bool:
    """Whether the draft has the folder's inputs and each of its judged episodes, as when a run went on."""
    new = [file.relative_to(draft) for file in _files(draft)]
    old = {*(file.relative_to(folder) for file in _results(folder)), *(n for n in new if (folder / n).exists())}
    if all(name in new and filecmp.cmp(draft / name, folder / name, shallow=False) for name in old):
        return True  # nothing, or a part of these very results
    before, after = manifest_of(folder), manifest_of(draft)
    if not before or not after or _identity(before) != _identity(after):
        return False
    with suppress(InputError):
        return _judged(folder) <= _judged(draft)
    return False


def _identity(manifest: dict[str, Any]) -> tuple[Any, bool]:
    return manifest.get("inputs"), "sweep" in manifest


def _judged(folder: Path) -> set[tuple[Any, ...]]:
    rows = read_results(folder).episodes.dropna(subset="success")
    return set(rows[list(REQUIRED)].itertuples(index=False, name=None))


def _results(folder: Path) -> list[Path]:
    return _in_order(file for name in RESULTS for file in folder.glob(name))


def _files(draft: Path) -> list[Path]:
    return _in_order(file for file in draft.rglob("*") if file.is_file() and not file.name.startswith("."))


def _in_order(files: Iterable[Path]) -> list[Path]:
    """The table and then the manifest come last, so that whatever a kill leaves can be told for what it is."""
    return sorted(files, key=lambda file: ({"episodes.csv": 1, "manifest.json": 2}.get(file.name, 0), file))


def _move(files: list[Path], source: Path, target: Path, stale: Iterable[Path]) -> None:
    for file in stale:
        file.unlink()
    for file in files:
        (place := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, place)
