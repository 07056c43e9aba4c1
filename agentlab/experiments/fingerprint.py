"""Hashes of what a result depends on: values, files, agentlab's code and the user's.

agentlab's code counts by the source of the modules that a piece of work can reach. It starts from the modules behind
the objects that the work is given, such as a suite or a trainer, and follows every import statement, including those
inside functions. Both are read from the source and from the objects, so what else is loaded makes no difference. A
module that is imported by a computed name is missed, unless an object of it is among those given, as a suite is.

The user's code counts as it is in memory. Files would not do: a notebook's cell has none, and a kernel may still hold
a module whose file has been edited.
"""

import ast
import gc
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.util import resolve_name
from itertools import accumulate, islice
from pathlib import Path
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from agentlab.digest import digest, is_own, members, names_in, unwrapped, users_imports
from agentlab.episode import Episode
from agentlab.errors import InputError

if TYPE_CHECKING:
    from agentlab.tasks import Suite

PACKAGE = Path(__file__).resolve().parents[1]
PRESENTATION = ("viz", "cli")  # these show results, and change none
PATCHABLE = ("agentlab.", "trl.")
HOLDERS = (list, tuple, set, frozenset, dict, MappingProxyType, CellType, MethodType, partial)
DRAWN = 5  # tasks of each template
SOURCE = "<source> "  # among the files that were read, it marks one of agentlab's, wherever that is installed
WHOLE_BYTES = 1 << 20
MAX_FILES = 100_000

_drawn: dict[str, str] = {}
_theirs: dict[int, Any] = {}  # by id, what has been found to be a library's


def fingerprint(value: Any) -> str:
    """A hash of JSON-able data that is the same in every process, whatever the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def input_fingerprint(text: str) -> str | None:
    """A hash of the file or folder that `text` names, or None if it names neither.

    A file of up to 1 MiB counts by its content, a larger one by its size and modification time.
    """
    if text.startswith(SOURCE):
        return fingerprint(_sources().get(text.removeprefix(SOURCE)))
    name = os.path.expanduser(text)
    if os.path.isfile(name):
        return fingerprint(_identity(Path(name)))
    if not os.path.isdir(name):
        return None
    entries = list(islice(_files(name), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise InputError(f"{text}: an input folder may hold at most {MAX_FILES:,} files")
    return fingerprint({path.relative_to(name).as_posix(): _identity(path) for path in entries if path.is_file()})


class Reads:
    """The user's files that a piece of work has read, each with its fingerprint at the time. `None` was not there.

    Paths within the working folder are relative, so that a copy of a project is held against its own files.
    """

    def __init__(self, ignoring: Iterable[str | Path], changed: Callable[[dict[str, Any]], object]) -> None:
        self.found: dict[str, str | None] = {}
        self._root = Path.cwd()
        self._ignored, self._changed = {os.path.abspath(os.path.expanduser(path)) for path in ignoring}, changed

    def __call__(self, path: str, writes: bool = False) -> None:
        """A listener for `inputs.watching`. What the work writes is a result, and no input."""
        file = Path(os.path.abspath(path))
        if any(str(place) in self._ignored for place in (file, *file.parents)):
            return
        name = str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        if writes:
            self._ignored.add(str(file))
            if self.found.pop(name, False) is not False:
                self._changed(self.found)
        elif name not in self.found:
            self.found[name] = input_fingerprint(str(file))
            self._changed(self.found)
            if file.name.endswith("config.json"):  # a model's weights are opened by compiled code, which goes unseen
                for weights in file.parent.glob("*.safetensors"):
                    self(str(weights))


def lasting(reads: Mapping[str, str | None], root: Path = Path()) -> dict[str, str | None]:
    """At the end of the work. A file that has come or gone since it was read was the work's own."""
    return {name: found for name, found in reads.items() if (found is not None) == os.path.isfile(root / name)}


def unchanged(reads: Mapping[str, str | None], root: Path = Path()) -> bool:
    places = {name: name if name.startswith(SOURCE) else str(root / name) for name in reads}
    return all(input_fingerprint(places[name]) == found for name, found in reads.items())


def _files(root: str) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in files if not name.startswith("."))


def _identity(path: Path) -> str:
    status = path.stat()
    with suppress(PermissionError), path.open("rb") as file:  # opened in any case, so that it counts as read
        if status.st_size <= WHOLE_BYTES:
            return hashlib.sha256(file.read()).hexdigest()
    return f"{status.st_size}:{status.st_mtime_ns}"


