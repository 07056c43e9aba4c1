"""`agentlab init`"""

import argparse
from pathlib import Path

from agentlab.cli.command import Commands, Result, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "Copy the notebooks, sweeps, data and manual into a folder.", _run)
    parser.add_argument("folder", type=Path, metavar="DIR", help="files that are already there stay as they are")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.job import copy_project

    copied, kept = copy_project(args.folder)
    left = f", and left {len(kept)} that were already there" if kept else ""
    value = {"copied": [path.as_posix() for path in copied], "kept": [path.as_posix() for path in kept]}
    return Result(
        value,
        f"Copied {len(copied)} files into {args.folder}{left}. In that folder, try `agentlab run` or `jupyter lab`",
    )
