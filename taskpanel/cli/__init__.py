"""Implements the command line. A command's module is imported only when that command runs."""

import errno
import gc
import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from taskpanel.cli.parser import parse
from taskpanel.errors import LockBusy, TaskpanelError
from taskpanel.text import clean

FAILED, LOCK_BUSY, INTERRUPTED, PIPE_CLOSED = 1, 4, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    # If a stream was closed, as by `>&-`, the next file opened would take its descriptor.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (open until the exit)
    # Windows would write to a pipe or a file in its ANSI code page, which lacks most scripts,
    # and would spoil a patch with its own line ends.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace", newline="\n")
    try:
        try:
            with loading():
                options = parse(sys.argv[1:] if argv is None else argv)
            status: int | None = options.run(options)
        finally:
            flush_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    except (TaskpanelError, OSError) as error:
        if _is_closed_pipe(error):
            return PIPE_CLOSED
        print(f"taskpanel: {clean(str(error))}", file=sys.stderr)
        return LOCK_BUSY if isinstance(error, LockBusy) else FAILED
    return status or 0


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EPIPE, errno.EINVAL)
    return isinstance(error, BrokenPipeError)


def flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more at exit, and would report the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


@contextmanager
def loading(variables: Mapping[str, str] = {}) -> Iterator[None]:
    """Speeds up the imports in the block, which take most of a command's time to start.

    `variables` are defaults for the block alone, so that child processes do not inherit them.
    """
    # Imported objects live until the exit, so collecting garbage among them is wasted time.
    gc.disable()
    # pydantic would open every installed package's metadata in search of plugins.
    wanted = {"PYDANTIC_DISABLE_PLUGINS": "__all__", **variables}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        gc.freeze()
        # At the default of 700, a long list would be searched over and over as it is read.
        gc.set_threshold(20_000)
        gc.enable()
