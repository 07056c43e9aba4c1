"""`agentlab compare`: is B better than A?"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from agentlab.experiments.power import Spread
    from agentlab.experiments.results import Results
    from agentlab.experiments.statistics import Comparison, Estimate
    from agentlab.experiments.sweep.design import Checked, Primary

HEADLINE = "headline"


@dataclass(frozen=True)
class Arm:
    name: str
    path: Path
    suite: str | None
    episodes: "pd.DataFrame"

    def __str__(self) -> str:
        return f"{self.name} in {self.path}"

    def only(self, rows: "pd.Series") -> "Arm":
        return self if rows.all() else replace(self, episodes=self.episodes[rows])

    def values(self, column: str) -> list:
        from agentlab.experiments.results import values

        return values(self.episodes, column)


@dataclass(frozen=True)
class Pair:
    """`tests` has the headline comparison and those beside it, each waiting for the size of its family."""

    a: Arm
    b: Arm
    is_primary: bool
    tests: dict[str, Callable[..., "Comparison"]]
    notes: list[str]
    spread: "Spread | None"


def register(commands: Commands) -> None:
    add = add_command(commands, "compare", "Compare B with A on the same tasks, with an interval.", run).add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="two run folders or episodes.csv files, or one with arms")
    add("--arms", nargs="+", metavar="ARM", help="the baseline, then the arms to compare with it")
    add("--column", help="the column to compare (default: that of the primary contrast, or success)")
    add("--margin", type=float, help="the largest difference that counts as equivalent (default: 0.05 for a rate)")
    add("--confidence", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--fixed-templates", action="store_true", help="draw conclusions about this suite's templates only")
    add("--split", type=str.lower, help="use this split (default: test, where there are several)")
    add("--temperature", type=float, help="use this temperature (default: 1, where there are several)")
    add("--probe", help="use this probe of notebook 15 (default: plain, where there are several)")
    add("--k", type=int, help="also compare pass@K and pass^K")
    add(
        "--plan",
        nargs=3,
        type=int,
        metavar=("SEEDS", "TEMPLATES", "TASKS"),
        help="give the smallest effect that a sweep of this size detects, with TASKS for each template",
    )


def run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.power import Spread
    from agentlab.experiments.results import read_results
    from agentlab.experiments.statistics import holm
    from agentlab.experiments.sweep.design import Design, design_of, gated

    if args.plan and not args.runs:
        return _plan(args, Spread(), "assumed", family=max(len(args.arms or ()) - 1, 1))
    if len(args.runs) not in (1, 2):
        raise InputError("compare takes two runs, or one with several arms")
    inputs = [read_results(path) for path in args.runs]
    design = design_of(inputs[0]) if len(inputs) == 1 else Design()
    primary, checks = design.primary, design.checked(inputs[0])
    args.column = args.column or (primary.column if primary else "success")
    args.fixed_templates |= bool(primary and primary.fixed_templates and primary.column == args.column)
    pairs = [_pair(args, *arms, primary) for arms in _choose_pairs(args.runs, inputs, args.arms, primary)]
    if elsewhere := design.computed_primary or (primary and primary.measure):
        pairs[0].notes.append(f"the study's primary contrast is not shown here, but in its notebook: {elsewhere}")

    found: list[dict[str, Comparison]] = [{} for _ in pairs]
    for name in dict.fromkeys(name for pair in pairs for name in pair.tests):
        tests = {place: pair.tests[name] for place, pair in enumerate(pairs) if name in pair.tests}
        plain = {place: tests.pop(place)() for place in list(tests) if name == HEADLINE and pairs[place].is_primary}
        for place, comparison in (plain | holm(tests)).items():
            found[place][name] = gated(comparison, checks)
    results = [_report(args, pair, each, checks) for pair, each in zip(pairs, found, strict=True)]
    values = [result.value for result in results]
    top = next((value for value in values if value["primary"]), values[-1])
    return Result(top | {"comparisons": values}, "\n\n".join(result.text for result in results))


def _choose_pairs(
    paths: Sequence[Path], inputs: Sequence["Results"], names: Sequence[str] | None, primary: "Primary | None"
) -> list[tuple[Arm, Arm]]:
    """The (A, B) pairs that one or two inputs and the `--arms` names ask for. Without names, the primary one leads."""
    first = _arms(paths[0], inputs[0])
    second = _arms(paths[1], inputs[1]) if len(paths) == 2 else first
    if primary and not names:
        names = list(dict.fromkeys([primary.baseline, primary.arm, *first]))
    if names:
        if len(names) < 2 or len(set(names[1:])) < len(names) - 1 or (first is second and names[0] in names[1:]):
            raise InputError("--arms takes a baseline and then one or more different arms")
        pairs = [(_named(first, names[0], paths[0]), _named(second, name, paths[-1])) for name in names[1:]]
    elif first is second or len(first) == 1:
        baseline = next(iter(first.values()))
        pairs = [(baseline, arm) for arm in second.values() if arm is not baseline]
        if not pairs:
            raise InputError(f"{paths[0]}: holds only the arm {baseline.name!r}; give a second run to compare it with")
    else:
        pairs = [(arm, second[name]) for name, arm in first.items() if name in second]
        if not pairs:
            raise InputError(f"choose with --arms A B: A from {', '.join(first)}, and B from {', '.join(second)}")
    for a, b in pairs:
        if a.suite and b.suite and a.suite != b.suite:
            raise InputError(
                f"{a.path} used the suite {a.suite} and {b.path} used {b.suite}; "
                "their tasks differ, so evaluate both on one suite version"
            )
    return pairs


def _arms(path: Path, results: "Results") -> dict[str, Arm]:
    suite = str(results.manifest["suite"]) if results.manifest.get("suite") else None
    return {name: Arm(name, path, suite, rows) for name, rows in results.episodes.groupby("arm", sort=False)}


def _named(arms: dict[str, Arm], name: str, path: Path) -> Arm:
    if name not in arms:
        raise InputError(f"{path}: {unknown('arm', name, arms)}")
    return arms[name]


def _choose_rows(arm: Arm, args: argparse.Namespace) -> tuple[Arm, Arm | None]:
    """The headline episodes and the held-out ones, each of one setting, and of the last round."""
    from agentlab.experiments.results import USUAL, last_round, with_settings

    try:
        arm = replace(arm, episodes=with_settings(last_round(arm.episodes)))
    except InputError as error:
        raise InputError(f"{arm.path}: {error}") from None
    for column in USUAL:
        if (wanted := getattr(args, column)) is not None:
            if wanted not in (found := arm.values(column)):
                raise InputError(f"{arm}: no episode has the {column} {wanted}; found {found or 'none'}")
            arm = arm.only(arm.episodes[column] == wanted)
    if len(arm.values("held_out")) < 2:
        return _one_setting(arm), None
    held_out = arm.episodes["held_out"] == 1
    return _one_setting(arm.only(~held_out)), _one_setting(arm.only(held_out))


def _one_setting(arm: Arm) -> Arm:
    from agentlab.experiments.results import USUAL

    for column, usual in USUAL.items():
        if len(found := arm.values(column)) > 1:
            if usual not in found:
                raise InputError(f"{arm}: episodes of {column} {found} cannot be pooled; choose one with --{column}")
            arm = arm.only(arm.episodes[column] == usual)
    return arm


def _pair(args: argparse.Namespace, whole_a: Arm, whole_b: Arm, primary: "Primary | None") -> Pair:
    from agentlab.experiments.power import pilot_spread
    from agentlab.experiments.results import usual_setting
    from agentlab.experiments.statistics import FEWEST_SEEDS, compare, is_pilot, pass_rates

    (a, held_a), (b, held_b) = (_choose_rows(arm, args) for arm in (whole_a, whole_b))
    tests: dict[str, Callable[..., Comparison]] = {}

    def add(name: str, *arguments: Any) -> "Comparison":
        test = partial(compare, *arguments, confidence=args.confidence, fixed_templates=args.fixed_templates)
        plain, tests[name] = test(), test  # one that cannot be made joins no family
        return plain

    try:
        result = add(HEADLINE, a.episodes, b.episodes, args.column, args.margin)
        if args.k is not None:
            rates = pass_rates(a.episodes, args.k), pass_rates(b.episodes, args.k)
            for column in ("pass_at_k", "pass_all_k"):
                add(column, *rates, column, args.margin if args.column == "success" else None)
        spread = pilot_spread(a.episodes, b.episodes, args.column) if args.plan else None
    except InputError as error:
        raise InputError(f"{b} against {a}: {error}") from None
    notes = [*result.notes, *_caveats(a, b)]
    if is_pilot((result.a.seeds, result.b.seeds)):
        notes.append(f"a pilot: fewer than {FEWEST_SEEDS} training seeds")
    notes += _left_out(whole_a, (a, held_a), args.column) + _left_out(whole_b, (b, held_b), args.column)
    if held_a and held_b:
        try:
            add("held_out", held_a.episodes, held_b.episodes, args.column, args.margin)
        except InputError as error:  # the headline stands without them
            notes.append(f"held-out templates were not compared: {error}")
    elif held_a or held_b:
        notes.append("held-out templates were not compared: only one arm has them")
    if args.k is not None and (short := sum(int(rate["pass_at_k"].isna().sum()) for rate in rates)):
        notes.append(f"tasks left out of pass@{args.k} for too few attempts under a seed: {short}")
    declared = primary and primary.matches(a.name, b.name, args.column, args.fixed_templates)
    is_primary = declared and a.episodes.index.isin(usual_setting(whole_a.episodes).index).all()
    return Pair(a, b, bool(is_primary), tests, notes, spread)


def _report(args: argparse.Namespace, pair: Pair, found: dict[str, "Comparison"], checks: list["Checked"]) -> Result:
    from agentlab.experiments.results import USUAL

    a, b, result = pair.a, pair.b, found[HEADLINE]
    beside = {name: comparison for name, comparison in found.items() if name != HEADLINE}
    value = asdict(replace(result, notes=tuple(pair.notes))) | {"arms": [a.name, b.name], "held_out": None}
    value |= {"primary": pair.is_primary, "checks": {each.name: each.passed for each in checks}}
    value |= {name: asdict(comparison) for name, comparison in beside.items()}
    setting = "".join(f", {name} {each[0]}" for name in USUAL if (each := a.values(name)))
    lines = [
        f"{b} against {a}: {args.column}{setting}, {args.confidence * 100:g}% intervals"
        + ", the primary contrast" * pair.is_primary,
        f"  A         {_describe_arm(result.a)}",
        f"  B         {_describe_arm(result.b)}",
        f"  B - A     {_describe(result)}",
    ]
    for name, comparison in beside.items():
        label = {"held_out": "held out", "pass_at_k": f"pass@{args.k}", "pass_all_k": f"pass^{args.k}"}[name]
        lines.append(f"  {label:9} {_describe(comparison)} (A {comparison.a.mean:.3f}, B {comparison.b.mean:.3f})")
    if pair.spread:
        whole = max(result.a.seeds, result.b.seeds) > 1 and result.a.templates > 1
        plan = _plan(args, pair.spread, "measured" if whole else "partly assumed", result.family)
        value |= plan.value
        lines.append(f"  plan      {plan.text}")
    lines += [f"  check     {each}" for each in checks] + [f"  note      {note}" for note in pair.notes]
    return Result(value, "\n".join(lines))


def _caveats(a: Arm, b: Arm) -> list[str]:
    """What the reader of a comparison should know about the rows that went into it."""
    from agentlab.experiments.results import USUAL, same_checkpoint

    notes = [f"A and B are {same}"] if (same := same_checkpoint(a.episodes, b.episodes)) else []
    if not (a.suite and b.suite):
        notes.append("suite versions were not checked: an input has no manifest that names one")
    if a.values("held_out") == [1]:
        notes.append("every template here is held out")
    if a.values("round") or b.values("round"):
        notes.append("of a loop's rounds, the last is compared")
    for column in USUAL:
        first, second = a.values(column), b.values(column)
        if first and second and first != second:
            notes.append(f"{column} differs: {first[0]} in A, {second[0]} in B")
    return notes


def _left_out(whole: Arm, chosen: Sequence[Arm | None], column: str) -> list[str]:
    """Notes on the episodes that a comparison of `column` does not count, other than environment errors."""
    parts = [arm.episodes for arm in chosen if arm]
    others = len(whole.episodes) - sum(map(len, parts))
    blanks = sum(int((rows[column].isna() & rows["success"].notna()).sum()) for rows in parts)
    causes = {"of another setting or round": others, f"with a blank {column}": blanks}
    return [f"episodes of {whole.name} left out, {cause}: {number}" for cause, number in causes.items() if number]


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
    interval = f"[{low:+.3f}, {high:+.3f}] ({result.correction})"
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
    return f"{arm.mean:.3f} [{arm.interval[0]:.3f}, {arm.interval[1]:.3f}] (uncorrected), {sizes}"


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"
