"""Runs tmux, and tells which of its panes holds a process.

Every command goes to the server that `$TMUX` names. `status` loads this module, so `subprocess`
is imported only when a command runs.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from taskpanel.errors import TaskpanelError, explained
from taskpanel.system.processes import ancestors

_TIMEOUT_SECONDS = 5.0
_TITLE_TIMEOUT_SECONDS = 1.0
_TITLES_FRESH_SECONDS = 0.4
# A prompt usually changes the title within a second of its call, so we then look more often.
_EAGER_SECONDS, _EAGER_PAUSE_SECONDS = 1.0, 0.1


class Pane(NamedTuple):
    pid: int
    """The process that tmux started in the pane, which is usually a shell."""
    id: str
    session: str
    server_pid: int
    window: str
    """The session's name and the window's number, as in "work:2"."""
    title: str


def is_inside() -> bool:
    return bool(os.environ.get("TMUX"))


def run(*commands: Sequence[str], stdin: bytes = b"", timeout: float = _TIMEOUT_SECONDS) -> str:
    """Runs the commands in one call of tmux, and returns their output."""
    import subprocess

    words = []
    for command in commands:
        # A word that ends in `;` would end the command.
        words += [*(f"{w[:-1]}\\;" if w.endswith(";") else w for w in command), ";"]
    try:
        with explained("cannot run tmux"):
            done = subprocess.run(
                ["tmux", "-u", *words[:-1]], input=stdin, capture_output=True, timeout=timeout
            )
    except subprocess.TimeoutExpired:
        raise TaskpanelError("tmux does not answer") from None
    if done.returncode:
        raise TaskpanelError(f"tmux: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").removesuffix("\n")


def status_text(text: str) -> str:
    """Escapes a command's output, so that tmux's status bar shows it literally."""
    # tmux has named itself to its jobs since 3.2, which also changed how it draws.
    if is_inside() and os.environ.get("TERM_PROGRAM") != "tmux":
        # Every `#[` begins a style there, so a space of no width separates the two.
        return text.replace("#", "##").replace("#[", "#\u200b[")
    # tmux halves a run of `#` as it expands it, unless `[` follows, and again as it draws.
    return re.sub(r"(#+)(\[?)", lambda run: run[1] * (2 if run[2] else 4) + run[2], text)


def panes(timeout: float = _TIMEOUT_SECONDS) -> dict[int, Pane]:
    """Returns the server's live panes, each under the pid of its first process."""
    fields = "#{pane_dead}:#{pane_pid}:#{pane_id}:#{session_id}:#{pid}:#S:#I:#{pane_title}"
    found = {}
    for line in run(["list-panes", "-a", "-F", fields], timeout=timeout).split("\n"):
        # A dead pane keeps its pid, which another process may have by now.
        if line.startswith("0:"):
            _, pid, pane, session, server, name, window, title = line.split(":", 7)
            found[int(pid)] = Pane(int(pid), pane, session, int(server), f"{name}:{window}", title)
    return found


def pane_of(pid: int, among: Mapping[int, Pane]) -> Pane | None:
    """Returns the pane that holds a process.

    Every server has a pane `%1`, so a pane's id in an agent's files proves nothing.
    """
    return next((among[each] for each in (pid, *ancestors(pid)) if each in among), None)


def current_panes() -> dict[int, float]:
    """Maps the pid of each attached client's active pane to the time of its last key press."""
    found: dict[int, float] = {}
    fields = "#{client_control_mode} #{pane_pid} #{client_activity}"
    for line in run(["list-clients", "-F", fields], timeout=_TITLE_TIMEOUT_SECONDS).splitlines():
        is_program, pid, at = line.split()
        # A program that controls tmux, such as iTerm2, can be active with no key pressed.
        found[int(pid)] = max(found.get(int(pid), 0.0), 0.0 if is_program == "1" else float(at))
    return found


