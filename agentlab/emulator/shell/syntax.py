"""The part of sh's syntax that the shell reads: quotes, variables, lists, pipes and redirections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agentlab.emulator.shell.context import Failure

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
