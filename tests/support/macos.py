"""Makes taskpanel take the paths that it takes on macOS, with Linux standing in for the system."""

import psutil
from watchdog import events

from taskpanel.store import observer, watcher
from taskpanel.system import processes


class _RelayOnClose(observer.Relay):
    """Like FSEvents, it tells of a write only when the file is closed."""

    def dispatch(self, event):
        if isinstance(event, events.FileClosedEvent):
            super().dispatch(events.FileModifiedEvent(event.src_path))
        elif type(event) is not events.FileModifiedEvent:
            super().dispatch(event)


def act_as_macos(monkeypatch):
    wanted = [*observer.event_filter(), events.FileClosedEvent]
    monkeypatch.setattr(processes, "_HAS_PROC", False)
    monkeypatch.setattr(watcher, "_new_backend", observer.ObserverBackend)
    monkeypatch.setattr(observer, "event_filter", lambda: wanted)
    monkeypatch.setattr(observer, "Relay", _RelayOnClose)


def start_processes_long_ago(monkeypatch):
    """For tests that backdate an agent's files, or replay old ones, under a new process.

    Without /proc, a process that is younger than its sessions file is taken for another.
    """
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: 1.0)
