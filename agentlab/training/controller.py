"""The CARE controller (eq. 6 of Qwen-Planner-Agent). The bounds, the rules and the prompt are agentlab's own."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from types import MappingProxyType
from typing import Any

import pandas as pd
from pydantic import Field, create_model

from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness.deciding import Answer, Case, decide, one_of
from agentlab.reward.care import REGIMES, CareSchedule
from agentlab.training.saved_state import SavedState, read_state, write_state

Bounds = Mapping[str, tuple[float, float]]
BOUNDS: Bounds = MappingProxyType(
    {"p_low": (0.1, 0.5), "p_high": (0.6, 0.95), "lambda_progress": (0.0, 0.6), "lambda_efficiency": (0.0, 0.3)}
)
LOW, HIGH, FALL = 0.4, 0.7, 0.05  # success rates, and a drop in one
NOTCHES = 10  # from a parameter's lower bound to its upper one
STATISTICS = ("success", "output_tokens", *(f"{regime}_share" for regime in REGIMES), "advantage_scale")
SHOWN = 3  # earlier decisions in a policy's evidence
FILE = "controller.json"
INSTRUCTIONS = (
    "You set the reward schedule for an agent's next updates of reinforcement learning. A group of rollouts whose "
    "success rate is below p_low also earns lambda_progress times its progress. One at p_high or above pays "
    "lambda_efficiency times its cost. Raise success first, and then shorten outputs without losing success."
)


class _State(SavedState):
    schedule: CareSchedule
    recent: list[dict[str, float]] = Field(default_factory=list)  # each step's statistics since the last decision
    decisions: list[dict[str, Any]] = Field(default_factory=list)


class Controller:
    """After each `every` updates it sets CARE's four parameters, within `bounds`, for the next `every`.

    `policy` decides, in hundredths, or without one the rules.
    `dev` plays dev tasks with the policy that is being trained.
    A parameter that `bounds` leaves out keeps its default bounds. Under `accelerate launch` only the first process
    calls `dev` and `policy`.

    The rules go by dev success, or else by training success, and move a parameter by a tenth of its range. Below 40%
    they raise `p_low` and `lambda_progress`. From 70% they lower those and `p_high`, and raise `lambda_efficiency`.
    After a fall of over 5 points they lower `lambda_efficiency` and raise `p_high`. They take noise for a fall, so
    give `dev` enough tasks, and the same ones each time.

    The curve gains the four parameters, `decided_by`, `refused` and `dev_success`. A checkpoint holds
    `controller.json`: `format_version` 1, the `schedule`, the `recent` statistics and the `decisions`. A change inside
    `dev` is not noticed on resuming. To go on from it in a new run, pass the trainer `schedule=controller.schedule`.
    """

    def __init__(
        self,
        every: int,
        policy: Policy | None = None,
        dev: Callable[[], Sequence[Episode]] | None = None,
        bounds: Bounds = BOUNDS,
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise InputError(f"the controller's every must be a whole number from 1, not {every!r:.60}")
        if isinstance(policy, str):
            raise InputError(f"the controller's policy is a name; pass load_policy({policy!r:.100})")
        if dev is not None and not callable(dev):
            raise InputError("the controller's dev must be a function that plays dev tasks and returns the episodes")
        self.every, self.policy, self.dev = every, policy, dev
        self.bounds: Bounds = _checked(bounds)
        fields: dict[str, Any] = {name: (float, Field(ge=low, le=high)) for name, (low, high) in self.bounds.items()}
        self._schema: type[Answer] = create_model("Schedule", __base__=Answer, **fields)
        self._state = _State(schedule=CareSchedule(**_within(asdict(CareSchedule()), self.bounds)))

    @property
    def schedule(self) -> CareSchedule:
        """The one in force."""
        return self._state.schedule

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """Each `Decision.record()`, with the `step` that it followed and the `evidence` that it was made from."""
        return list(self._state.decisions)

    def begin(self, schedule: CareSchedule) -> None:
        """Start over. A parameter outside its bounds starts at the nearer one."""
        given = asdict(schedule)
        start = _within(given, self.bounds)
        if moved := [
            f"{name} starts at {start[name]}, not {given[name]}" for name in given if start[name] != given[name]
        ]:
            warnings.warn(f"to lie within the controller's bounds, {', and '.join(moved)}", stacklevel=1)
        self._state = _State(schedule=CareSchedule(**start))

    def observe(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Take in a step's statistics. Returns the parameters that were in force."""
        self._state.recent.append({name: metrics[name] for name in STATISTICS if not math.isnan(metrics[name])})
        return asdict(self.schedule)

    @property
    def due(self) -> bool:
        return len(self._state.recent) >= self.every

    def propose(self, step: int, seed: int = 0) -> dict[str, Any]:
        """The decision after `step`. One process makes it, and every process then calls `adopt`."""
        recent, in_force = self._state.recent, asdict(self.schedule)
        now = {
            "schedule": in_force,
            "training": {name: _mean([each[name] for each in recent if name in each]) for name in STATISTICS},
            "dev": _dev_results(self.dev()) if self.dev else None,
        }
        earlier = [decision["evidence"] for decision in self._state.decisions[-SHOWN:]]

        def by_rules() -> Answer:
            before = _success(earlier[-1]) if earlier else None
            return self._schema(**ruled(in_force, _success(now), before, self.bounds))

        evidence = f"Earlier periods: {json.dumps(earlier)}\nThe last {len(recent)} updates: {json.dumps(now)}"
        # Servers do not hold a fraction to its bounds, so the values are listed.
        case = Case(
            evidence, by_rules, narrowed={name: _hundredths(*self.bounds[name], in_force[name]) for name in in_force}
        )
        (decision,) = decide(
            "controller", self.policy, INSTRUCTIONS, self._schema, [case], seed=hash((seed, step)) % 2**30
        )
        return {"step": step, **decision.record(), "evidence": now}

    def adopt(self, decision: dict[str, Any]) -> None:
        self._state = _State(schedule=CareSchedule(**decision["answer"]), decisions=[*self.decisions, decision])

    def annotate(self, curve: pd.DataFrame) -> pd.DataFrame:
        """The curve, with each decision on the row of the step that it followed."""
        made = {decision["step"]: decision for decision in self.decisions}

        def column(value: Callable[[dict[str, Any]], Any], kind: Any) -> pd.Series:
            return pd.Series([value(made[s]) if s in made else None for s in curve["step"]], curve.index, kind)

        dev = {"dev_success": column(lambda d: d["evidence"]["dev"]["success"], float)} if self.dev else {}
        by, refused = column(lambda d: d["by"], object), column(lambda d: bool(d["refused"]), float)
        return curve.assign(**dev, decided_by=by, refused=refused)

    def save(self, folder: Path) -> None:
        write_state(folder / FILE, self._state)

    def load(self, folder: Path) -> None:
        self._state = read_state(folder / FILE, _State)


