"""Arms with several seeds, compared on several measures: one object gives the figure, the tables and the conclusion."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agentlab.errors import InputError, unknown
from agentlab.experiments.profiles import PROFILES
from agentlab.experiments.results import Results, read_results, same_checkpoint
from agentlab.experiments.statistics import (
    DEFAULT_MARGIN,
    UNCORRECTED,
    Comparison,
    Estimate,
    Verdict,
    compare,
    estimate,
    holm,
)
from agentlab.experiments.sweep.design import Checked, design_of, gated
from agentlab.files import bundled
from agentlab.inputs import project_folder
from agentlab.viz.arms import Arm, arms, colour, errors_note, pilot, setting, span
from agentlab.viz.figures import MUTED, Chart, literal, tidy
from agentlab.viz.markup import Conclusion
from agentlab.viz.saving import captioned

COST_MARGIN = 0.05  # of the first arm's mean
COLUMNS = 3
RATES = ("success", "overall")


@dataclass(frozen=True)
class Measure:
    """The mean of a column over some of an arm's episodes. By default, over all those of the trained templates."""

    title: str
    column: str = "success"
    unit: str = "% of episodes"
    rows: Callable[[Arm], pd.DataFrame] = lambda arm: arm.trained
    fixed_templates: bool = False  # for a subset of so few templates that they are not a sample of anything

    @property
    def scale(self) -> int:
        return 100 if self.column in RATES else 1

    def estimate(self, rows: pd.DataFrame) -> Estimate:
        found = estimate(rows, self.column, fixed_templates=self.fixed_templates)
        low, high = found.interval
        return replace(found, interval=(max(low, 0.0), min(high, 1.0))) if self.column in RATES else found

    def number(self, value: float, sign: str = "") -> str:
        scaled, places = self.scale * value, 2 if self.column == "invalid_calls" else 1
        if sign and round(scaled, 4) and not round(scaled, places):  # a verdict may rest on its side of zero
            return f"{round(scaled, 4):+.1g}"
        return f"{scaled:{sign}z.{places}f}"

    def with_interval(self, value: float, interval: tuple[float, float], sign: str = "") -> str:
        return f"{self.number(value, sign)} ({' to '.join(self.number(end, sign) for end in interval)})"

    def describe(self, found: Estimate | Comparison) -> str:
        """A mean or a difference with its interval, and with its bounds where there were environment errors.

        A difference says so if it rests on fewer seeds than its arms have, since the others share no task.
        """
        value, sign = (found.mean, "") if isinstance(found, Estimate) else (found.difference, "+")
        bounds = f", bounds {' to '.join(self.number(end, sign) for end in found.bounds)}" if found.bounds else ""
        fewer = isinstance(found, Comparison) and found.seeds < (most := max(found.a.seeds, found.b.seeds))
        seeds = f", from {found.seeds} of {most} seeds" if fewer else ""
        return self.with_interval(value, found.interval, sign) + bounds + seeds


SUCCESS = Measure("Success")
TOKENS = Measure("Output tokens", "output_tokens", "tokens an episode")
INVALID = Measure("Invalid calls", "invalid_calls", "calls an episode")
Contrast = tuple[Measure, str, str]


