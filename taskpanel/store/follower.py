"""Chooses the list to show as agents start, move and end, and publishes a view of it."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from taskpanel.agents.lists.choice import Choice, FoundBy, Request, resolve
from taskpanel.agents.model import Agent, AgentProgress, KnownList, progress_of, urgency
from taskpanel.history.archive import History, last_statuses
from taskpanel.ledger.finding import similar_names
from taskpanel.settings.model import Remote, Settings
from taskpanel.store.engine import WatchedList
from taskpanel.store.feed import AgentFeed
from taskpanel.store.inbox_feed import InboxFeed
from taskpanel.store.reset import ListPolicy, ResetPolicy
from taskpanel.store.store import Store
from taskpanel.store.view import Departure, LeftBehind, ListSnapshot, View
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import TaskTable

if TYPE_CHECKING:
    from taskpanel.remotes.link import Connections
    from taskpanel.shapes import Record
    from taskpanel.store.work_feed import WorkFeed

# Searching the old lists takes at most this share of the time, however many there are.
_SEARCH_SHARE = 0.01
_NO_LIST = ListSnapshot(loaded=True)


@lru_cache(maxsize=1)
def _not_carried(old: TaskTable, new: TaskTable) -> int:
    carried = {entry.task.subject for entry in new.entries}
    return sum(not (e.task.is_completed or e.task.subject in carried) for e in old.entries)


class _ListChooser:
    """Chooses the list for a request, and searches the old lists only when that may change it."""

    def __init__(self, store: Store, first: Request) -> None:
        self.choice = Choice(None, first.found_by)
        self.deadline = math.inf
        self._store, self._first = store, first
        self._answers: dict[Request, Choice] = {}
        """The last choice for the panel's own request, and for the one that the user browses."""
        self._lists: list[KnownList] = []
        self._similar: tuple[str, ...] = ()
        self._searched_for: object = None
        self._searched_scan = self._resolved_scan = 0
        self._search_at = 0.0

    def choose(self, request: Request, feed: AgentFeed) -> Choice:
        agents, now = feed.machine.agents, self._store.clock.now()
        last = self._answers.get(request)
        shape = request, {(agent.id, agent.list.ref, agent.has_used_list) for agent in agents}
        is_settled = bool(last and last.agent and last.agent.has_used_list and not last.doubt)
        is_stale = not is_settled and feed.scans != self._searched_scan
        if shape != self._searched_for or (is_stale and now >= self._search_at):
            self._search(feed, request, last)
            self._searched_for, is_stale = shape, False
        elif feed.scans == self._resolved_scan:
            return self.choice
        self._resolved_scan = feed.scans
        self.deadline = self._search_at if is_stale else math.inf
        choice = resolve(request, agents, self._lists, last, self._store.clock.wall())
        if choice.ref == request.ref and self._similar:
            choice = choice._replace(similar=self._similar)
        self.choice = choice
        self._answers = {self._first: self._answers.get(self._first, choice), request: choice}
        return choice

    def _search(self, feed: AgentFeed, request: Request, last: Choice | None) -> None:
        began = self._store.clock.now()
        self._lists = feed.machine.candidates(request, last.ref if last else None)
        ref = request.ref
        is_awaited = request.found_by is FoundBy.NAMED and ref and not os.path.exists(ref.path)
        self._similar = similar_names(ref) if ref and is_awaited and ref.is_writable else ()
        took = self._store.clock.now() - began
        self._search_at = began + max(self._store.timing.gather, min(took / _SEARCH_SHARE, 5.0))
        self._searched_scan = feed.scans


