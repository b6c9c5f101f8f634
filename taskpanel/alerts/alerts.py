"""Sends the alerts that the settings ask for, as a panel's view changes."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

from taskpanel.alerts.event_command import EventCommand
from taskpanel.alerts.once import HeadStart, SentAlerts
from taskpanel.alerts.sequences import BELL, notification
from taskpanel.alerts.settling import AgentChanges, Completions, Deaths
from taskpanel.alerts.wording import message
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.shapes import event_record
from taskpanel.store.events import Change
from taskpanel.store.view import View

# Several agents can call at the same moment, and one bell is enough for them all.
_RING_GAP_SECONDS = 1.0
# An agent completes its list, writes a summary and goes idle. The notification of the list waits
# this long for that.
MERGE_SECONDS = 60.0
# Panels see one event within this time of each other. It matters if the event has no time itself.
_SAME_EVENT_SECONDS = 5.0
_DAY = 86400.0


class _AlertKey(NamedTuple):
    """Identifies an event. Every panel computes the same value for the same event."""

    key: tuple[object, ...]
    seconds: float
    """For this many seconds, another event with the same key counts as this one."""


class _Signal(NamedTuple):
    """A pending notification or bell, delayed so that a visible panel can send it first."""

    event: _AlertKey
    text: str | None
    rings: bool
    head_start: HeadStart


class Alerts:
    """Sends one panel's alerts. It is not thread-safe."""

    def __init__(self, settings: Settings, clock: Clock, write: Callable[[str], object]) -> None:
        """Prepares the alerts that the settings ask for.

        `write` sends a control sequence to the terminal.
        """
        self._settings, self._clock, self._write = settings, clock, write
        self._agents, self._completions = AgentChanges(clock.wall()), Completions()
        self._deaths = Deaths()
        self._sent: SentAlerts | None = None
        self._command: EventCommand | None = None
        self._rang = -math.inf
        self._signals: list[_Signal] = []
        self._completed: dict[str, tuple[float, Change]] = {}
        """The completions whose notification waits for the end of the turn, by the agent's id."""
        self._told_idle: dict[str, float] = {}

    @property
    def deadline(self) -> float:
        """The `clock.now()` at which to call `take` again, or infinity if nothing is pending."""
        return min(
            self._agents.deadline,
            self._completions.deadline,
            self._command.deadline if self._command else math.inf,
            *(due for due, _ in self._completed.values()),
            *(each.head_start.due(self._clock.now()) for each in self._signals),
        )

    @property
    def failure(self) -> str | None:
        """Why the on-event command last failed, or None. A successful run clears it."""
        return self._command.failure if self._command else None

    def take(self, view: View, *, all_agents: bool) -> None:
        settings, now = self._settings, self._clock.now()
        if not (settings.bell or settings.notify or settings.on_event):
            return
        for ref in self._completions.note(view, now, all_agents=all_agents):
            if settings.bell:
                event = _AlertKey(("bell", ref.key), _SAME_EVENT_SECONDS)
                self._signals.append(_Signal(event, None, True, HeadStart(now)))
        own = {agent.id for agent in view.choice.agents}
        agents = [a for a in self._agents.settled(view, now) if all_agents or a.id in own]
        agents += self._deaths.new(view, all_agents=all_agents)
        completions = self._completions.settled(now)
        states = [Change("agent.state", agent, agent.list.ref) for agent in agents]
        for change in completions + states:
            self._queue_command(change)
        if settings.notify:
            self._notify(completions, states, view, now)
        self._send_signals(now)
        if self._command:
            self._command.step(now)

    def close(self) -> None:
        # An agent can complete its list and exit at once, which closes a panel beside it.
        for change in self._completions.settled(math.inf):
            self._queue_command(change)
        if self._command:
            self._command.close(self._clock.now())

    def _notify(
        self, completions: list[Change], states: list[Change], view: View, now: float
    ) -> None:
        """Queues notifications for completed lists and for agents whose state has changed.

        A list that completes and its agent going idle are merged into one notification.
        """
        told = self._told_idle.items()
        self._told_idle = {key: at for key, at in told if now - at < _SAME_EVENT_SECONDS}
        for change in completions:
            if change.agent is None:
                self._signal(_event_of(change), change, view, now)
            elif change.agent.id not in self._told_idle:
                self._completed[change.agent.id] = now + MERGE_SECONDS, change
        for change in states:
            event, agent = _event_of(change), change.agent
            if agent and agent.state == "idle":
                self._told_idle[agent.id] = now
                if (held := self._completed.pop(agent.id, None)) and not agent.error:
                    change = held[1]._replace(agent=agent)
            elif agent and agent.needs_user and (held := self._completed.get(agent.id)):
                # The user is being called anyway, and may take any time to answer.
                self._completed[agent.id] = math.inf, held[1]
            self._signal(event, change, view, now)
        running = {each.agent.id: each.agent for each in view.agents}
        for key, (due, change) in list(self._completed.items()):
            agent, snapshot = running.get(key), view.lists.get(change.ref)
            if (snapshot and snapshot.done < snapshot.total) or (agent and agent.was_interrupted):
                del self._completed[key]
            elif due <= now or not self._agents.is_in_turn(key):
                del self._completed[key]
                self._signal(_event_of(change), change, view, now)

    def _signal(self, event: _AlertKey, change: Change, view: View, now: float) -> None:
        work = view.work.get(change.agent.id) if change.agent else None
        text = message(change, work.evidence.failing if work else ())
        # With `bell`, the list has already rung.
        rings = not (self._settings.bell and change.type == "list.completed")
        self._signals.append(_Signal(event, text, rings, HeadStart(now)))

    def _send_signals(self, now: float) -> None:
        signals, self._signals, rings = self._signals, [], False
        for signal in signals:
            if signal.head_start.due(now) > now:
                self._signals.append(signal)
            elif self._claim("terminal", signal.event):
                rings = rings or signal.rings
                if signal.text:
                    self._write(notification(signal.text, os.environ))
        if rings and now - self._rang >= _RING_GAP_SECONDS:
            self._rang = now
            self._write(BELL)

    def _queue_command(self, change: Change) -> None:
        command = self._settings.on_event
        if command and self._claim(f"command {command}", _event_of(change)):
            self._command = self._command or EventCommand(command)
            self._command.add(event_record(self._clock.wall(), *change))

    def _claim(self, channel: str, event: _AlertKey) -> bool:
        self._sent = self._sent or SentAlerts(self._clock)
        return self._sent.claim((channel, event.key), event.seconds)


def _event_of(change: Change) -> _AlertKey:
    agent = change.agent
    if agent is None or change.type == "list.completed":
        return _AlertKey((change.type, change.ref.key), _SAME_EVENT_SECONDS)
    if agent.state == "gone":
        # Each panel can take another moment for the time at which the agent went.
        return _AlertKey((agent.id, agent.state, agent.session), _DAY)
    at = agent.own_since
    return _AlertKey((agent.id, agent.state, at), _SAME_EVENT_SECONDS if at is None else _DAY)
