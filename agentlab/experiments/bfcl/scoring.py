"""BFCL as episodes of one turn, which `evaluate` plays and resumes, and their results folder.

Beside the table, `replies/ARM` is the arm's journal of episodes, with `arm.json`: `format_version` (1), the settings
that tell its model from another, and the `seconds` spent. Earlier versions wrote `replies/ARM.jsonl`, which
`read_replies` opens: a line of settings, and then one with the `id`, `key`, `seconds` and `reply` of each question.
"""

import hashlib
import json
import re
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError
from scipy import stats

from agentlab.episode import Action, Context, Environment, Episode, Observation, Policy, Reply, ToolSpec, Verdict
from agentlab.errors import InputError, RunError
from agentlab.experiments.bfcl.questions import Question, judge, read_questions, sample
from agentlab.experiments.bfcl.replies import calls_in, put
from agentlab.experiments.evaluation import evaluate
from agentlab.experiments.fingerprint import code_fingerprint, fingerprint
from agentlab.experiments.provenance import publishable
from agentlab.experiments.results import Results, read_results, write_results
from agentlab.files import json_records, write_text
from agentlab.harness import Harness
from agentlab.outputs import RESULTS, claim
from agentlab.tasks import Suite, Task

VERSION = 2
SUITE = f"bfcl@{VERSION}"
FORMAT_VERSION = 1
ARM = "arm.json"
MAX_TOKENS, MOST_TOKENS = 256, 32_768  # the default, and the limit: a greedy model may repeat itself for ever
BATCH = 16
ROLE = "caller"  # as `agent`, a vision model would ask for a screen
INVALID = ("no_call", "wrong_type", "unexpected_argument")
ENDPOINT_OPTIONS = ("_max_tokens", "_extra")
PLACES = ("_name_or_path", "transformers_version", "base_model_name_or_path")  # a model is the same wherever it lies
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


class _Functions(Environment):
    """It only notes the calls, since BFCL's functions have no code."""

    def __init__(self, question: Question, task: Task) -> None:
        self._question = question
        self._calls: list[Action] = []

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self._question.tools

    def step(self, action: Action) -> Observation:
        self._calls.append(action)
        return Observation("noted")

    def evidence(self) -> tuple[Action, ...]:
        return tuple(self._calls)


def _verify(question: Question, actions: Sequence[Action]) -> Verdict:
    """The reason starts with BFCL's verdict. No reply, as with a full context, is no choice to make no call."""
    verdict, reason = judge(question, actions[:-1]) if actions else ("no_call", "there is no reply")
    return Verdict(
        "success" if verdict == "correct" else "failure", float(verdict == "correct"), f"{verdict}: {reason}"
    )


class _Questions(Suite):
    """A template is a category, and a task's seed is its question's key. The order of the files makes no difference."""

    def __init__(self, questions: Sequence[Question]) -> None:
        super().__init__("bfcl", VERSION)
        self.by_key = {question.key: question for question in sorted(questions, key=lambda question: question.id)}

    def tasks(self, split: str, count: int, *, held_out: bool = False, start: int = 0) -> list[Task]:
        return [
            Task(
                question.messages[-1][1],
                suite=SUITE,
                template=question.category,
                seed=question.key,
                split=split,
                environment=partial(_Functions, question),
                verifier=partial(_verify, question),
            )
            for question in list(self.by_key.values())[start : start + count]
        ]


@dataclass
class _Prompted:
    """A policy that is asked as `put` says. Its actions are the calls in its reply, if it gave one, and then `done`."""

    name: str
    policy: Policy
    questions: Mapping[int, Question]
    native: bool
    seed: int

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        questions = [self.questions[context.task.seed] for context in contexts]
        prompts = [
            Context(
                context.handle, *put(question, self.native), context.max_tokens, self.seed + question.key, role=ROLE
            )
            for context, question in zip(contexts, questions, strict=True)
        ]
        return list(map(self._read, self.policy.act(prompts), questions))

    def release(self, handle: Hashable) -> None:
        self.policy.release(handle)

    def _read(self, reply: Reply | None, question: Question) -> Reply | None:
        if reply is None or reply.failure:
            return reply
        actions = (*map(_storable, calls_in(reply, question, self.native)), Action("done"))
        return replace(reply, actions=() if reply.problem and not reply.text else actions, tokens=None, prose="")


def _storable(call: Action) -> Action:
    """Python can write what JSON cannot, such as a tuple for a key. No allowed answer holds such a value."""
    try:
        json.dumps(call.arguments)
    except (TypeError, ValueError):
        return Action(call.name, dict.fromkeys(call.arguments, "(not JSON)"))
    return call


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

    A folder is for one set of questions, one `seed`, `max_tokens` and `native`, and one version of agentlab's code. An
    arm's name is for one model, which is known by all its weights, its configuration, vocabulary and template. What a
    server has under a name cannot be seen, so such an arm resumes only while it lacks replies.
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
    with claim(folder, inputs, (*RESULTS, "replies/*.jsonl", "replies/*/*.jsonl")) if folder else nullcontext():
        journals = {arm: folder and folder / "replies" / _folder_name(arm) for arm in arms}
        earlier = read_results(folder) if folder and (folder / "episodes.csv").exists() else None
        for arm, journal in journals.items():
            settings[arm]["seconds"] = _resumed(journal, arm, settings[arm], earlier) if journal else 0.0
        suite, rows = _Questions(questions), []
        for arm, each in arms.items():
            prompted = _Prompted(arm, each, suite.by_key, native, seed)
            episodes = _play(prompted, suite, max_tokens, journals[arm], settings[arm])
            for question in questions:
                row = _row(question, episodes[question.key])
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


