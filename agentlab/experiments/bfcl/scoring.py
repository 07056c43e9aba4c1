"""Asking policies the questions, and the results folder."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from scipy import stats

from agentlab.episode import Context, Policy, Reply
from agentlab.errors import InputError, RunError
from agentlab.experiments.bfcl.journal import Entry, Journal
from agentlab.experiments.bfcl.questions import Question, read_questions, sample
from agentlab.experiments.bfcl.replies import calls_in, put
from agentlab.experiments.bfcl.verdicts import judge
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.provenance import publishable
from agentlab.experiments.results import write_results
from agentlab.progress import Progress
from agentlab.reward.questions import each_reply

SUITE = "bfcl@1"
MAX_TOKENS = 256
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
    manifest names `command`, and the same call resumes from it.
    """
    paths = [files] if isinstance(files, str | Path) else list(files)
    questions = sample(read_questions(paths), limit, seed)
    arms = dict(policy) if isinstance(policy, Mapping) else {policy.name: policy}
    if not arms or max_tokens < 1:
        raise InputError("give at least one policy" if not arms else f"max_tokens must be 1 or more, not {max_tokens}")
    shared = {"native": native, "max_tokens": max_tokens, "seed": seed}
    settings = {arm: _settings(each, native) for arm, each in arms.items()}
    folder = None if out is None else Path(out).expanduser()
    with ExitStack() as stack:
        if folder:
            _claim(folder, stack)
        journals = {
            arm: Journal(folder and folder / "replies" / _file_name(arm), {"suite": SUITE, **shared, **settings[arm]})
            for arm in arms
        }
        rows = []
        for arm, each in arms.items():
            failures = _complete(journals[arm], each, arm, questions, native, max_tokens, seed)
            labels = {"arm": arm, "seed": seed}
            for question in questions:
                row = _row(question, journals[arm].entries.get(question.key), failures.get(question.key), native)
                rows.append({**labels, **row, "temperature": settings[arm]["temperature"]})
        table = pd.DataFrame(rows).astype({"success": float, "right_function": float})
        table = table.drop(columns="temperature") if table["temperature"].isna().any() else table
        if folder:
            keys = {question.key for question in questions}
            write_results(
                folder,
                table,
                command=command or f"score_bfcl(policy, {[Path(path).name for path in paths]})",
                config={"files": [Path(path).name for path in paths], "limit": limit, **shared, "arms": settings},
                suite=SUITE,
                seconds=sum(e.seconds for each in journals.values() for e in each.entries.values() if e.key in keys),
            )
    return BfclScores(table, _summary(table))


def _settings(policy: Any, native: bool) -> dict[str, Any]:
    """What tells one policy's replies from another's."""
    call_format = getattr(policy, "format", None)
    name = getattr(call_format, "name", None)
    if native and (name == "compact" or not getattr(call_format, "list_tools", True)):
        raise InputError(
            f"{policy.name} would not be shown the functions' schemas; leave native off, "
            "or load it with call_format='native' and list_tools=True"
        )
    found = {"policy": policy.name, "call_format": name, "temperature": getattr(policy, "temperature", None)}
    if parameters := getattr(getattr(policy, "model", None), "parameters", None):  # training keeps the name
        found["weights"] = fingerprint([each.detach().flatten()[:16].tolist() for each in parameters()])
    return publishable(found)


def _file_name(arm: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", arm).strip("._")[:80]
    return f"{arm}.jsonl" if plain == arm else f"{plain}-{fingerprint(arm)[:6]}.jsonl"


def _claim(folder: Path, stack: ExitStack) -> None:
    """Results are replaced only where the replies behind them are kept."""
    if folder.is_file() or ((folder / "episodes.csv").exists() and not (folder / "replies").is_dir()):
        raise InputError(f"{folder}: already holds a file or other results; choose a new folder")
    (folder / "replies").mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / "replies" / ".lock", timeout=0))
    except Timeout:
        raise InputError(f"{folder}: another run is writing here; choose another folder") from None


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
