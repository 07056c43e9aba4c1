"""One release, read from its store as far as it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.training.releases.content import Content, read_content
from agentlab.training.releases.sealed import RECORDS, Stored, read_sealed, store_episodes


@dataclass(frozen=True)
class Release:
    id: str
    parent: str | None  # its id
    round: int
    edited_from: str | None  # the id of the proposal that a person changed into this one
    folder: Path = field(repr=False, compare=False)
    seal: str = field(repr=False, compare=False)  # the hash of its record

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_sealed(record_path(self.folder, self.id), self.seal)

    @cached_property
    def content(self) -> Content:
        return read_content(self.folder, self.record["content"])

    @property
    def evidence(self) -> dict[str, Any]:
        return self.record["evidence"]

    @cached_property
    def quarantine(self) -> tuple[tuple[Episode, str], ...]:
        """Episodes that were kept out of the data, each with the reason."""
        held = self.record["quarantine"]
        return tuple(zip(Stored(self.folder, **held["file"]), held["reasons"], strict=True)) if held else ()

    @property
    def quarantine_reasons(self) -> list[str]:
        """Without reading the episodes."""
        return held["reasons"] if (held := self.record["quarantine"]) else []

    def verify(self) -> None:
        """Raise InputError if any of its files has been changed or removed."""
        record = read_sealed(record_path(self.folder, self.id), self.seal)
        held = [record["quarantine"]["file"]] if record["quarantine"] else []
        for reference in (*record["content"]["data"].values(), *held):
            Stored(self.folder, **reference).verify()


def record_path(folder: Path, id: str) -> Path:
    return folder / RECORDS / f"{id}.json"


def store_quarantine(folder: Path, quarantine: Sequence[tuple[Episode, str]]) -> dict[str, Any] | None:
    for number, pair in enumerate(pairs := list(quarantine), start=1):
        match pair:
            case (Episode(), str()):
                continue
        raise InputError(f"quarantine, item {number}: must be an episode and the reason, as text")
    if not pairs:
        return None
    stored = store_episodes(folder, [episode for episode, _ in pairs], "quarantine")
    return {"file": stored.reference(), "reasons": [reason for _, reason in pairs]}
