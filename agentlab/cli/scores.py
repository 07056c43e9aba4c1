"""What `agentlab eval` says of its episodes."""

from collections.abc import Sequence

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import RunError
from agentlab.experiments.overall import WEIGHTS, overall_score
from agentlab.experiments.statistics import Estimate, estimate
from agentlab.storage import to_frame


def scores(episodes: Sequence[Episode], subject: str) -> tuple[dict[str, object], list[str]]:
    """The result's keys and lines: for the trained templates, and apart from them for the held-out ones."""
    value: dict[str, object] = {}
    lines = []
    for held_out, part in to_frame(episodes).assign(seed=0).groupby("held_out"):
        if part["success"].isna().all():
            reason = episodes[part.index[0]].verdict.reason
            raise RunError(f"all {len(part)} episodes ended in an environment error. The first: {reason}")
        rate = estimate(part, fixed_templates=True)
        summary = {
            "episodes": len(part),
            "success_rate": rate.mean,
            "interval": list(rate.interval),
            "environment_errors": rate.environment_errors,
            "bounds": rate.bounds,
            "output_tokens": float(part["output_tokens"].mean()),
        }
        more, about = _by_capability(part)
        value |= {"held_out": summary | more} if held_out else summary | more
        lines.append(
            f"{subject}, {'held-out' if held_out else 'trained'} templates: "
            f"{rate.mean:.1%} success (95% interval {rate.interval[0]:.1%} to {rate.interval[1]:.1%}) "
            f"in {rate.episodes} episodes, {summary['output_tokens']:.1f} output tokens each, "
            f"{rate.environment_errors} environment errors{_bounds(rate)}"
        )
        lines += about
    return value, lines


def _bounds(rate: Estimate) -> str:
    if rate.bounds is None:
        return ""
    return f"; {rate.bounds[0]:.1%} if the errors were all failures, {rate.bounds[1]:.1%} if all successes"


def _by_capability(episodes: pd.DataFrame) -> tuple[dict[str, object], list[str]]:
    """The overall score where the episodes are of its four capabilities, and what the gates cost."""
    value: dict[str, object] = {}
    lines, scored = [], episodes.dropna(subset="success")
    if set(scored.get("capability", ())) == set(episodes.get("capability", ())) == WEIGHTS.keys():
        overall, means = overall_score(episodes, fixed_templates=True), scored.groupby("capability")["success"].mean()
        rates, (low, high) = {name: float(means[name]) for name in WEIGHTS}, overall.interval
        value["overall"] = {
            "score": overall.mean,
            "interval": [low, high],
            "bounds": overall.bounds,
            "capabilities": rates,
        }
        parts = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
        interval = f"95% interval {low:.1%} to {high:.1%}{_bounds(overall)}"
        lines.append(f"  overall score {overall.mean:.1%} ({interval}): {parts}")
    if "ungated_success" in scored:
        value["gate_failures"] = failed = int((scored["ungated_success"] - scored["success"]).sum())
        value["ungated_success_rate"] = rate = float(scored["ungated_success"].mean())
        lines.append(f"  {failed} episodes failed only a gate; without the gates, success is {rate:.1%}")
    return value, lines
