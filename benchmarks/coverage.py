"""How often the 95% intervals hold the truth, in simulated experiments. Prints a table.

Run it as `python benchmarks/coverage.py [--trials N]`.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from agentlab.experiments.statistics import compare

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


MIXES = {
    "Episode noise only": Mix(),
    "Seeds differ": Mix(seed=0.3),
    "Templates differ": Mix(template=0.5),
    "Seeds, templates and their interaction": Mix(0.2, 0.4, 0.3),
    "The same, success near 90%": Mix(0.2, 0.4, 0.3, level=1.8),
    "The same, 10% environment errors": Mix(0.2, 0.4, 0.3, errors=0.1),
    "The same, A untrained with one seed": Mix(0.2, 0.4, 0.3, one_seed_in_a=True),
}


def trial(mix: Mix, seeds: int, rng: np.random.Generator, fixed_templates: bool = False) -> tuple[bool, bool, float]:
    """Whether the intervals hold the true difference and B's true rate, and the half-width of the first."""
    templates, tasks = rng.normal(0, DIFFICULTY, (TEMPLATES, 1)), rng.normal(0, DIFFICULTY, (TEMPLATES, TASKS))
    arms, truths = [], []
    for level, trained in ((mix.level, not mix.one_seed_in_a), (mix.level + GAIN, True)):
        n, by_seed, by_both = (seeds, mix.seed, mix.seed_by_template) if trained else (1, 0, 0)
        means = level + templates + rng.normal(0, mix.template, (TEMPLATES, 1))
        score = means + tasks + rng.normal(0, by_seed, (n, 1, 1)) + rng.normal(0, by_both, (n, TEMPLATES, 1))
        success = np.where(rng.random(score.shape) < mix.errors, np.nan, rng.normal(score) > 0)
        keys = dict(zip(("seed", "template", "task_seed"), np.indices(score.shape).reshape(3, -1), strict=True))
        arms.append(pd.DataFrame({**keys, "success": success.ravel()}))
        rest = 1 + DIFFICULTY**2 + by_seed**2 + by_both**2
        probit = means / rest**0.5 if fixed_templates else level / (rest + DIFFICULTY**2 + mix.template**2) ** 0.5
        truths.append(np.mean(norm.cdf(probit)))
    result = compare(*arms, fixed_templates=fixed_templates)
    (low, high), (b_low, b_high) = result.interval, result.b.interval
    return low <= truths[1] - truths[0] <= high, b_low <= truths[1] <= b_high, (high - low) / 2


def coverage(mix: Mix, seeds: int, trials: int, fixed_templates: bool = False) -> np.ndarray:
    rng = np.random.default_rng(seeds)
    return np.mean([trial(mix, seeds, rng, fixed_templates) for _ in range(trials)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    rows = [(name, mix, False) for name, mix in MIXES.items()]
    rows.append(("The same, templates fixed", MIXES["Seeds, templates and their interaction"], True))
    print("| Variation | Seeds | Difference | One arm | Half-width |\n|---|---|---|---|---|")
    for name, mix, fixed in rows:
        for seeds in (3, 5):
            difference, arm, half = coverage(mix, seeds, trials, fixed)
            print(f"| {name} | {seeds} | {difference:.1%} | {arm:.1%} | {half:.3f} |", flush=True)


if __name__ == "__main__":
    main()
