"""Progress as plain lines, which read the same in a terminal, a log and a saved notebook."""

import re
import time

SECONDS_BETWEEN_LINES = 30
FIRST_LINE = 5  # seconds
SHARE_TO_ESTIMATE = 0.1
LINE = re.compile(r"^.{1,100}: \d+/\d+, .{1,100}$", re.MULTILINE)


class Progress:
    """`batch` items are worked on at a time, and count as half done. The pace is unknown until as many have ended."""

    def __init__(self, label: str, total: int, done: int = 0, batch: int = 1) -> None:
        self.label, self.total, self.done, self._batch = label, total, done, batch
        self._first = done
        self._start = time.monotonic()
        self._shown = self._start - SECONDS_BETWEEN_LINES + FIRST_LINE

    def advance(self, note: str = "") -> None:
        self.done += 1
        now = time.monotonic()
        if self.done < self.total and now - self._shown < SECONDS_BETWEEN_LINES:
            return
        self._shown, spent = now, now - self._start
        ended, waiting = self.done - self._first, self.total - self.done
        begun = min(self._batch - 1, waiting) / 2
        if waiting <= 0:
            clock = f"took {_minutes(spent)}"
        elif ended < max(self._batch, SHARE_TO_ESTIMATE * (ended + waiting)):
            clock = f"{_minutes(spent)} so far"
        else:
            clock = f"{_minutes(spent * (waiting - begun) / (ended + begun))} left"
        print(f"{self.label}: {self.done}/{self.total}, {note + ', ' if note else ''}{clock}", flush=True)


def _minutes(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"
