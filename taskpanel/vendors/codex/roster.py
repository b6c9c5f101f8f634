"""The live agents of one home: processes and their threads, put together."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from taskpanel.agents.model import Agent, KnownList, Subagent
from taskpanel.system.git import checkout_of
from taskpanel.vendors.codex.holders import Holder, holders
from taskpanel.vendors.codex.rollouts import ref_of
from taskpanel.vendors.codex.seating import Seating
from taskpanel.vendors.codex.threads import Thread
from taskpanel.vendors.codex.tool import KIND


class Roster:
    def __init__(self, home: Path) -> None:
        self.threads: dict[str, Thread] = {}
        self._home = home
        self._holders: list[Holder] = []
        self._seating = Seating()
        self._ids: dict[str, str] = {}
        """The id that each thread's agent last had."""

    def read(self, changed: Collection[str] | None) -> None:
        known = {str(thread.path) for thread in self.threads.values() if thread.header}
        checks_all = changed is None or not known.issuperset(changed)
        if checks_all:
            self._holders = holders(self._home, self._holders)
        before, self.threads = self.threads, {}
        for holder in self._holders:
            for name, held in holder.threads.items():
                thread = self.threads[name] = before.get(name) or Thread(self._home, name)
                thread.loaded = held.loaded
                if checks_all or str(thread.path) in (changed or ()):
                    thread.read(held.rollout)

    def agents(self, now: float) -> list[Agent]:
        found = {agent.session: agent for agent in self._agents(now)}
        self._ids = {session: agent.id for session, agent in found.items()}
        return list(found.values())

    def _agents(self, now: float) -> Iterator[Agent]:
        shared = [thread for each in self._holders if each.is_daemon for thread in self._of(each)]
        clients = [holder for holder in self._holders if holder.is_client]
        seats = self._seating.assign(clients, [each for each in shared if not _is_of_app(each)])
        shown = set()
        for holder in self._holders:
            pid = holder.process.pid
            threads = self._of(holder) or seats.threads.get(pid, [])
            if threads and not holder.is_server:
                shown.add(thread := _on_screen(threads, now))
                yield self._agent(f"{KIND}-{pid}", thread, holder, now)
        taken = {f"{KIND}-{holder.process.pid}" for holder in self._holders}
        for holder in self._holders:
            for thread in self._of(holder):
                is_watched = thread in seats.doubtful or _is_of_app(thread)
                is_watched |= holder.is_server and not holder.is_daemon
                if thread.header and thread not in shown and (is_watched or thread.is_busy(now)):
                    # One that is left to run in the background is the agent that it was.
                    name = self._ids.get(thread.id, "")
                    name = name if name and name not in taken else f"{KIND}-{thread.id}"
                    agent = self._agent(name, thread, holder, now)
                    # The daemon descends from whichever terminal came first, which would mislead.
                    yield agent._replace(pid=None, process_start="") if holder.is_daemon else agent

    def _of(self, holder: Holder) -> list[Thread]:
        threads = (self.threads[name] for name in holder.threads)
        return [each for each in threads if not (each.header and each.header.lead is not None)]

    def _agent(self, name: str, thread: Thread, holder: Holder, now: float) -> Agent:
        header, process, doing = thread.header, holder.process, thread.doing(now)
        cwd = header.cwd if header and header.cwd else holder.cwd
        checkout, title = checkout_of(cwd), thread.title.read()
        branch = checkout.branch() or (header.branch if header else None)
        ref = ref_of(thread.path)
        return Agent(
            id=name,
            kind=KIND,
            cwd=cwd,
            project=checkout.project,
            list=KnownList(ref, thread.written, title, checkout.project, branch, is_generated=True),
            session=thread.id,
            name=title,
            branch=branch,
            pid=process.pid,
            process_start=process.start_ticks,
            started=thread.loaded if holder.is_server else process.started,
            updated=max(thread.written, thread.loaded),
            state=doing.state,
            since=doing.since,
            waiting_for=doing.waiting_for,
            activity=doing.activity,
            error=doing.error,
            turn_started=thread.turn_started,
            subagents=tuple(self._subagents(thread, now)),
            has_used_list=thread.has_plan,
            is_interactive=not holder.is_unattended,
        )

    def _subagents(self, lead: Thread, now: float) -> Iterator[Subagent]:
        for each in sorted(self.threads.values(), key=lambda each: each.id):
            if each.header and each.header.lead == lead.id and each.is_busy(now):
                started = each.turn_started or each.header.started
                yield Subagent(each.id, each.header.job, started, each.doing(now).activity)


def _is_of_app(thread: Thread) -> bool:
    """Whether an editor or the desktop app began it, and so no terminal need show it."""
    header = thread.header
    return bool(header and not header.is_from_terminal and header.started >= thread.loaded)


def _on_screen(threads: Sequence[Thread], now: float) -> Thread:
    # For an instant a new subagent has a lock and no rollout, just as a new conversation has.
    if any(thread.is_busy(now) for thread in threads):
        threads = [thread for thread in threads if thread.header]
    return max(threads, key=lambda thread: (thread.used, thread.id))
