"""Finds Claude Code's lists, and says whose each is, whether or not its agent still runs."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from taskpanel.agents.model import QUIET_SECONDS, KnownList, Member
from taskpanel.agents.transcripts.vendor import Catalog, Vendor
from taskpanel.ledger.finding import is_generated, ledger_ref, list_names
from taskpanel.ledger.format import folder_name, has_tasks
from taskpanel.system.files import entries, modified_at
from taskpanel.system.processes import is_running
from taskpanel.tasks.source import ListRef
from taskpanel.text import folded
from taskpanel.vendors.claude import ledgers, transcripts
from taskpanel.vendors.claude.ledgers import SLACK_SECONDS, LatestCalls, distance, todos_ref
from taskpanel.vendors.claude.sessions import SessionFiles, Team
from taskpanel.vendors.claude.transcripts import Ending, checkout_at, cwd_of, sessions_in

_SESSION_START = re.compile("[0-9a-f-]{4,}")
# To learn whether a transcript has todos, or wrote a named list, we must search its end.
_TRANSCRIPTS_SEARCHED = 3
_MOST_GUESSES = 5


class LedgerCatalog(Catalog):
    """Looks up the ledgers and todo lists of one home. It reads folders lazily."""

    def __init__(self, vendor: Vendor, sessions: SessionFiles, writers: dict[ListRef, str]) -> None:
        """`writers` keeps the transcript that was found for a named list, between searches."""
        super().__init__(vendor)
        self._config, self._now = vendor.home, vendor.clock.wall()
        self._sessions, self._writers = sessions, writers
        self._killed = {each.id for each in sessions.killed.values()}
        self._has_sessions_folder = os.path.isdir(sessions.folder)
        self._teams = {team.folder: team for team in sessions.teams}
        self._calls: dict[str, LatestCalls] = {}

    def lists(self) -> Iterator[KnownList]:
        refs = (ledger_ref(self._config, name) for name in self._names)
        return (self._describe(ref) for ref in refs if has_tasks(ref.path))

    def lists_by_id(self, start: str) -> Iterator[KnownList]:
        typed = folder_name(start).lower()
        names = [name for name in self._names if name.lower().startswith(typed)]
        # If several match, only their ids are shown, so they need not be described.
        for name in names:
            ref = ledger_ref(self._config, name)
            if len(names) == 1 or name.lower() == typed:
                yield self._describe_named(ref)
            else:
                yield KnownList(ref, modified_at(ref.path), is_generated=is_generated(name))
        for team in self._teams.values():
            if start == team.name or typed == team.folder:
                yield self._describe_named(ledger_ref(self._config, team.folder))
        if _SESSION_START.fullmatch(typed) and not (is_generated(typed) and names):
            for session, path in self._todo_files(typed).items():
                if session not in names:
                    yield self._describe(todos_ref(session, Path(path)))

    def lists_of_project(self, name: str) -> Iterator[KnownList]:
        part = f"-{transcripts.dashed(name).lower()}-"
        # An accent leaves one dash or two, by how it is stored.
        is_vague = "--" in part or not name.isascii()
        for folder in entries(self._config / "projects"):
            if part in f"{folder.lower()}-" or len(folder) > transcripts.LONGEST_NAME or is_vague:
                yield from self._last_in(self._config / "projects" / folder, name)

    def _describe_named(self, ref: ListRef) -> KnownList:
        """Describes a list that the user named, without searching every transcript for it."""
        if is_generated(ref.name) and not ref.name.startswith("session-"):
            transcript = transcripts.find_transcript(self._config, ref.name)
            return self._describe(ref, str(transcript or ""))
        return self._describe(ref, None if is_generated(ref.name) else "")

    def latest_list(self) -> KnownList | None:
        return next(self._written_since(self._names, 0.0), None)

    def named_lists(self, since: float) -> Iterator[KnownList]:
        names = [name for name in self._names if not is_generated(name)]
        return islice(self._written_since(names, since), _MOST_GUESSES)

    def describe(self, ref: ListRef, *, searches: bool = False) -> KnownList | None:
        is_ledger_here = ref.is_writable and ref.path.parent == self._config / "tasks"
        if not (is_ledger_here or (ref.kind == "claude" and self._config in ref.path.parents)):
            return None
        known = self._describe_named(ref)
        if not (searches and known.can_be_given and known.updated and not known.aliases):
            return known
        if ref not in self._writers:
            self._writers.clear()
            self._writers[ref] = self._transcript_of(known, None) or ""
        return self._describe(ref, self._writers[ref])

    def _describe(self, ref: ListRef, transcript: str | None = None) -> KnownList:
        """Returns a list's agent, project and team, and whether its agent has ended.

        `transcript` is the path of its writer's transcript. With None it is searched for, and with
        "" none is read.
        """
        made_up = ref.is_plan or is_generated(ref.name)
        team, updated = self._teams.get(ref.name), modified_at(ref.path)
        known = KnownList(ref, updated, is_generated=made_up, can_be_given=not made_up)
        if ref.path.suffix == ".jsonl":
            transcript = str(ref.path)
        if transcript is None:
            transcript = self._transcript_of(known, team)
        if team:
            cwd = next((each.cwd for each in team.members if each.cwd), None)
            members = tuple(
                Member(each.name, each.color, "idle" if each.is_active is False else "unknown")
                for each in team.members
            )
            project = cwd and checkout_at(cwd).project
            known = known._replace(project=project, aliases=(team.name,), members=members)
        has_left, written = False, known.updated
        if transcript:
            cwd, ending = cwd_of(transcript), Ending(Path(transcript))
            project = checkout_at(cwd).project if cwd else known.project
            known = known._replace(agent_name=ending.name, project=project, branch=ending.branch)
            written = max(written, modified_at(transcript))
            has_left = ending.has_exited if made_up else self._has_left(known, transcript, ending)
        return known._replace(is_abandoned=has_left or self._is_abandoned(known, team, written))

    def _has_left(self, known: KnownList, transcript: str, ending: Ending) -> bool:
        """Whether the agent that last wrote this named list has ended.

        It is False if something else, such as a script, has written the list since.
        """
        calls, session = self._calls_in(transcript).calls, Path(transcript).stem
        if not calls or known.updated > calls[-1].at + SLACK_SECONDS:
            return False
        if ending.has_exited or session in self._killed:
            return True
        is_live = any(each.id == session for each in self._sessions.live.values())
        is_quiet = self._now - modified_at(transcript) > QUIET_SECONDS
        return is_quiet and not is_live and self._has_sessions_folder

    def _is_abandoned(self, known: KnownList, team: Team | None, written: float) -> bool:
        if team and team.lead_process[0]:
            return not is_running(*team.lead_process)
        if known.ref.name in self._killed:
            return True
        # Some agents keep no sessions file, so its absence proves nothing while they write.
        is_quiet = known.is_generated and self._now - written > QUIET_SECONDS
        return bool(is_quiet or (team and team.lead_session)) and self._has_sessions_folder

    def _transcript_of(self, known: KnownList, team: Team | None) -> str | None:
        if team or known.is_generated:
            return self._transcripts.get(team.lead_session if team else known.ref.name)
        if not known.updated:
            return None
        # Whoever wrote this list wrote their transcript then, or later.
        first = bisect_left(self._by_time, (known.updated - SLACK_SECONDS, ""))
        later = [path for _, path in self._by_time[first:]]
        nearby = {*later[:_TRANSCRIPTS_SEARCHED], *later[-_TRANSCRIPTS_SEARCHED:]}
        fits = ((distance(known.ref.path, self._calls_in(path).calls), path) for path in nearby)
        return min((fit for fit in fits if fit[0] is not None), default=(0.0, None))[1]

    def _last_in(self, folder: Path, project_name: str) -> Iterator[KnownList]:
        cwds = (cwd_of(path) for path in sessions_in(folder).values())
        cwd = next(filter(None, cwds), None)
        if not cwd or folded(checkout_at(cwd).project.name) != folded(project_name):
            return
        names = set(self._names)
        for rank, (_, session, path) in enumerate(transcripts.newest_first(folder)):
            own = names.intersection((session, f"session-{session[:8]}"))
            refs = (ledger_ref(self._config, name) for name in sorted(own))
            ref = next((each for each in refs if has_tasks(each.path)), None)
            if not own and rank < _TRANSCRIPTS_SEARCHED:
                if named := ledgers.named_list_of(self._config, self._calls_in(path).calls):
                    ref = named.ref
                elif self._calls_in(path).has_todos:
                    ref = todos_ref(session, Path(path))
            if ref:
                yield self._describe(ref, path)
                return

    def _written_since(self, names: list[str], since: float) -> Iterator[KnownList]:
        """Yields the lists that have tasks and were written since then, the newest first."""
        tasks = os.path.join(self._config, "tasks", "")
        for moment, name in sorted(((modified_at(tasks + n), n) for n in names), reverse=True):
            if moment > since and has_tasks(tasks + name):
                ref = ledger_ref(self._config, name)
                yield self._describe_named(ref) if is_generated(name) else self._describe(ref)

    def _todo_files(self, start: str) -> dict[str, str]:
        """Maps each session whose id starts so to the file that would hold its todos."""
        files = {s: path for s, path in self._transcripts.items() if s.startswith(start)}
        for name in entries(self._config / "todos"):
            session, _, agent = name.removesuffix(".json").partition("-agent-")
            path = os.path.join(self._config, "todos", name)
            if agent and session.startswith(start) and os.path.isfile(path):
                # An old todos file is nearly always `[]`, and then the transcript has the list.
                is_better = agent == session and os.path.getsize(path) > len("[]\r\n")
                files[session] = path if is_better else files.get(session, path)
        return files

    def _calls_in(self, path: str) -> LatestCalls:
        if path not in self._calls:
            self._calls[path] = LatestCalls(self._vendor)
            self._calls[path].read(Path(path))
        return self._calls[path]

    @cached_property
    def _names(self) -> list[str]:
        return [name for name in list_names(self._config) if name == folder_name(name)]

    @cached_property
    def _transcripts(self) -> dict[str, str]:
        """Each transcript's path, by both names that its session's list can have."""
        projects = self._config / "projects"
        found = {s: p for n in entries(projects) for s, p in sessions_in(projects / n).items()}
        return {f"session-{session[:8]}": path for session, path in found.items()} | found

    @cached_property
    def _by_time(self) -> list[tuple[float, str]]:
        return sorted((modified_at(path), path) for path in set(self._transcripts.values()))
