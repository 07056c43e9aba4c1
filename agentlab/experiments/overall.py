"""The benchmark's overall score: 0.5 tool use + 0.2 memory + 0.2 skills + 0.1 sub-agent."""

from dataclasses import replace

import pandas as pd

from agentlab.errors import InputError, unknown
from agentlab.experiments.results import filled
from agentlab.experiments.statistics import LEAST, MOST, Estimate, estimate
from agentlab.tasks import Suite

__all__ = ["WEIGHTS", "overall_score", "with_overall"]

WEIGHTS = {"tool_use": 0.5, "memory": 0.2, "skills": 0.2, "sub_agent": 0.1}


def overall_score(
    episodes: pd.DataFrame,
    column: str = "success",
    *,
    suite: Suite | None = None,
    confidence: float = 0.95,
    fixed_templates: bool = False,
) -> Estimate:
    """Of one arm, over any number of training seeds. `suite` gives the capabilities of a table that lacks them."""
    table = with_overall(episodes, column, suite=suite)
    found = estimate(table, "overall", confidence=confidence, fixed_templates=fixed_templates)
    low, high = (min(max(end, 0.0), 1.0) for end in found.interval)
    return replace(found, mean=round(found.mean, 12), interval=(low, high))


def with_overall(episodes: pd.DataFrame, column: str = "success", *, suite: Suite | None = None) -> pd.DataFrame:
    """With a column `overall` for `estimate` and `compare`, whose mean over each arm's rows is that arm's score.

    An episode has its arm's score, plus its distance from its capability's rate, scaled by that capability's weight
    over its share of the episodes. So the column varies as the score does, and not with the gaps between capabilities.
    It holds for these very rows: choose the split and the templates first.
    """
    table = episodes.reset_index(drop=True)
    for name in (name for name in ("success", column, "template") if name not in table):
        raise unknown("column", name, map(str, table.columns))
    capability = _capabilities(table, suite)
    values = pd.to_numeric(table[column], errors="coerce").astype(float).where(table["success"].notna())
    if not values.dropna().between(0, 1).all():
        raise InputError(f"the overall score is of a rate, and the column {column} has values outside 0 to 1")
    columns = {"overall": values}
    if (errors := table["success"].isna()).any():
        columns |= {f"overall{LEAST}": values.mask(errors, 0.0), f"overall{MOST}": values.mask(errors, 1.0)}
    arms = table["arm"] if "arm" in table else pd.Series("", table.index)
    return episodes.assign(**{name: _overall(each, arms, capability).to_numpy() for name, each in columns.items()})


def _overall(values: pd.Series, arms: pd.Series, capability: pd.Series) -> pd.Series:
    overall = pd.Series(float("nan"), values.index)
    for arm, scored in values.groupby(arms, dropna=False):
        groups = scored.dropna().groupby(capability)
        rates = groups.mean()
        if missing := [name for name in WEIGHTS if name not in rates]:
            raise InputError(f"{f'arm {arm}: ' if arm else ''}the overall score needs episodes of {', '.join(missing)}")
        score = sum(weight * rates[name] for name, weight in WEIGHTS.items())
        for name, own in groups:
            overall[own.index] = score + WEIGHTS[str(name)] * scored.count() / len(own) * (own - rates[name])
    return overall


def _capabilities(table: pd.DataFrame, suite: Suite | None) -> pd.Series:
    if suite is not None:
        for name in set(table["template"]) - suite.templates.keys():
            raise unknown(f"template of {suite.id}", name, suite.templates)
        found = table["template"].map(lambda name: suite.templates[name].capability)
    elif "capability" in table:
        found = filled(table, "capability", by="template")["capability"]
    else:
        raise InputError("the table has no column capability; pass the suite that its templates are from")
    for name in (name for name in found.unique() if name not in WEIGHTS):
        raise unknown("capability of the overall score", name, WEIGHTS)
    return found
