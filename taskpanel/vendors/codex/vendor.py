"""Finds Codex's sessions and processes, and tells the states that no rollout records."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from taskpanel.agents.events import AgentEvent, Batch, PlanSet, Transcript, TranscriptInfo, Undone
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.plans import Plan, current_run
from taskpanel.agents.transcripts.reading import LineReader, Reader, Span
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import (
    PLAN_EVENTS,
    AgentProcess,
    Finding,
    LoadedSession,
    RunningSession,
    Vendor,
)
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system import tmux
from taskpanel.system.files import entries, modified_at
from taskpanel.system.git import checkout_of
from taskpanel.system.processes import Process, open_files
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted
from taskpanel.vendors.codex import KIND, rollouts
from taskpanel.vendors.codex.calls import ASYNC_QUESTION
from taskpanel.vendors.codex.rollouts import SESSIONS, UUID, Header, ids_of, read_header
from taskpanel.vendors.codex.translator import CodexTranslator

LOCKS = "thread-writer-locks"
# An older Codex writes nothing when a request fails, so a long silence proves no work.
SILENCE_SECONDS = 30.0

_OLDER_VERSION = re.compile(r"0\.\d\d?\.")
_LOCK = re.compile(rf"({UUID})\.lock")
_SERVERS = {"app-server", "mcp-server", "exec-server"}
_UNATTENDED = {"exec", "e", "review", "mcp-server"}
# The word after one of these is a name that the user chose, even if it spells a subcommand.
_BEFORE_NAME = {"-p", "--profile", "-C", "--cd", "--add-dir", "resume"}
_TITLE_AT_PROMPT = re.compile(r"\[ . \] Action Required")
_TITLE_AT_WORK = re.compile("[\u2801-\u28ff] ")
# A prompt opens within this long of its call, and no file changes when it does.
_PROMPT_DELAY_SECONDS = 3.0
# Tomorrow's folder is watched from this long before midnight.
_EVE_SECONDS = 60
_MOST_BASES = 8
_BASE_TAIL_BYTES = 64 * 2**20


class Codex(Vendor):
    kind = KIND
    programs = "codex.*"
    message_box = MessageBox(
        above=r"\A|^(─.*)?\n",
        prompt=r"›\s",
        margin=r"  (?!reverse-i-search)|\n",
        below=r"─|(\n(  .*\n)*)?\Z",
    )
    asks_after_turns = True

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._titles = rollouts.Titles(home)

    def paths(self) -> Iterable[str]:
        return rollouts.all_rollouts(self.home)

    def ids_of(self, path: str) -> tuple[str, str]:
        return ids_of(path)[::-1]

    def transcripts(self) -> Iterable[Transcript]:
        return self.existing(self.paths())

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        return self.existing(rollouts.subagent_rollouts(self.home, lead.path, since))

    def earlier(self, transcript: Transcript) -> Iterable[Transcript]:
        """Returns the thread's other rollouts if this one began with a rewind.

        They still count, because a rewind does not undo their edits to files.
        """
        thread, rollout = ids_of(transcript.path)
        if thread == rollout:
            return ()
        return [each for each in self.find(thread) if each.key != transcript.key]

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        """Returns the thread's latest rollout, or None. After a rewind, it is in today's folder."""
        folders = [ref.path.parent, rollouts.day_folder(self.home, self.clock.wall())]
        paths = _rollouts_named(ref.name, folders)
        paths = paths or _rollouts_named(ref.name, rollouts.likely_folders(self.home, ref.name))
        # A name begins with its time, but a rewind can come within the same second.
        return max(self.existing(paths), key=lambda each: each.key, default=None)

    def info(self, transcript: Transcript) -> TranscriptInfo:
        try:
            return self._info(transcript, read_header(transcript.path))
        except FileNotFoundError:
            return self._info(transcript, None)

    def _info(self, transcript: Transcript, header: Header | None) -> TranscriptInfo:
        thread = transcript.session
        info = TranscriptInfo(KIND, thread, ListRef(thread, transcript.path, KIND))
        if header:
            info = info._replace(
                session=header.lead or thread,
                project=checkout_of(header.cwd).project if header.cwd else None,
                branch=header.branch,
                is_subagent=header.lead is not None,
                cwd=header.cwd,
                started=header.started,
                is_interactive=header.is_from_terminal,
                job=header.job if header.lead is not None else "",
                version=header.version,
            )
        return self.current_info(info, transcript)

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        title = self._titles.of(info.session)
        return info._replace(name=title, title=title)

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        return _RolloutReader(self, transcript, span)

    def open_lines(self, transcript: Transcript, header: Header, span: Span) -> LineReader:
        translator = partial(CodexTranslator, header, None)
        return LineReader(transcript.path, translator, self._info(transcript, header), span)

    def processes(self) -> Iterator[AgentProcess]:
        """Lists the processes that have any file of this home open.

        /proc/locks would name the threads too, but only for newer versions, and reading it stalls
        every lock on the machine.
        """
        home, sessions = (
            os.path.join(os.path.realpath(each), "") for each in (self.home, self.home / SESSIONS)
        )
        for process in self.running_programs():
            files = [path for path in open_files(process.pid) if path.startswith((home, sessions))]
            if files:
                yield _agent_process(process, self._held(process, files, sessions))

    def _held(self, process: Process, files: list[str], sessions: str) -> tuple[LoadedSession, ...]:
        loaded, paths = {}, {}
        for path in sorted(files, key=os.path.basename):
            if lock := _LOCK.fullmatch(os.path.basename(path)):
                # A lock that a kill left behind is used again, and is then older than its holder.
                loaded[lock[1]] = max(modified_at(path), process.started)
            elif path.startswith(sessions) and path.endswith(".jsonl"):
                paths[ids_of(path)[0]] = self.home / SESSIONS / path.removeprefix(sessions)
        held = []
        for thread in loaded | paths:
            rollout = paths.get(thread) or rollouts.expected_path(self.home, thread)
            since = loaded.get(thread, process.started)
            held.append(LoadedSession(self.transcript_at(rollout), since))
        return tuple(held)

    def folders(self, processes: Collection[AgentProcess]) -> Iterable[Path]:
        # The home itself is left out, because Codex's databases there change all the time.
        now = self.clock.wall()
        days = (rollouts.day_folder(self.home, at) for at in (now, now + _EVE_SECONDS))
        return [self.home / LOCKS, *days]

    def refine(self, status: Status, session: RunningSession) -> Status:
        turn, process = session.turn, session.process
        silence = self.clock.wall() - (turn.last_at or 0.0)
        # Codex works on during such a question, and only its title shows that the user skipped it.
        may_be_skipped = status.request is not None and status.request.tool == ASYNC_QUESTION
        if status.state not in ("working", "unknown") and not may_be_skipped:
            return status
        is_older = _OLDER_VERSION.match(session.info.version or "")
        if not turn.open_calls and is_older and silence > SILENCE_SECONDS:
            return Status("unknown", turn.last_at)
        # While a lead waits for its subagent, a prompt is the subagent's.
        own_calls = [each for each in turn.open_calls if each.tool != "wait_agent"]
        if not own_calls or process.is_server or not process.is_interactive:
            return status
        call = next((each for each in own_calls if each.may_ask), status.request or own_calls[-1])
        title = tmux.pane_title(process.process.pid, call.at) or ""
        if _TITLE_AT_PROMPT.match(title):
            return Status("waiting", call.at, status.activity, call)
        is_unsettled = tmux.is_inside() and abs(silence) < _PROMPT_DELAY_SECONDS
        if _TITLE_AT_WORK.match(title):
            status = Status("working", turn.resumed or turn.started, status.activity)
        return status._replace(is_unsettled=is_unsettled)

    def findings(self) -> Iterator[Finding]:
        if count := sum(1 for _ in rollouts.all_rollouts(self.home, ".jsonl.zst")):
            yield Finding(
                KIND,
                f"history leaves out {counted(count, 'compressed session')} (.jsonl.zst)",
                "Turn off local_thread_store_compression in Codex, or unpack them with unzstd.",
            )


class _RolloutReader:
    """Reads a rollout's events. If it continues an earlier rollout, that one's plan comes first."""

    def __init__(self, codex: Codex, transcript: Transcript, span: Span) -> None:
        self._codex, self._transcript, self._span = codex, transcript, span
        self._lines: LineReader | None = None

    def read(self) -> Iterator[Batch]:
        if self._lines:
            yield from self._lines.read()
        elif header := read_header(self._transcript.path):
            self._lines = self._codex.open_lines(self._transcript, header, self._span)
            # A look at the latest turn needs no plan.
            needs_plan = self._span.is_plan_only or self._span.tail is None
            for batch in self._lines.read():
                has_base = batch.starts_over and needs_plan
                if has_base and (events := self._taken_over(header, batch.info)):
                    yield Batch(batch.info._replace(is_repeat=True), events, {}, 0, True)
                    yield batch._replace(starts_over=False)
                else:
                    yield batch

    def _taken_over(self, header: Header, info: TranscriptInfo) -> list[AgentEvent]:
        events = _latest_run(self._plans_before(header, info, _MOST_BASES))
        thread, rollout = ids_of(self._transcript.path)
        if thread != rollout:
            since = events[-1].at + 0.001 if events else 0.0
            events.append(Undone(f"{KIND}:{rollout}", header.started, since))
        return events

    def _plans_before(self, header: Header, info: TranscriptInfo, depth: int) -> list[AgentEvent]:
        """Returns the plan events of the earlier rollouts that this one continues."""
        if not header.base or info.is_subagent or not depth:
            return []
        folders = rollouts.likely_folders(self._codex.home, header.base)
        for path in _rollouts_named(header.base, folders):
            with suppress(FileNotFoundError, Unreadable):
                if ids_of(path)[1] == header.base and (base := read_header(path)):
                    translator = partial(CodexTranslator, base, header.base_end)
                    span = Span(tail=_BASE_TAIL_BYTES, is_plan_only=True)
                    batches = LineReader(path, translator, info, span).read()
                    events = [event for batch in batches for event in batch.events]
                    return self._plans_before(base, info, depth - 1) + events
        return []


def _latest_run(events: Iterable[AgentEvent]) -> list[AgentEvent]:
    """Returns the plan events of the latest run of related plans, without those undone."""
    kept: list[AgentEvent] = []
    for event in events:
        if isinstance(event, Undone):
            kept = [each for each in kept if each.at < event.since]
        elif isinstance(event, PLAN_EVENTS):
            kept.append(event)
    run = current_run(Plan(e.steps, e.at) for e in reversed(kept) if isinstance(e, PlanSet))
    return [each for each in kept if not run or each.at >= run[0].at]


def _rollouts_named(uuid: str, folders: Iterable[Path]) -> list[Path]:
    return [
        folder / name
        for folder in dict.fromkeys(folders)
        for name in entries(folder)
        if uuid in name and name.endswith(".jsonl")
    ]


def _agent_process(process: Process, held: tuple[LoadedSession, ...]) -> AgentProcess:
    words = {word for before, word in pairwise(process.command) if before not in _BEFORE_NAME}
    is_server, is_unattended = bool(words & _SERVERS), bool(words & _UNATTENDED)
    return AgentProcess(
        process._replace(cwd=_working_folder(process)),
        is_interactive=not is_unattended,
        held=held,
        is_server=is_server,
        is_daemon=is_server and "--managed-daemon" in words,
        is_client=process.has_terminal and not (held or is_server or is_unattended),
        is_resuming="resume" in words,
    )


def _working_folder(process: Process) -> Path:
    words = process.command
    for word, following in zip(words, (*words[1:], ""), strict=True):
        flag, _, value = word.partition("=")
        if flag in ("-C", "--cd"):
            return Path(os.path.normpath(process.cwd / (value or following)))
    return process.cwd


VENDOR = Codex
