"""A file system in memory."""

import posixpath
from fnmatch import fnmatchcase

from agentlab.emulator.shell.context import Failure

HOME = "/sdcard"
WRITABLE = (HOME, "/data/local/tmp")
FOLDERS = (
    *("/", "/data", "/data/local", *WRITABLE),
    *(f"{HOME}/{name}" for name in ("DCIM", "Documents", "Download", "Music", "Pictures")),
)
ALIAS = "/storage/emulated/0"  # of HOME
MAX_FILE = 2**20
MAX_TOTAL = 8 * 2**20
MAX_ENTRIES = 1000
MAX_PATH = 255


class Files:
    """Methods take paths as a command gives them, and name them so in errors."""

    def __init__(self) -> None:
        self.entries: dict[str, bytes | None] = dict.fromkeys(FOLDERS)  # None is a folder
        self.folder = HOME

    def resolve(self, path: str) -> str:
        if not path:
            raise Failure("'': No such file or directory")
        full = "/" + posixpath.normpath(posixpath.join(self.folder, path)).lstrip("/")
        return HOME + full.removeprefix(ALIAS) if f"{full}/".startswith(f"{ALIAS}/") else full

    def exists(self, path: str) -> bool:
        return self.resolve(path) in self.entries

    def is_folder(self, path: str) -> bool:
        return self.entries.get(self.resolve(path), b"") is None

    def read(self, path: str) -> bytes:
        if (content := self.entries[self._existing(path)]) is None:
            raise Failure(f"{path}: Is a directory")
        return content

    def names(self, path: str) -> list[str]:
        folder = self._existing(path)
        return sorted(posixpath.basename(p) for p in self.entries if p != "/" and posixpath.dirname(p) == folder)

    def tree(self, path: str) -> list[str]:
        """The full paths of an entry and of all below it, each folder before what it holds."""
        root = self._existing(path)
        return sorted(p for p in self.entries if p == root or p.startswith(f"{root.rstrip('/')}/"))

    def matching(self, pattern: str) -> list[str]:
        """The paths that a wildcard in the last part stands for."""
        folder, name = posixpath.split(pattern)
        names = self.names(folder or ".") if self.is_folder(folder or ".") else []
        return [posixpath.join(folder, n) for n in names if fnmatchcase(n, name) and (n[0] != "." or name[:1] == ".")]

    def write(self, path: str, content: bytes | None) -> None:
        full = self._writable(path)
        if not self.is_folder(posixpath.dirname(full)):
            raise Failure(f"{path}: No such file or directory")
        if full in self.entries and (content is None or self.entries[full] is None):
            raise Failure(f"{path}: {'File exists' if content is None else 'Is a directory'}")
        if len(full) > MAX_PATH:
            raise Failure(f"{path}: File name too long")
        if len(content or b"") > MAX_FILE:
            raise Failure(f"{path}: File too large")
        others = [len(other or b"") for p, other in self.entries.items() if p != full]
        if len(others) >= MAX_ENTRIES or sum(others) + len(content or b"") > MAX_TOTAL:
            raise Failure(f"{path}: No space left on device")
        self.entries[full] = content

    def make_folders(self, path: str) -> None:
        parts = self.resolve(path).split("/")
        for end in range(2, len(parts) + 1):
            if not self.is_folder(folder := "/".join(parts[:end])):
                self.write(folder, None)

    def remove(self, path: str) -> None:
        self._writable(path)
        for entry in self.tree(path):
            del self.entries[entry]

    def copy(self, source: str, target: str, move: bool = False) -> None:
        if move:
            self._writable(source)
        old, new = self._existing(source), self.resolve(target)
        if self.is_folder(new):
            new = posixpath.join(new, posixpath.basename(old))
        if f"{new}/".startswith(f"{old.rstrip('/')}/"):
            raise Failure(f"{source}: cannot be put inside itself")
        before = dict(self.entries)
        try:
            copied = {new + entry.removeprefix(old): self.entries[entry] for entry in self.tree(old)}
            if move:
                self.remove(old)
            for entry, content in copied.items():
                if content is not None or not self.is_folder(entry):
                    self.write(entry, content)
        except Failure:
            self.entries = before
            raise

    def _existing(self, path: str) -> str:
        if not self.exists(path):
            raise Failure(f"{path}: No such file or directory")
        return self.resolve(path)

    def _writable(self, path: str) -> str:
        if not (full := self.resolve(path)).startswith(tuple(f"{root}/" for root in WRITABLE)):
            raise Failure(f"{path}: Read-only file system")
        return full
