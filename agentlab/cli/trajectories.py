"""`agentlab import` and `agentlab export-messages`"""

import argparse
import re
import sys
import warnings
from pathlib import Path

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError


def register(commands: Commands) -> None:
    add = add_command(commands, "import", "Read trajectories from other tools as episodes.", _import).add_argument
    add(
        "file", type=Path, metavar="FILE", help="OpenAI messages, ShareGPT and the like, as JSON, JSON Lines or Parquet"
    )
    add("--out", required=True, type=Path, metavar="FILE.jsonl", help="bad records go to FILE.rejected.jsonl")
    add("--error-pattern", metavar="REGEX", help="mask the turns with a result in which this is found, and no others")
    add("--tools", type=Path, metavar="FILE", help="function schemas, for records without their own")
    add = add_command(
        commands, "export-messages", "Write episodes as OpenAI messages with weights.", _export
    ).add_argument
    add("file", type=Path, metavar="FILE", help="stored episodes, or anything that `agentlab import` reads")
    add("--out", required=True, type=Path, metavar="FILE.jsonl")
    add("--successes-only", action="store_true", help="leave out failed episodes and environment errors")


def _import(args: argparse.Namespace) -> Result:
    from agentlab.training import import_trajectories

    try:
        rule = None if args.error_pattern is None else re.compile(args.error_pattern).search
    except re.error as error:
        raise InputError(f"--error-pattern is not a regular expression: {error}") from None
    report = import_trajectories(args.file, args.out, is_error=rule, tools=args.tools or ())
    if args.json and report.rejected:
        print(report.set_aside, file=sys.stderr)
    return Result(vars(report), repr(report))


def _export(args: argparse.Namespace) -> Result:
    from agentlab.training import export_trajectories

    with warnings.catch_warnings(record=True, action="always") as caught:
        totals = export_trajectories(args.file, args.out, successes_only=args.successes_only)
    for warning in caught:
        print(warning.message, file=sys.stderr)
    text = "Wrote {episodes:,} episodes with {turns:,} model turns, {masked_turns:,} of them with weight 0"
    text += ". {unsuccessful:,} did not succeed; --successes-only leaves them out" * bool(totals["unsuccessful"])
    text += ". {for_evaluation:,} are of tasks kept for evaluation, and not for training" * bool(
        totals["for_evaluation"]
    )
    text += ". Left out {left_out:,}" * bool(totals["left_out"])
    return Result(totals, text.format(**totals))
