"""Runs the user's command for each event, and never waits for it."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress

from taskpanel.errors import cause
from taskpanel.shapes import Record

MOST_RUNNING, MOST_QUEUED = 4, 64
# Commands run in order, but one that takes longer than this stops holding up the next.
ORDER_SECONDS = 1.0
LONGEST_SECONDS = 30.0
SLOW_SECONDS = 5.0
_POLL_SECONDS = 0.05
_NOT_FOUND = 9009 if sys.platform == "win32" else 127
_TOO_LONG = f"The on-event command was stopped after {LONGEST_SECONDS:.0f} s"


class EventCommand:
    def __init__(self, command: str) -> None:
        self.deadline = math.inf
        self.failure: str | None = None
        """A message for the user about the latest failure. A successful run clears it."""
        self._command = command
        self._queue: deque[Record] = deque(maxlen=MOST_QUEUED)
        self._running: dict[subprocess.Popen[bytes], float] = {}

    def add(self, event: Record) -> None:
        if len(self._queue) == MOST_QUEUED:
            self.failure = "The on-event command is too slow, and misses events"
        self._queue.append(event)

    def step(self, now: float) -> None:
        for process, started in list(self._running.items()):
            if (status := process.poll()) is not None:
                del self._running[process]
                self.failure = _failure(status) if now - started < LONGEST_SECONDS else _TOO_LONG
            elif now - started >= LONGEST_SECONDS:
                _kill(process)
        while self._queue and len(self._running) < MOST_RUNNING and not self._holds_up_next(now):
            self._start(now)
        pause = _POLL_SECONDS if self._holds_up_next(now) else 10 * _POLL_SECONDS
        self.deadline = now + pause if self._running else math.inf

    def close(self, now: float) -> None:
        """Kills the slow runs, starts as many queued ones as may run at once, and drops the rest.

        Recent runs are left to finish, since the last alert often comes as the panel closes.
        """
        for process, started in list(self._running.items()):
            if process.poll() is not None or now - started >= SLOW_SECONDS:
                _kill(process)
                del self._running[process]
        while self._queue and len(self._running) < MOST_RUNNING:
            self._start(now)
        self._queue.clear()
        self.deadline = math.inf

    def _holds_up_next(self, now: float) -> bool:
        return any(now - started < ORDER_SECONDS for started in self._running.values())

    def _start(self, now: float) -> None:
        line = json.dumps(self._queue.popleft()) + "\n"
        try:
            # A pipe could fill up if the command never read it, so use an unnamed file.
            with tempfile.TemporaryFile() as stdin:
                stdin.write(line.encode())
                stdin.seek(0)
                # In a session of its own, it has no terminal to draw on or take keys from.
                process = subprocess.Popen(
                    self._command,
                    shell=True,
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            self.failure = f"The on-event command could not start: {cause(error)}"
        else:
            self._running[process] = now


def _failure(status: int) -> str | None:
    if status == _NOT_FOUND:
        return "The on-event command was not found"
    return f"The on-event command failed with status {status}" if status else None


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
