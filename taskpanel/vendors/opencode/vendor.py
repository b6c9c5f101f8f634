"""OpenCode 1 and 2: their stores, their processes, and what their log adds to an agent's state.

OpenCode 1 runs a session in the terminal's process. OpenCode 2 runs all of them in one service,
which outlives the terminals. No file names a process, so a terminal is paired by its folder.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import CallStarted, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import State
from taskpanel.agents.transcripts import vendor
from taskpanel.agents.transcripts.reading import Reader, Span
from taskpanel.agents.transcripts.turn import Status, status_of
from taskpanel.agents.transcripts.vendor import AgentProcess, Finding, LoadedSession, RunningSession
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.processes import Process, open_files, program_of
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.opencode import KIND, log, storage, translator
from taskpanel.vendors.opencode.records import Session, StoredCall, StoredMessage
from taskpanel.vendors.opencode.storage import SessionStore, WriteCheck, open_store

_Query = Callable[[SessionStore], Iterable[Session | None]]

_SERVER_COMMANDS = {"serve", "web", "acp"}
# A session's size is not known without reading it.
_SIZE_ESTIMATE = 2**18
# The last message of an older session has ended, so the session's own time shows any change.
_RECENT_SECONDS = 86_400
# Once it is allowed, any other call of OpenCode 1 ends at once or records that it began.
_SILENT_ACTIONS = ("fetch", "mcp", "other")
# Once it is allowed, such a call of OpenCode 2 ends within `_SETTLE_SECONDS`, or a command starts.
_QUICK_ACTIONS = ("edit", "write", "read", "skill")
_SETTLE_SECONDS = 1.0


class OpenCode(vendor.Vendor):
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
        self._storage = storage.JsonStore(home / storage.FOLDER)
        self._writes: dict[Path, WriteCheck] = {}
        self._terminals: list[Process] = []
        self._service: Process | None = None
        self._served: dict[str, bool] = {}
        """For each session that was seen busy, whether OpenCode 2's shared service runs it."""
        self._found: dict[str, Path] = {}
        """The sessions that the scan under way has found, each with its store."""
        self._plans: dict[ListRef, tuple[WriteCheck, Transcript | None]] = {}

    def databases(self) -> list[Path]:
        """Lists the databases. A build of another channel, such as Nix's, has one of its own."""
        names = (n for n in entries(self.home) if n.startswith("opencode-") and n.endswith(".db"))
        paths = dict.fromkeys((self._database, *(self.home / name for name in sorted(names))))
        return list(filter(os.path.exists, paths))

    def _stores(self) -> list[Path]:
        """Lists the databases and then the older folder, so that an upgrade's copies are read."""
        return [*self.databases(), *filter(os.path.isdir, [self._storage.folder])]

    def _select(self, path: Path, query: _Query) -> list[Transcript]:
        """Describes the sessions that `query` finds in one store. Raises Unreadable."""
        found, now = [], self.clock.wall()
        with open_store(path) as store:
            for key, at, cwd, *_ in filter(None, list(query(store))):
                stamp = f"{at} {store.stamp(key) if now - at < _RECENT_SECONDS else ''}"
                found.append(Transcript(f"{KIND}:{key}", path, stamp, _SIZE_ESTIMATE, at, key, cwd))
        return found

    def transcripts(self) -> list[Transcript]:
        found: dict[str, Transcript] = {}
        for path in self._stores():
            with suppress(Unreadable):
                listed = self._select(path, lambda store: store.listing())
                for each in sorted(listed, key=lambda each: each.updated, reverse=True):
                    found.setdefault(each.session, each)
        return sorted(found.values(), key=lambda each: each.updated, reverse=True)

    def find(self, start: str) -> Iterable[Transcript]:
        listed = self.transcripts() if vendor.may_begin_with("ses_", start) else ()
        return (each for each in listed if vendor.may_begin_with(each.session, start))

    def info(self, transcript: Transcript) -> TranscriptInfo:
        with open_store(transcript.path) as store:
            return translator.info_of(store, translator.find_session(store, transcript))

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
                found = next(iter(self._select(path, lambda s: [s.session(ref.name)])), None)
            except Unreadable:
                # Its reader will say why, and the plan on screen stays.
                unread = Transcript(f"{KIND}:{ref.name}", path, "", _SIZE_ESTIMATE, 0.0, ref.name)
                return unread if os.path.lexists(path) else None
        self._plans[ref] = writes, found
        return found

    def subagents(self, lead: Transcript, since: float = 0.0) -> list[Transcript]:
        found = self._select(lead.path, lambda store: store.children(lead.session, since))
        self._found |= {each.session: each.path for each in found}
        return found

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> list[Transcript]:
        named = [key for e in self._terminals if e.cwd == cwd for key in _named_sessions(e)]

        def query(store: SessionStore) -> list[Session | None]:
            return [*store.sessions_in(cwd, since), *map(store.session, named)]

        problem = None
        found: dict[str, Transcript] = {}
        for path in self._stores():
            if found and path == self._storage.folder:
                break
            try:
                for each in self._select(path, query):
                    found.setdefault(each.session, each)
            except Unreadable as error:
                problem = problem or error
        if problem and not found:
            raise problem
        self._found |= {key: each.path for key, each in found.items()}
        return list(found.values())

    def processes(self) -> list[AgentProcess]:
        self._note_writes()
        found = [each for each in self.running_programs() if not self._logs_elsewhere(each)]
        services = [each for each in found if "--service" in each.command]
        self._service = min(services, key=lambda each: each.started, default=None)
        # It also starts its own program to install packages and to run language servers.
        pids = {each.pid for each in found}
        self._terminals = [e for e in found if e.parent not in pids and e not in services]
        agents = list(map(_agent_process, self._terminals))
        if service := self._service:
            held = tuple(LoadedSession(each, service.started) for each in self._busy_in(service))
            agents.append(AgentProcess(service, held=held, is_server=True, is_daemon=True))
        return agents

    def _busy_in(self, service: Process) -> list[Transcript]:
        """Lists the sessions at work in the service, which go on when their terminal has quit."""
        found, since = [], service.started
        for path in self.databases():
            with suppress(Unreadable):
                found += self._select(path, lambda s: filter(self._serves, s.busy_sessions(since)))
        # Only the sessions that do not run in the service need be remembered for long.
        ids = {each.session for each in found}
        self._served = {key: ours for key, ours in self._served.items() if key in ids or not ours}
        return found

    def _serves(self, session: Session) -> bool:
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
        if processes and os.path.isdir(self._storage.folder):
            folders += [self._storage.folder / "session", *self._storage.project_folders()]
        found, self._found = self._found, {}
        for key in (key for key, store in found.items() if store == self._storage.folder):
            folders += self._storage.live_folders(key)
        return folders

    def needs_scan(self, changed: Collection[str]) -> bool:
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
            reason = None if reply.completed else reply.retry_reason
            if reply.role == "assistant" and not (reply.completed or reply.is_v2):
                reason = log.retry_reason(self.home, transcript.session, reply.created)
            return working._replace(activity=f"Retrying: {reason}") if reason else working
        if not process.is_interactive or "--auto" in process.process.command:
            return working
        if reply.is_v2 and abs(self.clock.wall() - turn.last_at) < _SETTLE_SECONDS:
            return working._replace(is_unsettled=True)
        states = {
            self._v2_state(call) if reply.is_v2 else self._v1_state(call, transcript, reply): call
            for call in reversed(turn.open_calls)
        }
        state: State = "waiting" if "waiting" in states else "unknown"
        first = states.get(state)
        return Status(state, first.at, status.activity, first) if first else working

    def _last_reply(self, transcript: Transcript) -> StoredMessage:
        with open_store(transcript.path) as store:
            last_ids = store.message_ids(transcript.session)[-translator.LAST_MESSAGES :]
            messages = (store.message(transcript.session, key) for key in reversed(last_ids))
            return next((m for m in messages if m.role == "assistant" or m.is_v2), StoredMessage())

    def _v1_state(self, call: CallStarted, transcript: Transcript, reply: StoredMessage) -> State:
        """Returns an open call's state in OpenCode 1, which logs a prompt but not its answer."""
        stored = (c for c in reply.parts if isinstance(c, StoredCall) and c.id == call.id)
        if not any(c.status == "running" and c.metadata is None for c in stored):
            return "working"
        has_asked = log.has_asked(self.home, transcript.session, reply.created)
        if has_asked is False:
            return "working"
        runs_silently = call.action in _SILENT_ACTIONS or call.tool == "websearch"
        return "waiting" if has_asked and not runs_silently else "unknown"

    def _v2_state(self, call: CallStarted) -> State:
        """Returns an open call's state in OpenCode 2, which logs no prompt but each command."""
        if call.action != "run":
            return "waiting" if call.action in _QUICK_ACTIONS else "unknown"
        has_started = log.has_spawned(self.home, call.target, call.at)
        return "unknown" if has_started is None else "working" if has_started else "waiting"

    def findings(self) -> Iterator[Finding]:
        for path in self.databases():
            try:
                # Any query fails if a table or column is missing.
                with open_store(path) as store:
                    store.busy_sessions(0)
                    store.session("none")
                    store.plan("")
                    store.stamp("")
                    store.message("", "")
            except Unreadable as error:
                yield Finding("format", registry.unreadable_notice(KIND, str(error)), is_fault=True)


def _agent_process(terminal: Process) -> AgentProcess:
    arguments = program_of(terminal.command).arguments
    is_server = not _SERVER_COMMANDS.isdisjoint(arguments[:1])
    is_interactive = "run" not in arguments and (terminal.has_terminal or is_server)
    is_resuming = "-c" in terminal.command or "--continue" in terminal.command
    return AgentProcess(terminal, is_interactive, is_resuming=is_resuming)


def _named_sessions(process: Process) -> list[str]:
    words = [half for word in process.command for half in word.split("=", 1)]
    return [value for option, value in pairwise(words) if option in ("-s", "--session")]


VENDOR = OpenCode
