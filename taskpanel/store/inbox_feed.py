"""Adds to a view what happened while the user was away: unseen results, and agents that died."""

import math
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.operations.state.gone import GoneAgents, failure_stands
from taskpanel.operations.state.seen import SeenMarks, Visits
from taskpanel.settings.model import Settings
from taskpanel.store.store import Store
from taskpanel.store.view import View
from taskpanel.system import tmux

# While a result is unseen, we check this often whether it was seen in its pane or another panel.
_CHECK_SECONDS = 1.5


class InboxFeed:
    """Tracks unseen results and dead agents. Other threads may only add to `looked_at`."""

    def __init__(self, store: Store, settings: Settings, *, keeps_gone: bool) -> None:
        self.deadline = math.inf
        self.gone: list[Agent] = []
        self._store, self._marks, self._visits = store, SeenMarks(store.clock), Visits()
        self._settings = settings
        self._deaths = GoneAgents(store.clock, self._has_failure) if keeps_gone else None
        self._verdicts: dict[str, Future[bool]] = {}
        self.looked_at: SimpleQueue[Agent | None] = SimpleQueue()
        self._selected: Agent | None = None
        self._visited: Future[list[Agent]] | None = None
        self._check_at = -math.inf

    def mark_seen(self) -> None:
        """Marks the agents in `looked_at` as seen. The latest keeps its board row for now."""
        while not self.looked_at.empty():
            agent = self.looked_at.get()
            if agent and agent.unseen:
                self._selected = agent
            elif not (agent and self._selected and agent.id == self._selected.id):
                self._selected = None
            if agent and agent.state == "gone" and self._deaths and not agent.host:
                self._deaths.see(agent)
            elif agent:
                self._marks.see(agent)

    def step(self, machine: Machine) -> None:
        """Updates `gone`, the agents that ended with work unfinished or with an unseen failure."""
        self.mark_seen()
        gone = self._deaths.find(machine) if self._deaths else []
        if self._selected and self._selected.state == "gone" and not self._selected.host:
            gone.append(self._selected._replace(unseen=False))
        # A row is known by its id, which a later process can have too.
        running = {agent.id for agent in machine.agents}
        self.gone = list({each.id: each for each in gone if each.id not in running}.values())

    def added_to(self, view: View) -> View:
        """Returns the view with unseen results marked, and dead agents moved to `view.gone`."""
        if self._visited and self._visited.done():
            for agent in self._visited.result():
                self._marks.see(agent)
            self._visited = None
        gone_ids = {agent.id for agent in self.gone}
        rows = [_with_finished_count(each, view) for each in view.agents]
        # Until now, `view.gone` has only the agents that died on other machines.
        marked = self._marks.marked([*(e for e in rows if e.agent.id not in gone_ids), *view.gone])
        running = tuple(each for each in marked if each.agent.state != "gone")
        selected_id = self._selected.id if self._selected else None
        died = (each for each in marked if each.agent.state == "gone")
        remote = [each for each in died if each.agent.unseen or each.agent.id == selected_id]
        self._schedule_check([each.agent for each in running if each.agent.unseen])
        gone = (*(each for each in rows if each.agent.id in gone_ids), *remote)
        return replace(view, agents=running, gone=gone, just_seen=selected_id)

    def _has_failure(self, agent: Agent) -> bool | None:
        """Reads an ended agent's session on the worker, and returns None until that is done."""
        if agent.id not in self._verdicts:
            read = partial(failure_stands, self._settings, agent)
            self._verdicts[agent.id] = self._store.runtime.submit(read)
        if not (job := self._verdicts[agent.id]).done():
            return None
        del self._verdicts[agent.id]
        return not job.exception() and job.result()

    def _schedule_check(self, unseen: list[Agent]) -> None:
        now = self._store.clock.now()
        if now >= self._check_at:
            self._check_at = now + _CHECK_SECONDS
            here = [agent for agent in unseen if not agent.host]
            if here and self._visited is None and tmux.is_inside():
                self._visited = self._store.worker.submit(self._visits.among, here)
                self._visited.add_done_callback(self._wake_if_visited)
        is_pending = unseen or self.gone or (self._deaths and self._deaths.awaits_exit)
        self.deadline = self._check_at if is_pending else math.inf

    def _wake_if_visited(self, job: Future[list[Agent]]) -> None:
        if job.exception() or job.result():
            self._store.wake()


def _with_finished_count(progress: AgentProgress, view: View) -> AgentProgress:
    """Returns `progress` with `finished` set to the tasks done, if its ledger is now empty."""
    agent = progress.agent
    snapshot = view.lists.get(agent.list.ref)
    if progress.total or snapshot is None or not agent.list.ref.is_writable:
        return progress
    departure, session = snapshot.departure, view.work.get(agent.id)
    if departure and departure.kind != "unseen":
        return progress._replace(finished=departure.count if departure.kind == "finished" else 0)
    # The transcript has the count too, for a reset that no panel saw.
    return progress._replace(finished=session.finished_tasks) if session else progress
