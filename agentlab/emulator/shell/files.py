"""The shell's file system in memory, the commands on files and text, and how any command reads options and fails."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice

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
MAX_LISTED = 2 * MAX_ENTRIES
ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


class Failure(Exception):
    """Ends one command. The message goes to standard error, after the command's name."""

    def __init__(self, message: str = "", status: int = 1, stdout: str = "") -> None:
        super().__init__(message)
        self.status, self.stdout = status, stdout


def usage(forms: str) -> Failure:
    return Failure(f"usage: {forms}", 2)


def options(arguments: Sequence[str], flags: str = "", valued: Sequence[str] = ()) -> tuple[dict[str, str], list[str]]:
    """The options, each under its name with its dashes, and the other arguments. `flags` holds single letters."""
    found: dict[str, str] = {}
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            rest += remaining
        elif argument in valued:
            if (value := next(remaining, None)) is None:
                raise Failure(f"{argument} needs a value", 2)
            found[argument] = value
        elif argument.startswith("-") and argument != "-":
            if not set(argument[1:]) <= set(flags):
                raise Failure(f"unknown option {argument}", 2)
            found |= {f"-{letter}": "" for letter in argument[1:]}
        else:
            rest.append(argument)
    return found, rest


def whole(text: str, low: int, high: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and low <= int(text) <= high):
        raise Failure(f"{text!r} is not a whole number from {low} to {high}")
    return int(text)


def at_most(limit: int, what: str, texts: Iterable[str]) -> list[str]:
    if len(taken := list(islice(texts, limit + 1))) > limit:
        raise Failure(f"more than {limit} {what}")
    return taken


def lines(texts: Sequence[str]) -> str:
    return "".join(f"{text}\n" for text in texts)


class Files:
    """Methods take paths as a command gives them, and name them so in errors."""

    def __init__(self) -> None:
        self.entries: dict[str, bytes | None] = dict.fromkeys(FOLDERS)  # None is a folder
        self.folder = HOME
        self.stdin = ""  # what the running command reads when it is given no path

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


# The commands. Each goes from its arguments to its standard output.


def _text(files: Files, paths: list[str]) -> str:
    contents = [files.read(path) for path in paths]
    if sum(map(len, contents)) > MAX_FILE:
        raise Failure(f"more than {MAX_FILE} bytes of input")
    return b"".join(contents).decode(errors="replace") if paths else files.stdin


def _paths(arguments: list[str], flags: str = "") -> tuple[dict[str, str], list[str]]:
    given, paths = options(arguments, flags)
    if not paths:
        raise Failure("needs a path", 2)
    return given, paths


def cat(files: Files, arguments: list[str]) -> str:
    return _text(files, options(arguments)[1])


def cd(files: Files, arguments: list[str]) -> str:
    if not files.is_folder(path := arguments[0] if arguments else HOME):
        raise Failure(f"{path}: No such directory")
    files.folder = files.resolve(path)
    return ""


def copy(files: Files, arguments: list[str], move: bool) -> str:
    given, paths = options(arguments, "f" if move else "frR")
    if len(paths) < 2 or (len(paths) > 2 and not files.is_folder(paths[-1])):
        raise usage("SOURCE TARGET, or SOURCE... FOLDER")
    for source in paths[:-1]:
        if files.is_folder(source) and not (move or given.keys() & {"-r", "-R"}):
            raise Failure(f"{source}: Is a directory")
        files.copy(source, paths[-1], move)
    return ""


def echo(files: Files, arguments: list[str]) -> str:
    flags = arguments[0] if arguments and re.fullmatch("-[ne]+", arguments[0]) else ""
    text = " ".join(arguments[bool(flags) :])
    if "e" in flags:
        text = re.sub(r"\\([nt\\])", lambda match: ESCAPES[match[1]], text)
    return text if "n" in flags else f"{text}\n"


def end(files: Files, arguments: list[str], last: bool) -> str:
    spelt = [part for a in arguments for part in (("-n", a[1:]) if re.fullmatch(r"-\d+", a) else (a,))]
    given, paths = options(spelt, valued=["-n"])
    count, rows = whole(given.get("-n", "10"), 0, MAX_FILE), _text(files, paths).splitlines(keepends=True)
    return "".join(rows[max(len(rows) - count, 0) :] if last else rows[:count])


