"""Each published claim that a recording tests, beside our estimate. This writes docs/findings.md."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from agentlab.experiments.results import Results, read_results
from agentlab.viz import claims, rounds, studies
from agentlab.viz.ablation import Ablation
from agentlab.viz.arms import configuration
from agentlab.viz.claims import Claim
from agentlab.viz.harness import harness_ablation
from agentlab.viz.histories import LongHistories
from agentlab.viz.judges import PREFIX, judge_table
from agentlab.viz.planned import PlannedAblation
from agentlab.viz.saving import markdown
from agentlab.viz.scaling import Scaling, points

PREAMBLE = """\
# Findings

Each published claim that we test, beside what our recordings show. Equations and figures are those of
Qwen-Planner-Agent (arXiv 2609.29892). The claims on teams are from Planner Matters (2605.02168), unless they name
GUI-Owl (2508.15144) or Qwen-UI-Agent (2607.28227); those on RL and on batches are second-hand. The papers used far
larger models on other benchmarks, so a published figure is context, and a verdict here is about our scale and our
suite. Our RL runs are short, so an effect that builds up over many steps would not show. Times leave out cached
checkpoints.
`make findings` writes this page from `data/results`; do not edit it.

Estimates are paired differences on the test split at temperature 1. Intervals are 95%, take in seeds, templates and
tasks, and have Bonferroni's correction for the contrasts of their experiment. Only a primary contrast, which was fixed
beforehand and is labelled so, has a plain interval. On flaky tasks, after a fault and for teams the templates are
fixed. A relative change is the difference and its interval over the first arm's mean. The margin is 5 points of
success, or 5% of a count.

| A claim of | Is reproduced when the interval | Is not reproduced when it |
|---|---|---|
| A direction | Excludes zero on that side | Excludes zero on the other side, or lies within the margin |
| A size | Excludes zero and reaches that size | Falls short of it |
| No difference | Lies within the margin | Lies wholly outside it |

