"""How often the 95% intervals hold the truth in simulated experiments, and how often Holm's verdicts err.

Run it as `python benchmarks/coverage.py [--trials N] [--fresh]`.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from agentlab.experiments.statistics import compare, holm

TEMPLATES, TASKS = 20, 10
DIFFICULTY = 0.7  # standard deviation between templates and between tasks, shared by the arms
GAIN = 0.3


class Mix(NamedTuple):
    """A probit model of success. The first three are standard deviations of effects drawn anew for each arm."""

    seed: float = 0
    template: float = 0
    seed_by_template: float = 0
    level: float = 0
    errors: float = 0
    one_seed_in_a: bool = False
    fresh_tasks: bool = False  # for each seed, shared by the arms


MIXES = {
    "Episode noise only": Mix(),
    "Seeds differ": Mix(seed=0.3),
    "Templates differ": Mix(template=0.5),
    "Seeds, templates and their interaction": Mix(0.2, 0.4, 0.3),
    "The same, success near 90%": Mix(0.2, 0.4, 0.3, level=1.8),
    "The same, 10% environment errors": Mix(0.2, 0.4, 0.3, errors=0.1),
    "The same, A untrained with one seed": Mix(0.2, 0.4, 0.3, one_seed_in_a=True),
}


def simulate(
    mix: Mix, seeds: int, gains: tuple[float, ...], rng: np.random.Generator, fixed_templates: bool = False
) -> tuple[list[pd.DataFrame], list[float]]:
    """The episodes and the true rate of a baseline, and of one further arm for each gain."""
    sets = seeds if mix.fresh_tasks else 1
    templates, tasks = rng.normal(0, DIFFICULTY, (TEMPLATES, 1)), rng.normal(0, DIFFICULTY, (sets, TEMPLATES, TASKS))
    arms, truths = [], []
    for level, trained in ((mix.level, not mix.one_seed_in_a), *((mix.level + gain, True) for gain in gains)):
        n, by_seed, by_both = (seeds, mix.seed, mix.seed_by_template) if trained else (1, 0, 0)
        means = level + templates + rng.normal(0, mix.template, (TEMPLATES, 1))
        score = means + tasks + rng.normal(0, by_seed, (n, 1, 1)) + rng.normal(0, by_both, (n, TEMPLATES, 1))
        success = np.where(rng.random(score.shape) < mix.errors, np.nan, rng.normal(score) > 0)
        seed, template, task = np.indices(score.shape).reshape(3, -1)
        keys = {"seed": seed, "template": template, "task_seed": task + mix.fresh_tasks * TASKS * seed}
        arms.append(pd.DataFrame({**keys, "success": success.ravel()}))
        rest = 1 + DIFFICULTY**2 + by_seed**2 + by_both**2
        probit = means / rest**0.5 if fixed_templates else level / (rest + DIFFICULTY**2 + mix.template**2) ** 0.5
        truths.append(float(np.mean(norm.cdf(probit))))
    return arms, truths


def trial(mix: Mix, seeds: int, rng: np.random.Generator, fixed_templates: bool = False) -> tuple[bool, bool, float]:
    """Whether the intervals hold the true difference and B's true rate, and the half-width of the first."""
    arms, truths = simulate(mix, seeds, (GAIN,), rng, fixed_templates)
    result = compare(*arms, fixed_templates=fixed_templates)
    (low, high), (b_low, b_high) = result.interval, result.b.interval
    return low <= truths[1] - truths[0] <= high, b_low <= truths[1] <= b_high, (high - low) / 2


def family_trial(mix: Mix, seeds: int, gains: tuple[float, ...], rng: np.random.Generator) -> tuple[bool, float, bool]:
    """Whether Holm calls any arm better or worse wrongly, the share of intervals that hold, and whether all do."""
    (baseline, *arms), (rate, *truths) = simulate(mix, seeds, gains, rng)
    found = holm({place: partial(compare, baseline, arm) for place, arm in enumerate(arms)}).values()
    pairs = [(each, truth - rate) for each, truth in zip(found, truths, strict=True)]
    wrong = any(each.verdict == "worse" or (each.verdict == "better" and truth == 0) for each, truth in pairs)
    held = [each.interval[0] <= truth <= each.interval[1] for each, truth in pairs]
    return wrong, float(np.mean(held)), all(held)


def coverage(mix: Mix, seeds: int, trials: int, fixed_templates: bool = False) -> np.ndarray:
    rng = np.random.default_rng(seeds)
    return np.mean([trial(mix, seeds, rng, fixed_templates) for _ in range(trials)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--fresh", action="store_true", help="8 seeds with tasks of their own, and Holm's correction")
    args = parser.parse_args()
    mixes = {name: mix._replace(fresh_tasks=args.fresh) for name, mix in MIXES.items()}
    rows = [(name, mix, False) for name, mix in mixes.items() if not (args.fresh and mix.one_seed_in_a)]
    rows.append(("The same, templates fixed", everything := mixes["Seeds, templates and their interaction"], True))
    print("| Variation | Seeds | Difference | One arm | Half-width |\n|---|---|---|---|---|")
    for name, mix, fixed in rows:
        for seeds in (8,) if args.fresh else (3, 5):
            difference, arm, half = coverage(mix, seeds, args.trials, fixed)
            print(f"| {name} | {seeds} | {difference:.1%} | {arm:.1%} | {half:.3f} |", flush=True)
    if args.fresh:
        print("\n| Of three arms | A wrong verdict | An interval holds | All three hold |\n|---|---|---|---|")
        for name, gains in (("None differs", (0, 0, 0)), ("Two are far better", (0, 1, 1))):
            rng = np.random.default_rng(0)
            found = np.mean([family_trial(everything, 8, gains, rng) for _ in range(args.trials)], axis=0)
            print(f"| {name} | {' | '.join(f'{share:.1%}' for share in found)} |", flush=True)


if __name__ == "__main__":
    main()
