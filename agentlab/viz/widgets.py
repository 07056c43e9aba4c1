"""The base of every widget, and the two that show a method: the loss mask and CARE's advantages."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, pstdev
from typing import Any

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

from agentlab.errors import InputError, unknown
from agentlab.reward import CareSchedule, GroupScore, score_group
from agentlab.viz.markup import STYLE, Html, block, count, join, row, table, tag

LIVE_VIEW = "application/vnd.jupyter.widget-view+json"
# Where JupyterLab has no kernel behind a live view, it draws an error in its place and never tries the HTML.
HIDE_DEAD_VIEW = ".jp-OutputArea-child:not(:has(.al-live)):has(+ .jp-OutputArea-child .al-static){display:none}"


class Panel(widgets.VBox):
    """A live view, and a static form that shows whenever the live one cannot."""

    sheet = STYLE

    def static(self) -> Html:
        """What a reader sees without a kernel."""
        raise NotImplementedError

    def arrange(self, *children: widgets.Widget) -> None:
        sheet = f"{self.sheet}.al-static-{self.model_id}{{display:none}}"
        self.children = (widgets.HTML(tag("style", Html(sheet)), layout={"display": "none"}), *children)
        self.add_class("al-live")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**options), "text/html": str(block(self.static(), style=self.sheet))}

    def _ipython_display_(self) -> None:
        """Two outputs, each with a style that hides the other: the live view's only applies once it is drawn."""
        bundle = self._repr_mimebundle_()
        marks = f"al-static al-static-{self.model_id}"
        static = tag("div", tag("style", Html(HIDE_DEAD_VIEW)), Html(bundle["text/html"]), css=marks)
        display({LIVE_VIEW: bundle[LIVE_VIEW], "text/plain": ""}, raw=True)
        display({"text/html": str(static), "text/plain": bundle["text/plain"]}, raw=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def button(label: str, press: Callable[[], object], style: str = "") -> widgets.Button:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
    made.on_click(lambda _: press())
    return made


def bar(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


# The tags tell the kinds apart where colours are stripped or cannot be seen.
KINDS = {
    "context": ("span", "plain: read, and not predicted"),
    "trained": ("b", "bold: in the loss"),
    "masked": ("del", "struck through: a model turn left out of the loss"),
}
MAX_TOKENS = 20_000  # that are shown; a long conversation with a row for each turn can have a million
TOKEN_STYLE = """
.al pre.tokens{white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.8;margin:.5em 0;background:none}
.al .tokens>*{margin-right:1px;padding:1px 0;border-radius:2px;background:#8882}
.al .tokens>b{background:#009e7348}
.al .tokens>del{background:#d55e0048}
""".replace("\n", "")


@dataclass(frozen=True, repr=False)
class LossMask:
    """A training row, token by token, with what the loss sees."""

    tokens: tuple[tuple[str, str], ...]

    def _repr_html_(self) -> str:
        totals = Counter(kind for _, kind in self.tokens)
        legend = (
            join([tag("span", tag(name, kind), css="tokens"), f" {count(totals[kind], 'token')}, {meaning}"])
            for kind, (name, meaning) in KINDS.items()
        )
        tokens = tag("pre", *(_token(text, kind) for text, kind in self.tokens[:MAX_TOKENS]), css="tokens")
        hidden = len(self.tokens) - MAX_TOKENS
        note = (
            tag("p", tag("small", f"Not shown, but counted above: {count(hidden, 'token')}.")) if hidden > 0 else None
        )
        return str(block(tag("p", join(legend, "<br>")), tokens, note, style=TOKEN_STYLE))

    def __repr__(self) -> str:
        totals = Counter(kind for _, kind in self.tokens)
        return f"{count(len(self.tokens), 'token')}: {', '.join(f'{totals[kind]} {kind}' for kind in KINDS)}"


def _token(text: str, kind: str) -> Html:
    """Line ends and empty tokens get a sign, since the loss may fall on them."""
    return tag(KINDS[kind][0], text.replace("\n", "↵\n") or "∅")


def loss_mask(tokens: Iterable[tuple[str, str]]) -> LossMask:
    """Show (text, kind) pairs, where kind is `context`, `trained` or `masked`."""
    pairs = tuple((text, kind) for text, kind in tokens)
    for _, kind in pairs:
        if kind not in KINDS:
            raise unknown("token kind", kind, KINDS)
    return LossMask(pairs)


Group = tuple[Sequence[float | None], Sequence[float], Sequence[float]]  # success, progress, cost

# Every member succeeds, which is where the floor matters most. The progress is what each would have as a failure.
ILLUSTRATIVE: Group = (
    [1] * 8,
    [0.75, 0.6, 0.5, 0.5, 0.4, 0.25, 0.2, 0.0],
    [0.30, 0.55, 0.25, 0.70, 0.40, 0.35, 0.60, 0.45],
)
STEP = 0.01
RANGES = {"p_low": (0.0, 0.98), "p_high": (0.01, 0.99)}  # CARE needs 0 <= p_low < p_high < 1
BAR_PIXELS = 110  # each side of zero


class CareExplorer(Panel):
    """One group's rewards and advantages under CARE, as its parameters move."""

    def __init__(self, schedule: CareSchedule, calibrate: bool, group: Group | None) -> None:
        super().__init__()
        success, progress, cost = ILLUSTRATIVE if group is None else group
        self._success = [None if value is None or pd.isna(value) else float(value) for value in success]
        self._progress, self._cost, self._real = list(progress), list(cost), group is not None
        if score_group(self._success, self._progress, self._cost, schedule).regime is None:
            raise InputError("the group needs at least one member that is a success or a failure")
        judged = [index for index, value in enumerate(self._success) if value is not None]
        self._order = sorted(judged, key=lambda index: (not self._success[index], -self._progress[index]))
        self._wins = self._success.count(1)

        look = {"style": {"description_width": "130px"}, "layout": {"width": "380px"}}
        self.sliders = {
            name: widgets.FloatSlider(
                value, min=min(value, low), max=max(value, high), step=STEP, description=name, **look
            )
            for name, value in asdict(schedule).items()
            for low, high in [RANGES.get(name, (0.0, 1.0))]
        }
        for name in RANGES:
            self.sliders[name].observe(self._keep_apart, "value")
        self.successes = widgets.IntSlider(self._wins, max=len(judged), description="successes", **look)
        self.floor = widgets.Checkbox(calibrate, description="calibration floor", **look)
        self.view = widgets.HTML()
        controls = [*self.sliders.values(), self.successes, self.floor]
        for control in controls:
            control.observe(lambda _: self._draw(), "value")
        self.arrange(bar(*controls[:2]), bar(*controls[2:4]), bar(*controls[4:]), self.view)
        self._draw()

    def static(self) -> Html:
        values = ", ".join(f"{name} {slider.value:g}" for name, slider in self.sliders.items())
        setting = f"{values}, floor {'on' if self.floor.value else 'off'}. Run the notebook to move them."
        return join([tag("p", setting), self._scored()])

    def _keep_apart(self, change: dict) -> None:
        """A threshold that reaches the other pushes it along."""
        low, high = self.sliders["p_low"], self.sliders["p_high"]
        if round(high.value - low.value, 10) > 0:
            return
        if change["owner"] is low:
            high.value = low.value + STEP
        else:
            low.value = high.value - STEP

    def _draw(self) -> None:
        self.view.value = block(self._scored())

    def _members(self) -> tuple[list[float | None], list[float]]:
        """The group with the chosen number of successes. Those that got furthest succeed first."""
        success, progress = list(self._success), list(self._progress)
        failures = [self._progress[index] for index in self._order[self._wins :]]
        for rank, index in enumerate(self._order):
            success[index] = float(rank < self.successes.value)
            if success[index] and (not self._real or not self._success[index]):
                progress[index] = 1.0
            elif self._real and self._success[index] and not success[index]:
                progress[index] = fmean(failures or [0.5])
        return success, progress

    def _source(self) -> str:
        if not self._real:
            return "An illustrative group: its progress and costs are made up."
        if self.successes.value == self._wins:
            return "A group of real rollouts."
        return (
            f"Altered from real rollouts, of which {self._wins} succeeded. A new success has progress 1, "
            "and a new failure the mean of the real failures, or 0.5 without any."
        )

    def _scored(self) -> Html:
        schedule = CareSchedule(**{name: round(slider.value, 10) for name, slider in self.sliders.items()})
        success, progress = self._members()
        floor = self.floor.value
        score = score_group(success, progress, self._cost, schedule, floor)
        other = score_group(success, progress, self._cost, schedule, not floor)
        vanilla = score_group(success, progress, self._cost, None)
        reach = math.sqrt(max(len(self._order) - 1, 1))  # no standardised value lies further out
        rows = []
        for index, reward in enumerate(score.rewards):
            if reward is None:
                cells: list[object] = ["environment error", "", "", "left out"]
            else:
                word = tag("span", "success", css="good") if success[index] else tag("span", "failure", css="bad")
                cells = [word, f"{progress[index]:.2f}", f"{self._cost[index]:.2f}", f"{reward:.3f}"]
            mine, *others = (f"{each.advantages[index]:+.3f}" for each in (score, other, vanilla))
            drawn = _advantage_bar(score.advantages[index] / reach)
            rows.append(row([index + 1, *cells, tag("b", mine), drawn, *others]))
        header = ["Rollout", "Outcome", "Progress", "Cost", "Reward", "Advantage", ""]
        header += [f"With the floor {'off' if floor else 'on'}", "Vanilla GRPO"]
        explained = _explain(score, schedule, floor, self.successes.value, len(self._order))
        return join([explained, table(header, rows), tag("p", tag("small", self._source()))])


def _explain(score: GroupScore, schedule: CareSchedule, calibrate: bool, wins: int, size: int) -> Html:
    name, place, reward = {
        "progress": ("Progress shaping", "below p_low", f"success + {schedule.lambda_progress:g} * progress"),
        "outcome": ("Outcome consolidation", "from p_low to below p_high", "success"),
        "efficiency": ("Efficiency refinement", "p_high or more", f"success - {schedule.lambda_efficiency:g} * cost"),
    }[score.regime or "outcome"]
    deviation = pstdev(reward for reward in score.rewards if reward is not None)
    floor = math.sqrt(schedule.p_high * (1 - schedule.p_high))
    why = "the deviation of the rewards"
    if score.regime == "efficiency" and calibrate:
        above = f"the floor, since the rewards deviate by only {deviation:.3f}"
        why = above if floor > deviation else f"{why}, which is not below the floor of {floor:.3f}"
    silent = "" if any(score.advantages) else " The rewards are equal, so this group teaches nothing."
    return join(
        [
            tag("p", tag("b", name), f": {wins} of {size} succeed, a rate of {wins / size:.2f}, which is {place}."),
            tag(
                "p",
                "Reward = ",
                tag("code", reward),
                ". Denominator ",
                tag("b", f"{score.denominator:.3f}"),
                f": {why}.{silent}",
            ),
        ]
    )


def _advantage_bar(share: float) -> Html:
    width = round(abs(share) * BAR_PIXELS)
    left, colour = (BAR_PIXELS, "#0072b2") if share > 0 else (BAR_PIXELS - width, "#d55e00")
    filled = tag("div", style=f"margin-left:{left}px;width:{width}px;height:1.3em;background:{colour}")
    axis = "background:linear-gradient(#888,#888) center/1px 100% no-repeat"
    return tag("div", filled, style=f"width:{2 * BAR_PIXELS}px;{axis}")


def care_explorer(
    schedule: CareSchedule | None = None, calibrate: bool = True, group: Group | None = None
) -> CareExplorer:
    """Sliders over CARE's parameters, for `group` (success, progress and cost lists) or for an illustrative one."""
    if group is not None and len(group) != 3:
        raise InputError(f"group is three lists (success, progress, cost), not {len(group)}")
    return CareExplorer(schedule or CareSchedule(), calibrate, group)
