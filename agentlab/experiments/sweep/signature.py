"""What a notebook accepts, read from its parameters cell without running it."""

import ast
import json
import math
import re
import typing
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config
from agentlab.experiments.sweep.document import Entry
from agentlab.experiments.tables import read_text
from agentlab.planner.endpoint.naming import refuse_secrets

COMPUTED = object()  # a default that is no literal
ANNOTATION_NAMES = {
    **{kind.__name__: kind for kind in (bool, int, float, str, list, tuple, dict, Path, Field)},
    **{name: getattr(typing, name) for name in typing.__all__},
    "typing": typing,
    "__builtins__": {},
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Any
    default: Any
    advice: str = ""

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.kind)

    @cached_property
    def typed_default(self) -> Any:
        """The default as `read` would give it, so that writing a default out does not change a run's key."""
        try:
            return self._convert(self.default, strict=True)
        except ValueError:
            return self.default

    def _convert(self, value: Any, strict: bool) -> Any:
        try:
            typed = self.adapter.validate_python(value, strict=True)
        except ValidationError:  # JSON's rules also take a list for a tuple, and text for a path
            typed = self.adapter.validate_json(json.dumps(value), strict=strict)
        return _plain(self.adapter.dump_python(typed))

    def read(self, entry: Entry) -> Any:
        """The entry as this parameter's type: `no` and `1.10` stay as written where text is wanted."""
        value = entry.value()
        try:
            written = json.dumps(value, allow_nan=False)
        except ValueError:
            raise entry.error(f"parameter {self.name} must be finite") from None
        refuse_secrets({self.name: value}, f"{entry.place}: parameter {self.name}")
        readings = [(value, True), (json.loads(written), True), (entry.value(as_text=True), False)]
        if not re.search(r"\b(true|false)\b", written):
            readings.append((value, False))  # 1e3 for a whole number
        for reading, strict in readings:
            try:
                return self._convert(reading, strict)
            except ValidationError as error:
                cause = error.errors()[0]["msg"].split(", unable to")[0]
            except ValueError:
                cause = "Input should be finite"
        advice = "; to vary it, put the list under 'grid'" if isinstance(value, list) else self.advice
        raise entry.error(f"parameter {self.name} = {repr(value)[:80]}: {cause}{advice}")


def _plain(value: object) -> Any:
    """As papermill can pass it on."""
    if isinstance(value, dict):
        return {key if isinstance(key, int | float) else str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in (sorted(value, key=str) if isinstance(value, set | frozenset) else value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("not finite")
    return value if isinstance(value, int | float | None) else str(value)


@dataclass(frozen=True)
class Notebook:
    path: Path
    text: str
    code: list[str]
    parameters: dict[str, Parameter]
    reads_every_parameter: bool  # of `Config`, also those that its cell does not list

    def read(self, name: str, entry: Entry) -> Any:
        if name not in self.parameters:
            cause = unknown("parameter", name, self.parameters) if self.parameters else f"unknown parameter {name!r}"
            raise entry.error(f"{cause} (see the cell tagged 'parameters' in {self.path})")
        return self.parameters[name].read(entry)

    def takes_text(self, name: str) -> bool:
        """Whether the sweep may fill in `name`: a notebook's own `cache = True` is not asking for a folder."""
        default = self.parameters[name].default if name in self.parameters else False
        return default is None or default is COMPUTED or isinstance(default, str)


def read_notebook(path: Path) -> Notebook:
    text = read_text(path)
    try:
        book = json.loads(text)
        cells = [cell for cell in book["cells"] if cell["cell_type"] == "code"]
        code = ["".join(cell["source"]) for cell in cells]
        tagged = [index for index, cell in enumerate(cells) if "parameters" in cell["metadata"].get("tags", ())]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not a notebook: {error.msg}") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path}: not a notebook in format 4") from None
    cell = re.sub(r"(?m)^[%!].*", "", code[tagged[0]]) if tagged else ""
    try:
        statements = ast.parse(cell).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}, parameters cell: {error}") from None
    found = {name: (annotation, value) for each in statements for name, annotation, value in _assignments(each)}
    if reads_all := "profile" in found and any("Run.from_notebook(" in source for source in code):
        found = dict.fromkeys(Config.model_fields, (None, ast.Constant(None))) | found
    parameters = {name: _parameter(name, *found[name], configured="profile" in found) for name in found}
    return Notebook(path, text, code, parameters, reads_all)


def _assignments(statement: ast.stmt) -> list[tuple[str, ast.expr | None, ast.expr | None]]:
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [(statement.target.id, statement.annotation, statement.value)]
    if not isinstance(statement, ast.Assign):
        return []
    pairs = [(target, statement.value) for target in statement.targets]
    if isinstance(statement.targets[0], ast.Tuple) and isinstance(statement.value, ast.Tuple):
        pairs = list(zip(statement.targets[0].elts, statement.value.elts, strict=False))
    return [(target.id, None, value) for target, value in pairs if isinstance(target, ast.Name)]


def _parameter(name: str, annotation: ast.expr | None, value: ast.expr | None, *, configured: bool) -> Parameter:
    try:
        default = _plain(ast.literal_eval(value)) if value else COMPUTED
    except (ValueError, TypeError):
        default = COMPUTED
    if configured and name in Config.model_fields:
        field: Any = Config.model_fields[name].annotation
        field = field | str if typing.get_origin(field) is tuple else field  # `resolve` takes one name for a list
        return Parameter(name, field if name in ("profile", "seed") else field | None, default)
    if annotation:
        with suppress(Exception):  # a type of the notebook's own, which only its kernel knows
            source = annotation.value if isinstance(annotation, ast.Constant) else ast.unparse(annotation)
            kind = eval(str(source), dict(ANNOTATION_NAMES))
            TypeAdapter(kind).json_schema()
            return Parameter(name, kind | None if default is None else kind, default)
    return Parameter(name, _kind_of(default), default, f" (like its default, {default!r}; annotate it to allow more)")


def _kind_of(default: Any) -> Any:
    if isinstance(default, list):
        kinds = {_kind_of(item) for item in default}
        return list[kinds.pop()] if len(kinds) == 1 else list  # type: ignore[misc]
    if isinstance(default, dict) and len(kinds := set(map(type, default))) == 1:
        return dict[kinds.pop(), Any]  # type: ignore[misc]
    return Any if default is None or default is COMPUTED else type(default)
