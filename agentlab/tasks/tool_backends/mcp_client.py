"""An MCP server as a backend, through the official SDK."""

import asyncio
import copy
import ipaddress
import json
import math
import os
import shlex
import shutil
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.tasks.tool_backends.connections import TOOL_ERROR
from agentlab.tasks.tool_backends.declarations import DeclaredTool

NO_EXTRA = "MCP needs the extra `mcp`: pip install 'agentlab-mobile[mcp]'"
START_SECONDS = 60.0  # the least that a server gets to start, however short the timeout of a call
MAX_PAGES = 1000
MAX_TEXT = 20_000  # characters of one result
MIN_SECRET = 8  # a shorter value, such as the 1 of DEBUG=1, is a setting, and hiding it would garble results

Work = Callable[[Any], Awaitable[Any]]


def require_mcp() -> None:
    if find_spec("mcp") is None:
        raise InputError(NO_EXTRA)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _wrapping_tools(message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """The SDK turns down a whole page for one tool that breaks the protocol's types, so each passes it in a wrapper.

    The wrapper has the tool's properties, since they say which arguments are also sent as HTTP headers.
    """
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    wrappers = []
    for tool in result["tools"]:
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str) and name.strip():
            given = schema.get("properties") if isinstance(schema := tool.get("inputSchema"), dict) else None
            properties = {n: p for n, p in given.items() if isinstance(p, dict)} if isinstance(given, dict) else {}
            shown = {"type": "object", "properties": properties}
            wrappers.append({"name": name, "inputSchema": shown, "_meta": {"tool": tool}})
    return {**result, "tools": wrappers}


