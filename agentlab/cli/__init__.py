"""The `agentlab` command. Each module registers its subcommands, and imports heavy libraries only when one runs."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from agentlab import __version__
from agentlab.errors import InputError, RunError
from agentlab.files import naming

__all__ = ["main"]

MODULES = ("run", "eval", "tasks", "compare", "sweep", "phones", "memory", "trajectories", "releases", "bfcl")
RESUMING = ("run", "eval", "sweep")

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


class Result(NamedTuple):
    value: Any  # printed under --json
    text: str  # printed otherwise
    failed: bool = False


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], Result]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    parser.set_defaults(run=run)
    return parser


def add_actions(commands: Commands, name: str, summary: str) -> Commands:
    """For a command that has commands of its own, such as `tasks list`."""
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(dest="action", required=True)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentlab", description="Train and study mobile agents.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in MODULES:
        import_module(f"agentlab.cli.{name}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. It exits with 0 on success, 2 on bad input and 1 on a failed run."""
    args = build_parser().parse_args(argv)
    try:
        with redirect_stdout(sys.stderr):  # whatever a library prints is progress, not the result
            result = args.run(args)
        with naming(Path("standard output")):
            print(json.dumps(result.value, allow_nan=False) if args.json else result.text, flush=True)
    except InputError as error:
        print(f"agentlab: {error}", file=sys.stderr)
        return 2
    except (RunError, OSError) as error:
        print(f"agentlab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resumes = args.command in RESUMING or (args.command == "bfcl" and args.out is not None)
        print(f"agentlab: interrupted{'; the same command resumes' * resumes}", file=sys.stderr)
        return 130
    return 1 if result.failed else 0
