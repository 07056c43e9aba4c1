"""Failures by cause and side."""

from collections import Counter

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from agentlab.training.flywheel.diagnosis import SIDES, Diagnosis
from agentlab.viz.canvas import MUTED, Chart, tidy
from agentlab.viz.markup import count

COLOURS = {"model": "#0072b2", "harness": "#e69f00", "environment": "#777777"}


def diagnosis_figure(diagnosis: Diagnosis) -> Figure:
    """A bar for each cause that was found, the commonest first."""
    causes, failures = diagnosis.causes(), len(diagnosis.findings)
    figure = Chart(8, 2.4 + 0.3 * len(causes))
    figure.headline("Why did episodes fail?")
    axes = figure.subplots()
    tidy(axes, "", grid="x")
    if causes:
        names, counts = zip(*causes, strict=True)
        bars = axes.barh([n.replace("_", " ") for n in names], counts, 0.65, color=[COLOURS[SIDES[n]] for n in names])
        axes.bar_label(bars, [f"{n} ({n / failures:.0%})" for n in counts], padding=4, fontsize=9)
        axes.set(xlim=(0, 1.2 * counts[0]), xlabel="Episodes (share of those that did not succeed)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.invert_yaxis()
        sides = Counter(finding.side for finding in diagnosis.findings)
        patches = [Patch(color=colour, label=f"{side} ({sides[side]})") for side, colour in COLOURS.items()]
        axes.legend(handles=patches, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    else:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No failures", ha="center", va="center", color=MUTED, transform=axes.transAxes)
    figure.caption(_caption(diagnosis))
    return figure


def _caption(diagnosis: Diagnosis) -> str:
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
