"""Reads what Claude Code sends to a hook or a status line, and formats a hook's answer."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple, TextIO

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.finding import LIST_VARIABLE, ledger_ref
from taskpanel.system.files import MAX_FILE_BYTES
from taskpanel.system.processes import ancestors
from taskpanel.system.records import field, parse_json
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.sessions import SessionFiles

# A call holds the tool's whole result, which may be a picture.
MAX_CALL_BYTES = 32 * 2**20

# After any other event, the answer would not reach the model.
_EVENTS = ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure")


class HookCall(NamedTuple):
    event: str
    session: str

    def answer(self, text: str) -> str:
        output = {"hookEventName": self.event, "additionalContext": text}
        return json.dumps({"hookSpecificOutput": output})


class Caller(NamedTuple):
    list: ListRef
    name: str
    """A key for the agent. If its process is known, the key stays the same through `/clear`."""
    marks: tuple[str, ...]
    """Its session's id and its pid, by which the edits of its own commands are recognised."""
    started: float | None


def hook_call(data: bytes) -> HookCall | None:
    """Parses a hook's input, and raises Refused if it is too large or is not JSON.

    Returns None if no answer would reach the agent itself, as in a subagent's call.
    """
    if len(data) > MAX_CALL_BYTES:
        raise Refused(f"a hook's input may have at most {MAX_CALL_BYTES >> 20} MiB")
    try:
        given = parse_json(data)
    except Unreadable as error:
        raise Refused(f"a hook's input should be the agent's JSON: {error}") from None
    call = HookCall(field(given, "hook_event_name", ""), field(given, "session_id", ""))
    is_heard = call.event in _EVENTS and call.session and not field(given, "agent_id", "")
    return call if is_heard else None


def status_line_session(stream: TextIO) -> str:
    """Returns the session id from the JSON that a status line gets on stdin, or raises Refused."""
    try:
        given = parse_json(stream.read(MAX_FILE_BYTES).encode(errors="replace"))
    except (Unreadable, ValueError):
        given = None
    if session := field(given, "session_id", ""):
        return session
    raise Refused("--status-line needs JSON with a session_id on stdin, of at most 1 MiB")


def caller_of(call: HookCall, config: Path) -> Caller:
    files = SessionFiles(config)
    files.read(time.time())
    by_pid = {each.pid: each for each in files.live.values()}
    above = [by_pid[pid] for pid in ancestors(os.getpid()) if pid in by_pid]
    same_id = [each for each in (*above, *by_pid.values()) if each.id == call.session]
    # An older agent's file keeps its first id through `/clear` and `--resume`.
    file = next(iter(same_id or [each for each in above[:1] if not each.reports_clear]), None)
    led = (t for t in files.teams if t.lead_session == call.session or (file and t.is_led_by(file)))
    usual = next((team.folder for team in led), call.session)
    # A hook has the agent's own environment, with what its settings put there.
    ref = ledger_ref(config, os.environ.get(LIST_VARIABLE) or usual)
    if file is None:
        return Caller(ref, call.session, (call.session,), None)
    return Caller(ref, f"{file.pid} {file.started}", (call.session, str(file.pid)), file.started)
