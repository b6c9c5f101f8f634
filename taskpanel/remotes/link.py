"""Follows a remote's agents through a link that reconnects, or asks remotes one question."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from threading import Thread
from typing import NamedTuple

from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.remotes import messages
from taskpanel.remotes.messages import MOST_AGENTS, HostReport, Message, RemoteAgent
from taskpanel.remotes.transport import Stop, ask_each, messages_from
from taskpanel.settings.model import Remote
from taskpanel.shapes import Record

# A silent host is shown as lost before its link is dropped, since it may only be slow.
_MARK_SECONDS, _DROP_SECONDS = 8.5, 20.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
# A remote's first report has to read its transcripts.
_REPORT_SECONDS = 120.0


class HostState(NamedTuple):
    agents: tuple[RemoteAgent, ...] = ()
    trouble: str | None = None
    """Why the host is out of reach."""
    warning: str | None = None
    stream_pid: int = 0
    """The pid of the stream's process on that host. It means nothing on this machine."""

    def lost(self, trouble: str | None) -> "HostState":
        return HostState(tuple(each.out_of_reach() for each in self.agents), trouble)


@dataclass
class Link:
    remote: Remote
    _clock: Clock
    _on_change: Callable[[], object]
    _on_event: Callable[[Record], object] | None = None
    """If given, this is called with each change to the remote's tasks."""
    state: HostState = field(default_factory=HostState)
    """The remote's latest agents. Any thread may read this, since it is replaced whole."""

    def run(self, stop: Stop) -> None:
        """Keeps the link up until `stop` is set, and then ends the processes that it started."""
        pause = _FIRST_PAUSE
        while not stop.is_set():
            began = self._clock.now()
            try:
                self._follow(stop)
            except TaskpanelError as error:
                self._publish(self.state.lost(str(error)))
            except Exception as error:
                # Whatever a remote sends, its agents must not stay on screen as if they were live.
                logging.getLogger("taskpanel").error("a link failed", exc_info=error)
                self._publish(self.state.lost(f"the link failed: {type(error).__name__}"))
            if self._clock.now() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            stop.wait(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        self._publish(self.state.lost(None))

    def _follow(self, stop: Stop) -> None:
        arguments = ["agents", "--follow", *(["--with-events"] if self._on_event else [])]
        name, heard, shift = self.remote.name, self._clock.now(), 0.0
        listing: Message | None = None
        with closing(messages_from(self.remote, arguments, stop, self._clock)) as stream:
            for message in stream:
                if message:
                    heard, old_shift = self._clock.now(), shift
                    shift = messages.clock_shift(message, self._clock, shift)
                    if self._on_event:
                        for record in message.events:
                            self._on_event(messages.event_in(record, name, shift))
                    # A heartbeat has neither the agents nor the pid.
                    listing = listing if message.agents is None else message
                    if listing is message or shift != old_shift or self.state.trouble:
                        self._publish(_state_of(name, listing or message, shift))
                elif (silence := self._clock.now() - heard) >= _DROP_SECONDS:
                    raise TaskpanelError("it does not answer")
                elif silence >= _MARK_SECONDS and not self.state.trouble:
                    self._publish(self.state.lost("it does not answer"))

    def _publish(self, state: HostState) -> None:
        if state != self.state:
            self.state = state
            self._on_change()


@dataclass
class Connections:
    """Runs each link on a thread of its own, between `connect` and `disconnect`."""

    links: dict[str, Link]
    _connected: ExitStack | None = None

    def connect(self) -> None:
        if self._connected is None:
            stack = self._connected = ExitStack()
            stop = stack.enter_context(closing(Stop()))
            for link in self.links.values():
                thread = Thread(target=link.run, args=[stop], name="taskpanel-link", daemon=True)
                thread.start()
                stack.callback(thread.join)
            stack.callback(stop.set)

    def disconnect(self) -> None:
        """Closes all links, and waits for their threads.

        The remote agents are kept as out of reach, so that a later connection repeats no alert.
        """
        if self._connected:
            self._connected.close()
        self._connected = None


def states_now(remotes: Sequence[Remote]) -> dict[str, HostState]:
    """Asks each remote once, and returns the states by name."""
    states, failures = ask_each(remotes, ["agents"], _state_of)
    return states | {name: HostState(trouble=why) for name, why in failures.items()}


def _state_of(host: str, message: Message, shift: float) -> HostState:
    records = message.agents or []
    too_many = f"only {MOST_AGENTS} of its {len(records)} agents are shown"
    warning = too_many if len(records) > MOST_AGENTS else None
    return HostState(messages.agents_in(records, host, shift), None, warning, message.pid)


def reports_of(
    remotes: Sequence[Remote], since: float, options: Sequence[str]
) -> tuple[dict[str, HostReport], dict[str, str]]:
    """Returns the reports, and the reason for each that is missing, by the remote's name."""
    # We send a duration and not a time, since its clock or its time zone may differ.
    span = f"--since={max(time.time() - since, 0):.0f}s"
    return ask_each(remotes, ["report", span, *options], messages.report_in, _REPORT_SECONDS)
