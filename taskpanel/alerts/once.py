"""Lets the open panels agree which of them sends each alert."""

import os
import threading
from contextlib import suppress

from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.system import tmux

_FILE = "alerts.json"
_LOCK_SECONDS = 0.25
_MOST_KEPT = 500
# tmux can drop a notification from a window that is not on screen, and a session with no terminal
# cannot even ring. Such a panel therefore lets the others go first.
_DELAYS = {"on screen": 0.0, "hidden": 0.3, "detached": 0.6}
_POLL_SECONDS = 0.02


class SentAlerts:
    """Records in a shared file which panel sent each recent alert, so that only one sends it."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._folder = clock, StateFolder("")
        self._own_name = os.urandom(8).hex()

    def claim(self, key: object, seconds: float) -> bool:
        """Reserves an alert for this panel, and returns whether this panel should send it.

        It returns False if another panel has reserved this key in the last `seconds`. If the file
        cannot be used, it returns True, since two alerts are better than none.
        """
        # Loading filelock takes 40 ms, which a panel that never alerts can save.
        from filelock import FileLock

        name, now = name_for(repr(key)), self._clock.wall()
        with suppress(OSError):
            self._folder.make()
            with FileLock(self._folder.path / "alerts.lock", _LOCK_SECONDS):
                sent = self._folder.read(_FILE, dict[str, object]())
                match sent.pop(name, None):
                    case [float(at), sender] if sender != self._own_name:
                        if abs(now - at) < seconds:
                            return False
                kept = dict(list(sent.items())[-_MOST_KEPT:]) | {name: [now, self._own_name]}
                self._folder.write(_FILE, kept)
        return True


class HeadStart:
    """Delays an alert if our tmux pane is not on screen, so that a visible panel sends it first.

    It asks tmux on another thread.
    """

    def __init__(self, now: float) -> None:
        self._began = now
        self._delay: float | None = 0.0
        if tmux.is_inside() and (pane := os.environ.get("TMUX_PANE")):
            self._delay = None
            threading.Thread(target=self._ask, args=[pane], daemon=True).start()

    def due(self, now: float) -> float:
        return now + _POLL_SECONDS if self._delay is None else self._began + self._delay

    def _ask(self, pane: str) -> None:
        try:
            self._delay = _DELAYS[tmux.visibility(pane)]
        except TaskpanelError:
            self._delay = 0.0
