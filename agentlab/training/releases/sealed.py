"""The files of a store. Each is written whole or not at all, and is checked against a hash when it is read."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.files import MAX_DEPTH, MAX_DOCUMENT, too_deep, write_text
from agentlab.storage import read_episodes, write_episodes

FORMAT_VERSION = 1
LOG, RECORDS, EPISODES = "releases.json", "records", "episodes"
_DRAFT = re.compile(rf"\.+({LOG}|[0-9a-f]+\.json|draft\.?[0-9a-f]*)\.[0-9a-f]{{32}}")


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
    """Episodes in a store, read when one is first asked for."""

    def __init__(self, folder: Path, hash: str, episodes: int) -> None:
        self.path, self.hash, self._length = folder / EPISODES / f"{hash}.jsonl", hash, episodes

    def reference(self) -> dict[str, Any]:
        return {"hash": self.hash, "episodes": self._length}

    def verify(self) -> None:
        if _file_hash(self.path) != self.hash:
            raise _changed(self.path)

    @cached_property
    def _episodes(self) -> tuple[Episode, ...]:
        self.verify()
        return tuple(read_episodes(self.path))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._episodes[index]

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Stored):
            return self.hash == other.hash
        return isinstance(other, Sequence) and self._episodes == tuple(other)

    def __repr__(self) -> str:
        return f"<{self._length} stored episodes>"


def store_episodes(folder: Path, episodes: Sequence[Episode], what: str) -> Stored:
    """Episodes that the store already has are not written again."""
    if isinstance(episodes, Stored) and (kept := Stored(folder, **episodes.reference())).path.exists():
        kept.verify()
        return kept
    draft = folder / EPISODES / f".draft.{uuid.uuid4().hex}"
    try:
        write_episodes(draft, episodes)
        if not Stored(folder, written := _file_hash(draft), len(episodes)).path.exists():
            write_episodes(draft, read_episodes(draft))  # reading settles types, such as a progress of 1 into 1.0
            written = _file_hash(draft)
        kept = Stored(folder, written, len(episodes))
        if kept.path.exists():
            kept.verify()
        else:
            draft.replace(kept.path)
        return kept
    except InputError as error:
        raise InputError(str(error).replace(str(draft), what)) from None
    finally:
        draft.unlink(missing_ok=True)


def clear_drafts(folder: Path) -> None:
    """What a killed writer left. Only the holder of the store's lock may call this."""
    for place in (folder, folder / RECORDS, folder / EPISODES):
        for path in place.glob(".*"):
            if _DRAFT.fullmatch(path.name):
                path.unlink(missing_ok=True)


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
