"""Progress of long work, on standard error."""

import sys
import time
from datetime import timedelta

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LOG_LINES = 15.0


class Progress:
    """A counter with the time left. Quick work shows nothing; a terminal gets one line, a log a few."""

    def __init__(self, label: str, total: int = 0, shown: bool = True) -> None:
        self.label, self.total, self.done = label, total, 0
        self._shown, self._drawn = shown, False
        self._started = time.monotonic()
        self._next_draw = self._started + _QUIET_SECONDS

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self._shown and time.monotonic() >= self._next_draw:
            self._draw()

    def _draw(self) -> None:
        now, line = time.monotonic(), f"{self.label}: {self.done:,}"
        if self.total and self.done:
            left = timedelta(seconds=round((now - self._started) * max(self.total - self.done, 0) / self.done))
            line += f" of {self.total:,} ({self.done / self.total:.0%}), {left} left"
        on_terminal = sys.stderr.isatty()
        print(f"\r{line}\033[K" if on_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
        self._next_draw = now + (0.2 if on_terminal else _SECONDS_BETWEEN_LOG_LINES)
        self._drawn = True

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn and sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
