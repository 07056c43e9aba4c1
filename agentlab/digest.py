"""A hash of a value, or of a function of the user's with all that it reaches, as they are in memory."""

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

from agentlab.inputs import is_users, is_users_module, remember_modules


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
            self.seen[id(value)] = (value, hashlib.sha256(repr(parts).encode()).hexdigest()[:16])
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
            return [value.__name__, *((bases, members(value)) if is_own(value) else ())]
        if (inner := unwrapped(value)) is not value:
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
    """Of a library's function, the globals are left out, and so is any state that it closes over."""
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            cells.append(cell.cell_contents)
    if not is_own(function):
        held = [*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        kept = [each for each in held if _is_constant(each) or is_own(unwrapped(each))]
        return [function.__module__, function.__qualname__, function.__code__, kept]
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used, users_imports(function)]


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, int | float | str | None)


def users_imports(function: FunctionType) -> list[ModuleType]:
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


def names_in(function: FunctionType) -> set[str]:
    """Of the globals, attributes and imported modules that it mentions."""
    return {name for code in _codes(function.__code__) for name in code.co_names}


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in _codes(inner))]


def members(owner: ModuleType | type) -> dict[str, Any]:
    """Python's own entries, such as `__file__`, say where it is. Of those, only methods say what it does."""
    if getattr(owner, "__name__", "") == "__main__":
        return {}
    return {name: each for name, each in vars(owner).items() if not name.startswith("__") or is_own(unwrapped(each))}


def unwrapped(value: Any) -> Any:
    if isinstance(value, functools.partial | functools.cached_property):
        return value.func
    if isinstance(value, property):
        return value.fget
    if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
        return value.__wrapped__
    return value


def is_own(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return is_users_module(value.__globals__)
    if issubclass(kind, ModuleType):
        return is_users_module(vars(value))
    module = sys.modules.get(value.__module__ if issubclass(kind, type) else kind.__module__)
    return module is not None and is_users_module(vars(module))
