"""Finds Gemini CLI's chats and processes, and infers the states that no chat records.

Each project has a folder `tmp/NAME`. It holds `chats/session-*.jsonl`, a folder `chats/SESSION`
for each session's subagents, and `SESSION/tracker`.
"""

import copy
import json
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import Batch, TaskChanged, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import State
from taskpanel.agents.running.pairing import START_SLACK
from taskpanel.agents.transcripts import vendor
from taskpanel.agents.transcripts.reading import Reader, Span, session_info
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.agents.transcripts.vendor import AgentProcess, RunningSession, file_transcript
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system import json_lines, records
from taskpanel.system.files import entries, read_small
from taskpanel.system.json_lines import Position, Record, first_bytes, parse_line, read_chunk
from taskpanel.system.processes import Process, processes, program_of
from taskpanel.system.records import field, iso_field, read_record, records_in, text_in
from taskpanel.system.tmux import pane_title
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.vendors.gemini.tracker import UNKNOWN_FORMAT, TrackerSource
from taskpanel.vendors.gemini.translator import DOUBTFUL, SESSION_CONTEXT, ChatTranslator

CHATS = "chats"
TRACKER = "tracker"
MAX_WHOLE_FILE_BYTES = 64 * 2**20
SHORT_ID = 8
_HEADER_BYTES = 4096
_REWRITE_SECONDS = 0.05
# Hooks run between `/clear` and the session that it begins.
_CLEAR_SECONDS = 10.0
# Such a chat is one JSON object, which is rewritten at each change.
_OLDER_FORMAT = ".json"
_SUFFIXES = (".jsonl", _OLDER_FORMAT)
_SANDBOX = "SANDBOX=sandbox-exec "
_APPROVES_ALL = {"-y", "--yolo", "yolo", "--approval-mode=yolo"}
_TITLE_STATES: dict[str, State] = {"✋": "waiting", "✦": "working", "⏲": "working", "◇": "idle"}
# Once it is allowed, such a call ends or starts its shell within `_SETTLE_SECONDS`.
_QUICK_ACTIONS = ("run", "write", "edit", "read", "list", "skill", "keep_list")
_QUICK_TOOLS = ("enter_plan_mode", "save_memory")
_SETTLE_SECONDS = 1.0
_LAST_RECORD_BYTES = 2**16


