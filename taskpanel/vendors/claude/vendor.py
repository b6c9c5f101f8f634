"""Finds Claude Code's transcripts and running agents.

Each process describes itself in a sessions file, which names its session and gives its state. Only
its list takes a search, which ledgers.py makes.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import Batch, Cursor, Transcript, TranscriptInfo, TurnEnded
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.plans import Plan, PlanSource
from taskpanel.agents.transcripts.reading import LineReader, Reader, Span
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import (
    AgentProcess,
    Catalog,
    Finding,
    LoadedSession,
    RunningSession,
    SubagentStatuses,
    Vendor,
)
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.ledger.finding import USUAL_HOME, config_folder, is_generated, ledger_ref, list_names
from taskpanel.ledger.format import was_used
from taskpanel.system.files import entries, modified_at, read_small
from taskpanel.system.processes import Process, ancestors
from taskpanel.system.records import brief, field, parse_json, read_record
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.text import short_path
from taskpanel.vendors.claude.catalog import LedgerCatalog
from taskpanel.vendors.claude.ledgers import FoundList, ListFinder, SessionList
from taskpanel.vendors.claude.sessions import (
    JsonFiles,
    SessionFile,
    SessionFiles,
    Team,
)
from taskpanel.vendors.claude.state import reported_status, with_team, worker_status
from taskpanel.vendors.claude.task_tools import steps_from
from taskpanel.vendors.claude.transcripts import (
    SUBAGENT_PREFIX,
    checkout_at,
    ending_of,
    find_transcript,
    first_message,
    is_attended,
    newest_first,
    opening_of,
    subagent_files,
    subagent_folders,
    transcripts_folder,
)
from taskpanel.vendors.claude.translator import ClaudeTranslator

_META = ".meta.json"
# These versions keep a subagent's transcript beside its lead's.
_OLD_VERSIONS = ("1.", "2.0.")


class ClaudeVendor(Vendor):
    kind = "claude"
    files = (
        "projects/*/*.jsonl",
        "projects/*/*/subagents/agent-*.jsonl",
        "projects/*/*/subagents/workflows/*/agent-*.jsonl",
    )
    message_box = MessageBox(
        above=r"^─.*\n",
        prompt=r"❯\s",
        margin=r"  |\n",
        below=r"─.*\n(?! *(search prompts|no matching prompt))",
        scrolled=r"\A|^─+ ↑.*\n",
        foreign_hint="Message @",
        parks_cursor=True,
    )
    translator = ClaudeTranslator
    reports_folder = "sessions"

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._last_info: tuple[Transcript, TranscriptInfo] | None = None
        self._sessions, self._list_finder = SessionFiles(home), ListFinder(home)
        self._conversations: dict[object, _Conversation] = {}
        self._writers: dict[ListRef, str] = {}

    def ids_of(self, path: str) -> tuple[str, str]:
        # The key leaves out the project's folder, which changes when the agent enters a worktree.
        stem = os.path.basename(path).removesuffix(".jsonl")
        lead = stem.startswith(SUBAGENT_PREFIX) and _lead_of(Path(path))
        return f"{lead}/{stem}" if lead else stem, stem

    def transcripts(self) -> list[Transcript]:
        found: dict[str, Transcript] = {}
        for each in self.existing(sorted(self.paths(), key=lambda path: path.split(os.sep))):
            # A session can have a transcript in each of two projects.
            key = f"{each.key} {each.path.parent}" if each.key in found else each.key
            found[key] = each._replace(key=key)
        return sorted(found.values(), key=lambda each: each.updated, reverse=True)

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterator[Transcript]:
        below = self.existing(subagent_files(str(lead.path.with_suffix(""))))
        yield from (each for each in below if each.updated >= since)
        with suppress(FileNotFoundError, Unreadable):
            if _version_of(lead.path).startswith(_OLD_VERSIONS):
                folder, session = lead.path.parent, lead.path.stem
                names = (name for name in entries(folder) if name.startswith(SUBAGENT_PREFIX))
                for each in self.existing(folder / name for name in names):
                    if each.updated >= since and opening_of(each.path).get("sessionId") == session:
                        yield each

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        path = ref.path if os.path.lexists(ref.path) else find_transcript(self.home, ref.name)
        return self.transcript_at(path) if path else None

    def info(self, transcript: Transcript) -> TranscriptInfo:
        # Opening a live session asks several times in a row.
        if self._last_info and self._last_info[0] == transcript:
            return self._last_info[1]
        translator = ClaudeTranslator(self._info_from_path(transcript.path), {})
        translator.translate(first_message(transcript.path))
        ending = ending_of(transcript.path)
        info = translator.info._replace(name=ending.name, title=ending.title, branch=ending.branch)
        self._last_info = transcript, info
        return info

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        # A reading from the start learns whose transcript it is on the way.
        is_from_start = not (span.cursor or span.tail or span.is_plan_only)
        info = self._info_from_path(transcript.path) if is_from_start else self.info(transcript)
        return LineReader(transcript.path, ClaudeTranslator, info, span)

    def events(self, transcript: Transcript, cursor: Cursor | None = None) -> Iterator[Batch]:
        batches = super().events(transcript, cursor)
        return self._list_finder.with_lists(batches, transcript.path, cursor or {})

    def processes(self) -> Iterator[AgentProcess]:
        now, sessions = self.clock.wall(), self._sessions
        sessions.read(now)
        files = sessions.agents(now)
        before, self._conversations = self._conversations, {}
        for agent_id, file in sorted(files.items()):
            key = agent_id, file.pid, file.process_start or file.started
            conversation = self._conversations[key] = before.get(key) or _Conversation(self, file)
            report = conversation.update(file, files.values(), sessions)
            process = Process(file.pid, 0, file.process_start, file.started, (), file.cwd, True)
            held = LoadedSession(conversation.transcript, file.started, file.cwd, file.prompted)
            yield AgentProcess(
                process, file.is_interactive, (held,), agent_id=agent_id, self_report=report
            )

    def folders(self, processes: Collection[AgentProcess]) -> Iterator[Path]:
        yield from (self.home / name for name in ("sessions", "teams", "tasks"))
        yield from (self.home / "teams" / team.folder for team in self._sessions.teams)
        for conversation in self._conversations.values():
            yield from conversation.folders

    def running_subagents(self, lead: RunningSession, since: float | None) -> Iterable[Transcript]:
        report: _SelfReport = lead.process.self_report
        if lead.transcript.key != report.conversation.transcript.key:
            return ()
        return self.existing(report.conversation.workers(report.team, since is not None))

    def refine(self, status: Status, session: RunningSession) -> Status:
        report: _SelfReport = session.process.self_report
        is_lead = session.transcript.key == report.conversation.transcript.key
        return (reported_status if is_lead else worker_status)(status, session.turn, report.file)

    def refine_agent(self, agent: Agent, lead: RunningSession, below: SubagentStatuses) -> Agent:
        report: _SelfReport = lead.process.self_report
        file, turn = report.file, lead.turn
        # The status changes a moment before the call that explains it is written.
        is_unexplained = agent.state == "waiting" and not agent.request
        end = agent.turn_end
        if agent.state == "idle" and turn.started and not (end or turn.last_call or turn.message):
            # Pressing Esc before the reply begins writes no record.
            end = TurnEnded("", agent.since or turn.started, is_interrupted=True)
        agent = report.conversation.with_list(agent, report)._replace(
            session=file.id,
            name=file.name or agent.name or (file.job.name if file.job else None),
            pid=None if file.is_foreign else file.pid,
            tmux_pane=file.tmux_pane,
            is_background=file.job is not None,
            ancestors=report.terminal if file.job or file.is_foreign else agent.ancestors,
            waiting_for=(file.waiting_for or None) if is_unexplained else agent.waiting_for,
            is_wait_unexplained=is_unexplained,
            waits_in_own_dialog=is_unexplained and file.waiting_for == "dialog open",
            has_background_shell=file.status == "shell",
            turn_started=file.prompted or agent.turn_started,
            turn_end=end,
            subagents=tuple(
                each._replace(id=each.id.removeprefix(SUBAGENT_PREFIX)) for each in agent.subagents
            ),
        )
        return with_team(agent, file, report.team, turn, below) if report.team else agent

    def has_plan(self, transcript: Transcript) -> bool:
        """Returns False without a search, since `refine_agent` finds an agent's list."""
        return False

    def open_plan(self, ref: ListRef) -> ListSource | None:
        return None if ref.path.suffix == ".jsonl" else TodoFile(ref.path)

    def catalog(self) -> Catalog:
        return LedgerCatalog(self, self._sessions, self._writers)

    def findings(self) -> Iterator[Finding]:
        usual = config_folder(USUAL_HOME)
        if self.home != config_folder() or os.path.realpath(usual) == os.path.realpath(self.home):
            return
        for name in sorted(set(list_names(self.home)).intersection(list_names(usual))):
            here, there = self.home / "tasks" / name, usual / "tasks" / name
            if was_used(there) and os.path.realpath(here) != os.path.realpath(there):
                fact = f"{name} is split between {short_path(self.home)} and {short_path(usual)}"
                advice = "Teammates in tmux panes need it too: tmux setenv CLAUDE_CONFIG_DIR PATH"
                yield Finding("team", fact, advice, True)

    def _info_from_path(self, path: Path) -> TranscriptInfo:
        if not path.name.startswith(SUBAGENT_PREFIX):
            return TranscriptInfo(self.kind, path.stem, ledger_ref(self.home, path.stem))
        lead = _lead_of(path)
        meta = read_record(path.with_suffix(_META)) if lead else {}
        team = field(meta, "teamName", "")
        # In 2.1.87 a teammate's type is its name, and only a subagent has a description.
        is_old_teammate = list(meta) == ["agentType"]
        member = field(meta, "agentType" if is_old_teammate else "name", "")
        return TranscriptInfo(
            self.kind,
            lead,
            ledger_ref(self.home, team or lead or path.stem),
            is_subagent=True,
            member=member if member and (team or is_old_teammate) else None,
            job=brief(field(meta, "description", "") or field(meta, "agentType", "")),
        )


