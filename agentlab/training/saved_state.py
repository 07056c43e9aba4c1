"""The state of a controller or a curriculum in a checkpoint: one JSON object, with its `format_version`."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from agentlab.errors import InputError, first_problem
from agentlab.files import json_records, write_text

FORMAT_VERSION = 1


class SavedState(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


Kind = TypeVar("Kind", bound=SavedState)


def write_state(path: Path, state: SavedState) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **state.model_dump()}) + "\n")


def read_state(path: Path, kind: type[Kind]) -> Kind:
    records = list(json_records(path))
    if len(records) != 1 or not isinstance(saved := records[0].value, dict):
        raise InputError(f"{path}: {(records and records[0].problem) or 'not one JSON object'}")
    if (version := saved.pop("format_version", None)) != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r:.20}, but this agentlab reads {FORMAT_VERSION}")
    try:
        return kind.model_validate(saved)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