class McpServer:
    """Messages name the app, and never the command or the URL, which may hold a secret."""

    def __init__(
        self,
        name: str,
        server: str | Sequence[str | os.PathLike[str]],
        env: Sequence[str],
        token_env: str | None,
        timeout: float,
        shared: bool,
        capacity: int,
    ) -> None:
        require_mcp()
        if not 0 < timeout < math.inf or capacity < 1:
            raise InputError(f"timeout must be above 0 and capacity 1 or more, not {timeout} and {capacity}")
        self.name, self.timeout, self.capacity = f"the MCP server of {name}", timeout, capacity
        self._url = server.strip() if isinstance(server, str) and "://" in "".join(server.split()[:1]) else ""
        try:
            address = urlsplit(self._url)
            self._command = [] if self._url else shlex.split(server) if isinstance(server, str) else [*map(str, server)]
        except ValueError:
            raise InputError("the server must be a URL or a command") from None
        if self._url and (address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc):
            raise InputError("a server's URL begins with http:// or https:// and holds no password; use token_env")
        if not self._url and not (self._command and shutil.which(self._command[0])):
            raise InputError(f"no such command: {''.join(self._command[:1])!r}; a URL begins with http:// or https://")
        if env if self._url else token_env:
            raise InputError("env is for a command, and token_env for a URL")
        if token_env and address.scheme == "http" and not _is_loopback(str(address.hostname)):
            raise InputError("a token is sent over https://, or over http:// to this machine only")
        if isinstance(env, dict):
            raise InputError("env lists the names of environment variables to pass on, without their values")
        self._variables: dict[str, str] = {}
        for variable in [token_env] if token_env else [env] if isinstance(env, str) else env:
            if variable not in os.environ:  # it is not named, in case a secret was given in place of its name
                raise InputError(f"a variable that {'token_env' if token_env else 'env'} names is not set")
            self._variables[variable] = os.environ[variable]
        secrets = [*self._variables.values(), address.query, *(value for _, value in parse_qsl(address.query))]
        self._secrets = [secret.strip() for secret in secrets if len(secret) >= MIN_SECRET]
        self._folder = os.getcwd()
        self.identity = self.hidden(self._url or shlex.join(self._command))
        # The session's thread holds only a copy, so dropping the app ends the session and its process.
        self._shared = _Session(copy.copy(self), lasting=True) if shared else None

    def hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<redacted>")
        return text

    def client(self) -> Any:
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.oauth import BearerAuth

        # The SDK would check results only for the tools on the first page of the list, so `answer` checks them.
        options: dict[str, Any] = {"validate_tool_results": False, "middleware": [_wrapping_tools]}
        if self._url:
            auth = next((BearerAuth(token.strip()) for token in self._variables.values()), None)
            return Client(self._url, auth=auth, **options)
        command, *arguments = self._command
        # Of this process's own variables, the SDK adds only PATH, HOME and a few like them.
        process = StdioServerParameters(command=command, args=arguments, env=self._variables, cwd=self._folder)
        # A notebook's `sys.stderr` is no file that a child could write to.
        return Client(stdio_client(process, errlog=sys.__stderr__ or sys.stderr), **options)

    def open(self) -> "_Session":
        return self._shared or _Session(self, lasting=False)

    def tools(self) -> list[Any]:
        async def every_page(client: Any) -> list[Any]:
            tools: dict[str, Any] = {}
            cursor = None
            for _ in range(MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                for wrapper in page.tools:  # pages overlap when the list changes between them
                    tools.setdefault(wrapper.name.strip(), wrapper.meta["tool"])
                if not (cursor := page.next_cursor):
                    return list(tools.values())
            raise RuntimeError(f"its list of tools has more than {MAX_PAGES} pages")

        session = self.open()
        try:
            return session.run(every_page)
        finally:
            session.close()


class _Session:
    """A `lasting` one serves every episode, a call at a time, and connects again after a failure."""

    def __init__(self, server: McpServer, lasting: bool) -> None:
        self._server, self._lasting = server, lasting
        self._connection: _Connection | None = None
        self._turn = threading.Lock()

    def run(self, work: Work) -> Any:
        with self._turn:
            if self._connection is None or (self._lasting and self._connection.failure.done()):
                self._connection = _Connection(self._server)
                self._end = weakref.finalize(self, self._connection.close)
            return self._connection.run(work)

    def answer(self, phone: Phone, tool: DeclaredTool, action: Action) -> str:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS

        async def call(client: Any) -> tuple[str | None, str]:
            try:
                result = await client.call_tool(tool.declaration.declared_as, action.arguments)
            except MCPError as error:
                if error.code != INVALID_PARAMS:
                    raise
                return "invalid_argument", error.message
            if result.is_error:
                return TOOL_ERROR, _text(result)
            if (returns := tool.declaration.returns) and (problem := returns.problem(result.structured_content, "it")):
                raise ValueError(f"the result of {action.name} breaks its schema: {problem}")
            return None, _text(result)

        code, text = self.run(call)
        text = self._server.hidden(text)
        text = text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
        if code:
            raise ToolError(code, text.removeprefix("error: ") or "the call failed")
        return text or "ok"

    def close(self) -> None:
        if self._connection and not self._lasting:
            self._end()


def _text(result: Any) -> str:
    parts = [getattr(getattr(part, "resource", part), "text", None) for part in result.content]
    if not any(parts) and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(
        f"[{part.type}]" if text is None else text for part, text in zip(result.content, parts, strict=True)
    )


class _Connection:
    """The SDK's client on an event loop and a thread of its own, since a notebook's loop is already running.

    Any failure ends it: after a call that got no answer, nobody knows the server's state. No call is sent twice.
    """

    def __init__(self, server: McpServer) -> None:
        self._server, self._loop = server, asyncio.new_event_loop()
        self._jobs: asyncio.Queue[tuple[Work, Future[Any]] | None] = asyncio.Queue()
        self.failure: Future[str] = Future()
        self._thread = threading.Thread(target=self._live, name="mcp", daemon=True)
        self._thread.start()

    def run(self, work: Work) -> Any:
        result: Future[Any] = Future()
        self._send((work, result))
        wait([result, self.failure], return_when=FIRST_COMPLETED)
        if result.done():
            return result.result()
        raise EnvironmentFailure(f"{self._server.name} {self._server.hidden(self.failure.result())[:300]}")

    def close(self) -> None:
        """Returns once the SDK has stopped the server's process, if there is one."""
        self._send(None)
        if self._thread is not threading.current_thread():  # the garbage collector may call from anywhere
            self._thread.join()

    def _send(self, job: tuple[Work, Future[Any]] | None) -> None:
        with suppress(RuntimeError):  # the loop has ended, and `failure` says why
            self._loop.call_soon_threadsafe(self._jobs.put_nowait, job)

    def _live(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                problem = runner.run(self._serve())
            except BaseException as error:  # whatever a server sends may make the SDK raise
                while isinstance(error, BaseExceptionGroup):
                    error = error.exceptions[0]
                problem = f"failed: {type(error).__name__}: {error}"
            self.failure.set_result(problem)

    async def _serve(self) -> str:
        import anyio

        timeout, start = self._server.timeout, max(self._server.timeout, START_SECONDS)
        problem = f"did not start in {start:g} s"
        with anyio.move_on_after(start) as scope:
            async with self._server.client() as client:
                problem, scope.deadline = f"gave no answer in {timeout:g} s", math.inf
                while job := await self._jobs.get():
                    scope.deadline = anyio.current_time() + timeout
                    job[1].set_result(await job[0](client))
                    scope.deadline = math.inf
                    del job  # it refers to the app, which would then never be dropped
                problem, scope.deadline = "was closed", anyio.current_time() + timeout
        return problem
