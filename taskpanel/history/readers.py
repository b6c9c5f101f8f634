"""Reads many transcripts in other processes, while this one stores what they found."""

import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection

from taskpanel.history.digests import Digest, Job, Reader
from taskpanel.history.model import HistoryError

# A third would mostly wait for the one process that writes, and each takes 30 MB.
READERS = 2


@contextmanager
def read_in_parallel(jobs: Sequence[Job], reader: Reader) -> Iterator[Iterator[Iterator[Digest]]]:
    """Yields each job's digests. Call it on the main thread, and take them in order.

    A reader only writes to its pipe, so it cannot outlive us even if we are killed.
    """
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pipes = []
        # Readers inherit this, so that Ctrl+C is ours alone to answer.
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(READERS):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_read, args=(theirs, reader), daemon=True)
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
                pipes.append(stack.enter_context(ours))
        finally:
            signal.signal(signal.SIGINT, usual)
        with _explaining():
            for first, pipe in enumerate(pipes):
                pipe.send(jobs[first::READERS])
        yield (_received(pipe) for pipe, _ in zip(cycle(pipes), jobs, strict=False))


def _received(pipe: Connection) -> Iterator[Digest]:
    with _explaining():
        yield from iter(pipe.recv, None)


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise HistoryError("a process that read transcripts has ended early") from None


def _read(pipe: Connection, reader: Reader) -> None:
    with suppress(EOFError, ConnectionError):
        for job in pipe.recv():
            for digest in reader.read(job):
                pipe.send(digest)
            pipe.send(None)
