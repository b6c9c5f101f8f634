"""A command in a real pty, with an emulator that tells what is on its screen and since when."""

import os
import re
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import pyte

from tests.support.platforms import IS_WINDOWS, skip_on_windows
from tests.support.platforms import TASKPANEL as TASKPANEL

if not IS_WINDOWS:
    import fcntl
    import termios

# Keyboard modes and queries that pyte does not know, and would print or choke on.
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[(?:[<=>][0-9;]*[a-z]|\?[0-9;]*(?:[mnu]|\$p))")
# pyte drops all the text that follows one, where a terminal goes on.
_SPACE_OF_NO_WIDTH = "\u200b".encode()


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self, command, size=(80, 24), env=None, cwd=None):
        skip_on_windows("pty")
        self.output = bytearray()
        self.screen = pyte.Screen(*size)
        self.screen.write_process_input = self.type
        self.rings = []
        self.screen.bell = lambda: self.rings.append(self.painted)
        self._stream = pyte.ByteStream(self.screen)
        self._chunks = SimpleQueue()
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._master, size[::-1])
        self._first_modes = termios.tcgetattr(self._slave)
        # Not the terminal itself: tmux makes that non-blocking, and may leave it full.
        self._woken, self._wake = os.pipe()
        self.started = self.painted = time.monotonic()
        self.process = subprocess.Popen(
            command,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave),
            env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
            cwd=cwd,
            start_new_session=True,
            preexec_fn=_take_terminal,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.hang_up()

    @property
    def text(self):
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        columns = range(self.screen.columns)
        return "\n".join("".join([row[x].data for x in columns]).rstrip() for row in rows)

    @property
    def is_restored(self):
        """Whether the line discipline, the screen, the cursor and the mouse are as they were."""
        self.catch_up()
        last = dict(re.findall(rb"\x1b\[\?(25|1000|1003|1049)([hl])", self.output))
        wanted = {b"25": b"h", b"1000": b"l", b"1003": b"l", b"1049": b"l"}
        return last == wanted and termios.tcgetattr(self._slave) == self._first_modes

    def type(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        termios.tcsetwinsize(self._master, (lines, columns))

    def hang_up(self):
        """Close the terminal, as closing its window does."""
        if self._reader.is_alive():
            os.close(self._wake)
            self._reader.join()
            for descriptor in (self._woken, self._master, self._slave):
                os.close(descriptor)

    def take(self, patience):
        """Put the next piece of output on the screen. False if none comes in time."""
        try:
            self.painted, data = self._chunks.get(timeout=max(patience, 0))
        except Empty:
            return False
        self.output += data
        self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data).replace(_SPACE_OF_NO_WIDTH, b""))
        return True

    def catch_up(self):
        while self.take(0):
            pass

    def until(self, condition, patience=60):
        """When the output came that made `condition` true."""
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"the condition never held:\n{self.text}"
            self.take(0.02)
        return self.painted

    def shows(self, text, patience=60):
        return self.until(lambda: text in self.text, patience)

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def _read(self):
        # Stamped as it comes, so that the emulator's own slowness counts against nobody.
        while self._woken not in select.select([self._master, self._woken], [], [])[0]:
            data = os.read(self._master, 1 << 16)
            self._chunks.put((time.monotonic(), data))