Anything else is undecided. Where the design left only one outcome possible, the verdict is **not testable here**,
whatever the interval, and the reason stands under the table. A study with fewer than five training seeds is a pilot.
"""
MASKING_NOTE = """\
This recording has one mistake rate, 0.1, and no primary contrast. `notebooks/sweeps/masking-doses.yaml` fixes one at
0.3, and has not been run. The masks come from replay against the verifier and are nearly perfect, which those of
imported data are not. Every seed has the same test tasks, and about half of their goals occur word for word in
training. Notebook 04 has success against the turn budget. Success of each seed, in percent:
"""
LADDER_NOTE = """\
The planner's gain is a step and not a slope. Nearly all of it lies between the two smallest models, and the smallest
has only half the room for the wiring that lets it copy. The actor fails at every size, and learning rates were tuned on
the planner alone. So the verdicts in the planner's favour may be about how these models are made, and not about size.
"""
FEWEST_SEEDS = 5
COLUMNS = ["Claim", "Measure", "Our estimate (corrected 95% interval)", "Verdict"]


def _verdicts(ablation: Ablation, tested: Sequence[Claim]) -> str:
    compared = {claim: found for claim in tested if (found := ablation.compare(claim.measure, claim.a, claim.b))}
    reasons = list(dict.fromkeys(claim.foregone for claim in compared if claim.foregone))
    rows = [
        (
            claim.text,
            f"{claim.measure.title}, from {ablation.arms[claim.a].title} to {ablation.arms[claim.b].title}",
            claim.estimate(found),
            claim.verdict(found) + (f" ({reasons.index(claim.foregone) + 1})" if claim.foregone else ""),
        )
        for claim, found in compared.items()
    ]
    table = pd.DataFrame(rows, columns=COLUMNS)
    if isinstance(ablation, PlannedAblation):
        table = table.rename(columns={COLUMNS[2]: "Our estimate (95% interval)"})
        table.insert(3, "Interval", [ablation.interval_kind(claim.measure, claim.a, claim.b) for claim in compared])
    notes = "".join(f"{number}. {reason}\n" for number, reason in enumerate(reasons, 1))
    return markdown(table) + (notes and f"\nWhy these could not have come out otherwise:\n\n{notes}")


def _arms(build: Callable[[Results], Ablation], tested: Sequence[Claim], results: Results) -> str:
    ablation = build(results)
    scale = _scale(results, f"model `{configuration(results)['model']}`", ablation.scale())
    text = f"{scale}\n\n{_verdicts(ablation, tested)}"
    if any(column.startswith(PREFIX) for column in results.episodes):
        text += (
            "\nThe [judges](judges.md) against the verifier. Seeds repeat tasks, so these intervals are too narrow:\n"
        )
        text += f"\n{markdown(judge_table(results))}"
    return text


def _masking(results: Results) -> str:
    seeds = markdown(studies.masking_ablation(results).seed_table())
    return f"{_arms(studies.masking_ablation, claims.MASKING, results)}\n{MASKING_NOTE}\n{seeds}"


def _tiny_ladder(results: Results) -> str:
    return f"{_ladder(results)}\n{LADDER_NOTE}"


def _ladder(results: Results) -> str:
    scaling, rows = Scaling(results), []
    for claim in claims.SCALING:
        if {claim.a, claim.b} <= {"", *scaling.series}:
            found, fit = scaling.slope(claim.b, claim.a or None), scaling.fit(claim.b)
            measure = f"Points per tenfold size: {claim.b}" + (f" less {claim.a}" if claim.a else "")
            quality = "" if claim.a or fit is None else f", R² {fit:.2f}"
            rows.append((claim.text, measure, points(found) + quality, claim.verdict(found)))
    models = f"{scaling.models()} ({scaling.sizes[0]:,} to {scaling.sizes[-1]:,} parameters)"
    return f"{_scale(results, models, scaling.scale())}\n\n{markdown(pd.DataFrame(rows, columns=COLUMNS))}"


def _histories(results: Results) -> str:
    study = LongHistories(results)
    return (
        f"`data/results/{Path(results.folder or '').name}`: {study.setting()};\n"
        f"{study.scale()}. Its runs took {results.manifest['seconds'] / 60:.0f} minutes in all, on one core each.\n"
        "This section has its own temperature, and intervals over questions. The paper has ten million tokens, and\n"
        "[our histories](long-histories.md) are generated.\n\n"
        f"{_verdicts(study.ablation, claims.HISTORIES)}\n{markdown(study.table())}"
    )


def _flywheel(results: Results) -> str:
    config = configuration(results)
    turn = (
        f"A turn has {config['new_tasks']} new tasks, {config['new_rollouts']} rollouts of each and "
        f"{config['round_sft_steps']} more SFT steps. {_deciders(results)}"
    )
    return f"{_arms(rounds.flywheel_ablation, claims.FLYWHEEL, results)}\n{turn}\n"


def _coevolution(results: Results) -> str:
    edits = results.curves["edits"].query("arm == 'coevolution'")
    return (
        f"{_arms(rounds.coevolution_ablation, claims.COEVOLUTION, results)}\n"
        f"Those RL steps are in each of {configuration(results)['rounds']} rounds. {_deciders(results)} "
        f"Co-evolution kept {edits['kept'].sum()} of its {len(edits)} edits.\n"
        f"Success by round, with the templates fixed:\n\n{markdown(rounds.rounds_table(results))}\n"
        "How much of each [practice](coevolution.md#the-response-to-instructions) the model shows, in percent:\n\n"
        f"{markdown(rounds.response_table(results))}"
    )


def _deciders(results: Results) -> str:
    deciders, reviews = (" and ".join(results.curves[name]["by"].unique()) for name in ("decisions", "releases"))
    return f"Decided by {deciders}, and reviewed by `{reviews}`."


def _scale(results: Results, models: str, episodes: str) -> str:
    config, manifest = configuration(results), results.manifest
    training = f"{config['sft_steps']} SFT steps of {config['sft_batch']} rows"
    if "rl" in results.curves:
        training += f", then {config['rl_steps']} RL steps of {config['groups']} groups of {config['group_size']}"
    shared = ", all from one SFT checkpoint" if config.get("sft_seed") is not None else ""
    pilot = " **This is a pilot.**" if results.episodes["seed"].nunique() < FEWEST_SEEDS else ""
    part = f"{len(names)} templates of " if (names := config.get("only_templates")) else ""
    return (
        f"`data/results/{Path(results.folder or '').name}`: {models} on {part}`{manifest['suite']}`; {training};\n"
        f"{episodes}{shared}. Its runs took {manifest['seconds'] / 60:.0f} minutes in all, on one core each.{pilot}"
    )


_calibration = partial(_arms, studies.calibration_ablation)
# For each recording: its heading, and what writes its section.
RECORDINGS: dict[str, tuple[str, Callable[[Results], str]]] = {
    "masking": ("Error masking (eq. 4; the paper gives no figures for it)", _masking),
    "calibration": ("Calibration (Fig. 6)", partial(_calibration, claims.CALIBRATION)),
    "calibration-laptop": (
        "Calibration on a pretrained model (Fig. 6)",
        partial(_calibration, claims.PRETRAINED_CALIBRATION),
    ),
    "terse": ("Control: from demonstrations without reasoning (Fig. 6)", partial(_calibration, claims.TERSE)),
    "efficiency": ("The efficiency weight (eq. 8)", partial(_arms, studies.efficiency_ablation, claims.EFFICIENCY)),
    "scaling": ("Where size pays", _tiny_ladder),
    "scaling-laptop": ("Where size pays, in pretrained models", _ladder),
    "planner_rl": ("RL on the planner, the actor or both", partial(_arms, studies.role_ablation, claims.ROLES)),
    "teams": ("Teams and judges", partial(_arms, studies.team_ablation, claims.TEAMS)),
    "harness": ("The harness at a fixed checkpoint", partial(_arms, harness_ablation, claims.HARNESS)),
    "histories": ("Memory against truncation on long histories", _histories),
    "flywheel": ("One turn of the data flywheel (the paper gives no figures for it)", _flywheel),
    "coevolution": ("Co-evolution of model and harness (eq. 12)", _coevolution),
}


def findings(folder: Path) -> str:
    """The page, from the recordings that `folder` holds."""
    sections = [
        f"## {heading}\n\n{write(read_results(folder / name))}"
        for name, (heading, write) in RECORDINGS.items()
        if (folder / name).is_dir()
    ]
    return "\n".join([PREAMBLE, *sections])
