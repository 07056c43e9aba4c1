"""The `agentlab` command. Each module here is one subcommand, and imports heavy libraries only when it runs."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from agentlab import __version__
from agentlab.errors import InputError, RunError
from agentlab.files import naming

__all__ = ["main"]

COMMANDS = (
    "init",
    "run",
    "tasks",
    "eval",
    "export",
    "compare",
    "sweep",
    "releases",
    "screen",
    "devices",
    "serve",
    "memory",
    "trajectories",
    "bfcl",
    "mcp",
)
RESUMING = ("run", "eval", "sweep")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="agentlab", description="Train and study mobile agents.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        import_module(f"agentlab.cli.{name}").register(commands)
    args = parser.parse_args(argv)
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
