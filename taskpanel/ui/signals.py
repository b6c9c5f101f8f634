"""What reaches a user who is not looking: the alerts, and the terminal's title."""

from taskpanel.alerts import Alerts, terminal_title
from taskpanel.ui.panel import Panel

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Signals:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._alerts = Alerts(panel.settings, panel.follower.clock, panel.write)
        self._title: str | None = None

    @property
    def due_in(self) -> float:
        return self._alerts.deadline - self._panel.follower.clock.now()

    def send(self, *, all_agents: bool) -> None:
        panel = self._panel
        self._alerts.take(panel.view, all_agents=all_agents)
        panel.alert_failure = self._alerts.failure
        title = terminal_title(panel.view, all_agents)
        if panel.view.snapshot.loaded and title != self._title:
            panel.write(f"{_SAVE_TITLE * (self._title is None)}\x1b]2;{title}\x1b\\")
            self._title = title

    def close(self) -> str:
        """What to write once the app has given the terminal back."""
        self._alerts.close()
        # A terminal that keeps no earlier title is at least not left with a stale state.
        return "" if self._title is None else f"\x1b]2;\x1b\\{_RESTORE_TITLE}"
