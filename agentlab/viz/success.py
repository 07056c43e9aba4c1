"""Figures of the final evaluation: success by arm, and by template."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agentlab.experiments.results import Results
from agentlab.viz.arms import Arm, arms, colour, ends, errors_note, setting, span, success
from agentlab.viz.canvas import MUTED, Chart, literal, tidy

MARKERS = "osD^vPX<>*"


def success_figure(results: Results) -> Figure:
    """Each arm's success with its interval, on the trained templates and on the held-out ones."""
    shown = arms(results)
    sides = _sides(shown)
    figure = Chart((8.5 if len(sides) == 2 else 7) + _inches(arm.title for arm in shown), 2.4 + 0.5 * len(shown))
    figure.headline("Task success on the simulated phone")
    for axes, held_out in zip(figure.subplots(1, len(sides), sharey=True, squeeze=False)[0], sides, strict=True):
        _bars(axes, shown, held_out)
    figure.caption(
        setting(results, shown),
        "Lines are 95% intervals with the templates fixed: they are about new tasks from these same templates.",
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
        look: dict = {"color": colour(arm.name), "marker": MARKERS[number % len(MARKERS)], "markersize": 5}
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
    lines = f"Lines are 95% intervals, from {sizes} for each template and arm.{dotted}"
    figure.caption(setting(results, shown), lines, _coverage(shown))
    return figure


def _inches(labels: Iterable[str]) -> float:
    """About the width of the longest."""
    return 0.09 * max(map(len, labels))


def _sides(shown: list[Arm]) -> list[bool]:
    return [held_out for held_out in (False, True) if any(len(arm.rows(held_out)) for arm in shown)]


def _coverage(shown: list[Arm]) -> str:
    seeds = [len({*arm.trained["seed"], *arm.held_out["seed"]}) for arm in shown]
    uncovered = ", so variation between seeds is not covered" if max(seeds) == 1 else " per arm"
    return f"{span(seeds, 'training seed')}{uncovered}.{errors_note(arm.episodes for arm in shown)}"
