"""Recorded screenshots as figures, with the targets and the taps drawn on them."""

import io
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import PIL.Image
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from agentlab.episode import Episode, Image
from agentlab.errors import InputError
from agentlab.harness.harness import views
from agentlab.viz.figures import Chart, literal
from agentlab.viz.screens import MARK

COLUMNS = 6
TARGET = "#00b050"


class Panel(NamedTuple):
    image: Image
    title: str = ""
    taps: Sequence[tuple[int, int, str]] = ()  # each with a label
    box: Sequence[int] = ()


def panels_of(episode: Episode) -> list[Panel]:
    """For each turn that is not masked, the screenshot that it acted on and what it did."""
    shown, panels = views(episode.images, episode.turns, len(episode.turns)), []
    for images, turn in zip(shown, episode.turns, strict=False):
        if not images:
            raise InputError(f"{episode.template} was recorded without screenshots")
        taps = [(*seen.touched[:2], "") for seen in turn.observations if seen.touched]
        box = next((seen.target for seen in turn.observations if seen.target), ())
        title = turn.reply.text or "; ".join(map(str, turn.reply.actions))
        panels += [] if turn.masked else [Panel(images[-1], title.strip(), taps, box)]  # type: ignore[arg-type]
    return panels


def tap_figure(panels: Sequence[Panel], headline: str = "", caption: str = "", width: float = 1.65) -> Figure:
    """A ring is a tap, and a green frame a step's target or else what was touched. `width` is each panel's."""
    columns = min(len(panels), COLUMNS)
    rows, tall = -(-len(panels) // columns), max(panel.image.height / panel.image.width for panel in panels)
    figure = Chart(max(columns * width, 5), rows * (tall * width + 0.45) + 0.7)
    grid = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in grid:
        axes.set_axis_off()
    for axes, (image, title, taps, box) in zip(grid, panels, strict=False):
        axes.imshow(PIL.Image.open(io.BytesIO(image.png)))
        axes.set_title(literal(textwrap.fill(title, int(15 * width), max_lines=3)), fontsize=8, loc="left")
        if box:
            axes.add_patch(Rectangle((box[0], box[1]), box[2] - box[0], box[3] - box[1], fill=False, ec=TARGET, lw=2))
        for x, y, label in taps:
            axes.plot(x, y, "o", ms=9, mfc="none", mec=MARK, mew=2, scalex=False, scaley=False)
            plate = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.annotate(literal(label), (x, y), (7, -3), textcoords="offset points", size=8, bbox=plate)
    figure.headline(headline)
    figure.caption(caption)
    return figure
