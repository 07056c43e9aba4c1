"""Second opinions, drawn: judges against the state verifier, and which role's oracle rescues a team's failures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from agentlab.errors import InputError
from agentlab.experiments.forks import Blame
from agentlab.experiments.results import Results
from agentlab.viz.arms import colour, setting, title
from agentlab.viz.figures import Chart, literal, tidy
from agentlab.viz.markup import count
from agentlab.viz.saving import captioned

JUDGE = "judge:"
RESCUED = "rescued_by_"
OUTCOMES = ["pass", "failed", "unscored"]


def _matrices(results: Results) -> dict[str, np.ndarray]:
    """Rows are the verifier's success and failure. A judge's `environment_error` gives no grade, like `unscored`."""
    found = {}
    for column in (name for name in results.episodes if name.startswith(JUDGE)):
        said = results.episodes[column].replace("environment_error", "unscored")
        matrix = [[((results.episodes["success"] == truth) & (said == o)).sum() for o in OUTCOMES] for truth in (1, 0)]
        if np.sum(matrix):
            found[column.removeprefix(JUDGE).rpartition("/")[2]] = np.array(matrix)
    if not found:
        raise InputError(f"no judge has scored these results: they have no column that starts with {JUDGE!r}")
    return found


def judge_table(results: Results) -> pd.DataFrame:
    """Agreement on the episodes that each judge scored, beside that of always giving their commoner outcome."""
    rows = {}
    for name, matrix in _matrices(results).items():
        scored = matrix[:, :2]
        rows[name] = {"Scored": f"{scored.sum()} of {matrix.sum()}"}
        if total := int(scored.sum()):
            agreed, chance = int(scored.trace()), scored.sum(0) @ scored.sum(1) / total**2
            low, high = binomtest(agreed, total).proportion_ci(method="wilson")
            rows[name] |= {
                "Agrees (%, 95% interval)": f"{100 * agreed / total:.1f} ({100 * low:.1f} to {100 * high:.1f})",
                "A constant answer (%)": f"{100 * scored.sum(1).max() / total:.1f}",
                "Cohen's kappa": f"{(agreed / total - chance) / (1 - chance):z.2f}" if chance < 1 else "",
                "Failures passed": f"{scored[1, 0]} of {scored[1].sum()}",
            }
    return captioned(pd.DataFrame(rows).T.fillna("").rename_axis("Judge"), setting(results))


def judge_figure(results: Results) -> Figure:
    """A confusion matrix for each judge."""
    matrices = _matrices(results)
    columns = min(len(matrices), 4)
    rows = -(-len(matrices) // columns)
    figure = Chart(max(6, 1 + 2.4 * columns), 1.2 + 2.3 * rows)
    figure.headline("Do the judges agree with the verifier?")
    panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for axes, (name, matrix) in zip(panels, matrices.items(), strict=False):
        shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), number in np.ndenumerate(matrix):
            axes.text(x, y, number, ha="center", va="center", color="white" if shares[y, x] > 0.6 else "black")
        axes.set_xticks(range(3), OUTCOMES, size=9)
        axes.set_yticks(range(2), ["success", "failure"], size=9)
        axes.set_title(literal(name), loc="left", size=10.5)
        axes.set(xlabel="Judge", ylabel="Verifier" if axes in panels[::columns] else "")
    for axes in panels[len(matrices) :]:
        axes.set_visible(False)
    episodes = count(max(int(matrix.sum()) for matrix in matrices.values()), "episode")
    seeds = count(results.episodes["seed"].nunique(), "seed")
    figure.caption(f"{episodes} from {seeds} of {setting(results)}. The shade is the share of the row.")
    return figure


def blame_figure(blames: Sequence[Blame] | Results) -> Figure:
    """The share of the failures that an oracle in each role rescues. Results get a panel for each blamed arm."""
    tables: dict[str, pd.DataFrame] = {}
    if isinstance(blames, Results):
        columns = {name: name.removeprefix(RESCUED) for name in blames.episodes if name.startswith(RESCUED)}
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
