"""Time for tests: a clock that is moved by hand, and waiting on a condition."""

import time

from taskpanel.clock import Clock


class FakeClock(Clock):
    def __init__(self, epoch=None):
        self.elapsed = 0.0
        self.epoch = time.time() if epoch is None else epoch

    def now(self):
        return self.elapsed

    def wall(self):
        return self.epoch + self.elapsed

    def advance(self, seconds):
        self.elapsed += seconds


def wait_until(condition, patience=30):
    """The condition's first true value. `patience` only stops a failing test from hanging."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