def package_fingerprint(modules: Iterable[str] | None = None) -> str:
    """Of the source that these modules reach, or else of all, and of the versions of the libraries that train."""
    return fingerprint([code_fingerprint() if modules is None else _source_hash(frozenset(modules)), _versions()])


@cache
def code_fingerprint() -> str:
    """Of all the source that can change a result."""
    return fingerprint({name: text for name, text in _read_sources(PACKAGE).items() if not _presents(name)})


def source_reads() -> Callable[[Iterable[str]], dict[str, str | None]]:
    """For work that shows only afterwards which modules it used: a function from those to the source as it is now."""
    _sources()
    return lambda modules: {SOURCE + file: input_fingerprint(SOURCE + file) for file in sorted(source_files(modules))}


def loaded_modules() -> list[str]:
    """In a process that did one piece of work, these are the modules that it used, however it came to them."""
    loaded = [name for name in list(sys.modules) if name.startswith("agentlab.")]
    # A package's bare name would stand for all that it exports.
    return [f"{name}.__name__" for name in loaded if name.split(".")[1] not in PRESENTATION]


def source_files(modules: Iterable[str]) -> set[str]:
    """agentlab's files that can run when these dotted names are imported and used, such as `agentlab/episode.py`."""
    found: set[str] = set()
    waiting, seen = list(modules), set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if name == "agentlab":
            found |= {file for file in _sources() if not _presents(file)}
        # Importing a.b.c runs a and a.b too. The last word may be a module, or a name that one defines or exports.
        for folder, word in zip(accumulate(name.split("."), "{}/{}".format), [*name.split(".")[1:], "*"], strict=True):
            for file in {f"{folder}.py", f"{folder}/__init__.py"} & _sources().keys() - found:
                found.add(file)
                waiting += [each for _, each in _bindings(file)]
            if (stub := f"{folder}/__init__.pyi") in _sources():
                exported = [each for bound, each in _bindings(stub) if word in (bound, "*")]
                found |= {stub} if exported else set()
                waiting += exported
    return found


@cache
def _bindings(file: str) -> list[tuple[str, str]]:
    """The name that each of a file's imports binds, and the dotted name of what it imports."""
    package, found = file.rpartition("/")[0].replace("/", "."), []
    waiting: list[ast.AST] = [ast.parse(_sources()[file], file)]
    while waiting:
        match node := waiting.pop():
            case ast.Import():
                found += [(each.asname or each.name, each.name) for each in node.names]
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                found += [(each.asname or each.name, f"{module}.{each.name}") for each in node.names]
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                waiting += node.orelse
            case _:
                waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return found


@cache
def _source_hash(modules: frozenset[str]) -> str:
    return fingerprint({file: _sources()[file] for file in source_files(modules)})


def _read_sources(package: Path) -> dict[str, str]:
    files = (path.relative_to(package) for pattern in ("*.py", "*.pyi") for path in package.rglob(pattern))
    return {
        f"agentlab/{file.as_posix()}": (package / file).read_text(encoding="utf-8")
        for file in files
        if file.parts[0] != "bundled" and not any(part.startswith(".") for part in file.parts)
    }


_sources = cache(partial(_read_sources, PACKAGE))  # once, as a process goes on with the code that it has loaded


def _presents(file: str) -> bool:
    return file.split("/")[1] in PRESENTATION


@cache
def _versions() -> dict[str, str]:
    from agentlab.experiments.provenance import packages  # a kernel imports this file before its first cell

    return packages()


