"""A hash of the user's own code as it is in memory: a suite, what it reaches, and what has been patched into agentlab.

Files would not do. A notebook's cell has none, and a kernel may still hold a module whose file has been edited.
"""

import sys
from collections.abc import Iterator
from typing import Any

from agentlab.digest import digest, is_own, unwrapped
from agentlab.experiments.fingerprint import PRESENTATION, fingerprint, input_fingerprint
from agentlab.tasks import Suite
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


def _file(word: str) -> str | None:
    return input_fingerprint(word) if word.endswith((".py", ".js", ".mjs", ".ts", ".sh")) else None
