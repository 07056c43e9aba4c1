"""The sweep file, checked against the parameters cell of its notebook before any kernel starts.

A parameter's type decides how its value is read: `1e-4` is a number and `off` is false, but for a text parameter `no`
and `1.10` stay as written. So the YAML is only composed into nodes, which also know their lines, and pydantic converts
each value. The cell is read with `ast`, since papermill's own reader loses unions, `a, b = 1, 2` and text with a `#`.
"""

import ast
import json
import math
import re
import typing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from agentlab.credentials import refuse_secrets
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import Config
from agentlab.experiments.sweep.design import Design, cause_of
from agentlab.files import read_text

KEYS = (
    *("notebook", "parameters", "grid", "arms", "first_seed", "outputs", "timeout", "cpus", "gpus", "format_version"),
    *Design.model_fields,
)
FORMAT_VERSION = 1
UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
MAX_RUNS = 10_000
MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
NULLS = ("", "~", "null", "Null", "NULL", "None")
SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
DIGITS = r"[0-9]+(?:_[0-9]+)*"
COMPUTED = object()  # a default that is no literal
ANNOTATION_NAMES = {
    **{kind.__name__: kind for kind in (bool, int, float, str, list, tuple, dict, Path, Field)},
    **{name: getattr(typing, name) for name in typing.__all__},
    "typing": typing,
    "__builtins__": {},
}


@dataclass(frozen=True)
class Entry:
    """A YAML value with its place. A scalar is left as written until its type is known."""

    content: "str | list[Entry] | dict[str, Entry] | None"
    place: str
    quoted: bool = False
    quoted_key: bool = False

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def value(self, *, as_text: bool = False) -> Any:
        """Plain data. Unlike in YAML 1.1, `1e-4` is a number, `010` is ten, and `1:30` and dates are text."""
        if isinstance(self.content, list):
            return [entry.value(as_text=as_text) for entry in self.content]
        if isinstance(self.content, dict):
            return {
                name if as_text else each.key(name): each.value(as_text=as_text) for name, each in self.content.items()
            }
        if self.content is None or self.quoted or as_text or len(self.content) > 100:
            return self.content
        if re.fullmatch(f"[+-]?{DIGITS}", self.content):
            return int(self.content)
        if re.fullmatch(rf"[+-]?({DIGITS}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", self.content):
            return float(self.content)
        return SWITCHES.get(self.content.lower(), self.content)

    def key(self, name: str) -> Any:
        """The name that this entry stands under, as a number if it is written as one."""
        number = Entry(name, self.place, self.quoted_key).value()
        return number if type(number) in (int, float) else name

    def mapping(self, what: str) -> "dict[str, Entry]":
        if not isinstance(self.content, dict | None):
            raise self.error(f"{what} must hold entries of the form 'name: value'")
        return self.content or {}


def _read_yaml(path: Path) -> Entry:
    text = read_text(path, MAX_BYTES)
    try:
        depth = 0
        for number, event in enumerate(yaml.parse(text, yaml.SafeLoader)):  # as a stream, since composing recurses
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            _check_limits(_place(path, event.start_mark), depth, number)
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if "\xa0" in text:
            first = text.count("\n", 0, text.index("\xa0")) + 1
            advice += f"; line {first} has a non-breaking space, which YAML does not take for a space"
        place = _place(path, error.problem_mark)
        raise InputError(f"{place}: not valid YAML: {error.problem}{start}{advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.reason}") from None
    if len(documents) > 1:
        raise InputError(f"{_place(path, documents[1].start_mark)}: a second document; a file holds one sweep")
    return _entry(documents[0], path, 0, count(1)) if documents else Entry(None, f"{path}, line 1")


def _entry(node: yaml.Node, path: Path, depth: int, numbers: Iterator[int], key: yaml.Node | None = None) -> Entry:
    """The limits are checked again, since aliases can multiply a small file or make it endless."""
    place = _place(path, (key or node).start_mark)
    _check_limits(place, depth, next(numbers))
    if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
        raise InputError(f"{place}: the tag {node.tag} is not supported")
    if isinstance(node, yaml.ScalarNode):
        quoted = bool(node.style)
        return Entry(None if not quoted and node.value in NULLS else node.value, place, quoted)
    if isinstance(node, yaml.SequenceNode):
        return Entry([_entry(item, path, depth + 1, numbers) for item in node.value], place)
    own: dict[str, Entry] = {}
    merged: dict[str, Entry] = {}
    for name, value in node.value:
        entry = _entry(value, path, depth + 1, numbers, name)
        if not isinstance(name, yaml.ScalarNode):
            raise entry.error("a name must be a single word")
        if name.value == "<<":
            for base in entry.content if isinstance(entry.content, list) else [entry]:
                merged = base.mapping("'<<'") | merged
        elif name.value in own:
            raise entry.error(f"{name.value!r} is given twice")
        else:
            own[name.value] = replace(entry, quoted_key=bool(name.style))
    return Entry(merged | own, place)


def _place(path: Path, mark: Any) -> str:
    return f"{path}, line {mark.line + 1 if mark else 1}"


