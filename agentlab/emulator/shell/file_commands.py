"""The commands on files and text."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial

from agentlab.emulator.shell.context import Command, Context, Failure, at_most, lines, options, usage, whole
from agentlab.emulator.shell.files import HOME, MAX_ENTRIES, MAX_FILE, Files

MAX_LISTED = 2 * MAX_ENTRIES
ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


def _text(context: Context, paths: list[str]) -> str:
    contents = [context.files.read(path) for path in paths]
    if sum(map(len, contents)) > MAX_FILE:
        raise Failure(f"more than {MAX_FILE} bytes of input")
    return b"".join(contents).decode(errors="replace") if paths else context.stdin


def _paths(arguments: list[str], flags: str = "") -> tuple[dict[str, str], list[str]]:
    given, paths = options(arguments, flags)
    if not paths:
        raise Failure("needs a path", 2)
    return given, paths


def cat(context: Context, arguments: list[str]) -> str:
    return _text(context, options(arguments)[1])


def cd(context: Context, arguments: list[str]) -> str:
    if not context.files.is_folder(path := arguments[0] if arguments else HOME):
        raise Failure(f"{path}: No such directory")
    context.files.folder = context.files.resolve(path)
    return ""


def copy(context: Context, arguments: list[str], move: bool) -> str:
    given, paths = options(arguments, "f" if move else "frR")
    if len(paths) < 2 or (len(paths) > 2 and not context.files.is_folder(paths[-1])):
        raise usage("SOURCE TARGET, or SOURCE... FOLDER")
    for source in paths[:-1]:
        if context.files.is_folder(source) and not (move or given.keys() & {"-r", "-R"}):
            raise Failure(f"{source}: Is a directory")
        context.files.copy(source, paths[-1], move)
    return ""


def echo(context: Context, arguments: list[str]) -> str:
    flags = arguments[0] if arguments and re.fullmatch("-[ne]+", arguments[0]) else ""
    text = " ".join(arguments[bool(flags) :])
    if "e" in flags:
        text = re.sub(r"\\([nt\\])", lambda match: ESCAPES[match[1]], text)
    return text if "n" in flags else f"{text}\n"


def end(context: Context, arguments: list[str], last: bool) -> str:
    spelt = [part for a in arguments for part in (("-n", a[1:]) if re.fullmatch(r"-\d+", a) else (a,))]
    given, paths = options(spelt, valued=["-n"])
    count, rows = whole(given.get("-n", "10"), 0, MAX_FILE), _text(context, paths).splitlines(keepends=True)
    return "".join(rows[max(len(rows) - count, 0) :] if last else rows[:count])


def find(context: Context, arguments: list[str]) -> str:
    given, paths = options(arguments, valued=["-name", "-type"])
    found = at_most(MAX_LISTED, "entries", (entry for path in paths or ["."] for entry in context.files.tree(path)))
    named = [entry for entry in found if fnmatchcase(posixpath.basename(entry), given.get("-name", "*"))]
    return lines([e for e in named if given.get("-type") in (None, "d" if context.files.is_folder(e) else "f")])


def grep(context: Context, arguments: list[str]) -> str:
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
    found = [row for row in _text(context, rest[1:]).splitlines() if bool(search(row)) != ("-v" in given)]
    output = "" if "-q" in given else lines([str(len(found))] if "-c" in given else found)
    if not found:
        raise Failure(stdout=output)
    return output


def ls(context: Context, arguments: list[str]) -> str:
    given, paths = options(arguments, "la1h")
    return lines(at_most(MAX_LISTED, "entries", _listing(context.files, paths or ["."], given)))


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


def md5sum(context: Context, arguments: list[str]) -> str:
    contents = {path: context.files.read(path) for path in options(arguments)[1]} or {"-": context.stdin.encode()}
    return lines([f"{hashlib.md5(data, usedforsecurity=False).hexdigest()}  {path}" for path, data in contents.items()])


def mkdir(context: Context, arguments: list[str]) -> str:
    given, paths = _paths(arguments, "p")
    for path in paths:
        if "-p" in given:
            context.files.make_folders(path)
        else:
            context.files.write(path, None)
    return ""


def rm(context: Context, arguments: list[str]) -> str:
    given, paths = _paths(arguments, "rRf")
    for path in paths:
        if context.files.is_folder(path) and not given.keys() & {"-r", "-R"}:
            raise Failure(f"{path}: Is a directory")
        if context.files.exists(path) or "-f" not in given:
            context.files.remove(path)
    return ""


def rmdir(context: Context, arguments: list[str]) -> str:
    for path in _paths(arguments)[1]:
        if context.files.names(path) or not context.files.is_folder(path):
            raise Failure(f"{path}: Not an empty directory")
        context.files.remove(path)
    return ""


def sort(context: Context, arguments: list[str]) -> str:
    given, paths = options(arguments, "ru")
    rows = _text(context, paths).splitlines()
    return lines(sorted(set(rows) if "-u" in given else rows, reverse="-r" in given))


def touch(context: Context, arguments: list[str]) -> str:
    for path in _paths(arguments)[1]:
        if not context.files.exists(path):
            context.files.write(path, b"")
    return ""


def wc(context: Context, arguments: list[str]) -> str:
    given, paths = options(arguments, "lwc")
    text = _text(context, paths)
    counts = {"-l": text.count("\n"), "-w": len(text.split()), "-c": len(text.encode())}
    return lines([" ".join([*(str(count) for flag, count in counts.items() if flag in given or not given), *paths])])


COMMANDS: dict[str, Command] = {
    **{command.__name__: command for command in (cat, cd, echo, find, grep, ls, md5sum, mkdir, rm, rmdir, sort)},
    "cp": partial(copy, move=False),
    "head": partial(end, last=False),
    "mv": partial(copy, move=True),
    "pwd": lambda context, _: f"{context.files.folder}\n",
    "tail": partial(end, last=True),
    "touch": touch,
    "wc": wc,
}
