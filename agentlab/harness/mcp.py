"""The phone as an MCP server, so that any MCP client can be the agent."""

import asyncio
import base64
import random
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from agentlab import __version__
from agentlab.emulator.screen.environment import ASSISTANT_TOOLS
from agentlab.episode import Action, Environment, Episode, Image, Reply
from agentlab.errors import InputError, RunError
from agentlab.harness.harness import Harness
from agentlab.harness.rollout import Rollout
from agentlab.tasks import Draw, Suite, Task, load_suite
from agentlab.tasks.backends import OwnBackends
from agentlab.tasks.tool_backends.mcp_client import require_mcp

__all__ = ["McpPhone"]

FREE_INSTRUCTIONS = "These tools operate a simulated phone."
ENDED = "the episode has ended"


class McpPhone:
    """One episode of a task. Given a suite, it is that suite's phone with no goal, no budgets and no way to stop.

    The client is sent what a policy is shown, and never the state, the checks or the verdict.
    """

    def __init__(
        self,
        task: Task | Suite | str = "core",
        harness: Harness | None = None,
        environment: Callable[[Task], Environment] | None = None,
    ) -> None:
        require_mcp()
        harness = harness or Harness()
        hidden = () if isinstance(task, Task) else (*ASSISTANT_TOOLS, "terminate")
        if harness.team:
            raise InputError("an MCP client is a single agent, so the harness must have no team")
        if not isinstance(task, Task):
            task = _free(load_suite(task))
            harness = replace(harness, instructions=FREE_INSTRUCTIONS, max_turns=sys.maxsize, max_repeats=sys.maxsize)
        if task.sub_agents or task.says:
            raise InputError(f"{task.template or task.goal} has sub-agents or a user who speaks, and MCP has neither")
        self._rollout = Rollout(task, harness, 0, environment or OwnBackends([task]))
        if self._rollout.stop:
            self._rollout.close()
            raise RunError(self._rollout.episode().verdict.reason)
        context = self._rollout.context()
        self._tools, self._hidden = [tool for tool in context.tools if tool.name not in hidden], hidden
        self._opening = [*context.messages[0].parts, *context.messages[1].parts]
        writes = {name: tool.writes for app in task.apps for name, tool in app.tools.items()}
        self._reads = {name for name in writes if not writes[name] and name not in ASSISTANT_TOOLS}
        self._turn = threading.Lock()
        self._ended: Episode | None = None
        self._http: tuple[Any, threading.Thread] | None = None

    def serve_stdio(self) -> None:
        """Serve on standard input and output, until the client closes them."""
        from mcp import stdio_server

        async def serve() -> None:
            server = self._server()
            async with stdio_server() as streams:
                await server.run(*streams, server.create_initialization_options())

        asyncio.run(serve())

    def serve_http(self, port: int = 0) -> str:
        """Serve streamable HTTP on loopback from a thread, until `close`. Returns the URL. Port 0 is any free one."""
        import uvicorn

        if self._http:
            raise InputError("this phone is already being served")
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port}: {getattr(error, 'strerror', None) or error}") from None
        # For a loopback host the SDK turns down other Host and Origin headers, so no web page can reach the phone.
        app = self._server().streamable_http_app(host="127.0.0.1", stateless_http=True, json_response=True)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._http = server, threading.Thread(target=server.run, args=([listener],), name="mcp phone", daemon=True)
        self._http[1].start()
        return url

    def episode(self) -> Episode:
        """The record so far, judged as it stands."""
        with self._turn:
            return self._ended or self._rollout.episode("mcp")

    def close(self) -> None:
        if self._http:
            self._http[0].should_exit = True
            self._http[1].join()
        with self._turn:
            self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _end(self) -> None:
        if not self._ended:
            try:
                self._ended = self._rollout.episode("mcp")
            finally:
                self._rollout.close()

    def _call(self, action: Action) -> tuple[list[object], bool] | None:
        """The parts of the answer, and whether it is an error. None once the environment has failed."""
        with self._turn:
            rollout = self._rollout
            if self._ended:
                return None if self._ended.success is None else ([f"error: {ENDED}"], True)
            if action.name in self._hidden:
                return [f"error: no tool named {action.name}"], True
            rollout.advance(Reply((action,)))
            if rollout.stop:
                self._end()
            if rollout.stop == "environment_error":
                return None
            seen = rollout.turns[-1].observations[-1]
            note = [f"{ENDED}: {rollout.stop}"] if rollout.stop and not seen.ends else []
            pictured = rollout.harness.screenshots != "none"
            return [*(rollout.context().messages[-1].parts if pictured else [str(seen)]), *note], bool(seen.error)

    def _server(self) -> Any:
        from mcp import MCPError, types
        from mcp.server import Server

        opening = "\n".join(part.strip() for part in self._opening if isinstance(part, str) and part)

        async def list_tools(context: Any, params: Any) -> Any:
            return types.ListToolsResult(
                tools=[
                    types.Tool(
                        name=tool.name,
                        description=tool.description,
                        input_schema=tool.parameters,
                        annotations=types.ToolAnnotations(read_only_hint=tool.name in self._reads),
                    )
                    for tool in self._tools
                ]
            )

        async def call_tool(context: Any, params: Any) -> Any:
            answer = await asyncio.to_thread(self._call, Action(params.name, params.arguments or {}))
            if answer is None:
                raise MCPError(types.INTERNAL_ERROR, "the phone has failed")
            return types.CallToolResult(content=[_content(part) for part in answer[0]], is_error=answer[1])

        async def list_prompts(context: Any, params: Any) -> Any:
            return types.ListPromptsResult(prompts=[types.Prompt(name="task", description="What to do on the phone")])

        async def get_prompt(context: Any, params: Any) -> Any:
            if params.name != "task":
                raise MCPError(types.INVALID_PARAMS, f"no prompt named {params.name}")
            parts = [opening, *(part for part in self._opening if isinstance(part, Image))]
            return types.GetPromptResult(
                messages=[types.PromptMessage(role="user", content=_content(p)) for p in parts]
            )

        return Server(
            "agentlab",
            version=__version__,
            instructions=opening,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
            on_list_prompts=list_prompts,
            on_get_prompt=get_prompt,
        )


def _content(part: object) -> Any:
    from mcp import types

    if isinstance(part, Image):
        return types.ImageContent(data=base64.b64encode(part.png).decode(), mime_type="image/png")
    return types.TextContent(text=str(part))


def _free(suite: Suite) -> Task:
    draw = Draw(random.Random(0), novel=False)
    if suite.background:
        suite.background(draw)
    return Task("", suite.apps, draw.state, suite=suite.id)