def _lead_of(path: Path) -> str:
    """Returns the session in whose folder a subagent's transcript lies, or ""."""
    match path.parts:
        case (*_, lead, "subagents", _) | (*_, lead, "subagents", "workflows", _, _):
            return lead
    return ""


@lru_cache(maxsize=256)
def _version_of(path: Path) -> str:
    return field(first_message(path), "version", "")


class _SelfReport(NamedTuple):
    """All that a running agent is built from, besides its transcripts."""

    conversation: "_Conversation"
    file: SessionFile
    is_session_guess: bool
    team: Team | None
    terminal: tuple[int, ...]
    """The process that moved it to the background, and that one's ancestors."""
    written: tuple[float, ...]
    """The times of its list, of git's HEAD and of the folders that are watched for it."""


class _Conversation:
    """Follows one process from session to session, and finds each one's files and list."""

    def __init__(self, vendor: ClaudeVendor, file: SessionFile) -> None:
        self.folders: list[Path] = []
        """The folders to watch for its subagents, and for a transcript or a list to appear."""
        self._vendor, self._config = vendor, vendor.home
        self._found: FoundList | None = None
        self._left_behind: ListRef | None = None
        self._begin(file)

    def _begin(self, file: SessionFile) -> None:
        """Starts to follow the session that the process is in now."""
        self._file, self._checkout = file, checkout_at(file.cwd)
        path = transcripts_folder(self._config, file.cwd) / f"{file.id}.jsonl"
        self.transcript = self._vendor.transcript_at(path)
        self._list = SessionList(self._vendor, file)
        self._sought_at: object = None
        self._subagent_folders: list[str] = []
        self._metas = JsonFiles(lambda _path, meta, written: (meta, written))
        self._in_panes: dict[str, str] = {}

    def update(
        self, stated: SessionFile, others: Collection[SessionFile], sessions: SessionFiles
    ) -> _SelfReport:
        """Takes the process's latest sessions file, and finds its transcript."""
        team = next((team for team in sessions.teams if team.is_led_by(stated)), None)
        file = stated if team else self._after_clear(stated, others)
        team = team or next((team for team in sessions.teams if team.is_led_by(file)), None)
        if file.id != self._file.id:
            self._begin(file)
            if self._found and self._found.is_used and self._found.ref.is_writable:
                self._left_behind = self._found.ref
        elif file.cwd != self._file.cwd:
            self._checkout = checkout_at(file.cwd)
        self._file = file
        self.transcript = self._find_transcript()
        paths = (self._found.ref.path if self._found else "", self._checkout.head or "")
        # A daemon descends from whichever terminal started first, so we use the job's own.
        pid = sessions.terminal_pid(file.job) if file.job else None
        terminal = (pid, *ancestors(pid)) if pid else ()
        written = tuple(map(modified_at, (*paths, *self.folders)))
        return _SelfReport(self, file, file is not stated, team, terminal, written)

    def _find_transcript(self) -> Transcript:
        path, job = self.transcript.path, self._file.job
        if job and (job.moved_from or path.stem != self._file.id):
            # A moved conversation gets a transcript of its own only with its next prompt.
            own = path.with_stem(self._file.id)
            path = own if own.exists() or not job.moved_from else path.with_stem(job.moved_from)
        transcript = self._vendor.transcript_at(path)
        if not transcript.stamp:
            # A search looks in every project, so it waits for a sign that there may be a file.
            sign = self._file.updated, self.transcript.stamp, modified_at(self._config / "projects")
            if sign != self._sought_at:
                self._sought_at = sign
                return self._vendor.transcript_at(
                    find_transcript(self._config, self._file.id) or path
                )
        return transcript

    def _after_clear(self, stated: SessionFile, others: Collection[SessionFile]) -> SessionFile:
        """Returns the session file with its session id corrected for a `/clear`.

        Older versions leave the first id in the file. If such an agent is alone in its folder, we
        assume that it writes the newest transcript there.
        """
        if stated.reports_clear or not stated.is_interactive:
            return stated
        others = [other for other in others if other is not stated]
        if any(other.cwd == stated.cwd and other.is_interactive for other in others):
            return stated
        taken = {other.id for other in others}
        for written, session_id, path in newest_first(self.transcript.path.parent):
            if written <= stated.started or session_id == stated.id:
                break
            if session_id == self._file.id:
                return stated._replace(id=session_id)
            opening = opening_of(path)
            if is_attended(opening) and not (opening.get("agentName") or session_id in taken):
                return stated._replace(id=session_id)
        return stated

    def workers(self, team: Team | None, is_delegating: bool) -> Iterator[str]:
        """Yields the transcripts of the subagents that have not ended, and of the teammates."""
        self._subagent_folders = folders = subagent_folders(
            str(self.transcript.path.with_suffix(""))
        )
        metas = (
            os.path.join(f, name) for f in folders for name in entries(f) if name.endswith(_META)
        )
        for meta_path, (meta, written) in self._metas.read(metas).items():
            # In 2.1.87 no file says that a subagent has ended, so it counts during its call only.
            is_open = not (meta.get("finished") or meta.get("stoppedByUser"))
            if is_open and (is_delegating or "requestShape" in meta):
                path = f"{meta_path.removesuffix(_META)}.jsonl"
                # The subagents of a killed process are never marked as ended.
                if max(written, modified_at(path)) >= self._file.started:
                    yield path
        if team:
            yield from self._teammates_in_panes(team)

    def _teammates_in_panes(self, team: Team) -> Iterable[str]:
        """Returns their transcripts, which are top-level ones. They have no sessions files."""
        names = {each.name for each in team.members if each.has_own_pane}
        self._in_panes = {name: path for name, path in self._in_panes.items() if name in names}
        if names - self._in_panes.keys():
            for written, _, path in newest_first(self.transcript.path.parent):
                if written < self._file.started:
                    break
                opening = opening_of(path)
                name = field(opening, "agentName", "")
                if name in names and opening.get("teamName") in (team.name, team.folder):
                    self._in_panes.setdefault(name, path)
        return self._in_panes.values()

    def with_list(self, agent: Agent, report: _SelfReport) -> Agent:
        """Returns the agent with the list that it writes, and updates `folders`."""
        file, team = report.file, report.team
        found = self._found = self._list.find(file, team, self.transcript.path)
        self.folders = list(map(Path, self._subagent_folders))
        if not self.transcript.stamp:
            self.folders.append(self._config / "projects")
        if not found.is_used or found.is_guess:
            own = ledger_ref(self._config, team.folder if team else file.id)
            self.folders += [own.path, found.ref.path]
        known = agent.list._replace(
            ref=found.ref,
            updated=modified_at(found.ref.path),
            agent_name=file.name or agent.name,
            project=self._checkout.project,
            is_generated=is_generated(found.ref.name) or found.ref.name == file.id,
            tool=agent.kind,
        )
        left_behind = self._left_behind or self._list.forked_from
        return agent._replace(
            list=known,
            project=self._checkout.project,
            updated=max(file.updated, agent.list.updated, known.updated),
            has_used_list=found.is_used,
            list_is_guess=found.is_guess or (report.is_session_guess and known.is_generated),
            left_behind=None if left_behind == found.ref else left_behind,
        )


class TodoFile(PlanSource):
    """The file under `todos` in which old versions kept a session's TodoWrite list."""

    def new_plans(self) -> list[Plan]:
        data, status = read_small(self.path)
        todos = parse_json(data)
        if not isinstance(todos, list):
            raise Unreadable("does not hold a list of todos")
        steps, problem = steps_from(todos)
        self.problems = {self.path.name: problem} if problem else {}
        return [Plan(steps, status.st_mtime)]


VENDOR = ClaudeVendor
