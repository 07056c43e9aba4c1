"""Finding a suite by its name, and what its results depend on."""

import copy
import importlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from agentlab.errors import EnvironmentFailure, InputError, RunError, unknown
from agentlab.inputs import forget_edited_modules, in_project, remember_modules, users_modules
from agentlab.tasks.skills import Skills
from agentlab.tasks.suite import Suite

# Where each built-in suite is defined. It is imported when it is first asked for.
SUITES = {
    "core": "agentlab.tasks.core:core",
    "rough": "agentlab.tasks.core:rough",
    "full": "agentlab.tasks.full:full",
    "android": "agentlab.tasks.android:android",
    "miniwob": "agentlab.tasks.miniwob:miniwob",
    "desktop": "agentlab.tasks.desktop:desktop",
    "search": "agentlab.tasks.search:search",
    "grounding": "agentlab.tasks.grounding.suites:grounding",
    "grounding_web": "agentlab.tasks.grounding.suites:grounding_web",
    "grounding_desktop": "agentlab.tasks.grounding.suites:grounding_desktop",
    "long": "agentlab.tasks.long:long",
    "cross_device": "agentlab.experiments.cross_device:cross_device",
}
EDITED = "+edited"  # after the version of `full`, when a project's own skills take the place of the package's
FULL_NAMES = ("full", "full@3", "full@3" + EDITED)
REJUDGED = ("full@1", "full@2", "android@2")  # earlier versions whose seeds give today's goals and phones

_suite_modules: set[str] = set()


def built_in(name: str) -> Suite | None:
    """The package's suite of this name, or of this name and version."""
    place = SUITES.get(name.partition("@")[0])
    suite = pkgutil.resolve_name(place) if place else None
    return suite if suite and name in (suite.name, suite.id) else None


def load_suite(name: str | Suite) -> Suite:
    """A built-in suite, or `module:variable` for one of your own.

    The module is installed, in the working folder, the path of a Python file, or `__main__` for a notebook's cells.
    It is loaded again if its file has changed since, or that of another module of yours.
    """
    if isinstance(name, Suite):
        return name
    if not isinstance(name, str):
        raise InputError(f"a suite is a Suite or a name such as module:variable, not {type(name).__name__}")
    module_name, colon, variable = (part.strip() for part in name.rpartition(":"))
    if not colon:
        if variable.lower() in ("full", FULL_NAMES[-1]):
            return _with_the_projects_skills(pkgutil.resolve_name(SUITES["full"]))
        if suite := built_in(variable.lower()):
            return suite
        if suite := built_in(variable.lower().partition("@")[0]):
            raise InputError(f"suite {name}: this agentlab has only {suite.id}; write {suite.name}")
        if os.path.isfile(f"{variable.removesuffix('.py')}.py"):
            raise InputError(f"suite {name}: name the variable that holds the Suite too, as in {variable}:suite")
        raise unknown("suite", name, [*SUITES, "module:variable"])
    try:
        module = _module(module_name)
    except (EnvironmentFailure, RunError) as error:
        raise RunError(f"suite {name}: {error}") from error
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        raise InputError(f"suite {name}: cannot import {module_name!r}: {explained(error)}") from error
    suites = {key: value for key, value in vars(module).items() if isinstance(value, Suite)}
    if variable not in suites:
        advice = f" (in {getattr(module, '__file__', None) or 'a built-in module'})"
        if module_name == "__main__":
            advice = ". Commands and sweeps cannot see a notebook's cells: save the cell as a module, and name that"
        raise InputError(
            f"suite {name}: {module_name} has no Suite named {variable!r}; it has {list(suites) or 'none'}{advice}"
        )
    if not suites[variable].templates:
        raise InputError(f"suite {name}: it has no templates")
    return suites[variable]


def load_function(name: str, what: str) -> Callable[..., Any]:
    """`module:function`, found as a suite is. `what` is for messages."""
    module_name, _, variable = (part.strip() for part in name.rpartition(":"))
    try:
        module = _module(module_name)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        raise InputError(f"{what} {name}: cannot import {module_name!r}: {explained(error)}") from error
    if not callable(function := getattr(module, variable, None)):
        advice = ". Commands and sweeps cannot see a notebook's cells: save the cell as a module, and name that"
        raise InputError(
            f"{what} {name}: {module_name} has no function {variable!r}{advice * (module_name == '__main__')}"
        )
    return function


def _with_the_projects_skills(suite: Suite) -> Suite:
    """Those that `agentlab init` copied. Other skills make other tasks, so the version says if they were edited."""
    if (skills := Skills.read()) == suite.skills:
        return suite
    edited = copy.copy(suite)
    vars(edited).update(skills=skills, version=f"{suite.version}{EDITED}")
    return edited


def _module(name: str) -> ModuleType:
    if name == "__main__":
        return sys.modules[name]
    path = Path(in_project(f"{name.removesuffix('.py')}.py")).expanduser()
    folder, name = os.path.abspath(path.parent), path.name.removesuffix(".py")
    if folder not in sys.path:
        sys.path.append(folder)
    forget_edited_modules(_suite_modules)
    importlib.invalidate_caches()  # a notebook may have written the file a moment ago
    before = users_modules().keys()
    try:
        module = importlib.import_module(name)
        file = getattr(module, "__file__", None)
        if (meant := Path(folder, f"{name}.py")).is_file() and not (file and meant.samefile(file)):
            if name not in _suite_modules:  # another folder's suite may be replaced, and a library may not
                raise InputError(f"another module is called {name} ({file or 'built in'}); rename {meant.name}")
            module = _executed(name, meant)
        _suite_modules.add(name)
        return module
    finally:
        _suite_modules.update(users_modules().keys() - before - {name})
        remember_modules()


def _executed(name: str, file: Path) -> ModuleType:
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def explained(error: BaseException) -> str:
    """An error of a user's code, with the last line that it passed outside agentlab and the libraries."""
    frames = traceback.extract_tb(error.__traceback__)
    others = (str(Path(__file__).parents[1]) + os.sep, os.path.dirname(os.__file__), "<frozen")
    own = [f for f in frames if not f.filename.startswith(others) and "site-packages" not in f.filename]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{error}{place}" if isinstance(error, InputError) else f"{type(error).__name__}: {error}{place}"
