"""Time as an argument, so that timing rules are tested without sleeping."""

import time

# Later than this, a time can be neither true nor printed.
YEAR_9000 = 221_845_392_000


class Clock:
    def now(self) -> float:
        """Seconds that never jump. Every deadline uses these."""
        return time.monotonic()

    def wall(self) -> float:
        """Seconds since the epoch, for ages and history only."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
