"""Builds the command that runs a remote's taskpanel, starts it, and explains why it failed."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from taskpanel.errors import explained
from taskpanel.settings.model import Remote
from taskpanel.text import clean, without_colours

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
_TERMINATE_SECONDS = 1.0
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
def running(
    command: Sequence[str], *, terminal: bool = False
) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a process that is ended when the `with` block ends, or if we are killed first.

    With `terminal`, it shares our terminal. Otherwise it has three pipes and a session of its own,
    so that neither it nor the ssh of a jump host can ask for a password.
    """
    options: dict[str, Any] = {}
    if not terminal:
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options |= {"bufsize": 0, "start_new_session": True}
        options["env"] = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
    with ExitStack() as stack:
        with explained(f"cannot run {command[0]}"):
            process = stack.enter_context(subprocess.Popen(command, **options))
            target = process.pid if terminal else -process.pid
            stack.callback(_kill, process, target)
            # SIGTERM lets ssh give the terminal back as it found it.
            words = ["sh", "TERM" if terminal else "KILL", str(target)]
            guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(guard)
            stack.callback(guard.kill)
        yield process


def _kill(process: "subprocess.Popen[bytes]", target: int) -> None:
    if target > 0:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TERMINATE_SECONDS)
        process.kill()
    else:
        # The group may also hold a ProxyCommand.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def why_ended(remote: Remote, status: int, stderr: bytes) -> str:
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
