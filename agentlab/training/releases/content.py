"""What a release holds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.tasks.skills import Skill, Skills
from agentlab.training.guards import check_trainable, checked_weight
from agentlab.training.releases.sealed import Stored, as_json, store_episodes

MAX_INSTRUCTIONS = 2**20  # characters


@dataclass(frozen=True)
class Content:
    instructions: str
    skills: Skills | None = None
    data: Mapping[str, Sequence[Episode]] = field(default_factory=dict, repr=False)  # by group
    tasks: Sequence[dict[str, Any]] = field(default=(), repr=False)  # blueprints, as JSON
    group_weights: Mapping[str, float] = field(default_factory=dict)  # also of groups that are kept elsewhere
    template_weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str) or len(self.instructions) > MAX_INSTRUCTIONS:
            raise InputError(f"instructions must be text of at most {MAX_INSTRUCTIONS:,} characters")
        if not isinstance(self.skills, Skills | None):
            raise InputError(f"skills must be Skills or None, not {self.skills!r:.60}; Skills.read reads a folder")
        if not isinstance(self.tasks, Sequence) or not all(isinstance(task, dict) for task in self.tasks):
            raise InputError("tasks must be a list of JSON objects")
        checked = {
            "data": {name: _trainable(name, group) for name, group in _by_name(self.data, "data").items()},
            "tasks": tuple(as_json(list(self.tasks), "tasks")),
            "group_weights": _weights(self.group_weights, "group"),
            "template_weights": _weights(self.template_weights, "template"),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def _by_name(given: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise InputError(f"{what} must be a mapping whose keys are names")
    return given


def _trainable(name: str, group: Sequence[Episode]) -> Sequence[Episode]:
    if isinstance(group, Stored):  # it was checked on its way in
        return group
    if not isinstance(group, Sequence) or not all(isinstance(episode, Episode) for episode in group):
        raise InputError(f"data group {name!r} must be a list of episodes")
    check_trainable(group, f"data group {name!r}")
    return tuple(group)


def _weights(given: Mapping[str, Any], kind: str) -> dict[str, float]:
    """A template without a weight has 1, so those of templates may all be zero."""
    weights = {name: checked_weight(w, f"{kind} {name!r}") for name, w in _by_name(given, f"{kind}_weights").items()}
    if kind == "group" and weights and not any(weights.values()):
        raise InputError("the group weights are all zero, so nothing could be sampled")
    return weights


def without_groups(content: Content, names: Sequence[str]) -> Content:
    """A group that is kept elsewhere cannot be taken away, so its weight becomes zero."""
    for name in names:
        if name not in (known := {**content.data, **content.group_weights}):
            raise unknown("group", name, known) if known else InputError(f"no group {name!r}: this release has none")
    weights = {
        name: 0.0 if name in names else weight
        for name, weight in content.group_weights.items()
        if name not in names or name not in content.data
    }
    data = {name: group for name, group in content.data.items() if name not in names}
    return replace(content, data=data, group_weights=weights)


def retyped(instructions: str, typed: str) -> str:
    """Instructions as a person left them. An editor's line endings and last newline are no change."""
    before, after = (text.replace("\r\n", "\n").replace("\r", "\n").strip() for text in (instructions, typed))
    return instructions if after == before else after


def store_content(folder: Path, content: Content) -> dict[str, Any]:
    """Write its episodes, and return the JSON that stands for it."""
    if not isinstance(content, Content):
        raise InputError(f"a release holds a Content, not {content!r:.60}")
    content = replace(content)  # checked again, since its mappings could have been changed in place
    return {
        "instructions": content.instructions,
        "skills": None if content.skills is None else [asdict(skill) for skill in content.skills],
        "data": {
            name: store_episodes(folder, group, f"data group {name!r}").reference()
            for name, group in content.data.items()
        },
        "tasks": content.tasks,
        "group_weights": content.group_weights,
        "template_weights": content.template_weights,
    }


def read_content(folder: Path, stored: dict[str, Any]) -> Content:
    skills = None if stored["skills"] is None else Skills(Skill(**skill) for skill in stored["skills"])
    data = {name: Stored(folder, **reference) for name, reference in stored["data"].items()}
    return Content(
        stored["instructions"], skills, data, stored["tasks"], stored["group_weights"], stored["template_weights"]
    )
