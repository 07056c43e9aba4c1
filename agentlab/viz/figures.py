"""The figures that any results can be drawn as. To add one, write it here and list it in `__init__.pyi`.

A figure is a function that fills a `Chart`. It takes its rows, names and colours from `arms`, so that an arm looks the
same everywhere, and its caption gives the model, the suite, the number of seeds and what the intervals are.
"""

import io
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from scipy import stats

from agentlab.errors import InputError
from agentlab.experiments.results import Results, require
from agentlab.experiments.statistics import Comparison, is_pilot
from agentlab.viz.arms import (
    Arm,
    arms,
    asking_note,
    colour,
    configuration,
    ends,
    errors_note,
    pilot,
    setting,
    span,
    success,
    title,
)
from agentlab.viz.markup import count

if TYPE_CHECKING:
    from agentlab.training.flywheel.diagnosis import Diagnosis

MUTED = "#555555"
CAPTION_POINTS = 8.5
MINUS = re.compile(r"(?<![^\s(\[])-(?=\d)")  # a hyphen that begins a number
SMALL_LEGEND = {"frameon": False, "fontsize": 7.5, "borderaxespad": 0}
ARM_MARKERS = "osD^vPX<>*"
REGIMES = {"progress": "#f0e442", "outcome": "#56b4e9", "efficiency": "#332288"}
STANDINGS = {"unseen": "#cccccc", "unsolved": "#882255", "unstable": "#ddcc77", "mastered": "#117733"}
SIDE_COLOURS = {"model": "#0072b2", "harness": "#e69f00", "environment": "#777777"}
DECIDER_MARKERS = {"policy": "o", "rules": "s", "refused": "X"}
MARKED_STEPS = 40  # a longer curve is a line alone
LONGEST_NAME = 40  # characters of a name
BAND_POINTS = 12  # on a line, at most: single steps differ mostly by their tasks
BAND_PANELS = {
    "success": ("Success", "% of rollouts"),
    "output_tokens": ("Output tokens", "Tokens an episode"),
    "advantage_scale": ("Advantage scale", "Root mean square"),
    "reasoning_tokens": ("Reasoning tokens", "Tokens an episode"),
    "call_tokens": ("Call tokens", "Tokens an episode"),
    "signal_groups": ("Groups with a signal", "Groups a step"),
    **{f"{regime}_share": (f"{regime.title()} regime", "% of groups") for regime in REGIMES},
}


