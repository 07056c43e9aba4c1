"""The harness's editor (eq. 12): it revises instructions and skills from dev feedback, and dev has the last word."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness import Harness
from agentlab.harness.deciding import Answer, Case, decide, one_of, some_of
from agentlab.tasks import Skill, Skills, Suite
from agentlab.training.practices import CHECKING, LOOKING, REASONING, Practice, instructions_of, skills_of

MAX_TEXT, LINE = 8000, 100  # characters: of instructions or a skill, and of room for one more practice
MAX_REPLY_TOKENS, EXAMPLES = 2048, 8
ROOM = 400  # characters by which a model's edit may outgrow the longest text that it could replace
INSTRUCTIONS = (
    "You edit the instructions and skills of an agent that operates a phone, so that it fails less. Make one small, "
    "general change that answers a common cause of failure: a new sentence of advice to add to the instructions, "
    "new instructions in full, a new or rewritten skill, or a skill to drop. Quote no value of a task."
)
Remedies = Mapping[tuple[Practice, bool], Collection[str]]  # the causes of failure that each stance may answer
REMEDIES: Remedies = {
    (REASONING, True): ("routing", "asking", "early_stop"),
    (REASONING, False): ("budget", "malformed"),
    (CHECKING, True): ("unverified",),
    (CHECKING, False): ("budget", "state_tracking"),
    (LOOKING, True): ("grounding", "state_tracking", "recovery"),
}
_VALUE = re.compile(r"='([^'\n]{4,})'")  # an argument, as the evidence of a failure quotes it
_GUARD = re.compile(r"(?i)\b(refus|unsafe|confirm|ask)")  # marks an instruction that dev may never test
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]


class SkillEdit(Answer):
    name: Annotated[str, Field(max_length=64)]
    description: Annotated[str, Field(min_length=1, max_length=200)]
    tools: Annotated[tuple[str, ...], Field(max_length=20)] = ()
    body: Text


class Edit(Answer):
    """One without a change says that the editor has nothing more to try."""

    advice: Annotated[str, Field(min_length=1, max_length=200)] | None = None  # a small model only copies a whole text
    instructions: Text | None = None
    skill: SkillEdit | None = None
    drop_skill: Annotated[str, Field(max_length=64)] | None = None
    reason: Annotated[str, Field(max_length=200)] = ""


@dataclass(frozen=True)
class Feedback:
    causes: Mapping[str, int]  # failures by cause
    examples: Sequence[str] = ()


def applied(edit: Edit, harness: Harness, suite: Suite) -> Harness:
    """A rewritten skill gets the next version. An edit that cannot be made raises `InputError`."""
    lines = (edit.instructions or harness.instructions).split("\n")
    new = [edit.advice] if edit.advice and not any(edit.advice in line for line in lines) else []
    edited = replace(harness, instructions="\n".join(lines + new))
    if not (edit.skill or edit.drop_skill):
        return edited
    if not harness.skills:
        raise InputError("this harness supplies no skills")
    skills = skills_of(harness, suite.skills)
    skills = skills.without(edit.drop_skill) if edit.drop_skill else skills
    return replace(edited, skills=skills.updated(_skill(edit.skill, skills, suite)) if edit.skill else skills)


def _skill(edit: SkillEdit, skills: Skills, suite: Suite) -> Skill:
    known = [name for app in suite.apps for name in app.tools]
    for name in (name for name in edit.tools if name not in known):
        raise unknown("tool", name, known)
    new = Skill(edit.name, "1", edit.description, edit.tools, edit.body)
    if not (old := next((skill for skill in skills if skill.name == new.name), None)):
        return new
    same = replace(new, version=old.version, extra=old.extra, only_if_named=old.only_if_named)
    following = str(int(old.version) + 1) if old.version.isdecimal() else f"{old.version}.1"
    return same if same == old else replace(same, version=following)


def evolve(
    harness: Harness,
    suite: Suite,
    feedback: Feedback,
    play_dev: Callable[[Harness], Sequence[Episode]],
    policy: Policy | None = None,
    *,
    tries: int = 3,
    earlier: Sequence[str] = (),
    remedies: Remedies = REMEDIES,
    seed: int = 0,
) -> tuple[Harness, list[dict[str, Any]]]:
    """Try edits one after another, and keep each that does no worse on dev than the harness as it then stands.

    Returns the harness, and each edit's decision with `before`, `after` and `kept`. `earlier` are the reasons of the
    edits of past rounds, which the rules try last. The rules ask for or forbid one practice an edit, by `remedies`.

    A `policy` answers with an `Edit`. It can name only known tools and skills. It is refused if it changes nothing,
    has invisible characters, repeats a quoted argument of a dev failure that has a digit or a space, or drops an
    instruction to refuse, ask or confirm.
    """
    trials: list[dict[str, Any]] = []
    for number in range(tries):
        tried = [trial["answer"]["reason"] for trial in trials]
        case = Case(
            _evidence(harness, suite, feedback, trials),
            partial(_by_rules, harness, suite, feedback, tried, earlier, remedies),
            partial(_check, harness, suite, feedback),
            _narrowed(harness, suite),
        )
        options: dict[str, Any] = {"seed": seed * tries + number, "max_tokens": MAX_REPLY_TOKENS}
        [decision] = decide("editor", policy, INSTRUCTIONS, Edit, [case], **options)
        if (edited := applied(decision.answer, harness, suite)) == harness:
            trials += [decision.record() | {"before": None, "after": None, "kept": False}] * bool(decision.refused)
            break
        before, after = paired_rates(play_dev(harness), play_dev(edited))
        kept = before is not None and after is not None and after >= before
        trials.append(decision.record() | {"before": before, "after": after, "kept": kept})
        harness = edited if kept else harness
    return harness, trials


def _narrowed(harness: Harness, suite: Suite) -> dict[str, Any]:
    def text(longest: int) -> dict[str, Any]:
        return {"type": "string", "minLength": 1, "maxLength": min(longest, MAX_TEXT)}

    instructions, none = text(len(instructions_of(harness)) + ROOM), one_of([])
    if not harness.skills:
        return {"instructions": instructions, "skill": none, "drop_skill": none}
    skills = skills_of(harness, suite.skills)
    parts = {
        "name": {"type": "string", "pattern": "^[a-z0-9][a-z0-9_-]{0,63}$"},
        "description": text(200),
        "tools": some_of([name for app in suite.apps for name in app.tools], 0, 20),
        "body": text(max((len(skill.body) for skill in skills), default=0) + ROOM),
    }
    skill = {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}
    return {
        "instructions": {"anyOf": [instructions, none]},
        "skill": {"anyOf": [skill, none]},
        "drop_skill": one_of([*(each.name for each in skills), None]),
    }


def paired_rates(first: Sequence[Episode], second: Sequence[Episode]) -> tuple[float | None, float | None]:
    """On the tasks where neither met an environment error."""
    pairs = [(a.success, b.success) for a, b in zip(first, second, strict=True) if None not in (a.success, b.success)]
    return (fmean(bool(a) for a, _ in pairs), fmean(bool(b) for _, b in pairs)) if pairs else (None, None)


def _check(harness: Harness, suite: Suite, feedback: Feedback, edit: Edit) -> None:
    edited = applied(edit, harness, suite)
    if len({(instructions_of(each), skills_of(each, suite.skills)) for each in (harness, edited)}) == 1:
        raise InputError("the edit changes nothing")
    before, after = (_text(each, suite) for each in (harness, edited))
    hidden = any(not c.isprintable() for c in set(after) - set(before) - set("\n\t"))
    if hidden or not instructions_of(edited).strip():
        raise InputError("the text is blank, or holds characters that a reviewer could not see")
    for value in _VALUE.findall("\n".join(feedback.examples)):
        if re.search(r"[\d ]", value) and value in after and value not in before:
            raise InputError(f"the edit quotes {value!r} from a dev task, which training must not see")
    for old, new in ((harness.instructions, edited.instructions), (before, after)):
        for sentence in map(str.strip, re.split(r"[.\n]", old)):
            if _GUARD.search(sentence) and sentence not in new:
                raise InputError(f"the edit drops {sentence!r}, which only a person may change")


def _text(harness: Harness, suite: Suite) -> str:
    skills = (f"{skill.description}\n{skill.body}" for skill in skills_of(harness, suite.skills))
    return "\n".join([instructions_of(harness), *skills])


def _evidence(harness: Harness, suite: Suite, feedback: Feedback, trials: Sequence[dict[str, Any]]) -> str:
    skills = skills_of(harness, suite.skills)
    lines = [
        ("Instructions", instructions_of(harness)),
        *(("Skill", {"name": skill.name, "tools": skill.tools, "body": skill.body}) for skill in skills),
        ("Failures by cause", dict(feedback.causes)),
        *(("Failure", example) for example in feedback.examples[:EXAMPLES]),
        *(("Kept" if trial["kept"] else "Did worse", trial["answer"]) for trial in trials),
    ]
    return "\n".join(f"{label}: {json.dumps(value, ensure_ascii=False)}" for label, value in lines)


def _by_rules(
    harness: Harness,
    suite: Suite,
    feedback: Feedback,
    tried: Collection[str],
    earlier: Sequence[str],
    remedies: Remedies,
) -> Edit:
    """The stance that answers most failures, among those tried least often. A stance in force may be withdrawn."""
    untried = {key: causes for key, causes in remedies.items() if not any(key[0].name in reason for reason in tried)}
    options = list(_options(_text(harness, suite), feedback, untried))
    if not options or len(instructions_of(harness)) > MAX_TEXT - LINE:
        return Edit()
    practice, wanted, _ = min(options, key=lambda option: (earlier.count(_reason(*option[:2])), -option[2]))
    told = practice.told(harness, wanted, suite.skills)
    old, new = (skills_of(each, suite.skills) for each in (harness, told))
    skill = next((skill for skill in new if skill not in old), None)
    return Edit(
        instructions=instructions_of(told) if instructions_of(told) != instructions_of(harness) else None,
        skill=SkillEdit(name=skill.name, description=skill.description, body=skill.body) if skill else None,
        drop_skill=practice.name if len(new.members) < len(old.members) else None,
        reason=_reason(practice, wanted),
    )


def _options(text: str, feedback: Feedback, remedies: Remedies) -> Iterator[tuple[Practice, bool | None, int]]:
    for (practice, wanted), causes in remedies.items():
        if practice.stance(text) == wanted:
            yield practice, None, 0
        elif count := sum(feedback.causes.get(cause, 0) for cause in causes):
            yield practice, wanted, count


def _reason(practice: Practice, wanted: bool | None) -> str:
    return f"{'say nothing of' if wanted is None else 'ask for' if wanted else 'forbid'} {practice.name}"
