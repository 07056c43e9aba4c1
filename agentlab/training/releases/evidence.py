"""A release's evidence in sections, for the command line and the widget. Unknown keys are shown as JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.training.deciding import tally
from agentlab.training.releases.changes import visible
from agentlab.training.releases.release import Release
from agentlab.training.releases.rules import dev_rates

MAX_SHOWN = 20_000  # characters in a section


@dataclass(frozen=True)
class Section:
    title: str
    body: str | pd.DataFrame  # every cell is text
    aside: bool = False  # long, and not needed at first sight


def sections(release: Release) -> list[Section]:
    found = []
    if release.edited_from:
        found.append(Section("Edited", f"This evidence is for the proposal {release.edited_from}, before the edit."))
    for key, value in release.evidence.items():
        found += _sections(key, value) if value not in (None, "", [], {}) else ()
    if reasons := Counter(release.quarantine_reasons).most_common():
        found.append(Section("Quarantine", _cells(pd.DataFrame(reasons, columns=["reason", "episodes"]))))
    return found


def _sections(key: str, value: Any) -> Iterator[Section]:
    if key == "summary" and _list_of(value, str):
        yield Section("Summary", _text("\n".join(value)))
    elif rates := dev_rates({key: value}):
        rest = "".join(
            f"\n{name}: {json.dumps(each)}" for name, each in value.items() if name not in ("before", "after")
        )
        yield Section("Dev success", _text(f"{_percent(rates[0])} before, {_percent(rates[1])} after{rest}"))
    elif key == "decisions" and _records(value, "role", "by", "refused"):
        yield Section("Who decided", _cells(tally(value).reset_index().rename(columns=lambda c: c.replace("_", " "))))
    elif key == "examples" and _records(value, "title", "text"):
        yield from (Section(_text(f"Example: {each['title']}"), _text(each["text"]), aside=True) for each in value)
    else:
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        yield Section(_text(key[:1].upper() + key[1:]), _text(text), aside=text.count("\n") > 12)


def _percent(rate: float) -> str:
    return f"{rate:.1%}" if 0 <= rate <= 1 else str(rate)


def _list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _records(value: Any, *names: str) -> bool:
    return _list_of(value, dict) and all(isinstance(each.get(name), str) for each in value for name in names)


def _text(text: str) -> str:
    more = f"\n... and {len(text) - MAX_SHOWN:,} more characters, which --json gives" * (len(text) > MAX_SHOWN)
    return visible(text[:MAX_SHOWN]) + more


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(lambda cell: _text(str(cell)))
