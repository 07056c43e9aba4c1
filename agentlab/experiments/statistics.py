"""Intervals and verdicts that take in the variation between templates and between training seeds."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from agentlab.errors import InputError, unknown
from agentlab.experiments.variance import TASK, combine, sources

__all__ = ["Comparison", "Estimate", "compare", "compare_arms", "estimate", "pass_rates"]

DEFAULT_MARGIN = 0.05
COSTS = ("tokens", "calls", "turns", "seconds")  # a column whose name ends so is better when lower


@dataclass(frozen=True)
class Estimate:
    """One arm's mean. `episodes` counts those in the denominator; `notes` say what the interval leaves out."""

    mean: float
    interval: tuple[float, float]
    episodes: int
    environment_errors: int
    seeds: int
    templates: int
    tasks: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """B against A on the tasks that both have. `a` and `b` describe each arm on all its tasks, uncorrected."""

    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Literal["better", "worse", "equivalent", "undecided"]
    within_margin: bool
    margin: float | None
    column: str
    confidence: float
    family: int
    tasks: int
    unpaired_tasks: int
    paired_seeds: bool
    a: Estimate
    b: Estimate
    notes: tuple[str, ...]


def estimate(
    episodes: pd.DataFrame, column: str = "success", *, confidence: float = 0.95, fixed_templates: bool = False
) -> Estimate:
    """The mean of `column` over one arm's episodes, leaving out environment errors.

    With `fixed_templates` the interval is about new tasks from these very templates, not from templates like them.
    """
    alpha = _alpha(confidence)
    rows = _scored(episodes, column)
    rows = rows.assign(side=0, pool=0, weight=1 / len(rows))
    mean, tasks = float(rows["value"].mean()), rows.groupby(TASK).ngroups
    error, freedom = combine(sources(rows, fixed_templates=fixed_templates))
    half = float(stats.t.isf(alpha / 2, freedom)) * error
    if _is_rate(rows, column):
        # Wilson's interval, at the sample size that gives this half-width. Without variation, each task counts once.
        z2 = float(stats.norm.isf(alpha / 2)) ** 2
        size = z2 * mean * (1 - mean) / half**2 if 1e-12 < half < math.inf else tasks
        size = min(max(size, 1), len(rows))
        centre = (mean * size + z2 / 2) / (size + z2)
        half = math.sqrt(z2 * size * mean * (1 - mean) + z2**2 / 4) / (size + z2)
        interval = (min(max(centre - half, 0.0), mean), max(min(centre + half, 1.0), mean))
    else:
        _need_spread(error, column)
        interval = (max(mean - half, 0.0) if rows["value"].min() >= 0 else mean - half, mean + half)
    seeds, templates = rows["seed"].nunique(), rows["template"].nunique()
    notes = _scope(templates, fixed_templates)
    if seeds == 1:
        notes.append("one training seed: variation between seeds is not covered")
    errors = int(episodes["success"].isna().sum())
    return Estimate(mean, interval, len(rows), errors, seeds, templates, tasks, tuple(notes))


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
    """
    if margin is not None and not 0 < margin < math.inf:
        raise InputError(f"margin must be a number above 0, not {margin}")
    if family < 1:
        raise InputError(f"family must be 1 or more, not {family}")
    alpha = _alpha(confidence) / family
    rows, unpaired = paired_rows(a, b, column)
    tasks, rate = rows.groupby(TASK).ngroups, _is_rate(rows, column)
    means = rows.groupby([*TASK, "side"])["value"].mean().unstack()
    difference = float((means[1] - means[0]).mean())
    error, freedom = combine(sources(rows, fixed_templates=fixed_templates))
    half = float(stats.t.isf(alpha / 2, freedom)) * error
    p_value = 2 * float(stats.t.sf(abs(difference) / error, freedom)) if error else float(difference == 0)
    if rate:
        # Tasks that all agree show no variance, yet prove little. The floor is the score interval for that case.
        z2 = float(stats.norm.isf(alpha / 2)) ** 2
        half = max(half, (1 + abs(difference)) * z2 / (tasks + z2))
        p_value = max(p_value, 2 * float(stats.norm.sf(math.sqrt(abs(difference) * tasks))))
        low, high = max(difference - half, -1.0), min(difference + half, 1.0)
    else:
        _need_spread(error, column)
        low, high = difference - half, difference + half

    if margin is None and rate:
        margin = DEFAULT_MARGIN
    within = margin is not None and -margin < low and high < margin
    verdict: Literal["better", "worse", "equivalent", "undecided"] = "equivalent" if within else "undecided"
    if low > 0 or high < 0:
        lower_is_better = column.endswith(COSTS) if lower_is_better is None else lower_is_better
        verdict = "better" if (high < 0) == lower_is_better else "worse"

    notes = _scope(rows["template"].nunique(), fixed_templates)
    if single := ["AB"[side] for side, seeds in rows.groupby("side")["seed"] if seeds.nunique() == 1]:
        notes.append(f"one training seed in {' and '.join(single)}: variation between seeds is not covered there")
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
        paired_seeds=not rows["pool"].any() and not single,
        a=estimate(a, column, confidence=confidence, fixed_templates=fixed_templates),
        b=estimate(b, column, confidence=confidence, fixed_templates=fixed_templates),
        notes=tuple(notes),
    )


def compare_arms(
    episodes: pd.DataFrame, baseline: str, column: str = "success", **options: Any
) -> dict[str, Comparison]:
    """Every other arm against `baseline`, corrected for their number. `options` are those of `compare`."""
    arms = dict(list(episodes.groupby("arm", sort=False)))
    if baseline not in arms:
        raise unknown("arm", baseline, map(str, arms))
    a = arms.pop(baseline)
    return {name: compare(a, b, column, family=len(arms), **options) for name, b in arms.items()}


def pass_rates(episodes: pd.DataFrame, k: int) -> pd.DataFrame:
    """One row for each arm, training seed and task, to give to `estimate` or `compare`.

    `pass_at_k` is the chance that any of k attempts succeeds and `pass_all_k` (pass^k) that all do, both unbiased.
    They are empty for a task with fewer than k scored attempts.
    """
    if k < 1:
        raise InputError(f"k must be 1 or more, not {k}")
    keys = [name for name in ("arm", "seed", *TASK) if name in episodes]
    table = episodes.groupby(keys, sort=False)["success"].agg(attempts="count", wins="sum", success="mean")
    enough = table[table["attempts"] >= k]
    if enough.empty:
        most = table["attempts"].max()
        raise InputError(f"pass@{k} needs {k} attempts at a task under one training seed; the most here is {most}")
    counts = list(zip(enough["attempts"].astype(int), enough["wins"].astype(int), strict=True))
    table["pass_at_k"] = pd.Series([1 - math.comb(n - c, k) / math.comb(n, k) for n, c in counts], enough.index)
    table["pass_all_k"] = pd.Series([math.comb(c, k) / math.comb(n, k) for n, c in counts], enough.index)
    return table.reset_index()


def paired_rows(a: pd.DataFrame, b: pd.DataFrame, column: str) -> tuple[pd.DataFrame, int]:
    """Both arms' episodes on shared tasks, as `variance.sources` takes them, and the number of tasks left out."""
    rows = pd.concat([_scored(arm, column).assign(side=side) for side, arm in enumerate((a, b))], ignore_index=True)
    shared = rows.groupby(TASK)["side"].transform("nunique") == 2
    if not shared.any():
        raise InputError("the arms share no task (template and task_seed); evaluate both on the same tasks")
    unpaired, rows = rows[~shared].groupby(TASK).ngroups, rows[shared]
    attempts = rows.groupby(["side", *TASK])["value"].transform("size")
    weight = (2 * rows["side"] - 1) / attempts / rows.groupby(TASK).ngroups
    # Arms with the same seeds may share a checkpoint or a task order. Pairing is valid whether or not they do.
    same_seeds = set(rows["seed"][rows["side"] == 0]) == set(rows["seed"][rows["side"] == 1])
    return rows.assign(weight=weight, pool=0 if same_seeds else rows["side"]), unpaired


