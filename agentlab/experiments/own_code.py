"""A hash of the user's own code as it is in memory: a suite, what it reaches, and what has been patched into agentlab.

Files would not do. A notebook's cell has none, and a kernel may still hold a module whose file has been edited.
"""

import dataclasses
import dis
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from agentlab.experiments.fingerprint import PRESENTATION, fingerprint, input_fingerprint
from agentlab.inputs import is_users, is_users_module
from agentlab.tasks import Suite
from agentlab.tasks.loading import remember_modules
from agentlab.tasks.simulator import SimulatedBackend

PATCHABLE = ("agentlab.", "trl.")
DRAWN = 5  # tasks of each template

_drawn: dict[str, str] = {}
_theirs: dict[int, Any] = {}  # by id, what has been found to be a library's


def own_code(suite: Suite, *more: Any) -> str:
    """Of all that a result on this suite depends on beside its parameters. `more` are further values or functions."""
    tools = [tool for app in suite.apps for tool in app.tools.values()]
    backends = [tool.backend for tool in tools if tool.backend]
    parts = [
        (suite.id, suite.background, suite.faults, suite.skills, [app.tables for app in suite.apps]),
        [
            (t.name, t.capability, t.held_out, t.only and t.apps, t.build, bool(t.devices))
            for t in suite.templates.values()
        ],
        [(tool.function, tool.spec, tool.writes, tool.sensitive) for tool in tools],
        [(each.identity, [_file(word) for word in each.identity.split()]) for each in backends],  # a server's script
        [each.simulator.check for each in backends if isinstance(each, SimulatedBackend)],
    ]
    code = digest(parts)
    if code not in _drawn:  # what a template takes from a file or from a library's state shows only in its tasks
        tasks = [suite.task(name, index) for name in suite.templates for index in range(DRAWN)]
        _drawn[code] = fingerprint([repr((t.goal, t.state, t.solution, t.user, t.says, t.sub_agents)) for t in tasks])
        _drawn[digest(parts)] = _drawn[code]
    return digest([code, _drawn[code], sorted({(name, digest(value)) for name, value in _patches()}), more])


def digest(value: Any) -> str:
    """A hash of any value that is the same in every process.

    The user's functions count by their instructions and by all that they refer to, and not by comments or places.
    """
    return _Walk().digest(value)


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}  # holding on to a value keeps its id from being used again

    def digest(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self.seen:
            self.seen[id(value)] = (value, "itself")
            parts = [type(value).__qualname__, *map(self.digest, self._parts(value))]
            self.seen[id(value)] = (value, fingerprint(parts))
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) is dict:
            return [part for pair in value.items() for part in pair]
        if isinstance(value, set | frozenset):
            return sorted(self.digest(item) for item in sorted(value, key=repr))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, FunctionType):
            return _function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, ModuleType | type):
            bases = value.__bases__ if isinstance(value, type) else ()
            return [value.__name__, *((bases, _members(value)) if _is_own(value) else ())]
        if (inner := _wrapped(value)) is not value:
            return [inner, *((value.args, value.keywords) if isinstance(value, functools.partial) else ())]
        if type(value).__module__.startswith("agentlab."):
            # Only its frozen values say what they are. A suite, a model or a connection would say where they have been.
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            return [getattr(value, each.name) for each in fields] or (tuple(value) if isinstance(value, tuple) else ())
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return [value.detach().float().cpu().numpy()]
        with suppress(Exception):  # what cannot be copied, such as a lock or a socket, holds no data
            made = value.__reduce_ex__(4)  # how pickle would describe it: an array, a table, a pattern, a date
            return [made] if isinstance(made, str) else [list(x) if isinstance(x, Iterator) else x for x in made]
        return ()


def _function_parts(function: FunctionType) -> list[Any]:
    """A library's function counts by its name, and by what it closes over, which may be the user's."""
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            cells.append(cell.cell_contents)
    if not _is_own(function):
        return [function.__module__, function.__qualname__, [each for each in cells if _is_own(_wrapped(each))]]
    names = [name for code in _codes(function.__code__) for name in code.co_names]
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used, _imports(function)]


def _imports(function: FunctionType) -> list[ModuleType]:
    """The user's modules that it would import once it is called."""
    found = []
    for code in _codes(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
            with suppress(Exception):  # the call itself will say what is wrong
                if step.opname == "IMPORT_NAME" and (level.argval or _is_users_package(step.argval)):
                    found.append(__import__(step.argval, function.__globals__, None, wanted.argval, level.argval))
                    remember_modules()
    return found


def _is_users_package(name: str) -> bool:
    spec = importlib.util.find_spec(name.partition(".")[0])
    places = (spec.submodule_search_locations or [str(spec.origin)] * spec.has_location) if spec else []
    return any(map(is_users, places))


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in _codes(inner))]


def _members(owner: ModuleType | type) -> dict[str, Any]:
    """Python's own entries, such as `__file__`, say where it is. Of those, only methods say what it does."""
    if getattr(owner, "__name__", "") == "__main__":
        return {}
    return {name: each for name, each in vars(owner).items() if not name.startswith("__") or _is_own(_wrapped(each))}


def _wrapped(value: Any) -> Any:
    if isinstance(value, functools.partial | functools.cached_property):
        return value.func
    if isinstance(value, property):
        return value.fget
    if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
        return value.__wrapped__
    return value


def _is_own(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return is_users_module(value.__globals__)
    if issubclass(kind, ModuleType):
        return is_users_module(vars(value))
    module = sys.modules.get(value.__module__ if issubclass(kind, type) else kind.__module__)
    return module is not None and is_users_module(vars(module))


def _patches() -> Iterator[tuple[str, Any]]:
    """The user's functions, classes and objects that stand in the place of a library's."""
    for name in [name for name in list(sys.modules) if name.startswith(PATCHABLE)]:
        if sys.modules[name] is None or name.split(".")[1] in PRESENTATION:
            continue
        values = dict(vars(sys.modules[name]))
        classes = (each for each in values.values() if issubclass(type(each), type) and each.__module__ == name)
        for owner in (values, *map(vars, classes)):
            for key, each in [pair for pair in owner.items() if id(pair[1]) not in _theirs]:
                if _is_own(_wrapped(each)):
                    yield key, each
                else:
                    _theirs[id(each)] = each


def _file(word: str) -> str | None:
    return input_fingerprint(word) if word.endswith((".py", ".js", ".mjs", ".ts", ".sh")) else None
