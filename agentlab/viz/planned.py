"""An ablation whose primary contrast was fixed before the test split was touched."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from agentlab.experiments.results import Results
from agentlab.experiments.statistics import Comparison
from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.arms import colour, setting
from agentlab.viz.canvas import MUTED, Chart, literal, tidy
from agentlab.viz.summary import Conclusion

PRIMARY, SECONDARY = "Primary: plain", "Secondary: corrected"


class PlannedAblation(Ablation):
    """`primary` is a measure and a contrast, which gets a plain interval. All else is corrected, as in any ablation."""

    def __init__(
        self,
        results: Results,
        title: str,
        measures: Sequence[Measure],
        contrasts: Sequence[tuple[str, str]],
        primary: tuple[Measure, str, str],
    ) -> None:
        super().__init__(results, title, measures, contrasts)
        self.primary = primary

    def compare(self, measure: Measure, a: str, b: str) -> Comparison | None:
        if (measure, a, b) == self.primary:
            return Ablation(self.results, self.title, [measure], [(a, b)]).compare(measure, a, b)
        return super().compare(measure, a, b)

    def interval_kind(self, measure: Measure, a: str, b: str) -> str:
        return PRIMARY if (measure, a, b) == self.primary else SECONDARY

    def differences(self) -> pd.DataFrame:
        return super().differences().assign(Interval=[self.interval_kind(*key) for key in self.comparisons])

    def seed_table(self) -> pd.DataFrame:
        """Each arm's mean of the primary measure, seed by seed."""
        means = pd.DataFrame({arm.title: self._by_seed(name) for name, arm in self.arms.items()})
        return means.map(self.primary[0].number, na_action="ignore").rename_axis("Seed")

    def _by_seed(self, arm: str) -> pd.Series:
        measure = self.primary[0]
        return measure.rows(self.arms[arm]).groupby("seed")[measure.column].mean()

    def conclusion(self) -> Conclusion:
        whole = super().conclusion()
        if not (found := self.comparisons.get(self.primary)):
            return whole
        measure, a, b = self.primary
        text = (
            f"{measure.title}, {self.arms[b].title} against {self.arms[a].title}: {found.verdict}, "
            f"{measure.describe(found)}. This one interval is a plain 95% interval. All others below are corrected."
        )
        return Conclusion((("The primary contrast.", text), *whole.paragraphs))

    def contrast_figure(self) -> Figure:
        """Each contrast on the primary measure, with every seed's own difference."""
        measure = self.primary[0]
        shown = {(a, b): found for (each, a, b), found in self.comparisons.items() if each == measure}
        figure = Chart(10, 2.2 + 0.5 * len(shown))
        figure.headline(self.title)
        axes = figure.subplots()
        axes.axvline(0, color=MUTED, linewidth=1)
        for place, ((a, b), found) in enumerate(shown.items()):
            seeds = measure.scale * (self._by_seed(b) - self._by_seed(a)).dropna()
            axes.plot(seeds, [place - 0.12] * len(seeds), "o", color=colour(a), alpha=0.55)
            axes.plot([measure.scale * end for end in found.interval], [place + 0.16] * 2, color=colour(a), linewidth=2)
            axes.plot(measure.scale * found.difference, place + 0.16, "D", color="#222222", markersize=4)
            axes.annotate(
                f"{measure.describe(found)}\n{self.interval_kind(measure, a, b)}",
                (1.01, place),
                xycoords=("axes fraction", "data"),
                va="center",
                size=9.5,
                weight="bold" if (measure, a, b) == self.primary else "normal",
            )
        tidy(axes, "", grid="x")
        labels = [literal(f"{self.arms[b].title}\nless {self.arms[a].title}") for a, b in shown]
        axes.set_yticks(range(len(shown)), labels)
        axes.invert_yaxis()
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel(f"Difference in {measure.title.lower()} ({measure.unit})", color=MUTED)
        figure.caption(
            f"{setting(self.results, list(self.arms.values()))} · {self.scale()}",
            "Dots are seeds. Lines are 95% intervals over seeds, templates and tasks. Only a primary contrast, which "
            f"was fixed beforehand, has a plain one. The others are corrected for {len(self.contrasts)} contrasts.",
        )
        return figure
