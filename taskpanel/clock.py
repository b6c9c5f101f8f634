"""Provides the time as an object, so that timing rules are tested without sleeping."""

import time

# A timestamp later than this must be wrong, and cannot be formatted.
YEAR_9000 = 221_845_392_000


class Clock:
    def now(self) -> float:
        """Returns seconds on a clock that never jumps. Every deadline uses these."""
        return time.monotonic()

    def wall(self) -> float:
        """Returns the seconds since the epoch, which are used only for ages and history."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
