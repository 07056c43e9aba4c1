"""Intervals and verdicts that take in the variation between templates and between training seeds.

Pairing. A task is a `template` and a `task_seed`. A difference is the mean over the tasks that both arms have, each
with the same weight. Seeds are paired too when both arms have the same ones.

Variance. Seeds and templates are crossed random effects. The statistic is a weighted sum over episodes, and each
source's variance is that of the weighted residuals summed by seed, by template or by task. With no episode missing,
these are the mean squares of a two-way analysis of variance, over the number of cells. They are combined as

    variance = max(between templates, between tasks) + max(between seeds - what the first term counts of it, 0)

With fixed templates, the first term is the variance between the tasks of each template.

Intervals. Student's t with Satterthwaite's degrees of freedom, so that few seeds give a wide interval. One arm's rate
has Wilson's interval at the effective sample size. A difference of rates is never narrower than the score interval
for tasks that all agree. benchmarks/coverage.py measures how often the intervals hold the truth.

Several comparisons. A verdict is always read from the interval that is shown, also under Holm's correction (`holm`).
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from agentlab.errors import InputError, unknown

__all__ = ["Comparison", "Estimate", "compare", "compare_arms", "estimate", "holm", "pass_rates"]

DEFAULT_MARGIN = 0.05
FEWEST_SEEDS = 5  # of a study that is no pilot
UNCORRECTED = "uncorrected"
NOT_TESTABLE: Final = "not testable here"
NO_VARIATION = "the values show no variation, so the interval has no width and understates the uncertainty"
KEYS = ("seed", "template", "task_seed")
COSTS = ("tokens", "calls", "turns", "seconds")  # a column whose name ends so is better when lower
LEAST, MOST = "_least", "_most"  # end the names of a derived rate with every environment error a failure, or a success
DENSE = 2  # possible combinations for each episode, up to which all of them are counted

Verdict = Literal["better", "worse", "equivalent", "undecided", "not testable here"]
Key = TypeVar("Key")


@dataclass(frozen=True)
class Estimate:
    """One arm's mean. `episodes` counts those in the denominator; `notes` say what the interval leaves out.

    A rate with environment errors has `bounds`: its mean if all of them were failures, and if all were successes.
    """

    mean: float
    interval: tuple[float, float]
    episodes: int
    environment_errors: int
    seeds: int
    templates: int
    tasks: int
    notes: tuple[str, ...]
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Comparison:
    """B against A on the tasks that both have. `a` and `b` describe each arm on all its tasks, uncorrected.

    Rates with environment errors have `bounds`: the difference if the errors all went against B, and if all went its
    way. The verdict is that of `widest`, which spans the intervals of those cases, and is `interval` without errors.
    `correction` says how the interval and the p-value are corrected for the `family`, such as `Holm for 3`.
    """

    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Verdict
    within_margin: bool
    margin: float | None
    column: str
    confidence: float
    family: int
    tasks: int
    unpaired_tasks: int
    seeds: int  # that played the shared tasks, in the arm with more
    paired_seeds: bool
    a: Estimate
    b: Estimate
    notes: tuple[str, ...]
    bounds: tuple[float, float] | None
    widest: tuple[float, float]
    correction: str = UNCORRECTED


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


class _Difference(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float


def estimate(
    episodes: pd.DataFrame, column: str = "success", *, confidence: float = 0.95, fixed_templates: bool = False
) -> Estimate:
    """The mean of `column` over one arm's episodes, leaving out environment errors.

    With `fixed_templates` the interval is about new tasks from these very templates, not from templates like them.
    """
    alpha = error_rate(confidence)
    sample = _sample([episodes], column)
    mean, tasks, scored = float(sample.value.mean()), sample.tasks, len(sample.value)
    error, freedom = combine(sources(sample, fixed_templates=fixed_templates))
    half = float(stats.t.isf(alpha / 2, freedom)) * error
    if is_rate(sample, column):
        # Wilson's interval, at the sample size that gives this half-width. Without variation, each task counts once.
        z2 = float(stats.norm.isf(alpha / 2)) ** 2
        size = z2 * mean * (1 - mean) / half**2 if 1e-12 < half < math.inf else tasks
        size = min(max(size, 1), scored)
        centre = (mean * size + z2 / 2) / (size + z2)
        half = math.sqrt(z2 * size * mean * (1 - mean) + z2**2 / 4) / (size + z2)
        interval = (min(max(centre - half, 0.0), mean), max(min(centre + half, 1.0), mean))
    else:
        _need_spread(error, column)
        interval = (max(mean - half, 0.0) if sample.value.min() >= 0 else mean - half, mean + half)
    seeds, templates = len(sample.seeds(0)), sample.templates
    notes = _scope(templates, fixed_templates)
    if interval[1] - interval[0] < 1e-12:
        notes.append(NO_VARIATION)
    if seeds == 1:
        notes.append("one training seed: variation between seeds is not covered")
    errors = int(episodes["success"].isna().sum())
    cases = _extremes(episodes, column)
    bounds = cases and (_mean(cases[0], column), _mean(cases[1], column))
    return Estimate(mean, interval, scored, errors, seeds, templates, tasks, tuple(notes), bounds)


def compare(
    a: pd.DataFrame,
    b: pd.DataFrame,
    column: str = "success",
    margin: float | None = None,
    *,
    confidence: float = 0.95,
    fixed_templates: bool = False,
    lower_is_better: bool | None = None,
    family: int = 1,
) -> Comparison:
    """B's mean less A's, paired by task. Every shared task weighs the same.

    `margin` is the largest difference that does not matter: 0.05 for a rate unless given, and none otherwise.
    `family` is the number of comparisons made together; the interval and the p-value are Bonferroni-corrected for it.
    Holm's correction decides more, but needs the others too: see `holm`.
    """
    if margin is not None and not 0 < margin < math.inf:
        raise InputError(f"margin must be a number above 0, not {margin}")
    alpha = error_rate(confidence, family)
    sample, unpaired = paired(a, b, column)
    tasks, rate = sample.tasks, is_rate(sample, column)
    difference, low, high, p_value = _difference(sample, column, alpha, fixed_templates)
    bounds, widest = None, (low, high)
    cases_a, cases_b = _extremes(a, column), _extremes(b, column)
    if cases_a or cases_b:
        (least_a, most_a), (least_b, most_b) = cases_a or (a, a), cases_b or (b, b)
        worst = _difference(paired(most_a, least_b, column)[0], column, alpha, fixed_templates)
        best = _difference(paired(least_a, most_b, column)[0], column, alpha, fixed_templates)
        bounds, widest = (worst.mean, best.mean), (min(low, worst.low), max(high, best.high))

    if margin is None and rate:
        margin = DEFAULT_MARGIN
    within = margin is not None and -margin < widest[0] and widest[1] < margin
    verdict: Verdict = "equivalent" if within else "undecided"
    if widest[0] > 0 or widest[1] < 0:
        lower_is_better = column.endswith(COSTS) if lower_is_better is None else lower_is_better
        verdict = "better" if (high < 0) == lower_is_better else "worse"

    notes = _scope(sample.templates, fixed_templates)
    if single := [name for side, name in enumerate("AB") if len(sample.seeds(side)) == 1]:
        notes.append(f"one training seed in {' and '.join(single)}: variation between seeds is not covered there")
    if high - low < 1e-12:
        notes.append(NO_VARIATION)
    if unpaired:
        notes.append(f"tasks left out because only one arm has a result for them: {unpaired}")
    return Comparison(
        difference=difference,
        interval=(low, high),
        p_value=min(p_value * family, 1.0),
        verdict=verdict,
        within_margin=within,
        margin=margin,
        column=column,
        confidence=confidence,
        family=family,
        tasks=tasks,
        unpaired_tasks=unpaired,
        seeds=max(len(sample.seeds(side)) for side in (0, 1)),
        paired_seeds=sample.paired_seeds and not single,
        a=estimate(a, column, confidence=confidence, fixed_templates=fixed_templates),
        b=estimate(b, column, confidence=confidence, fixed_templates=fixed_templates),
        notes=tuple(notes),
        bounds=bounds,
        widest=widest,
        correction=f"Bonferroni for {family}" if family > 1 else UNCORRECTED,
    )


def holm(tests: Mapping[Key, Callable[..., Comparison]]) -> dict[Key, Comparison]:
    """Holm's correction of comparisons that are made together. Each test takes `family`, as `partial(compare, a, b)`.

    From the smallest p-value up, each gets the interval at the error rate over the number that are not yet better or
    worse. So it excludes zero just when Holm's test rejects, and it holds the plain interval. Each interval has at
    least the stated coverage, but they do not have it jointly.
    """
    found = {key: test(family=1) for key, test in tests.items()}
    if (size := len(found)) < 2:
        return found
    left, p_value = size, 0.0
    for rank, (key, plain) in enumerate(sorted(found.items(), key=lambda item: item[1].p_value)):
        p_value = max(p_value, min((size - rank) * plain.p_value, 1.0))
        found[key] = replace(tests[key](family=left), p_value=p_value, family=size, correction=f"Holm for {size}")
        left -= found[key].verdict in ("better", "worse")
    return found


def is_pilot(seeds: Iterable[int]) -> bool:
    """By each arm's number of seeds. Beside arms with several, one with a single seed is a fixed baseline."""
    return min((count for count in seeds if count > 1), default=1) < FEWEST_SEEDS


