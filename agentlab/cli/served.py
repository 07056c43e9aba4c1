"""What can be known of the weights that an endpoint serves under a name. The protocol has no field for it."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from agentlab.errors import InputError
from agentlab.experiments.fingerprint import input_fingerprint

PATIENCE = 5  # seconds
DESCRIBING = ("id", "root", "meta", "created")  # vLLM has the model's path in root, and llama.cpp its size in meta
JUST_NOW = 2  # seconds


def served(url: str, model: str) -> list[Any]:
    """The server's entry for the model, and the files on this machine that it names.

    No key is sent: the servers whose weights change under a name are one's own, and mostly ask for none.
    """
    entries = _entries(url)
    named = [entry for entry in entries if entry.get("id") in (model, f"{model}:latest")]
    found = named or (entries if len(entries) == 1 else [])  # llama.cpp serves its one model under any name
    paths = [model, *(str(entry[field]) for entry in found for field in ("id", "root") if field in entry)]
    return [url, model, found, list(map(_on_this_machine, paths))]


def _on_this_machine(path: str) -> str | None:
    with suppress(InputError, OSError):  # a server's path may name some other, vast or closed folder here
        return input_fingerprint(path)
    return None


def _entries(url: str) -> list[dict[str, Any]]:
    """None, where the server lists nothing that can be read."""
    try:
        response = httpx2.get(f"{url}/models", timeout=PATIENCE).raise_for_status()
        now = parsedate_to_datetime(date).timestamp() if (date := response.headers.get("date")) else time.time()
        entries = [{field: entry[field] for field in DESCRIBING if field in entry} for entry in response.json()["data"]]
        for entry in entries:
            # Ollama gives the time at which the model was made. vLLM and llama.cpp give that of this request.
            if abs(entry.get("created", 0) - now) <= JUST_NOW:
                del entry["created"]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError):
        return []
    return entries
