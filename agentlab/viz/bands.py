"""RL curves of several arms, as means over seeds with their intervals."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from agentlab.experiments.results import Results
from agentlab.viz.arms import colour, setting, span, title
from agentlab.viz.canvas import Chart, literal, tidy
from agentlab.viz.curves import REGIMES, curve_of

POINTS = 12  # on a line, at most: single steps differ mostly by their tasks
PANELS = {
    "success": ("Success", "% of rollouts"),
    "output_tokens": ("Output tokens", "Tokens an episode"),
    "advantage_scale": ("Advantage scale", "Root mean square"),
    "reasoning_tokens": ("Reasoning tokens", "Tokens an episode"),
    "call_tokens": ("Call tokens", "Tokens an episode"),
    "signal_groups": ("Groups with a signal", "Groups a step"),
    **{f"{regime}_share": (f"{regime.title()} regime", "% of groups") for regime in REGIMES},
}


def training_figure(results: Results, regimes: bool = True) -> Figure:
    """Success, tokens, advantage scale and the share of groups in each regime against the step, for every arm.

    Without `regimes`, which are CARE's, it has the first three panels only.
    """
    import seaborn

    curve = curve_of(results, "rl", "care")
    if {"output_tokens", "reasoning_tokens"} <= set(curve):
        curve["call_tokens"] = curve["output_tokens"] - curve["reasoning_tokens"]
    width = -(-int(curve["step"].max()) // POINTS)
    curve["window"] = (curve["step"] - 1) // width
    curve["step"] = curve.groupby("window")["step"].transform("mean")
    means = curve.groupby(["arm", "seed", "window"], sort=False).mean().reset_index()
    names = list(means["arm"].unique())
    figure = Chart(10, 8.4 if regimes else 4)
    figure.headline("Training, arm by arm")
    panels = list(figure.subplots(3 if regimes else 1, 3, sharex=True).flat)
    for axes, (column, (heading, unit)) in zip(panels, PANELS.items(), strict=False):
        if column in means:
            shown = means.assign(value=means[column] * (100 if unit.startswith("%") else 1))
            look = {"palette": {name: colour(name) for name in names}, "err_kws": {"alpha": 0.14, "linewidth": 0}}
            seaborn.lineplot(shown, x="step", y="value", hue="arm", errorbar=_interval, legend=False, ax=axes, **look)
        tidy(axes, heading)
        low, high = axes.get_ylim()
        axes.set(xlabel="Step", ylabel=unit, ylim=(max(low, 0), min(high, 100) if unit.startswith("%") else high))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    keys = [panels[0].plot([], [], color=colour(name))[0] for name in names]
    figure.legend(keys, [literal(title(name)) for name in names], loc="upper right", ncols=4 - regimes, frameon=False)
    seeds = span(list(means.groupby("arm")["seed"].nunique()), "seed")
    figure.caption(
        f"{setting(results)} · {seeds} an arm",
        f"Rollouts on training tasks{f', in means of {width} steps' * (width > 1)}. Bands are 95% t intervals over "
        "seeds. At one seed the arms meet the same tasks, so they rise and fall together."
        + " Vanilla GRPO has every group in the outcome regime."
        * regimes,
    )
    return figure


def _interval(values: pd.Series) -> tuple[float, float]:
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return values.mean() - half, values.mean() + half
