"""The final evaluation as a table and as sentences."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.results import Results
from agentlab.experiments.statistics import compare
from agentlab.viz.arms import Arm, arms, ends, errors_note, success
from agentlab.viz.markup import count


@dataclass(frozen=True, repr=False)
class Conclusion:
    """Paragraphs, each a lead and its sentences, in plain text."""

    paragraphs: tuple[tuple[str, str], ...]

    def __repr__(self) -> str:
        return "\n\n".join(f"{lead} {text}" for lead, text in self.paragraphs)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(f"**{_literal(lead)}** {_literal(text)}" for lead, text in self.paragraphs)


def _literal(text: str) -> str:
    """Text that is neither Markdown nor, with each dollar sign in an element of its own, a formula."""
    text = re.sub(r"[\\`*_\[\]<>&~|$\n\r]", lambda match: f"&#{ord(match[0])};", text)
    return text.replace("&#36;", "<span>&#36;</span>")


def summary_table(results: Results) -> pd.DataFrame:
    """One row an arm. Tokens and invalid calls are means over the judged episodes of the trained templates."""
    shown = arms(results)
    rows = []
    for arm in shown:
        judged = arm.trained[arm.trained["success"].notna()]
        rows.append(
            {
                "episodes": len(judged),
                **_rate(arm.trained, ""),
                **_rate(arm.held_out, "held-out "),
                "output tokens": round(judged["output_tokens"].astype(float).mean(), 1),
                "invalid calls": round(judged["invalid_calls"].astype(float).mean(), 2),
                "environment errors": int(arm.episodes["success"].isna().sum()),
            }
        )
    table = pd.DataFrame(rows, pd.Index([arm.name for arm in shown], name="arm"))
    return table.drop(columns=[name for name in table if name.endswith("bounds (%)") and not any(table[name])])


def _rate(rows: pd.DataFrame, prefix: str) -> dict[str, object]:
    found = success(rows)
    return {
        f"{prefix}success (%)": round(100 * found.mean, 1) if found else math.nan,
        f"{prefix}95% interval": ends(found.interval) if found else "",
        f"{prefix}bounds (%)": ends(found.bounds) if found and found.bounds else "",
    }


def conclusion(results: Results) -> Conclusion:
    """Each arm against the one before it, paired by task: on the trained templates, then on the held-out ones."""
    shown = arms(results)
    paragraphs = []
    if any(len(arm.trained) for arm in shown):
        paragraphs.append(("Trained templates.", _rates(shown, held_out=False)))
        paragraphs += [(f"{b.title} against {a.title}.", _against(a, b, held_out=False)) for a, b in pairwise(shown)]
    if any(len(arm.held_out) for arm in shown):
        sentences = [_rates(shown, held_out=True), *(_against(a, b, held_out=True) for a, b in pairwise(shown))]
        paragraphs.append(("Held-out templates.", " ".join(sentences)))
    limits = ["Intervals are 95%, with the templates fixed unless said otherwise."]
    if len(shown) > 2:
        limits.append("They are not corrected for the number of comparisons.")
    if single := [arm.title for arm in shown if len({*arm.trained["seed"], *arm.held_out["seed"]}) == 1]:
        who = "Each arm" if len(single) == len(shown) else " and ".join(single)
        verb = "has" if len(single) in (1, len(shown)) else "have"
        limits.append(f"{who} {verb} one training seed, so variation between seeds is not covered.")
    return Conclusion((*paragraphs, ("Limits.", " ".join(limits) + errors_note(arm.episodes for arm in shown))))


def _rates(shown: list[Arm], held_out: bool) -> str:
    parts = []
    for arm in shown:
        found = success(arm.rows(held_out))
        rate = f"{found.mean:.1%} of {count(found.episodes, 'episode')}" if found else "not measured"
        bounds = f" (bounds {ends(found.bounds)}%)" if found and found.bounds else ""
        parts.append(f"{arm.title} {rate}{bounds}")
    return f"Success: {'; '.join(parts)}."


def _against(a: Arm, b: Arm, held_out: bool) -> str:
    first, second = a.rows(held_out), b.rows(held_out)
    try:
        fixed = compare(first, second, fixed_templates=True)
    except InputError:
        return f"{b.title} and {a.title} share no judged task, so they cannot be compared."
    finding = {
        "better": f"{b.title} is better than {a.title}",
        "worse": f"{b.title} is worse than {a.title}",
        "equivalent": f"{b.title} and {a.title} are equivalent within {100 * (fixed.margin or 0):g} points",
        "undecided": f"The data do not decide between {b.title} and {a.title}",
    }[fixed.verdict]
    tasks = count(fixed.tasks, "paired task")
    sentence = f"{finding}: {100 * fixed.difference:+.1f} points ({ends(fixed.interval, '+')}) on {tasks}."
    if fixed.bounds:
        sentence += f" Environment errors allow {ends(fixed.bounds, '+')} points ({ends(fixed.widest, '+')})."
    if fixed.unpaired_tasks:
        sentence += f" Left out: {count(fixed.unpaired_tasks, 'task')} with a result in one arm only."
    if held_out:
        return sentence
    if min(fixed.a.templates, fixed.b.templates) > 1:
        wide = compare(first, second).widest
        zero = "includes" if wide[0] <= 0 <= wide[1] else "excludes"
        sentence += f" For new templates like these the interval is {ends(wide, '+')}, which {zero} zero."
    before, after = (rows.loc[rows["success"].notna(), "output_tokens"].mean() for rows in (first, second))
    if before > 0 and after > 0:
        sentence += f" Mean output goes from {before:.0f} to {after:.0f} tokens per episode."
    return sentence
