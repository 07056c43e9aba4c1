"""A new task as data. A blueprint names parts from closed lists, and holds nothing that is run."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator, model_validator

from agentlab.errors import InputError, first_problem, unknown
from agentlab.files import json_records, replacing
from agentlab.tasks import Suite, Task
from agentlab.tasks.suite import ATTEMPTS, SPLIT_SIZE, owner
from agentlab.training.flywheel.compositions import composed
from agentlab.training.flywheel.obstacles import FurtherCheck, Obstacle, obstructed
from agentlab.training.flywheel.paths import path_task

FORMAT_VERSION = 1
MAX_BLUEPRINTS = 1_000_000  # in a file, or from one construction

Kind = Literal["instance", "composition", "obstacle", "path"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\p{C}]{1,100}$")]

# For each kind: how many templates it takes, and which other fields.
_SHAPES: dict[Kind, tuple[tuple[int, ...], tuple[str, ...]]] = {
    "instance": ((1,), ()),
    "composition": ((2, 3), ()),
    "obstacle": ((1,), ("obstacles", "checks", "tool")),
    "path": ((0,), ("path", "slots", "row")),
}


class Blueprint(BaseModel):
    """It has no field for a split, and its index cannot leave the train split."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind = "instance"
    templates: tuple[Name, ...] = Field(default=(), max_length=3)
    index: int = Field(default=0, ge=0, lt=SPLIT_SIZE, strict=True)
    obstacles: tuple[Obstacle, ...] = Field(default=(), max_length=3)
    checks: tuple[FurtherCheck, ...] = Field(default=(), max_length=2)
    tool: Name | None = None  # that the obstacles meet; by default the first that each fits
    path: tuple[Name, ...] = Field(default=(), max_length=12)
    slots: tuple[tuple[Name, Name], ...] = Field(default=(), max_length=8)  # pairs, so that a blueprint can be hashed
    row: int = Field(default=0, ge=0, lt=1000, strict=True)

    @field_validator("kind", "obstacles", "checks", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [item.strip().lower() if isinstance(item, str) else item for item in value]
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("slots", mode="before")
    @classmethod
    def _as_pairs(cls, value: Any) -> Any:
        return list(value.items()) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        counts, own = _SHAPES[self.kind]
        if len(self.templates) not in counts:
            raise ValueError(f"the kind {self.kind} takes {' or '.join(map(str, counts))} templates")
        for name in (name for _, names in _SHAPES.values() for name in names if name not in own):
            if getattr(self, name):
                raise ValueError(f"the kind {self.kind} takes no {name}")
        if self.kind == "obstacle" and not (self.obstacles or self.checks):
            raise ValueError("the kind obstacle needs obstacles or checks")
        if self.kind == "path" and not self.path:
            raise ValueError("the kind path needs a path")
        for items in (self.templates, self.obstacles, self.checks, [name for name, _ in self.slots]):
            if len(set(items)) < len(items):
                raise ValueError(f"{max(items, key=items.count)} is named twice")
        return self

    @property
    def name(self) -> str:
        """Its task's `template`. With the index it tells blueprints apart, and its colon is in no function's name."""
        if self.kind == "instance":
            return self.templates[0]
        if self.kind == "path":
            digest = hashlib.blake2b(repr((self.path, self.slots, self.row)).encode(), digest_size=4).hexdigest()
            return f"path:{self.path[-1]}+{digest}"
        named = (*self.templates, *self.obstacles, *self.checks, *filter(None, [self.tool]))
        return f"{self.kind}:{'+'.join(named)}"

    def build(self, suite: Suite) -> Task:
        """Raises `InputError` where the suite lacks a part, or the parts do not fit together."""
        for name in self.templates:
            check_trained(suite, name)
        if self.kind == "instance":
            return suite.task(self.name, self.index, "train")
        if self.name in suite.templates:
            raise InputError(f"suite {suite.name} has a template named {self.name!r}")
        for attempt in range(ATTEMPTS):
            task = self._derive(suite, (self.index + attempt) % SPLIT_SIZE)
            # With another goal or state it is another instance, which a template might give to another split.
            if owner(task.goal, task.state) == "train":
                return replace(task, template=self.name, seed=self.index, split="train")
        raise InputError(f"{self.name} has no instance for the train split")

    def _derive(self, suite: Suite, index: int) -> Task:
        if self.kind == "composition":
            return composed(suite, self.templates, index)
        if self.kind == "path":
            return path_task(suite, self.path, dict(self.slots), self.row, index)
        task = replace(suite.task(self.templates[0], index, "train"), seed=self.index)
        return obstructed(task, suite, self.obstacles, self.checks, self.tool or "")


def family(template: str) -> str:
    """What a task is weighted as: a varied one as its first template, and all screen paths as `path`."""
    kind, _, parts = template.partition(":")
    return parts.partition("+")[0] if kind in ("composition", "obstacle") else "path" if kind == "path" else template


def check_trained(suite: Suite, template: str) -> None:
    if template not in suite.templates:
        raise unknown("template", template, suite.templates)
    if suite.templates[template].held_out:
        raise InputError(f"template {template!r} is held out, so no task is made from it")


def write_blueprints(path: str | Path, blueprints: Iterable[Blueprint]) -> None:
    with replacing(Path(path)) as file:
        for blueprint in blueprints:
            record = {"format_version": FORMAT_VERSION, "kind": blueprint.kind}
            file.write(json.dumps(record | blueprint.model_dump(mode="json", exclude_defaults=True)) + "\n")


def read_blueprints(path: str | Path) -> list[Blueprint]:
    found: list[Blueprint] = []
    for line, record, problem in json_records(Path(path)):
        place = f"{path}, line {line}"
        if problem:
            raise InputError(f"{place}: {problem}")
        if not isinstance(record, dict) or "format_version" not in record:
            raise InputError(f"{place}: not a blueprint (no format_version)")
        if (version := record.pop("format_version")) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
            raise InputError(f"{place}: format version {version!r:.20}, but this agentlab reads {FORMAT_VERSION}")
        if len(found) == MAX_BLUEPRINTS:
            raise InputError(f"{place}: a file may hold {MAX_BLUEPRINTS:,} blueprints")
        try:
            found.append(Blueprint.model_validate(record))
        except ValidationError as error:
            raise InputError(f"{place}: {first_problem(error)}") from None
    return found