class Ablation:
    """`contrasts` are pairs (A, B), read as B less A. Those whose arms the results lack are left out.

    Each arm that is in none of them is set against `reference`, unless it is among `only_drawn`. The reference is by
    default the A of the first contrast, or without one the first arm. These further contrasts are corrected among
    themselves, so that a new arm moves no verdict of the study's own.

    The primary contrast and the manipulation checks are those of the sweep file, and `checks` adds any that you have
    computed. With a primary contrast, Holm's correction is over all other contrasts on all measures. Without one, it is
    over the contrasts on each measure.
    """

    def __init__(
        self,
        results: Results,
        title: str = "The arms compared",
        measures: Sequence[Measure] = (SUCCESS, TOKENS, INVALID),
        contrasts: Sequence[tuple[str, str]] = (),
        *,
        reference: str | None = None,
        only_drawn: Collection[str] = (),
        checks: Sequence[Checked] = (),
    ) -> None:
        self.results, self.title, self.measures = results, title, tuple(measures)
        self.arms = {arm.name: arm for arm in arms(results)}
        design = design_of(results)
        self._primary, self.checks = design.primary, [*design.checked(results), *checks]
        self._families: dict[tuple[Contrast, ...], dict[Contrast, Comparison]] = {}
        if design.primary and not contrasts:
            contrasts = [(design.primary.baseline, design.primary.arm)]
        listed = [pair for pair in contrasts if set(pair) <= self.arms.keys()]
        reference = reference or (listed[0][0] if listed else next(iter(self.arms)))
        if reference not in self.arms:
            raise unknown("arm", reference, self.arms)
        covered = {reference, *only_drawn, *(name for pair in listed for name in pair)}
        self._listed, self._further = listed, [(reference, name) for name in self.arms if name not in covered]
        self.contrasts = self._listed + self._further

    def __repr__(self) -> str:
        return f"<Ablation: {self.title}>"

    @cached_property
    def estimates(self) -> dict[tuple[Measure, str], Estimate]:
        return {
            (measure, name): measure.estimate(rows)
            for measure in self.measures
            for name in self.arms
            if (rows := self._rows(measure, name)) is not None
        }

    def is_primary(self, measure: Measure, a: str, b: str) -> bool:
        part = None if measure.rows is SUCCESS.rows else measure.title
        return bool(self._primary and self._primary.matches(a, b, measure.column, measure.fixed_templates, part))

    def compare(self, measure: Measure, a: str, b: str) -> Comparison | None:
        """With Holm's correction, unless it is the primary contrast. None where the arms have too little in common."""
        if (family := self._family(measure, a, b)) not in self._families:
            self._families[family] = holm({key: partial(self._test, *key) for key in family if self._comparable(*key)})
        if not (found := self._families[family].get((measure, a, b))):
            return None
        correction = f"primary, {UNCORRECTED}" if self.is_primary(measure, a, b) else found.correction
        return gated(replace(found, correction=correction), self.checks)

    def _family(self, measure: Measure, a: str, b: str) -> tuple[Contrast, ...]:
        """A contrast that is asked for the other way round takes its place, and one that is not listed joins them."""
        if self.is_primary(measure, a, b):
            return ((measure, a, b),)
        pairs = self._further if {a, b} in map(set, self._further) else self._listed or self._further
        members = [(each, *pair) for pair in pairs for each in (self.measures if self._primary else [measure])]
        members = [(measure, a, b) if key == (measure, b, a) else key for key in members if not self.is_primary(*key)]
        return tuple(dict.fromkeys([*members, (measure, a, b)]))

    def _test(self, measure: Measure, a: str, b: str, family: int = 1) -> Comparison:
        first, second = (measure.rows(self.arms[name]) for name in (a, b))
        margin = DEFAULT_MARGIN if measure.column in RATES else COST_MARGIN * first[measure.column].mean()
        fixed = measure.fixed_templates
        return compare(first, second, measure.column, margin or None, family=family, fixed_templates=fixed)

    def _comparable(self, measure: Measure, a: str, b: str) -> bool:
        if self._rows(measure, a) is None or self._rows(measure, b) is None:
            return False
        try:
            return bool(self._test(measure, a, b))
        except InputError:
            return False

    @cached_property
    def comparisons(self) -> dict[Contrast, Comparison]:
        keys = [(measure, a, b) for a, b in self.contrasts for measure in self.measures]
        return {key: found for key in keys if (found := self.compare(*key))}

    def _rows(self, measure: Measure, name: str) -> pd.DataFrame | None:
        if name not in self.arms:
            return None
        rows = measure.rows(self.arms[name])
        judged = rows[rows["success"].notna()]
        enough = measure.column in rows and len(judged.drop_duplicates(["template", "task_seed"])) > 1
        return rows if enough else None

    def _same_checkpoint(self, a: str, b: str) -> str:
        return same_checkpoint(self.arms[a].episodes, self.arms[b].episodes)

    def table(self) -> pd.DataFrame:
        """Each arm's mean with its 95% interval."""
        cells: dict[str, dict[str, str]] = {arm.title: {} for arm in self.arms.values()}
        for (measure, name), found in self.estimates.items():
            row = measure.title + (" (%)" if measure.scale == 100 else " an episode")
            cells[self.arms[name].title][row] = measure.describe(found)
        for place, (name, arm) in enumerate(self.arms.items()):
            earlier = ((other, self._same_checkpoint(other.name, name)) for other in [*self.arms.values()][:place])
            if twin := next((f"As {other.title}: {same}" for other, same in earlier if same), None):
                cells[arm.title]["Weights"] = twin
        table = pd.DataFrame(cells).fillna("").rename_axis("Mean (95% interval)")
        return captioned(table, f"{self.setting()}. Means with uncorrected 95% intervals.")

    def differences(self) -> pd.DataFrame:
        """Each contrast on each measure, with its interval and p-value, and how these are corrected."""
        rows = [
            (
                f"{self.arms[b].title} against {self.arms[a].title}",
                measure.title,
                measure.describe(found),
                found.correction,
                f"{found.p_value:.3f}" if found.p_value >= 0.001 else "< 0.001",
                found.verdict + (f" ({same})" if (same := self._same_checkpoint(a, b)) else ""),
            )
            for (measure, a, b), found in self.comparisons.items()
        ]
        columns = ["Contrast", "Measure", "Difference (95% interval)", "Correction", "p", "Verdict"]
        return captioned(pd.DataFrame(rows, columns=columns).set_index(columns[:2]), self.setting())

    def check_table(self) -> pd.DataFrame:
        """The manipulation checks. If one has failed, every verdict is `not testable here`."""
        rows = [(each.name, each.found, each.needs, "passed" if each.passed else "failed") for each in self.checks]
        table = pd.DataFrame(rows, columns=["Check", "Found", "Needs", "Outcome"]).set_index("Check")
        return captioned(table, self.setting())

    def conclusion(self) -> Conclusion:
        paragraphs = [("Checks.", " ".join(f"{each}." for each in self.checks))] if self.checks else []
        for (measure, a, b), primary in self.comparisons.items():
            if self.is_primary(measure, a, b):
                text = f"{measure.title}, {self.arms[b].title} against {self.arms[a].title}: {primary.verdict}, "
                paragraphs.insert(0, ("The primary contrast.", f"{text}{measure.describe(primary)}."))
        for a, b in self.contrasts:
            verdicts: dict[str, list[str]] = {word: [] for word in get_args(Verdict)}
            for measure in self.measures:
                if found := self.comparisons.get((measure, a, b)):
                    verdicts[found.verdict].append(f"{measure.title.lower()} {measure.describe(found)}")
            text = " ".join(f"{word.capitalize()}: {'; '.join(parts)}." for word, parts in verdicts.items() if parts)
            lead = f"{self.arms[b].title} against {self.arms[a].title}."
            text = text or "They share too few tasks to be compared."
            if same := self._same_checkpoint(a, b):
                text = f"They are {same}, so training explains no difference there. {text}"
            paragraphs.append((lead, text))
        one_seed = any(arm.seeds == 1 for arm in self.arms.values())
        limits = (
            f"{self.scale()}. {self.corrections()} "
            + ("With one training seed, they leave out the variation between seeds. " if one_seed else "")
            + f"Equivalent means within 5 points of success, or {COST_MARGIN:.0%} of a count."
            + self.errors_note()
        )
        return Conclusion((*paragraphs, ("Limits.", limits)))

    def corrections(self) -> str:
        """A sentence on how the intervals of differences are corrected."""
        kinds = dict.fromkeys(found.correction for key, found in self.comparisons.items() if not self.is_primary(*key))
        rest = " or ".join(kinds) or UNCORRECTED
        if any(self.is_primary(*key) for key in self.comparisons):
            return f"Intervals are 95%: {UNCORRECTED} for the primary contrast, and otherwise {rest}."
        if self._primary and self._primary.measure:
            return f"Intervals are 95%, {rest}. None is the primary one, whose measure is {self._primary.measure!r}."
        return f"Intervals are 95%, {rest}{'' if self._primary else ', on each measure by itself'}. None is primary."

    def errors_note(self) -> str:
        return errors_note(arm.episodes for arm in self.arms.values())

    def setting(self) -> str:
        return " · ".join(filter(None, (setting(self.results, list(self.arms.values())), self.scale())))

    def scale(self) -> str:
        trained = [arm.trained for arm in self.arms.values()]
        seeds = span([rows["seed"].nunique() for rows in trained], "seed")
        episodes = span([size for rows in trained for size in rows.groupby("seed").size()] or [0], "episode")
        return f"{seeds} of {episodes} an arm{pilot(self.arms.values())}"

    def caption(self, figure: Chart, text: str) -> None:
        """For a figure of your own: the setting, then `text`, and whether errors or a failed check qualify it."""
        failed = "A check failed, so this is not testable here." * any(not check.passed for check in self.checks)
        figure.caption(self.setting(), text + self.errors_note(), failed)

    def figure(self) -> Figure:
        """A panel for each measure, with every seed's own mean."""
        measures = [m for m in self.measures if any((m, name) in self.estimates for name in self.arms)]
        if not measures:
            raise InputError(f"the results hold too few judged episodes to draw {self.title!r}")
        columns = 2 if len(measures) == 4 else min(COLUMNS, len(measures))
        rows = -(-len(measures) // columns)
        figure = Chart(10, 1.2 + rows * (1.0 + 0.44 * len(self.arms)))
        figure.headline(self.title)
        panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for axes, measure in zip(panels, measures, strict=False):
            self._panel(axes, measure)
        for axes in panels[len(measures) :]:
            axes.set_visible(False)
        fixed = "* With the templates fixed." if any(measure.fixed_templates for measure in measures) else ""
        figure.caption(
            self.setting(),
            "Dots are seeds, and diamonds their mean. Lines are uncorrected 95% intervals over seeds, templates and "
            f"tasks. Arms share their tasks, so a difference can be decided where their lines overlap. {fixed}",
            self.errors_note() and f"Dotted lines are bounds.{self.errors_note()}",
        )
        return figure

    def _panel(self, axes: Axes, measure: Measure) -> None:
        import seaborn

        shown = {name: rows for name in self.arms if (rows := self._rows(measure, name)) is not None}
        judged = pd.concat(rows[rows["success"].notna()] for rows in shown.values())
        seeds = (measure.scale * judged.groupby(["arm", "seed"])[measure.column].mean()).rename("mean").reset_index()
        palette = {name: colour(name) for name in self.arms}
        look = {"order": list(self.arms), "palette": palette, "jitter": False, "size": 6, "alpha": 0.55}
        seaborn.stripplot(seeds, x="mean", y="arm", hue="arm", orient="y", legend=False, ax=axes, **look)
        for place, name in enumerate(self.arms):
            if found := self.estimates.get((measure, name)):
                mean, low, high = (measure.scale * value for value in (found.mean, *found.interval))
                axes.plot([low, high], [place + 0.22] * 2, color=colour(name), linewidth=2, solid_capstyle="butt")
                if found.bounds:
                    axes.plot([measure.scale * end for end in found.bounds], [place - 0.22] * 2, "|:", color=MUTED)
                axes.plot(mean, place + 0.22, "D", color="#222222", markersize=4)
                below: dict = {"textcoords": "offset points", "ha": "center", "va": "top", "size": 8.5}
                axes.annotate(measure.number(found.mean), (mean, place + 0.22), (0, -4), **below)
        axes.margins(x=0.1)
        tidy(axes, measure.title + "*" * measure.fixed_templates, grid="x")
        axes.set_yticks(range(len(self.arms)), [literal(arm.title) for arm in self.arms.values()])
        axes.set(ylabel="", ylim=(len(self.arms) - 0.15, -0.4))
        axes.set_xlabel(measure.unit[0].upper() + measure.unit[1:], color=MUTED)
        axes.tick_params(axis="y", length=0)


def load_results(experiment: str, folder: str | Path | None = None, profile: str = "tiny") -> Results:
    """Read `folder`, or else the experiment's recording on this profile, and say which it is and what makes it again.

    A profile without a recording of its own gets the default one. A project's recordings come before the package's.
    """
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    if folder:
        given = next((path for path in (Path(folder), project_folder() / folder) if path.exists()), folder)
        results, source = read_results(given), "Results from the folder given"
    else:
        roots = [root / "data" / "results" for root in (Path(), Path(".."), bundled())]
        names = (f"{experiment}-{profile}", experiment)
        found = next((root / name for name in names for root in roots if (root / name).is_dir()), None)
        if found is None:
            raise unknown("experiment", experiment, sorted({path.name for root in roots for path in root.glob("*/")}))
        results, source = read_results(found), f"Recorded results, from data/results/{found.name}"
    sweep = results.manifest.get("sweep")
    if isinstance(sweep, dict) and len(sweep.get("runs", ())) < sweep.get("planned", 0):
        source += f", with only {len(sweep['runs'])} of {sweep['planned']} runs finished"
    command = results.manifest.get("command")
    print(f"{source}." + (f" To make them again:\n{command}" if command else ""))
    return results