def visibility(pane_id: str) -> Literal["on screen", "hidden", "detached"]:
    """Says whether a terminal shows the pane, only another part of its session, or none of it."""
    is_covered = "#{&&:#{window_zoomed_flag},#{!=:#{pane_active},1}}"
    unless_covered = f"#{{?{is_covered},0,#{{window_active_clients}}}}"
    command = ["display-message", "-p", "-t", pane_id, f"{unless_covered} #{{session_attached}}"]
    viewers, _, attached = run(command, timeout=_TITLE_TIMEOUT_SECONDS).partition(" ")
    if viewers != "0":
        return "on screen"
    return "detached" if attached == "0" else "hidden"


def window_of(pid: int) -> str | None:
    """Names the window that holds a process: "2", or "work:2" if there are several sessions."""
    every = panes(_TITLE_TIMEOUT_SECONDS)
    if not (pane := pane_of(pid, every)):
        return None
    has_several = any(each.session != pane.session for each in every.values())
    return pane.window if has_several else pane.window.partition(":")[2]


class _PanesSnapshot(NamedTuple):
    """The panes of one server at one moment."""

    server: str = ""
    at: float = 0.0
    panes: Mapping[int, Pane] = {}

    @classmethod
    def read(cls) -> "_PanesSnapshot":
        server, began = os.environ.get("TMUX", ""), time.time()
        try:
            return cls(server, began, panes(_TITLE_TIMEOUT_SECONDS))
        except TaskpanelError:
            # Count from the failure, so that a frozen server is not asked again at once.
            return cls(server, time.time())

    def is_fresh(self, since: float) -> bool:
        now = time.time()
        is_recent = 0 <= now - self.at < _TITLES_FRESH_SECONDS and not self.at < since <= now
        return is_recent and self.server == os.environ.get("TMUX")

    def title(self, pid: int, since: float) -> str | None:
        pane = pane_of(pid, self.panes) if self.at >= since else None
        return pane.title if pane else None


class BackgroundTitles:
    """Answers `pane_title` from a cache, for a thread that must never wait for tmux.

    A lookup in an old cache starts a refresh on another thread. That thread then calls
    `on_change` with the pids to look up again: those whose answer has changed, and those whose
    `since` is so recent that it soon may.
    """

    def __init__(self, on_change: Callable[[Iterable[int]], None]) -> None:
        self._on_change = on_change
        self._lock = threading.Lock()
        self._listing = _PanesSnapshot()
        self._answers: dict[int, tuple[float, str | None]] = {}
        """By pid, the `since` and the title given for each lookup that awaits the refresh."""

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _background.set(self)
        try:
            yield
        finally:
            _background.reset(token)

    def title(self, pid: int, since: float) -> str | None:
        with self._lock:
            title = self._listing.title(pid, since)
            if _is_recent(since) or not self._listing.is_fresh(since):
                if not self._answers:
                    threading.Thread(target=self._refresh, name="tmux titles", daemon=True).start()
                self._answers[pid] = since, title
        return title

    def _refresh(self) -> None:
        if 0 <= (age := time.time() - self._listing.at) < _EAGER_PAUSE_SECONDS:
            time.sleep(_EAGER_PAUSE_SECONDS - age)
        listing = _PanesSnapshot.read()
        with self._lock:
            self._listing = listing
            answers, self._answers = self._answers, {}
        if changed := [
            pid
            for pid, (since, title) in answers.items()
            if listing.title(pid, since) != title or listing.at < since or _is_recent(since)
        ]:
            self._on_change(changed)


def _is_recent(moment: float) -> bool:
    return 0 <= time.time() - moment < _EAGER_SECONDS


_background: ContextVar[BackgroundTitles | None] = ContextVar("background", default=None)
_last_listing = _PanesSnapshot()


def forget_titles() -> None:
    """Makes the next `pane_title` ask tmux, unless its thread has `BackgroundTitles` in use."""
    global _last_listing
    _last_listing = _PanesSnapshot()


def pane_title(pid: int, since: float = 0.0) -> str | None:
    """Returns the title of the pane that holds a process, or None if that is not known.

    A title that was read before `since`, in seconds since the epoch, is not returned. This waits
    up to a second for tmux, unless the thread has `BackgroundTitles` in use.
    """
    global _last_listing
    if not is_inside():
        return None
    if background := _background.get():
        return background.title(pid, since)
    if not _last_listing.is_fresh(since):
        _last_listing = _PanesSnapshot.read()
    return _last_listing.title(pid, since)
