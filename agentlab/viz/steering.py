"""What a controller and a curriculum did, for the panels of the RL figure."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from agentlab.training.deciding import RULES
from agentlab.viz.arms import TITLES, colour
from agentlab.viz.canvas import MUTED, literal

MARKS = {"policy": "o", "rules": "s", "refused": "X"}
LONGEST = 40  # characters of a name


def decisions_of(curve: pd.DataFrame) -> pd.DataFrame:
    """The steps that a decision followed, each with its `kind`."""
    names = curve["decided_by"].astype(object).fillna("").astype(str)
    made = curve.assign(decided_by=names, kind="policy")[names != ""]
    kind = made["kind"].mask(made["decided_by"].str.strip().str.lower() == RULES, "rules")
    return made.assign(kind=kind.mask(made["refused"] == 1, "refused") if "refused" in made else kind)


def mark_steps(axes: Axes, made: pd.DataFrame) -> None:
    look: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.7, "linestyles": ":", "zorder": 1}
    axes.vlines(made["step"].unique(), 0, 1, transform=axes.get_xaxis_transform(), **look)


def parameters(axes: Axes, curve: pd.DataFrame, names: tuple[str, str]) -> None:
    """A step's parameters are drawn from the step before it, so that a line turns at its decision."""
    present = [(name, style) for name, style in zip(names, ("-", "--"), strict=True) if name in curve]
    for name, style in present:
        for (arm, _), run in curve.dropna(subset=name).groupby(["arm", "seed"], sort=False):
            steps, values = [run["step"].iloc[0] - 1, *run["step"]], [run[name].iloc[0], *run[name]]
            axes.step(steps, values, where="pre", color=colour(str(arm)), linestyle=style, linewidth=1.3)
    keys = [axes.plot([], [], color=MUTED, linestyle=style, linewidth=1.3)[0] for _, style in present]
    top = max([0.1, *(curve[name].fillna(0).max() for name, _ in present)])
    axes.set_ylim(-0.03 * top, 1.35 * top)
    look: dict[str, Any] = {
        "frameon": False,
        "fontsize": 7.5,
        "handlelength": 1.7,
        "labelspacing": 0.2,
        "borderaxespad": 0,
    }
    axes.legend(keys, [name for name, _ in present], loc="upper left", **look).set_in_layout(False)


def deciders(axes: Axes, made: pd.DataFrame) -> None:
    """A row for each run, and a mark for each decision."""
    runs = made.groupby(["arm", "seed"])
    for row, ((arm, seed), run) in enumerate(runs):
        for kind, marks in run.groupby("kind"):
            shade = "black" if kind == "refused" else colour(str(arm))
            look: dict[str, Any] = {
                "marker": MARKS[str(kind)],
                "color": shade,
                "facecolors": "white" if kind == "rules" else shade,
            }
            axes.scatter(marks["step"], [row] * len(marks), s=30, label=kind, **look)
        name = f"{TITLES.get(str(arm), str(arm)):.{LONGEST}}, seed {seed:g}"
        axes.text(0.005, row - 0.3, literal(name), transform=axes.get_yaxis_transform(), fontsize=7.5, color=MUTED)
    axes.set(yticks=[], ylim=(max(runs.ngroups, 1) - 0.5, -0.9))
    policies = ", ".join(made.loc[made["kind"] == "policy", "decided_by"].unique())
    words = {"policy": f"{policies:.{LONGEST}}", "rules": "rules", "refused": "rules, after a refused answer"}
    counts = made["kind"].value_counts()
    kinds = [kind for kind in MARKS if kind in counts]
    fill = {"policy": MUTED, "rules": "white", "refused": "black"}
    keys = [axes.plot([], [], MARKS[k], color=MUTED, markerfacecolor=fill[k], markersize=6)[0] for k in kinds]
    labels = [literal(f"{words[kind]} ({counts[kind]})") for kind in kinds]
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "handletextpad": 0.1}
    axes.legend(keys, labels, ncols=3, frameon=False, fontsize=8, **place).set_in_layout(False)
