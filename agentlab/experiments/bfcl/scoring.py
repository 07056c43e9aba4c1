"""Asking policies the questions, and the results folder."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

from agentlab.episode import Context, Policy, Reply
from agentlab.errors import InputError, RunError
from agentlab.experiments.bfcl.arms import settings_of
from agentlab.experiments.bfcl.journal import Entry, Journal
from agentlab.experiments.bfcl.questions import Question, read_questions, sample
from agentlab.experiments.bfcl.replies import calls_in, put
from agentlab.experiments.bfcl.verdicts import judge
from agentlab.experiments.fingerprint import code_fingerprint, fingerprint
from agentlab.experiments.provenance import publishable
from agentlab.experiments.results import Results, read_results, write_results
from agentlab.outputs import RESULTS, claim
from agentlab.progress import Progress
from agentlab.reward.questions import each_reply

SUITE = "bfcl@2"
MAX_TOKENS, MOST_TOKENS = 256, 32_768  # the default, and the limit: a greedy model may repeat itself for ever
BATCH = 16
ROLE = "caller"  # as `agent`, a vision model would ask for a screen
INVALID = ("no_call", "wrong_type", "unexpected_argument")
Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True, repr=False)
class BfclScores:
    questions: pd.DataFrame  # one row for each arm and question, as in episodes.csv
    summary: pd.DataFrame  # one row for each arm and category, and for the category `all`

    def __repr__(self) -> str:
        return "\n".join(
            f"{row.arm}, {row.category}: {row.accuracy:.1%} correct (95% interval {row.low:.1%} to {row.high:.1%}) "
            f"of {row.questions} questions, {row.environment_errors} environment errors"
            for row in self.summary.itertuples()
        )


def score_bfcl(
    policy: Policy | Mapping[str, Policy],
    files: Paths,
    *,
    out: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    native: bool = False,
    max_tokens: int = MAX_TOKENS,
    command: str | None = None,
) -> BfclScores:
    """Score a policy, or several by the names of their arms, on BFCL's single-turn files or a folder of them.

    Every policy reads the same prompt, which lists the functions. With `native` they go through the policy's own tool
    calls instead. `seed` draws the `limit` questions and moves the sampling. `out` gets a results folder, whose
    manifest names `command`, and the same call resumes from it. A call with other arms adds them to it.
    """
    paths = [files] if isinstance(files, str | Path) else list(files)
    questions = sample(read_questions(paths), limit, seed)
    arms = dict(policy) if isinstance(policy, Mapping) else {policy.name: policy}
    if not arms:
        raise InputError("give at least one policy")
    check_max_tokens(max_tokens)
    shared = {"native": native, "max_tokens": max_tokens, "seed": seed}
    settings = {arm: settings_of(each, native) for arm, each in arms.items()}
    asked = sorted(repr((question.key, question.tools, sorted(question.tuples))) for question in questions)
    inputs = fingerprint([SUITE, code_fingerprint(), shared, asked])
    folder = None if out is None else Path(out).expanduser()
    with claim(folder, inputs, (*RESULTS, "replies/*.jsonl")) if folder else nullcontext():
        journals = {
            arm: Journal(folder and folder / "replies" / _file_name(arm), {"suite": SUITE, **shared, **settings[arm]})
            for arm in arms
        }
        earlier = read_results(folder) if folder and (folder / "episodes.csv").exists() else None
        if earlier:
            for arm in arms:
                _check_resumable(earlier, arm, journals[arm], "weights" in settings[arm])
        rows = []
        for arm, each in arms.items():
            failures = _complete(journals[arm], each, arm, questions, native, max_tokens, seed)
            settings[arm]["seconds"] = round(sum(entry.seconds for entry in journals[arm].entries.values()), 3)
            for question in questions:
                row = _row(question, journals[arm].entries.get(question.key), failures.get(question.key), native)
                rows.append({"arm": arm, "seed": seed, **row, "temperature": settings[arm]["temperature"]})
        table = whole = pd.DataFrame(rows).astype({"success": float, "right_function": float, "temperature": float})
        if earlier:
            others = earlier.episodes.loc[~earlier.episodes["arm"].isin(arms)]
            whole = pd.concat([others.reindex(columns=table.columns), table], ignore_index=True)
            settings = earlier.manifest.get("config", {}).get("arms", {}) | settings
        if folder:
            names = [Path(path).name for path in paths]
            write_results(
                folder,
                _without_unknown_temperature(whole),
                command=command or f"score_bfcl(policy, {names})",
                config={"files": names, "limit": limit, **shared, "arms": settings},
                suite=SUITE,
                seconds=sum(each["seconds"] for each in settings.values()),
            )
    return BfclScores(_without_unknown_temperature(table), _summary(table))


def check_max_tokens(max_tokens: int) -> None:
    if not 1 <= max_tokens <= MOST_TOKENS:
        raise InputError(f"max_tokens must be from 1 to {MOST_TOKENS:,}, not {max_tokens}")


def _check_resumable(earlier: Results, arm: str, journal: Journal, weights_known: bool) -> None:
    """An arm's rows are written again only from the replies behind them, and never for what may be another model."""
    rows = earlier.episodes.loc[earlier.episodes["arm"] == arm]
    if not rows.empty and (not journal.entries or (rows["success"].notna().all() and not weights_known)):
        raise InputError(
            f"{earlier.folder}: already holds the results of {arm}, and nothing shows that this is the same model; "
            "choose another folder or another name for the arm"
        )


