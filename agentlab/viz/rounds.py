"""The studies of the loop: the response to instructions, success round by round, and what each round decided."""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from agentlab.errors import InputError
from agentlab.experiments.arm_selection import with_rounds
from agentlab.experiments.blanks import require
from agentlab.experiments.results import Results
from agentlab.experiments.statistics import Estimate, compare, estimate
from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.arms import arms, colour, setting, span, title
from agentlab.viz.canvas import Chart, literal, tidy
from agentlab.viz.saving import captioned
from agentlab.viz.studies import HELD_OUT, INVALID, SUCCESS, TOKENS

TOLD = {"reversed": "#cc79a7", "silent": "#8c8c8c", "asked": "#009e73"}
MODELS = {"sft": "Cold start", "instructed": "After varied instructions"}
SHOWN = Measure("Practice shown")
# For each log: the columns that name a row, and those that are added up over seeds and rounds.
LOGS = {
    "decisions": (["role", "by"], ["decisions", "after_a_refusal"]),
    "causes": (["side", "cause"], ["failures"]),
    "funnel": (["what"], ["count"]),
}


def flywheel_ablation(results: Results) -> Ablation:
    """Each kind of new data against none, and the targeted against the uniform."""
    contrasts = [("sft", "uniform"), ("sft", "targeted"), ("uniform", "targeted")]
    return Ablation(results, "Targeted against uniform data", (SUCCESS, HELD_OUT, INVALID, TOKENS), contrasts)


def coevolution_ablation(results: Results) -> Ablation:
    """The arms after their last round."""
    contrasts = [("model_only", "fixed_harness"), ("fixed_harness", "coevolution"), ("model_only", "coevolution")]
    return Ablation(results, "Co-evolution, after the last round", (SUCCESS, HELD_OUT, INVALID, TOKENS), contrasts)


def _by_round(results: Results) -> dict[tuple[str, int], Estimate]:
    if "round" not in results.episodes:
        raise InputError("these results have no column round, so they are not those of a loop")
    episodes = pd.concat(with_rounds(rows) for _, rows in results.episodes.groupby("arm", sort=False))
    return {
        (arm.name, int(number)): estimate(arm.trained, fixed_templates=True)
        for number, rows in episodes.groupby("round")
        for arm in arms(replace(results, episodes=rows))
    }


def rounds_table(results: Results) -> pd.DataFrame:
    """Success in percent, for each arm in each round. The intervals take the templates as fixed."""
    cells: dict[str, dict[int, str]] = {}
    for (arm, number), found in _by_round(results).items():
        cells.setdefault(title(arm), {})[number] = SUCCESS.describe(found)
    caption = f"{setting(results, arms(results))}. Success (%) with uncorrected 95% intervals, the templates fixed."
    return captioned(pd.DataFrame(cells).fillna("").rename_axis("Round"), caption)


def rounds_figure(results: Results) -> Figure:
    """Success against the round, and beside it what each edit did on dev."""
    found, shown, edits = _by_round(results), arms(results), results.curves.get("edits")
    figure = Chart(10, 4.8)
    figure.headline("Model and harness, round by round")
    success, trials = figure.subplots(1, 2)
    for place, arm in enumerate(shown):
        own = {number: each for (name, number), each in found.items() if name == arm.name}
        at = [number + 0.07 * (place - (len(shown) - 1) / 2) for number in own]
        look = {"color": colour(arm.name)}
        success.vlines(at, *([100 * each.interval[end] for each in own.values()] for end in (0, 1)), alpha=0.5, **look)
        success.plot(at, [100 * each.mean for each in own.values()], "o-", label=literal(arm.title), **look)
    tidy(success, "Success")
    success.set(xlabel="Rounds done", ylabel="% of episodes")
    success.legend(frameon=False, fontsize=9, loc="lower right")
    tidy(trials, "Each edit, on dev")
    trials.axhline(0, color="#999999", linewidth=1)
    if edits is not None:
        edits = edits.drop(columns="arm").drop_duplicates()  # arms make the same edits until they part
        for place, (name, rows) in enumerate(edits.fillna({"edit": "no reason given"}).groupby("edit")):
            at = rows["round"] + 0.1 * (place % 7) - 0.3
            gain, edge = 100 * (rows["after"] - rows["before"]), f"C{place % 10}"
            trials.scatter(at, gain, facecolors=[edge if kept else "white" for kept in rows["kept"]], edgecolors=edge)
            trials.plot([], [], "o", color=edge, label=literal(str(name)[:28]) if place < 8 else None)
        trials.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0)
    trials.set(xlabel="Round", ylabel="Change in success (points)")
    for axes in (success, trials):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    editors = " and ".join(map(str, edits["by"].unique())) if edits is not None else "nobody"
    seeds = span([arm.trained["seed"].nunique() for arm in shown], "seed")
    episodes = span([len(arm.trained) for arm in shown], "episode")
    figure.caption(
        f"{setting(results, shown)} · {seeds} · {episodes} an arm and round",
        "Lines are 95% intervals over seeds and tasks, with the templates fixed. "
        f"Each dot on the right is one edit in one seed, filled if it was kept. Edits by {editors}.",
    )
    return figure


