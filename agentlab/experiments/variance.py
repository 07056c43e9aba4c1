"""The sampling variance of a success rate, or of a paired difference, by source. docs/statistics.md has the method.

Seeds and templates are crossed, so neither is nested in the other. The statistic is a weighted sum over episodes, and
each source's variance is that of the weighted residuals summed by seed, by template or by task. With no episode
missing these are the mean squares of a two-way analysis of variance, over the number of cells.
"""

import math
from dataclasses import dataclass

import numpy as np

DENSE = 2  # possible combinations for each episode, up to which all of them are counted


@dataclass(frozen=True)
class Sample:
    """One entry for each scored episode. Labels are numbered from 0, and `side` is 0 for arm A and 1 for arm B."""

    side: np.ndarray
    seed: np.ndarray
    template: np.ndarray
    task: np.ndarray
    value: np.ndarray
    weight: np.ndarray  # negative for A in a difference

    @property
    def templates(self) -> int:
        return int(self.template.max()) + 1

    @property
    def tasks(self) -> int:
        return int(self.task.max()) + 1

    def seeds(self, side: int) -> set[int]:
        return set(np.flatnonzero(np.bincount(self.seed[self.side == side])).tolist())

    @property
    def paired_seeds(self) -> bool:
        """Arms with the same seeds may share a checkpoint or a task order. Pairing is valid whether or not they do."""
        return self.seeds(0) == self.seeds(1)


@dataclass(frozen=True)
class Source:
    """One source's share of the variance. `noise` is the part of it that the tasks' variance counts already."""

    variance: float
    freedom: int
    noise: float = 0.0

    @property
    def excess(self) -> float:
        return max(self.variance - self.noise, 0.0)


def numbered(*labels: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of whole-number labels from 0."""
    keys = np.ravel_multi_index(labels, [int(label.max()) + 1 for label in labels])
    if keys.max() < DENSE * len(keys):  # counting is many times faster than sorting
        return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    return np.unique(keys, return_inverse=True)[1]


def sources(sample: Sample, *, fixed_templates: bool) -> list[Source]:
    """The source of the tasks, then one for each set of several seeds."""
    template = np.zeros(sample.tasks, int)
    template[sample.task] = sample.template
    # A template with one task cannot show how its tasks vary. Such templates are pooled, which errs wide.
    strata = numbered(np.where(np.bincount(template)[template] == 1, 0, template + 1))
    tasks, *seeds = _level(sample, sample.task, strata)
    if fixed_templates or sample.templates == 1:
        return [tasks, *seeds]
    templates, *seeds = _level(sample, sample.template, np.zeros(sample.templates, int))
    # Templates that agree by chance must not make the interval narrower than their tasks alone would.
    return [Source(max(templates.variance, tasks.variance), templates.freedom), *seeds]


def combine(parts: list[Source]) -> tuple[float, float]:
    """The standard error and Satterthwaite's degrees of freedom.

    A seed source enters the degrees of freedom whole, not by its excess: otherwise three seeds that agree by chance
    would be trusted like twenty templates, and coverage would fall to about 89%.
    """
    total = sum(part.excess for part in parts)
    fewest = min(part.freedom for part in parts)
    if fewest == 0:
        return math.inf, 1.0
    if total == 0:
        return 0.0, fewest
    return math.sqrt(total), max(1 / sum((part.variance / total) ** 2 / part.freedom for part in parts), fewest)


def _level(sample: Sample, unit: np.ndarray, strata: np.ndarray) -> list[Source]:
    """The variance between units, then between seeds. `unit` is each episode's, and `strata` each unit's stratum."""
    stratum, sizes = strata[unit], np.bincount(strata)
    arm = numbered(sample.side, stratum)
    means = np.bincount(arm, sample.weight * sample.value) / np.bincount(arm, sample.weight)
    residual = sample.weight * (sample.value - means[arm])

    def spread(rows: np.ndarray, by: np.ndarray) -> float:
        """Variance between the units of each stratum, added up over `by`. A unit with no episode counts as zero."""
        cell, group = numbered(by[rows], unit[rows]), numbered(by[rows], stratum[rows])
        cells, totals = np.bincount(cell, residual[rows])[cell], np.bincount(group, residual[rows])[group]
        n = sizes[stratum[rows]]
        return max(float(np.sum(residual[rows] * (n * cells - totals) / np.maximum(n - 1, 1))), 0.0)

    everything, together = np.ones(len(unit), bool), np.zeros_like(unit)
    found = [Source(spread(everything, together), int(np.sum(sizes - 1)))]
    for rows in [everything] if sample.paired_seeds else [sample.side == side for side in np.unique(sample.side)]:
        totals = np.bincount(numbered(sample.seed[rows]), residual[rows])
        if (n := len(totals)) > 1:
            noise = max(n * spread(rows, sample.seed) - spread(rows, together), 0.0) / (n - 1)
            found.append(Source(n * float(totals.var(ddof=1)), n - 1, noise))
    return found
