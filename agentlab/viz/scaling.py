"""A size ladder's results: the cells, the gain per tenfold size, and how best to split a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from agentlab.errors import InputError
from agentlab.experiments.blanks import values
from agentlab.experiments.results import Results
from agentlab.experiments.statistics import DEFAULT_MARGIN, KEYS, LEAST, MOST, Comparison, Estimate, compare, estimate
from agentlab.viz import scaling_figures
from agentlab.viz.arms import arms, errors_note, interval_name, ladder_models, setting, span
from agentlab.viz.markup import count
from agentlab.viz.saving import captioned
from agentlab.viz.scaling_figures import short
from agentlab.viz.studies import SUCCESS
from agentlab.viz.summary import Conclusion

ROLES = ("planner", "actor", "memory")
ALL = "all"


@dataclass(frozen=True, eq=False)
class Cell:
    """One team. `sizes` has the parameters of each role."""

    sizes: dict[str, int]
    rows: pd.DataFrame
    success: Estimate

    @property
    def flops(self) -> float:
        """An episode's mean, at two operations for each parameter and token. It leaves out attention."""
        tokens = self.rows.reindex(columns=[f"{r}_{kind}put_tokens" for r in self.sizes for kind in ("in", "out")])
        return 2 * float(tokens.fillna(0).mean().to_numpy() @ np.repeat(list(self.sizes.values()), 2))


