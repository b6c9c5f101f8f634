"""Reads many transcripts in other processes, while this one stores what they found."""

import gc
import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, cycle
from multiprocessing.connection import Connection

from taskpanel.history.digests import Digest, Job, Reader
from taskpanel.history.model import HistoryError

# A third would mostly wait for the one process that writes, and each takes 30 MB.
READERS = 2
# A pipe holds only about one digest, so a reader would often wait for its turn without a queue.
_MOST_QUEUED = 64


@contextmanager
def read_in_parallel(jobs: Sequence[Job], reader: Reader) -> Iterator[Iterator[Iterator[Digest]]]:
    """Reads the transcripts in other processes, and yields the rows of each, in order.

    Call it on the main thread, and consume the results in order. A reader only writes to its pipe,
    so it cannot outlive us even if we are killed.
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
    """Sends each job's digests, and then None."""
    # At the default of 700, a batch's events would be searched for garbage over and over.
    gc.set_threshold(20_000)
    queued: deque[Future[None]] = deque()
    with suppress(EOFError, ConnectionError), ThreadPoolExecutor(1) as sender:
        for job in pipe.recv():
            for digest in chain(reader.read(job), [None]):
                queued.append(sender.submit(pipe.send, digest))
                while queued and (queued[0].done() or len(queued) > _MOST_QUEUED):
                    queued.popleft().result()
        for sending in queued:
            sending.result()
