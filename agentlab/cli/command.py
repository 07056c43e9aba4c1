"""What every subcommand shares."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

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
