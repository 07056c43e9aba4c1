"""The published claims that recordings test, and when one counts as reproduced."""

from dataclasses import dataclass, replace
from typing import Literal

from agentlab.experiments.statistics import Comparison
from agentlab.viz import foregone, harness, histories, studies
from agentlab.viz.ablation import Measure
from agentlab.viz.studies import INVALID, NOTED_SUCCESS, RECOVERY, SUCCESS, TEAM_SUCCESS, TEAM_TURNS, TOKENS


@dataclass(frozen=True)
class Claim:
    text: str
    measure: Measure
    a: str
    b: str
    expects: Literal["higher", "lower", "same"]  # B against A
    size: float | None = None  # the published change, as a share of A
    gain: float | None = None  # or in the measure's own units, where our A is nothing like the published one
    foregone: str = ""  # why the recording could not have come out otherwise, if so

    def verdict(self, found: Comparison) -> str:
        if self.foregone:
            return "not testable here"
        low, high = found.widest
        if self.expects == "same":
            yes, no = found.within_margin, found.margin is not None and max(low, -high) > found.margin
        else:
            least, most = (low, high) if self.expects == "higher" else (-high, -low)
            published = self.gain if self.size is None else self.size * found.a.mean
            if published is None:
                yes, no = least > 0, most < 0 or found.within_margin
            else:
                no = most < published
                yes = least > 0 and not no
        return "reproduced" if yes else "not reproduced" if no else "undecided"

    def estimate(self, found: Comparison) -> str:
        measure = self.measure
        arms = f"{measure.number(found.a.mean)} to {measure.number(found.b.mean)}"
        text = f"{arms}: {measure.describe(found)}"
        if measure.column.endswith("tokens") and found.a.mean:
            change, low, high = (f"{value / found.a.mean:+.1%}" for value in (found.difference, *found.interval))
            text += f", or {change} ({low} to {high})"
        return text


def _weight(estimator: str) -> tuple[str, str]:
    return f"{estimator},lambda_efficiency=0.01", f"{estimator},lambda_efficiency=0.5"


def _foregone(reason: str, *claims: Claim) -> tuple[Claim, ...]:
    return tuple(replace(claim, foregone=reason) for claim in claims)


def _masking(dose: str) -> tuple[Claim, ...]:
    masked, unmasked, dropped, random = (f"{arm}{dose}" for arm in ("masked", "unmasked", "dropped", "random"))
    return (
        Claim("Masking beats dropping flawed episodes", SUCCESS, dropped, masked, "higher"),
        Claim("Keeping flawed episodes teaches recovery", RECOVERY, dropped, masked, "higher"),
        Claim("Masking beats training on the errors", SUCCESS, unmasked, masked, "higher"),
        Claim("It matters which turns are masked", SUCCESS, random, masked, "higher"),
        Claim("Masked errors are not learnt", INVALID, unmasked, masked, "lower", foregone=foregone.IMITATION),
    )


MASKING = (*_masking("_0.3"), *_masking(""))

