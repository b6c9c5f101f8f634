"""A real tmux on a socket of its own, which no other tmux can be mistaken for."""

import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.programs import require


@contextmanager
def private_tmux(monkeypatch):
    """A function that runs a tmux command for its output. The server ends with the block."""
    program = require("tmux")

    def tmux(*arguments):
        done = subprocess.run([program, "-u", *arguments], capture_output=True, encoding="utf-8")
        return done.stdout.rstrip("\n")

    # A socket's path must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets, monkeypatch.context() as patch:
        patch.setenv("TMUX_TMPDIR", sockets)
        patch.setenv("SHELL", "/bin/sh")
        patch.setenv("LANG", "C.UTF-8")
        try:
            yield tmux
        finally:
            tmux("kill-server")