def _check_limits(place: str, depth: int, values: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep")
    if values > MAX_VALUES:
        raise InputError(f"{place}: more than {MAX_VALUES:,} values")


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
    """What a notebook accepts, read from its parameters cell without running it."""

    path: Path
    text: str
    code: list[str]
    parameters: dict[str, Parameter]
    reads_every_parameter: bool  # of `Config`, also those that its cell does not list

    @property
    def configured(self) -> bool:
        """Whether a parameter that `Config` also has is agentlab's own."""
        return "profile" in self.parameters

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
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        return [(statement.target.id, None, None)]  # no longer the literal that it was given first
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


class Setting(NamedTuple):
    value: Any
    place: str


@dataclass(frozen=True)
class Spec:
    path: Path
    notebook: Notebook
    parameters: dict[str, Setting]
    grid: dict[str, list[Setting]]
    arms: dict[str, dict[str, Setting]]
    first_seed: dict[str, Setting]
    outputs: list[str]
    timeout: float | None
    cpus: float | None
    gpus: float | None
    design: Design
    named_arms: list[Setting]  # those that the design names


def read_spec(path: Path, suite: str | None = None) -> Spec:
    """`suite` takes the place of the file's parameter of that name."""
    document = _read_yaml(path)
    top = document.mapping("a sweep file")
    if "format_version" in top and top["format_version"].value() not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise top["format_version"].error(f"this agentlab reads format_version {FORMAT_VERSION} only")
    for key, entry in top.items():
        if key not in KEYS:
            raise entry.error(unknown("key", key, KEYS))
    given = {key: top.get(key, Entry(None, document.place)) for key in KEYS}
    notebook = read_notebook(_find_notebook(given["notebook"], path))

    def setting(name: str, entry: Entry) -> Setting:
        if name == "out" and notebook.takes_text("out"):
            raise entry.error("the sweep gives each run its own 'out'; choose the sweep's folder with --out")
        return Setting(notebook.read(name, entry), entry.place)

    def settings(entry: Entry, what: str) -> dict[str, Setting]:
        return {name: setting(name, value) for name, value in entry.mapping(what).items()}

    parameters = settings(given["parameters"], "'parameters'")
    arms = {name: settings(arm, f"the arm {name!r}") for name, arm in given["arms"].mapping("'arms'").items()}
    grid = {}
    for name, entry in given["grid"].mapping("'grid'").items():
        if not isinstance(entry.content, list) or not entry.content:
            raise entry.error(f"the grid needs a list of one or more values, as in '{name}: [first, second]'")
        if any(name in fixed for fixed in (parameters, *arms.values())):
            raise entry.error(f"{name} is in the grid and also has a fixed value; keep one of them")
        grid[name] = [setting(name, value) for value in entry.content]
    first_seed = settings(given["first_seed"], "'first_seed'")
    if first_seed and ("seed" not in grid or first_seed.keys() & grid.keys()):
        raise given["first_seed"].error("first_seed needs a grid with seeds, and takes no parameter of the grid")
    if suite is not None:
        entry = Entry(suite, "--suite", quoted=True)
        if "suite" in grid or any("suite" in arm for arm in arms.values()):
            raise entry.error(f"{path} varies the suite in its grid or its arms; keep one of them")
        parameters["suite"] = setting("suite", entry)
    if max(len(arms), 1) * math.prod(map(len, grid.values())) > MAX_RUNS:
        raise given["grid"].error(f"more than {MAX_RUNS:,} runs; split the sweep")
    return Spec(
        path,
        notebook,
        parameters,
        grid,
        arms,
        first_seed,
        outputs=_outputs(given["outputs"], notebook),
        timeout=_seconds(given["timeout"]),
        cpus=_need(given["cpus"], "cpus", least=0.01),
        gpus=_need(given["gpus"], "gpus", least=0),
        design=_design(given),
        named_arms=[
            Setting(entry.content, entry.place)
            for declared in (given["primary"], *given["checks"].mapping("'checks'").values())
            for key, entry in declared.mapping("a contrast or a check").items()
            if key in ("arm", "baseline") and entry.content
        ],
    )


def _design(given: dict[str, Entry]) -> Design:
    declared = {key: given[key].value(as_text=True) for key in Design.model_fields if given[key].content is not None}
    try:
        return Design.model_validate(declared)
    except ValidationError as error:
        raise given[str([*error.errors()[0]["loc"], "computed_primary"][0])].error(cause_of(error)) from None


def _find_notebook(entry: Entry, file: Path) -> Path:
    if not isinstance(entry.content, str):
        raise entry.error("a sweep file needs 'notebook: PATH'")
    for path in (file.parent / expanduser(entry.content), Path(entry.content)):
        if isfile(path):
            return path
    raise entry.error(f"no notebook {entry.content!r} beside this file or in the working folder")


def _outputs(entry: Entry, notebook: Notebook) -> list[str]:
    names = entry.value(as_text=True) or []
    names = [str(name) for name in (names if isinstance(names, list) else [names])]
    for name in names:
        if name not in notebook.parameters:
            raise entry.error(unknown("parameter", name, notebook.parameters))
    return names


def _seconds(entry: Entry) -> float | None:
    if entry.content is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]*)", str(entry.value()))
    if not match or match[2] not in UNITS or float(match[1]) == 0:
        raise entry.error("timeout must be a positive number of seconds, or have a unit as in 90s, 30m or 2h")
    return float(match[1]) * UNITS[match[2]]


def _need(entry: Entry, name: str, least: float) -> float | None:
    value = entry.value()
    if value is not None and (
        type(value) not in (int, float) or not least <= value <= 4096 or (value > 1 and value % 1)
    ):
        raise entry.error(f"{name} must be a whole number up to 4096, or a fraction from {least} to 1")
    return value
