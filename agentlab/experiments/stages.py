"""The cache of stages, such as a checkpoint or an evaluation, which runs and processes share. All work resumes by it.

A stage is a folder `NAME-KEY`. An interrupted try leaves its folder, and the next try is handed the same one: a trainer
finds its last checkpoint there, and an evaluation its finished episodes. `reads.json` maps each file of the user's that
the stage read to its hash. `stage.json`, with `format_version`, `key` and `seconds`, marks the stage as finished.

A finished stage is used again only if all of these are the same:

- The parts of `Config` that it and the stages before it read. So arms that differ only in RL share their SFT.
- Each file or folder that one of these parameters names, and any other file of the user's that the stage opened or
  imported. A file counts by its content up to 1 MiB, and above that by its size and modification time.
- The user's suite, estimator, mask and trainer, and any function of theirs that is patched into agentlab or TRL. These
  count as they are in memory, with every function, module and value of the user's that they refer to. Comments do not.
- A notebook's own parameters, unless `Run.from_notebook` is told that they are only `passed` on.
- The source of those modules of agentlab that the stage can reach (see `fingerprint`), and the versions of the
  libraries that train. SFT and RL reach the same modules, which include neither evaluation nor another suite.

A key does not see a change to a model on a hub or behind an endpoint, which counts by its name. Nor does it see
environment variables, files in hidden folders, or files that only compiled code or another program opens. After an
upgrade the stages are made again, and the old folders still load as models.
"""

import json
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from agentlab.episode import Episode
from agentlab.errors import RunError
from agentlab.experiments.config import Config, Parts, named_files, names, sft_seed
from agentlab.experiments.fingerprint import Reads, fingerprint, lasting, package_fingerprint, unchanged
from agentlab.files import naming, write_text
from agentlab.inputs import unwatched, watching
from agentlab.storage import read_episodes, write_episodes

T = TypeVar("T")

FORMAT_VERSION = 1
RECORD = "stage.json"  # written last, so it marks the stage as finished
READS = "reads.json"  # kept up to date as the stage is made, so that a try is resumed only with the files that it read

# A user's code may count its own calls. That is no edit, so its hash after a run's work maps to the hash before.
_SAME_CODE: dict[str, str] = {}


def stage(
    cache: Path,
    name: str,
    key: Any,
    make: Callable[[Path], object],
    *,
    modules: Iterable[str] | None = None,
    read: Iterable[str] = (),
    keyed: Iterable[str] = (),
) -> Path:
    """The folder of this stage, filled by `make` unless it is finished. `make` finds what an interrupted try left.

    If it returns `False`, the stage stays unfinished. `modules` are agentlab's that it starts from, by default all.
    `read` are files whose content `make` may already have in memory, and `keyed` are those that the key stands for.
    """
    stem = f"{name}-{fingerprint([FORMAT_VERSION, name, key, package_fingerprint(modules)])[:12]}"
    with _locked(cache / ".locks" / stem, name):
        tries = [folder for folder in sorted(cache.glob(f"{stem}*")) if unchanged(files_read(folder))]
        if finished := [folder for folder in tries if (folder / RECORD).exists()]:
            return finished[0]
        folder = tries[0] if tries else cache / f"{stem}.{uuid.uuid4().hex[:8]}"
        folder.mkdir(exist_ok=True)
        began, earlier = time.monotonic(), files_read(folder)
        seen = Reads([cache, *keyed], lambda found: write_text(folder / READS, json.dumps(earlier | found, indent=2)))
        for path in read:
            seen(path)
        with watching(seen), naming(folder):
            try:
                if make(folder) is False:
                    return folder
            except SafetensorError as error:  # such as a full disk, for which it names no place
                raise RunError(f"{folder}: {error}") from error
        write_text(folder / READS, json.dumps(found := lasting(files_read(folder)), indent=2))
        if (place := cache / f"{stem}{fingerprint(found)[:8]}") != folder:
            shutil.rmtree(place, ignore_errors=True)  # if there is one, it was made from the same
            folder = folder.rename(place)
        record = {"format_version": FORMAT_VERSION, "key": key, "seconds": round(time.monotonic() - began, 1)}
        write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
        return folder


