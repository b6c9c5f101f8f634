"""Finds Codex's sessions and processes, and infers the states that no rollout records."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import AgentEvent, Batch, PlanSet, Transcript, TranscriptInfo, Undone
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts import vendor
from taskpanel.agents.transcripts.plans import Plan, current_run
from taskpanel.agents.transcripts.reading import LineReader, Reader, Span
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import AgentProcess, Finding, LoadedSession, RunningSession
from taskpanel.errors import Unreadable
from taskpanel.system import tmux
from taskpanel.system.files import modified_at
from taskpanel.system.processes import Process, open_files
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted
from taskpanel.vendors.codex import KIND, rollouts
from taskpanel.vendors.codex.calls import ASYNC_QUESTION
from taskpanel.vendors.codex.rollouts import SESSIONS, UUID, Header, ids_of, read_header
from taskpanel.vendors.codex.translator import CodexTranslator

LOCKS = "thread-writer-locks"
# An older Codex writes nothing when a request fails, so a long silence is `unknown`.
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


class Codex(vendor.Vendor):
    kind = KIND
    programs = "codex.*"
    message_box = MessageBox(
        above=r"\A|^(─.*)?\n",
        prompt=r"›\s",
        margin=r"  (?!reverse-i-search)|\n",
        below=r"─|(\n(  .*\n)*)?\Z",
    )
    asks_after_turns = True

    def paths(self, suffix: str = ".jsonl") -> Iterator[str]:
        for folder in (SESSIONS, rollouts.ARCHIVE):
            yield from rollouts.rollouts_under(self.home / folder, suffix)

    def ids_of(self, path: str) -> tuple[str, str]:
        return ids_of(path)[::-1]

    def transcripts(self) -> Iterable[Transcript]:
        return self.existing(self.paths())

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        return self.existing(rollouts.subagent_rollouts(self.home, lead.path, since))

    def earlier(self, transcript: Transcript) -> Iterable[Transcript]:
        """Returns the thread's other rollouts. A rewind starts a new one, but keeps old edits."""
        thread, rollout = ids_of(transcript.path)
        others = self.find(thread) if thread != rollout else ()
        return [each for each in others if each.key != transcript.key]

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        """Returns the thread's latest rollout, or None. After a rewind, it is in today's folder."""
        today = rollouts.day_folder(self.home, self.clock.wall())
        paths = rollouts.rollouts_named(self.home, ref.name, ref.path.parent, today)
        # A name begins with its time, but a rewind can come within the same second.
        return max(self.existing(paths), key=lambda each: each.key, default=None)

    def info(self, transcript: Transcript) -> TranscriptInfo:
        thread = transcript.session
        info = TranscriptInfo(KIND, thread, ListRef(thread, transcript.path, KIND))
        with suppress(FileNotFoundError):
            info = read_header(transcript.path).info
        return self.current_info(info, transcript)

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        title = rollouts.title_of(self.home, info.session)
        return info._replace(name=title, title=title)

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        header = read_header(transcript.path)
        translator = partial(CodexTranslator, header, inf)
        info = self.current_info(header.info, transcript)
        lines = LineReader(transcript.path, translator, info, span)
        # Reading only the latest turn needs no inherited plan.
        needs_plan = span.is_plan_only or span.tail is None
        return _ContinuingReader(lines, self.home, header) if needs_plan else lines

    def processes(self) -> Iterator[AgentProcess]:
        """Lists the processes that have any file of this home open.

        /proc/locks would name the threads too, but only for newer versions, and reading it stalls
        every lock on the machine.
        """
        home = os.path.join(os.path.realpath(self.home), "")
        sessions = os.path.join(os.path.realpath(self.home / SESSIONS), "")
        for process in self.running_programs():
            files = [path for path in open_files(process.pid) if path.startswith((home, sessions))]
            if files:
                yield _agent_process(process, tuple(self._held(process, files, sessions)))

    def _held(self, process: Process, files: list[str], sessions: str) -> Iterator[LoadedSession]:
        loaded, paths = {}, {}
        for path in sorted(files, key=os.path.basename):
            if lock := _LOCK.fullmatch(os.path.basename(path)):
                # A lock that a kill left behind is used again, and is then older than its holder.
                loaded[lock[1]] = max(modified_at(path), process.started)
            elif path.startswith(sessions) and path.endswith(".jsonl"):
                paths[ids_of(path)[0]] = self.home / SESSIONS / path.removeprefix(sessions)
        for thread in loaded | paths:
            rollout = paths.get(thread) or rollouts.expected_path(self.home, thread)
            yield LoadedSession(self.transcript_at(rollout), loaded.get(thread, process.started))

    def folders(self, processes: Collection[AgentProcess]) -> Iterable[Path]:
        # The home itself is left out, because Codex's databases there change all the time.
        now = self.clock.wall()
        days = (rollouts.day_folder(self.home, at) for at in (now, now + _EVE_SECONDS))
        return [self.home / LOCKS, *days]

    def refine(self, status: Status, session: RunningSession) -> Status:
        turn, process = session.turn, session.process
        silence = self.clock.wall() - (turn.last_at or 0.0)
        # Codex keeps working during such a question. Only the pane's title shows a skipped one.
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
        if count := sum(1 for _ in self.paths(".jsonl.zst")):
            yield Finding(
                KIND,
                f"history leaves out {counted(count, 'compressed session')} (.jsonl.zst)",
                "Turn off local_thread_store_compression in Codex, or unpack them with unzstd.",
            )


