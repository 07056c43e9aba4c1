"""What the actions need of a phone with a screen, whether it is simulated or real."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from agentlab.emulator.screen.nodes import Windows
from agentlab.episode import Action, Environment, Observation

if TYPE_CHECKING:
    from PIL.Image import Image

Button = Literal["back", "home", "menu", "enter"]


class ShellResult(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    status: int = 0


class Device(Environment, Protocol):
    """An environment whose `tools` are the phone's API and the assistant's, with a screen and a shell beside them.

    A request that the phone turns down raises `ToolError`. A broken device raises `EnvironmentFailure`.
    """

    real: bool  # whether a sensitive action needs an explicit approval
    repeatable: bool  # whether an episode may start again elsewhere, even after a sensitive action

    @property
    def size(self) -> tuple[int, int]:
        """The display's width and height, as of the last call of `windows`."""

    def sensitive(self, action: Action) -> Action | None:
        """What a call of one of its tools would do, if that needs the user's approval."""

    def note(self, action: Action, observation: Observation) -> None:
        """Add to the evidence a call that did not run, such as one that the user declined."""

    def close(self) -> None:
        """Undo what the task changed on a real phone, and let go of it. It may be called twice, and never fails."""

    def windows(self) -> Windows:
        """The screen, once it has settled."""

    def screenshot(self) -> "Image":
        """In the pixels of the windows' bounds."""

    def tap(self, x: int, y: int) -> None: ...

    def double_tap(self, x: int, y: int) -> None: ...

    def long_press(self, x: int, y: int, seconds: float) -> None: ...

    def drag(self, x: int, y: int, x2: int, y2: int) -> None: ...

    def type(self, text: str, clear: bool) -> None:
        """Add text to the end of the focused field, or replace what it holds."""

    def press(self, button: Button) -> None: ...

    def open(self, app: str) -> None:
        """By its name or its package."""

    def wait(self, seconds: float) -> None: ...

    def shell(self, command: str) -> ShellResult: ...
