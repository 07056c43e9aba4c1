"""A notification, the event that it becomes, the affair that it belongs to, and the task proposed for it."""

from dataclasses import dataclass
from typing import Literal

from agentlab.episode import Action
from agentlab.errors import InputError

LIMITS = {"text": 10_000, "sender": 200, "app": 200}

# `refused`: the decider gave no valid decision. `failed`: the service behind it broke.
Outcome = Literal["raised", "queued", "suppressed", "tracked", "refused", "failed"]
Status = Literal["queued", "raised", "suppressed", "approved", "declined"]


@dataclass(frozen=True)
class Notification:
    """Every field is untrusted."""

    text: str
    sender: str = ""
    app: str = ""

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            if not isinstance(value := getattr(self, name), str):
                raise InputError(f"a notification's {name} must be text, not {value!r:.60}")
            if len(value) > limit:
                raise InputError(f"a notification's {name} has {len(value):,} characters, and the limit is {limit:,}")
            # A preview that was cut in an emoji ends in half a character, which no tokenizer or file takes.
            object.__setattr__(self, name, value.encode(errors="replace").decode().strip())
        if not self.text:
            raise InputError("a notification's text is empty")


@dataclass(frozen=True)
class Event:
    """A notification, with what triage did when it arrived."""

    id: int
    time: int
    notification: Notification
    outcome: Outcome
    reason: str = ""
    affair: str | None = None
    decider: str = ""  # empty for a repeat, on which none was asked


@dataclass(frozen=True)
class Affair:
    name: str
    events: tuple[int, ...]  # ids, in the order of their times
    open: bool = True


@dataclass(frozen=True)
class Read:
    action: Action
    shown: str


@dataclass(frozen=True)
class Proposal:
    id: int
    affair: str
    event: int
    goal: str  # all that the user approves, and all that the agent is then told
    start: int
    expires: int
    decider: str
    prepared: tuple[Read, ...] = ()
    status: Status = "queued"
    reason: str = ""  # why it waits, or why it was suppressed
    raised_at: int | None = None

    @property
    def pending(self) -> bool:
        return self.status in ("queued", "raised")
