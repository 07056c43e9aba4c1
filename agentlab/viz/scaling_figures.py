"""The figures of a size ladder."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, NullLocator

from agentlab.errors import InputError
from agentlab.viz.arms import colour
from agentlab.viz.canvas import MUTED, Chart, tidy

if TYPE_CHECKING:
    from agentlab.viz.scaling import Scaling

TITLES = {"planner": "Planner", "actor": "Actor", "memory": "Memory manager", "all": "All roles"}
MARKERS = {"planner": "o", "actor": "s", "memory": "^", "all": "D"}
INTERVALS = "95% intervals over seeds and tasks, with the templates fixed."
SUCCESS = "Success (% of episodes)"


def short(parameters: float) -> str:
    """`43k`, `135M` or `1.7B`."""
    unit, letter = next(pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")) if parameters >= pair[0])
    return f"{parameters / unit:.{int(parameters < 10 * unit)}f}{letter}"


def heat_map(scaling: "Scaling") -> Figure:
    sizes = scaling.sizes
    grid = [[scaling.cell(planner=planner, actor=actor) for actor in sizes] for planner in sizes]
    means = np.array([[100 * cell.success.mean if cell else np.nan for cell in row] for row in grid])
    figure = Chart(8, 3.2 + 0.7 * len(sizes))
    figure.headline("Planner size against actor size")
    axes, key = figure.subplots(1, 2, width_ratios=(28, 1))
    image = axes.imshow(means, cmap="viridis", vmin=0, vmax=100, origin="lower", aspect="auto")
    for (y, x), mean in np.ndenumerate(means):
        if cell := grid[y][x]:
            low, high = (100 * end for end in cell.success.interval)
            ink = "white" if mean < 60 else "black"
            axes.text(x, y + 0.08, f"{mean:.1f}", ha="center", va="center", color=ink, size=13, weight="bold")
            axes.text(x, y - 0.2, f"{low:.0f} to {high:.0f}", ha="center", va="center", color=ink, size=9)
    axes.set_xticks(range(len(sizes)), map(short, sizes))
    axes.set_yticks(range(len(sizes)), map(short, sizes))
    axes.set(xlabel="Actor (parameters)", ylabel="Planner (parameters)")
    figure.colorbar(image, key, label=SUCCESS)
    memory = f"The memory manager has {short(sizes[0])} parameters. " if "memory" in scaling.roles else ""
    figure.caption(scaling.setting(), f"{memory}Below each rate are its {INTERVALS.replace('intervals', 'bounds')}")
    return figure


def curves(scaling: "Scaling") -> Figure:
    figure = Chart(8, 5.4)
    figure.headline("Where does size pay?")
    axes = figure.subplots()
    for place, (name, cells) in enumerate(scaling.series.items()):
        x = np.array(list(cells), float) * 10 ** (0.012 * place * np.log10(scaling.sizes[-1] / scaling.sizes[0]))
        mean, low, high = 100 * np.array([(c.success.mean, *c.success.interval) for c in cells.values()]).T
        label = f"{TITLES[name]}: {100 * scaling.slope(name).difference:+.1f} points per tenfold"
        axes.errorbar(x, mean, [mean - low, high - mean], color=colour(name), marker=MARKERS[name], label=label)
    tidy(axes, "")
    axes.set(xscale="log", ylim=(0, 100), xlabel="Parameters of each scaled role", ylabel=SUCCESS)
    axes.set_xticks(scaling.sizes, map(short, scaling.sizes))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    figure.caption(scaling.setting(), f"The other roles have the smallest size. Lines are {INTERVALS}")
    return figure


def compute(scaling: "Scaling") -> Figure:
    if not (cells := sorted((cell for cell in scaling.cells if cell.flops), key=lambda cell: cell.flops)):
        raise InputError("these results do not count tokens by role, in columns such as planner_input_tokens")
    figure = Chart(8, 5.4)
    figure.headline("Success against compute")
    axes = figure.subplots()
    kinds = {"planner": "Planner larger", "actor": "Actor larger", "all": "Both of one size"}
    front: list[tuple[float, float]] = []
    for cell in cells:
        planner, actor = cell.sizes["planner"], cell.sizes["actor"]
        kind = "planner" if planner > actor else "actor" if actor > planner else "all"
        mean, low, high = (100 * value for value in (cell.success.mean, *cell.success.interval))
        axes.plot([cell.flops] * 2, [low, high], color=colour(kind), alpha=0.3)
        axes.plot(cell.flops, mean, MARKERS[kind], color=colour(kind), label=kinds.pop(kind, None))
        if not front or mean > front[-1][1]:
            front.append((cell.flops, mean))
            name = "/".join(map(short, cell.sizes.values()))
            axes.text(cell.flops, 2, name, rotation=90, ha="center", va="bottom", size=7.5, color=MUTED)
    axes.step(*zip(*front, strict=True), where="post", color=MUTED, linewidth=0.8, linestyle=":")
    tidy(axes, "")
    axes.set(xscale="log", ylim=(0, 100), xlabel="Operations an episode (FLOP)", ylabel=SUCCESS)
    axes.set_xlim(left=cells[0].flops * (cells[0].flops / cells[-1].flops) ** 0.2 / 1.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    figure.caption(
        scaling.setting(),
        f"Teams that no cheaper one beats are named below, as {'/'.join(scaling.roles)}. Compute is 2 x parameters "
        f"x tokens, read and written, over all roles. Lines are {INTERVALS}",
    )
    return figure
