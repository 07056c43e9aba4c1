"""The difference between two releases, as text for a person."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agentlab.episode import Episode
from agentlab.training.releases.content import Content
from agentlab.training.releases.release import Release


def visible(text: str) -> str:
    """With control and invisible characters spelled out: they could drive a terminal, or hide words from a review."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def changes(base: Release | None, release: Release) -> str:
    old, new = base.content if base else Content(""), release.content
    before, after = _texts(old), _texts(new)
    lines: list[str] = []
    for name in before | after:
        labels = f"{base.id if base else 'nothing'}/{name}", f"{release.id}/{name}"
        lines += difflib.unified_diff(before.get(name, []), after.get(name, []), *labels, lineterm="")
    lines += _weights("group", old.group_weights, new.group_weights)
    lines += _weights("template", old.template_weights, new.template_weights)
    lines += _data(old.data, new.data)
    lines += _tasks(old.tasks, new.tasks)
    return "\n".join(visible(line.replace("\n", "\\n")) for line in lines) or "no changes"


def _texts(content: Content) -> dict[str, list[str]]:
    skills = {f"skills/{skill.name}/SKILL.md": str(skill).split("\n")[:-1] for skill in content.skills or ()}
    return {"instructions": content.instructions.split("\n") if content.instructions else [], **skills}


def _weights(kind: str, old: Mapping[str, float], new: Mapping[str, float]) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if (pair := (old.get(name), new.get(name)))[0] != pair[1]:
            short = ["none" if weight is None else f"{weight:.4g}" for weight in pair]
            before, after = pair if short[0] == short[1] else short
            yield f"{kind} weight {name}: {before} -> {after}"


def _data(old: Mapping[str, Sequence[Episode]], new: Mapping[str, Sequence[Episode]]) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name):
            before, after = (f"{len(data[name]):,}" if name in data else "none" for data in (old, new))
            yield f"episodes in {name}: {before} -> {after}{' (not the same ones)' * (before == after)}"


def _tasks(old: Sequence[dict[str, Any]], new: Sequence[dict[str, Any]]) -> Iterator[str]:
    if old != new:
        before, after = (Counter(json.dumps(task, sort_keys=True) for task in tasks) for tasks in (old, new))
        added, removed = (after - before).total(), (before - after).total()
        how = f"{added:,} added, {removed:,} removed" if added or removed else "in another order"
        yield f"tasks: {len(old):,} -> {len(new):,} ({how})"
