import argparse
from typing import TYPE_CHECKING

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError

if TYPE_CHECKING:
    from agentlab.experiments.sweep import Summary


def register(commands: Commands) -> None:
    parser = add_command(commands, "sweep", "run a notebook over a grid of parameters", run)
    parser.add_argument("file", metavar="FILE.yaml")
    parser.add_argument("--out", metavar="DIR", help="the sweep's folder (default: runs/FILE)")
    parser.add_argument("--suite", metavar="S", help="such as module:variable, in place of the file's parameter")
    parser.add_argument("--seeds", type=int, metavar="N", help="only the first N seeds of the grid, as a pilot")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at a time (default: 1, or all that fit on Ray)")
    parser.add_argument("--ray", metavar="ADDRESS", help="run on the Ray cluster at HOST:PORT")
    parser.add_argument("--dry-run", action="store_true", help="check the file and list the runs; write nothing")


def run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.sweep import run_sweep

    options = {name: getattr(args, name) for name in ("jobs", "ray", "dry_run", "suite", "seeds")}
    summary = run_sweep(args.file, args.out, **options)
    tried = [outcome for _, outcome in summary.runs if outcome.status not in ("skipped", "elsewhere")]
    if tried and all(outcome.refused for outcome in tried):
        raise InputError(f"{args.file}: the notebook refused every run: {tried[0].reason}")
    value = {
        "done": summary.count("done"),
        "skipped": summary.count("skipped", "elsewhere"),
        "failed": summary.count("failed"),
        "waiting": summary.count("waiting"),
        "pending": summary.count("pending"),
        "out": str(summary.out),
        "merged": summary.merged,
        "merge_error": summary.merge_error,
        "runs": [
            {
                "arm": each.arm,
                "seed": each.seed,
                "status": outcome.status,
                "reason": outcome.reason,
                "folder": str(each.folder),
                "config": each.config,
            }
            for each, outcome in summary.runs
        ],
    }
    return Result(value, _text(summary, args.dry_run), failed=bool(value["failed"] or summary.merge_error))


def _text(summary: "Summary", dry_run: bool) -> str:
    lines = [
        f"{outcome.status:<9} {each.key}  {each.name}" + (f": {outcome.reason}" if outcome.reason else "")
        for each, outcome in summary.runs
    ]
    if dry_run:
        return "\n".join([*lines, f"{summary.count('pending')} to run, {summary.count('skipped')} finished earlier"])
    counts = f"{summary.count('done')} done, {summary.count('skipped', 'elsewhere')} skipped"
    waiting = f", {summary.count('waiting')} waiting for review" if summary.count("waiting") else ""
    lines.append(f"{counts}, {summary.count('failed')} failed{waiting}; the notebooks are under {summary.out / 'runs'}")
    if summary.merge_error:
        lines.append(f"The results were not merged: {summary.merge_error}")
    elif summary.merged:
        lines.append(f"{summary.out} holds the results of {summary.merged} of {len(summary.runs)} runs")
    elif (summary.out / "episodes.csv").exists():
        lines.append(f"No run has results; those in {summary.out} are from an earlier sweep")
    return "\n".join(lines)
