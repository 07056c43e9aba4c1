"""Declared tools, and how a phone reaches whatever answers for them."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import Tool, ToolError
from agentlab.episode import Action, Observation, ToolSpec

if TYPE_CHECKING:
    from agentlab.emulator.outside.declarations import Declaration

MAX_DEPTH = 64  # of schemas, arguments and results
TOOL_ERROR = "tool_error"  # the code with which a backend turns a call down
NOT_ASKED = "(no reply: this phone is not connected to the tool's backend)"


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [x for v in level if isinstance(v, dict | list) for x in (v.values() if isinstance(v, dict) else v)]
    return bool(level)


class Session(Protocol):
    """One episode's use of a backend."""

    def answer(self, phone: Phone, tool: "DeclaredTool", action: Action) -> str:
        """A call that is turned down raises `ToolError`. A backend that broke raises `EnvironmentFailure`."""

    def close(self) -> None: ...


class Backend(Protocol):
    identity: str  # what a cached result depends on

    @property
    def capacity(self) -> int | None:
        """How many episodes it serves at a time."""

    def open(self) -> Session: ...


@dataclass(frozen=True, kw_only=True)
class DeclaredTool(Tool):
    declaration: "Declaration"

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.declaration.name, self.declaration.description, self.declaration.parameters.document)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.declaration.parameters.arguments(arguments)


def with_defaults(declaration: "Declaration", arguments: Mapping[str, Any]) -> dict[str, Any]:
    properties = declaration.parameters.document["properties"]
    return {**arguments, **{n: p["default"] for n, p in properties.items() if "default" in p and n not in arguments}}


def recording(declaration: "Declaration") -> Callable[..., str]:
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
            phone.add(declaration.name, **with_defaults(declaration, arguments))
        return text

    return call


class Connections:
    """A phone's sessions, each opened at the first call that needs it."""

    def __init__(self) -> None:
        self._sessions: dict[Backend, Session] = {}
        weakref.finalize(self, _close, self._sessions)

    def answer(self, phone: Phone, tool: Tool, action: Action) -> str:
        assert isinstance(tool, DeclaredTool)
        if tool.backend not in self._sessions:
            self._sessions[tool.backend] = tool.backend.open()
        return self._sessions[tool.backend].answer(phone, tool, action)

    def forked(self) -> None:
        return None

    def close(self) -> None:
        _close(self._sessions)


def _close(sessions: dict[Backend, Session]) -> None:
    while sessions:
        sessions.popitem()[1].close()


@dataclass(frozen=True)
class Recorded:
    """Answers as the backends did in an episode, for as long as the phone is given that episode's calls."""

    calls: Sequence[tuple[Action, Observation]]

    def answer(self, phone: Phone, tool: Tool, action: Action) -> str:
        for made, seen in self.calls[len(phone.calls) :][:1]:
            if made.name == action.name:
                if seen.error:
                    raise ToolError(seen.error, seen.text)
                return seen.text
        return NOT_ASKED

    def forked(self) -> Self:
        return self

    def close(self) -> None:
        """Nothing is held."""
