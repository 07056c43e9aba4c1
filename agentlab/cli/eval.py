"""`agentlab eval`"""

import argparse
import shlex
import time
from dataclasses import replace
from pathlib import Path

from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import InputError

BUDGETS = ("max_turns", "max_reply_tokens", "max_episode_tokens")
RECORDED = (*BUDGETS, "policy", "suite", "split", "episodes", "held_out_episodes", "seed", "temperature", "call_format")


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", "Evaluate a policy on a suite's trained templates.", _run)
    parser.add_argument(
        "--policy", required=True, metavar="P", help="oracle, noop, random, or a model's name or folder"
    )
    parser.add_argument("--suite", default="core", metavar="S", help="core (the default) or module:variable")
    parser.add_argument("--split", default="test", metavar="S", help="train, dev, test (the default) or novel")
    parser.add_argument("--episodes", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument("--held-out-episodes", type=int, default=0, metavar="N", help="more episodes, reported apart")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sampling; the tasks stay the same")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="default: 1; 0 is greedy")
    parser.add_argument("--call-format", choices=("compact", "native"), help="default: the checkpoint's, or compact")
    for budget in BUDGETS:
        parser.add_argument(f"--{budget.replace('_', '-')}", type=int, metavar="N", help="default: as in the profiles")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a results folder, with every episode")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.evaluation import evaluate, record
    from agentlab.experiments.statistics import estimate
    from agentlab.harness import Harness
    from agentlab.planner import load_policy
    from agentlab.storage import to_frame
    from agentlab.tasks import load_suite

    if args.episodes < 1 or args.held_out_episodes < 0:
        raise InputError("--episodes must be 1 or more, and --held-out-episodes 0 or more")
    if not 0 <= args.temperature < float("inf"):
        raise InputError(f"--temperature must be 0 or more, not {args.temperature}")
    if args.out and args.out.exists() and (not args.out.is_dir() or (args.out / "episodes.csv").exists()):
        raise InputError(f"{args.out}: already holds a file or results; give --out a new folder")
    began, suite = time.monotonic(), load_suite(args.suite)
    suite.tasks(args.split, 1)  # a wrong split is reported before a model is loaded
    options = {"call_format": args.call_format} if args.call_format else {}
    policy = load_policy(args.policy, temperature=args.temperature, **options)
    native = getattr(getattr(policy, "format", None), "name", "") == "native"
    harness = Harness(max_reply_tokens=128, max_episode_tokens=1024) if native else Harness()
    harness = replace(harness, **{name: getattr(args, name) for name in BUDGETS if getattr(args, name) is not None})
    counts = {"episodes": args.episodes, "held_out_episodes": args.held_out_episodes}
    episodes = evaluate(policy, suite, harness, split=args.split, seed=args.seed, **counts)
    if args.out:
        config = {name: getattr(args, name) for name in RECORDED if getattr(args, name) is not None}
        flags = [word for name, value in config.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        record(
            args.out,
            {policy.name: episodes},
            seed=args.seed,
            temperature=args.temperature,
            command=shlex.join(["agentlab", "eval", *flags]),
            config={**config, "model": policy.name, **{k: v for k, v in vars(harness).items() if k.startswith("max_")}},
            suite=suite.id,
            seconds=time.monotonic() - began,
        )
    value: dict[str, object] = {}
    lines = []
    for held_out, part in to_frame(episodes).assign(seed=args.seed).groupby("held_out"):
        rate = estimate(part, fixed_templates=True)
        summary = {
            "episodes": len(part),
            "success_rate": rate.mean,
            "interval": list(rate.interval),
            "environment_errors": rate.environment_errors,
            "output_tokens": float(part["output_tokens"].mean()),
        }
        value |= {"held_out": summary} if held_out else summary
        lines.append(
            f"{policy.name} on {suite.id}, {args.split} split, {'held-out' if held_out else 'trained'} templates: "
            f"{rate.mean:.1%} success (95% interval {rate.interval[0]:.1%} to {rate.interval[1]:.1%}) "
            f"in {len(part)} episodes, {summary['output_tokens']:.1f} output tokens each, "
            f"{rate.environment_errors} environment errors"
        )
    return Result(value, "\n".join(lines))
