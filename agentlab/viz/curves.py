"""Training curves. A curve with `arm` or `seed` columns gets one line for each run."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from agentlab.errors import InputError
from agentlab.experiments.results import Results
from agentlab.viz.arms import TITLES, colour, configuration, setting
from agentlab.viz.canvas import MUTED, Chart, literal, tidy
from agentlab.viz.markup import count

REGIMES = {"progress": "#f0e442", "outcome": "#56b4e9", "efficiency": "#332288"}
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
    """Success, output length, regimes and the strength of the signal at each RL step."""
    config = configuration(results)
    estimator = config.get("estimator", "care")
    arm = "uncalibrated" if estimator == "care" and not config.get("calibrate", True) else estimator
    curve = curve_of(results, "rl", arm)
    figure = Chart(9, 6.2)
    figure.headline("Reinforcement learning in the phone")
    (success, tokens, errors), (regimes, scale, signal) = figure.subplots(2, 3)
    _lines(success, curve, "success", "Success in training", "% of rollouts", 100)
    success.set_ylim(0, 100)
    _lines(tokens, curve, "output_tokens", "Output length", "Tokens per episode")
    _lines(errors, curve, "environment_errors", "Environment errors", "Rollouts")
    _regimes(regimes, curve)
    _lines(scale, curve, "advantage_scale", "Advantage scale", "Root mean square")
    _lines(signal, curve, "signal_groups", "Groups with a signal", "Groups")
    for axes in (errors, signal):
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(success)
    known = "groups" in config and "group_size" in config
    batch = f"{config['groups']} groups of {config['group_size']} rollouts" if known else "one batch of rollouts"
    figure.caption(
        setting(results),
        f"{_runs(curve)}. Each point is {batch} on training tasks, unsmoothed. "
        "Tasks change from step to step, so only the final evaluation compares models.",
    )
    return figure


def curve_of(results: Results, name: str, arm: str) -> pd.DataFrame:
    curve = results.curves.get(name)
    if curve is None or curve.empty or "step" not in curve:
        raise InputError(f"the results have no {name} curve with steps (curve_{name}.csv)")
    numbers = {
        column: pd.to_numeric(curve[column], errors="coerce").astype(float) for column in curve if column != "arm"
    }
    return pd.DataFrame({"seed": 0, **numbers, "arm": curve.get("arm", arm)}).sort_values("step", kind="stable")


def _frame(axes: Axes, curve: pd.DataFrame, title: str, unit: str) -> None:
    tidy(axes, title)
    axes.set(xlabel="Step", ylabel=unit, xlim=(curve["step"].min() - 0.6, curve["step"].max() + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _missing(axes: Axes) -> None:
    axes.text(0.5, 0.5, "not recorded", transform=axes.transAxes, ha="center", color=MUTED)


def _lines(axes: Axes, curve: pd.DataFrame, column: str, title: str, unit: str, factor: float = 1) -> None:
    _frame(axes, curve, title, unit)
    if column not in curve or curve[column].isna().all():
        return _missing(axes)
    for (arm, _), run in curve.groupby(["arm", "seed"], sort=False):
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


def _regimes(axes: Axes, curve: pd.DataFrame) -> None:
    _frame(axes, curve, "Regimes" if curve["arm"].nunique() == 1 else "Regimes, mean of the arms", "% of groups")
    if not all(f"{regime}_share" in curve for regime in REGIMES):
        return _missing(axes)
    shares = 100 * curve.groupby("step")[[f"{regime}_share" for regime in REGIMES]].mean().fillna(0)
    below = pd.Series(0.0, shares.index)
    for regime, shade in REGIMES.items():
        axes.bar(shares.index, shares[f"{regime}_share"], 1.0, bottom=below, color=shade, label=regime)
        below = below + shares[f"{regime}_share"]
    axes.set(ylim=(0, 116), yticks=range(0, 101, 25))
    axes.legend(
        loc="upper center",
        ncols=3,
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
