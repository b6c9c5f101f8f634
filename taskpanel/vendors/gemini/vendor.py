"""Gemini CLI: its chats, its processes, and what those add to an agent's state."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from taskpanel.agents.events import TaskChanged, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import State
from taskpanel.agents.running.pairing import START_SLACK
from taskpanel.agents.transcripts.reading import Reader, Span
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.agents.transcripts.vendor import AgentProcess, RunningSession, Vendor
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.json_lines import Position, Record, parse_line, read_chunk
from taskpanel.system.processes import Process, processes, program_of
from taskpanel.system.records import field, text_in
from taskpanel.system.tmux import pane_title
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.vendors.gemini import KIND, chats, translator
from taskpanel.vendors.gemini.tracker import TrackerSource
from taskpanel.vendors.gemini.translator import SESSION_CONTEXT

_SUFFIXES = (".jsonl", ".json")
_APPROVES_ALL = {"-y", "--yolo", "yolo", "--approval-mode=yolo"}
_TITLE_STATES: dict[str, State] = {"✋": "waiting", "✦": "working", "⏲": "working", "◇": "idle"}
# Once it is allowed, such a call ends or starts its shell within `_SETTLE_SECONDS`.
_QUICK_ACTIONS = ("run", "write", "edit", "read", "list", "skill", "keep_list")
_QUICK_TOOLS = ("enter_plan_mode", "save_memory")
_SETTLE_SECONDS = 1.0
_LAST_RECORD_BYTES = 2**16


class Gemini(Vendor):
    kind = KIND
    files = tuple(f"tmp/*/chats/{name}{suffix}" for name in ("*", "*/*") for suffix in _SUFFIXES)
    programs = "gemini"
    package = "gemini-cli/dist"
    other_commands = ("mcp", "extensions", "skills", "hooks")
    message_box = MessageBox(
        above=r"\A|^([▄─].*)?\n",
        prompt=r" [>*]\s",
        margin=r"   |\n",
        below=r"(([▀─].*)?\n(( .*\n){0,2} \S.*\n)?)?\Z",
        scrolled=r"\A",
        hint=r"Type your message.*|Press '\w+' for \w+ mode.*",
        parks_cursor=True,
    )
    translator = translator.ChatTranslator

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._subagent_folders: set[Path] = set()

    def ids_of(self, path: str) -> tuple[str, str]:
        # The key stays the same when a chat is copied to a new folder or to the new format.
        stem = os.path.basename(path).rpartition(".")[0]
        return stem, stem[-chats.SHORT_ID :] if stem.startswith("session-") else stem

    def existing(self, paths: Iterable[Path | str]) -> Iterator[Transcript]:
        """Describes these chats. Of the copies of one, only that written last is kept."""
        found = super().existing(paths)
        oldest_first = sorted(found, key=lambda each: (each.updated, each.path.suffix))
        return iter({each.key: each for each in oldest_first}.values())

    def info(self, transcript: Transcript) -> TranscriptInfo:
        return chats.read_info(transcript.path)

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        if info.is_subagent:
            return info
        log = chats.typed_log(transcript.path)
        is_typed = log.has(info) if log else None
        if is_typed is False and text_in(_last_record(transcript)).startswith(SESSION_CONTEXT):
            # Nobody has prompted it yet.
            is_typed = None
        ref = chats.list_ref(info.session, transcript.path)
        return info._replace(list=ref, is_interactive=is_typed)

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        if chats.is_single_object(transcript.path):
            return translator.SingleObjectReader(transcript.path, self.info(transcript), span)
        return super().reader(transcript, span)

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        try:
            folder = lead.path.parent / self.info(lead).session
        except (FileNotFoundError, Unreadable):
            return ()
        self._subagent_folders.add(folder)
        found = self.existing(folder / name for name in entries(folder) if name.endswith(_SUFFIXES))
        return [each for each in found if each.updated >= since - START_SLACK]

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        is_tracker = ref.path.name == chats.TRACKER
        paths = chats.lead_chats(ref.path.parent.parent, ref.name) if is_tracker else [ref.path]
        return next(self.existing(paths[-1:]), None) or next(iter(self.find(ref.name)), None)

    def has_plan(self, transcript: Transcript) -> bool:
        return self.info(transcript).list.path.name == chats.TRACKER or super().has_plan(transcript)

    def open_plan(self, ref: ListRef) -> ListSource | None:
        if ref.path.name == chats.TRACKER:
            return TrackerSource(ref.path, partial(self._created_tasks, ref))
        return None

    def _created_tasks(self, ref: ListRef) -> Iterator[str]:
        for chat in chats.lead_chats(ref.path.parent.parent, ref.name):
            with suppress(FileNotFoundError, Unreadable):
                for batch in self.reader(self.transcript_at(chat), Span(is_plan_only=True)).read():
                    changes = (each for each in batch.events if isinstance(each, TaskChanged))
                    yield from (each.task_id for each in changes if each.is_new)

    def processes(self) -> list[AgentProcess]:
        # The program starts itself again, directly or through a sandbox. The last process is the
        # agent.
        found = list(processes(lambda command: self.is_program(command) or _is_sandbox(command)))
        launchers = {each.parent for each in found}
        agents = [p for p in found if self.is_program(p.command) and p.pid not in launchers]
        return [AgentProcess(each, _is_interactive(each)) for each in agents]

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        # Each start of the program locks projects.json, which is in the home.
        below, self._subagent_folders = self._subagent_folders, set()
        return [self.home, *(each.folder.parent for each in self.recent.values()), *below]

    def sessions_folder(self, cwd: Path) -> Path:
        return chats.project_folder(self.home, cwd) / chats.CHATS

    def last_used(self, transcript: Transcript, turn: Turn) -> float:
        # The file's time will not do: each start of the program may add a summary to an old chat.
        if "$set" in _last_record(transcript):
            return transcript.updated
        with suppress(FileNotFoundError, Unreadable):
            return turn.last_at or self.info(transcript).started
        return 0.0

    def refine(self, status: Status, session: RunningSession) -> Status:
        """Corrects the status, chiefly to tell a call that awaits permission from one that runs.

        The chat shows both alike. The kind of call and the process's children settle most cases,
        and the pane's title settles the rest.
        """
        transcript, turn, process = session.transcript, session.turn, session.process
        is_at_prompt = status.state == "idle" and process.is_interactive
        if is_at_prompt and (log := chats.typed_log(transcript.path)):
            typed = log.last_prompts.get(transcript.session, 0.0)
            # Gemini compresses a long history before it writes the new prompt to the chat.
            if typed > max(transcript.updated + START_SLACK, process.process.started):
                return Status("working", typed)
        if turn.last_at is None or turn.last_at < process.process.started:
            return status
        state, is_unsettled = status.state, False
        if turn.end and translator.is_doubtful(turn.end):
            state = "unknown" if process.is_interactive else "working"
        elif state == "waiting" or not process.is_interactive:
            pass
        elif chats.is_single_object(transcript.path):
            state = _state_of_older_chat(state, turn, process.process)
        elif turn.open_calls:
            is_unsettled = abs(self.clock.wall() - turn.last_at) < _SETTLE_SECONDS
            state = "working" if is_unsettled else _state_at_calls(turn, process.process)
        if state == "unknown":
            title = pane_title(process.process.pid, turn.last_at) or ""
            state = _TITLE_STATES.get(title[:1], "unknown")
        if state == "working":
            # A reply is first written without its calls, so `turn.resumed` proves no wait.
            return Status(state, turn.started, status.activity, is_unsettled=is_unsettled)
        return status._replace(state=state)


@lru_cache(maxsize=64)
def _last_record(transcript: Transcript) -> Record:
    """Returns the chat's last message, or the record of a resume that came after it."""
    with suppress(FileNotFoundError, Unreadable):
        if not chats.is_single_object(transcript.path):
            lines = read_chunk(transcript.path, Position(), _LAST_RECORD_BYTES).data.splitlines()
            for record in map(parse_line, reversed(lines)):
                if "type" in record or "sessionId" in field(record, "$set", Record()):
                    return record
    return {}


