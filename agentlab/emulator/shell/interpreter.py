"""Reading and running a command line.

The shell reads quotes, backslashes, comments, `;`, `&&`, `||`, `|`, `<`, `>`, `>>`, `2>`, `2>&1`, `>&2`, wildcards in a
path's last part, and the variables `$?`, `$HOME`, `$PWD` and `$EXTERNAL_STORAGE`. Other variables are empty. It has no
assignments, loops, substitutions, subshells or background jobs.
"""

import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agentlab.emulator.gui.touchscreen import Touchscreen
from agentlab.emulator.screen.device import ShellResult
from agentlab.emulator.shell.commands import ANDROID_COMMANDS, Context
from agentlab.emulator.shell.files import FILE_COMMANDS, HOME, MAX_FILE, Failure, Files, at_most
from agentlab.emulator.tools import ToolError

MAX_LINE = 65_535  # characters; adb can send no more
MAX_COMMANDS = 100  # in a line
MAX_WORDS = 1000  # in a command, with its wildcards expanded
MAX_OUTPUT = MAX_FILE  # characters of each stream
NOWHERE = "/dev/null"
JOINERS = (";", "\n", "&&", "||", "|")
COPIES = ("2>&1", ">&2")  # the redirections that name no file
_VARIABLE = r"\$(?P<variable>\?|\w+|\{\w+\})"
_TOKEN = re.compile(
    r"(?P<space>\\\n|[^\S\n]+)|(?P<operator>&&|\|\||2>&1|1?>&2|[12]?>>?|[;|<\n])"
    r"""|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)"""
    rf"""|{_VARIABLE}|(?P<bare>[^\s'"\\$;|&<>()`]+|\$(?![({{]))""",
    re.DOTALL,
)
_IN_QUOTES = re.compile(rf'\\(?P<escaped>["\\$`])|{_VARIABLE}|(?P<nested>`|\$\()|(?P<plain>[^\\$`]+|.)', re.DOTALL)


class Part(NamedTuple):
    kind: Literal["bare", "quoted", "variable"]
    text: str


Word = list[Part]


@dataclass
class Simple:
    """One command, and the operator that joins it to the one before."""

    joiner: str = ";"
    words: list[Word] = field(default_factory=list)
    redirections: list[tuple[str, Word]] = field(default_factory=list)


def parse(line: str) -> list[Simple]:
    commands = [Simple()]
    tokens = _tokens(line)
    for token in tokens:
        last = commands[-1]
        if not isinstance(token, str):
            last.words.append(token)
        elif token in COPIES:
            last.redirections.append((token, []))
        elif token not in JOINERS:
            if isinstance(target := next(tokens, ""), str):
                raise _error(f"{token} needs a file")
            last.redirections.append((token, target))
        elif last.words or last.redirections:
            commands.append(Simple(";" if token == "\n" else token))
        elif token != "\n" and (token, last.joiner) != (";", ";"):
            raise _error(f"unexpected {token}")
    if not (commands[-1].words or commands[-1].redirections) and (joiner := commands.pop().joiner) != ";":
        raise _error(f"nothing follows {joiner}")
    return commands


def _tokens(line: str) -> Iterator[str | Word]:
    """Operators as text, and words as their parts."""
    word: Word = []
    at = 0
    while at < len(line):
        if line[at] == "#" and not word:
            at += len(line[at:].partition("\n")[0])
            continue
        if not (match := _TOKEN.match(line, at)):
            raise _error("unmatched quote") if line[at] in "'\"\\" else _unsupported(line[at : at + 2].strip())
        at, kind = match.end(), str(match.lastgroup)
        if kind in ("space", "operator"):
            if word:
                yield word
            word = []
            if kind == "operator":
                yield match[kind].removeprefix("1")
        elif kind == "double":
            word += [Part("quoted", ""), *map(_part, _IN_QUOTES.finditer(match[kind]))]
        else:
            word.append(_part(match))
    if word:
        yield word


def _part(match: re.Match[str]) -> Part:
    kind = str(match.lastgroup)
    if kind == "nested":
        raise _unsupported(match[kind])
    if kind == "variable":
        return Part("variable", match[kind].strip("{}"))
    return Part("bare" if kind == "bare" else "quoted", match[kind])


def _error(cause: str) -> Failure:
    return Failure(f"syntax error: {cause}", 2)


def _unsupported(text: str) -> Failure:
    return _error(f"{text} is not supported: this shell has no subshells, substitutions or background jobs")


def _false(context: Context, arguments: list[str]) -> str:
    raise Failure


