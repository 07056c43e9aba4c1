"""Write docs/reference.md from the parameters, the commands' flags and the public names' docstrings."""

import argparse
import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from agentlab.cli import build_parser
from agentlab.episode import Environment
from agentlab.experiments.config import Config
from agentlab.experiments.profiles import ON_FULL, ON_SCREEN, PROFILES

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.md"

# Each module that has a FORMAT_VERSION, by the end of its name, and what it stores.
FORMATS = {
    "storage": "Episodes, as JSON Lines with their images",
    "results": "A results folder",
    "stages": "A cached stage",
    "sweep.spec": "A sweep file",
    "sweep.plan": "The record of a sweep's run",
    "formats": "A checkpoint's `agentlab.json`",
    "saved_state": "A controller's or a curriculum's state in a checkpoint",
    "advantages": "The statistics of relative advantages in a checkpoint",
    "import_export": "The rejected records of an import",
    "endpoint.service": "An endpoint's cached replies",
    "memory.database": "A user's memory",
    "proactive.affairs": "The proactive assistant's affairs",
    "flywheel.diagnosis": "A diagnosis",
    "flywheel.construction": "Blueprints of constructed tasks",
    "release_files": "A store of releases",
    "bfcl.scoring": "BFCL's replies",
    "histories.reading": "The vectors of a long history",
}

INTRODUCTION = """\
# Reference

[Parameters](#parameters) · [Commands](#commands) · [Public names](#public-names) · [Stored formats](#stored-formats)

`python scripts/reference.py` writes this page from the source. To change it, edit the docstring or the flag's help.

## Parameters

A profile is a set of defaults, and every profile runs the same code. Any parameter can be set in a notebook's
`parameters` cell, in a sweep, with `agentlab run -p NAME VALUE`, or in `resolve(profile, NAME=VALUE)`. On a command
line a list is text with commas, or `none`. The default is that of the profile `laptop`.
"""


