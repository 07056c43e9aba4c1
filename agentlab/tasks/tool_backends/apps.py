"""Apps whose tools come from JSON schemas or from an MCP server."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from agentlab.emulator import App, Phone, ToolError
from agentlab.episode import Action, Observation, Policy, Record
from agentlab.errors import InputError
from agentlab.tasks.tool_backends.connections import NOT_ASKED, Backend
from agentlab.tasks.tool_backends.declarations import Declaration, DeclaredTool, names_among, read_declarations
from agentlab.tasks.tool_backends.mcp_client import McpServer
from agentlab.tasks.tool_backends.simulator import SimulatedBackend, Simulator


def schema_app(
    name: str,
    schemas: str | os.PathLike[str] | Sequence[Any] | Mapping[str, Any],
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    simulator: Simulator | Policy | str | None = None,
    tables: Mapping[str, Mapping[Any, Record]] | None = None,
    only: Collection[str] | None = None,
    reads: Collection[str] = (),
    commits: Collection[str] = (),
) -> App:
    """An app from a list of tools as OpenAI, MCP or DroidCall write it, or from a JSON or JSON Lines file of them.

    A tool in `functions` is called as `f(phone, **arguments)`, like any Python tool. The `simulator` answers for the
    others, and is shown `tables`. Without one, a write whose schema declares no result answers `ok`. A tool is a write
    unless `reads` names it or its `readOnlyHint` is true, and those in `commits` need approval. An accepted write that
    has no function becomes a record of its arguments, in the table of the tool's name.

    A tool that cannot be read is left out with a warning, unless `only` names it or none is left. A name that no call
    format can write, or that the assistant has, is changed: `get weather` to `get_weather`, and `done` to `tool_done`.
    A file holds up to 16 MiB, 10,000 tools and 64 levels, and a call 100,000 characters.
    """
    declared = {declaration.name: declaration for declaration in read_declarations(schemas, only)}
    functions, backend = functions or {}, None
    names_among(functions, declared)
    if simulator is not None:
        backend = SimulatedBackend(
            simulator if isinstance(simulator, Simulator) else Simulator(simulator), [*(tables or ())]
        )
    backends = {n: backend for n, d in declared.items() if backend and n not in functions and not d.returns_nothing}
    app = _app(App(name), tables or {}, declared, functions, backends, reads, commits)
    unanswered = [n for n, d in declared.items() if n not in (*functions, *backends) and not d.returns_nothing]
    if unanswered := [n for n in unanswered if declared[n].returns or not app.tools[n].writes]:
        listed = ", ".join(unanswered[:3]) + f" and {len(unanswered) - 3} more" * (len(unanswered) > 3)
        raise InputError(f"app {name}: nothing gives the results of {listed}; pass a simulator, functions, or only")
    return app


def mcp_app(
    name: str,
    server: str | Sequence[str | os.PathLike[str]],
    *,
    only: Collection[str] | None = None,
    reads: Collection[str] = (),
    commits: Collection[str] = (),
    env: Sequence[str] = (),
    token_env: str | None = None,
    timeout: float = 30.0,
    shared: bool = False,
    capacity: int = 8,
) -> App:
    """An app with the tools of an MCP server: a command that speaks on stdio, or the URL of streamable HTTP.

    The server is asked for its tools at once. Each episode then has a session of its own, which for a command is a new
    process, unless the session is `shared`. `capacity` episodes run at a time, and `timeout` bounds each call.
    `env` names the environment variables that a command gets, and `token_env` the one with a URL's bearer token.
    Their values are removed from results and errors if they have 8 characters or more. A result is cut at 20,000.
    """
    try:
        backend = McpServer(name, server, env, token_env, timeout, shared, capacity)
        declared = {declaration.name: declaration for declaration in read_declarations(backend.tools(), only)}
    except InputError as error:
        raise InputError(f"app {name}: {error}") from None
    return _app(App(name), {}, declared, {}, dict.fromkeys(declared, backend), reads, commits)


def _app(
    app: App,
    tables: Mapping[str, Mapping[Any, Record]],
    declared: Mapping[str, Declaration],
    functions: Mapping[str, Callable[..., Any]],
    backends: Mapping[str, Backend],
    reads: Collection[str],
    commits: Collection[str],
) -> App:
    reads, commits = names_among(reads, declared), names_among(commits, declared)
    app.tables.update(tables)
    for name, declaration in declared.items():
        if name in reads and name in commits:
            raise InputError(f"app {app.name}: {name} is in both reads and commits")
        writes = name in commits or not (name in reads or declaration.read_only)
        if writes and name not in functions:
            if name in tables:
                raise InputError(f"app {app.name}: the table {name!r} is taken by the calls of the tool of that name")
            app.tables[name] = {}
        function = _calling(declaration, functions[name]) if name in functions else _recording(declaration)
        app.tools[name] = DeclaredTool(
            function, app.name, writes, name in commits, backends.get(name), declaration=declaration
        )
    return app


def _recording(declaration: Declaration) -> Callable[..., str]:
    """The function of a tool that has none.

    A write that is accepted becomes a record in the table of the tool's name. The record holds the arguments and
    nothing of the reply, so what a backend invents cannot pass a check.
    """

    def call(phone: Phone, /, **arguments: Any) -> str:
        tool = phone.registry[declaration.name]
        if tool.backend is None:
            text = "ok"
        else:
            action = Action(declaration.name, arguments)
            text = phone.outside.answer(phone, tool, action) if phone.outside else NOT_ASKED
        if tool.writes:
            phone.add(declaration.name, **declaration.with_defaults(arguments))
        return text

    return call


def _calling(declaration: Declaration, function: Callable[..., Any]) -> Callable[..., str | Observation]:
    schema = declaration.parameters.document
    required = declaration.with_defaults(dict.fromkeys(schema.get("required", ())))
    try:
        for arguments in (required, required | dict.fromkeys(schema["properties"])):
            inspect.signature(function).bind(None, **arguments)
    except TypeError as error:
        raise InputError(f"the function of {declaration.name} must take the phone and its arguments: {error}") from None

    @functools.wraps(function)
    def call(phone: Phone, /, **arguments: Any) -> str | Observation:
        try:  # a schema may allow names that it does not list
            bound = inspect.signature(function).bind(phone, **declaration.with_defaults(arguments))
        except TypeError as error:
            raise ToolError("invalid_argument", str(error)) from None
        result = function(*bound.args, **bound.kwargs)
        if isinstance(result, str | Observation):
            return result
        return "ok" if result is None else json.dumps(result, ensure_ascii=False, default=str)

    return call
