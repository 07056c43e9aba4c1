"""A store's log, which only grows, and the status that it gives each release.

A release exists from the moment that the log names it, and the log is written last. So a writer that is killed leaves
at most files that nothing refers to.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import InputError
from agentlab.training.releases.release import Release
from agentlab.training.releases.sealed import LOG, read_sealed, write_sealed

PENDING, APPROVED, EDITED, REJECTED, ROLLED_BACK = "pending", "approved", "edited", "rejected", "rolled back"
PROPOSED, RESTORED = "proposed", "restored"  # the events that are no status; a rollback restores its target
MAX_NOTE = 10_000


class Standing(NamedTuple):
    status: str
    by: str = ""
    note: str = ""


class Log:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[dict[str, Any]] = []
        self.releases: dict[str, Release] = {}
        self.edits: dict[str, str] = {}  # from a proposal to its edited version
        self.current: str | None = None
        self._decided: dict[str, Standing] = {}
        self._undone: dict[str, Standing] = {}
        for entry in read_sealed(folder / LOG)["log"] if (folder / LOG).exists() else ():
            self._apply(entry)

    def add(self, event: str, id: str, by: str = "", note: str = "", **details: Any) -> None:
        if not isinstance(note, str) or len(note) > MAX_NOTE:
            raise InputError(f"a note must be text of at most {MAX_NOTE:,} characters")
        time = datetime.now(UTC).isoformat(timespec="seconds")
        self._apply({"event": event, "id": id, "by": by, "note": note, "time": time, **details})

    def save(self) -> None:
        write_sealed(self.folder / LOG, {"log": self.entries})

    def _apply(self, entry: dict[str, Any]) -> None:
        self.entries.append(entry)
        event, id = entry["event"], entry["id"]
        if event == PROPOSED:
            source = entry["edited_from"]
            self.releases[id] = Release(id, entry["parent"], entry["round"], source, self.folder, entry["record"])
            self.edits |= {source: id} if source else {}
        elif event == RESTORED:
            kept = self.lineage(id)
            for other, decided in self._decided.items():
                if other in kept:
                    self._undone.pop(other, None)
                elif decided.status == APPROVED and self.lineage(other)[0] == kept[0]:
                    self._undone.setdefault(other, Standing(ROLLED_BACK, entry["by"], entry["note"]))
        else:
            self._decided[id] = Standing(event, entry["by"], entry["note"])
        if event in (APPROVED, RESTORED):
            self.current = id

    def standing(self, id: str) -> Standing:
        """A proposal that nobody has decided falls with its parent."""
        if id in self._decided:
            return self._undone.get(id, self._decided[id])
        return self._undone.get(self.releases[id].parent or "", Standing(PENDING))

    def was_approved(self, id: str) -> bool:
        return id in self._decided and self._decided[id].status == APPROVED

    def lineage(self, id: str) -> list[str]:
        line = [id]
        while parent := self.releases[line[-1]].parent:
            line.append(parent)
        return line[::-1]

    def latest(self, id: str) -> str:
        """A proposal, or the version that its edits have led to."""
        while id in self.edits:
            id = self.edits[id]
        return id

    def outcome(self, id: str) -> Release:
        """What a loop goes on with after a decided release: it, its edited version, or the nearest that stands."""
        line = self.lineage(self.latest(id))
        return next(self.releases[each] for each in reversed(line) if self.standing(each).status == APPROVED)

    def find(self, wanted: "str | Release") -> Release:
        prefix = wanted.id if isinstance(wanted, Release) else str(wanted).strip().lower()
        found = [id for id in self.releases if prefix and id.startswith(prefix)]
        if len(found) > 1:
            raise InputError(f"{self.folder}: {prefix!r} starts several releases: {', '.join(found)}")
        if not found:
            latest = f"the latest are {', '.join([*self.releases][-5:])}" if self.releases else "it has none yet"
            raise InputError(f"{self.folder}: no release {prefix!r:.60}; {latest}")
        return self.releases[found[0]]