def page() -> str:
    blocks = [INTRODUCTION, *parameters(), *commands(), *public_names(), *formats()]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def parameters() -> Iterator[str]:
    for part in (Config, *reversed(Config.__bases__)):
        if part is not Config:
            yield f"### {part.__name__}\n\n{summary(part)}"
        rows = []
        for name in inspect.get_annotations(part):
            field = Config.model_fields[name]
            others = [f"{profile} {literal(each[name])}" for profile, each in PROFILES.items() if name in each]
            rows.append(
                (f"`{name}`", kind(field.annotation), literal(field.default), ", ".join(others), field.description)
            )
        yield table(("Parameter", "Type", "Default", "Other profiles", "Meaning"), rows)
    yield "### Other defaults on the screen and for the suite `full`"
    yield "On the screen, all profiles but `gpu` also keep only four short templates of `core`."
    yield table(
        ("Profile", "On the screen", "For `full`"),
        [(f"`{profile}`", settings(ON_SCREEN[profile]), settings(ON_FULL[profile])) for profile in PROFILES],
    )


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}` {literal(value)}" for name, value in values.items())


def literal(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(literal, value)) or "none"
    return f"`{value}`" if isinstance(value, str) else "none" if value is None else str(value)


def kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(map(literal, arguments))
    if origin in (Annotated, Union, UnionType):  # a constrained or optional value
        return kind(arguments[0])
    return "list" if origin is tuple else annotation.__name__


def commands() -> Iterator[str]:
    yield "## Commands"
    yield (
        "A command exits with 0 on success, 2 on bad input and 1 on a failed run. Each takes `--json`, with which its "
        "standard output is one JSON value."
    )
    for parser in leaves(build_parser()):
        text = str(parser.description).rstrip(".")
        yield f"### `{parser.prog}`\n\n{text[0].upper()}{text[1:]}."
        actions = [action for action in parser._actions if action.dest not in ("help", "json")]
        lines = [f"- `{flag(parser, action)}`: {(action.help or '') % vars(action)}" for action in actions]
        yield "\n".join(line.removesuffix(": ") for line in lines)
        yield from (group.description for group in parser._action_groups if group.description)


def leaves(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return [leaf for group in groups for each in group.choices.values() for leaf in leaves(each)] or [parser]


def flag(parser: argparse.ArgumentParser, action: argparse.Action) -> str:
    values = "" if action.nargs == 0 else parser._get_formatter()._format_args(action, action.dest.upper())
    return f"{', '.join(action.option_strings)} {values}".strip()


def public_names() -> Iterator[str]:
    yield "## Public names"
    yield "Each name links to its source, where the rest of its docstring is."
    listed = set()
    for module in map(importlib.import_module, modules_with(r"^__all__ = ")):
        entries = []
        for name in module.__all__:
            if not name.startswith("_") and (name, id(value := getattr(module, name))) not in listed:
                listed.add((name, id(value)))
                entries.append(entry(name, value, module))
        if entries:
            yield f"### `{module.__name__}`\n\n{summary(module)}"
            yield "\n".join(entries)


def modules_with(pattern: str) -> list[str]:
    files = (file for file in ROOT.glob("agentlab/**/*.py*") if file.suffix in (".py", ".pyi"))
    found = (file for file in files if re.search(pattern, file.read_text(encoding="utf-8"), re.MULTILINE))
    return sorted({".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for file in found})


def entry(name: str, value: Any, module: Any) -> str:
    if not (inspect.isroutine(inspect.unwrap(value)) or inspect.isclass(value)):
        return f"- [`{name}`]({link(module)})"
    line = f"- [`{name}`]({link(inspect.getmodule(value))}){signature(value)} {summary(value)}".rstrip()
    ours = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("agentlab.")]
    # What overrides a library's method, or one that every environment has, is described there.
    bases = [each for each in getattr(value, "__mro__", ())[1:] if each not in ours or each is Environment]
    theirs = {name for each in bases for name in vars(each)}
    methods = {name for each in ours for name, member in vars(each).items() if is_method(member)} - theirs
    public = sorted(name for name in methods if not name.startswith("_"))
    return f"{line} Members: {', '.join(f'`{name}`' for name in public)}." if public else line


def is_method(member: Any) -> bool:
    return inspect.isroutine(member) or isinstance(member, property)


def signature(value: Any) -> str:
    """Without annotations, and with `...` for a default that is no plain value."""
    if value is Config or (inspect.isclass(value) and not is_made_by_us(value)):
        return ""
    plain = [
        each.replace(annotation=each.empty, default=each.default if is_plain(each.default) else ...)
        for each in inspect.signature(value).parameters.values()
        if not each.name.startswith("_")
    ]
    return f"`{inspect.Signature(plain)}`".replace("Ellipsis", "...")


def is_made_by_us(kind: type) -> bool:
    """An exception and a protocol take whatever their bases take."""
    own = getattr(kind.__init__, "__module__", "").startswith("agentlab.")
    return own or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def is_plain(default: Any) -> bool:
    short = isinstance(default, int | float | str | None) and len(repr(default)) < 40
    return default is inspect.Parameter.empty or short or (isinstance(default, tuple) and not default)


def summary(value: Any) -> str:
    """The docstring's first paragraph. A dataclass without one has its signature there."""
    text = inspect.cleandoc(value.__doc__ or "")
    return "" if text.startswith(f"{value.__name__}(") else " ".join(text.partition("\n\n")[0].split())


def formats() -> Iterator[str]:
    yield "## Stored formats"
    yield "Each stored file names the version of its format. The source file describes the layout."
    modules, rows = modules_with(r"^(\w+, )?FORMAT_VERSION = "), []
    for ending, stored in FORMATS.items():
        (name,) = (name for name in modules if name.endswith(f".{ending}"))
        modules.remove(name)
        module = importlib.import_module(name)
        rows.append((stored, str(module.FORMAT_VERSION), f"[{link(module).removeprefix('../')}]({link(module)})"))
    if modules:
        raise SystemExit(f"add {', '.join(modules)} to FORMATS in scripts/reference.py")
    yield table(("What is stored", "Version", "Described in"), rows)


def link(module: Any) -> str:
    return "../" + Path(module.__file__).relative_to(ROOT).as_posix()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