def files_read(folder: Path) -> dict[str, str | None]:
    return json.loads((folder / READS).read_bytes()) if (folder / READS).exists() else {}


def record(folder: Path) -> dict[str, Any]:
    """The `key` and the `seconds` of a finished stage."""
    return json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}


@contextmanager
def _locked(path: Path, name: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"{name}: waiting for another process that is making it", flush=True)
        held = lock.acquire()
    with held:
        yield


@dataclass
class Cache:
    """A run's keys and stages. A copy by `dataclasses.replace` shares what has been made, as a run's variants do."""

    folder: Path
    config: Config
    code: Callable[[], dict[str, str]]  # hashes of the user's code, by the parameter it goes with, or "" for all
    before_work: Callable[[], None] = lambda: None
    seconds: dict[str, float] = field(default_factory=dict)  # by the folder of each stage that was used
    _made: dict[str, Any] = field(default_factory=dict)
    _read: set[str] = field(default_factory=set)  # the user's files, whose content may now be anywhere in memory
    _code_at_work: dict[str, str] | None = field(default=None, init=False)

    def key(self, parts: Parts) -> dict[str, Any]:
        """The user's code is looked at anew each time, since a cell may have been edited and run."""
        wanted, hashes = names(*parts), self._code_at_work or self._code()
        return {"parameters": self.values(wanted), "code": {n: h for n, h in hashes.items() if n in ("", *wanted)}}

    def values(self, wanted: Collection[str]) -> dict[str, Any]:
        """A parameter that names a file or a folder counts by its content."""
        found = self.config.model_dump(mode="json") | {"sft_seed": sft_seed(self.config)} | named_files(self.config)
        return {name: value for name, value in found.items() if name in wanted}

    def stage(self, name: str, key: dict[str, Any], make: Callable[[Path], object], modules: Iterable[str]) -> Path:
        def work(folder: Path) -> object:
            with unwatched():
                self.before_work()
            with self._working():
                return make(folder)

        read = sorted(self._read)
        return self.used(stage(self.folder, name, key, work, modules=modules, read=read, keyed=self._keyed()))

    def used(self, folder: Path) -> Path:
        self.seconds[folder.name] = record(folder).get("seconds", 0)
        self._read.update(files_read(folder))
        return folder

    def played(
        self, name: str, key: dict[str, Any], play: Callable[[Path], list[Episode]], modules: Iterable[str]
    ) -> list[Episode]:
        """If an environment broke in some of the episodes, the stage stays unfinished, and only this run keeps them."""
        broken = fingerprint([name, key])

        def make(folder: Path) -> bool:
            write_episodes(folder / "episodes.jsonl", found := play(folder))
            if any(episode.success is None for episode in found):
                self._made[broken] = found
            return broken not in self._made

        return self._made.get(broken) or read_episodes(self.stage(name, key, make, modules) / "episodes.jsonl")

    def once(self, what: str, parts: Parts, make: Callable[[], T]) -> T:
        """Kept in memory, for as long as the key and the files that were read for it stay the same."""
        name = fingerprint([what, self.key(parts)])
        if name not in self._made or not unchanged(self._made[name][1]):
            with self._working(), watching(seen := Reads([self.folder, *self._keyed()], self._read.update)):
                self._made[name] = (make(), lasting(seen.found))
        return self._made[name][0]

    def stage_seconds(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for folder, seconds in self.seconds.items():
            name = folder.rpartition("-")[0]
            totals[name] = round(totals.get(name, 0) + seconds, 1)
        return totals

    def _keyed(self) -> list[str]:
        return [getattr(self.config, name) for name in named_files(self.config)]

    def _code(self) -> dict[str, str]:
        return {name: _SAME_CODE.get(now, now) for name, now in self.code().items()}

    @contextmanager
    def _working(self) -> Iterator[None]:
        if self._code_at_work:
            yield
            return
        before = self._code_at_work = self._code()
        try:
            yield
        finally:
            self._code_at_work = None
            for name, after in self._code().items():
                _SAME_CODE.setdefault(after, before.get(name, after))