class Chart(Figure):
    """Unknown to pyplot, so a notebook shows it once, as the value of its cell, and nothing has to close it."""

    def __init__(self, width: float, height: float) -> None:
        layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08)
        super().__init__(figsize=(width, height), dpi=100, layout=layout, facecolor="white")

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            text.set_text(MINUS.sub("\N{MINUS SIGN}", text.get_text()))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def caption(self, *paragraphs: str) -> None:
        columns = int(self.get_figwidth() * 72 / (CAPTION_POINTS * 0.56))
        text = "\n".join(textwrap.fill(paragraph, columns) for paragraph in paragraphs if paragraph)
        self.supxlabel(literal(text), x=0.01, ha="left", fontsize=CAPTION_POINTS, color=MUTED, linespacing=1.4)

    def headline(self, text: str) -> None:
        self.suptitle(literal(text), x=0.01, ha="left", fontsize=13, fontweight="bold")


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def tidy(axes: Axes, title: str, grid: str = "y") -> None:
    axes.set_title(literal(title), loc="left", fontsize=10.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#999999")
    axes.tick_params(color="#999999", labelsize=9.5)
    (axes.yaxis if grid == "y" else axes.xaxis).grid(True, color="#e8e8e8")
    axes.set_axisbelow(True)


def success_figure(results: Results) -> Figure:
    """Each arm's success with its interval, on the trained templates and on the held-out ones."""
    shown = arms(results)
    sides = _sides(shown)
    figure = Chart((8.5 if len(sides) == 2 else 7) + _inches(arm.title for arm in shown), 2.4 + 0.5 * len(shown))
    figure.headline("Task success")
    for axes, held_out in zip(figure.subplots(1, len(sides), sharey=True, squeeze=False)[0], sides, strict=True):
        _bars(axes, shown, held_out)
    figure.caption(
        setting(results, shown),
        "Lines are uncorrected 95% intervals with the templates fixed: they are about new tasks from these templates.",
        _coverage(shown),
    )
    return figure


def _bars(axes: Axes, shown: list[Arm], held_out: bool) -> None:
    for place, arm in enumerate(shown):
        if (found := success(arm.rows(held_out))) is None:
            axes.text(2, place, "no judged episodes", va="center", color=MUTED, fontsize=9)
            continue
        mean, low, high = (100 * value for value in (found.mean, *found.interval))
        axes.barh(place, mean, 0.64, color=colour(arm.name))
        axes.errorbar(
            mean, place, xerr=[[mean - low], [high - mean]], color="#222222", capsize=3, linewidth=1.2, clip_on=False
        )
        axes.text(high + 2, place, f"{mean:.1f}%", va="center", fontweight="bold", fontsize=11)
        if found.bounds:
            axes.text(1, place + 0.34, f"bounds {ends(found.bounds)}%", va="top", color=MUTED, fontsize=8)
    rows = [arm.rows(held_out) for arm in shown if len(arm.rows(held_out))]
    templates = span([each["template"].nunique() for each in rows], "template")
    kind = "Held-out templates, never trained on" if held_out else "Trained templates, new tasks"
    tidy(axes, f"{kind}\n{templates}, {span([len(each) for each in rows], 'episode')} per arm", grid="x")
    axes.set(xlim=(0, 118), ylim=(len(shown) - 0.45, -0.55), xticks=range(0, 101, 25), xlabel="Success (% of episodes)")
    axes.set_yticks(range(len(shown)), [literal(arm.title) for arm in shown], fontsize=11)
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_bounds(0, 100)


def compute_figure(results: Results) -> Figure:
    """Each arm's success against the seconds that its training took. The arms after SFT branch from it."""
    if "training_seconds" not in results.episodes:
        raise InputError("the results do not say how long training took, in a column training_seconds")
    shown = arms(results)
    seconds = {arm.name: float(arm.episodes["training_seconds"].mean()) for arm in shown}
    kinds = {"Trained templates": "trained", "New names and wordings": "novel", "Held-out templates": "held_out"}
    panels = {heading: {arm.name: getattr(arm, kind) for arm in shown} for heading, kind in kinds.items()}
    panels = {heading: rows for heading, rows in panels.items() if any(map(len, rows.values()))}
    figure = Chart(4.5 + 2 * len(panels), 4.8)
    figure.headline("Success against compute")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (heading, rows) in zip(grid, panels.items(), strict=True):
        _branches(axes, rows, seconds)
        tidy(axes, f"{heading}\n{span([len(each) for each in rows.values()], 'episode')} per arm")
        axes.set(xlabel="Training seconds", ylim=(0, 100))
    grid[0].set_ylabel("Success (% of episodes)")
    figure.caption(
        setting(results, shown),
        "Seconds are the trainers' CPU time, or on a GPU the time that passed. Only the points are measured. Bars are "
        "uncorrected 95% intervals with the templates fixed.",
        _coverage(shown),
    )
    return figure


def _branches(axes: Axes, rows: dict[str, pd.DataFrame], seconds: dict[str, float]) -> None:
    found = {name: each for name, own in rows.items() if (each := success(own))}
    for number, (name, each) in enumerate(found.items()):
        mean, low, high = (100 * value for value in (each.mean, *each.interval))
        start = "sft" if name not in ("base", "sft") and "sft" in found else "base"
        look: dict = {"color": colour(name), "clip_on": False}
        if start in found:
            axes.plot([seconds[start], seconds[name]], [100 * found[start].mean, mean], ":", zorder=1, **look)
        look |= {"fmt": ARM_MARKERS[number % len(ARM_MARKERS)], "label": literal(f"{title(name)} {mean:.1f}%")}
        axes.errorbar(seconds[name], mean, [[mean - low], [high - mean]], capsize=4, **look)
    if found:
        axes.legend(loc="upper left", framealpha=1, fontsize=9).set_in_layout(False)


def template_figure(results: Results) -> Figure:
    """Each arm's success on each template, the last arm's best first."""
    shown = arms(results)
    cells = {
        (held_out, str(template), arm.name): rows
        for arm in shown
        for held_out in (False, True)
        for template, rows in arm.rows(held_out).groupby("template")
    }
    found = {key: each for key, rows in cells.items() if (each := success(rows))}
    last = {key[:2]: each.mean for key, each in found.items() if key[2] == shown[-1].name}
    templates = sorted({key[:2] for key in cells}, key=lambda key: (key[0], -last.get(key, 0), key[1]))
    figure = Chart(6.5 + _inches(name for _, name in templates), 2.3 + len(templates) * max(0.24, 0.09 * len(shown)))
    figure.headline("Success by template")
    axes = figure.subplots()
    keys = []
    offsets = (np.arange(len(shown)) - (len(shown) - 1) / 2) * 0.75 / len(shown)
    for number, (arm, offset) in enumerate(zip(shown, offsets, strict=True)):
        look: dict = {"color": colour(arm.name), "marker": ARM_MARKERS[number % len(ARM_MARKERS)], "markersize": 5}
        keys.append(Line2D([], [], linestyle="", **look))
        for place, template in enumerate(templates):
            if each := found.get((*template, arm.name)):
                axes.plot([100 * end for end in each.interval], [place + offset] * 2, color=look["color"], alpha=0.35)
                axes.plot(100 * each.mean, place + offset, **look)
                if each.bounds:
                    axes.plot([100 * end for end in each.bounds], [place + offset] * 2, "|:", color=look["color"])
    for place in range(0, len(templates), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    tidy(axes, "", grid="x")
    names = [literal(name) + " (held out)" * held_out for held_out, name in templates]
    axes.set_yticks(range(len(templates)), names)
    axes.set(xlim=(-2, 102), ylim=(len(templates) - 0.5, -0.5), xlabel="Success (% of episodes)")
    titles = [literal(arm.title) for arm in shown]
    axes.legend(
        keys,
        titles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(1, int(5.5 / (0.6 + _inches(titles)))),
        frameon=False,
    )
    dotted = " Dotted lines are bounds." * any(each.bounds is not None for each in found.values())
    sizes = span([len(rows) for rows in cells.values()], "episode")
    lines = f"Lines are uncorrected 95% intervals, from {sizes} for each template and arm.{dotted}"
    figure.caption(setting(results, shown), lines, _coverage(shown))
    return figure


def _inches(labels: Iterable[str]) -> float:
    """About the width of the longest."""
    return 0.09 * max(map(len, labels))


def _sides(shown: list[Arm]) -> list[bool]:
    return [held_out for held_out in (False, True) if any(len(arm.rows(held_out)) for arm in shown)]


def _coverage(shown: list[Arm]) -> str:
    seeds = [arm.seeds for arm in shown]
    uncovered = ", so variation between seeds is not covered" if max(seeds) == 1 else " per arm"
    notes = asking_note(shown) + errors_note(arm.episodes for arm in shown)
    return f"{span(seeds, 'training seed')}{pilot(shown)}{uncovered}.{notes}"


def sft_figure(results: Results) -> Figure:
    """Loss, supervised tokens and learning rate at each SFT step, with a line for each arm and seed."""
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
    made = _decisions(curve) if "decided_by" in curve else None
    heights = [2.0, 2.0] + ([] if made is None else [2.0, 0.3 + 0.32 * made.groupby(["arm", "seed"]).ngroups])
    heights += [1.3] if (picked := all(f"{name}_share" in curve for name in STANDINGS)) else []
    figure = Chart(9, 6.2 + sum(height + 0.75 for height in heights[2:]))
    figure.headline("Reinforcement learning")
    grid = figure.add_gridspec(len(heights), 3, height_ratios=heights)
    rate, tokens, errors, regimes, scale, signal = (figure.add_subplot(grid[place]) for place in range(6))
    _lines(rate, curve, "success", "Success in training", "% of rollouts", 100)
    rate.set_ylim(0, 100)
    _lines(tokens, curve, "output_tokens", "Output length", "Tokens per episode")
    _lines(errors, curve, "environment_errors", "Environment errors", "Rollouts")
    _shares(regimes, curve, "Regimes", REGIMES)
    _lines(scale, curve, "advantage_scale", "Advantage scale", "Root mean square")
    _lines(signal, curve, "signal_groups", "Groups with a signal", "Groups")
    for axes in (errors, signal):
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(rate)
    if made is not None:
        thresholds, weights, dev = (figure.add_subplot(grid[2, column]) for column in range(3))
        _frame(thresholds, curve, "Thresholds in force", "A group's success rate")
        _parameters(thresholds, curve, ("p_low", "p_high"))
        _frame(weights, curve, "Weights in force", "Weight in the reward")
        _parameters(weights, curve, ("lambda_progress", "lambda_efficiency"))
        _lines(dev, curve, "dev_success", "Success on dev tasks", "% of episodes", 100, gaps=False)
        dev.set_ylim(0, 100)
        _frame(who := figure.add_subplot(grid[3, :]), curve, "Who decided", "")
        _deciders(who, made)
        for axes in (rate, tokens, thresholds, weights, dev):
            _mark_decisions(axes, made)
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


def _frame(axes: Axes, curve: pd.DataFrame, heading: str, unit: str) -> None:
    tidy(axes, heading)
    axes.set(xlabel="Step", ylabel=unit, xlim=(curve["step"].min() - 0.6, curve["step"].max() + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _missing(axes: Axes) -> None:
    axes.text(0.5, 0.5, "not recorded", transform=axes.transAxes, ha="center", color=MUTED)


def _lines(
    axes: Axes, curve: pd.DataFrame, column: str, heading: str, unit: str, factor: float = 1, gaps: bool = True
) -> None:
    _frame(axes, curve, heading, unit)
    if column not in curve or curve[column].isna().all():
        return _missing(axes)
    for (arm, _), run in (curve if gaps else curve.dropna(subset=column)).groupby(["arm", "seed"], sort=False):
        marker = "o" if run[column].count() <= MARKED_STEPS else ""
        look: dict = {"color": colour(str(arm)), "marker": marker, "markersize": 3, "clip_on": False}
        axes.plot(run["step"], factor * run[column], label=str(arm), **look)
    axes.set_ylim(min(0, factor * curve[column].min()), max(1.08 * factor * curve[column].max(), 0) or 1)


def _shares(axes: Axes, curve: pd.DataFrame, heading: str, shades: dict[str, str]) -> None:
    columns = [f"{name}_share" for name in shades]
    several = curve["arm"][curve.filter(columns).notna().any(axis=1)].nunique() > 1
    _frame(axes, curve, f"{heading}, mean of the arms" if several else heading, "% of groups")
    if not all(column in curve for column in columns):
        return _missing(axes)
    shares = 100 * curve.groupby("step")[columns].mean().fillna(0)
    below = pd.Series(0.0, shares.index)
    for name, shade in shades.items():
        axes.bar(shares.index, shares[f"{name}_share"], 1.0, bottom=below, color=shade, label=name)
        below = below + shares[f"{name}_share"]
    axes.set(ylim=(0, 116), yticks=range(0, 101, 25))
    look: dict = {"handlelength": 0.8, "handletextpad": 0.3, "columnspacing": 0.7, **SMALL_LEGEND}
    axes.legend(loc="upper center", ncols=len(shades), **look)


def _legend(axes: Axes) -> None:
    drawn = {str(line.get_label()): line for line in axes.lines}
    if drawn:
        titles = [literal(title(arm)) for arm in drawn]
        axes.legend(drawn.values(), titles, frameon=False, fontsize=9).set_in_layout(False)


def _runs(curve: pd.DataFrame) -> str:
    return f"{count(curve['step'].nunique(), 'step')}, {count(curve['seed'].nunique(), 'training seed')}"


def _decisions(curve: pd.DataFrame) -> pd.DataFrame:
    """The steps that a decision followed, each with its `kind`."""
    from agentlab.harness.deciding import RULES

    names = curve["decided_by"].astype(object).fillna("").astype(str)
    made = curve.assign(decided_by=names, kind="policy")[names != ""]
    kind = made["kind"].mask(made["decided_by"].str.strip().str.lower() == RULES, "rules")
    return made.assign(kind=kind.mask(made["refused"] == 1, "refused") if "refused" in made else kind)


def _mark_decisions(axes: Axes, made: pd.DataFrame) -> None:
    look: dict = {"color": "#bbbbbb", "linewidth": 0.7, "linestyles": ":", "zorder": 1}
    axes.vlines(made["step"].unique(), 0, 1, transform=axes.get_xaxis_transform(), **look)


def _parameters(axes: Axes, curve: pd.DataFrame, names: tuple[str, str]) -> None:
    """A step's parameters are drawn from the step before it, so that a line turns at its decision."""
    present = [(name, style) for name, style in zip(names, ("-", "--"), strict=True) if name in curve]
    for name, style in present:
        for (arm, _), run in curve.dropna(subset=name).groupby(["arm", "seed"], sort=False):
            steps, values = [run["step"].iloc[0] - 1, *run["step"]], [run[name].iloc[0], *run[name]]
            axes.step(steps, values, where="pre", color=colour(str(arm)), linestyle=style, linewidth=1.3)
    keys = [axes.plot([], [], color=MUTED, linestyle=style, linewidth=1.3)[0] for _, style in present]
    top = max([0.1, *(curve[name].fillna(0).max() for name, _ in present)])
    axes.set_ylim(-0.03 * top, 1.35 * top)
    look: dict = {"handlelength": 1.7, "labelspacing": 0.2, **SMALL_LEGEND}
    axes.legend(keys, [name for name, _ in present], loc="upper left", **look).set_in_layout(False)


def _deciders(axes: Axes, made: pd.DataFrame) -> None:
    """A row for each run, and a mark for each decision."""
    runs = made.groupby(["arm", "seed"])
    for row, ((arm, seed), run) in enumerate(runs):
        for kind, marks in run.groupby("kind"):
            shade = "black" if kind == "refused" else colour(str(arm))
            look: dict = {"color": shade, "facecolors": "white" if kind == "rules" else shade}
            axes.scatter(marks["step"], [row] * len(marks), s=30, marker=DECIDER_MARKERS[str(kind)], label=kind, **look)
        name = f"{title(str(arm)):.{LONGEST_NAME}}, seed {seed:g}"
        axes.text(0.005, row - 0.3, literal(name), transform=axes.get_yaxis_transform(), fontsize=7.5, color=MUTED)
    axes.set(yticks=[], ylim=(max(runs.ngroups, 1) - 0.5, -0.9))
    policies = ", ".join(made.loc[made["kind"] == "policy", "decided_by"].unique())
    words = {"policy": f"{policies:.{LONGEST_NAME}}", "rules": "rules", "refused": "rules, after a refused answer"}
    counts = made["kind"].value_counts()
    kinds = [kind for kind in DECIDER_MARKERS if kind in counts]
    fill = {"policy": MUTED, "rules": "white", "refused": "black"}
    keys = [axes.plot([], [], DECIDER_MARKERS[k], color=MUTED, markerfacecolor=fill[k], markersize=6)[0] for k in kinds]
    labels = [literal(f"{words[kind]} ({counts[kind]})") for kind in kinds]
    place: dict = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "handletextpad": 0.1}
    axes.legend(keys, labels, ncols=3, frameon=False, fontsize=8, **place).set_in_layout(False)


def training_figure(results: Results, regimes: bool = True) -> Figure:
    """Success, tokens, advantage scale and the share of groups in each regime against the step, for every arm.

    Without `regimes`, which are CARE's, it has the first three panels only.
    """
    import seaborn

    curve = curve_of(results, "rl", "care")
    if {"output_tokens", "reasoning_tokens"} <= set(curve):
        curve["call_tokens"] = curve["output_tokens"] - curve["reasoning_tokens"]
    width = -(-int(curve["step"].max()) // BAND_POINTS)
    curve["window"] = (curve["step"] - 1) // width
    curve["step"] = curve.groupby("window")["step"].transform("mean")
    means = curve.groupby(["arm", "seed", "window"], sort=False).mean().reset_index()
    names = list(means["arm"].unique())
    figure = Chart(10, 8.4 if regimes else 4)
    figure.headline("Training, arm by arm")
    panels = list(figure.subplots(3 if regimes else 1, 3, sharex=True).flat)
    for axes, (column, (heading, unit)) in zip(panels, BAND_PANELS.items(), strict=False):
        if column in means:
            shown = means.assign(value=means[column] * (100 if unit.startswith("%") else 1))
            look = {"palette": {name: colour(name) for name in names}, "err_kws": {"alpha": 0.14, "linewidth": 0}}
            seaborn.lineplot(shown, x="step", y="value", hue="arm", errorbar=_t_interval, legend=False, ax=axes, **look)
        tidy(axes, heading)
        low, high = axes.get_ylim()
        axes.set(xlabel="Step", ylabel=unit, ylim=(max(low, 0), min(high, 100) if unit.startswith("%") else high))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    keys = [panels[0].plot([], [], color=colour(name))[0] for name in names]
    figure.legend(keys, [literal(title(name)) for name in names], loc="upper right", ncols=4 - regimes, frameon=False)
    seeds = list(means.groupby("arm")["seed"].nunique())
    figure.caption(
        f"{setting(results)} · {span(seeds, 'seed')} an arm{' (a pilot)' * is_pilot(seeds)}",
        f"Rollouts on training tasks{f', in means of {width} steps' * (width > 1)}. Bands are uncorrected 95% t "
        "intervals over seeds. At one seed the arms meet the same tasks, so they rise and fall together."
        + " Vanilla GRPO has every group in the outcome regime."
        * regimes,
    )
    return figure


def draw_curves(axes: Axes, curve: pd.DataFrame, column: str, scale: float = 1, against: str = "step") -> None:
    """A line for each arm, in means of several steps, with a 95% t interval over seeds. They also differ in grey."""
    curve = curve.assign(window=(curve["step"] - 1) * BAND_POINTS // curve["step"].max())
    for number, (name, rows) in enumerate(curve.groupby("arm", sort=False)):
        seeds = rows.groupby(["window", "seed"])[[against, column]].mean()
        x, y = seeds[against].unstack().mean(axis=1), scale * seeds[column].unstack()
        look: dict = {"marker": ARM_MARKERS[number % len(ARM_MARKERS)], "linestyle": ("--", "-", ":", "-.")[number % 4]}
        axes.plot(x, y.mean(axis=1), color=colour(str(name)), label=literal(title(str(name))), markersize=4, **look)
        bands = [_t_interval(each.dropna()) for _, each in y.iterrows()]
        low, high = np.clip(bands, 0, scale if column == "success" else None).T
        axes.fill_between(x, low, high, color=colour(str(name)), alpha=0.12, linewidth=0)
    axes.set_xlabel("RL step")


def draw_differences(axes: Axes, differences: Mapping[str, Comparison], scale: float = 100) -> None:
    """Each difference with its interval, from the top down. The primary contrast has a filled mark."""
    axes.axvline(0, color="black", linewidth=0.8)
    for y, each in enumerate(differences.values()):
        primary, (low, high) = each.correction.startswith("primary"), each.interval
        axes.hlines(y, scale * low, scale * high, color="black", linewidth=2.6 if primary else 1.3)
        axes.plot(scale * each.difference, y, "o", color="black", mfc="black" if primary else "white")
    axes.set_yticks(range(len(differences)), map(literal, differences))
    axes.set(ylim=(max(len(differences), 1) - 0.5, -0.5), xlabel="Points")


def _t_interval(values: pd.Series) -> tuple[float, float]:
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return values.mean() - half, values.mean() + half


def diagnosis_figure(diagnosis: "Diagnosis") -> Figure:
    """A bar for each cause that was found, the commonest first."""
    from agentlab.training.flywheel.diagnosis import SIDES

    causes, failures = diagnosis.causes(), len(diagnosis.findings)
    figure = Chart(8, 2.4 + 0.3 * len(causes))
    figure.headline("Why did episodes fail?")
    axes = figure.subplots()
    tidy(axes, "", grid="x")
    if causes:
        names, counts = zip(*causes, strict=True)
        bars = axes.barh(
            [n.replace("_", " ") for n in names], counts, 0.65, color=[SIDE_COLOURS[SIDES[n]] for n in names]
        )
        axes.bar_label(bars, [f"{n} ({n / failures:.0%})" for n in counts], padding=4, fontsize=9)
        axes.set(xlim=(0, 1.2 * counts[0]), xlabel="Episodes (share of those that did not succeed)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.invert_yaxis()
        sides = Counter(finding.side for finding in diagnosis.findings)
        patches = [Patch(color=shade, label=f"{side} ({sides[side]})") for side, shade in SIDE_COLOURS.items()]
        axes.legend(handles=patches, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    else:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No failures", ha="center", va="center", color=MUTED, transform=axes.transAxes)
    figure.caption(_diagnosis_caption(diagnosis))
    return figure


def _diagnosis_caption(diagnosis: "Diagnosis") -> str:
    record = diagnosis.record()
    played = "".join(
        f" {word} {', '.join(names)}" for word, names in (("of", diagnosis.policies), ("on", diagnosis.suites)) if names
    )
    text = f"{count(diagnosis.episodes, 'episode')}{played}, of which {diagnosis.successes} succeeded."
    if record["by"]:
        text += f" Decided by {', '.join(f'{name} ({number})' for name, number in record['by'].items())}."
    if record["refused"]:
        text += f" Refused: {count(record['refused'], 'answer')} of {diagnosis.decisions[0]['asked']}."
    return text
