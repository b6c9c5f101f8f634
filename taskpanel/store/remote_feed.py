"""Connects to other machines while all agents are shown, and adds their agents to the view."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Thread

from taskpanel.agents.model import urgency
from taskpanel.remotes.link import Link
from taskpanel.remotes.transport import Stop
from taskpanel.settings.model import Remote
from taskpanel.shapes import Record
from taskpanel.store.store import Store
from taskpanel.store.view import View
from taskpanel.work.session import SessionWork


class RemoteFeed:
    """Keeps the links to the remotes. While the store's thread runs, no other may use it."""

    def __init__(
        self, store: Store, remotes: Sequence[Remote], on_event: Callable[[Record], object] | None
    ) -> None:
        self.links = {each.name: Link(each, store.clock, store.wake, on_event) for each in remotes}
        self._connected: ExitStack | None = None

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

    def added_to(self, view: View) -> View:
        states = {name: link.state for name, link in self.links.items()}
        remote = [each for state in states.values() for each in state.agents]
        running = [each.progress for each in remote if each.progress.agent.state != "gone"]
        by_id = {each.agent.id: each for each in (*view.agents, *running)}
        notices = {name: state.trouble or state.warning for name, state in states.items()}
        return replace(
            view,
            agents=tuple(sorted(by_id.values(), key=lambda each: urgency(each.agent))),
            gone=tuple(each.progress for each in remote if each.progress.agent.state == "gone"),
            work={**view.work, **{r.progress.agent.id: SessionWork(r.evidence) for r in remote}},
            notices=(*(f"{name}: {text}" for name, text in notices.items() if text), *view.notices),
            unreachable={name: state.trouble for name, state in states.items() if state.trouble},
        )
