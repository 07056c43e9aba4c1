"""Judges against the state verifier, from the `judge:NAME` columns of results."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

from agentlab.errors import InputError
from agentlab.experiments.results import Results
from agentlab.viz.arms import setting
from agentlab.viz.canvas import Chart, literal
from agentlab.viz.markup import count
from agentlab.viz.saving import captioned

PREFIX = "judge:"
OUTCOMES = ["pass", "failed", "unscored"]


def _matrices(results: Results) -> dict[str, np.ndarray]:
    """Rows are the verifier's success and failure. A judge's `environment_error` gives no grade, like `unscored`."""
    found = {}
    for column in (name for name in results.episodes if name.startswith(PREFIX)):
        said = results.episodes[column].replace("environment_error", "unscored")
        matrix = [[((results.episodes["success"] == truth) & (said == o)).sum() for o in OUTCOMES] for truth in (1, 0)]
        if np.sum(matrix):
            found[column.removeprefix(PREFIX).rpartition("/")[2]] = np.array(matrix)
    if not found:
        raise InputError(f"no judge has scored these results: they have no column that starts with {PREFIX!r}")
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
