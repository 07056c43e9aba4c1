"""Finding a suite by its name."""

import importlib
import os
import sys

from agentlab.errors import InputError, unknown
from agentlab.tasks.android import android
from agentlab.tasks.core import core
from agentlab.tasks.rough import rough
from agentlab.tasks.suite import Suite

BUILT_IN = {"core": core, "rough": rough, "android": android}


def load_suite(name: str | Suite) -> Suite:
    """A built-in suite, or `module:variable` for one in a module that is installed or in the working folder."""
    if isinstance(name, Suite):
        return name
    module_name, colon, variable = name.partition(":")
    if not colon:
        for suite in BUILT_IN.values():
            if name.lower() in (suite.name, suite.id):
                return suite
        raise unknown("suite", name, [*BUILT_IN, "module:variable"])
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"suite {name}: cannot import {module_name!r}: {type(error).__name__}: {error}") from error
    suites = {key: value for key, value in vars(module).items() if isinstance(value, Suite)}
    if variable not in suites:
        raise InputError(
            f"suite {name}: {module_name} has no Suite named {variable!r}; it has {list(suites) or 'none'}"
        )
    if not suites[variable].templates:
        raise InputError(f"suite {name}: it has no templates")
    return suites[variable]
