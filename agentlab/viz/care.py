"""One group's rewards and advantages under CARE, as its parameters move."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean, pstdev

import ipywidgets as widgets
import pandas as pd

from agentlab.errors import InputError
from agentlab.reward import CareSchedule, GroupScore, score_group
from agentlab.viz.markup import Html, block, join, row, table, tag
from agentlab.viz.panel import Panel, bar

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
            rows.append(row([index + 1, *cells, tag("b", mine), _bar(score.advantages[index] / reach), *others]))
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


def _bar(share: float) -> Html:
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
