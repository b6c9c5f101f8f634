"""OpenCode 1 and 2: their stores, their processes, and what their log adds to an agent's state.

OpenCode 1 runs a session in the terminal's process. OpenCode 2 runs all of them in one service,
which outlives the terminals. No file names a process, so a terminal is paired by its folder.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import CallStarted, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import State
from taskpanel.agents.transcripts.reading import Reader, Span
from taskpanel.agents.transcripts.turn import Status, status_of
from taskpanel.agents.transcripts.vendor import (
    AgentProcess,
    Finding,
    LoadedSession,
    RunningSession,
    Vendor,
    may_begin_with,
)
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.processes import Process, open_files, program_of
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.opencode import KIND, log, storage, translator
from taskpanel.vendors.opencode.records import Call, Session, StoredMessage
from taskpanel.vendors.opencode.translator import SessionStore, WriteCheck, find_session, open_store

_SERVER_COMMANDS = {"serve", "web", "acp"}
# Only reading a session would tell its size.
_SIZE_ESTIMATE = 2**18
# The last message of an older session has ended, so the session's own time shows any change.
_RECENT_SECONDS = 86_400
# Once it is allowed, any other call of OpenCode 1 ends at once or records that it began.
_SILENT_ACTIONS = ("fetch", "mcp", "other")
# Once it is allowed, such a call of OpenCode 2 ends within `_SETTLE_SECONDS`, or a command starts.
_QUICK_ACTIONS = ("edit", "write", "read", "skill")
_SETTLE_SECONDS = 1.0


class OpenCode(Vendor):
    kind = KIND
    stores_plan_apart = True
    programs = "opencode(-cli)?"
    other_commands = (
        *("agent", "api", "auth", "completion", "db", "debug", "export", "import", "mcp", "models"),
        *("pair", "plugin", "providers", "reload", "service", "session", "stats", "uninstall"),
        *("update", "upgrade"),
    )
    message_box = MessageBox(
        above=r"(\A|^[^┃\n]*\n) *┃\n",
        prompt=" *┃",
        margin=r" *┃(?!.*┃\n)",
        below=r" *┃\n(?! *┃ +Shell\b)( *┃ +\S.*\n)*( *╹|\n)",
        hint="Ask anything.*",
    )

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._database = home / (os.environ.get("OPENCODE_DB") or "opencode.db")
        self._storage = storage.Storage(home / storage.FOLDER)
        self._writes: dict[Path, WriteCheck] = {}
        self._terminals: list[Process] = []
        self._service: Process | None = None
        self._served: dict[str, bool] = {}
        """For each session that was seen busy, whether OpenCode 2's shared service runs it."""
        self._in_storage: set[str] = set()
        """The sessions of the older format that the scan under way has found."""
        self._plans: dict[ListRef, tuple[WriteCheck, Transcript | None]] = {}

    def databases(self) -> list[Path]:
        """Lists OpenCode's database files.

        A build of another channel, such as Nix's, has its own `opencode-CHANNEL.db`.
        """
        names = (n for n in entries(self.home) if n.startswith("opencode-") and n.endswith(".db"))
        paths = dict.fromkeys((self._database, *(self.home / name for name in sorted(names))))
        return list(filter(os.path.exists, paths))

    def _stores(self) -> list[Path]:
        """Lists the places that hold sessions, with the databases first.

        A session that an upgrade copied into a database is thus read from there.
        """
        return [*self.databases(), *filter(os.path.isdir, [self._storage.folder])]

    def _transcript(
        self, path: Path, store: SessionStore, key: str, updated: float, cwd: Path | None
    ) -> Transcript:
        is_recent = self.clock.wall() - updated < _RECENT_SECONDS
        stamp = f"{updated} {store.stamp(key) if is_recent else ''}"
        return Transcript(f"{KIND}:{key}", path, stamp, _SIZE_ESTIMATE, updated, key, cwd)

    def _transcripts(
        self, path: Path, store: SessionStore, found: Iterable[Session]
    ) -> list[Transcript]:
        return [self._transcript(path, store, s.id, s.updated, s.directory) for s in found]

    def transcripts(self) -> list[Transcript]:
        found: dict[str, Transcript] = {}
        for path in self._stores():
            with suppress(Unreadable), open_store(path) as store:
                for key, updated, cwd in sorted(store.listing(), key=lambda row: -row[1]):
                    if key not in found:
                        found[key] = self._transcript(path, store, key, updated, cwd)
        return sorted(found.values(), key=lambda each: each.updated, reverse=True)

    def find(self, start: str) -> Iterable[Transcript]:
        listed = self.transcripts() if may_begin_with("ses_", start) else ()
        return (each for each in listed if may_begin_with(each.session, start))

    def info(self, transcript: Transcript) -> TranscriptInfo:
        with open_store(transcript.path) as store:
            return translator.info_of(store, find_session(store, transcript))

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        return translator.SessionReader(transcript, span)

    def has_plan(self, transcript: Transcript) -> bool:
        with open_store(transcript.path) as store:
            return bool(store.plan(transcript.session).steps)

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        path = self._storage.folder if ref.path.suffix == ".json" else ref.path
        writes, found = self._plans.get(ref) or (WriteCheck(path), None)
        if writes.has_changed():
            try:
                with open_store(path) as store:
                    sessions = filter(None, [store.session(ref.name)])
                    found = next(iter(self._transcripts(path, store, sessions)), None)
            except Unreadable:
                # Its reader will say why, and the plan on show stays.
                unread = Transcript(f"{KIND}:{ref.name}", path, "", _SIZE_ESTIMATE, 0.0, ref.name)
                return unread if os.path.lexists(path) else None
        self._plans[ref] = writes, found
        return found

    def subagents(self, lead: Transcript, since: float = 0.0) -> list[Transcript]:
        with open_store(lead.path) as store:
            found = self._transcripts(lead.path, store, store.children(lead.session, since))
        self._in_storage.update(each.session for each in found if each.path == self._storage.folder)
        return found

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> list[Transcript]:
        named = [
            key for each in self._terminals if each.cwd == cwd for key in _named_sessions(each)
        ]
        problem = None
        found: dict[str, Transcript] = {}
        for path in self._stores():
            if found and path == self._storage.folder:
                break
            try:
                with open_store(path) as store:
                    sessions = [*store.sessions_in(cwd, since), *map(store.session, named)]
                    for each in self._transcripts(path, store, filter(None, sessions)):
                        found.setdefault(each.session, each)
            except Unreadable as error:
                problem = problem or error
        if problem and not found:
            raise problem
        self._in_storage.update(key for key in found if found[key].path == self._storage.folder)
        return list(found.values())

    def processes(self) -> list[AgentProcess]:
        self._note_writes()
        found = [each for each in self.running_programs() if not self._logs_elsewhere(each)]
        services = [each for each in found if "--service" in each.command]
        self._service = min(services, key=lambda each: each.started, default=None)
        # It also starts its own program to install packages and to run language servers.
        pids = {each.pid for each in found}
        self._terminals = [e for e in found if e.parent not in pids and e not in services]
        agents = [
            AgentProcess(
                each,
                _is_interactive(each),
                is_resuming=not {"-c", "--continue"}.isdisjoint(each.command),
            )
            for each in self._terminals
        ]
        if service := self._service:
            held = tuple(LoadedSession(each, service.started) for each in self._busy_in(service))
            agents.append(AgentProcess(service, held=held, is_server=True, is_daemon=True))
        return agents

    def _busy_in(self, service: Process) -> list[Transcript]:
        """Lists the sessions at work in the service, which go on when their terminal has quit."""
        from taskpanel.vendors.opencode.database import opened

        found = []
        for path in self.databases():
            with suppress(Unreadable), opened(path) as database:
                busy = filter(self._is_served, database.busy_sessions(service.started))
                found += self._transcripts(path, database, busy)
        # Only the sessions that do not run in the service need be remembered for long.
        ids = {each.session for each in found}
        self._served = {key: ours for key, ours in self._served.items() if key in ids or not ours}
        return found

    def _is_served(self, session: Session) -> bool:
        """Whether the session ran in the shared service, and not in a `--standalone` terminal.

        A session that was killed with its standalone terminal stays busy in the database.
        """
        if session.id not in self._served:
            span = session.created, session.updated
            self._served[session.id] = not log.had_own_server(self.home, session.directory, *span)
        return self._served[session.id]

    def _logs_elsewhere(self, process: Process) -> bool:
        """Whether the process has the log of another home open."""
        folders = {os.path.dirname(path) for path in open_files(process.pid)}
        logs = {each for each in folders if each.endswith(os.path.join("opencode", log.FOLDER))}
        return bool(logs) and os.path.realpath(self.home / log.FOLDER) not in logs

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        folders = [self.home, self.home / log.FOLDER, self._database.parent]
        if processes and self._storage.folder.is_dir():
            folders += [self._storage.folder / "session", *self._storage.project_folders()]
        while self._in_storage:
            folders += self._storage.live_folders(self._in_storage.pop())
        return folders

    def is_news(self, changed: Collection[str]) -> bool:
        names = tuple(path.name for path in self.databases())
        is_database = all(os.path.basename(path).startswith(names) for path in changed)
        return self._note_writes() or not is_database

    def _note_writes(self) -> bool:
        """Returns whether a database was written since the last call."""
        checks = (self._writes.setdefault(path, WriteCheck(path)) for path in self.databases())
        return bool([check for check in checks if check.has_changed()])

    def refine(self, status: Status, session: RunningSession) -> Status:
        """Corrects the status for permission prompts and retries, using OpenCode's log.

        The database shows a call that awaits permission just like one that runs.
        """
        transcript, turn, process = session.transcript, session.turn, session.process
        if turn.end or turn.last_at is None:
            return status
        reply = self._last_reply(transcript)
        is_served = reply.is_v2 and self._served.get(transcript.session, True)
        if is_served and self._service and status.state == "idle":
            # The turn is older than this terminal, but the service may have run it all along.
            cwd = transcript.cwd or process.process.cwd
            status = status_of(turn, cwd, self._service.started, process.is_interactive)
        if status.state in ("idle", "waiting"):
            return status
        working = Status("working", turn.resumed or turn.started, status.activity)
        if not turn.open_calls:
            reason = self._retry_reason(transcript.session, reply)
            return working._replace(activity=f"Retrying: {reason}") if reason else working
        if not process.is_interactive or "--auto" in process.process.command:
            return working
        if reply.is_v2 and abs(self.clock.wall() - turn.last_at) < _SETTLE_SECONDS:
            return working._replace(is_unsettled=True)
        if reply.is_v2:
            states = {call: self._v2_state(call) for call in turn.open_calls}
        else:
            states = self._v1_states(transcript.session, reply)
        stopped = [call for call, state in states.items() if state != "working"]
        if call := min(stopped, key=lambda each: states[each] != "waiting", default=None):
            return Status(states[call], call.at, status.activity, call)
        return working

    def _last_reply(self, transcript: Transcript) -> StoredMessage:
        with open_store(transcript.path) as store:
            last_ids = store.message_ids(transcript.session)[-translator.LAST_MESSAGES :]
            messages = (store.message(transcript.session, key) for key in reversed(last_ids))
            return next(
                (m for m in messages if m.role == "assistant" or m.is_v2), StoredMessage("", 0.0)
            )

    def _retry_reason(self, session: str, reply: StoredMessage) -> str | None:
        if reply.completed or reply.role != "assistant":
            return None
        if reply.is_v2:
            return reply.retry_reason
        return log.retry_reason(self.home, session, reply.created)

    def _v1_states(self, session: str, reply: StoredMessage) -> dict[CallStarted, State]:
        """Maps each call of OpenCode 1 that may await permission to `waiting` or `unknown`.

        The log has each prompt, but not its answer.
        """
        parts = (each for each in reply.parts if isinstance(each, Call))
        unsure = [c for c in parts if c.status == "running" and c.metadata is None]
        has_asked = log.has_asked(self.home, session, reply.created) if unsure else False
        if has_asked is False:
            return {}
        calls = (translator.call_started(reply, call) for call in unsure)
        return {
            call: "waiting" if has_asked and not _runs_silently(call) else "unknown"
            for call in calls
        }

    def _v2_state(self, call: CallStarted) -> State:
        """Returns the state of an open call of OpenCode 2: working, waiting or unknown.

        That version records no permission prompt, but it logs each command that it starts.
        """
        if call.action == "run":
            has_started = log.has_spawned(self.home, call.target, call.at)
            if has_started is None:
                return "unknown"
            return "working" if has_started else "waiting"
        return "waiting" if call.action in _QUICK_ACTIONS else "unknown"

    def findings(self) -> Iterator[Finding]:
        for path in self.databases():
            from taskpanel.vendors.opencode.database import opened

            try:
                with opened(path) as database:
                    database.check_format()
            except Unreadable as error:
                yield Finding("format", registry.unreadable_notice(KIND, str(error)), is_fault=True)


def _runs_silently(call: CallStarted) -> bool:
    return call.action in _SILENT_ACTIONS or call.tool == "websearch"


def _is_interactive(process: Process) -> bool:
    arguments = program_of(process.command).arguments
    is_server = not _SERVER_COMMANDS.isdisjoint(arguments[:1])
    return "run" not in arguments and (process.has_terminal or is_server)


def _named_sessions(process: Process) -> list[str]:
    words = [half for word in process.command for half in word.split("=", 1)]
    return [value for option, value in pairwise(words) if option in ("-s", "--session")]


VENDOR = OpenCode
