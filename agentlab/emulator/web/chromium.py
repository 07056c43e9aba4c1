"""The one Chromium of this process, which all episodes share. Each has a context of its own in it.

Playwright runs on an event loop and a thread of its own, since a notebook's loop is already running and episodes are
stepped from any thread. Its driver closes the browser when this process ends, however it ends.

All traffic goes to a proxy that never answers, except that to a context's own hosts. Unlike a filter on requests, this
also holds for redirects, workers and WebSockets.
"""

import asyncio
import atexit
import os
import shutil
import socket
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

from agentlab.errors import EnvironmentFailure, InputError

T = TypeVar("T")

SETTING = "AGENTLAB_CHROMIUM"
# The first loads a page in half the time.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
NO_EXTRA = "the browser needs the extra `web`: pip install 'agentlab-mobile[web]'"
FLAGS = (
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
)
VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "XDG_RUNTIME_DIR")  # the others may hold secrets
TIMEOUT = 60.0  # seconds for one action, after which the page counts as hung


def executable() -> str:
    if not find_spec("playwright"):
        raise InputError(NO_EXTRA)
    if (given := os.environ.get(SETTING)) and not shutil.which(given):
        raise InputError(f"{SETTING}: {given} is not a program")
    if not (found := next(filter(None, map(shutil.which, [given] if given else NAMES)), None)):
        raise InputError(f"no Chromium on PATH; install it (on Debian: apt-get install chromium), or set {SETTING}")
    return found


class Chromium:
    def __init__(self) -> None:
        self._loop, self._starting = asyncio.new_event_loop(), asyncio.Lock()
        self._playwright: Any = None
        self.browser: Any = None
        self.spare: dict[object, list[Any]] = {}  # contexts that a later episode may take over
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))  # it keeps the port and never listens, so every connection is refused
        threading.Thread(target=self._loop.run_forever, name="chromium", daemon=True).start()
        atexit.register(self.close)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        from playwright.async_api import Error

        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, TIMEOUT), self._loop).result()
        except TimeoutError:
            raise EnvironmentFailure(f"the browser gave no answer in {TIMEOUT:g} s") from None
        except Error as error:
            raise EnvironmentFailure(f"the browser failed: {error.message.splitlines()[0][:200]}") from None

    async def context(self, hosts: Sequence[str], size: tuple[int, int]) -> Any:
        """A browser that has crashed is started again."""
        async with self._starting:
            if not (self.browser and self.browser.is_connected()):
                await self._launch()
        return await self.browser.new_context(
            proxy=self._proxy(hosts),
            viewport={"width": size[0], "height": size[1]},
            locale="en-US",
            timezone_id="UTC",
            accept_downloads=False,
            service_workers="block",
        )

    async def _launch(self) -> None:
        from playwright.async_api import async_playwright

        self.spare.clear()
        self._playwright = self._playwright or await async_playwright().start()
        self.browser = await self._playwright.chromium.launch(
            executable_path=executable(),
            args=FLAGS,
            proxy=self._proxy(()),
            env={name: os.environ[name] for name in VARIABLES if name in os.environ},
            chromium_sandbox=os.geteuid() != 0,  # which it does not have for root
            handle_sigint=False,
        )

    def _proxy(self, hosts: Sequence[str]) -> dict[str, str]:
        """By default loopback would pass by the proxy. A later rule overrides an earlier one."""
        server = f"http://127.0.0.1:{self._dead_end.getsockname()[1]}"
        return {"server": server, "bypass": ",".join(["<-loopback>", *hosts])}

    def close(self) -> None:
        playwright, self._playwright, self.browser = self._playwright, None, None
        if playwright:
            with suppress(EnvironmentFailure):
                self.run(playwright.stop())


_making = threading.Lock()
_one = cache(Chromium)


def shared() -> Chromium:
    with _making:
        return _one()
