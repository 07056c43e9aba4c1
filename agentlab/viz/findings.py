"""Each published claim that a recording tests, beside our estimate. This writes docs/findings.md."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from agentlab.experiments.results import Results, read_results
from agentlab.experiments.statistics import Comparison
from agentlab.viz import studies
from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.arms import configuration
from agentlab.viz.saving import markdown
from agentlab.viz.studies import INVALID, RECOVERY, SUCCESS, TOKENS

PREAMBLE = """\
# Findings

Each claim of Qwen-Planner-Agent (arXiv 2609.29892) that we test, beside what our recordings show. The paper used far
larger models on a private benchmark and reports no variance, so a verdict here is about our scale and our suite. Our RL
runs are short, so an effect that builds up over many steps would not show. Times leave out cached checkpoints.
`make findings` writes this page from `data/results`; do not edit it.

Estimates are paired differences on the test split at temperature 1. Intervals are 95%, take in seeds, templates and
tasks, and are corrected for the contrasts of their experiment. On flaky tasks and after a fault the templates are
fixed. A relative change is the difference and its interval over the first arm's mean. The margin is 5 points of
success, or 5% of a count.

| A claim of | Is reproduced when the interval | Is not reproduced when it |
|---|---|---|
| A direction | Excludes zero on that side | Excludes zero on the other side, or lies within the margin |
| A size | Excludes zero and reaches that size | Falls short of it |
| No difference | Lies within the margin | Lies wholly outside it |

Anything else is undecided.
"""


@dataclass(frozen=True)
class Claim:
    text: str
    measure: Measure
    a: str
    b: str
    expects: Literal["higher", "lower", "same"]  # B against A
    size: float | None = None  # the published change, as a share of A

    def verdict(self, found: Comparison) -> str:
        low, high = found.interval
        if self.expects == "same":
            yes, no = found.within_margin, found.margin is not None and max(low, -high) > found.margin
        else:
            least, most = (low, high) if self.expects == "higher" else (-high, -low)
            if self.size is None:
                yes, no = least > 0, most < 0 or found.within_margin
            else:
                no = most < self.size * found.a.mean
                yes = least > 0 and not no
        return "reproduced" if yes else "not reproduced" if no else "undecided"

    def estimate(self, found: Comparison) -> str:
        measure = self.measure
        arms = f"{measure.number(found.a.mean)} to {measure.number(found.b.mean)}"
        text = f"{arms}: {measure.with_interval(found.difference, found.interval, '+')}"
        if measure.column.endswith("tokens") and found.a.mean:
            change, low, high = (f"{value / found.a.mean:+.1%}" for value in (found.difference, *found.interval))
            text += f", or {change} ({low} to {high})"
        return text


def _weight(estimator: str) -> tuple[str, str]:
    return f"{estimator},lambda_efficiency=0.01", f"{estimator},lambda_efficiency=0.5"


MASKING = (
    Claim("Masked errors are not learnt", INVALID, "unmasked", "masked", "lower"),
    Claim("Masking raises success", SUCCESS, "unmasked", "masked", "higher"),
    Claim("It matters which turns are masked", INVALID, "random", "masked", "lower"),
    Claim("Keeping flawed episodes teaches recovery", RECOVERY, "dropped", "masked", "higher"),
)
SAVING = (
    Claim("CARE matches vanilla's success", SUCCESS, "vanilla", "care", "same"),
    Claim("CARE writes fewer tokens", TOKENS, "vanilla", "care", "lower"),
    Claim("It writes 32.5% fewer", TOKENS, "vanilla", "care", "lower", size=0.325),
)
CALIBRATION = (
    *SAVING,
    Claim("Without calibration, output is shorter still", TOKENS, "care", "uncalibrated", "lower"),
    Claim("Without calibration, success is lower", SUCCESS, "care", "uncalibrated", "lower"),
    Claim("The same, where a check pays now and then", studies.FLAKY_SUCCESS, "care", "uncalibrated", "lower"),
)
EFFICIENCY = (
    Claim("Without calibration, the weight has no effect", TOKENS, *_weight("uncalibrated"), "same"),
    Claim("With it, a larger weight shortens the output", TOKENS, *_weight("care"), "lower"),
)
# For each recording: its heading, its ablation and its claims.
RECORDINGS: dict[str, tuple[str, Callable[[Results], Ablation], tuple[Claim, ...]]] = {
    "masking": ("Error masking (eq. 4; the paper gives no figures for it)", studies.masking_ablation, MASKING),
    "calibration": ("Calibration (Fig. 6)", studies.calibration_ablation, CALIBRATION),
    "calibration-laptop": ("Calibration on a pretrained model (Fig. 6)", studies.calibration_ablation, CALIBRATION),
    "terse": ("Control: from demonstrations without reasoning (Fig. 6)", studies.calibration_ablation, SAVING),
    "efficiency": ("The efficiency weight (eq. 8)", studies.efficiency_ablation, EFFICIENCY),
}


def findings(folder: Path) -> str:
    """The page, from the recordings that `folder` holds."""
    sections = [PREAMBLE]
    for name, (heading, build, claims) in RECORDINGS.items():
        if (folder / name).is_dir():
            ablation = build(read_results(folder / name))
            sections.append(f"## {heading}\n\n{_scale(name, ablation)}\n\n{markdown(_table(ablation, claims))}")
    return "\n".join(sections)


def _scale(name: str, ablation: Ablation) -> str:
    config, manifest = configuration(ablation.results), ablation.results.manifest
    training = f"{config['sft_steps']} SFT steps of {config['sft_batch']} rows"
    if "rl" in ablation.results.curves:
        training += f", then {config['rl_steps']} RL steps of {config['groups']} groups of {config['group_size']}"
    shared = ", all from one SFT checkpoint" if config.get("sft_seed") is not None else ""
    return (
        f"`data/results/{name}`: model `{config['model']}` on `{manifest['suite']}`; {training};\n"
        f"{ablation.scale()}{shared}. Its runs took {manifest['seconds'] / 60:.0f} minutes in all, on one core each."
    )


def _table(ablation: Ablation, claims: tuple[Claim, ...]) -> pd.DataFrame:
    rows = [
        (
            claim.text,
            f"{claim.measure.title}, from {ablation.arms[claim.a].title} to {ablation.arms[claim.b].title}",
            claim.estimate(found),
            claim.verdict(found),
        )
        for claim in claims
        if (found := ablation.compare(claim.measure, claim.a, claim.b))
    ]
    return pd.DataFrame(rows, columns=["Claim", "Measure", "Our estimate (95% interval)", "Verdict"])
