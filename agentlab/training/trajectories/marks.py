"""What a record says of its own worth: which turns are not to be trained on, and whether it succeeded."""

import math
from typing import Any, get_args

from agentlab.episode import Outcome, Verdict
from agentlab.errors import InputError
from agentlab.training.trajectories.literals import decoded, folded

# On a message, a part of one, or the whole record.
WEIGHTS = ("weight", "loss", "loss_weight", "loss_scale", "step_loss_mask", "train", "training", "trainable")
# On the record, or in one of its `DETAILS`.
SUCCESSES = ("success", "is_success", "successful", "is_successful", "succeeded", "passed", "resolved", "kto_tag")
SCORES = ("reward", "score")
LABELS = ("label", "chosen", "correct", "is_correct")  # these count only where they say yes or no
FAULTS = ("error", "failed")  # these count where they hold anything
STATES = ("status", "outcome")  # `completed` says nothing of success, so only the words of `FAILED` count
FAILED = ("fail", "failed", "failure", "error", "timeout", "aborted", "cancelled", "canceled", "incomplete")
DETAILS = ("metadata", "meta", "info", "extra_info")
TRUTHS = {
    **dict.fromkeys(("true", "yes", "1", "1.0", "desirable", "good"), True),
    **dict.fromkeys(("false", "no", "0", "0.0", "undesirable", "bad"), False),
}
UNJUDGED = Verdict("success", 1.0, "not judged: the record has no outcome, so it counts as a demonstration")
FULL_REWARD = 1 - 1e-6  # as in tau-bench


def truth(value: Any) -> bool | None:
    return None if isinstance(value, dict | list) else TRUTHS.get(_word(value))


def weights(fields: dict[str, Any]) -> list[bool]:
    """Those of a message, or of a part of one. Of several, the lowest holds."""
    if fields.get("train_detail"):
        raise InputError("train_detail marks pieces of a message, but a turn is trained whole or not at all")
    given = {key: fields[key] for key in WEIGHTS if fields.get(key, "") != ""}
    for key, value in given.items():
        if truth(value) is None:
            raise InputError(f"{key} must be 0 or 1, not {str(value)[:40]}")
    return [bool(truth(value)) for value in given.values()] + [False] * (fields.get("masked") is True)


def is_withheld(fields: dict[str, Any]) -> bool:
    """Whether a whole record is not to be trained on. Its weight may be any number, as it may be one for sampling."""
    return fields.get("masked") is True or any(truth(fields.get(key)) is False for key in WEIGHTS)


def verdict(fields: dict[str, Any]) -> Verdict:
    """`outcome` decides. Or else any mark of failure does, then any of success, and then a score."""
    details = (decoded(fields.get(key)) for key in DETAILS)
    marks = {key: value for each in details if isinstance(each, dict) for key, value in folded(each).items()}
    marks = {key: value for key, value in marks.items() if not isinstance(value, dict | list)} | fields
    filled = {key: value for key, value in marks.items() if value not in (None, "")}
    scores = {key: _number(key, filled[key]) for key in SCORES if key in filled}
    said = {key: _number(key, filled[key]) >= FULL_REWARD for key in SUCCESSES if key in filled}
    said |= {key: yes for key in LABELS if (yes := truth(filled.get(key))) is not None}
    said |= {key: False for key in FAULTS if filled.get(key) and truth(filled[key]) is not False}
    said |= {key: False for key in STATES if _word(filled.get(key)) in FAILED}
    said |= {"rejected": False} if filled.get("rejected") is True else {}  # otherwise it is a pair's worse reply
    said = said or {key: score >= FULL_REWARD for key, score in list(scores.items())[:1]}
    if outcome := _word(fields.get("outcome") or ""):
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
    word = _word(value)
    try:
        if math.isfinite(number := float(TRUTHS.get(word, word))):
            return number
    except ValueError:
        pass
    raise InputError(f"{key} must be a number, true or false, not {word[:40]!r}")


def _word(value: Any) -> str:
    return str(value).strip().lower()
