"""Sorting failed episodes by cause, and into model, harness and environment."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from agentlab.episode import MALFORMED, Episode, Policy
from agentlab.errors import InputError
from agentlab.harness.deciding import RULES, Answer, Case, Decision, decide, one_of
from agentlab.reward.judges import moves, recount
from agentlab.tasks import Task
from agentlab.training.flywheel.causes import Fault, cut_off, find_fault

FORMAT_VERSION = 1
MAX_EVIDENCE = 200  # characters of a finding's line
MAX_RECOUNT, MAX_SUPPLIED = 8000, 2000  # characters that a policy is shown

CAUSES = {
    "malformed": ("model", "its replies held no valid call"),
    "routing": ("model", "it called a wrong or unknown tool"),
    "grounding": ("model", "it called the right tool with a wrong argument"),
    "state_tracking": ("model", "it repeated, duplicated or undid work"),
    "recovery": ("model", "it did not get past an error that could be got past"),
    "unverified": ("model", "a write was acknowledged but lost, and it did not check"),
    "early_stop": ("model", "it stopped with work left"),
    "asking": ("model", "it did not ask, refused wrongly, or did not refuse"),
    "budget": ("harness", "a budget cut it off on a right path"),
    "context": ("harness", "it followed wrong guidance or recall that it was supplied"),
    "device": ("environment", "the phone broke down"),
    "outage": ("environment", "the phone kept failing whatever it did"),
}
SIDES = {cause: side for cause, (side, _) in CAUSES.items()}
INSTRUCTIONS = (
    "An agent that operates a phone has failed. Name the cause, the first step at fault, and the evidence in one line. "
    f"The causes are {'; '.join(f'{cause}: {meaning}' for cause, (_, meaning) in CAUSES.items())}."
)


class Cause(Answer):
    cause: Literal[tuple(CAUSES)]  # type: ignore[valid-type]
    step: int | None = Field(None, ge=1)  # as `recount` numbers them
    evidence: str = Field("", max_length=MAX_EVIDENCE)


@dataclass(frozen=True)
class Finding:
    """Why one episode failed. `by` is `rules` or a policy's name."""

    index: int  # of the episode
    template: str
    task_seed: int
    cause: str
    side: str
    turn: int | None  # index of the first turn at fault
    evidence: str
    tools: tuple[str, ...]
    by: str


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    decisions: list[dict[str, Any]] = field(repr=False)  # one for each finding
    rates: dict[str, float]  # of success, by template, without environment errors
    episodes: int
    successes: int
    suites: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()  # that played the episodes

    def causes(self) -> list[tuple[str, int]]:
        """The commonest first, and equals in the order of `SIDES`."""
        counts = Counter(finding.cause for finding in self.findings)
        return sorted(((cause, counts[cause]) for cause in SIDES if counts[cause]), key=lambda pair: -pair[1])

    def examples(self) -> list[Finding]:
        """The first finding of each cause, in the order of `causes`."""
        return [next(each for each in self.findings if each.cause == cause) for cause, _ in self.causes()]

    def table(self) -> pd.DataFrame:
        rows = []
        for cause, count in self.causes():
            found = [finding for finding in self.findings if finding.cause == cause]
            templates = [name for name, _ in Counter(finding.template for finding in found).most_common()]
            example = f"episode {found[0].index}: {found[0].evidence}"
            rows.append((SIDES[cause], cause, count, ", ".join(templates), example))
        return pd.DataFrame(rows, columns=["side", "cause", "failures", "templates", "example"])

    def record(self) -> dict[str, Any]:
        """For a log, as JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "episodes": self.episodes,
            "successes": self.successes,
            "causes": dict(self.causes()),
            "sides": dict(Counter(finding.side for finding in self.findings).most_common()),
            "by": dict(Counter(finding.by for finding in self.findings)),
            "refused": sum(bool(decision["refused"]) for decision in self.decisions),
            "rates": dict(self.rates),
            "findings": [{**asdict(finding), "tools": list(finding.tools)} for finding in self.findings],
        }


def diagnose(
    episodes: Sequence[Episode], tasks: Sequence[Task], policy: Policy | None = None, *, seed: int = 0
) -> Diagnosis:
    """One finding for each failure and environment error. An episode that no verifier judged gets none.

    The rules in `agentlab.training.flywheel.causes` decide, unless a `policy` is given. It sees the episode, what the
    harness supplied and the verifier's reason, but not the reference solution, and answers with JSON such as
    `{"cause": "grounding", "step": 2, "evidence": "wrong time"}`. It cannot name a step that the episode lacks, say
    `budget` where none ran out or `malformed` where no reply was, or disagree with the verdict about `device`.
    """
    if len(episodes) != len(tasks):
        raise InputError(f"diagnose needs one task for each episode, not {len(tasks)} for {len(episodes)}")
    outcomes: dict[str, list[bool]] = {}
    for index, (episode, task) in enumerate(zip(episodes, tasks, strict=True)):
        if (episode.template, episode.task_seed) != (task.template, task.seed):
            played, given = f"{episode.template} {episode.task_seed}", f"{task.template} {task.seed}"
            raise InputError(f"diagnose: episode {index} is of the task {played}, but task {index} is {given}")
        if episode.success is not None and episode.verdict.judged:
            outcomes.setdefault(episode.template, []).append(episode.success)
    failed = [index for index, episode in enumerate(episodes) if not episode.success and episode.verdict.judged]
    faults = [find_fault(episodes[index], tasks[index]) for index in failed]
    cases = [_case(episodes[index], fault) for index, fault in zip(failed, faults, strict=True)]
    decisions = decide("diagnosis", policy, INSTRUCTIONS, Cause, cases, seed=seed)
    return Diagnosis(
        tuple(_finding(i, episodes[i], f, d) for i, f, d in zip(failed, faults, decisions, strict=True)),
        [decision.record() for decision in decisions],
        {template: sum(found) / len(found) for template, found in outcomes.items()},
        len(episodes),
        sum(episode.success is True for episode in episodes),
        tuple(dict.fromkeys(episode.suite for episode in episodes if episode.suite)),
        tuple(dict.fromkeys(episode.policy for episode in episodes if episode.policy)),
    )


def _case(episode: Episode, fault: Fault) -> Case[Cause]:
    steps = moves(episode)
    occasion = {"device": False, "budget": cut_off(episode), "malformed": MALFORMED in (t.error for t in episode.turns)}
    possible = ["device"] if episode.success is None else [cause for cause in CAUSES if occasion.get(cause, True)]
    narrowed = {"cause": one_of(possible), "step": one_of([*range(1, len(steps) + 1), None])}
    supplied = f"{episode.supplied.guidance}\n{episode.supplied.recalled}".strip()
    facts = {"Supplied": supplied, "Stop": episode.stop, "Verifier": episode.verdict.reason}
    lines = [f"{name}: {json.dumps(text[:MAX_SUPPLIED], ensure_ascii=False)}" for name, text in facts.items() if text]
    step = steps.index(fault.turn) + 1 if fault.turn in steps else None
    by_rules = Cause(cause=fault.cause, step=step, evidence=_line(fault.evidence))
    return Case("\n".join([*_abridged(recount(episode)), *lines]), lambda: by_rules, narrowed=narrowed)


def _abridged(record: str) -> list[str]:
    """Whole lines from the start and the end, so that no quotation is left open."""
    lines, cut, size = record.split("\n"), 0, len(record)
    while len(lines) > 2 and size > MAX_RECOUNT:
        size -= len(lines.pop(cut := len(lines) // 2))
    return [*lines[:cut], "(steps left out)", *lines[cut:]] if cut else lines


def _finding(index: int, episode: Episode, fault: Fault, decision: Decision[Cause]) -> Finding:
    answer, turn, tools = decision.answer, fault.turn, fault.tools
    if decision.by != RULES:
        turn = moves(episode)[answer.step - 1] if answer.step else None
        tools = () if turn is None else tuple(action.name for action in episode.turns[turn].reply.actions)
    cause, evidence, names = answer.cause, _line(answer.evidence), tuple(dict.fromkeys(map(_line, tools)))
    return Finding(index, episode.template, episode.task_seed, cause, SIDES[cause], turn, evidence, names, decision.by)


def _line(text: str) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in text[: 10 * MAX_EVIDENCE]).split())
    return text if len(text) <= MAX_EVIDENCE else f"{text[: MAX_EVIDENCE - 1]}…"
