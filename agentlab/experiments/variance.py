"""The sampling variance of a success rate, or of a paired difference, by source. docs/statistics.md has the method.

Seeds and templates are crossed, so neither is nested in the other. The statistic is a weighted sum over episodes, and
each source's variance is that of the weighted residuals summed by seed, by template or by task. With no episode
missing these are the mean squares of a two-way analysis of variance, over the number of cells.
"""

import math
from dataclasses import dataclass

import pandas as pd

TASK = ["template", "task_seed"]


@dataclass(frozen=True)
class Source:
    """One source's share of the variance. `noise` is the part of it that the tasks' variance counts already."""

    variance: float
    freedom: int
    noise: float = 0.0

    @property
    def excess(self) -> float:
        return max(self.variance - self.noise, 0.0)


def sources(rows: pd.DataFrame, *, fixed_templates: bool) -> list[Source]:
    """The source of the tasks, then one for each set of seeds.

    `rows` has side, seed, template, task_seed, value, a signed weight, and `pool`, which is the same for arms whose
    seeds are paired.
    """
    over_tasks, over_seeds = _level(rows, "task")
    if fixed_templates or rows["template"].nunique() == 1:
        return [over_tasks, *over_seeds]
    over_templates, over_seeds = _level(rows, "template")
    # Templates that agree by chance must not make the interval narrower than their tasks alone would.
    return [Source(max(over_templates.variance, over_tasks.variance), over_templates.freedom), *over_seeds]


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


def _level(rows: pd.DataFrame, unit: str) -> tuple[Source, list[Source]]:
    """Variance between templates, or between the tasks of each template, and between seeds at that level."""
    tasks = rows.groupby(TASK).ngroup()
    # A template with one task cannot show how its tasks vary. Such templates are pooled, which errs wide.
    alone = tasks.groupby(rows["template"]).transform("nunique") == 1
    if unit == "template":
        rows = rows.assign(unit=rows["template"], stratum=0)
    else:
        rows = rows.assign(unit=tasks, stratum=rows.groupby("template").ngroup().mask(alone, -1))
    sums = rows[["weight"]].assign(sum=rows["weight"] * rows["value"])
    sums = sums.groupby([rows["side"], rows["stratum"]]).transform("sum")
    rows = rows.assign(residual=rows["weight"] * (rows["value"] - sums["sum"] / sums["weight"]))
    units = rows.groupby("stratum")["unit"].nunique()

    def spread(part: pd.DataFrame, *by: str) -> float:
        """Variance between units within strata, added up over `by`. A unit with no episode counts as zero."""
        cells = part.groupby([*by, "stratum", "unit"])["residual"].sum()
        strata = pd.DataFrame({"sum": cells, "squares": cells**2}).groupby([*by, "stratum"]).sum()
        n = units[strata.index.get_level_values("stratum")].to_numpy()
        return max(float(((n * strata["squares"] - strata["sum"] ** 2) / (n - 1).clip(1)).sum()), 0.0)

    over_seeds = []
    for _, pool in rows.groupby("pool"):
        totals = pool.groupby("seed")["residual"].sum()
        if (n := len(totals)) > 1:
            noise = max(n * spread(pool, "seed") - spread(pool), 0.0) / (n - 1)
            over_seeds.append(Source(n * float(totals.var()), n - 1, noise))
    return Source(spread(rows), int((units - 1).sum())), over_seeds
