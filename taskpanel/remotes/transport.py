"""Runs taskpanel on a remote, and reads its messages within limits of size and time."""

import os
import selectors
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any, TypeVar

from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError, explained
from taskpanel.remotes import serving
from taskpanel.remotes.messages import Message, clock_shift, message_in
from taskpanel.settings.model import Remote
from taskpanel.text import clean, without_colours

T = TypeVar("T")

LONGEST_LINE = 32 << 20
_CHUNK_BYTES, _STDERR_BYTES = 1 << 16, 4096
_LONGEST_WAIT_SECONDS = 1.0
_EXIT_SECONDS = 1.0
# After each read we rest this many times the CPU time that it cost, so that a remote that floods
# us cannot hold up the board or the other links. The shortest rest limits the repaints.
_REST_FACTOR, _SHORTEST_REST = 9, 0.02

# None of these weakens a check. They keep the user's ssh config from starting a port forward, a
# command, or a shared connection that would outlive us. An existing one is still used.
_SSH_OPTIONS = (
    *("ControlMaster=no", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no"),
    # These keep our command and its pipes. OpenSSH before 8.7 does not know them.
    *("IgnoreUnknown=*", "StdinNull=no", "SessionType=default", "ForkAfterAuthentication=no"),
)
# ssh gives up on a silent server after 8 s, which is just before we do, so its reason is shown.
_SSH_TIMEOUTS = ("ConnectTimeout=8", "ServerAliveInterval=4", "ServerAliveCountMax=1")
_USAGE_ERROR, _CANNOT_RUN, _NOT_FOUND = 2, 126, 127
_LONGEST_REASON = 200
# Its stdin is a pipe that only we hold, so the `read` returns when we die, even by SIGKILL.
_GUARD = 'read line; kill -s "$1" -- "$2"'
# Agents and tmux get their folders from the user's profile, which only a login shell reads. The
# first PATH is kept, because /etc/profile may reset it. csh cannot take -l with -c.
_LOGIN = (
    'export FIRST_PATH="$PATH"; case $SHELL in ""|*csh|*nologin|*false) SHELL=sh;; esac; '
    'exec "$SHELL" -l -c "$0"'
)


def command_for(remote: Remote, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
    # The remote's shell must see a leading ~/ unquoted.
    home = "~/" if remote.taskpanel.startswith("~/") else ""
    line = home + shlex.join([remote.taskpanel.removeprefix(home), *arguments])
    words = ["sh", "-c", _LOGIN, f'exec env PATH="$FIRST_PATH:$PATH" {line}']
    if remote.transport != "ssh":
        user = ["--user", remote.user] if remote.user else []
        tty = ["-t", "-e", f"TERM={os.environ.get('TERM', 'xterm')}"] if terminal else []
        return [remote.transport, "exec", "-i", *tty, *user, remote.target, *words]
    # With its escape key, ssh could be suspended apart from the board that waits for it.
    own = ["LogLevel=ERROR", "EscapeChar=none"] if terminal else ["BatchMode=yes"]
    options = [*_SSH_OPTIONS, *_SSH_TIMEOUTS, *own]
    flags = ["-t" if terminal else "-T", "-a", "-x", *(w for o in options for w in ("-o", o))]
    return ["ssh", *flags, "--", remote.target, shlex.join(words)]


@contextmanager
def running(command: Sequence[str], *, terminal: bool = False) -> Iterator[Popen[bytes]]:
    """Starts a process that is ended when the `with` block ends, or if we are killed first.

    With `terminal`, it shares our terminal. Otherwise it has three pipes and a session of its own,
    so that neither it nor the ssh of a jump host can ask for a password.
    """
    options: dict[str, Any] = {}
    if not terminal:
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "start_new_session": True}
        options |= {"bufsize": 0, "env": os.environ | {"SSH_ASKPASS_REQUIRE": "never"}}
    with ExitStack() as stack:
        with explained(f"cannot run {command[0]}"):
            process = stack.enter_context(Popen(command, **options))
            target = process.pid if terminal else -process.pid
            stack.callback(_kill, process, target)
            # SIGTERM lets ssh give the terminal back as it found it.
            words = ["/bin/sh", "-c", _GUARD, "sh", "TERM" if terminal else "KILL", str(target)]
            guard = Popen(words, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
            stack.enter_context(guard)
            stack.callback(guard.kill)
        yield process


def _kill(process: Popen[bytes], target: int) -> None:
    if target > 0:
        process.terminate()
        with suppress(TimeoutExpired):
            process.wait(_EXIT_SECONDS)
        process.kill()
    else:
        # The group may also hold a ProxyCommand.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def _why_ended(remote: Remote, status: int, stderr: bytes) -> str:
    """Returns one line that says why the command ended, and what to do if we know."""
    text = without_colours(stderr.decode(errors="replace"))
    last_line = text.strip().rpartition("\n")[2]
    # Docker may give the status 126 for a missing program, and then writes its reason to stdout.
    is_missing = status == _CANNOT_RUN and (not last_line or "not found" in last_line)
    if status == _NOT_FOUND or is_missing:
        return (
            f"{remote.taskpanel} is not found there: install it, "
            "or give its path as `taskpanel` in this remote's settings"
        )
    if status == _USAGE_ERROR and "usage: taskpanel" in text:
        return "its taskpanel is too old: upgrade it there"
    return clean(last_line)[:_LONGEST_REASON] or f"{remote.transport} ended with status {status}"


def advice_for(remote: Remote) -> str:
    """Returns a line of advice, with a command by which the user can try the remote by hand."""
    start = ["ssh"] if remote.transport == "ssh" else [remote.transport, "exec"]
    user = ["--user", remote.user] if remote.user else []
    words = [*start, *user, remote.target, remote.taskpanel, "--version"]
    return f"This must work without asking anything: {shlex.join(words)}"


class Stop(threading.Event):
    """An event that tells threads to stop. It has a descriptor, so `select` can wait for it."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptor, self._write = os.pipe()

    def set(self) -> None:
        super().set()
        os.write(self._write, b"\n")

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._write)


def messages_from(
    remote: Remote, arguments: Sequence[str], stop: Stop, clock: Clock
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
        for source in (process.stdout, process.stderr, stop.descriptor):
            selector.register(source, selectors.EVENT_READ)
        unfinished, stderr, renewed = bytearray(), b"", clock.now()
        while len(selector.get_map()) > 1 and not stop.is_set():
            ready = selector.select(_LONGEST_WAIT_SECONDS)
            began = time.thread_time()
            for key in (key for key, _ in ready if key.fd != stop.descriptor):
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
        if not stop.is_set():
            with suppress(TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            raise TaskpanelError(_why_ended(remote, process.returncode or 0, stderr))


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
    timeout: float = 20.0,
) -> tuple[dict[str, T], dict[str, str]]:
    """Runs taskpanel on all remotes at once. Returns the answers and the failures, by name.

    `read` makes an answer of a remote's name, its first message, and how far our clock is ahead of
    its own. A remote that sends nothing for `timeout` seconds has failed.
    """
    clock = Clock()
    deadline = clock.now() + timeout

    def ask(remote: Remote) -> T:
        with closing(messages_from(remote, arguments, stop, clock)) as messages:
            for message in messages:
                if message:
                    return read(remote.name, message, clock_shift(message, clock))
                if clock.now() >= deadline:
                    break
        raise TaskpanelError(f"no answer in {timeout:.0f} s")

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
