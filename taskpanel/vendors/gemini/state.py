"""An agent's state, from its turn and its process.

The chat shows a call that awaits permission just as one that runs. The kind of call and the
process's children settle most cases, and the terminal's title may settle the rest.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from taskpanel.agents.model import State
from taskpanel.agents.vendor import AgentProcess
from taskpanel.system.records import brief, brief_command, field
from taskpanel.vendors.gemini import chat, runners
from taskpanel.vendors.gemini.chat import Record
from taskpanel.vendors.gemini.turn import Turn

SUBAGENT_TOOL = "invoke_agent"
# How long an approved call may take to write its file or to start its shell.
SETTLE_SECONDS = 1.0

_PLAIN_STATES: dict[str, State] = {"thinking": "working", "replied": "idle"}
_QUESTIONS = ("ask_user", "exit_plan_mode")
_SHELL = "run_shell_command"
_INSTANT = (
    *("write_file", "replace", "read_file", "list_directory", chat.PLAN_TOOL),
    *("activate_skill", "enter_plan_mode", "save_memory", "tracker_"),
)
_VERBS = {
    _SHELL: "Run",
    "write_file": "Write",
    "replace": "Edit",
    "read_file": "Read",
    "list_directory": "List",
    "glob": "Find",
    "grep_search": "Search",
    "google_web_search": "Search",
    "web_fetch": "Fetch",
    SUBAGENT_TOOL: "Agent",
    chat.PLAN_TOOL: "Update the plan",
    "exit_plan_mode": "Approve the plan",
}
_OBJECTS = ("file_path", "pattern", "dir_path", "query", "url", "agent_name", "title")


def described(calls: Sequence[Record], cwd: Path) -> str | None:
    """The question among them, or else the first, as in "Edit db/schema.sql"."""
    if not calls:
        return None
    call = next((call for call in calls if call.get("name") in _QUESTIONS), calls[0])
    name, given = field(call, "name", ""), chat.arguments(call)
    for question in chat.records_in(given, "questions")[:1]:
        return brief(field(question, "question", "")) or None
    target = next(filter(None, (field(given, key, "") for key in _OBJECTS)), "")
    verb = _VERBS.get(name) or field(call, "displayName", name)
    if command := field(given, "command", ""):
        return f"{brief(verb)} {brief_command(command)}"
    return brief(f"{verb} {target.removeprefix(os.path.join(cwd, ''))}") or None


def state_of(turn: Turn, runner: AgentProcess, now: float, is_older_format: bool) -> State:
    if turn.phase in ("stopped", "cancelled") or turn.at < runner.process.started:
        return "idle"
    if any(call.get("name") in _QUESTIONS for call in turn.calls):
        return "waiting"
    if not runner.is_interactive:
        return "working"
    state = _by_older_chat(turn, runner) if is_older_format else _by_chat(turn, runner, now)
    return runners.state_in_title(runner) if state == "unknown" else state


def is_new_call(turn: Turn, now: float) -> bool:
    """Whether it is too soon to tell a call that was approved from one that was not."""
    return turn.phase == "calling" and abs(now - turn.at) < SETTLE_SECONDS


def _by_chat(turn: Turn, runner: AgentProcess, now: float) -> State:
    if turn.phase != "calling":
        return _PLAIN_STATES.get(turn.phase, "unknown")
    if is_new_call(turn, now) or runners.approves_all(runner):
        return "working"
    if runners.has_child_since(runner, turn.at):
        return "working"
    names = (field(call, "name", "") for call in turn.calls)
    return "waiting" if all(name.startswith((_SHELL, *_INSTANT)) for name in names) else "unknown"


def _by_older_chat(turn: Turn, runner: AgentProcess) -> State:
    """It records a call only once that has ended, so a prompt may follow any message."""
    if runners.has_child_since(runner, turn.at) and turn.phase != "unclear":
        return "working"
    if runners.approves_all(runner):
        return _PLAIN_STATES.get(turn.phase, "unknown")
    return "unknown"