COMMANDS: dict[str, Callable[[Any, list[str]], str]] = {
    **ANDROID_COMMANDS,
    **FILE_COMMANDS,
    "false": _false,
    "help": lambda *_: f"{' '.join(sorted(COMMANDS))}\n",
    "true": lambda *_: "",
}


class Shell:
    """The simulated phone's shell. It never reaches the host's shell, files or network, and `help` lists its commands.

    The status is 0 for success, 1 for a failure, 2 for bad syntax or usage, and 127 for an unknown command. Files, and
    the settings that the phone has no use for, last as long as the shell. No verifier sees them.
    """

    def __init__(self, device: Touchscreen, stock: bool = False) -> None:
        self.files = Files()
        self._context = Context(device, self.files, stock)
        self.settings = self._context.settings

    def run(self, command: str) -> ShellResult:
        """As with `adb shell`, each line starts afresh: `cd` lasts to the end of its line."""
        command = command.encode(errors="replace").decode()  # half of a surrogate pair could not be stored
        try:
            if len(command) > MAX_LINE or len(commands := parse(command)) > MAX_COMMANDS:
                raise Failure(f"a line holds {MAX_LINE} characters and {MAX_COMMANDS} commands at most", 2)
        except Failure as failure:
            return ShellResult("", f"sh: {failure}\n", failure.status)
        stdout, stderr, status, piped, skipping = "", "", 0, "", False
        for simple, following in zip(commands, [*commands[1:], Simple()], strict=False):
            if simple.joiner != "|":
                skipping, piped = simple.joiner == ("&&" if status else "||"), ""
            if not skipping:
                piped, errors, status = self._run(simple, piped, status)
                stdout = (stdout + piped * (following.joiner != "|"))[:MAX_OUTPUT]
                stderr = (stderr + errors)[:MAX_OUTPUT]
        self.files.folder = HOME
        return ShellResult(stdout, stderr, status)

    def _run(self, simple: Simple, stdin: str, status: int) -> ShellResult:
        streams = {"stdout": "", "stderr": ""}
        targets = ["stdout", "stderr"]  # where each goes: a stream, or the full path of a file
        try:
            words = at_most(MAX_WORDS, "arguments", (t for word in simple.words for t in self._expand(word, status)))
            for operator, word in simple.redirections:
                path = " ".join(self._expand(word, status))
                if operator == "<":
                    stdin = "" if path == NOWHERE else self.files.read(path).decode(errors="replace")
                elif operator.endswith(("&1", "&2")):
                    targets = [targets[int(operator[-1]) - 1]] * 2
                else:
                    targets[operator[0] == "2"] = self._open(path, append=operator.endswith(">>"))
            result = self._call(words, stdin)
            for target, text in zip(targets, result[:2], strict=True):
                if target in streams:
                    streams[target] += text
                elif target != NOWHERE:
                    self.files.write(target, self.files.read(target) + text.encode())
        except Failure as failure:
            return ShellResult("", f"sh: {failure}\n", failure.status)
        return ShellResult(streams["stdout"], streams["stderr"], result.status)

    def _open(self, path: str, append: bool) -> str:
        if path != NOWHERE:
            self.files.write(path, self.files.read(path) if append and self.files.exists(path) else b"")
        return self.files.resolve(path)

    def _call(self, words: list[str], stdin: str) -> ShellResult:
        name, *arguments = (words[1:] if words[:1] == ["toybox"] else words) or ["true"]
        if (program := name.removeprefix("/system/bin/")) not in COMMANDS:
            return ShellResult("", f"sh: {name}: inaccessible or not found\n", 127)
        self.files.stdin = stdin
        try:
            return ShellResult(COMMANDS[program](self.files if program in FILE_COMMANDS else self._context, arguments))
        except Failure as failure:
            return ShellResult(failure.stdout, f"{name}: {failure}\n" if str(failure) else "", failure.status)
        except ToolError as error:
            return ShellResult("", f"{name}: {error}\n", 1)

    def _expand(self, word: Word, status: int) -> list[str]:
        variables = {"?": str(status), "HOME": HOME, "EXTERNAL_STORAGE": HOME, "PWD": self.files.folder}
        parts = [(kind, variables.get(text, "") if kind == "variable" else text) for kind, text in word]
        whole = "".join(text for _, text in parts)
        if any(kind == "bare" and ("*" in text or "?" in text) for kind, text in parts):
            pattern = "".join(text if kind == "bare" else glob.escape(text) for kind, text in parts)
            return self.files.matching(pattern) or [whole]
        return [whole] if whole or any(kind == "quoted" for kind, _ in parts) else []
