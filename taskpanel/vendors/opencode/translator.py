"""Turns the messages of an OpenCode session into events.

The last reply changes in place until it ends. The cursor holds the last message that can no longer
change, and names the events that the open reply has already given.
"""

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, Batch, FileEdited, PlanSet, Transcript
from taskpanel.agents.transcripts.diffs import CHANGES, hunks_of, whole_file_diff
from taskpanel.agents.transcripts.reading import Span, session_info
from taskpanel.agents.transcripts.tools import ToolCall
from taskpanel.errors import Unreadable
from taskpanel.system.json_lines import Record
from taskpanel.system.records import field, folder_field, local_path, records_in
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.opencode import KIND, records
from taskpanel.vendors.opencode.records import PLAN_MARKER, Session, StoredCall, StoredMessage
from taskpanel.vendors.opencode.storage import SessionStore, WriteCheck, open_store

_Events = Iterator[AgentEvent]

# The connection is closed between batches, so that OpenCode can trim its WAL.
MESSAGES_IN_A_BATCH = 200

# A tail is asked for in bytes, and we count this many for a message.
_MESSAGE_BYTES = 2048
# Prompts can queue behind the open reply, but hardly more than this many.
LAST_MESSAGES = 8
_DEEPEST_SUBAGENT = 16
_FIRST_CURSOR = {"after": "", "told": [], "is_in_turn": False, "replied": 0.0, "undone": ""}
_INDENTATION = re.compile(r"^[ \t]{1,64}", re.MULTILINE)
_NOTES_AFTER_OUTPUT = ("<shell_metadata>", "<bash_metadata>", "Command exceeded timeout")


def find_session(store: SessionStore, transcript: Transcript) -> Session:
    """Returns the stored session of a transcript. Raises FileNotFoundError or Unreadable."""
    if session := store.session(transcript.key.removeprefix(f"{KIND}:")):
        return session
    raise FileNotFoundError(transcript.key)


def info_of(store: SessionStore, session: Session) -> events.TranscriptInfo:
    lead = session
    for _ in range(_DEEPEST_SUBAGENT):
        lead = (store.session(lead.parent) if lead.parent else None) or lead
    plan = ListRef(lead.id, store.plan_path(lead.id), KIND)
    # A subagent belongs to its lead's project, wherever it works.
    folder = lead.directory if session.parent else session.directory
    return session_info(plan, folder, session.created)._replace(
        name=lead.title,
        is_subagent=session.parent is not None,
        cwd=session.directory,
        title=lead.title,
        is_interactive=session.is_interactive,
        version=session.version,
    )


