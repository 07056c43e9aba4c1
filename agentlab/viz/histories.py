"""Truncation against memory by the length of the history: what reached the reader, and what it answered."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments.blanks import require
from agentlab.experiments.histories.study import CONTROL, MEMORY, TRUNCATED, arm_name, short
from agentlab.experiments.results import Results
from agentlab.storage import read_episodes
from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.arms import Arm, colour, of_capability, setting, title
from agentlab.viz.canvas import Chart, tidy
from agentlab.viz.markup import STYLE, Html, block, count, details, join, lines, row, table, tag
from agentlab.viz.saving import captioned
from agentlab.viz.summary import Conclusion

DESIGN = ("window", "recalled", "embedder", "near_misses")
NEEDED = ("context", "length", "history", "capability", "evidence", "evidence_in_window", *DESIGN)


def _as_success(column: str, arm: Arm) -> pd.DataFrame:
    return arm.trained.assign(success=arm.trained[column])


# The templates are the five forms of question, which are a sample of nothing.
_measure = partial(Measure, unit="% of questions", fixed_templates=True)
ACCURACY = _measure("Accuracy")
PLAIN = _measure("Plain facts", rows=partial(of_capability, "plain"))
CHANGED = _measure("Changed facts", rows=partial(of_capability, "changed"))
TIME = _measure("Questions about time", rows=partial(of_capability, "time"))
EVIDENCE = _measure("Evidence in the context", rows=partial(_as_success, "evidence"))
IN_WINDOW = _measure("Evidence in a full window", rows=partial(_as_success, "evidence_in_window"))
READING = _measure("Accuracy with the evidence", rows=lambda arm: arm.trained[arm.trained["evidence"] == 1])
PANELS = {
    ACCURACY: "All questions",
    EVIDENCE: "Retrieval: the evidence is in the context",
    READING: "Reading: right when it is there",
    **{measure: measure.title for measure in (PLAIN, CHANGED, TIME)},
}


@dataclass(frozen=True)
class Example:
    html: Html = field(repr=False)

    def _repr_html_(self) -> str:
        return str(block(self.html, style=STYLE))


class LongHistories:
    """The results of `record_histories`, as an example, a figure, tables and a conclusion."""

    def __init__(self, results: Results) -> None:
        rows = results.episodes
        if missing := [column for column in NEEDED if column not in rows]:
            raise InputError(f"these are not results on long histories: they have no column {missing[0]}")
        for column in ("length", "evidence"):
            require(rows, column)
        if len(rows.drop_duplicates(list(DESIGN))) > 1 or rows["arm"].astype(str).str.contains("@").any():
            raise InputError("these results hold several readers or settings; draw each run's own folder")
        self.results, self._design = results, rows.iloc[0]
        self.lengths = sorted({int(length) for length in rows["length"] if length})
        contrasts = [(arm_name(TRUNCATED, length), arm_name(MEMORY, length)) for length in self.lengths]
        # Nothing is trained, so a seed only adds questions, each with a subject and times drawn for it alone.
        pooled = replace(results, episodes=rows.assign(seed=0))
        measures = (ACCURACY, PLAIN, CHANGED, TIME, EVIDENCE, IN_WINDOW, READING)
        heading = "Truncation against memory as the history grows"
        self.ablation = Ablation(pooled, heading, measures, contrasts, only_drawn=[CONTROL])

    def __repr__(self) -> str:
        return f"<LongHistories: {self.scale()}>"

    def setting(self) -> str:
        window, recalled, embedder, near_misses = (self._design[name] for name in DESIGN)
        search = "keywords alone" if embedder == "keywords" else f"keywords and {embedder}"
        reader = setting(self.results, list(self.ablation.arms.values()), without="profile")
        return (
            f"{reader} · a window of {int(window):,} tokens against "
            f"{count(int(recalled), 'record')} by {search} · {100 * near_misses:g}% near misses"
        )

    def scale(self) -> str:
        rows = self.results.episodes
        histories = rows["history"].nunique()
        return (
            f"{count(rows['task_seed'].nunique(), 'question')} an arm, on {histories} "
            f"{'history' if histories == 1 else 'histories'} of {count(rows['seed'].nunique(), 'seed')}"
        )

    def episode(self, template: str = "changed", length: int | None = None) -> Example:
        """The sample's first question of this template, as both arms saw it. By default, on the longest history."""
        length, folder = length or self.lengths[-1], self.results.folder
        if length not in self.lengths:
            raise unknown("length", str(length), map(str, self.lengths))
        if folder is None or not (folder / "sample.jsonl").is_file():
            return Example(tag("p", "These results have no whole episodes."))
        sample = read_episodes(folder / "sample.jsonl")
        if not (first := next((episode for episode in sample if episode.template == template), None)):
            raise unknown("template", template, dict.fromkeys(episode.template for episode in sample))
        names = [arm_name(context, length) for context in (TRUNCATED, MEMORY)]
        shown = [e for e in sample if e.task_seed == first.task_seed and e.metadata["arm"] in names]
        parts = (
            tag("p", tag("b", first.metadata["question"])),
            tag("p", lines([f"Somewhere in {length:,} tokens, the user has said:", *first.metadata["told"]])),
            table(["Arm", "Evidence in the context", "Reply", "Verdict"], map(_outcome, shown)),
            *(details(f"What {title(e.metadata['arm'])} read", tag("p", lines(e.goal.split("\n")))) for e in shown),
        )
        return Example(join(parts))

    def table(self) -> pd.DataFrame:
        """Each arm's rates, with their 95% intervals."""
        table = self.ablation.table().T.rename_axis(index="Arm", columns=None)
        return captioned(table, f"{self.setting()} · {self.scale()}. Rates with uncorrected 95% intervals.")

    def differences(self) -> pd.DataFrame:
        """Memory less truncation at each length, paired by question."""
        table = self.ablation.differences().drop(READING.title, level="Measure", errors="ignore")
        return captioned(table, f"{self.setting()} · {self.scale()}")

    def figure(self) -> Figure:
        figure = Chart(11, 7.2)
        figure.headline(self.ablation.title)
        panels = figure.subplots(2, 3, sharex=True, sharey=True)
        for axes, (measure, heading) in zip(panels.flat, PANELS.items(), strict=True):
            self._line(axes, measure, TRUNCATED, 0.94, label=title(TRUNCATED))
            self._line(axes, measure, MEMORY, 1.06, label=title(MEMORY))
            if measure is EVIDENCE:
                self._line(axes, IN_WINDOW, MEMORY, 1.2, label="Memory, if it filled the window", dashed=True)
            elif guess := self.ablation.estimates.get((measure, CONTROL)):
                axes.axhline(100 * guess.mean, color=colour(CONTROL), linestyle=":", label=title(CONTROL))
            tidy(axes, heading)
            axes.set(xscale="log", ylim=(-3, 103))
            axes.set_xticks(self.lengths, [short(length) for length in self.lengths])
            axes.minorticks_off()
        named = {line.get_label(): line for axes in panels.flat for line in axes.get_legend_handles_labels()[0]}
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1.11), "ncols": len(named), "borderaxespad": 0}
        panels[0, 0].legend(handles=named.values(), frameon=False, **place).set_in_layout(False)
        panels[0, 0].annotate(" ", (0, 1.18), xycoords="axes fraction")  # keeps the legend's row free
        for axes in panels[:, 0]:
            axes.set_ylabel("% of questions")
        for axes in panels[-1]:
            axes.set_xlabel("Length of the history (tokens)")
        figure.caption(
            f"{self.setting()} · {self.scale()}",
            "Bars are 95% intervals over questions, taken as independent. Every arm and length has the same "
            "questions, so a difference can be decided where bars overlap. For reading, each point has only those "
            "with evidence.",
        )
        return figure

    def _line(self, axes: Axes, measure: Measure, context: str, shift: float, label: str, dashed: bool = False) -> None:
        estimates = {n: self.ablation.estimates.get((measure, arm_name(context, n))) for n in self.lengths}
        found = {shift * length: each for length, each in estimates.items() if each}
        means = [100 * each.mean for each in found.values()]
        look: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"} if dashed else {}
        axes.plot(list(found), means, marker="o", markersize=5, color=colour(context), label=label, **look)
        for place, each in found.items():
            axes.plot([place] * 2, [100 * end for end in each.interval], color=colour(context), alpha=0.45)

    def conclusion(self) -> Conclusion:
        paragraphs = [(f"At {length:,} tokens.", self._at(length)) for length in self.lengths]
        if guess := self.ablation.estimates.get((ACCURACY, CONTROL)):
            paragraphs.append(("Guessing.", f"With no history the reader gets {guess.mean:.1%} right."))
        whole = self.ablation.estimates.get((READING, arm_name(TRUNCATED, self.lengths[0])))
        reader = f" With the whole of the shortest history the reader gets {whole.mean:.1%} right." if whole else ""
        limits = (
            f"{self.scale()}. Intervals are 95% over questions, Bonferroni-corrected for "
            f"{count(len(self.lengths), 'length')} but not for the number of measures."
            f"{reader} The histories are generated, and retrieval depends on their "
            f"near misses.{self.ablation.errors_note()}"
        )
        return Conclusion((*paragraphs, ("Limits.", limits)))

    def _at(self, length: int) -> str:
        pair = arm_name(TRUNCATED, length), arm_name(MEMORY, length)
        found = {m: each for m in self.ablation.measures if (each := self.ablation.comparisons.get((m, *pair)))}
        if ACCURACY not in found:
            return "The arms share too few judged questions to be compared."
        total, evidence = found[ACCURACY], found[EVIDENCE]
        finding = {
            "better": "Memory is better than truncation",
            "worse": "Memory is worse than truncation",
            "equivalent": "Memory and truncation are equivalent within 5 points",
            "undecided": "The data do not decide between memory and truncation",
        }[total.verdict]
        kinds = [f"{m.title.lower()} {found[m].verdict}" for m in (PLAIN, CHANGED, TIME) if m in found]
        return (
            f"{finding}: {total.b.mean:.1%} against {total.a.mean:.1%} right, a difference in points of "
            f"{ACCURACY.describe(total)}. The evidence was in the context for "
            f"{evidence.b.mean:.1%} against {evidence.a.mean:.1%} of the questions."
            + (f" By kind: {', '.join(kinds)}." if kinds else "")
        )


def _outcome(episode: Episode) -> Html:
    reply = "; ".join(turn.reply.text or "; ".join(map(str, turn.reply.actions)) for turn in episode.turns)
    verdict = tag("b", "right", css="good") if episode.success else tag("span", episode.verdict.reason, css="bad")
    return row(
        [title(episode.metadata["arm"]), "yes" if episode.metadata["columns"]["evidence"] else "no", reply, verdict]
    )