class _ContinuingReader(NamedTuple):
    """Reads a rollout's events. If it continues an earlier rollout, that one's plan comes first."""

    lines: LineReader
    home: Path
    header: Header

    def read(self) -> Iterator[Batch]:
        for batch in self.lines.read():
            if batch.starts_over and (events := self._inherited()):
                yield Batch(batch.info._replace(is_repeat=True), events, {}, 0, True)
                batch = batch._replace(starts_over=False)
            yield batch

    def _inherited(self) -> list[AgentEvent]:
        events = _latest_run(self._plans_before(self.header, _MOST_BASES))
        thread, rollout = ids_of(self.lines.path)
        if thread != rollout:
            since = events[-1].at + 0.001 if events else 0.0
            events.append(Undone(f"{KIND}:{rollout}", self.header.info.started, since))
        return events

    def _plans_before(self, header: Header, depth: int) -> list[AgentEvent]:
        """Returns the plan events of the earlier rollouts that this one continues."""
        if not header.base or self.header.info.is_subagent or not depth:
            return []
        for path in rollouts.rollouts_named(self.home, header.base):
            with suppress(FileNotFoundError, Unreadable):
                if ids_of(path)[1] == header.base:
                    base, span = read_header(path), Span(tail=_BASE_TAIL_BYTES, is_plan_only=True)
                    translator = partial(CodexTranslator, base, header.base_end)
                    batches = LineReader(path, translator, self.header.info, span).read()
                    events = [event for batch in batches for event in batch.events]
                    return self._plans_before(base, depth - 1) + events
        return []


def _latest_run(events: Iterable[AgentEvent]) -> list[AgentEvent]:
    """Returns the plan events of the latest run of related plans, without those undone."""
    kept: list[AgentEvent] = []
    for event in events:
        if isinstance(event, Undone):
            kept = [each for each in kept if each.at < event.since]
        elif isinstance(event, vendor.PLAN_EVENTS):
            kept.append(event)
    run = current_run(Plan(e.steps, e.at) for e in reversed(kept) if isinstance(e, PlanSet))
    return [each for each in kept if not run or each.at >= run[0].at]


def _agent_process(process: Process, held: tuple[LoadedSession, ...]) -> AgentProcess:
    words = {word for before, word in pairwise(process.command) if before not in _BEFORE_NAME}
    is_server, is_unattended = bool(words & _SERVERS), bool(words & _UNATTENDED)
    for word, following in pairwise((*process.command, "")):
        flag, _, value = word.partition("=")
        if flag in ("-C", "--cd"):
            cwd = Path(os.path.normpath(process.cwd / (value or following)))
            process = process._replace(cwd=cwd)
    return AgentProcess(
        process,
        is_interactive=not is_unattended,
        held=held,
        is_server=is_server,
        is_daemon=is_server and "--managed-daemon" in words,
        is_client=process.has_terminal and not (held or is_server or is_unattended),
        is_resuming="resume" in words,
    )


VENDOR = Codex
