"""What a command works on, and how it fails."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from agentlab.episode import Action

if TYPE_CHECKING:
    from agentlab.emulator.gui import SimulatedDevice
    from agentlab.emulator.shell.files import Files


class Failure(Exception):
    """Ends one command. The message goes to standard error, after the command's name."""

    def __init__(self, message: str = "", status: int = 1, stdout: str = "") -> None:
        super().__init__(message)
        self.status, self.stdout = status, stdout


@dataclass
class Context:
    device: "SimulatedDevice"
    files: "Files"
    stock: bool = False  # whether `settings put` only stores the keys that Android only stores
    settings: dict[tuple[str, str], str] = field(default_factory=dict)  # those that the phone does not follow
    stdin: str = ""

    def call(self, tool: str, /, **arguments: Any) -> str:
        """Change the phone through one of its tools, so that rules, faults and the verifier all apply."""
        seen = self.device.phone.step(Action(tool, arguments))
        if seen.error:
            raise Failure(seen.text)
        return ""


Command = Callable[[Context, list[str]], str]  # from the arguments to standard output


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
