"""From a dialogue to an episode: its turns, their masks and its outcome.

Each assistant message is one turn, and what the user says next is that turn's `user`. Reasoning before a call is the
turn's thought, and is trained on. `metadata["source"]` has the file and line, and `metadata["fields"]` the record's
other keys.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from agentlab.episode import IMPORTED, REPORTED, Episode, Observation, Outcome, Reply, ToolSpec, Turn, Verdict
from agentlab.errors import InputError, first_problem
from agentlab.training.trajectories.calls import Requested, decoded, folded
from agentlab.training.trajectories.records import SCORES, SUCCESSES, TRUTHS, Dialogue, Said, as_word, joined, truth

ErrorRule = Callable[[str], object]

ORIGIN = "agentlab_task"  # the key of an exported record that names its task
# "Error rate: 2%" and "No errors" are results.
ERROR = re.compile(
    r"""[\s"\[<]*(
        (?i:(tool[ ])?(error|exception)(\s*($|[:!,.(\[\]>"\n]|-\s)|[ ](\d{3}|code|occurred|while|when|in|\w+ing)\b))
        | [\w.]+(Error|Exception)[:(] | Traceback[ ]\( | (?i:failed(:|[ ]to\b)|an[ ]error[ ]occurred)
    )""",
    re.VERBOSE,
)
LABELS = ("label", "chosen", "correct", "is_correct")  # these count only where they say yes or no
FAULTS = ("error", "failed")  # these count where they hold anything
STATES = ("status", "outcome")  # `completed` says nothing of success, so only the words of `FAILED` count
FAILED = ("fail", "failed", "failure", "error", "timeout", "aborted", "cancelled", "canceled", "incomplete")
DETAILS = ("metadata", "meta", "info", "extra_info")
UNJUDGED = Verdict("success", 1.0, "not judged: the record has no outcome, so it counts as a demonstration")
FULL_REWARD = 1 - 1e-6  # as in tau-bench


def looks_like_error(result: str) -> bool:
    """The default rule: text that opens as an error message does, or a JSON object that reports an error."""
    if not result.lstrip().startswith("{"):
        return bool(ERROR.match(result[:1000]))
    if not re.search("error|fail|false", result.lower()) or not isinstance(value := decoded(result), dict):
        return False
    fields = {key.lower(): each for key, each in value.items()}
    return (
        any(fields.get(key) for key in ("error", "errors", "is_error", "iserror"))
        or any(fields.get(key) is False for key in ("success", "ok"))
        or str(fields.get("status")).lower() in ("error", "failed", "failure")
    )


@dataclass(frozen=True)
class Origin:
    """The fields of an episode that name its task. They keep an evaluation's episodes out of training."""

    suite: str
    template: str
    task_seed: int
    split: str
    held_out: bool


_ORIGIN = TypeAdapter(Origin)


@dataclass
class _Exchange:
    """A model's message and all that follows it, up to its next."""

    said: Said
    results: dict[int, Said] = field(default_factory=dict)  # by the index of their call
    user: list[str] = field(default_factory=list)


def to_episode(dialogue: Dialogue, place: str, is_error: ErrorRule | None, notes: Counter[str]) -> Episode:
    """`notes` counts what is read otherwise than it was written."""
    system, goal, exchanges = _exchanges(dialogue.messages, notes)
    if not exchanges:
        raise InputError("has no assistant message")
    turns = tuple(_turn(exchange, is_error, notes) for exchange in exchanges)
    task = str(dialogue.fields.get("task_id"))
    episode = Episode(
        "\n\n".join(goal),
        "\n\n".join(filter(None, system)),
        _offered(dialogue.tools, turns, notes),
        turns,
        IMPORTED,
        _verdict(dialogue.fields),
        template=dialogue.format,
        task_seed=int(task) if re.fullmatch("[0-9]{1,18}", task) else 0,
        policy=str(dialogue.fields.get("model", "")),
        metadata={"source": place, "fields": dialogue.fields},
    )
    if ORIGIN not in dialogue.fields:
        return episode
    try:
        return replace(episode, **vars(_ORIGIN.validate_python(decoded(dialogue.fields[ORIGIN]))))
    except ValidationError as error:
        raise InputError(f"{ORIGIN}: {first_problem(error)}") from None


def _exchanges(messages: Sequence[Said], notes: Counter[str]) -> tuple[list[str], list[str], list[_Exchange]]:
    system: list[str] = []
    goal: list[str] = []
    exchanges: list[_Exchange] = []
    waiting: list[tuple[Requested, _Exchange, int]] = []
    for previous, said in zip([None, *messages], messages, strict=False):
        if said.role == "assistant":
            if not (previous and previous.calls):  # ids repeat, so a result is only matched to the calls just made
                waiting = []
            exchanges.append(_Exchange(said))
            waiting += [(call, exchanges[-1], index) for index, call in enumerate(said.calls)]
        elif said.role == "tool":
            _, exchange, index = waiting.pop(_answered(said, [call for call, _, _ in waiting]))
            exchange.results[index] = said
        elif exchanges:
            if said.role == "system":
                notes["system messages in mid-dialogue are read as the user's"] += 1
            exchanges[-1].user.append(said.text)
        else:
            (system if said.role == "system" else goal).append(said.text)
    return system, goal, exchanges


def _answered(result: Said, calls: Sequence[Requested]) -> int:
    """By id, or else by name, or else in order."""
    if not calls:
        raise InputError(f"message {result.number}: a tool result that follows no call")
    ids, names = [call.id for call in calls], [call.name for call in calls]
    if result.answers and any(ids):
        if result.answers not in ids:
            raise InputError(f"message {result.number}: no call that is waiting has the id {result.answers[:60]!r}")
        same = [index for index, each in enumerate(ids) if each == result.answers]
        return next((index for index in same if names[index] == result.name), same[0])
    return names.index(result.name) if result.name in names else 0


def _turn(exchange: _Exchange, is_error: ErrorRule | None, notes: Counter[str]) -> Turn:
    said, results = exchange.said, [exchange.results.get(index) for index in range(len(exchange.results))]
    seen = []
    for result in results:
        if result is None:
            raise InputError(f"message {said.number}: a call has no result, though a later one of that message has")
        failed = is_error(result.text) if is_error else result.flagged or looks_like_error(result.text)
        seen.append(Observation(result.text, REPORTED if failed else None))
    if unanswered := len(said.calls) - len(seen):
        notes["calls have no result"] += unanswered
    actions = tuple(action for call in said.calls if (action := call.action))
    masked = next((each.text[:300] or "an error" for each in seen if each.error), None)
    trained = all(said.weights)
    if actions:
        reply = Reply(actions, joined(said.reasoning, said.text))
    else:  # its thought is what the user is told, and reasoning must not be learnt as a part of that
        reply = Reply(thought=said.text, reasoning=said.reasoning)
        if said.reasoning:
            notes["replies without a call have reasoning, which is kept and not trained on"] += 1
    if len(actions) < len(said.calls):
        # Unless the record itself shows a mistake, the call may be sound, and what follows would claim its result.
        if trained and not masked and (unread := [call for call in said.calls if not call.name]):
            raise InputError(f"message {said.number}: looks like a call, but cannot be read: {str(unread[0])[:80]!r}")
        notes["model turns hold a call that cannot be read, and are kept as masked text"] += 1
        masked = "a call needs a name, and arguments that are a JSON object"
        reply = Reply(text="\n".join([said.text, *map(str, said.calls)]).strip(), problem=masked)
    elif said.weights:
        if trained and masked:
            notes["model turns got an error, and stay in the loss because their weight is 1"] += 1
        masked = None if trained else masked or "weight 0"
    elif not actions and not said.text.strip():
        notes["model turns are empty, and are masked"] += 1
        masked = "an empty reply"
    return Turn(reply, tuple(seen), masked=masked, user="\n\n".join(exchange.user) if exchange.user else None)


def _offered(tools: tuple[ToolSpec, ...], turns: Sequence[Turn], notes: Counter[str]) -> tuple[ToolSpec, ...]:
    """No list is made up from the calls: in a prompt it would give away which tools to call."""
    worked = (turn for turn in turns if not (tools and (turn.masked or turn.error)))  # the others may invent a tool
    called = dict.fromkeys(action.name for turn in worked for action in turn.reply.actions)
    if not (missing := [name for name in called if all(tool.name != name for tool in tools)]):
        return tools
    if not tools:
        notes["episodes make calls and have no tool schemas"] += 1
        return ()
    notes["episodes call a tool that their list lacks, which is added by its name alone"] += 1
    return (*tools, *(ToolSpec(name, "", {}) for name in missing))


def _verdict(fields: dict[str, Any]) -> Verdict:
    """`outcome` decides. Or else any mark of failure does, then any of success, and then a score, which passes from 1.

    A key for success or a score that is null or empty is an environment error. The score is also the progress.
    """
    details = (decoded(fields.get(key)) for key in DETAILS)
    marks = {key: value for each in details if isinstance(each, dict) for key, value in folded(each).items()}
    marks = {key: value for key, value in marks.items() if not isinstance(value, dict | list)} | fields
    filled = {key: value for key, value in marks.items() if value not in (None, "")}
    scores = {key: _number(key, filled[key]) for key in SCORES if key in filled}
    said = {key: _number(key, filled[key]) >= FULL_REWARD for key in SUCCESSES if key in filled}
    said |= {key: yes for key in LABELS if (yes := truth(filled.get(key))) is not None}
    said |= {key: False for key in FAULTS if filled.get(key) and truth(filled[key]) is not False}
    said |= {key: False for key in STATES if as_word(filled.get(key)) in FAILED}
    said |= {"rejected": False} if filled.get("rejected") is True else {}  # otherwise it is a pair's worse reply
    said = said or {key: score >= FULL_REWARD for key, score in list(scores.items())[:1]}
    if outcome := as_word(fields.get("outcome") or ""):
        if outcome not in get_args(Outcome):
            raise InputError(f"outcome must be one of {', '.join(get_args(Outcome))}, not {outcome[:40]!r}")
        reason = f"the record's outcome is {outcome}"
    elif said:
        key = min(said, key=said.__getitem__)
        outcome, reason = "success" if said[key] else "failure", f"the record's {key} is {str(filled[key])[:200]}"
    else:
        blank = next((key for key in (*SUCCESSES, *SCORES) if key in marks), None)  # as a run that crashed leaves it
        return Verdict("environment_error", 0.0, f"the record's {blank} is empty") if blank else UNJUDGED
    progress = next(iter(scores.values()), float(outcome == "success"))
    return Verdict(outcome, min(1.0, max(0.0, progress)), reason)  # type: ignore[arg-type]


def _number(key: str, value: Any) -> float:
    word = as_word(value)
    try:
        if math.isfinite(number := float(TRUTHS.get(word, word))):
            return number
    except ValueError:
        pass
    raise InputError(f"{key} must be a number, true or false, not {word[:40]!r}")