_MATCHES = Claim("CARE matches vanilla's success", SUCCESS, "vanilla", "care", "same")
_SAVES = (
    Claim("CARE writes fewer tokens", TOKENS, "vanilla", "care", "lower"),
    Claim("It writes 32.5% fewer", TOKENS, "vanilla", "care", "lower", size=0.325),
)
_SHORTER = Claim("Without calibration, output is shorter still", TOKENS, "care", "uncalibrated", "lower")
_WORSE = Claim("Without calibration, success is lower", SUCCESS, "care", "uncalibrated", "lower")
_FLAKY = Claim("The same, where a check pays now and then", studies.FLAKY_SUCCESS, "care", "uncalibrated", "lower")
CALIBRATION = (
    *_foregone(foregone.NOTHING_TO_LEARN, _MATCHES),
    *_foregone(foregone.WEAK_COST, *_SAVES),
    *_foregone(foregone.AMPLIFIED_COST, _SHORTER),
    *_foregone(foregone.CANNED_REASONING, _WORSE),
    *_foregone(foregone.NO_CHECK_PAYS, _FLAKY),
)
PRETRAINED_CALIBRATION = (
    _MATCHES,
    *_foregone(foregone.WEAK_COST, *_SAVES),
    _SHORTER,
    *_foregone(foregone.CANNED_REASONING, _WORSE),
    _FLAKY,
)
TERSE = (*_foregone(foregone.NOTHING_TO_LEARN, _MATCHES), *_foregone(foregone.NOTHING_TO_CUT, *_SAVES))
EFFICIENCY = (
    *_foregone(
        foregone.WEIGHT_CANCELS,
        Claim("Without calibration, the weight has no effect", TOKENS, *_weight("uncalibrated"), "same"),
    ),
    Claim("With it, a larger weight shortens the output", TOKENS, *_weight("care"), "lower"),
)
# Here A and B are series of a ladder, and the measure is the slope. An empty A is a slope of zero.
SCALING = (
    Claim("Size pays in the planner (published: 16.0)", SUCCESS, "", "planner", "higher"),
    Claim("It pays in the actor (12.0)", SUCCESS, "", "actor", "higher"),
    Claim("It pays in the memory manager (5.5)", SUCCESS, "", "memory", "higher"),
    Claim("It pays in all roles at once (15.5)", SUCCESS, "", "all", "higher"),
    Claim("It pays more in the planner than in the actor", SUCCESS, "actor", "planner", "higher"),
    Claim("It pays more in the planner than in the memory manager", SUCCESS, "memory", "planner", "higher"),
    Claim("Scaling the planner alone gains as much as scaling all", SUCCESS, "all", "planner", "same"),
)
ROLES = _foregone(
    foregone.TOO_LITTLE_RL,
    Claim("RL on the planner alone raises success (published: 27.4 to 35.1)", TEAM_SUCCESS, "sft", "planner", "higher"),
    Claim("It gains more than RL on the actor", TEAM_SUCCESS, "actor", "planner", "higher"),
    Claim("Training both is worse", TEAM_SUCCESS, "planner", "joint", "lower"),
    Claim("Trajectory-relative advantages beat GRPO's (GUI-Owl)", TEAM_SUCCESS, "planner", "relative", "higher"),
)
TEAMS = (
    Claim("Three roles beat a single agent (published: 12.5 to 27.4)", TEAM_SUCCESS, "single", "three", "higher"),
    Claim("Four roles beat a single agent (GUI-Owl: 66.4 to 73.3)", TEAM_SUCCESS, "single", "four", "higher"),
    *_foregone(
        foregone.NO_OTHER_WAY,
        Claim("The memory manager's notes carry a fact over", NOTED_SUCCESS, "three_no_notes", "three", "higher"),
        Claim("The notetaker's do too (GUI-Owl)", NOTED_SUCCESS, "four_no_notes", "four", "higher"),
    ),
    Claim("The reflector raises success (GUI-Owl)", TEAM_SUCCESS, "four_no_reflector", "four", "higher"),
    Claim("Past trajectories help as text", TEAM_SUCCESS, "three", "three_text", "higher"),
    Claim("They help as vectors", TEAM_SUCCESS, "three", "three_vectors", "higher"),
    Claim(
        "Batched actions save model calls (Qwen-UI-Agent)",
        TEAM_TURNS,
        "three",
        "three_batched",
        "lower",
        foregone=foregone.FEWER_BY_DEFINITION,
    ),
)
HARNESS = (
    Claim(
        "The harness raises the overall score (published: 71.9 to 77.1)",
        harness.OVERALL,
        "model_only",
        "full",
        "higher",
    ),
    Claim("The same on held-out templates", harness.HELD_OUT, "model_only", "full", "higher"),
    Claim(
        "Guidance helps on skill tasks",
        harness.SKILLS,
        "model_only",
        "skills",
        "higher",
        foregone=foregone.MEMORISED_SKILLS,
    ),
    Claim("Recall helps on memory tasks", harness.MEMORY, "model_only", "memory", "higher"),
)
_LONGEST, _SHORTEST = ("truncated_1M", "memory_1M"), ("truncated_1k", "memory_1k")
HISTORIES = (
    Claim("On a long history, memory beats truncation", histories.ACCURACY, *_LONGEST, "higher"),
    Claim("It does so by far (published: 23.4 to 61.7)", histories.ACCURACY, *_LONGEST, "higher", gain=0.3824),
    Claim("It does so on a tenth of that history", histories.ACCURACY, "truncated_100k", "memory_100k", "higher"),
    Claim("It does so for changed facts", histories.CHANGED, *_LONGEST, "higher"),
    Claim("It does so for questions about time", histories.TIME, *_LONGEST, "higher"),
    Claim(
        "It brings the evidence into the context more often",
        histories.EVIDENCE,
        *_LONGEST,
        "higher",
        foregone=foregone.OUTSIDE_THE_WINDOW,
    ),
    Claim("A short history barely changes", histories.ACCURACY, *_SHORTEST, "same"),
)
FLYWHEEL = (
    Claim("A turn of the flywheel raises success", SUCCESS, "sft", "targeted", "higher"),
    Claim("So does as much uniform data (control)", SUCCESS, "sft", "uniform", "higher"),
    Claim(
        "Data aimed at the gaps beats uniform data",
        SUCCESS,
        "uniform",
        "targeted",
        "higher",
        foregone=foregone.UNLEARNABLE_GAPS,
    ),
)
COEVOLUTION = _foregone(
    foregone.UNLEARNABLE_GAPS,
    Claim(
        "A fixed harness beats the model alone (published: 82.7 to 84.2)",
        SUCCESS,
        "model_only",
        "fixed_harness",
        "higher",
    ),
    Claim("Co-evolution beats a fixed harness (84.2 to 88.5)", SUCCESS, "fixed_harness", "coevolution", "higher"),
    Claim("It beats the model alone", SUCCESS, "model_only", "coevolution", "higher"),
)