class SessionReader:
    def __init__(self, transcript: Transcript, span: Span) -> None:
        self._transcript, self._span = transcript, span
        self._writes = WriteCheck(transcript.path)
        self._is_first_read = not span.cursor
        kept = span.cursor or {}
        self._notes: Record = {key: field(kept, key, usual) for key, usual in _FIRST_CURSOR.items()}
        self._steps: Sequence[PlainTask] = []

    def read(self) -> Iterator[Batch]:
        # The check is put back only at the end, so that a read that fails is made again.
        writes, self._writes = self._writes, WriteCheck(self._transcript.path)
        left = self._transcript.size if writes.has_changed() else 0
        while left:
            if not os.path.lexists(self._transcript.path):
                raise FileNotFoundError(self._transcript.path)
            with open_store(self._transcript.path) as store:
                batch = self._next_batch(store, find_session(store, self._transcript), left)
            left -= batch.consumed
            yield batch
        self._writes = writes

    def _unread(self, store: SessionStore, session: str) -> list[str]:
        ids = store.message_ids(session)
        if self._is_first_read and self._span.tail and not self._span.is_plan_only:
            before = ids[: -max(self._span.tail // _MESSAGE_BYTES, LAST_MESSAGES)]
            self._notes["after"] = before[-1] if before else ""
        after = self._notes["after"]
        # An undo may have removed that message. Ids grow with time.
        unread = ids[ids.index(after) + 1 :] if after in ids else [k for k in ids if k > after]
        texts = [marker.decode() for marker in self._span.markers]
        if (texts or self._span.is_plan_only) and len(unread) > LAST_MESSAGES:
            marked = store.message_ids_with(session, texts or [PLAN_MARKER])
            wanted = {*marked, *unread[-LAST_MESSAGES:]}
            return [key for key in unread if key in wanted]
        return unread

    def _next_batch(self, store: SessionStore, session: Session, left: int) -> Batch:
        unread = self._unread(store, session.id)
        starts_over, self._is_first_read = self._is_first_read and not self._notes["after"], False
        messages = [store.message(session.id, key) for key in unread[:MESSAGES_IN_A_BATCH]]
        earlier = store.before_moves(session)

        def setting(message: StoredMessage) -> tuple[bool, Session]:
            """Returns whether the message is a copy, and the session as it was at that time."""
            then = next((each for each in earlier if each.updated > message.created > 0), session)
            # A fork begins with copies of messages that are older than itself.
            return 0 < message.created < session.created, then

        is_copy, then = first = setting(messages[0] if messages else StoredMessage())
        messages = list(takewhile(lambda each: setting(each) == first, messages))
        is_last = len(messages) == len(unread)
        settled = _settled_count(messages) if is_last else len(messages)
        found: list[AgentEvent] = []
        for key, message in zip(unread, messages[:settled], strict=False):
            found += self._new_events(then, message, is_open=False)
            self._notes["after"] = key
        if settled < len(messages):
            found += self._new_events(then, messages[settled], is_open=True)
        if self._span.is_plan_only:
            if plans := [each for each in found if isinstance(each, PlanSet)]:
                self._steps = plans[-1].steps
            # OpenCode 1 shows the stored plan, which an undo or a fork does not restore.
            is_shown = is_last and not (session.is_v2 or session.parent)
            if is_shown and list((stored := store.plan(session.id)).steps) != list(self._steps):
                self._steps = stored.steps
                found.append(PlanSet(f"{KIND}:stored:{stored.at}", stored.at, stored.steps))
        if is_last and session.undone not in ("", self._notes["undone"]):
            found.append(events.Rewound(f"{KIND}:{session.undone}", session.updated))
            self._notes["undone"] = session.undone
        info = info_of(store, then)._replace(is_repeat=is_copy)
        consumed = left if is_last else left * len(messages) // len(unread)
        return Batch(info, found, dict(self._notes), consumed, starts_over, settled)

    def _new_events(self, session: Session, message: StoredMessage, is_open: bool) -> _Events:
        told, self._notes["told"] = self._notes["told"], []
        for event in self._events(session, message, is_open):
            # The texts of one message share an id. Lengths distinguish them, and store no text.
            name = f"{type(event).__name__} {event.id} {len(getattr(event, 'text', ''))}"
            if is_open:
                self._notes["told"].append(name)
            if name not in told:
                yield event

    def _events(self, session: Session, message: StoredMessage, is_open: bool) -> _Events:
        # A fork copies messages under new ids, so an event is known by its time.
        key, at = f"{KIND}:{message.created}", message.completed or message.created
        if message.role == "user" and not is_open:
            text = "\n".join(part for part in message.parts if part and isinstance(part, str))
            if text or not self._notes["is_in_turn"]:
                self._notes["is_in_turn"] = True
                # A prompt that was queued begins its turn when the reply before it has ended.
                yield events.Prompted(key, max(at, self._notes["replied"]), text)
        elif message.role == "assistant":
            yield from _reply_events(key, session, message, is_open)
            if not is_open:
                self._notes["replied"] = at
                self._notes["is_in_turn"] |= bool(message.parts) or message.ends_turn
        is_end = message.ends_turn and message.role in ("assistant", "idle")
        # OpenCode 2 marks most ends twice: in the last reply, and by an `idle` message.
        if is_end and not is_open and self._notes["is_in_turn"]:
            self._notes["is_in_turn"] = False
            yield events.TurnEnded(key, at, message.error, message.is_interrupted)


def _settled_count(messages: Sequence[StoredMessage]) -> int:
    """Returns how many of the first messages can no longer change.

    The count stops at an unfinished last reply, or at a last prompt whose text is not yet stored.
    """
    for index, message in reversed(list(enumerate(messages))):
        if message.role == "assistant" and not (message.completed or message.error):
            return index
        # Only OpenCode 1 stores a prompt while the reply before it goes on.
        if message.role == "assistant" or (message.is_v2 and message.role):
            break
    last = messages[-1] if messages else None
    # OpenCode 1 stores a prompt's text a moment after its message.
    if last and not last.is_v2 and (not last.role or (last.role == "user" and not last.parts)):
        return len(messages) - 1
    return len(messages)


def _reply_events(key: str, session: Session, reply: StoredMessage, is_open: bool) -> _Events:
    if reply.completed and any(reply.tokens):
        tokens_id = f"{key}:{reply.completed}:{sum(reply.tokens)}"
        yield events.TokensUsed(tokens_id, reply.created, reply.tokens)
    edited, runner = set(), None
    for index, part in enumerate(reply.parts):
        if isinstance(part, str):
            is_whole = not is_open or index + 1 < len(reply.parts)
            if is_whole and part.strip():
                yield events.Said(key, reply.created, part.strip())
        elif part.at and part.status in ("running", "completed", "error"):
            cwd = session.directory
            part.cwd = folder_field(part.arguments, "workdir", cwd) or cwd
            yield part.event(may_ask=True, reply=key)
            if part.status != "running":
                for each in _results(part, session):
                    if isinstance(each, FileEdited):
                        edited |= {each.path, each.moved_from}
                    elif not isinstance(each, PlanSet):
                        runner = part
                    yield each
                yield events.CallEnded(part.id, part.ended)
    if runner and not is_open:
        # With no command or MCP call, any other file was changed by somebody else.
        top = local_path("../" * len(Path(session.subpath).parts), session.directory)
        paths = (local_path(each, top) for each in reply.files if isinstance(each, str))
        yield from (runner.edited(runner.ended, each) for each in paths if each not in edited)


def _results(call: StoredCall, session: Session) -> _Events:
    at, details = call.ended, call.metadata or {}
    # OpenCode 2 calls MCP tools from a script.
    for number, each in enumerate(records_in(details, "toolCalls")):
        tool, given = field(each, "tool", ""), field(each, "input", Record())
        nested = ToolCall(records.TOOLS, f"{call.id}/{number}", call.at, tool, given, call.cwd)
        yield from nested.results(at, each.get("status") == "completed")
    if call.action == "mcp" or call.status != "completed":
        yield from call.results(at, call.status == "completed")
    elif call.action == "run" and call.target:
        code, is_cut = details.get("exit"), field(details, "truncated", False)
        ran = call.ran(at, code if type(code) is int else None, _printed(call, is_cut), is_cut)
        yield call.left_running(at) if field(details, "shellID", "") else ran
    elif call.action in ("edit", "write"):
        yield from _edits(call)
    elif call.tool == records.PLAN_TOOL and not session.parent:
        with suppress(Unreadable):
            plan = records.stored_plan(call.arguments.get("todos"), at)
            yield PlanSet(f"{KIND}:{call.at}:{call.stored_id}", at, plan.steps)


def _printed(call: StoredCall, is_cut: bool) -> str:
    """Returns what a command printed, without the notes that OpenCode adds for the model."""
    text = call.output
    if is_cut and text.startswith("...output truncated..."):
        text = text.split("\n\n", 2)[-1]
    elif is_cut and text.endswith(".out]"):
        text = text.rpartition("\n")[0]
    for note in _NOTES_AFTER_OUTPUT:
        text = text.rpartition(f"\n\n{note}")[0] or text
    return "" if text == "(no output)" else text


def _edits(call: StoredCall) -> _Events:
    at, diff = call.ended, hunks_of(field(call.metadata, "diff", ""))
    if files := records_in(call.metadata, "files"):
        for each in files:
            old = field(each, "filePath", "") or field(each, "file", "")
            diff = hunks_of(field(each, "patch", "") or field(each, "diff", ""))
            change = CHANGES.get(field(each, "type", "") or field(each, "status", ""), "updated")
            if path := field(each, "movePath", "") or old:
                yield call.edited(at, path, diff, change, old)
    elif not call.target:
        return
    elif not field(call.metadata, "exists", True) or call.output.startswith("Created file"):
        diff = diff or whole_file_diff(field(call.arguments, "content", ""))
        yield call.edited(at, call.target, diff, "created")
    elif diff:
        old, new = (field(call.arguments, key, "") for key in ("oldString", "newString"))
        yield call.edited(at, call.target, _indented(diff, old, new))
    else:
        yield from call.results(at, has_succeeded=True)


def _indented(diff: str, old: str, new: str) -> str:
    """Puts back the indentation that all lines of a diff share, which OpenCode 1 removes.

    It adds the smallest indent that makes the diff contain the edit's `old` and `new`, if any does.
    """
    deepest = max(_INDENTATION.findall(f"{old}\n{new}"), key=len, default="")
    before, after = ("\n".join(re.findall(f"(?m)^[ {sign}](.*)", diff)) + "\n" for sign in "-+")
    for width in range(len(deepest) + 1):
        indent = deepest[:width]
        if old in textwrap.indent(before, indent) and new in textwrap.indent(after, indent):
            return re.sub(r"(?m)^[ +-](?=.*\S)", rf"\g<0>{indent}", diff)
    return diff
