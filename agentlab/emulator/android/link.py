"""The connection to one phone. What changes the phone is sent once, and only what reads it is tried again."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from agentlab.emulator.android.discovery import AdbServer
from agentlab.emulator.device import ShellResult
from agentlab.emulator.tools import ToolError
from agentlab.errors import EnvironmentFailure

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")

_LOCKED = re.compile(r"(mDreamingLockscreen|mShowingLockscreen|isKeyguardShowing)=true")


class Overrun(EnvironmentFailure):
    """No whole answer came in time."""


class Link:
    """`timeout` bounds each request, in seconds. One thread uses a link at a time."""

    def __init__(self, serial: str, server: AdbServer, timeout: float) -> None:
        from agentlab.emulator.android import clients

        self.serial, self.timeout = serial, timeout
        self.wireless = bool(re.search(r":\d+$|\._tcp", serial))
        self.served = False  # known once `check` has passed
        self._clients = clients
        self._client = clients.Client(*server, timeout)
        self._adb = clients.Adb(self._client, serial)
        self._automator = clients.Automator(self._adb)
        self._running = False

    def check(self) -> None:
        """Make sure that the phone answers, and is awake and unlocked."""
        try:
            awake = self.read("deviceInfo")["screenOn"]
        except EnvironmentFailure:
            self._automator.stop_uiautomator(wait=False)  # one that hangs would else be found running for ever
            raise
        self.served = self._twice(self._is_served)
        if not awake:
            self.send("wakeUp")
        if _LOCKED.search(self.ask("dumpsys", "window")):
            self.run("wm", "dismiss-keyguard")  # opens only a lock screen that has no secret
            if _LOCKED.search(self.ask("dumpsys", "window")):
                raise EnvironmentFailure(f"{self.serial}: the screen is locked; unlock it")

    def send(self, method: str, *parameters: Any, lasting: float = 0) -> Any:
        """Call uiautomator2's server once. `lasting` is the time that the call is meant to take."""
        with self._automating(method, lasting):
            return self._automator.jsonrpc_call(method, parameters)

    def read(self, method: str, *parameters: Any) -> Any:
        return self._twice(lambda: self.send(method, *parameters))

    def shell(self, line: str) -> ShellResult:
        with self._guard("a shell command"):
            result = self._adb.shell2(line, v2=True)
        return ShellResult(result.stdout or ("" if result.stderr else result.output), result.stderr, result.returncode)

    def run(self, *words: str) -> ShellResult:
        """Run a command once, with every word quoted."""
        return self.shell(shlex.join(words))

    def ask(self, *words: str) -> str:
        """The output of a command that changes nothing."""
        return self._twice(lambda: self.run(*words)).stdout.strip()

    def screenshot(self) -> "Image":
        def take() -> "Image":
            with self._automating("a screenshot"):
                return self._automator.screenshot().convert("RGB")

        return self._twice(take)

    def close(self) -> None:
        """Stop uiautomator2's server, if this link started it."""
        self._running = False
        self._automator.close()

    def _is_served(self) -> bool:
        with self._automating("a health check"):
            try:
                return self._automator.jsonrpc_call("agentlab.served", ()) is True
            except self._clients.exceptions.RPCUnknownError:
                return False

    def _twice(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except EnvironmentFailure:
            return read()

    @contextmanager
    def _automating(self, what: str, lasting: float = 0) -> Iterator[None]:
        if not self._running:
            with self._guard("the start of uiautomator2"):
                self._automator.start()
            self._running = True
        with self._guard(what, lasting):
            yield

    @contextmanager
    def _guard(self, what: str, lasting: float = 0) -> Iterator[None]:
        self._client.timeout = self.timeout + lasting
        try:
            yield
        except self._clients.exceptions.UiObjectNotFoundError:
            raise ToolError("stale", "the field is no longer on the screen") from None
        except self._clients.OVERRUN as error:
            self._running = False
            raise Overrun(f"{self.serial}: no answer to {what} in {self._client.timeout:g} s") from error
        except self._clients.BROKEN as error:
            self._running = False
            cause = str(error.args[0] if error.args and isinstance(error.args[0], str) else error)[:300]
            raise EnvironmentFailure(f"{self.serial}: {what} failed: {cause or type(error).__name__}") from error
