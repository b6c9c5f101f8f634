"""Sends the alerts that the settings ask for, and lets open panels agree which one sends each."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from taskpanel.alerts.event_command import EventCommand
from taskpanel.alerts.settling import AgentChanges, Completions, GoneChanges
from taskpanel.alerts.wording import BELL, message, notification
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.settings.model import Settings
from taskpanel.shapes import event_record
from taskpanel.store.events import Change
from taskpanel.store.view import View
from taskpanel.system import tmux

# Several agents can need the user at once, and one bell is enough for them all.
_RING_GAP_SECONDS = 1.0
# An agent completes its list, writes a summary and goes idle. The notification of the list waits
# this long for that.
MERGE_SECONDS = 60.0
# Panels see one event within this time of each other. It matters if the event has no time itself.
_SAME_EVENT_SECONDS = 5.0
_DAY = 86400.0
_FILE = "alerts.json"
_LOCK_SECONDS = 0.25
_MOST_KEPT = 500
# tmux can drop a notification from a window that is not on screen, and a session with no terminal
# cannot even ring. Such a panel therefore lets the others go first.
_DELAYS = {"on screen": 0.0, "hidden": 0.3, "detached": 0.6}
_POLL_SECONDS = 0.02

_AlertKey = tuple[tuple[object, ...], float]
"""What identifies an event in every panel, and for how many seconds a repeat counts as the same."""


class _SentAlerts:
    """Records in a shared file which panel sent each recent alert, so that only one sends it."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._folder = clock, StateFolder("")
        self._own_name = os.urandom(8).hex()

    def claim(self, channel: str, key: object, seconds: float) -> bool:
        """Reserves an alert for this panel, and returns whether this panel should send it.

        It returns False if another panel has reserved this key in the last `seconds`. If the file
        cannot be used, it returns True, since two alerts are better than none.
        """
        # Loading filelock takes 40 ms, which a panel that never alerts can save.
        from filelock import FileLock

        name, now = name_for(repr((channel, key))), self._clock.wall()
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


class _Signal:
    """A notification or a bell. If our tmux pane is not on screen, it waits for a visible panel."""

    def __init__(self, event: _AlertKey, text: str | None, rings: bool, now: float) -> None:
        self.event, self.text, self.rings, self._began = event, text, rings, now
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


class Alerts:
    """Sends one panel's alerts. It is not thread-safe."""

    def __init__(self, settings: Settings, clock: Clock, write: Callable[[str], object]) -> None:
        """`write` sends a control sequence to the terminal."""
        self._settings, self._clock, self._write = settings, clock, write
        self._agents, self._completions = AgentChanges(clock.wall()), Completions()
        self._gone, self._sent = GoneChanges(), _SentAlerts(clock)
        self._command = EventCommand(settings.on_event or "")
        self._rang = -math.inf
        self._signals: list[_Signal] = []
        self._completed: dict[str, tuple[float, Change]] = {}
        """The completions whose notification waits for the end of the turn, by the agent's id."""
        self._notified_idle: dict[str, float] = {}

    @property
    def deadline(self) -> float:
        """The `clock.now()` at which to call `take` again, or infinity if nothing is pending."""
        return min(
            self._agents.deadline,
            self._completions.deadline,
            self._command.deadline,
            *(due for due, _ in self._completed.values()),
            *(each.due(self._clock.now()) for each in self._signals),
        )

    @property
    def failure(self) -> str | None:
        """Why the on-event command last failed, or None. A successful run clears it."""
        return self._command.failure

    def take(self, view: View, *, all_agents: bool) -> None:
        settings, now = self._settings, self._clock.now()
        if not (settings.bell or settings.notify or settings.on_event):
            return
        for ref in self._completions.note(view, now, all_agents=all_agents):
            if settings.bell:
                event = ("bell", ref.key), _SAME_EVENT_SECONDS
                self._signals.append(_Signal(event, None, True, now))
        own = {agent.id for agent in view.choice.agents}
        agents = [a for a in self._agents.settled(view, now) if all_agents or a.id in own]
        agents += self._gone.new(view, all_agents=all_agents)
        completions = self._completions.settled(now)
        states = [Change("agent.state", agent, agent.list.ref) for agent in agents]
        for change in completions + states:
            self._queue_command(change)
        if settings.notify:
            self._notify(completions, states, view, now)
        self._send_signals(now)
        self._command.step(now)

    def close(self) -> None:
        # An agent can complete its list and exit at once, which closes a panel beside it.
        for change in self._completions.settled(math.inf):
            self._queue_command(change)
        self._command.close(self._clock.now())

    def _notify(
        self, completions: list[Change], states: list[Change], view: View, now: float
    ) -> None:
        """Queues notifications for completed lists and for agents whose state has changed.

        A list that completes and its agent going idle are merged into one notification.
        """
        notified = self._notified_idle.items()
        self._notified_idle = {key: at for key, at in notified if now - at < _SAME_EVENT_SECONDS}
        for change in completions:
            if change.agent is None:
                self._signal(_event_of(change), change, view, now)
            elif change.agent.id not in self._notified_idle:
                self._completed[change.agent.id] = now + MERGE_SECONDS, change
        for change in states:
            event, agent = _event_of(change), change.agent
            if agent and agent.state == "idle":
                self._notified_idle[agent.id] = now
                if (held := self._completed.pop(agent.id, None)) and not agent.error:
                    change = held[1]._replace(agent=agent)
            elif agent and agent.needs_user and (held := self._completed.get(agent.id)):
                # The user is alerted anyway, and may take any time to answer.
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
        self._signals.append(_Signal(event, text, rings, now))

    def _send_signals(self, now: float) -> None:
        signals, self._signals, rings = self._signals, [], False
        for signal in signals:
            if signal.due(now) > now:
                self._signals.append(signal)
            elif self._sent.claim("terminal", *signal.event):
                rings = rings or signal.rings
                if signal.text:
                    self._write(notification(signal.text, os.environ))
        if rings and now - self._rang >= _RING_GAP_SECONDS:
            self._rang = now
            self._write(BELL)

    def _queue_command(self, change: Change) -> None:
        command = self._settings.on_event
        if command and self._sent.claim(f"command {command}", *_event_of(change)):
            self._command.add(event_record(self._clock.wall(), *change))


def _event_of(change: Change) -> _AlertKey:
    agent = change.agent
    if agent is None or change.type == "list.completed":
        return (change.type, change.ref.key), _SAME_EVENT_SECONDS
    if agent.state == "gone":
        # Panels can disagree on when the agent exited, so the key has no time.
        return (agent.id, agent.state, agent.session), _DAY
    at = agent.own_since
    return (agent.id, agent.state, at), _SAME_EVENT_SECONDS if at is None else _DAY