def _is_sandbox(command: tuple[str, ...]) -> bool:
    return command[-1].startswith("SANDBOX=sandbox-exec ")


def _is_interactive(process: Process) -> bool:
    options = {word.partition("=")[0] for word in process.command}
    has_editor = bool(options & {"--acp", "--experimental-acp"})
    return has_editor or (process.has_terminal and not options & {"-p", "--prompt"})


def _approves_all(process: Process) -> bool:
    return not _APPROVES_ALL.isdisjoint(program_of(process.command).arguments)


def _has_new_child(process: Process, turn: Turn) -> bool:
    """Whether a child process began after the first open call, or else after the last event.

    Such a child is a shell command or a hook. MCP servers are children too, but older.
    """
    since = (turn.open_calls[0].at if turn.open_calls else turn.last_at) or 0.0
    children = (each for each in processes(lambda _: True) if each.parent == process.pid)
    return any(each.started >= since - START_SLACK for each in children)


def _state_at_calls(turn: Turn, process: Process) -> State:
    if _approves_all(process) or _has_new_child(process, turn):
        return "working"
    are_quick = all(c.action in _QUICK_ACTIONS or c.tool in _QUICK_TOOLS for c in turn.open_calls)
    return "waiting" if are_quick else "unknown"


def _state_of_older_chat(state: State, turn: Turn, process: Process) -> State:
    """Returns the state of an agent whose chat has the older format, which is often `unknown`.

    That format records a call only when it has ended, so a permission prompt leaves no trace.
    """
    if turn.end and (turn.end.error or turn.end.is_interrupted):
        return "idle"
    if _has_new_child(process, turn):
        return "working"
    return state if _approves_all(process) else "unknown"


VENDOR = Gemini
