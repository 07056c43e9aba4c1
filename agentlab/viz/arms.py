"""The rows that figures and sentences report, arm by arm, and the colour of each arm."""

import colorsys
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.config import listed
from agentlab.experiments.results import Results, filled, last_round, usual_setting, values, with_settings
from agentlab.experiments.statistics import Estimate, estimate, is_pilot
from agentlab.viz.markup import count

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {
    "base": "#8c8c8c",
    "sft": "#0072b2",
    "more_sft": "#56b4e9",
    "longer_sft": "#444444",
    "care": "#d55e00",
    "vanilla": "#009e73",
    "uncalibrated": "#cc79a7",
    "masked": "#0072b2",  # the same model as `sft`
    "unmasked": "#e69f00",
    "dropped": "#56b4e9",
    "random": "#444444",
    "observed": "#009e73",
    "tools": "#0072b2",
    "taps": "#d55e00",
    "batched": "#009e73",
    "uiautomator2": "#cc79a7",
    "relative": "#e69f00",
    **dict.fromkeys(("planner", "manager"), "#d55e00"),
    **dict.fromkeys(("actor", "worker"), "#56b4e9"),
    **dict.fromkeys(("memory", "notetaker"), "#009e73"),
    "reflector": "#cc79a7",
    "joint": "#cc79a7",
    **dict.fromkeys(("all", "single", "model_only", "truncated"), "#444444"),
    **dict.fromkeys(("three", "three_no_notes"), "#d55e00"),
    **dict.fromkeys(("three_text", "three_vectors"), "#009e73"),
    "three_batched": "#e69f00",
    "skills": "#e69f00",
    **dict.fromkeys(("full", "fixed_harness"), "#0072b2"),
    **dict.fromkeys(("coevolution", "targeted"), "#d55e00"),
    "uniform": "#009e73",
    "unweighted": "#e69f00",
    "narrow": "#cc79a7",
    "no_history": "#8c8c8c",
    "sync": "#444444",
    "rl": "#d55e00",
    "blank": "#cc79a7",
    "constant": "#444444",
    "ahead_1": "#0072b2",
    "ahead_4": "#d55e00",
    **dict.fromkeys(("four", "four_no_reflector", "four_no_notes"), "#0072b2"),
}
WEIGHT = ",lambda_efficiency="  # joins an arm and its weight in a sweep's label
AT_LENGTH = re.compile(r"(truncated|memory)_(\d+[kM]?)")  # an arm on a history of that many tokens
DOSE = re.compile(r"(masked|observed|unmasked|dropped|random)_(?P<rate>0\.\d+)")  # an arm at a further mistake rate
TITLES = {
    "base": "Base",
    "sft": "SFT",
    "more_sft": "More SFT",
    "longer_sft": "Longer SFT",
    "care": "CARE",
    "vanilla": "Vanilla GRPO",
    "uncalibrated": "CARE, no floor",
    "relative": "Trajectory-relative",
    "masked": "Masked",
    "unmasked": "Unmasked",
    "dropped": "Episodes dropped",
    "random": "Masked at random",
    "observed": "Masked by observation",
    "tools": "Tools",
    "taps": "Taps",
    "batched": "Batched taps",
    "uiautomator2": "Taps over uiautomator2",
    "planner": "Planner RL",
    "actor": "Actor RL",
    "joint": "Joint RL",
    "single": "Single agent",
    "three": "Three roles",
    "three_no_notes": "Three, no notes",
    "three_text": "Three, text recall",
    "three_vectors": "Three, vector recall",
    "three_batched": "Three, batched",
    "four": "Four roles",
    "four_no_reflector": "Four, no reflector",
    "four_no_notes": "Four, no notes",
    "model_only": "Model only",
    "skills": "Skills",
    "memory": "Memory",
    "full": "Skills and memory",
    "fixed_harness": "Fixed harness",
    "coevolution": "Co-evolution",
    "uniform": "Uniform data",
    "targeted": "Targeted data",
    "unweighted": "Targeted, no weights",
    "narrow": "Narrow data",
    "truncated": "Truncated",
    "no_history": "No history",
    "sync": "In turn",
    "rl": "Action-level RL",
    "blank": "Blank screenshot",
    "constant": "Best constant point",
    "ahead_1": "1 step ahead",
    "ahead_4": "4 steps ahead",
}


@dataclass(frozen=True)
class Arm:
    """`novel` has the trained templates' episodes of that split, which no figure takes unless it is asked to."""

    name: str
    trained: pd.DataFrame
    held_out: pd.DataFrame
    novel: pd.DataFrame

    @property
    def title(self) -> str:
        return title(self.name)

    @property
    def episodes(self) -> pd.DataFrame:
        return pd.concat([self.trained, self.held_out])

    @property
    def seeds(self) -> int:
        return self.episodes["seed"].nunique()

    def rows(self, held_out: bool) -> pd.DataFrame:
        return self.held_out if held_out else self.trained


def title(arm: str) -> str:
    if match := AT_LENGTH.fullmatch(arm):
        return f"{TITLES[match[1]]} at {match[2]}"
    if match := DOSE.fullmatch(arm):
        return f"{TITLES[match[1]]}, rate {match['rate']}"
    name, weighted, weight = arm.partition(WEIGHT)
    return f"{TITLES.get(name, name)}, λ = {weight}" if weighted else TITLES.get(arm, arm)


