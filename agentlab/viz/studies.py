"""What each ablation measures, and which arms it sets against each other."""

import pandas as pd

from agentlab.experiments.blanks import require
from agentlab.experiments.results import Results
from agentlab.viz.ablation import INVALID, SUCCESS, TOKENS, Ablation, Measure
from agentlab.viz.arms import Arm
from agentlab.viz.planned import PlannedAblation

FLAKY = ("flaky_contact", "flaky_alarm")  # the templates of `core` on which a check pays only now and then
NOTED = ("alarm_for_event", "text_contact")  # on the screen, these carry a fact from one app to another


def _faulted(arm: Arm) -> pd.DataFrame:
    require(arm.trained, "faults")
    return arm.trained[arm.trained["faults"] > 0] if "faults" in arm.trained else arm.trained.iloc[:0]


def _flaky(arm: Arm) -> pd.DataFrame:
    return arm.trained[arm.trained["template"].isin(FLAKY)]


def _steady(arm: Arm) -> pd.DataFrame:
    return arm.trained[~arm.trained["template"].isin(FLAKY)]


def _noted(arm: Arm) -> pd.DataFrame:
    return arm.trained[arm.trained["template"].isin(NOTED)]


HELD_OUT = Measure("Success on held-out templates", rows=lambda arm: arm.held_out, fixed_templates=True)
RECOVERY = Measure("Success after a fault", rows=_faulted, fixed_templates=True)
REASONING = Measure("Reasoning tokens", "reasoning_tokens", "tokens an episode")
CALLS = Measure("Call tokens", "call_tokens", "tokens an episode")
STEADY_SUCCESS = Measure("Success on the other tasks", rows=_steady)
FLAKY_SUCCESS = Measure("Success on flaky tasks", rows=_flaky, fixed_templates=True)
FLAKY_CALLS = Measure("Call tokens on flaky tasks", "call_tokens", "tokens an episode", _flaky, fixed_templates=True)
# Teams work on a few templates that were chosen for being short.
TEAM_SUCCESS = Measure("Success", fixed_templates=True)
NOTED_SUCCESS = Measure("Success where a fact is carried over", rows=_noted, fixed_templates=True)
TEAM_TOKENS = Measure("Output tokens", "output_tokens", "tokens an episode", fixed_templates=True)
TEAM_TURNS = Measure("Model calls", "turns", "calls an episode", fixed_templates=True)
TEAM_INVALID = Measure("Invalid calls", "invalid_calls", "calls an episode", fixed_templates=True)


def masking_ablation(results: Results) -> PlannedAblation:
    """Masking against each other way to treat erroneous turns, at each mistake rate of sweeps/masking-doses.yaml."""
    others = ("dropped", "unmasked", "random")
    contrasts = [(f"{other}{dose}", f"masked{dose}") for dose in ("_0.3", "") for other in others]
    primary = (SUCCESS, "dropped_0.3", "masked_0.3")
    measures = (SUCCESS, INVALID, RECOVERY, HELD_OUT)
    return PlannedAblation(results, "Turn-level error masking", measures, contrasts, primary)


def calibration_ablation(results: Results, title: str = "CARE's calibration on and off") -> Ablation:
    """Each arm against the one that lacks one thing more: RL, the cost reward, and then the floor."""
    measures = (SUCCESS, FLAKY_SUCCESS, STEADY_SUCCESS, TOKENS, REASONING, CALLS, FLAKY_CALLS, HELD_OUT)
    contrasts = [("sft", "vanilla"), ("vanilla", "care"), ("care", "uncalibrated")]
    reference = "care" if "care" in results.episodes["arm"].array else None
    return Ablation(results, title, measures, contrasts, reference=reference)


def efficiency_ablation(results: Results) -> Ablation:
    """The largest `lambda_efficiency` against the smallest, for each estimator of a sweep over it."""
    weights: dict[str, dict[float, str]] = {}
    for name in results.episodes["arm"].unique():
        estimator, _, weight = name.partition("lambda_efficiency=")
        if weight.replace(".", "", 1).replace("e-", "", 1).isdecimal():
            weights.setdefault(estimator, {})[float(weight)] = name
    order = [found[weight] for found in weights.values() for weight in sorted(found)]
    episodes = results.episodes.sort_values(
        "arm", key=lambda names: names.map({name: i for i, name in enumerate(order)}), kind="stable"
    )
    contrasts = [(found[min(found)], found[max(found)]) for found in weights.values() if len(found) > 1]
    ordered = Results(episodes, results.manifest, results.curves, results.folder)
    between = [found[weight] for found in weights.values() for weight in sorted(found)[1:-1]]
    title = "Does the efficiency weight matter? (eq. 8)"
    return Ablation(ordered, title, (SUCCESS, TOKENS, CALLS), contrasts, only_drawn=between)


def interface_ablation(results: Results) -> Ablation:
    """What each way to work the phone costs."""
    measures = (
        Measure("Turns", "turns", "turns an episode"),
        Measure("Actions", "calls", "actions an episode"),
        Measure("Tokens written", "output_tokens", "tokens an episode"),
        Measure("Tokens read", "input_tokens", "tokens an episode"),
    )
    contrasts = [("tools", "taps"), ("taps", "batched"), ("taps", "uiautomator2")]
    return Ablation(results, "The reference solutions, by interface", measures, contrasts)


def role_ablation(results: Results) -> Ablation:
    """RL on each role against none, and the planner's against the other choices."""
    contrasts = [("sft", "planner"), ("sft", "actor"), ("sft", "joint")]
    contrasts += [("planner", other) for other in ("actor", "joint", "relative")]
    return Ablation(
        results, "Train the planner, the actor or both?", (TEAM_SUCCESS, TEAM_INVALID, TEAM_TOKENS), contrasts
    )


def team_ablation(results: Results) -> Ablation:
    """Each team against a single agent, and each part of a team on against off."""
    contrasts = [("single", "three"), ("single", "four"), ("three", "four"), ("three_no_notes", "three")]
    contrasts += [("three", f"three_{part}") for part in ("text", "vectors", "batched")]
    contrasts += [(f"four_no_{part}", "four") for part in ("reflector", "notes")]
    measures = (TEAM_SUCCESS, NOTED_SUCCESS, TEAM_TURNS, TEAM_TOKENS)
    return Ablation(results, "Which parts of a team pay?", measures, contrasts)
