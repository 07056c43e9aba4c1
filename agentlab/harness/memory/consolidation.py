"""Which episodic records become long-term ones."""

from collections import defaultdict
from collections.abc import Sequence

from agentlab.harness.memory.index import PAUSE
from agentlab.harness.memory.records import Record, draft
from agentlab.harness.memory.words import units

MIN_REPEATS = 3
MIN_WORDS = 4  # "Ana: yes, thanks" means something else each time
MAX_SITTING = 50  # records in one summary
REINFORCEMENT = 0.2  # added to the importance
SOURCE = "consolidation"


def repeats(current: Sequence[Record]) -> list[Record]:
    """A long-term draft for each text that keeps coming up, with those records as its evidence.

    Texts must be the same but for case and spacing, since two that are nearly the same may differ in the one digit that
    matters. So must their trust, or an untrusted copy could pull a user's record down with it.
    """
    groups: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in current:
        if record.kind in ("episodic", "long_term"):
            groups[" ".join(record.text.casefold().split()), record.trust].append(record)
    drafts = []
    for group in groups.values():
        needed = 2 if any(record.kind == "long_term" for record in group) else MIN_REPEATS
        if len(group) >= needed and len(units(group[0].text)) >= MIN_WORDS:
            drafts.append(derived(group[-1].text, group, group[0].trust))
    return drafts


def sittings(records: Sequence[Record]) -> list[list[Record]]:
    runs: list[list[Record]] = []
    for record in sorted(records, key=_seconds):
        if not runs or len(runs[-1]) == MAX_SITTING or _seconds(record) - _seconds(runs[-1][-1]) > PAUSE:
            runs.append([])
        runs[-1].append(record)
    return runs


def derived(text: str, group: Sequence[Record], trust: str) -> Record:
    importance = min(1.0, max(record.importance for record in group) + REINFORCEMENT)
    return draft(text, SOURCE, max(group, key=_seconds).time, "long_term", trust, importance, group)


def _seconds(record: Record) -> float:
    return record.time.timestamp()
