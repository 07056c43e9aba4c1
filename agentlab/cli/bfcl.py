"""`agentlab bfcl`"""

import argparse
import shlex
from pathlib import Path

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError


def register(commands: Commands) -> None:
    summary = "Score policies on single-turn files of the Berkeley Function Calling Leaderboard."
    add = add_command(commands, "bfcl", summary, _run).add_argument
    add("files", nargs="+", metavar="FILE", help="questions, with possible_answer beside them, or a folder of them")
    add(
        "--policy",
        required=True,
        action="append",
        metavar="P",
        help="a model's name or folder, or URL#MODEL; repeatable",
    )
    add("--arms", nargs="+", metavar="ARM", help="a name for each policy (default: its own)")
    add("--limit", type=int, metavar="N", help="a sample of the questions (default: all)")
    add("--seed", type=int, default=0, metavar="N", help="of that sample, and of the sampling")
    add("--temperature", type=float, default=0.0, metavar="T", help="default: 0, which is greedy")
    add("--max-tokens", type=int, default=256, metavar="N", help="of a reply (default: 256)")
    add("--native", action="store_true", help="use the model's own tool calls, and not the common prompt")
    add("--out", type=Path, metavar="DIR", help="write a results folder, from which the same command resumes")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.bfcl.questions import read_questions, sample
    from agentlab.experiments.bfcl.scoring import check_max_tokens, score_bfcl
    from agentlab.planner.loading import SCRIPTED, load_policy

    if args.arms and not len(args.arms) == len(set(args.arms)) == len(args.policy):
        raise InputError(f"--arms needs a different name for each of the {len(args.policy)} policies")
    if scripted := [name for name in args.policy if name.lower() in SCRIPTED]:
        raise InputError(f"{scripted[0]} plays only the phone's tasks; give --policy a model")
    check_max_tokens(args.max_tokens)
    sample(read_questions(args.files), args.limit, args.seed)  # a bad file is reported before a model is loaded
    policies = [load_policy(name, temperature=args.temperature, **_options(name, args.native)) for name in args.policy]
    arms = dict(zip(args.arms or [policy.name for policy in policies], policies, strict=True))
    if len(arms) < len(policies):
        raise InputError("two policies have the same name; name them with --arms")
    settings = {name: getattr(args, name) for name in ("limit", "seed", "native", "max_tokens")}
    scores = score_bfcl(arms, args.files, out=args.out, command=_command(args), **settings)
    values = [
        {
            "arm": row.arm,
            "questions": row.questions,
            "accuracy": row.accuracy,
            "interval": [row.low, row.high],
            "environment_errors": row.environment_errors,
            "categories": part.set_index("category")["accuracy"].drop("all").dropna().to_dict(),
            "verdicts": scores.questions.loc[scores.questions["arm"] == arm, "verdict"].value_counts().to_dict(),
        }
        for arm, part in scores.summary.groupby("arm", sort=False)
        for row in part.tail(1).itertuples()
    ]
    return Result(values[-1] | {"arms": values}, repr(scores))


def _options(name: str, native: bool) -> dict[str, object]:
    """An endpoint always lists its tools."""
    return {"call_format": "native"} | ({} if "://" in name else {"list_tools": True}) if native else {}


def _command(args: argparse.Namespace) -> str:
    words = ["agentlab", "bfcl", *args.files, *(word for name in args.policy for word in ("--policy", name))]
    words += ["--arms", *args.arms] if args.arms else []
    for name in ("limit", "seed", "temperature", "max_tokens"):
        if (value := getattr(args, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words + ["--native"] * args.native)
