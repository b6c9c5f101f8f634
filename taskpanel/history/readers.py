"""Reads many transcripts in other processes, while this one stores what they told."""

import copyreg
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from types import MappingProxyType

from taskpanel.agents.events import Cursor, Transcript
from taskpanel.agents.provider import Provider
from taskpanel.agents.registry import make_provider
from taskpanel.clock import Clock
from taskpanel.history.digests import Digest, digest
from taskpanel.history.model import HistoryError

# A third would mostly wait for the one process that writes, and each takes 30 MB.
READERS = 2

Job = tuple[str, Path, Transcript, Cursor | None]


@contextmanager
def journals_of(jobs: Sequence[Job], floor: float) -> Iterator[Iterator[Iterator[Digest]]]:
    """Each job's passages, in order. It is for the main thread, and must be read in that order.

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
                    reader = context.Process(target=_read, args=(theirs, floor), daemon=True)
                    reader.start()
                stack.callback(reader.join)
                stack.callback(reader.kill)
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


def _read(pipe: Connection, floor: float) -> None:
    # A task's read-only mapping cannot be pickled as it is.
    copyreg.pickle(MappingProxyType, lambda mapping: (dict, (dict(mapping),)))  # type: ignore[arg-type, return-value]
    providers: dict[tuple[str, Path], Provider] = {}
    with suppress(EOFError, ConnectionError):
        for kind, home, transcript, cursor in pipe.recv():
            if (kind, home) not in providers:
                providers[kind, home] = make_provider(kind, home, Clock())
            for passage in providers[kind, home].events(transcript, cursor):
                pipe.send(digest(passage, floor))
            pipe.send(None)
