"""`agentlab init`, `run` and `export`: start a project, train a model in it, and take the model elsewhere."""

import argparse
import shlex
from pathlib import Path

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "Copy the notebooks, sweeps, data and manual into a folder.", _init)
    parser.add_argument("folder", type=Path, metavar="DIR", help="files that are already there stay as they are")

    parser = add_command(commands, "run", "The main job: SFT, CARE-GRPO, evaluation and a report.", _run)
    parser.add_argument("--profile", default="laptop", metavar="P", help="smoke, tiny, laptop (default), broad or gpu")
    parser.add_argument("--suite", metavar="S", help="core (the default), another built-in one, or module:variable")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: runs/PROFILE, with a number once that is taken"
    )
    parser.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="override one of the profile's parameters, such as `-p seed 1`",
    )

    parser = add_command(commands, "export", "Write a checkpoint as an ordinary Hugging Face model folder.", _export)
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="the folder of an adapter or a model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32", help="default: float32")


def _init(args: argparse.Namespace) -> Result:
    from agentlab.experiments.job import copy_project

    copied, kept = copy_project(args.folder)
    left = f", and left {len(kept)} that were already there" if kept else ""
    value = {"copied": [path.as_posix() for path in copied], "kept": [path.as_posix() for path in kept]}
    return Result(
        value,
        f"Copied {len(copied)} files into {args.folder}{left}. In that folder, try `agentlab run` or `jupyter lab`",
    )


def _run(args: argparse.Namespace) -> Result:
    from pandas import Series

    from agentlab.experiments.job import main_job
    from agentlab.experiments.results import usual_setting
    from agentlab.viz import conclusion, write_report

    parameters = dict(args.parameter)
    if "profile" in parameters:
        raise InputError("give the profile with --profile")
    if args.suite is not None and parameters.setdefault("suite", args.suite) != args.suite:
        raise InputError("--suite and -p suite name different suites; give one of them")
    overrides = [word for pair in parameters.items() for word in ("-p", *pair)]
    results, cache = main_job(
        args.out, args.profile, parameters, shlex.join(["agentlab", "run", "--profile", args.profile, *overrides])
    )
    out = results.folder
    assert out
    report = write_report(out, parameters.get("suite"))
    trained = results.episodes.query("held_out == 0").groupby("arm", sort=False)
    rates = Series({arm: usual_setting(rows)["success"].mean() for arm, rows in trained}).dropna()
    models = {arm: str(cache / name) for arm, name in results.manifest["models"].items()}
    value = {
        "out": str(out),
        "report": str(report),
        "models": models,
        "success_rate": rates.to_dict(),
        "seconds": results.manifest["seconds"],
    }
    places = "".join(f"Model after {arm}: {folder}\n" for arm, folder in models.items())
    return Result(value, f"{conclusion(results)}\n\n{places}Report: {report}")


def _export(args: argparse.Namespace) -> Result:
    from agentlab.planner import export_model
    from agentlab.planner.formats import read_settings

    folder = str(export_model(args.checkpoint, args.out, precision=args.precision))
    call_format, name = read_settings(folder)["call_format"], shlex.quote(folder)
    return Result(
        {"folder": folder, "call_format": call_format},
        f"Wrote {folder}. To serve it, and to evaluate it there:\n  transformers serve {name}\n"
        f"  agentlab eval --policy http://localhost:8000/v1 --model {name} --call-format {call_format}",
    )
