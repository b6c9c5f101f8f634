"""Holds the stream of one remote's agents on a thread of its own, and reconnects when it ends."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.remotes.connection import Stop, ask_each, messages_from
from taskpanel.remotes.messages import (
    MOST_AGENTS,
    Message,
    RemoteAgent,
    agents_in,
    clock_shift,
    event_in,
)
from taskpanel.settings.model import Remote
from taskpanel.shapes import Record

# A silent link is marked first and dropped later, since a slow machine may still answer.
_MARK_SECONDS, _DROP_SECONDS = 8.5, 20.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class HostState(NamedTuple):
    agents: tuple[RemoteAgent, ...] = ()
    trouble: str | None = None
    """Why the host is out of reach."""
    warning: str | None = None
    stream_pid: int = 0
    """The pid of the stream's process on that host. It means nothing on this machine."""

    def lost(self, trouble: str | None) -> "HostState":
        return HostState(tuple(each.out_of_reach() for each in self.agents), trouble)


class Link:
    def __init__(
        self,
        remote: Remote,
        clock: Clock,
        on_change: Callable[[], object],
        on_event: Callable[[Record], object] | None = None,
    ) -> None:
        """Prepares a link to the remote. `on_change` is called each time that `state` changes.

        If `on_event` is given, it is called with each change to the remote's tasks.
        """
        self.remote = remote
        self.state = HostState()
        """The remote's latest agents. Any thread may read this, since it is replaced whole."""
        self._clock, self._on_change, self._on_event = clock, on_change, on_event
        self._records: list[Record] = []
        self._shift = 0.0

    def start(self, stop: Stop) -> threading.Thread:
        """Starts and returns a thread that keeps the link up until `stop` is set.

        The thread then ends the processes that it started.
        """
        thread = threading.Thread(target=self._run, args=[stop], name="taskpanel-link", daemon=True)
        thread.start()
        return thread

    def _run(self, stop: Stop) -> None:
        pause = _FIRST_PAUSE
        while not stop.is_set:
            began = self._clock.now()
            try:
                self._follow(stop)
            except TaskpanelError as error:
                self._publish(self.state.lost(str(error)))
            except Exception as error:
                # Whatever a remote sends, its agents must not stay on show as if they were live.
                logging.getLogger("taskpanel").error("a link failed", exc_info=error)
                self._publish(self.state.lost(f"the link failed: {type(error).__name__}"))
            if self._clock.now() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            stop.wait(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        self._publish(self.state.lost(None))

    def _follow(self, stop: Stop) -> None:
        arguments = ["agents", "--follow", *(["--with-events"] if self._on_event else [])]
        heard, self._records = self._clock.now(), []
        with closing(messages_from(self.remote, arguments, stop, self._clock)) as messages:
            for message in messages:
                if message:
                    heard = self._clock.now()
                    self._take(message)
                elif (silence := self._clock.now() - heard) >= _DROP_SECONDS:
                    raise TaskpanelError("it does not answer")
                elif silence >= _MARK_SECONDS and not self.state.trouble:
                    self._publish(self.state.lost("it does not answer"))

    def _take(self, message: Message) -> None:
        name = self.remote.name
        shift = clock_shift(message, self._clock, self._shift)
        has_clock_moved, self._shift = shift != self._shift, shift
        if self._on_event:
            for record in message.events:
                self._on_event(event_in(record, name, self._shift))
        if message.agents is not None:
            self._records = message.agents
        elif not (has_clock_moved or self.state.trouble):
            return
        agents = agents_in(self._records, name, self._shift)
        self._publish(HostState(agents, None, _too_many(self._records), message.pid))

    def _publish(self, state: HostState) -> None:
        if state != self.state:
            self.state = state
            self._on_change()


def agents_now(remotes: Sequence[Remote]) -> tuple[list[RemoteAgent], dict[str, str]]:
    """Asks each remote once. Returns all their agents, and any failure or warning by remote."""

    def read(name: str, message: Message, shift: float) -> HostState:
        records = message.agents or []
        return HostState(agents_in(records, name, shift), warning=_too_many(records))

    states, failures = ask_each(remotes, ["agents"], read)
    warnings = {name: state.warning for name, state in states.items() if state.warning}
    return [each for state in states.values() for each in state.agents], failures | warnings


def _too_many(records: list[Record]) -> str | None:
    if len(records) <= MOST_AGENTS:
        return None
    return f"only {MOST_AGENTS} of its {len(records)} agents are shown"
