"""The files of a store of releases, in version 1 of its format.

    releases.json          the log of proposals and decisions, with UTC times; entries are only added
    records/ID.json        a release's parent, round, content, evidence and reasons for quarantine
    episodes/HASH.jsonl    a group of episodes, stored once however many releases hold it
    episodes/images/       their images, if they have any, which are checked only when the episodes are read

Each JSON file holds its `format_version` and the SHA-256 `hash` of its other values, and the log holds that of each
record. Every file is checked when it is read, so a change by hand is an `InputError`, though other line endings are
no change. The hashes catch accidents: they are not signatures.

Files are written whole and the log last, so a killed writer leaves at most files that nothing refers to. Writers take
a file lock, so processes can share a store. That is tested on a local Linux disk only.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.files import MAX_DEPTH, MAX_DOCUMENT, too_deep, write_text
from agentlab.storage import read_episodes, write_episodes

FORMAT_VERSION = 1
LOG, RECORDS, EPISODES = "releases.json", "records", "episodes"
_DRAFT = re.compile(rf"\.+({LOG}|[0-9a-f]+\.json|draft\.?[0-9a-f]*)\.[0-9a-f]{{32}}")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """For a writer, who first clears the drafts that a killed one left. Readers need no lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".releases.lock"):
        for place in (folder, folder / RECORDS, folder / EPISODES):
            for path in place.glob(".*"):
                if _DRAFT.fullmatch(path.name):
                    path.unlink(missing_ok=True)
        yield


def as_json(value: Any, what: str) -> Any:
    """A copy of `value` as it will read back."""
    try:
        copy = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be JSON: {error}") from None
    if too_deep(copy):
        raise InputError(f"{what} must be nested less than {MAX_DEPTH} levels deep")
    return copy


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_sealed(path: Path, body: dict[str, Any]) -> str:
    """Returns the hash, which is of the values, so that other line endings or indents are no change."""
    seal = digest(body)
    text = json.dumps({"format_version": FORMAT_VERSION, "hash": seal, **body}, indent=1) + "\n"
    if len(text) > MAX_DOCUMENT:
        raise InputError(f"{path}: would be larger than the limit of {MAX_DOCUMENT // 2**20} MiB")
    write_text(path, text)
    return seal


def read_sealed(path: Path, expected: str | None = None) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_DOCUMENT:
            raise _changed(path)
        body = json.loads(path.read_bytes())
        version, seal = body.pop("format_version"), body.pop("hash")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        raise _changed(path) from None
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads {FORMAT_VERSION}")
    if seal != digest(body) or expected not in (None, seal):
        raise _changed(path)
    return body


class Stored(Sequence[Episode]):
    """Episodes in a store, read when one is first asked for. `reference` is what a record holds in their place."""

    def __init__(self, folder: Path, reference: dict[str, Any]) -> None:
        self.reference, self.path = reference, folder / EPISODES / f"{reference['hash']}.jsonl"

    def verify(self) -> None:
        if _file_hash(self.path) != self.reference["hash"]:
            raise _changed(self.path)

    @cached_property
    def _episodes(self) -> tuple[Episode, ...]:
        self.verify()
        return tuple(read_episodes(self.path))

    def __len__(self) -> int:
        return self.reference["episodes"]

    def __getitem__(self, index: Any) -> Any:
        return self._episodes[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Stored):
            return self.reference == other.reference
        return isinstance(other, Sequence) and len(other) == len(self) and self._episodes == tuple(other)

    def __repr__(self) -> str:
        return f"<{len(self)} stored episodes>"


def store_episodes(folder: Path, episodes: Sequence[Episode], what: str) -> dict[str, Any]:
    """Returns their reference. Episodes that the store already has are not written again."""
    draft = folder / EPISODES / f".draft.{uuid.uuid4().hex}"

    def drafted(episodes: Sequence[Episode]) -> Stored:
        write_episodes(draft, episodes)
        return Stored(folder, {"hash": _file_hash(draft), "episodes": len(episodes)})

    try:
        if not (isinstance(episodes, Stored) and (kept := Stored(folder, episodes.reference)).path.exists()):
            kept = drafted(episodes)
        if not kept.path.exists():
            kept = drafted(read_episodes(draft))  # reading settles types, such as a progress of 1 into 1.0
        if not kept.path.exists():
            draft.replace(kept.path)
        kept.verify()
        return kept.reference
    except InputError as error:
        raise InputError(str(error).replace(str(draft), what)) from None
    finally:
        draft.unlink(missing_ok=True)


def _file_hash(path: Path) -> str:
    found = hashlib.sha256()
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:  # as text, since git may change line endings
            while chunk := file.read(2**20):
                found.update(chunk.encode())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return found.hexdigest()


def _changed(path: Path) -> InputError:
    return InputError(
        f"{path}: changed since it was written (it does not match its hash); put the original back, "
        "and make changes with `agentlab releases DIR edit`"
    )
