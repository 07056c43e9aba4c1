"""What the harness adds at a fixed checkpoint: by capability, and against its cost in tokens."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from agentlab.errors import InputError
from agentlab.experiments.blanks import filled, values
from agentlab.experiments.overall import WEIGHTS, overall_score, with_overall
from agentlab.experiments.results import Results
from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.arms import arms, colour, errors_note, of_capability, setting, span
from agentlab.viz.canvas import Chart, literal, tidy


def _scored(rows: pd.DataFrame, column: str = "success") -> pd.DataFrame:
    """No rows, where a capability has no judged one."""
    rows = filled(rows, "capability", by="template")
    whole = column in rows and set(values(rows.dropna(subset="success"), "capability")) == WEIGHTS.keys()
    return with_overall(rows, column) if whole else rows.iloc[:0]


OVERALL = Measure("Overall score", "overall", "points of 100", lambda arm: _scored(arm.trained))
UNGATED = Measure("Overall without gates", "overall", "points of 100", lambda a: _scored(a.trained, "ungated_success"))
HELD_OUT = Measure("Overall on held-out templates", "overall", "points of 100", lambda arm: _scored(arm.held_out))
TOOL_USE, MEMORY, SKILLS, SUB_AGENT = (
    Measure(f"{title} tasks", rows=partial(of_capability, capability))
    for capability, title in zip(WEIGHTS, ("Tool-use", "Memory", "Skill", "Sub-agent"), strict=True)
)
TURNS = Measure("Model calls", "turns", "calls an episode")
WRITTEN = Measure("Output tokens", "output_tokens", "tokens an episode")


def harness_ablation(results: Results) -> Ablation:
    """Guidance, recall and both, each against the model alone."""
    measures = (OVERALL, UNGATED, HELD_OUT, TOOL_USE, MEMORY, SKILLS, SUB_AGENT, TURNS, WRITTEN)
    contrasts = [("model_only", other) for other in ("skills", "memory", "full")]
    return Ablation(results, "What does the harness add at a fixed checkpoint?", measures, contrasts)


def cost_figure(results: Results) -> Figure:
    """Each arm's overall score against the tokens that it reads, and against those that it writes."""
    if "input_tokens" not in results.episodes:
        raise InputError("these results do not count the tokens that were read, in a column input_tokens")
    shown = arms(results)
    figure = Chart(10, 4.6)
    figure.headline("Success against cost")
    panels = figure.subplots(1, 2, sharey=True)
    for arm in shown:
        found = overall_score(arm.trained)
        mean, low, high = (100 * value for value in (found.mean, *found.interval))
        for axes, column in zip(panels, ("input_tokens", "output_tokens"), strict=True):
            tokens = arm.trained.loc[arm.trained["success"].notna(), column].mean()
            axes.plot([tokens] * 2, [low, high], color=colour(arm.name), alpha=0.5)
            if found.bounds:
                axes.plot([tokens] * 2, [100 * end for end in found.bounds], "_:", color=colour(arm.name))
            axes.plot(tokens, mean, "o", color=colour(arm.name), label=literal(arm.title))
    for axes, verb in zip(panels, ("read", "written"), strict=True):
        tidy(axes, "")
        axes.set(xlabel=f"Tokens {verb} an episode", xlim=(0, 1.1 * axes.get_xlim()[1]))
    panels[0].set(ylabel="Overall score (points of 100)", ylim=(0, None))
    panels[0].legend(frameon=False, loc="lower left")
    seeds = span([arm.trained["seed"].nunique() for arm in shown], "seed")
    figure.caption(
        f"{setting(results, shown)} · {seeds} · {span([len(arm.trained) for arm in shown], 'episode')} an arm",
        "Each call counts its whole context as read. Lines are 95% intervals over seeds, templates and tasks.",
        errors_note(arm.trained for arm in shown).strip(),
    )
    return figure
