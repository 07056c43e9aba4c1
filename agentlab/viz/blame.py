"""Which role's oracle rescues a team's failures."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from agentlab.errors import InputError
from agentlab.experiments.forks import Blame
from agentlab.experiments.results import Results
from agentlab.viz.arms import colour, setting, title
from agentlab.viz.canvas import Chart, tidy
from agentlab.viz.markup import count

PREFIX = "rescued_by_"


def blame_figure(blames: Sequence[Blame] | Results) -> Figure:
    """The share of the failures that an oracle in each role rescues. Results get a panel for each blamed arm."""
    tables: dict[str, pd.DataFrame] = {}
    if isinstance(blames, Results):
        columns = {name: name.removeprefix(PREFIX) for name in blames.episodes if name.startswith(PREFIX)}
        forked = blames.episodes.dropna(subset=list(columns), how="all").rename(columns=columns)
        tables = {title(str(arm)): rows[list(columns.values())] == 1 for arm, rows in forked.groupby("arm", sort=False)}
        source = f"Failures of {count(forked['seed'].nunique(), 'seed')}"
        source += f" ({where})" if (where := setting(blames)) else ""
    elif blames:
        tables = {
            "": pd.DataFrame([{role: role in each.rescued_by for role in each.forks} for each in blames]).eq(True)
        }
        source = f"{count(len(blames), 'failure')} of {blames[0].episode.policy} on {blames[0].episode.suite}"
    if not tables:
        raise InputError("blame_figure was given no failures")
    figure = Chart(5 + 2.5 * len(tables), 2.35 + 0.45 * max(table.shape[1] for table in tables.values()))
    figure.headline("An oracle in which role rescues a failure?")
    for axes, (name, table) in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables.items(), strict=True):
        _bars(axes, table)
        tidy(axes, name and f"{name}: {count(len(table), 'failure')}", grid="x")
    figure.caption(
        f"{source}, each forked once for each role. "
        "Several roles may rescue one failure. Lines are 95% Wilson intervals over these failures, which take "
        "one task under two seeds for two draws."
    )
    return figure


def _bars(axes: Axes, table: pd.DataFrame) -> None:
    rescued = {**table.sum().to_dict(), "no single role": int((~table.any(axis=1)).sum())}
    for place, (role, hits) in enumerate(rescued.items()):
        low, high = binomtest(hits, len(table)).proportion_ci(method="wilson")
        axes.barh(place, 100 * hits / len(table), 0.6, color=colour(role if role in table else "base"))
        axes.plot([100 * low, 100 * high], [place, place], color="black", linewidth=1)
    axes.set_yticks(range(len(rescued)), [f"{role} ({hits})" for role, hits in rescued.items()])
    axes.set(xlim=(0, 100), xlabel="% of failures")
    axes.invert_yaxis()