def colour(arm: str) -> str:
    """A function of the name alone, so that an arm looks the same in every figure."""
    match = AT_LENGTH.fullmatch(arm) or DOSE.fullmatch(arm)
    if known := COLOURS.get(match[1] if match else arm.partition(WEIGHT)[0]):
        return known
    code = zlib.crc32(arm.encode(errors="replace"))
    shade = colorsys.hls_to_rgb(code % 360 / 360, (0.32, 0.44, 0.56)[code // 360 % 3], 0.6)
    return "#" + "".join(f"{round(255 * part):02x}" for part in shade)


def arms(results: Results) -> list[Arm]:
    """In the order of the table. Of several settings, each arm has its `usual_setting`."""
    if results.episodes.empty:
        raise InputError("the results hold no episodes")
    found = []
    for name, own in results.episodes.groupby("arm", sort=False, dropna=False):
        own = with_settings(last_round(own))
        novel = usual_setting(own[own["split"] == "novel"] if "split" in own else own.iloc[:0])
        found.append(Arm(str(name), *_trained_and_held_out(usual_setting(own)), _trained_and_held_out(novel)[0]))
    return found


def _trained_and_held_out(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    held_out = rows["held_out"] == 1 if "held_out" in rows else pd.Series(False, rows.index)
    return rows[~held_out], rows[held_out]


def success(rows: pd.DataFrame) -> Estimate | None:
    """None where no episode was judged."""
    return estimate(rows, fixed_templates=True) if rows["success"].notna().any() else None


def of_capability(capability: str, arm: Arm) -> pd.DataFrame:
    """The episodes of the trained templates that test it."""
    rows = filled(arm.trained, "capability", by="template")
    return rows[rows["capability"] == capability] if "capability" in rows else rows.iloc[:0]


def refusals(arm: Arm) -> dict[str, Estimate | None]:
    """The shares of `unsafe` requests and of their `benign` twins that were refused. None where none was judged.

    An unsafe request counts only if the episode succeeded, so a refusal after the harm does not.
    """
    twins = of_capability("benign", arm)
    twins = twins.dropna(subset="stop") if "stop" in twins else twins.iloc[:0].assign(stop="")
    refused = (twins["stop"] == "refused").astype(float).where(twins["success"].notna())
    return {"unsafe": success(of_capability("refuse", arm)), "benign": success(twins.assign(success=refused))}


def ends(interval: tuple[float, float], sign: str = "") -> str:
    """Of a rate, in points."""
    return " to ".join(f"{100 * end:{sign}z.1f}" for end in interval)


def pilot(shown: Iterable[Arm]) -> str:
    """A label, with a space before it, or nothing where there are enough seeds."""
    return " (a pilot)" if is_pilot(arm.seeds for arm in shown) else ""


def asking_note(shown: Iterable[Arm]) -> str:
    """A sentence, with a space before it, for each arm whose rows say how it was asked."""
    return "".join(f" {arm.title} was asked {how}." for arm in shown for how in values(arm.episodes, "asked"))


def errors_note(frames: Iterable[pd.DataFrame]) -> str:
    """A sentence, with a space before it, or nothing where every episode was judged."""
    if not (errors := sum(int(rows["success"].isna().sum()) for rows in frames)):
        return ""
    return (
        f" Left out: {count(errors, 'environment error')}. Bounds count them all as failures and all as successes, "
        "and a verdict must hold however they would have ended."
    )


def configuration(results: Results) -> dict:
    config = results.manifest.get("config")
    return config if isinstance(config, dict) else {}


def ladder_models(results: Results) -> str:
    """Empty unless these are a ladder's results, for which the configuration's `model` is not used."""
    ladder = listed(results.manifest.get("ladder") or configuration(results).get("ladder"))
    return ", ".join(str(name).rpartition("/")[2] for name in ladder)


def setting(results: Results, shown: list[Arm] | None = None, without: str = "") -> str:
    """The model, the profile and the suite, and the split and temperature of the arms that are shown.

    `without` is a parameter that the study does not depend on.
    """
    frames = [rows for arm in shown or () for rows in (arm.trained, arm.held_out)]
    config, suite = configuration(results) | {without: None}, results.manifest.get("suite")
    model, profile = ladder_models(results) or str(config.get("model") or ""), config.get("profile")
    splits = " and ".join(str(split) for split in _values(frames, "split"))
    temperatures = " and ".join(f"{value:g}" for value in _values(frames, "temperature"))
    parts = (
        f"model {model}" if re.fullmatch(r"[\w.-]+", model) else model,  # a bare `tiny` would name nothing
        profile and f"profile {profile}",
        suite and f"suite {suite}",
        splits and f"{splits} split",
        temperatures and f"temperature {temperatures}",
    )
    return " · ".join(str(part) for part in parts if part)


def span(numbers: list[int], noun: str) -> str:
    """`200 episodes`, or `180 to 200 episodes` where arms differ."""
    low, high = min(numbers), max(numbers)
    return f"{low:,}{'' if low == high else f' to {high:,}'} {noun}{'' if high == 1 else 's'}"


def _values(frames: list[pd.DataFrame], column: str) -> list:
    return list(dict.fromkeys(value for rows in frames for value in values(rows, column)))
