"""Which role's oracle rescues a team's failures."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from scipy.stats import binomtest

from agentlab.errors import InputError
from agentlab.experiments.forks import Blame
from agentlab.viz.arms import colour
from agentlab.viz.canvas import Chart, tidy
from agentlab.viz.markup import count


def blame_figure(blames: Sequence[Blame]) -> Figure:
    """The share of the failures that an oracle in each role rescues."""
    if not blames:
        raise InputError("blame_figure was given no failures")
    roles = dict.fromkeys(role for each in blames for role in each.forks)
    rescued = {role: sum(role in each.rescued_by for each in blames) for role in roles}
    rescued["no single role"] = sum(not each.rescued_by for each in blames)
    figure = Chart(7.5, 1.9 + 0.45 * len(rescued))
    figure.headline("An oracle in which role rescues a failure?")
    axes = figure.subplots()
    for place, (role, hits) in enumerate(rescued.items()):
        low, high = binomtest(hits, len(blames)).proportion_ci(method="wilson")
        axes.barh(place, 100 * hits / len(blames), 0.6, color=colour(role if role in roles else "base"))
        axes.plot([100 * low, 100 * high], [place, place], color="black", linewidth=1)
    axes.set_yticks(range(len(rescued)), [f"{role} ({hits})" for role, hits in rescued.items()])
    axes.set(xlim=(0, 100), xlabel="% of failures")
    axes.invert_yaxis()
    tidy(axes, "", grid="x")
    first = blames[0].episode
    figure.caption(
        f"{count(len(blames), 'failure')} of {first.policy} on {first.suite}, each forked once for each role. "
        "Several roles may rescue one failure. Lines are 95% Wilson intervals over these failures."
    )
    return figure
