"""What the actions need of a phone with a screen, whether it is simulated or real."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn

from agentlab.emulator.phone import INSTRUCTIONS, NO_SCREENSHOTS
from agentlab.emulator.screen.nodes import Windows
from agentlab.episode import Environment
from agentlab.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

Button = Literal["back", "home", "menu", "enter"]


class ShellResult(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    status: int = 0


class Device(Environment):
    """An environment whose `tools` are the phone's API and the assistant's, with a screen and a shell beside them.

    A request that the phone turns down raises `ToolError`. A broken device raises `EnvironmentFailure`. `close` undoes
    what the task changed on a real phone, and never fails.
    """

    instructions = INSTRUCTIONS
    size: tuple[int, int]  # the display's width and height, as of the last call of `windows`

    def picture(self, marks: bool = False) -> NoReturn:
        raise InputError(NO_SCREENSHOTS)

    @abstractmethod
    def windows(self) -> Windows:
        """The screen, once it has settled."""

    @abstractmethod
    def screenshot(self) -> "Image":
        """In the pixels of the windows' bounds."""

    @abstractmethod
    def tap(self, x: int, y: int) -> None: ...

    @abstractmethod
    def double_tap(self, x: int, y: int) -> None: ...

    @abstractmethod
    def long_press(self, x: int, y: int, seconds: float) -> None: ...

    @abstractmethod
    def drag(self, x: int, y: int, x2: int, y2: int) -> None: ...

    @abstractmethod
    def type(self, text: str, clear: bool) -> None:
        """Add text to the end of the focused field, or replace what it holds."""

    @abstractmethod
    def press(self, button: Button) -> None: ...

    @abstractmethod
    def open(self, app: str) -> None:
        """By its name or its package."""

    @abstractmethod
    def wait(self, seconds: float) -> None: ...

    @abstractmethod
    def shell(self, command: str) -> ShellResult: ...