def _scored(episodes: pd.DataFrame, column: str) -> pd.DataFrame:
    for name in ("seed", *TASK, "success", column):
        if name not in episodes:
            raise unknown("column", name, map(str, episodes.columns))
    if "arm" in episodes and episodes["arm"].nunique() > 1:
        raise InputError(f"expected the episodes of one arm, not of {', '.join(map(str, episodes['arm'].unique()))}")
    kept = episodes.loc[episodes["success"].notna() & episodes[column].notna()].reset_index(drop=True)
    if kept.empty:
        errors = episodes["success"].isna().sum()
        raise InputError(f"none of {len(episodes)} episodes has a {column} value ({errors} environment errors)")
    if kept[["seed", *TASK]].isna().any(axis=None):
        raise InputError("every episode needs a seed, a template and a task_seed")
    values = pd.to_numeric(kept[column], errors="coerce").astype(float)
    if (bad := ~np.isfinite(values)).any():
        raise InputError(f"the column {column} must hold numbers, but has {kept[column][bad].iloc[0]!r}")
    return kept[["seed", *TASK]].astype(str).assign(value=values)


def _is_rate(rows: pd.DataFrame, column: str) -> bool:
    return not column.endswith(COSTS) and bool(rows["value"].between(0, 1).all())


def _alpha(confidence: float) -> float:
    if not 0.5 <= confidence < 1:
        raise InputError(f"confidence must be from 0.5 to below 1, such as 0.95, not {confidence}")
    return 1 - confidence


def _need_spread(error: float, column: str) -> None:
    if math.isinf(error):
        raise InputError(f"an interval for {column} needs at least two tasks")


def _scope(templates: int, fixed_templates: bool) -> list[str]:
    if templates == 1:
        return ["one template: variation between templates is not covered"]
    return ["templates are fixed: the interval is about these templates only"] if fixed_templates else []
