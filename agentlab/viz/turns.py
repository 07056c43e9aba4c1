"""Success against the turn budget, which shows what a generous budget hides: the turns that mistakes cost."""

from matplotlib.figure import Figure

from agentlab.experiments.statistics import estimate
from agentlab.viz.ablation import Ablation
from agentlab.viz.arms import DOSE, Arm, colour, setting
from agentlab.viz.canvas import MUTED, Chart, literal, tidy

BUDGETS = range(2, 13)


def turn_budget_figure(ablation: Ablation) -> Figure:
    """A panel for each mistake rate. A model is not told its budget, so a smaller one only cuts its episodes short."""
    doses: dict[str, list[Arm]] = {}
    for arm in ablation.arms.values():
        match = DOSE.fullmatch(arm.name)
        doses.setdefault(match["rate"] if match else "", []).append(arm)
    figure = Chart(10, 4.6)
    figure.headline("Success against the turn budget")
    panels = figure.subplots(1, len(doses), sharey=True, squeeze=False)[0]
    for axes, shown in zip(panels, doses.values(), strict=True):
        for arm in shown:
            rows = arm.trained
            within = (rows.assign(success=rows["success"] * (rows["turns"] <= budget)) for budget in BUDGETS)
            found = [estimate(each, fixed_templates=True) for each in within]
            low, high = ([100 * each.interval[end] for each in found] for end in (0, 1))
            axes.fill_between(BUDGETS, low, high, color=colour(arm.name), alpha=0.15, linewidth=0)
            axes.plot(BUDGETS, [100 * each.mean for each in found], color=colour(arm.name), label=literal(arm.title))
        tidy(axes, "")
        axes.set_xlabel("Turn budget", color=MUTED)
        axes.legend(frameon=False, loc="lower right", fontsize=9.5)
    panels[0].set_ylim(0, 100)
    panels[0].set_ylabel("Success within the budget (% of episodes)", color=MUTED)
    figure.caption(
        f"{setting(ablation.results, list(ablation.arms.values()))} · {ablation.scale()}",
        "Bands are 95% intervals over seeds and tasks, with the templates fixed. They are not corrected.",
    )
    return figure
