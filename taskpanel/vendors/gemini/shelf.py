"""The live agents of one project."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from taskpanel.agents.model import Agent, KnownList, Subagent
from taskpanel.agents.pairing import START_SLACK, Candidate, Pair, Pairing
from taskpanel.agents.provider import Survey
from taskpanel.agents.recent_files import RecentFiles
from taskpanel.agents.vendor import AgentProcess
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at
from taskpanel.system.git import checkout_of
from taskpanel.system.records import brief, field
from taskpanel.vendors.gemini import chat, places, state
from taskpanel.vendors.gemini.turn import ChatEnd, Turn
from taskpanel.vendors.gemini.typed import was_typed_in


class LiveShelf:
    def __init__(self, shelf: Path, clock: Clock) -> None:
        self.path, self._clock = shelf, clock
        self._recent = RecentFiles(shelf / places.CHATS, clock)
        self._pairing = Pairing()
        self._chats: dict[Path, ChatEnd] = {}
        self._earlier: dict[Path, ChatEnd] = {}
        self._notices: set[str] = set()
        self._typed: set[str] = set()
        self._unsettled: list[int] = []

    def follows(self, name: str) -> bool:
        return any(path.name == name for path in self._chats)

    def survey(self, runners: Sequence[AgentProcess], changed: Collection[str] | None) -> Survey:
        self._earlier, self._chats, self._notices = self._chats, {}, set()
        self._unsettled = []
        folder = self._recent.folder
        started = min(runner.process.started for runner in runners) - START_SLACK
        names = sorted(places.chats_among(self._recent.since(started, changed)))
        ends = {
            e.header.session: e for e in self._follow(folder, names) if not e.header.is_subagent
        }
        spans = [self._span(end, is_alone=len(ends) == 1) for end in ends.values()]
        agents = [self._agent(p, ends[p.session.id]) for p in self._pairing.pair(runners, spans)]
        below = [folder / agent.session for agent in agents if agent.subagents]
        return Survey(
            tuple(agents),
            (folder, *below),
            notices=tuple(self._notices),
            unsettled=tuple(self._unsettled),
        )

    def _follow(self, folder: Path, names: list[str]) -> list[ChatEnd]:
        ends = []
        for path in map(folder.joinpath, names):
            try:
                end = self._earlier.get(path) or ChatEnd(path, chat.read_header(path))
            except Unreadable as error:
                self._notices.add(chat.notice(error))
            except FileNotFoundError:
                continue
            else:
                end.catch_up()
                self._chats[path] = end
                ends += [end] if modified_at(path) else []
        return ends

    def _span(self, end: ChatEnd, is_alone: bool) -> Candidate:
        # Not the file's time: each start of the program may add a summary to an old chat.
        span = Candidate(end.header.session, end.header.started, end.turn.at)
        if is_alone or end.prompted is None:
            return span
        if is_typed := span.id in self._typed or was_typed_in(self.path, end.header):
            self._typed.add(span.id)
        return span._replace(is_interactive=is_typed)

    def _agent(self, pair: Pair, end: ChatEnd) -> Agent:
        runner, process, session = pair.agent, pair.agent.process, pair.session.id
        is_current = end.turn.at >= process.started
        subagents, turns = self._subagents(end, process.cwd) if is_current else ((), [end.turn])
        now, is_older = self._clock.wall(), chat.is_whole(end.path)
        states = {state.state_of(turn, runner, now, is_older): turn for turn in turns}
        if runner.is_interactive and any(state.is_new_call(turn, now) for turn in turns):
            self._unsettled.append(process.pid)
        shown = next(s for s in ("waiting", "unknown", "working", "idle") if s in states)
        checkout, updated = checkout_of(process.cwd), modified_at(end.path)
        ref, branch = places.list_ref(session, end.path, self.path), checkout.branch()
        waits, is_busy = shown == "waiting", shown != "idle" and is_current
        return Agent(
            f"{places.KIND}-{process.pid}",
            places.KIND,
            process.cwd,
            checkout.project,
            KnownList(ref, updated, None, checkout.project, branch, is_generated=True),
            session=session,
            branch=branch,
            pid=process.pid,
            process_start=process.start_ticks,
            started=process.started,
            updated=updated,
            state=shown,
            since=end.prompted if shown == "working" else max(states[shown].at, process.started),
            waiting_for=state.described(states[shown].calls, process.cwd) if waits else None,
            activity=state.described(end.turn.calls, process.cwd) if is_busy else None,
            error=end.turn.error if is_current else None,
            turn_started=end.prompted,
            subagents=subagents,
            has_used_list=end.has_planned or ref.path != end.path,
            list_is_guess=pair.is_guess,
            is_interactive=runner.is_interactive,
        )

    def _subagents(self, end: ChatEnd, cwd: Path) -> tuple[tuple[Subagent, ...], list[Turn]]:
        """With the turns that decide the lead's state: while they run, it is their own."""
        calls = [call for call in end.turn.calls if call.get("name") == state.SUBAGENT_TOOL]
        if not calls:
            return (), [end.turn]
        folder = end.path.parent / end.header.session
        names = [n for n in entries(folder) if modified_at(os.path.join(folder, n)) >= end.turn.at]
        # No record ties a call to its chat until it has ended, but they start in order.
        own = sorted(
            self._follow(folder, places.chats_among(names)), key=lambda e: e.header.started
        )
        subagents = tuple(
            Subagent(
                field(call, "id", ""),
                brief(field(chat.arguments(call), "prompt", "")),
                chat.time_of(call),
                state.described(own[index].turn.calls, cwd) if index < len(own) else None,
            )
            for index, call in enumerate(calls)
        )
        calling = [each.turn for each in own if each.turn.calls]
        return subagents, calling or [Turn("thinking", end.turn.at) if own else end.turn]
