"""Pages on loopback, since a browser here may never open a local file."""

import threading
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self


class LocalServer(ThreadingHTTPServer):
    """Serves at `url`, on a free port, until it is closed or the process ends."""

    request_queue_size = 256

    def __init__(self, handler: Callable[..., BaseHTTPRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), name="pages", daemon=True).start()

    @classmethod
    def of_folder(cls, folder: str | Path) -> Self:
        return cls(partial(_Files, directory=str(folder)))

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that leaves a page drops its connections."""

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Files(SimpleHTTPRequestHandler):
    def guess_type(self, path: Any) -> str:
        kind = super().guess_type(path)
        return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "max-age=3600")  # a cache lasts only as long as its browser context
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        """Every request would print a line."""