class Gemini(vendor.Vendor):
    kind = "gemini"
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
    translator = ChatTranslator

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._subagent_folders: set[Path] = set()

    def ids_of(self, path: str) -> tuple[str, str]:
        # The key stays the same when a chat is copied to a new folder or to the new format.
        stem = os.path.basename(path).rpartition(".")[0]
        return stem, stem[-SHORT_ID:] if stem.startswith("session-") else stem

    def existing(self, paths: Iterable[Path | str]) -> Iterator[Transcript]:
        """Describes these chats. Of the copies of one, only that written last is kept."""
        found = super().existing(paths)
        oldest_first = sorted(found, key=lambda each: (each.updated, each.path.suffix))
        return iter({each.key: each for each in oldest_first}.values())

    def info(self, transcript: Transcript) -> TranscriptInfo:
        chat = transcript.path
        if not (head := first_bytes(chat, _HEADER_BYTES).removeprefix(b"\xef\xbb\xbf")):
            raise FileNotFoundError(chat)
        header = parse_line(head.partition(b"\n")[0]) or json_lines.parse_beginning(head)
        if not _is_file_name(session := field(header, "sessionId", "")):
            raise Unreadable(UNKNOWN_FORMAT)
        project, lead = _project_of(chat), chat
        if is_nested := chat.parent.name != CHATS:
            session = chat.parent.name
            lead = max(_lead_chats(project, session), default=chat)
        cwd = None
        with suppress(FileNotFoundError, Unreadable, UnicodeError):
            root = os.fsdecode(read_small(project / ".project_root")[0]).strip()
            cwd = records.folder_field({"root": root}, "root")
        info = session_info(_list_ref(session, lead), cwd, iso_field(header, "startTime"))
        return info._replace(is_subagent=is_nested or header.get("kind") == "subagent")

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        if info.is_subagent:
            return info
        log = _prompt_log(transcript.path)
        is_typed = log.has(info) if log else None
        if is_typed is False and text_in(_last_record(transcript)).startswith(SESSION_CONTEXT):
            # Nobody has prompted it yet.
            is_typed = None
        ref = _list_ref(info.session, transcript.path)
        return info._replace(list=ref, is_interactive=is_typed)

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        if transcript.path.suffix == _OLDER_FORMAT:
            return _SingleObjectReader(transcript.path, self.info(transcript), span)
        return super().reader(transcript, span)

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        with suppress(FileNotFoundError, Unreadable):
            self._subagent_folders.add(folder := lead.path.parent / self.info(lead).session)
            found = self.existing(folder / n for n in entries(folder) if n.endswith(_SUFFIXES))
            return [each for each in found if each.updated >= since - START_SLACK]
        return ()

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        is_tracker = ref.path.name == TRACKER
        paths = _lead_chats(ref.path.parent.parent, ref.name) if is_tracker else [ref.path]
        return next(self.existing(paths[-1:]), None) or next(iter(self.find(ref.name)), None)

    def has_plan(self, transcript: Transcript) -> bool:
        return self.info(transcript).list.path.name == TRACKER or super().has_plan(transcript)

    def open_plan(self, ref: ListRef) -> ListSource | None:
        if ref.path.name == TRACKER:
            return TrackerSource(ref.path, partial(self._created_tasks, ref))
        return None

    def _created_tasks(self, ref: ListRef) -> Iterator[str]:
        for chat in _lead_chats(ref.path.parent.parent, ref.name):
            with suppress(FileNotFoundError, Unreadable):
                for batch in self.reader(self.transcript_at(chat), Span(is_plan_only=True)).read():
                    changes = (each for each in batch.events if isinstance(each, TaskChanged))
                    yield from (each.task_id for each in changes if each.is_new)

    def processes(self) -> list[AgentProcess]:
        # The program starts itself again, directly or in a sandbox. The last one is the agent.
        found = list(processes(lambda c: self.is_program(c) or c[-1].startswith(_SANDBOX)))
        launchers = {each.parent for each in found}
        agents = [p for p in found if self.is_program(p.command) and p.pid not in launchers]
        return [AgentProcess(each, _is_interactive(each)) for each in agents]

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        # Each start of the program locks projects.json, which is in the home.
        below, self._subagent_folders = self._subagent_folders, set()
        return [self.home, *(each.folder.parent for each in self.recent.values()), *below]

    def sessions_folder(self, cwd: Path) -> Path:
        names = read_record(self.home / "projects.json").get("projects")
        if not _is_file_name(name := field(names, os.path.normcase(cwd), "")):
            # Early versions name a project's folder by a hash.
            from hashlib import sha256

            name = sha256(os.fsencode(cwd)).hexdigest()
        return self.home / "tmp" / name / CHATS

    def last_used(self, transcript: Transcript, turn: Turn) -> float:
        # The file's time can mislead: each start of the program may add a summary to an old chat.
        if "$set" in _last_record(transcript):
            return transcript.updated
        with suppress(FileNotFoundError, Unreadable):
            return turn.last_at or self.info(transcript).started
        return 0.0

    def refine(self, status: Status, session: RunningSession) -> Status:
        """Corrects the status, chiefly by whether an open call awaits permission or runs.

        The chat shows both alike. The kind of call and the process's children settle most cases,
        and the pane's title settles the rest.
        """
        transcript, turn, process = session.transcript, session.turn, session.process
        is_at_prompt = status.state == "idle" and process.is_interactive
        if is_at_prompt and (log := _prompt_log(transcript.path)):
            typed = log.last_prompts.get(transcript.session, 0.0)
            # Gemini compresses a long history before it writes the new prompt to the chat.
            if typed > max(transcript.updated + START_SLACK, process.process.started):
                return Status("working", typed)
        if turn.last_at is None or turn.last_at < process.process.started:
            return status
        state, is_unsettled = status.state, False
        if turn.end and turn.end.id.endswith(DOUBTFUL):
            state = "unknown" if process.is_interactive else "working"
        elif state != "waiting" and process.is_interactive:
            if transcript.path.suffix == _OLDER_FORMAT:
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