class Scaling:
    """Intervals are over seeds and tasks, with the templates fixed."""

    def __init__(self, results: Results) -> None:
        self.results, self.arms = results, arms(results)
        self.roles = [role for role in ROLES if f"{role}_parameters" in results.episodes]
        if self.roles[:2] != list(ROLES[:2]):
            raise InputError("these are no ladder's results: they lack planner_parameters or actor_parameters")
        self.cells = [
            Cell({role: _size(rows, f"{role}_parameters") for role in self.roles}, rows, found)
            for rows in (arm.trained for arm in self.arms)
            if rows["success"].notna().any() and (found := estimate(rows, fixed_templates=True))
        ]
        self.sizes = sorted({size for cell in self.cells for size in cell.sizes.values()})

    def __repr__(self) -> str:
        return f"<Scaling: {count(len(self.cells), 'team')} of {count(len(self.sizes), 'size')}>"

    def cell(self, **sizes: int) -> Cell | None:
        """A role that is not named has the smallest size."""
        wanted = {role: sizes.get(role, self.sizes[0]) for role in self.roles}
        return next((cell for cell in self.cells if cell.sizes == wanted), None)

    @cached_property
    def series(self) -> dict[str, dict[int, Cell]]:
        """For each role, and for `all`, the team at each size."""
        scaled = {**{role: [role] for role in self.roles}, ALL: self.roles}
        found = {
            name: {size: cell for size in self.sizes if (cell := self.cell(**dict.fromkeys(roles, size)))}
            for name, roles in scaled.items()
        }
        return {name: cells for name, cells in found.items() if len(cells) > 1}

    def slope(self, name: str, less: str | None = None) -> Comparison:
        """The least-squares gain in success per tenfold size, or its excess over that of the series `less`."""
        weights: dict[Cell, float] = {}
        for sign, each in ((1, name), (-1, less)):
            if each:
                x = np.log10(list(self.series[each]))
                for cell, weight in zip(self.series[each].values(), (x - x.mean()) / x.var() / len(x), strict=True):
                    weights[cell] = weights.get(cell, 0) + sign * weight
        return _contrast(weights, len(self.series) - (less is not None))

    def fit(self, name: str) -> float | None:
        """R² of the line through the series' means. Two points, or equal ones, have none."""
        means = [cell.success.mean for cell in self.series[name].values()]
        enough = len(means) > 2 and len(set(means)) > 1
        return float(np.corrcoef(np.log10(list(self.series[name])), means)[0, 1] ** 2) if enough else None

    def slopes(self) -> pd.DataFrame:
        """Points of success per tenfold size, corrected for the number of series."""
        size = len(self.series)
        rows = {
            name: {
                f"Points per tenfold size ({interval_name(size)})": points(self.slope(name)),
                "R²": "" if (fit := self.fit(name)) is None else f"{fit:.2f}",
                f"Less the planner's ({interval_name(max(size - 1, 1))})": ""
                if name == "planner"
                else points(self.slope(name, "planner")),
            }
            for name in self.series
        }
        return captioned(pd.DataFrame(rows).T.rename_axis("Scaled"), self.setting())

    def splits(self) -> pd.DataFrame:
        """Each budget of parameters for planner and actor, spent on one or on the other, and the best team in it."""
        pairs = [
            (small, large, first, second)
            for small, large in combinations(self.sizes, 2)
            if (first := self.cell(planner=large, actor=small)) and (second := self.cell(planner=small, actor=large))
        ]
        rows = {}
        for small, large, first, second in sorted(pairs, key=lambda pair: pair[0] + pair[1]):
            best = self.best(small + large)
            rows[f"{short(large)} + {short(small)}"] = {
                "Larger planner (%)": SUCCESS.number(first.success.mean),
                "Larger actor (%)": SUCCESS.number(second.success.mean),
                f"Difference ({interval_name(len(pairs))})": points(_contrast({first: 1, second: -1}, len(pairs))),
                "Best within the budget": f"{_team(best)}: {best.success.mean:.1%}",
            }
        memory = f" (+ {short(self.sizes[0])} for memory)" if "memory" in self.roles else ""
        return captioned(pd.DataFrame(rows).T.rename_axis(f"Budget{memory}"), self.setting())

    def best(self, budget: float) -> Cell:
        """Of all teams that are no larger than a planner and an actor with so many parameters together.

        That pair has the smallest memory manager, so what a larger one adds is paid from the budget.
        """
        whole = budget + self.sizes[0] * ("memory" in self.roles)
        if not (within := [cell for cell in self.cells if sum(cell.sizes.values()) <= whole]):
            raise InputError(f"no team fits a budget of {budget:,.0f} parameters")
        return max(within, key=lambda cell: cell.success.mean)

    def heat_map(self) -> Figure:
        return scaling_figures.heat_map(self)

    def curves(self) -> Figure:
        return scaling_figures.curves(self)

    def compute_figure(self) -> Figure:
        return scaling_figures.compute(self)

    def scale(self) -> str:
        seeds = span([cell.success.seeds for cell in self.cells], "seed")
        sizes = [size for cell in self.cells for size in cell.rows.groupby("seed").size()]
        return f"{seeds} of {span(sizes, 'episode')} a team"

    def models(self) -> str:
        return ladder_models(self.results)

    def setting(self) -> str:
        return " · ".join(filter(None, (setting(self.results, self.arms), self.scale())))

    def conclusion(self) -> Conclusion:
        gains = "; ".join(f"{name} {points(self.slope(name))}" for name in self.series)
        paragraphs = [("Points per tenfold size.", f"{gains[0].upper()}{gains[1:]}.")] if gains else []
        if {"planner", "actor"} <= self.series.keys():
            found = self.slope("planner", "actor")
            words = {
                "better": "Size pays more in the planner",
                "worse": "Size pays more in the actor",
                "equivalent": "Size pays alike in both",
                "undecided": "It is undecided where size pays more",
            }
            paragraphs.append(("Planner against actor.", f"{words[found.verdict]}: {points(found)}."))
        best = self.best(self.sizes[0] + self.sizes[-1])
        budget = [self.sizes[-1], *self.sizes[:1] * (len(self.roles) - 1)]
        spent = f"Within {' + '.join(map(short, budget))} parameters"
        paragraphs.append(("A fixed budget.", f"{spent}, the best team has {_team(best)}: {best.success.mean:.1%}."))
        limits = (
            f"{self.scale()}, on {count(self.cells[0].success.templates, 'fixed template')}. The intervals are 95%, "
            f"Bonferroni-corrected for {len(self.series)} series, and for one fewer where two are compared. "
            "A role that is not scaled has the smallest size, which caps what the others can gain. The best team is "
            "picked on the episodes that score it, so its rate is a little high."
            + errors_note(arm.trained for arm in self.arms)
        )
        return Conclusion((*paragraphs, ("Limits.", limits)))


def points(found: Comparison) -> str:
    return SUCCESS.describe(found)


def _size(rows: pd.DataFrame, column: str) -> int:
    if not (sizes := values(rows, column)):
        raise InputError(f"{column} is blank for the arm {rows['arm'].iloc[0]}; fill it in")
    return int(sizes[0])


def _team(cell: Cell) -> str:
    return ", ".join(f"{role} {short(size)}" for role, size in cell.sizes.items())


def _contrast(weights: Mapping[Cell, float], family: int) -> Comparison:
    """A weighted sum of the cells' success whose weights add up to zero.

    It is a multiple of the difference between two weighted means, each a rate for every seed and task.
    """
    signed = np.array(list(weights.values()))
    total = float(signed.clip(min=0).sum())
    outcomes = {
        f"success{ending}": pd.concat([_by_task(cell, error) for cell in weights], axis=1)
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


def _by_task(cell: Cell, error: float) -> pd.Series:
    """The success under each seed and on each task, with this value for an environment error."""
    return cell.rows["success"].astype(float).fillna(error).groupby([cell.rows[key] for key in KEYS]).mean()
