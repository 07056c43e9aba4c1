"""Finding a suite by its name, and what its results depend on."""

import importlib
import inspect
import os
import sys
import traceback
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from agentlab.errors import EnvironmentFailure, InputError, RunError, unknown
from agentlab.tasks.android import android
from agentlab.tasks.core import core
from agentlab.tasks.full import full
from agentlab.tasks.rough import rough
from agentlab.tasks.simulator import SimulatedBackend
from agentlab.tasks.suite import Suite

BUILT_IN = {"core": core, "rough": rough, "full": full, "android": android}
_SOURCE = "__agentlab_source__"  # on a user's module: its file as it was when it was loaded


def load_suite(name: str | Suite) -> Suite:
    """A built-in suite, or `module:variable` for one of your own.

    The module is installed, in the working folder, the path of a Python file, or `__main__` for a notebook's cells.
    One whose file has changed since it was loaded is loaded again.
    """
    if isinstance(name, Suite):
        return name
    if not isinstance(name, str):
        raise InputError(f"a suite is a Suite or a name such as module:variable, not {type(name).__name__}")
    module_name, colon, variable = (part.strip() for part in name.rpartition(":"))
    if not colon:
        for suite in BUILT_IN.values():
            if variable.lower() in (suite.name, suite.id):
                return suite
        if os.path.isfile(f"{variable.removesuffix('.py')}.py"):
            raise InputError(f"suite {name}: name the variable that holds the Suite too, as in {variable}:suite")
        raise unknown("suite", name, [*BUILT_IN, "module:variable"])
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


def _module(name: str) -> ModuleType:
    if name == "__main__":
        return sys.modules[name]
    path = Path(name).expanduser()
    folder, name = os.path.abspath(path.parent), path.name.removesuffix(".py")
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()  # a notebook may have written the file a moment ago
    module = importlib.import_module(name)
    file = getattr(module, "__file__", None)
    if (meant := Path(folder, f"{name}.py")).is_file() and not (file and meant.samefile(file)):
        if not hasattr(module, _SOURCE):  # another folder's suite may be replaced, and a library may not
            raise InputError(f"another module is called {name} ({file or 'built in'}); rename {meant.name}")
        return _executed(name, str(meant))
    if file and file.endswith(".py") and os.path.isfile(file):
        source = Path(file).read_bytes()
        if vars(module).setdefault(_SOURCE, source) != source:
            return _executed(name, file)
    return module


def _executed(name: str, file: str) -> ModuleType:
    """From the source, since cached bytecode cannot tell apart two edits of one length within a second."""
    spec, source = spec_from_file_location(name, file), Path(file).read_bytes()
    assert spec
    module, earlier = module_from_spec(spec), sys.modules[name]
    sys.modules[name] = module
    try:
        exec(compile(source, file, "exec"), vars(module))
    except BaseException:
        sys.modules[name] = earlier
        raise
    setattr(module, _SOURCE, source)
    return module


def explained(error: BaseException) -> str:
    """An error of a user's code, with the last line that it passed outside agentlab and the libraries."""
    frames = traceback.extract_tb(error.__traceback__)
    others = (str(Path(__file__).parents[1]) + os.sep, os.path.dirname(os.__file__), "<frozen")
    own = [f for f in frames if not f.filename.startswith(others) and "site-packages" not in f.filename]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{error}{place}" if isinstance(error, InputError) else f"{type(error).__name__}: {error}{place}"


def suite_sources(suite: Suite) -> list[str]:
    """Texts that change whenever the suite does, for the key of a cached result."""
    tools = [tool for app in suite.apps for tool in app.tools.values()]
    backends = [tool.backend for tool in tools if tool.backend]
    drawn = [suite.task(name, index) for name in suite.templates for index in range(5)]  # word lists show here
    sources = {repr((t.goal, t.state, t.solution, t.user, t.faults, [c.description for c in t.checks])) for t in drawn}
    sources |= {repr((t.name, t.held_out, t.only and t.apps, bool(t.devices))) for t in suite.templates.values()}
    sources |= {repr((tool.spec, tool.writes, tool.sensitive)) for tool in tools}
    sources |= {repr(app.tables) for app in suite.apps} | {backend.identity for backend in backends}
    sources |= {repr((t.says, t.sub_agents)) for t in drawn} | {str(skill) for skill in suite.skills or ()}
    functions: list[Any] = [suite.background, *(template.build for template in suite.templates.values())]
    functions += [backend.simulator.check for backend in backends if isinstance(backend, SimulatedBackend)]
    for function in filter(None, [*functions, *(tool.function for tool in tools)]):
        for code in (function, inspect.getmodule(function)):
            with suppress(OSError, TypeError):
                sources.add(inspect.getsource(code))  # type: ignore[arg-type]
    return [suite.id, *sorted(sources)]
