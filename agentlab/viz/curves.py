"""Training curves. A curve with `arm` or `seed` columns gets one line for each run."""

from collections.abc import Collection

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from agentlab.errors import InputError
from agentlab.experiments.blanks import require
from agentlab.experiments.results import Results
from agentlab.viz import steering
from agentlab.viz.arms import TITLES, colour, configuration, setting
from agentlab.viz.canvas import MUTED, Chart, literal, tidy
from agentlab.viz.markup import count

REGIMES = {"progress": "#f0e442", "outcome": "#56b4e9", "efficiency": "#332288"}
STANDINGS = {"unseen": "#cccccc", "unsolved": "#882255", "unstable": "#ddcc77", "mastered": "#117733"}
MARKED_STEPS = 40  # a longer curve is a line alone


def sft_figure(results: Results) -> Figure:
    """Loss, supervised tokens and learning rate at each SFT step."""
    curve = curve_of(results, "sft", "sft")
    figure = Chart(9, 3.6)
    figure.headline("SFT cold start")
    loss, tokens, rate = figure.subplots(1, 3, width_ratios=(2, 1, 1))
    _lines(loss, curve, "loss", "Training loss", "Nats per supervised token")
    _lines(tokens, curve, "tokens", "Tokens", "Supervised tokens")
    _lines(rate, curve, "learning_rate", "Learning rate", "Learning rate")
    rate.ticklabel_format(axis="y", style="plain")
    _legend(loss)
    figure.caption(setting(results), f"{_runs(curve)}. Each point is one training batch, unsmoothed.")
    return figure


def rl_figure(results: Results) -> Figure:
    """Success, output length, regimes and the strength of the signal at each RL step.

    Further panels show a controller's decisions and a curriculum's groups, where the curve has their columns.
    """
    config = configuration(results)
    estimator = config.get("estimator", "care")
    arm = "uncalibrated" if estimator == "care" and not config.get("calibrate", True) else estimator
    curve = curve_of(results, "rl", arm, text=["decided_by"])
    made = steering.decisions_of(curve) if "decided_by" in curve else None
    heights = [2.0, 2.0] + ([] if made is None else [2.0, 0.3 + 0.32 * made.groupby(["arm", "seed"]).ngroups])
    heights += [1.3] if (picked := all(f"{name}_share" in curve for name in STANDINGS)) else []
    figure = Chart(9, 6.2 + sum(height + 0.75 for height in heights[2:]))
    figure.headline("Reinforcement learning in the phone")
    grid = figure.add_gridspec(len(heights), 3, height_ratios=heights)
    success, tokens, errors, regimes, scale, signal = (figure.add_subplot(grid[place]) for place in range(6))
    _lines(success, curve, "success", "Success in training", "% of rollouts", 100)
    success.set_ylim(0, 100)
    _lines(tokens, curve, "output_tokens", "Output length", "Tokens per episode")
    _lines(errors, curve, "environment_errors", "Environment errors", "Rollouts")
    _shares(regimes, curve, "Regimes", REGIMES)
    _lines(scale, curve, "advantage_scale", "Advantage scale", "Root mean square")
    _lines(signal, curve, "signal_groups", "Groups with a signal", "Groups")
    for axes in (errors, signal):
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(success)
    if made is not None:
        thresholds, weights, dev = (figure.add_subplot(grid[2, column]) for column in range(3))
        _frame(thresholds, curve, "Thresholds in force", "A group's success rate")
        steering.parameters(thresholds, curve, ("p_low", "p_high"))
        _frame(weights, curve, "Weights in force", "Weight in the reward")
        steering.parameters(weights, curve, ("lambda_progress", "lambda_efficiency"))
        _lines(dev, curve, "dev_success", "Success on dev tasks", "% of episodes", 100, gaps=False)
        dev.set_ylim(0, 100)
        _frame(who := figure.add_subplot(grid[3, :]), curve, "Who decided", "")
        steering.deciders(who, made)
        for axes in (success, tokens, thresholds, weights, dev):
            steering.mark_steps(axes, made)
    if picked:
        _shares(figure.add_subplot(grid[-1, :]), curve, "Curriculum: the standing of each group's template", STANDINGS)
    known = "groups" in config and "group_size" in config
    batch = f"{config['groups']} groups of {config['group_size']} rollouts" if known else "one batch of rollouts"
    figure.caption(
        setting(results),
        f"{_runs(curve)}. Each point is {batch} on training tasks, unsmoothed. "
        "Tasks change from step to step, so only the final evaluation compares models.",
        "" if made is None else "Dotted lines mark the controller's decisions. Each holds from the next step on.",
    )
    return figure


