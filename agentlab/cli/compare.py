"""`agentlab compare`: is B better than A?"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import InputError

if TYPE_CHECKING:
    from agentlab.experiments.arm_selection import Arm
    from agentlab.experiments.power import Spread
    from agentlab.experiments.statistics import Comparison, Estimate


def register(commands: Commands) -> None:
    add = add_command(commands, "compare", "Compare B with A on the same tasks, with an interval.", run).add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="two run folders or episodes.csv files, or one with arms")
    add("--arms", nargs="+", metavar="ARM", help="the baseline, then the arms to compare with it")
    add("--column", default="success", help="the column to compare (default: success)")
    add("--margin", type=float, help="the largest difference that counts as equivalent (default: 0.05 for a rate)")
    add("--confidence", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--fixed-templates", action="store_true", help="draw conclusions about this suite's templates only")
    add("--split", type=str.lower, help="use this split (default: test, where there are several)")
    add("--temperature", type=float, help="use this temperature (default: 1, where there are several)")
    add("--k", type=int, help="also compare pass@K and pass^K")
    add(
        "--plan",
        nargs=3,
        type=int,
        metavar=("SEEDS", "TEMPLATES", "TASKS"),
        help="give the smallest effect that a sweep of this size detects, with TASKS for each template",
    )


def run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.arm_selection import choose_pairs
    from agentlab.experiments.power import Spread

    if args.plan and not args.runs:
        return _plan(args, Spread(), "assumed", family=max(len(args.arms or ()) - 1, 1))
    pairs = choose_pairs(args.runs, args.arms)
    results = [_pair(args, a, b, family=len(pairs)) for a, b in pairs]
    values = [result.value for result in results]
    return Result(values[-1] | {"comparisons": values}, "\n\n".join(result.text for result in results))


def _pair(args: argparse.Namespace, whole_a: "Arm", whole_b: "Arm", family: int) -> Result:
    from agentlab.experiments.arm_selection import caveats, choose_rows, left_out
    from agentlab.experiments.power import pilot_spread
    from agentlab.experiments.statistics import compare, pass_rates

    (a, held_a), (b, held_b) = (choose_rows(arm, args.split, args.temperature) for arm in (whole_a, whole_b))
    options = {"confidence": args.confidence, "fixed_templates": args.fixed_templates, "family": family}
    beside = {}
    try:
        result = compare(a.episodes, b.episodes, args.column, args.margin, **options)
        if args.k is not None:
            rates = pass_rates(a.episodes, args.k), pass_rates(b.episodes, args.k)
            margin = args.margin if args.column == "success" else None
            beside = {column: compare(*rates, column, margin, **options) for column in ("pass_at_k", "pass_all_k")}
        spread = pilot_spread(a.episodes, b.episodes, args.column) if args.plan else None
    except InputError as error:
        raise InputError(f"{b} against {a}: {error}") from None
    notes = [*result.notes, *caveats(a, b)]
    notes += left_out(whole_a, (a, held_a), args.column) + left_out(whole_b, (b, held_b), args.column)
    if held_a and held_b:
        try:
            beside["held_out"] = compare(held_a.episodes, held_b.episodes, args.column, args.margin, **options)
        except InputError as error:  # the headline stands without them
            notes.append(f"held-out templates were not compared: {error}")
    elif held_a or held_b:
        notes.append("held-out templates were not compared: only one arm has them")
    if beside.get("pass_at_k") and (short := sum(int(rate["pass_at_k"].isna().sum()) for rate in rates)):
        notes.append(f"tasks left out of pass@{args.k} for too few attempts under a seed: {short}")

    value: dict[str, Any] = asdict(replace(result, notes=tuple(notes))) | {"arms": [a.name, b.name], "held_out": None}
    value |= {name: asdict(comparison) for name, comparison in beside.items()}
    corrected = f", corrected for {family} comparisons" if family > 1 else ""
    setting = "".join(f", {name} {found[0]}" for name in ("split", "temperature") if (found := a.values(name)))
    lines = [
        f"{b} against {a}: {args.column}{setting}, {args.confidence * 100:g}% intervals{corrected}",
        f"  A         {_describe_arm(result.a)}",
        f"  B         {_describe_arm(result.b)}",
        f"  B - A     {_describe(result)}",
    ]
    for name, comparison in beside.items():
        label = {"held_out": "held out", "pass_at_k": f"pass@{args.k}", "pass_all_k": f"pass^{args.k}"}[name]
        lines.append(f"  {label:9} {_describe(comparison)} (A {comparison.a.mean:.3f}, B {comparison.b.mean:.3f})")
    if spread:
        whole = max(result.a.seeds, result.b.seeds) > 1 and result.a.templates > 1
        plan = _plan(args, spread, "measured" if whole else "partly assumed", family)
        value |= plan.value
        lines.append(f"  plan      {plan.text}")
    return Result(value, "\n".join(lines + [f"  note      {note}" for note in notes]))


def _plan(args: argparse.Namespace, spread: "Spread", basis: str, family: int) -> Result:
    from agentlab.experiments.power import detectable_effect

    seeds, templates, tasks = args.plan
    options = {"confidence": args.confidence, "fixed_templates": args.fixed_templates, "family": family}
    effect = detectable_effect(seeds, templates, tasks, spread, **options)
    size = f"{seeds} x {templates} x {tasks} (seeds, templates, tasks)"
    found = f"a difference of {effect:.3f}" if effect <= 1 else "no possible difference"
    spreads = ", ".join(f"{name} {value:.3f}" for name, value in asdict(spread).items())
    text = f"{size} detects {found} with 80% power; spread {basis}: {spreads}"
    return Result({"detectable_effect": effect, "spread": asdict(spread), "spread_basis": basis}, text)


def _describe(result: "Comparison") -> str:
    low, high = result.interval
    p_value = "p < 0.001" if result.p_value < 0.001 else f"p = {result.p_value:.3f}"
    margin = f", within the margin of {result.margin:g}" if result.within_margin else ""
    interval = f"[{low:+.3f}, {high:+.3f}]"
    text = f"{result.difference:+.3f} {interval}, {p_value}, {_count(result.tasks, 'task')}: {result.verdict}{margin}"
    if result.bounds:
        (least, most), (low, high) = result.bounds, result.widest
        text += f"; environment errors allow {least:+.3f} to {most:+.3f} [{low:+.3f}, {high:+.3f}]"
    return text


def _describe_arm(arm: "Estimate") -> str:
    counts = {"seed": arm.seeds, "template": arm.templates, "episode": arm.episodes}
    counts["environment error"] = arm.environment_errors
    sizes = ", ".join(_count(n, noun) for noun, n in counts.items())
    if arm.bounds:
        sizes += f" ({arm.bounds[0]:.3f} if all were failures, {arm.bounds[1]:.3f} if all were successes)"
    return f"{arm.mean:.3f} [{arm.interval[0]:.3f}, {arm.interval[1]:.3f}], {sizes}"


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"