def ruled(
    schedule: Mapping[str, float], success: float | None, before: float | None, bounds: Bounds
) -> dict[str, float]:
    """More shaping while success is low, more pressure on cost once it is high, and less of that when it falls."""
    if success is None:
        return dict(schedule)
    shaping = 1 if success < LOW else -1 if success >= HIGH else 0
    pressure = -1 if before is not None and round(before - success, 6) > FALL else int(success >= HIGH)
    notches = {"p_low": shaping, "p_high": -pressure, "lambda_progress": shaping, "lambda_efficiency": pressure}
    moved = {
        name: round(schedule[name] + notches[name] * (high - low) / NOTCHES, 10) for name, (low, high) in bounds.items()
    }
    return _within(moved, bounds)


def _hundredths(low: float, high: float, now: float) -> dict[str, Any]:
    values = {low, high, now, *(round(low + (high - low) * step / 100, 2) for step in range(100))}
    return one_of(sorted(value for value in values if low <= value <= high))


def _within(schedule: Mapping[str, float], bounds: Bounds) -> dict[str, float]:
    return {name: min(max(float(schedule[name]), low), high) for name, (low, high) in bounds.items()}


def _success(evidence: Mapping[str, Any]) -> float | None:
    return (evidence["dev"] or evidence["training"])["success"]


def _mean(values: Sequence[float]) -> float | None:
    return round(fmean(values), 4) if values else None


def _dev_results(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Held-out templates have no say in training, so they are left out."""
    for episode in episodes:
        if episode.split in ("test", "novel"):
            raise InputError(
                f"the controller's dev function played {episode.template} of the {episode.split} split, which must not "
                'steer training; evaluate with split="dev"'
            )
    judged = [episode for episode in episodes if episode.success is not None and not episode.held_out]
    return {
        "episodes": len(judged),
        "success": _mean([bool(episode.success) for episode in judged]),
        "output_tokens": _mean([episode.cost.output_tokens for episode in judged]),
    }


def _checked(given: Bounds) -> dict[str, tuple[float, float]]:
    """Any values within the result make a valid schedule."""
    bounds = dict(BOUNDS)
    for name, pair in given.items():
        if name not in BOUNDS:
            raise unknown("parameter in the controller's bounds", str(name), BOUNDS)
        try:
            low, high = map(float, pair)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 <= low <= high < math.inf:
            raise InputError(f"the bounds of {name} must be two numbers from 0, the lower first, not {pair!r:.60}")
        bounds[name] = low, high
    if not bounds["p_low"][1] < bounds["p_high"][0] or bounds["p_high"][1] >= 1:
        raise InputError(
            f"the bounds must keep p_low < p_high < 1, but p_low has {bounds['p_low']} and p_high {bounds['p_high']}"
        )
    return bounds