def find(files: Files, arguments: list[str]) -> str:
    given, paths = options(arguments, valued=["-name", "-type"])
    found = at_most(MAX_LISTED, "entries", (entry for path in paths or ["."] for entry in files.tree(path)))
    named = [entry for entry in found if fnmatchcase(posixpath.basename(entry), given.get("-name", "*"))]
    return lines([e for e in named if given.get("-type") in (None, "d" if files.is_folder(e) else "f")])


def grep(files: Files, arguments: list[str]) -> str:
    """Plain text with anchors and alternatives. A full regular expression could run for ever."""
    given, rest = options(arguments, "icvqEF")
    if not rest:
        raise usage("grep [-icvqEF] TEXT [FILE...]")
    pattern = re.escape(rest[0])
    if "-F" not in given:
        choices = rest[0].split("|" if "-E" in given else r"\|")
        pattern = "|".join(
            "^" * c.startswith("^") + re.escape(c.removeprefix("^").removesuffix("$")) + "$" * c.endswith("$")
            for c in choices
        )
    search = re.compile(pattern, re.IGNORECASE if "-i" in given else 0).search
    found = [row for row in _text(files, rest[1:]).splitlines() if bool(search(row)) != ("-v" in given)]
    output = "" if "-q" in given else lines([str(len(found))] if "-c" in given else found)
    if not found:
        raise Failure(stdout=output)
    return output


def ls(files: Files, arguments: list[str]) -> str:
    given, paths = options(arguments, "la1h")
    return lines(at_most(MAX_LISTED, "entries", _listing(files, paths or ["."], given)))


def _listing(files: Files, paths: list[str], given: dict[str, str]) -> Iterator[str]:
    for path in paths:
        if files.is_folder(path):
            yield from [f"{path}:"] * (len(paths) > 1)
            shown = {name: f"{path}/{name}" for name in files.names(path) if "-a" in given or name[0] != "."}
        else:
            shown = {path: path}
        for name, entry in shown.items():
            mode, size = ("drwxrwx---", 4096) if files.is_folder(entry) else ("-rw-rw----", len(files.read(entry)))
            yield f"{mode} {size:>7} {name}" if "-l" in given else name


def md5sum(files: Files, arguments: list[str]) -> str:
    contents = {path: files.read(path) for path in options(arguments)[1]} or {"-": files.stdin.encode()}
    return lines([f"{hashlib.md5(data, usedforsecurity=False).hexdigest()}  {path}" for path, data in contents.items()])


def mkdir(files: Files, arguments: list[str]) -> str:
    given, paths = _paths(arguments, "p")
    for path in paths:
        if "-p" in given:
            files.make_folders(path)
        else:
            files.write(path, None)
    return ""


def rm(files: Files, arguments: list[str]) -> str:
    given, paths = _paths(arguments, "rRf")
    for path in paths:
        if files.is_folder(path) and not given.keys() & {"-r", "-R"}:
            raise Failure(f"{path}: Is a directory")
        if files.exists(path) or "-f" not in given:
            files.remove(path)
    return ""


def rmdir(files: Files, arguments: list[str]) -> str:
    for path in _paths(arguments)[1]:
        if files.names(path) or not files.is_folder(path):
            raise Failure(f"{path}: Not an empty directory")
        files.remove(path)
    return ""


def sort(files: Files, arguments: list[str]) -> str:
    given, paths = options(arguments, "ru")
    rows = _text(files, paths).splitlines()
    return lines(sorted(set(rows) if "-u" in given else rows, reverse="-r" in given))


def touch(files: Files, arguments: list[str]) -> str:
    for path in _paths(arguments)[1]:
        if not files.exists(path):
            files.write(path, b"")
    return ""


def wc(files: Files, arguments: list[str]) -> str:
    given, paths = options(arguments, "lwc")
    text = _text(files, paths)
    counts = {"-l": text.count("\n"), "-w": len(text.split()), "-c": len(text.encode())}
    return lines([" ".join([*(str(count) for flag, count in counts.items() if flag in given or not given), *paths])])


FILE_COMMANDS: dict[str, Callable[[Files, list[str]], str]] = {
    **{each.__name__: each for each in (cat, cd, echo, find, grep, ls, md5sum, mkdir, rm, rmdir, sort, touch, wc)},
    "cp": partial(copy, move=False),
    "head": partial(end, last=False),
    "mv": partial(copy, move=True),
    "pwd": lambda files, _: f"{files.folder}\n",
    "tail": partial(end, last=True),
}
