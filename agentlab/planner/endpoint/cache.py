"""Answers on disk, one file each, so that threads and processes can share a folder and a crash spoils nothing."""

import hashlib
import json
import os
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from agentlab.errors import InputError
from agentlab.files import write_text
from agentlab.planner.endpoint.answers import Answer

FORMAT_VERSION = 1
MAX_BYTES = 64 * 2**20


class ResponseCache:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be the cache's folder: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{folder}: cannot be the cache's folder, as it is read-only")
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    @staticmethod
    def key(*request: object) -> str:
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def claim(self, key: str) -> threading.Lock:
        """Held while a request is on its way, so that a second asker waits for its answer and does not pay again."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def get(self, key: str) -> Answer | None:
        """A damaged file is a miss."""
        path = self.folder / f"{key}.json"
        try:
            with path.open("rb") as file:
                record = json.loads(file.read(MAX_BYTES))
            version = record["format_version"]
            if version == FORMAT_VERSION:
                return Answer.model_validate(record["answer"])
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return None
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")

    def put(self, key: str, answer: Answer) -> None:
        record = {"format_version": FORMAT_VERSION, "answer": answer.model_dump(exclude_defaults=True)}
        write_text(self.folder / f"{key}.json", json.dumps(record) + "\n")
