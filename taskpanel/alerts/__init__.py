"""Tells a user who has looked away: by a notification, the bell, the title or a command."""

from taskpanel.alerts.alerts import Alerts
from taskpanel.alerts.wording import terminal_title

__all__ = ["Alerts", "terminal_title"]
