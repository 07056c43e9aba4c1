"""`agentlab run`"""

import argparse
import shlex
from pathlib import Path

from agentlab.cli.command import Commands, Result, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", "The main job: SFT, CARE-GRPO, evaluation and a report.", _run)
    parser.add_argument("--profile", default="laptop", metavar="P", help="smoke, tiny, laptop (the default) or gpu")
    parser.add_argument("--suite", metavar="S", help="core (the default) or module:variable")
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


def _run(args: argparse.Namespace) -> Result:
    from agentlab.errors import InputError
    from agentlab.experiments.job import main_job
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
    report = write_report(out)
    rates = results.episodes.query("held_out == 0").groupby("arm", sort=False)["success"].mean().dropna()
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