def curve_of(results: Results, name: str, arm: str, text: Collection[str] = ()) -> pd.DataFrame:
    """Every column as numbers, but for `arm` and those in `text`."""
    curve = results.curves.get(name)
    if curve is None or curve.empty or "step" not in curve:
        raise InputError(f"the results have no {name} curve with steps (curve_{name}.csv)")
    for column in ("arm", "seed"):  # a line is drawn for each pair of these, and a blank would join none
        require(curve, column)
    curve = curve.drop(columns=[name for name in ("arm", "seed") if name in curve and curve[name].isna().all()])
    numbers = {
        column: pd.to_numeric(curve[column], errors="coerce").astype(float) for column in curve if column != "arm"
    }
    words = {column: curve[column] for column in text if column in curve}
    return pd.DataFrame({"seed": 0, **numbers, **words, "arm": curve.get("arm", arm)}).sort_values(
        "step", kind="stable"
    )


def _frame(axes: Axes, curve: pd.DataFrame, title: str, unit: str) -> None:
    tidy(axes, title)
    axes.set(xlabel="Step", ylabel=unit, xlim=(curve["step"].min() - 0.6, curve["step"].max() + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _missing(axes: Axes) -> None:
    axes.text(0.5, 0.5, "not recorded", transform=axes.transAxes, ha="center", color=MUTED)


def _lines(
    axes: Axes, curve: pd.DataFrame, column: str, title: str, unit: str, factor: float = 1, gaps: bool = True
) -> None:
    _frame(axes, curve, title, unit)
    if column not in curve or curve[column].isna().all():
        return _missing(axes)
    for (arm, _), run in (curve if gaps else curve.dropna(subset=column)).groupby(["arm", "seed"], sort=False):
        marker = "o" if run[column].count() <= MARKED_STEPS else ""
        axes.plot(
            run["step"],
            factor * run[column],
            color=colour(str(arm)),
            marker=marker,
            markersize=3,
            clip_on=False,
            label=str(arm),
        )
    axes.set_ylim(min(0, factor * curve[column].min()), max(1.08 * factor * curve[column].max(), 0) or 1)


def _shares(axes: Axes, curve: pd.DataFrame, title: str, shades: dict[str, str]) -> None:
    columns = [f"{name}_share" for name in shades]
    arms = curve["arm"][curve.filter(columns).notna().any(axis=1)].nunique()
    _frame(axes, curve, f"{title}, mean of the arms" if arms > 1 else title, "% of groups")
    if not all(column in curve for column in columns):
        return _missing(axes)
    shares = 100 * curve.groupby("step")[columns].mean().fillna(0)
    below = pd.Series(0.0, shares.index)
    for name, shade in shades.items():
        axes.bar(shares.index, shares[f"{name}_share"], 1.0, bottom=below, color=shade, label=name)
        below = below + shares[f"{name}_share"]
    axes.set(ylim=(0, 116), yticks=range(0, 101, 25))
    axes.legend(
        loc="upper center",
        ncols=len(shades),
        frameon=False,
        fontsize=7.5,
        handlelength=0.8,
        handletextpad=0.3,
        columnspacing=0.7,
        borderaxespad=0,
    )


def _legend(axes: Axes) -> None:
    drawn = {str(line.get_label()): line for line in axes.lines}
    if drawn:
        titles = [literal(TITLES.get(arm, arm)) for arm in drawn]
        axes.legend(drawn.values(), titles, frameon=False, fontsize=9).set_in_layout(False)


def _runs(curve: pd.DataFrame) -> str:
    return f"{count(curve['step'].nunique(), 'step')}, {count(curve['seed'].nunique(), 'training seed')}"
