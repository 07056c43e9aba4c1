"""Progress as plain lines, which read the same in a terminal, a log and a saved notebook."""

import re
import time

SECONDS_BETWEEN_LINES = 30
FIRST_LINE = 5  # seconds
SHARE_TO_ESTIMATE = 0.25  # a batch of episodes ends nearly at once, so its first few say nothing of the pace
LINE = re.compile(r"^.{1,100}: \d+/\d+, .{1,100}$", re.MULTILINE)


class Progress:
    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self.label, self.total, self.done = label, total, done
        self._first = done
        self._start = time.monotonic()
        self._shown = self._start - SECONDS_BETWEEN_LINES + FIRST_LINE

    def advance(self, note: str = "") -> None:
        self.done += 1
        now = time.monotonic()
        if self.done < self.total and now - self._shown < SECONDS_BETWEEN_LINES:
            return
        self._shown, spent = now, now - self._start
        left = spent / (self.done - self._first) * (self.total - self.done)
        clock = f"{_minutes(left)} left" if self.done < self.total else f"took {_minutes(spent)}"
        if self.done < self.total * SHARE_TO_ESTIMATE:
            clock = f"{_minutes(spent)} so far"
        print(f"{self.label}: {self.done}/{self.total}, {note + ', ' if note else ''}{clock}", flush=True)


def _minutes(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"
