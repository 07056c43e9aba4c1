"""An arm's replies, appended as they come, so that an interrupted run asks nothing twice."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agentlab.episode import Reply
from agentlab.errors import InputError
from agentlab.files import json_records, naming, write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    id: str
    key: int
    seconds: float  # since the entry before
    reply: Reply


class Journal:
    """Its first line holds the settings. Without a path it is kept in memory only."""

    def __init__(self, path: Path | None, settings: dict[str, Any]) -> None:
        self.path, self._header = path, {"format_version": FORMAT_VERSION, **settings}
        self.entries: dict[int, Entry] = {}
        if path is None or not path.exists():
            return
        records = list(json_records(path))
        if records:
            _check(path, records[0].value, settings)
        adapter = TypeAdapter(Entry)
        for line, value, problem in records[1:]:
            if problem:
                continue  # cut short by a crash, so its question is asked again
            try:
                entry = adapter.validate_python(value)
            except ValidationError:
                raise InputError(f"{path}, line {line}: not a reply; delete the line to ask again") from None
            self.entries[entry.key] = entry
        self._write(path)

    def add(self, entry: Entry) -> None:
        """The file appears with its first reply, so a run that got none leaves the arm's name free."""
        self.entries[entry.key] = entry
        if self.path and len(self.entries) == 1:
            self._write(self.path)
        elif self.path:
            with naming(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(entry)) + "\n")

    def _write(self, path: Path) -> None:
        lines = [self._header, *map(asdict, self.entries.values())]
        write_text(path, "".join(json.dumps(line) + "\n" for line in lines))


def _check(path: Path, header: Any, settings: dict[str, Any]) -> None:
    if (version := header.get("format_version") if isinstance(header, dict) else None) != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")
    for name, value in settings.items():
        if header.get(name) != value:
            raise InputError(
                f"{path}: these replies were made with {name} {header.get(name)!r}, not {value!r}; "
                "choose another folder or another name for the arm"
            )