def read_replies(path: str | Path) -> dict[str, Reply]:
    """Those of a `replies/ARM.jsonl`, by their questions' ids. A line that a crash cut short is passed over."""
    records = json_records(Path(path))
    _check_version(path, next((record.value for record in records), None))
    replies = {}
    for line, value, _ in (record for record in records if not record.problem):
        try:
            replies[value["id"]] = TypeAdapter(Reply).validate_python(value["reply"])
        except (ValidationError, KeyError, TypeError):
            raise InputError(f"{path}, line {line}: not a reply") from None
    return replies


def _check_version(path: str | Path, header: Any) -> None:
    if (version := header.get("format_version") if isinstance(header, dict) else None) != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")


def settings_of(policy: Any, native: bool) -> dict[str, Any]:
    """`weights` is there only for a model in this process. What a server has under a name cannot be seen."""
    call_format = getattr(policy, "format", None)
    name = getattr(call_format, "name", None)
    if native and (name == "compact" or not getattr(call_format, "list_tools", True)):
        raise InputError(
            f"{policy.name} would not be shown the functions' schemas; leave native off, "
            "or load it with call_format='native' and list_tools=True"
        )
    found = {"policy": policy.name, "call_format": name, "temperature": getattr(policy, "temperature", None)}
    if hasattr(policy, "tokenizer") and hasattr(getattr(policy, "model", None), "state_dict"):
        found["weights"] = _model_fingerprint(policy)
    elif url := getattr(policy, "url", None):
        found |= {"url": url, "options": fingerprint([getattr(policy, key, None) for key in ENDPOINT_OPTIONS])}
    return publishable(found)


def _model_fingerprint(policy: Any) -> str:
    """Of every weight, and of all else in a model's folder that shapes a reply."""
    import torch

    model, tokenizer, weights = policy.model, policy.tokenizer, hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    configs = [config.to_dict() for config in (model.config, *getattr(model, "peft_config", {}).values())]
    return fingerprint(
        {
            "weights": weights.hexdigest(),
            "configs": [{key: _in_order(config[key]) for key in config.keys() - PLACES} for config in configs],
            "precision": str(getattr(policy, "dtype", model.dtype)),
            "stops": model.generation_config.eos_token_id,
            "vocabulary": tokenizer.get_vocab(),
            "template": getattr(policy, "processor", tokenizer).chat_template,
            "parser": getattr(tokenizer, "response_template", None),
        }
    )


def _in_order(value: Any) -> Any:
    return sorted(value) if isinstance(value, set) else value


def _resumed(journal: Path, arm: str, settings: dict[str, Any], earlier: Results | None) -> float:
    """The seconds that the arm has had. Its rows are never written again for what may be another model."""
    advice = "choose another folder or another name for the arm"
    saved: dict[str, Any] = {}
    if any(journal.glob("*.jsonl")):  # a run that got no reply leaves the arm's name free
        saved = next((record.value for record in json_records(journal / ARM)), {})
        _check_version(journal / ARM, saved)
        for name in (name for name, value in settings.items() if saved.get(name) != value):
            raise InputError(
                f"{journal}: these replies were made with {name} {saved.get(name)!r}, not {settings[name]!r}; {advice}"
            )
    if earlier:
        scored = earlier.episodes.loc[earlier.episodes["arm"] == arm, "success"]
        if len(scored) and (not saved or (scored.notna().all() and "weights" not in settings)):
            raise InputError(
                f"{earlier.folder}: already holds the results of {arm}, and nothing shows that this is the same model; "
                f"{advice}"
            )
    return saved.get("seconds", 0.0)


def _play(
    policy: _Prompted, suite: _Questions, max_tokens: int, journal: Path | None, settings: dict[str, Any]
) -> dict[int, Episode]:
    """The episodes by their questions' keys. The time that they take is added to the `seconds` of `settings`."""

    def save() -> None:
        if journal:
            write_text(journal / ARM, json.dumps({"format_version": FORMAT_VERSION, **settings}) + "\n")

    harness = Harness(max_turns=1, max_reply_tokens=max_tokens, max_episode_tokens=max_tokens)
    began = time.monotonic()
    save()
    try:
        episodes = evaluate(policy, suite, harness, episodes=len(suite.by_key), batch=BATCH, journal=journal)
    finally:
        settings["seconds"] = round(settings["seconds"] + time.monotonic() - began, 3)
        save()
    if all(episode.success is None for episode in episodes):
        last = episodes[-1].verdict.reason
        raise RunError(f"{policy.name}: every question ended in an environment error. The last: {last}")
    return {episode.task_seed: episode for episode in episodes}


def _without_unknown_temperature(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="temperature") if table["temperature"].isna().any() else table


def _folder_name(arm: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", arm).strip("._")[:80]
    return arm if arm and plain == arm else f"{plain}-{fingerprint(arm)[:6]}"


def _row(question: Question, episode: Episode) -> dict[str, Any]:
    reply, judged = episode.turns[0].reply if episode.turns else Reply(), episode.success is not None
    if judged:
        verdict, reason = episode.verdict.reason.split(": ", 1)
    else:
        verdict, reason = "environment_error", publishable(episode.verdict.reason)
    if verdict == "no_call" and reply.problem:
        reason = f"{reason} ({reply.problem})"
    called, wanted = sorted(call.name for call in reply.actions[:-1]), sorted(name for name, _ in question.expected)
    chosen = verdict == "correct" or (bool(called) and called == wanted)
    return {
        "template": question.category,
        "task_seed": question.key,
        "success": int(verdict == "correct") if judged else None,
        "output_tokens": reply.cost.output_tokens,
        "invalid_calls": int(verdict in INVALID),
        "right_function": int(chosen) if judged else None,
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
