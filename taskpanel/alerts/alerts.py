"""Sends the alerts that the settings ask for, as a panel's view changes."""

import math
import os
from collections.abc import Callable

from taskpanel.alerts.event_command import EventCommand
from taskpanel.alerts.sequences import BELL, notification
from taskpanel.alerts.settling import AgentChanges, Completions
from taskpanel.alerts.wording import message
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.shapes import event_record
from taskpanel.store.events import Change
from taskpanel.store.view import View

# A list often completes just as its agent goes idle, and one bell is enough for both.
_RING_GAP_SECONDS = 1.0


class Alerts:
    """Sends one panel's alerts. It must be used from one thread, and no call blocks."""

    def __init__(self, settings: Settings, clock: Clock, write: Callable[[str], object]) -> None:
        """`write` sends a control sequence to the terminal."""
        self._settings, self._clock, self._write = settings, clock, write
        self._agents, self._completions = AgentChanges(clock.wall()), Completions()
        self._command: EventCommand | None = None
        self._rang = -math.inf

    @property
    def deadline(self) -> float:
        """The `clock.now()` at which to call `take` again, or infinity if nothing is pending."""
        of_command = self._command.deadline if self._command else math.inf
        return min(self._agents.deadline, self._completions.deadline, of_command)

    @property
    def failure(self) -> str | None:
        """The last failure of the user's command. A successful run clears it."""
        return self._command.failure if self._command else None

    def take(self, view: View, *, all_agents: bool) -> None:
        settings, now = self._settings, self._clock.now()
        if not (settings.bell or settings.notify or settings.on_event):
            return
        rings = self._completions.note(view, now, all_agents=all_agents) and settings.bell
        own = {agent.id for agent in view.choice.agents}
        changes = self._completions.settled(now) + [
            Change("agent.state", agent, agent.list.ref)
            for agent in self._agents.settled(view, now)
            if all_agents or agent.id in own
        ]
        for change in changes:
            if settings.notify:
                work = view.work.get(change.agent.id) if change.agent else None
                failing = work.evidence.failed if work else ()
                self._write(notification(message(change, failing), os.environ))
                rings = rings or not (settings.bell and change.type == "list.completed")
            self._queue_command(change)
        if rings and now - self._rang >= _RING_GAP_SECONDS:
            self._rang = now
            self._write(BELL)
        if self._command:
            self._command.step(now)

    def close(self) -> None:
        # An agent can complete its list and exit at once, which closes a panel beside it.
        for change in self._completions.settled(math.inf):
            self._queue_command(change)
        if self._command:
            self._command.close(self._clock.now())

    def _queue_command(self, change: Change) -> None:
        if self._settings.on_event:
            self._command = self._command or EventCommand(self._settings.on_event)
            self._command.add(event_record(self._clock.wall(), *change))
