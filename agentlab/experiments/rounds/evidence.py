"""What a reviewer is shown beside a release's diff."""

from collections.abc import Sequence
from typing import Any

from agentlab.episode import Episode
from agentlab.experiments.rounds.gathering import Gathered
from agentlab.reward.questions import recount
from agentlab.training.flywheel.diagnosis import Diagnosis


def evidence(
    diagnosis: Diagnosis, dev: Sequence[Episode], edits: Sequence[dict[str, Any]], gathered: Gathered | None
) -> dict[str, Any]:
    """`dev` are the episodes that were diagnosed. Only an edit has a dev result before it is trained on."""
    causes = ", ".join(f"{cause} {count}" for cause, count in diagnosis.causes()) or "none"
    summary = [f"On dev, {diagnosis.successes} of {diagnosis.episodes} episodes succeed. Failures: {causes}."]
    summary += [_edit(edit) for edit in edits if edit["before"] is not None]
    if gathered:
        summary.append(f"New data: {', '.join(f'{name} {count}' for name, count in gathered.funnel().items())}.")
    kept = [edit for edit in edits if edit["kept"]]
    return {
        "summary": summary,
        **({"dev": {"before": kept[0]["before"], "after": kept[-1]["after"]}} if kept else {}),
        "diagnosis": {
            name: value for name, value in diagnosis.record().items() if name in ("causes", "sides", "rates")
        },
        "decisions": decisions(diagnosis, edits, gathered),
        "examples": [
            {"title": f"{each.cause}: {each.evidence}", "text": recount(dev[each.index])}
            for each in diagnosis.examples()
        ],
    }


def decisions(
    diagnosis: Diagnosis | None, edits: Sequence[dict[str, Any]], gathered: Gathered | None
) -> list[dict[str, Any]]:
    data = [*gathered.built.decisions, *gathered.curated.decisions] if gathered else []
    return [*(diagnosis.decisions if diagnosis else ()), *edits, *data]


def _edit(edit: dict[str, Any]) -> str:
    return (
        f"Edit by {edit['by']} ({edit['answer']['reason'] or 'no reason given'}): dev {edit['before']:.1%} to "
        f"{edit['after']:.1%}, {'kept' if edit['kept'] else 'not kept'}."
    )