def modules_behind(value: Any, argument: type = object) -> set[str]:
    """agentlab's modules that define the functions and classes in a value, or that the user's code in it refers to.

    The value's functions will be called with an `argument` of that class, whose methods count if they name them.
    """
    modules: set[str] = set()
    packages: set[str] = set()  # modules that are values, of which any attribute may be used
    names: set[str] = set()
    waiting, seen = [value], {}
    while waiting:
        if id(each := waiting.pop()) in seen or type(each) is Episode:  # records hold no code, and may be many
            continue
        seen[id(each)] = each
        if isinstance(each, FunctionType):
            modules.add(each.__globals__.get("__name__", ""))
            waiting += [each.__closure__, each.__defaults__, each.__kwdefaults__]
            if not _is_agentlabs(each.__globals__.get("__name__", "")):
                names |= (used := names_in(each))  # those of its imports are among them
                waiting += _referred_to(each, used)
        elif isinstance(each, ModuleType):
            packages.add(each.__name__)
            waiting += members(each).values() if is_own(each) else ()
        elif isinstance(each, type):
            modules.add(each.__module__)
            waiting += [*each.__bases__, *(members(each).values() if is_own(each) else ())]
        else:
            waiting += [type(each), unwrapped(each)]
            if isinstance(each, HOLDERS) or _is_agentlabs(type(each).__module__) or is_own(each):
                waiting += filter(gc.is_tracked, gc.get_referents(each))
    modules |= {each.__module__ for each in argument.__mro__ if names & vars(each).keys()}
    modules |= {*_suites().values()} if "load_suite" in names else set()
    attributes = {f"{package}.{name}" for package in filter(_is_agentlabs, packages) for name in names}
    return set(filter(_is_agentlabs, modules | packages | attributes | names))


def _referred_to(function: FunctionType, names: set[str]) -> list[Any]:
    """A library's global state is left out. It could lead to all that is loaded."""
    used = [function.__globals__[name] for name in names & function.__globals__.keys()]
    if is_own(function):
        return used + users_imports(function)
    return [each for each in used if isinstance(each, FunctionType | ModuleType | type)]


def _suites() -> dict[str, str]:
    """The dotted name of each built-in one. No import leads to them, since they are loaded by name."""
    from agentlab.tasks.loading import SUITES

    return {name: place.replace(":", ".") for name, place in SUITES.items()}


def _is_agentlabs(module: Any) -> bool:
    return str(module).partition(".")[0] == "agentlab"


def code_hash(value: Any, argument: type = object) -> str:
    """Of a value, with the user's code in it and the part of agentlab that it reaches."""
    return fingerprint([digest(value), _source_hash(frozenset(modules_behind(value, argument)))])


def own_code(suite: "Suite", *more: Any) -> str:
    """Of all that a result on this suite depends on beside its parameters. `more` are further values or functions."""
    tools = [tool for app in suite.apps for tool in app.tools.values()]
    backends = [tool.backend for tool in tools if tool.backend]
    parts = [
        {name: each for name, each in vars(suite).items() if name not in ("apps", "templates") and name[0] != "_"},
        [vars(template) | {"devices": bool(template.devices)} for template in suite.templates.values()],
        [app.tables for app in suite.apps],
        [(tool.function, tool.spec, tool.writes, tool.sensitive) for tool in tools],
        [(each.identity, [_script(word) for word in each.identity.split()]) for each in backends],
        [each.simulator.check for each in backends if hasattr(each, "simulator")],
    ]
    code = digest(parts)
    if code not in _drawn:  # what a template takes from a file or from a library's state shows only in its tasks
        tasks = [suite.task(name, index) for name in suite.templates for index in range(DRAWN)]
        _drawn[code] = fingerprint([repr((t.goal, t.state, t.solution, t.user, t.says, t.sub_agents)) for t in tasks])
        _drawn[digest(parts)] = _drawn[code]
    patches = list(_patches())
    modules = modules_behind([suite, patches, more]) | {_suites().get(suite.name, "")}
    patched = sorted({(name, digest(value)) for name, value in patches})
    return digest([code, _drawn[code], patched, more, _source_hash(frozenset(modules))])


def _patches() -> Iterator[tuple[str, Any]]:
    """The user's functions, classes and objects that stand in the place of a library's."""
    for name in [name for name in list(sys.modules) if name.startswith(PATCHABLE)]:
        if sys.modules[name] is None or name.split(".")[1] in PRESENTATION:
            continue
        values = dict(vars(sys.modules[name]))
        classes = (each for each in values.values() if issubclass(type(each), type) and each.__module__ == name)
        for owner in (values, *map(vars, classes)):
            for key, each in [pair for pair in owner.items() if id(pair[1]) not in _theirs]:
                if is_own(unwrapped(each)):
                    yield key, each
                else:
                    _theirs[id(each)] = each


def _script(word: str) -> str | None:
    """A word of a server's command may name its source."""
    return input_fingerprint(word) if word.endswith((".py", ".js", ".mjs", ".ts", ".sh")) else None