def _difference(sample: Sample, column: str, alpha: float, fixed_templates: bool) -> _Difference:
    difference = round(math.fsum(sample.weight * sample.value), 12) + 0.0  # equal arms differ by exactly 0
    error, freedom = combine(sources(sample, fixed_templates=fixed_templates))
    half = float(stats.t.isf(alpha / 2, freedom)) * error
    p_value = 2 * float(stats.t.sf(abs(difference) / error, freedom)) if error else float(difference == 0)
    if not is_rate(sample, column):
        _need_spread(error, column)
        return _Difference(difference, difference - half, difference + half, p_value)
    # Tasks that all agree show no variance, yet prove little. The floor is the score interval for that case.
    z2 = float(stats.norm.isf(alpha / 2)) ** 2
    half = max(half, (1 + abs(difference)) * z2 / (sample.tasks + z2))
    p_value = max(p_value, 2 * float(stats.norm.sf(math.sqrt(abs(difference) * sample.tasks))))
    return _Difference(difference, max(difference - half, -1.0), min(difference + half, 1.0), p_value)


def _extremes(episodes: pd.DataFrame, column: str) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The episodes with every environment error a failure, and with every one a success.

    None without errors, and for a column such as a count of tokens, which has no upper limit.
    """
    errors = episodes["success"].isna()
    if column + LEAST in episodes and column + MOST in episodes:
        least, most = episodes[column + LEAST], episodes[column + MOST]
        if least.equals(most) and not errors.any():
            return None
    elif errors.any():
        values = pd.to_numeric(episodes[column], errors="coerce").astype(float)
        passed_or_not = values[~errors].dropna().isin((0, 1)).all() and not column.endswith(COSTS)
        if not (passed_or_not or column in ("success", "progress")):
            return None
        least, most = values.mask(errors, 0.0), values.mask(errors, 1.0)
    else:
        return None
    judged = episodes.assign(success=0.0)
    return judged.assign(**{column: least}), judged.assign(**{column: most})


def _mean(episodes: pd.DataFrame, column: str) -> float:
    return round(float(episodes[column].mean()), 12)


def compare_arms(
    episodes: pd.DataFrame, baseline: str, column: str = "success", **options: Any
) -> dict[str, Comparison]:
    """Every other arm against `baseline`, with Holm's correction. `options` are those of `compare`."""
    arms = dict(list(episodes.groupby("arm", sort=False, dropna=False)))
    if baseline not in arms:
        raise unknown("arm", baseline, map(str, arms))
    a = arms.pop(baseline)
    return holm({name: partial(compare, a, b, column, **options) for name, b in arms.items()})