def _without_unknown_temperature(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="temperature") if table["temperature"].isna().any() else table


def _file_name(arm: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", arm).strip("._")[:80]
    return f"{arm}.jsonl" if plain == arm else f"{plain}-{fingerprint(arm)[:6]}.jsonl"


def _complete(
    journal: Journal, policy: Policy, arm: str, questions: list[Question], native: bool, max_tokens: int, seed: int
) -> dict[int, str]:
    """Ask what the journal lacks. Returns why questions got no reply; those are asked again when the run resumes."""
    missing = {question.key: question for question in questions if question.key not in journal.entries}
    progress = Progress(f"BFCL, {arm}", len(questions), len(questions) - len(missing))
    contexts = (
        (key, Context(object(), *put(question, native), max_tokens, seed + key, role=ROLE))
        for key, question in missing.items()
    )
    failures, last = {}, time.monotonic()
    for key, reply in each_reply(policy, contexts, BATCH):
        if failure := getattr(reply, "failure", ""):
            failures[key] = failure
        else:
            spent, last = time.monotonic() - last, time.monotonic()
            journal.add(Entry(missing[key].id, key, round(spent, 3), replace(reply, tokens=None)))
        progress.advance()
    if len(failures) == len(questions):
        raise RunError(f"{arm}: every question ended in an environment error. The last: {failure}")
    return failures


def _row(question: Question, entry: Entry | None, failure: str | None, native: bool) -> dict[str, Any]:
    reply = entry.reply if entry else Reply()
    calls = calls_in(reply, question, native)
    verdict, reason = judge(question, calls)
    if reply.problem and not reply.text:  # as with a full context: no reply is no choice to make no call
        verdict, reason = "no_call", "there is no reply"
    wanted = sorted(name for name, _ in question.expected)
    chosen = verdict == "correct" or (bool(calls) and sorted(c.name for c in calls) == wanted)
    if entry is None:
        verdict, reason = "environment_error", publishable(failure)
    elif verdict == "no_call" and reply.problem:
        reason = f"{reason} ({reply.problem})"
    return {
        "template": question.category,
        "task_seed": question.key,
        "success": int(verdict == "correct") if entry else None,
        "output_tokens": reply.cost.output_tokens,
        "invalid_calls": int(verdict in INVALID),
        "right_function": int(chosen) if entry else None,
        "id": question.id,
        "verdict": verdict,
        "reason": reason,
    }


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for arm, found in table.groupby("arm", sort=False):
        for category, part in [*found.groupby("template"), ("all", found)]:
            scored, correct = int(part["success"].count()), int(part["success"].sum())
            low, high = stats.binomtest(correct, scored).proportion_ci(method="wilson") if scored else (0.0, 1.0)
            accuracy = correct / scored if scored else float("nan")
            rows.append((arm, category, scored, accuracy, low, high, len(part) - scored))
    return pd.DataFrame(rows, columns=["arm", "category", "questions", "accuracy", "low", "high", "environment_errors"])
