"""A notebook's parameters, from its variables, and the command that gives them to it again."""

import ast
import difflib
import json
import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agentlab.credentials import refuse_secrets
from agentlab.errors import InputError, unknown
from agentlab.experiments.config import BEFORE_RL, Config, Rl, names
from agentlab.files import bundled
from agentlab.inputs import project_folder

# These say where things are, and not what is made. The main job sets `cold_start`, and a sweep `for_other_arms`.
PLACES = ("out", "cache", "arm", "results", "cold_start", "for_other_arms", "defaults", "after")
INJECTED = "# Parameters\n"  # how papermill's cell begins
_GUESSED = re.compile(r"True|False|None|[-+]?(?:[\d_.]+(?:[eE][-+]?\d+)?|inf|nan)")


@dataclass(frozen=True)
class Parameters:
    given: dict[str, Any] = field(default_factory=dict)  # those of `Config` that are set
    places: dict[str, Any] = field(default_factory=dict)
    own: dict[str, Any] = field(default_factory=dict)  # all the others
    injected: frozenset[str] = frozenset()  # the names that papermill set
    asked: frozenset[str] = frozenset()  # those of `given` that must act: not implied, and not meant for another arm


def check_names(variables: Mapping[str, Any], also: Sequence[str] = ()) -> None:
    """Refuse what papermill was given and the notebook's `parameters` cell lacks, which papermill lets pass."""
    versions, injected = _history(variables)
    for name in injected:
        if name not in (known := [*versions[-1], *also]):
            raise unknown("parameter", name, known)


def _history(variables: Mapping[str, Any]) -> tuple[list[list[str]], list[str]]:
    """From a kernel's history: the names in each version of the one that sets `profile`, and papermill's."""
    cells = [(text.startswith(INJECTED), _assigned(text)) for text in variables.get("In", ())]
    versions = [assigned for is_injected, assigned in cells if not is_injected and "profile" in assigned]
    return versions or [[]], next((assigned for is_injected, assigned in reversed(cells) if is_injected), [])


def read_parameters(variables: Mapping[str, Any], own: Sequence[str] = ()) -> Parameters:
    """For a notebook that takes every parameter of `Config`. A variable that nearly has such a name is refused."""
    standard = [*Config.model_fields, *PLACES]
    check_names(variables, [*standard, *own])
    versions, injected = _history(variables)
    declared = versions[-1]
    corrected = {name for assigned in versions for name in assigned} - set(declared)
    usual = [*Config.model_fields, "out", "cache", "arm"]
    for name, value in variables.items():
        plain = isinstance(value, str | int | float) and not name.startswith("_") and name not in corrected
        if plain and name not in (*standard, *own) and difflib.get_close_matches(name.lower(), usual, cutoff=0.8):
            raise unknown("parameter", name, usual)
    others = {name: variables[name] for name in (*declared, *own) if name in variables and name not in standard}
    for name, value in others.items():
        refuse_secrets({name: value}, f"parameter {name}")
    # `after` is also a likely name for a result further down, which is no parameter.
    stray = {"after", "defaults"} - {*declared, *injected} if "In" in variables else set()
    variables = {name: value for name, value in variables.items() if name not in stray}
    given = implied(variables) | _set_in(variables, Config.model_fields)
    asked = frozenset(_set_in(variables, Config.model_fields)) - set(variables.get("for_other_arms") or ())
    return Parameters(given, {name: variables.get(name) for name in PLACES}, others, frozenset(injected), asked)


def implied(variables: Mapping[str, Any]) -> dict[str, Any]:
    """What holds for the parameters that are `None`, ahead of the profile.

    A notebook's `defaults` are the sizes of its study, which the profile `smoke` does without. `after` names the
    notebook that trains the models from which this one starts.
    """
    found = {} if variables.get("profile") == "smoke" else dict(variables.get("defaults") or {})
    for earlier in lineage(variables.get("after")):
        found |= _set_in(cells_of(earlier, "parameters"), names(*BEFORE_RL, Rl))
    return found


def lineage(after: str | None) -> list[str]:
    """The notebook `after`, and those that it comes after in turn, the earliest first."""
    found: list[str] = []
    while after:
        if after in found:
            raise InputError(f"the notebook {after} comes after itself; change its parameter `after`")
        found.insert(0, after)
        after = cells_of(after, "parameters").get("after")
    return found


def _set_in(variables: Mapping[str, Any], wanted: Iterable[str]) -> dict[str, Any]:
    return {name: variables[name] for name in wanted if variables.get(name) is not None}


def find_notebook(name: str) -> Path:
    """The project's comes before the package's, so that a user's edits count."""
    places = (project_folder() / "notebooks", Path(), bundled() / "notebooks")
    for file in (place / f"{name.removesuffix('.ipynb')}.ipynb" for place in places):
        if file.is_file():
            return file
    raise InputError(f"no notebook {name!r} in the folder notebooks")


def cells_of(notebook: str, *tags: str, **given: Any) -> dict[str, Any]:
    """The variables that a notebook's cells with these tags define, as it was last saved. They can use the `given`."""
    file, variables = find_notebook(notebook), {"__name__": "__main__", **given}
    for cell in json.loads(file.read_bytes())["cells"]:
        if cell["cell_type"] == "code" and set(tags) & set(cell["metadata"].get("tags", ())):
            # One statement at a time, as a kernel compiles them, so that a function has the same hash in both.
            for statement in ast.parse(re.sub(r"(?m)^[%!].*", "", "".join(cell["source"])), str(file)).body:
                exec(compile(ast.Module([statement], []), f"<{file.name}>", "exec"), variables)
    return variables


def _assigned(cell: str) -> list[str]:
    with suppress(SyntaxError, ValueError):
        statements = [each for each in ast.parse(cell).body if isinstance(each, ast.Assign | ast.AnnAssign)]
        nodes = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
        return [node.id for node in nodes if isinstance(node.ctx, ast.Store)]
    return []


def command(notebook: str, parameters: Mapping[str, Any]) -> str:
    """To be run in the project's folder."""
    return shlex.join(["papermill", f"notebooks/{notebook}.ipynb", "out.ipynb", *_flags(parameters)])


def _flags(parameters: Mapping[str, Any]) -> Iterator[str]:
    """papermill guesses a type for what follows `-p`, takes what follows `-r` as text, and reads YAML after `-y`."""
    for name, value in parameters.items():
        if name in Config.model_fields and isinstance(value, tuple):
            value = ",".join(value) or "none"
        if isinstance(value, str | Path):
            word = _in_project(str(value))
            yield from ("-r" if _GUESSED.fullmatch(word) else "-p", name, word)
        elif isinstance(value, list | tuple | dict):
            with suppress(yaml.YAMLError):  # an object that no command could give
                yield from ("-y", yaml.safe_dump({name: value}, default_flow_style=True, width=math.inf).strip())
        elif isinstance(value, int | float | None):
            yield from ("-p", name, str(value))


def _in_project(word: str) -> str:
    """A path as it is seen from there. `agentlab init` copies the package's own files to the same places."""
    if os.sep in word and os.path.exists(path := os.path.abspath(os.path.expanduser(word))):
        for root in (os.path.abspath(project_folder()), bundled()):
            if Path(path).is_relative_to(root):
                return str(Path(path).relative_to(root))
    return word
