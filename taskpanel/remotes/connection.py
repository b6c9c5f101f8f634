"""Runs one command on a remote, and reads its messages within limits of size and time."""

import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TypeVar

from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.remotes import serving
from taskpanel.remotes.messages import Message, clock_shift, message_in
from taskpanel.remotes.transport import command_for, running, why_ended
from taskpanel.settings.model import Remote

T = TypeVar("T")

LONGEST_LINE = 32 << 20
_CHUNK_BYTES, _STDERR_BYTES = 1 << 16, 4096
_LONGEST_WAIT_SECONDS = 1.0
_EXIT_SECONDS = 1.0
# After each read we rest this many times the CPU time that it cost, so that a remote that floods
# us cannot hold up the board or the other links. The shortest rest limits the repaints.
_REST_FACTOR, _SHORTEST_REST = 9, 0.02


class Stop:
    """A flag that tells threads to stop. It has a descriptor, so `select` can wait for it."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        self._event = threading.Event()

    @property
    def is_set(self) -> bool:
        return self._event.is_set()

    def fileno(self) -> int:
        return self._read

    def set(self) -> None:
        self._event.set()
        os.write(self._write, b"\n")

    def wait(self, seconds: float) -> None:
        self._event.wait(seconds)

    def close(self) -> None:
        os.close(self._read)
        os.close(self._write)


def messages_from(
    remote: Remote,
    arguments: Sequence[str],
    stop: Stop,
    clock: Clock,
) -> Generator[Message | None, None, None]:
    """Runs taskpanel with `arguments` on the remote, and yields its messages until `stop` is set.

    It also yields None at least once a second, so that the caller can check the time. It raises
    `TaskpanelError` with the reason when the command ends or sends too long a line.
    """
    if sys.platform == "win32":
        raise TaskpanelError("a remote cannot be reached from Windows: run taskpanel under WSL")
    command = command_for(remote, [*arguments, "--json", serving.FLAG])
    with running(command) as process, selectors.PollSelector() as selector:
        assert process.stdin and process.stdout and process.stderr
        os.set_blocking(process.stdin.fileno(), False)
        for source in (process.stdout, process.stderr, stop):
            selector.register(source, selectors.EVENT_READ)
        unfinished, stderr, renewed = bytearray(), b"", clock.now()
        while len(selector.get_map()) > 1 and not stop.is_set:
            ready = selector.select(_LONGEST_WAIT_SECONDS)
            began = time.thread_time()
            for key in (key for key, _ in ready if key.fileobj is not stop):
                if not (data := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stderr:
                    stderr = (stderr + data)[-_STDERR_BYTES:]
                else:
                    lines = _whole_lines(unfinished, data)
                    for message in filter(None, map(message_in, lines)):
                        # What came before, such as sshd's banner, explains no later failure.
                        stderr = b""
                        yield message
            if not ready and process.poll() is not None:
                # Some child of it still holds the pipes.
                break
            if clock.now() - renewed >= serving.RENEW_SECONDS:
                renewed = clock.now()
                with suppress(OSError):
                    process.stdin.write(b"\n")
            yield None
            if ready:
                shortest = 0.0 if unfinished else _SHORTEST_REST
                stop.wait(max((time.thread_time() - began) * _REST_FACTOR, shortest))
        if not stop.is_set:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            raise TaskpanelError(why_ended(remote, process.returncode or 0, stderr))


def _whole_lines(unfinished: bytearray, data: bytes) -> list[bytes]:
    """Returns the lines that `data` completes, and leaves the rest in `unfinished`."""
    first, *others = data.split(b"\n")
    unfinished += first
    if len(unfinished) > LONGEST_LINE:
        raise TaskpanelError(f"it sent a line of more than {LONGEST_LINE >> 20} MiB")
    if not others:
        return []
    lines = [bytes(unfinished), *others[:-1]]
    unfinished[:] = others[-1]
    return lines


def ask_each(
    remotes: Sequence[Remote],
    arguments: Sequence[str],
    read: Callable[[str, Message, float], T],
    patience: float = 20.0,
) -> tuple[dict[str, T], dict[str, str]]:
    """Runs taskpanel on all remotes at once. Returns the answers and the failures, by name.

    `read` makes an answer of a remote's name, its first message, and how far our clock is ahead of
    its own. A remote that sends nothing for `patience` seconds has failed.
    """
    clock = Clock()
    deadline = clock.now() + patience

    def ask(remote: Remote) -> T:
        with closing(messages_from(remote, arguments, stop, clock)) as messages:
            for message in messages:
                if message:
                    return read(remote.name, message, clock_shift(message, clock))
                if clock.now() >= deadline:
                    break
        raise TaskpanelError(f"no answer in {patience:.0f} s")

    answers, failures = {}, {}
    with closing(Stop()) as stop, ThreadPoolExecutor(max(len(remotes), 1)) as threads:
        try:
            for name, job in [(each.name, threads.submit(ask, each)) for each in remotes]:
                try:
                    answers[name] = job.result()
                except TaskpanelError as error:
                    failures[name] = str(error)
        finally:
            stop.set()
    return answers, failures