def pass_rates(episodes: pd.DataFrame, k: int) -> pd.DataFrame:
    """One row for each arm, training seed and task, to give to `estimate` or `compare`.

    `pass_at_k` is the chance that any of k attempts succeeds and `pass_all_k` (pass^k) that all do, both unbiased.
    With c successes in n attempts they are 1 - C(n-c, k) / C(n, k) and C(c, k) / C(n, k), and empty where n < k.
    """
    if k < 1:
        raise InputError(f"k must be 1 or more, not {k}")
    table = _pass_rates(episodes, k)
    if (most := table["attempts"].max()) < k:
        raise InputError(f"pass@{k} needs {k} attempts at a task under one training seed; the most here is {most}")
    if episodes["success"].isna().any():
        for ending, outcome in ((LEAST, 0), (MOST, 1)):
            case = _pass_rates(episodes.assign(success=episodes["success"].astype(float).fillna(outcome)), k)
            table = table.join(case[["success", "pass_at_k", "pass_all_k"]].add_suffix(ending))
    return table.reset_index()


def _pass_rates(episodes: pd.DataFrame, k: int) -> pd.DataFrame:
    tasks = episodes.groupby([name for name in ("arm", *KEYS) if name in episodes], sort=False, dropna=False)
    table = tasks["success"].agg(attempts="count", wins="sum", success="mean")
    counts = list(zip(table["attempts"].astype(int), table["wins"].astype(int), strict=True))
    table["pass_at_k"] = [1 - math.comb(n - c, k) / math.comb(n, k) if n >= k else math.nan for n, c in counts]
    table["pass_all_k"] = [math.comb(c, k) / math.comb(n, k) if n >= k else math.nan for n, c in counts]
    return table


