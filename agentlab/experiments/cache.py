"""The keys of a run's stages, and what it and its variants have made. docs/parameters.md says what is in a key."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agentlab.digest import digest
from agentlab.episode import Episode
from agentlab.experiments import stages
from agentlab.experiments.config import Config, Incidental, Method, Parts, named_files, names
from agentlab.experiments.fingerprint import Reads, fingerprint, lasting, unchanged
from agentlab.experiments.own_code import own_code
from agentlab.inputs import unwatched, watching
from agentlab.storage import read_episodes, write_episodes

if TYPE_CHECKING:
    from agentlab.experiments.run import Run

T = TypeVar("T")

# A user's code may count its own calls. That is no edit, so its hash after a run's work maps to the hash before.
_SAME_CODE: dict[str, str] = {}


@dataclass
class Cache:
    own: dict[str, Any] = field(default_factory=dict)  # a notebook's further parameters, which any code might read
    before_work: Callable[[], None] = lambda: None
    seconds: dict[str, float] = field(default_factory=dict)  # by the folder of each stage that was used
    _made: dict[str, Any] = field(default_factory=dict)
    _read: set[str] = field(default_factory=set)  # the user's files, whose content may now be anywhere in memory
    _hashes: dict[int, dict[str, str]] = field(default_factory=dict)  # of each run's code, while it is at work

    def key(self, run: "Run", parts: Parts) -> dict[str, Any]:
        """The user's code is looked at anew each time, since a cell may have been edited and run."""
        wanted, hashes = names(*parts), self._hashes.get(id(run)) or self._code(run)
        return {"parameters": values(run, wanted), "code": {n: h for n, h in hashes.items() if n in ("", *wanted)}}

    def key_without(self, run: "Run", ignoring: Parts = ()) -> dict[str, Any]:
        return self.key(run, [*Config.model_fields.keys() - {*names(Incidental, *ignoring)}])

    def stage(self, run: "Run", name: str, key: dict[str, Any], make: Callable[[Path], object]) -> Path:
        def work(folder: Path) -> object:
            with unwatched():
                self.before_work()
            with self._working(run):
                return make(folder)

        return self.used(stages.stage(run.cache, name, key, work, read=sorted(self._read), keyed=_keyed(run)))

    def used(self, folder: Path) -> Path:
        self.seconds[folder.name] = stages.record(folder).get("seconds", 0)
        self._read.update(stages.files_read(folder))
        return folder

    def played(
        self, run: "Run", name: str, key: dict[str, Any], play: Callable[[Path], list[Episode]]
    ) -> list[Episode]:
        """If an environment broke in some of the episodes, the stage stays unfinished, and only this run keeps them."""
        broken = fingerprint([name, key])

        def make(folder: Path) -> bool:
            write_episodes(folder / "episodes.jsonl", found := play(folder))
            if any(episode.success is None for episode in found):
                self._made[broken] = found
            return broken not in self._made

        return self._made.get(broken) or read_episodes(self.stage(run, name, key, make) / "episodes.jsonl")

    def once(self, run: "Run", what: str, parts: Parts, make: Callable[[], T]) -> T:
        """Kept in memory, for as long as the key and the files that were read for it stay the same."""
        name = fingerprint([what, self.key(run, parts)])
        if name not in self._made or not unchanged(self._made[name][1]):
            with self._working(run), watching(seen := Reads([run.cache, *_keyed(run)], self._read.update)):
                self._made[name] = (make(), lasting(seen.found))
        return self._made[name][0]

    def stage_seconds(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for folder, seconds in self.seconds.items():
            name = folder.rpartition("-")[0]
            totals[name] = round(totals.get(name, 0) + seconds, 1)
        return totals

    def _code(self, run: "Run") -> dict[str, str]:
        """A hash of what every stage depends on, and one for each parameter that a function of the user's goes with."""
        found = {"": own_code(run.suite, type(run), self.own)}
        found |= {name: digest(value.function) for name, value in run.config if isinstance(value, Method)}
        found |= {f"{stage}_steps": digest(trainer) for stage, trainer in run.trainers.items()}
        return {name: _SAME_CODE.get(now, now) for name, now in found.items()}

    @contextmanager
    def _working(self, run: "Run") -> Iterator[None]:
        if id(run) in self._hashes:
            yield
            return
        before = self._hashes[id(run)] = self._code(run)
        try:
            yield
        finally:
            del self._hashes[id(run)]
            for name, after in self._code(run).items():
                _SAME_CODE.setdefault(after, before.get(name, after))


def values(run: "Run", wanted: Collection[str]) -> dict[str, Any]:
    """A parameter that names a file or a folder counts by its content."""
    found = run.config.model_dump(mode="json") | {"sft_seed": run.sft_seed} | named_files(run.config)
    return {name: value for name, value in found.items() if name in wanted}


def _keyed(run: "Run") -> list[str]:
    return [getattr(run.config, name) for name in named_files(run.config)]
