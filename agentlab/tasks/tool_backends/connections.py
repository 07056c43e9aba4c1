"""How a phone reaches the backends of its tools, or what they answered in a recorded episode."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import Tool, ToolError
from agentlab.episode import Action, Observation

TOOL_ERROR = "tool_error"  # the code with which a backend turns a call down
NOT_ASKED = "(no reply: this phone is not connected to the tool's backend)"


class Session(Protocol):
    """One episode's use of a backend."""

    def answer(self, phone: Phone, tool: Any, action: Action) -> str:
        """`tool` is a `DeclaredTool`. A call that is turned down raises `ToolError`,
        and a backend that broke raises `EnvironmentFailure`.
        """

    def close(self) -> None: ...


class Backend(Protocol):
    identity: str  # what a cached result depends on

    @property
    def capacity(self) -> int | None:
        """How many episodes it serves at a time."""

    def open(self) -> Session: ...


class Connections:
    """A phone's sessions, each opened at the first call that needs it."""

    def __init__(self) -> None:
        self._sessions: dict[Backend, Session] = {}
        weakref.finalize(self, _close, self._sessions)

    def answer(self, phone: Phone, tool: Tool, action: Action) -> str:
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
