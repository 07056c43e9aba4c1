"""What all figures share."""

import io
import re
import textwrap

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

MUTED = "#555555"
CAPTION_POINTS = 8.5
MINUS = re.compile(r"(?<![^\s(\[])-(?=\d)")  # a hyphen that begins a number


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