class Follower:
    """Keeps `view` up to date with the list that a request leads to, and with the agents.

    Only the store calls `wanted`, `receive` and `crashed`. Any thread may call the rest.
    """

    def __init__(
        self,
        store: Store,
        request: Request,
        settings: Settings,
        history: History | None = None,
        *,
        all_lists: bool = False,
    ) -> None:
        self.request, self.settings, self.history = request, settings, history
        self.clock = store.clock
        self.view = View(Choice(None, request.found_by), ListSnapshot())
        self.listener: Callable[[View], object] = lambda _: None
        """Called on the store's thread with each new view, so it must not block."""
        self.remotes: Connections | None = None
        self._store, self._all_lists, self._asked = store, all_lists, request
        self._browsing = Request(request.cwd, request.project, found_by=FoundBy.BROWSED)
        self._chooser = _ListChooser(store, request)
        self._hold: str | None = None
        self._wants_work = self._is_panel = False
        self._work: WorkFeed | None = None
        self._inbox: InboxFeed | None = None
        self._dismissed: Departure | None = None
        self._hosts: Sequence[Remote] = ()

    @property
    def deadline(self) -> float:
        return min(self._chooser.deadline, self._inbox.deadline if self._inbox else math.inf)

    def start(self) -> None:
        self._store.add(self)

    def stop(self) -> None:
        self._store.remove(self)
        if self._inbox:
            self._inbox.mark_seen()
        if self.remotes:
            self.remotes.disconnect()

    def browse(self, ref: ListRef | None) -> None:
        """Shows this list from now on, or with None returns to the original request."""
        self._ask(self._browsing._replace(ref=ref) if ref else self.request)

    def browse_agent(self, agent: Agent) -> None:
        """Shows this agent's list, and follows the agent if it moves to another."""
        self._ask(self._browsing._replace(agent_id=agent.id))

    def go_back(self) -> None:
        """Shows the previous list, or if the user is browsing, returns to the original request."""
        self.browse(self.view.previous if self._asked is self.request else None)

    def open_all_lists(self, wanted: bool) -> None:
        """Starts or stops reading every agent's list, which the board needs for their progress."""
        self._all_lists = wanted
        self._store.wake()

    def follow_work(self) -> None:
        """From now on, views also have the edits, commands and checks of the sessions shown."""
        self._wants_work = True
        self._store.wake()

    def follow_inbox(self, *, for_panel: bool) -> None:
        """From now on, views mark the agents whose results the user has not seen.

        With `for_panel`, they also keep the agents that died, and a finished list that should stay.
        """
        self._inbox = InboxFeed(self._store, self.settings, keeps_gone=for_panel)
        self._is_panel = for_panel
        self._store.wake()

    def dismiss_list(self) -> None:
        """Stops showing the cleared list that stays on screen because a check still fails."""
        self._dismissed = self.view.snapshot.departure
        self._store.wake()

    def look_at(self, agent: Agent | None) -> None:
        """Marks this agent's result as seen. None means that the user has looked away."""
        if self._inbox:
            self._inbox.looked_at.put(agent)
            self._store.wake()

    def follow_remotes(
        self, remotes: Sequence[Remote], on_event: Callable[["Record"], object] | None = None
    ) -> None:
        """Adds these remotes' agents to the views, whenever all agents are shown."""
        self._hosts, self._on_event = remotes, on_event

    def hold_reset(self, reason: str | None) -> None:
        self._hold = reason
        self._store.wake()

    def toggle_keep(self) -> None:
        if ref := self.view.choice.ref:
            self._store.toggle_keep(ref)

    def wanted(self) -> list[WatchedList]:
        feed = self._feed = self._store.agent_feed(self.settings)
        feed.seeks_unmatched |= self._all_lists
        choice = self._chooser.choose(self._asked, feed)
        if self._inbox:
            self._inbox.step(feed.machine)
        others = [a.list for a in self._agents(feed) if self._all_lists and a.has_used_list]
        if self._work and self._all_lists:
            others += map(KnownList, self._work.claimed_lists(feed.machine.agents))
        if choice.agent and choice.agent.left_behind:
            others.append(KnownList(choice.agent.left_behind))

        def want(known: KnownList) -> WatchedList:
            statuses = partial(last_statuses, known.ref, settings=self.settings)
            return WatchedList(known, partial(feed.machine.open, known.ref), statuses)

        wanted = list(map(want, others))
        if choice.list:
            wanted.append(want(choice.list)._replace(policy=self._policy(choice), hold=self._hold))
        return wanted

    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None:
        view = self._with_remotes(self._with_work(self._bare_view(lists)))
        self._publish(self._with_list(self._inbox.added_to(view) if self._inbox else view))

    def _bare_view(self, lists: Mapping[ListRef, ListSnapshot]) -> View:
        """Returns the chosen list and this machine's agents. A cleared list still has its tasks."""
        choice, old, feed = self._chooser.choice, self.view, self._feed
        snapshot = lists[choice.ref] if choice.ref else _NO_LIST
        previous = old.previous
        if choice.ref != old.choice.ref:
            # A list that never showed a task is not worth going back to.
            previous = old.choice.ref if old.snapshot.total or old.snapshot.departure else previous
            if previous and choice.ref and previous.key == choice.ref.key:
                previous = None
        ref = choice.agent.left_behind if choice.agent else None
        count = _not_carried(lists[ref].table, snapshot.table) if ref else 0
        return View(
            choice,
            snapshot.with_finished_list(),
            previous,
            LeftBehind(ref, count) if ref and count else None,
            tuple(_progress(agent, lists) for agent in self._agents(feed)),
            lists,
            feed.machine.notices,
            sessionless=tuple(map(AgentProgress, feed.unmatched if self._all_lists else ())),
        )

    def _agents(self, feed: AgentFeed) -> Sequence[Agent]:
        return (*feed.machine.agents, *self._inbox.gone) if self._inbox else feed.machine.agents

    def _with_remotes(self, view: View) -> View:
        is_wanted = self._all_lists or self.request.means_no_list
        if not (self.remotes or (self._hosts and is_wanted)):
            return view
        # The first frame of a list does not wait for these to load.
        from taskpanel.remotes.link import Connections, Link
        from taskpanel.work.session import SessionWork

        self.remotes = self.remotes or Connections(
            {e.name: Link(e, self.clock, self._store.wake, self._on_event) for e in self._hosts}
        )
        if is_wanted:
            self.remotes.connect()
        else:
            self.remotes.disconnect()
        states = {name: link.state for name, link in self.remotes.links.items()}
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

    def _with_work(self, view: View) -> View:
        if not (self._wants_work and (view.agents or view.choice.list or self._work)):
            return view
        # The first frame does not wait for this to load.
        from taskpanel.store.work_feed import WorkFeed

        self._work = self._work or WorkFeed(self._store, self.settings, self.history)
        return self._work.added_to(view, self._feed.scans, all_agents=self._all_lists)

    def _with_list(self, view: View) -> View:
        """Takes a cleared list off the view, unless `no_reset` is set or a check still fails."""
        on_disk = view.lists[view.choice.ref] if view.choice.ref else _NO_LIST
        if view.snapshot is on_disk or (self._is_panel and self.settings.no_reset):
            return view
        sessions = (*view.sessions, *(each.session for each in view.claimed.values()))
        is_shown = self._is_panel and on_disk.departure is not self._dismissed
        if is_shown and any(each and each.evidence.failures for each in sessions):
            return replace(view, is_kept_for_failure=True)
        return replace(view, snapshot=on_disk, claimed={})

    def crashed(self, error: Exception) -> None:
        self._publish(replace(self.view, snapshot=replace(self.view.snapshot, crash=error)))

    def _ask(self, request: Request) -> None:
        self._asked = request
        self._store.wake()

    def _policy(self, choice: Choice) -> ListPolicy | None:
        # A file does not say who ticked a box or when, so history learns that from transcripts.
        if self.history is None or (choice.ref and choice.ref.is_file):
            return None
        # Browsing must not delete. A list that is already complete is reset only if the user named
        # it by its id.
        is_named = choice.found_by is FoundBy.NAMED
        reset = ResetPolicy.ALWAYS if is_named else ResetPolicy.IF_SEEN_TO_FINISH
        if choice.is_elsewhere or not self.settings.resets:
            reset = ResetPolicy.NEVER
        return ListPolicy(self.history, reset, self.settings.reset_delay)

    def _publish(self, view: View) -> None:
        if view != self.view:
            self.view = view
            self.listener(view)


def _progress(agent: Agent, lists: Mapping[ListRef, ListSnapshot]) -> AgentProgress:
    if snapshot := lists.get(agent.list.ref):
        return progress_of(agent, snapshot.table, snapshot.outdated)
    return progress_of(agent, None if agent.has_used_list else _NO_LIST.table)
