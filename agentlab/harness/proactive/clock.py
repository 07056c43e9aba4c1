"""Moments on the phone's clock, which counts seconds from a Monday 0:00, and quiet hours."""

import re
from dataclasses import dataclass

from agentlab.emulator.values import DAYS
from agentlab.errors import InputError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
LATEST = 100 * 52 * WEEK
_TIME = r"([01]?[0-9]|2[0-3]):([0-5][0-9])"
_MOMENT = re.compile(rf"(next )?({'|'.join(DAYS)}),? (?:at )?{_TIME}", re.IGNORECASE | re.ASCII)


def moment(given: int | str, now: int = 0) -> int:
    """Seconds as they are, `Tuesday 9:30` in the week of `now`, or `next Tuesday 9:30` in the week after."""
    if isinstance(given, int) and not isinstance(given, bool) and 0 <= given <= LATEST:
        return given
    if not isinstance(given, str) or not (found := _MOMENT.fullmatch(" ".join(given.split()))):
        raise InputError(f"time should be like 'Tuesday 9:30', or whole seconds from Monday 0:00, not {given!r:.60}")
    week = now // WEEK + bool(found[1])
    return week * WEEK + DAYS.index(found[2].title()) * DAY + int(found[3]) * HOUR + int(found[4]) * MINUTE


def day_of(time: int) -> str:
    return DAYS[time // DAY % 7]


def time_of(time: int) -> str:
    return f"{time % DAY // HOUR}:{time % HOUR // MINUTE:02}"


def spelled(time: int) -> str:
    return f"{day_of(time)} {time_of(time)}"


@dataclass(frozen=True)
class QuietHours:
    start: int = 0  # seconds into the day; equal to `end` when there are none
    end: int = 0

    @classmethod
    def read(cls, text: str | None) -> "QuietHours":
        if text is None:
            return cls()
        if not isinstance(text, str) or not (found := re.fullmatch(rf"{_TIME} ?[-\u2013] ?{_TIME}", text.strip())):
            raise InputError(f"quiet should be like '22:00-7:00', or None, not {text!r:.60}")
        return cls(*(int(found[n]) * HOUR + int(found[n + 1]) * MINUTE for n in (1, 3)))

    def release(self, time: int, expires: int) -> int:
        """When something that is due at `time` may be raised. What would expire before the morning does not wait."""
        if (time - self.start) % DAY >= (self.end - self.start) % DAY:
            return time
        morning = time + (self.end - time) % DAY
        return morning if morning < expires else time
