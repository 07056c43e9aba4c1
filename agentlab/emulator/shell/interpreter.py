"""Running a command line."""

import glob
from typing import TYPE_CHECKING

from agentlab.emulator.device import ShellResult
from agentlab.emulator.shell import app_commands, device_commands, file_commands, setting_commands
from agentlab.emulator.shell.context import Command, Context, Failure, at_most
from agentlab.emulator.shell.files import HOME, MAX_FILE, Files
from agentlab.emulator.shell.syntax import Simple, Word, parse
from agentlab.emulator.tools import ToolError

if TYPE_CHECKING:
    from agentlab.emulator.gui import SimulatedDevice

MAX_LINE = 65_535  # characters; adb can send no more
MAX_COMMANDS = 100  # in a line
MAX_WORDS = 1000  # in a command, with its wildcards expanded
MAX_OUTPUT = MAX_FILE  # characters of each stream
NOWHERE = "/dev/null"


def _false(context: Context, arguments: list[str]) -> str:
    raise Failure


COMMANDS: dict[str, Command] = {
    **app_commands.COMMANDS,
    **device_commands.COMMANDS,
    **file_commands.COMMANDS,
    **setting_commands.COMMANDS,
    "false": _false,
    "help": lambda *_: f"{' '.join(sorted(COMMANDS))}\n",
    "true": lambda *_: "",
}


class Shell:
    """Files, and the settings that the phone has no use for, last as long as the shell. No verifier sees them."""

    def __init__(self, device: "SimulatedDevice", stock: bool = False) -> None:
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
        if (command := COMMANDS.get(name.removeprefix("/system/bin/"))) is None:
            return ShellResult("", f"sh: {name}: inaccessible or not found\n", 127)
        self._context.stdin = stdin
        try:
            return ShellResult(command(self._context, arguments))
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
