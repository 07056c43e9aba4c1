"""A contrast of more than two arms, such as the slope of success over a dose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from agentlab.experiments.statistics import DEFAULT_MARGIN, KEYS, LEAST, MOST, Comparison, compare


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