def paired(a: pd.DataFrame, b: pd.DataFrame, column: str) -> tuple[Sample, int]:
    """Both arms' episodes on the tasks that they share, and the number of tasks left out."""
    both = _sample([a, b], column)
    attempts = np.array([np.bincount(both.task[both.side == side], minlength=both.tasks) for side in (0, 1)])
    shared = (attempts[0] > 0) & (attempts[1] > 0)
    if not shared.any():
        raise InputError("the arms share no task (template and task_seed); evaluate both on the same tasks")
    weight = (2 * both.side - 1) / attempts[both.side, both.task] / shared.sum()
    rows = shared[both.task]
    side, seed, template, task = (numbered(label[rows]) for label in (both.side, both.seed, both.template, both.task))
    return Sample(side, seed, template, task, both.value[rows], weight[rows]), int(np.sum(~shared))


def is_rate(sample: Sample, column: str) -> bool:
    return not column.endswith(COSTS) and bool(sample.value.min() >= 0 and sample.value.max() <= 1)


def _sample(arms: list[pd.DataFrame], column: str) -> Sample:
    kept = [_scored(arm, column) for arm in arms]
    side = np.repeat(range(len(arms)), [rows.sum() for rows in kept])

    def parts(name: str) -> list[pd.Series]:
        return [arm[name][rows] for arm, rows in zip(arms, kept, strict=True)]

    seed, template, task_seed = (_codes(parts(name)) for name in KEYS)
    cells = pd.concat(parts(column))
    value = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(value)).any():
        raise InputError(f"the column {column} must hold numbers, but has {cells[bad].tolist()[0]!r}")
    return Sample(side, seed, template, numbered(template, task_seed), value, np.full(len(value), 1 / len(value)))


def _codes(parts: list[pd.Series]) -> np.ndarray:
    """Number the labels of several arms together."""
    if len({part.dtype for part in parts}) > 1:  # signed and unsigned seeds would be joined as floats, and rounded
        parts = [part.astype(object) for part in parts]
    codes = pd.factorize(pd.concat(parts, ignore_index=True))[0]
    if codes.min() < 0:
        raise InputError("every episode needs a seed, a template and a task_seed")
    return codes


def _scored(episodes: pd.DataFrame, column: str) -> np.ndarray:
    for name in (*KEYS, "success", column):
        if name not in episodes:
            raise unknown("column", name, map(str, episodes.columns))
    if "arm" in episodes and episodes["arm"].nunique() > 1:
        raise InputError(f"expected the episodes of one arm, not of {', '.join(map(str, episodes['arm'].unique()))}")
    errors = episodes["success"].isna().to_numpy()
    kept = ~errors & episodes[column].notna().to_numpy()
    if not kept.any():
        raise InputError(f"none of {len(episodes)} episodes has a {column} value ({errors.sum()} environment errors)")
    return kept


def error_rate(confidence: float, family: int = 1) -> float:
    if family < 1:
        raise InputError(f"family must be 1 or more, not {family}")
    if not 0.5 <= confidence < 1:
        raise InputError(f"confidence must be from 0.5 to below 1, such as 0.95, not {confidence}")
    return (1 - confidence) / family


def _need_spread(error: float, column: str) -> None:
    if math.isinf(error):
        raise InputError(f"an interval for {column} needs at least two tasks")


def _scope(templates: int, fixed_templates: bool) -> list[str]:
    if templates == 1:
        return ["one template: variation between templates is not covered"]
    return ["templates are fixed: the interval is about these templates only"] if fixed_templates else []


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


def compare_weighted(arms: Sequence[pd.DataFrame], weights: Sequence[float], family: int = 1) -> Comparison:
    """A weighted sum of the arms' success, paired by task and with the templates fixed. The weights add up to zero.

    It is a multiple of the difference between two weighted means, each a rate for every seed and task.
    """
    signed = np.array(weights)
    total = float(signed.clip(min=0).sum())
    outcomes = {
        f"success{ending}": pd.concat([_by_task(rows, error) for rows in arms], axis=1)
        for ending, error in (("", np.nan), (LEAST, 0), (MOST, 1))
    }

    def side(sign: int) -> pd.DataFrame:
        means = {name: each @ (sign * signed).clip(min=0) / total for name, each in outcomes.items()}
        return pd.DataFrame(means).clip(0, 1).dropna(subset=f"success{LEAST}").reset_index()

    def scaled(ends: tuple[float, float]) -> tuple[float, float]:
        return total * ends[0], total * ends[1]

    found = compare(side(-1), side(1), margin=DEFAULT_MARGIN / total, fixed_templates=True, family=family)
    return replace(
        found,
        difference=total * found.difference,
        interval=scaled(found.interval),
        widest=scaled(found.widest),
        bounds=found.bounds and scaled(found.bounds),
        margin=DEFAULT_MARGIN,
    )


def _by_task(rows: pd.DataFrame, error: float) -> pd.Series:
    """The success under each seed and on each task, with this value for an environment error."""
    return rows["success"].astype(float).fillna(error).groupby([rows[key] for key in KEYS]).mean()