class _SingleObjectReader:
    """Reads events from a chat of the older format: one JSON object, whose last message changes."""

    def __init__(self, path: Path, info: TranscriptInfo, span: Span) -> None:
        self._path, self._info, self._cursor = path, info, span.cursor or {}
        self._stamp = ""

    def read(self) -> Iterator[Batch]:
        if (listed := file_transcript("", self._path)) is None:
            raise FileNotFoundError(self._path)
        if listed.stamp == self._stamp:
            return
        chat = _read_whole(self._path)
        if not isinstance(chat, dict) or not isinstance(chat.get("messages"), list):
            raise Unreadable(UNKNOWN_FORMAT)
        messages = records_in(chat, "messages")
        ids, last = [field(each, "id", "") for each in messages], self._cursor.get("last")
        # After a rewind, the last message that we read is gone.
        starts_over = not last or last not in ids
        notes = {} if starts_over else copy.deepcopy(field(self._cursor, "notes", Record()))
        if not starts_over:
            index = ids.index(str(last))
            messages = messages[index if messages[index].get("type") == "gemini" else index + 1 :]
        translate = ChatTranslator(self._info, notes).translate
        found = [event for message in messages for event in translate(message)]
        self._stamp, self._cursor = listed.stamp, {"last": ids[-1] if ids else "", "notes": notes}
        yield Batch(self._info, found, self._cursor, listed.size, starts_over, len(messages))


def _project_of(chat: Path) -> Path:
    """Returns the folder `tmp/NAME` that holds this chat, also for a subagent's chat."""
    return chat.parents[1 if chat.parent.name == CHATS else 2]


def _lead_chats(project: Path, session: str) -> list[Path]:
    """Lists the session's own chats, found by its short id in their names, the oldest first."""
    endings = f"{session[:SHORT_ID]}.json", f"{session[:SHORT_ID]}.jsonl"
    return [project / CHATS / n for n in sorted(entries(project / CHATS)) if n.endswith(endings)]


def _list_ref(session: str, chat: Path) -> ListRef:
    """Returns a session's list: its tracker folder if that has tasks, or else its chat's plan."""
    tracker = _project_of(chat) / session / TRACKER
    return ListRef(session, tracker if entries(tracker) else chat, Gemini.kind)


def _read_whole(path: Path) -> Any:
    """Parses a JSON file. Raises FileNotFoundError or Unreadable."""
    # Gemini rewrites it in place, so we may catch it in the middle of a write.
    for pause in (0, _REWRITE_SECONDS):
        time.sleep(pause)
        with suppress(ValueError, RecursionError):
            return json.loads(read_small(path, MAX_WHOLE_FILE_BYTES)[0])
    raise Unreadable("invalid JSON")


def _is_file_name(name: str) -> bool:
    return name.isprintable() and name == os.path.basename(name) and bool(name.strip("."))


class PromptLog(NamedTuple):
    """A summary of `logs.json`, which has what users typed at the prompt, but no `gemini -p`."""

    sessions: set[str]
    last_prompts: dict[str, float]
    """When a prompt was last typed in each session, by its short id."""
    clears: list[float]

    def has(self, info: TranscriptInfo) -> bool:
        """Whether a user typed in this session."""
        # After `/clear`, the log keeps the first session's id, so we can match only by time.
        follows_clear = any(0 <= info.started - at < _CLEAR_SECONDS for at in self.clears)
        return follows_clear or info.session in self.sessions


def _prompt_log(chat: Path) -> PromptLog | None:
    """Returns the log of the chat's project, or None if it cannot be read."""
    with suppress(FileNotFoundError, Unreadable):
        if file := file_transcript("", _project_of(chat) / "logs.json"):
            return _read_log(file)
    return None


@lru_cache(maxsize=32)
def _read_log(file: Transcript) -> PromptLog:
    log = PromptLog(set(), {}, [])
    for entry in records_in({"entries": _read_whole(file.path)}, "entries"):
        session, text = field(entry, "sessionId", ""), field(entry, "message", "")
        log.sessions.add(session)
        if text.startswith(("/clear", "/new")):
            log.clears.append(iso_field(entry, "timestamp") or 0.0)
        elif not text.startswith("/"):
            log.last_prompts[session[:SHORT_ID]] = iso_field(entry, "timestamp") or 0.0
    return log


@lru_cache(maxsize=64)
def _last_record(transcript: Transcript) -> Record:
    """Returns the chat's last message, or the record of a resume that came after it."""
    with suppress(FileNotFoundError, Unreadable):
        if transcript.path.suffix != _OLDER_FORMAT:
            lines = read_chunk(transcript.path, Position(), _LAST_RECORD_BYTES).data.splitlines()
            for record in map(parse_line, reversed(lines)):
                if "type" in record or "sessionId" in field(record, "$set", Record()):
                    return record
    return {}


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
    """Infers the state for the older chat format, which records a call only after it has ended."""
    if turn.end and (turn.end.error or turn.end.is_interrupted):
        return "idle"
    if _has_new_child(process, turn):
        return "working"
    return state if _approves_all(process) else "unknown"


VENDOR = Gemini