def _log(results: Results, name: str) -> pd.DataFrame:
    if name not in results.curves:
        raise InputError(f"these results have no {name} (curve_{name}.csv)")
    table = results.curves[name]
    return table if "seed" in table else table.assign(seed=0)


def log_table(results: Results, name: str) -> pd.DataFrame:
    """`decisions`, `causes` or `funnel`: a column for each arm, added up over seeds and rounds."""
    if name not in LOGS:
        raise InputError(f"there is no log {name!r}; choose from {', '.join(LOGS)}")
    rows, values = LOGS[name]
    log = _log(results, name)
    log = log.assign(**{key: log[key].astype(object).fillna("") for key in (*rows, "arm")})  # or their counts are lost
    table = log.pivot_table(values, rows, "arm", "sum", fill_value=0, sort=False)
    return table.rename(columns=title, level="arm").rename_axis(columns=[None, None])


def _responses(results: Results) -> dict[tuple[str, str], dict[str, pd.DataFrame]]:
    rows = _log(results, "response")
    for column in ("arm", "practice", "told"):
        require(rows, column)
    return {
        (str(model), str(practice)): {str(told): each for told, each in own.groupby("told")}
        for (model, practice), own in rows.groupby(["arm", "practice"], sort=False)
    }


def response_table(results: Results) -> pd.DataFrame:
    """How much of each practice the model shows, in percent, and the paired gap between asking and the reverse."""
    rows = []
    for (model, practice), told in _responses(results).items():
        means = [SHOWN.number(told[name]["shown"].mean()) if name in told else "" for name in TOLD]
        try:
            found = compare(told["reversed"], told["asked"], "shown", fixed_templates=True)
            gap = SHOWN.describe(found)
        except (InputError, KeyError):
            gap = "too few episodes"
        rows.append((MODELS.get(model, model), practice, *means, gap))
    columns = ["Model", "Practice", *(name.title() for name in TOLD), "Asked less reversed (95% interval)"]
    caption = f"{setting(results, arms(results))}. The intervals are not corrected for their number."
    return captioned(pd.DataFrame(rows, columns=columns).set_index(columns[:2]), caption)


def response_figure(results: Results) -> Figure:
    """Each practice when it is asked for, when nothing is said, and under the reversed instruction."""
    found, rows = _responses(results), _log(results, "response")
    models, practices = (list(rows[column].unique()) for column in ("arm", "practice"))
    figure = Chart(10, 4.2)
    figure.headline("Does the model respond to instructions?")
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for (model, practice), told in found.items():
        axes = panels[models.index(model)]
        for place, name in enumerate(TOLD):
            if name in told:
                at, seeds = practices.index(practice) + 0.27 * (place - 1), told[name].groupby("seed")["shown"].mean()
                axes.bar(at, 100 * told[name]["shown"].mean(), 0.25, color=TOLD[name])
                axes.plot([at] * len(seeds), 100 * seeds, "o", color="#222222", markersize=3, clip_on=False)
    for axes, model in zip(panels, models, strict=True):
        tidy(axes, MODELS.get(model, model))
        axes.set_xticks(range(len(practices)), [literal(str(name)) for name in practices])
    panels[0].set(ylabel="% of the occasions", ylim=(0, 100))
    keys = [panels[0].plot([], [], "s", color=shade)[0] for shade in TOLD.values()]
    figure.legend(keys, [name.title() for name in TOLD], loc="upper right", ncols=3, frameon=False)
    sizes = span([len(each) for told in found.values() for each in told.values()], "episode")
    figure.caption(
        f"{setting(results, arms(results))} · {span([rows['seed'].nunique()], 'seed')} · {sizes} a bar",
        "Dots are seeds. The occasions are calls for reasoning, and writes for checking and looking.",
    )
    return figure
