"""Describes Codex's tool calls, and reads the results of commands and patches."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from taskpanel.agents.events import AgentEvent, CallStarted
from taskpanel.agents.transcripts.diffs import CHANGES, hunks_of, whole_file_diff
from taskpanel.agents.transcripts.tools import ToolCall, Tools
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import field, folder_field

ASYNC_QUESTION = "request_user_input_async"

TOOLS: Tools = {
    "exec_command": ("run", "cmd"),
    "shell": ("run", "command"),
    "shell_command": ("run", "command"),
    "apply_patch": ("edit", "input"),
    "view_image": ("read", "path"),
    "request_user_input": ("ask", ""),
    ASYNC_QUESTION: ("ask", ""),
    "update_plan": ("keep_list", ""),
    # This is an item and no tool, but it waits for an answer in the same way.
    "Plan": ("approve_plan", "text"),
    "mcp__*": ("mcp", ""),
}
_SHELL_FLAGS = ("-lc", "-c", "-Command")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.MULTILINE)
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
# A script may print a session id or an exit code in its own format, after the command's output.
_PRINTED_END = r"(?i)\n(?:session[_ ]?id\W{1,2}(\d+)|exit(?:[_ ]code)?[:= ]+(-?\d{1,9}))\Z"
_CUT_MARKS = (" truncated…", "output truncated for persistence", "[... omitted ")


def _may_ask(call: ToolCall, approval: str = "", sandbox: str = "") -> bool:
    """Whether Codex may stop at a permission prompt, of which it writes no record."""
    return approval != "never" and (
        (approval == "untrusted" and call.action in ("run", "edit"))
        or (sandbox == "read-only" and call.action == "edit")
        or call.tool == "request_permissions"
        or call.arguments.get("sandbox_permissions", "use_default") != "use_default"
        or bool(call.arguments.get("with_escalated_permissions"))
    )


def tool_call(key: str, at: float, tool: str, arguments: Record, cwd: Path | None) -> ToolCall:
    """Makes a call. A tool that takes plain text has it under `input`."""
    call = ToolCall(TOOLS, key, at, tool, arguments, folder_field(arguments, "workdir", cwd) or cwd)
    if call.action == "run" and not call.target:
        words = [w for w in field(arguments, "command", list[object]()) if isinstance(w, str)]
        has_flags = len(words) > 2 and all(word.startswith("-") for word in words[1:-1])
        source = words[-1] if has_flags and words[-2] in _SHELL_FLAGS else shlex.join(words)
        call.target = source or field(arguments, "command", "")
    return call


def call_started(calls: Sequence[ToolCall], policy: Sequence[str]) -> CallStarted:
    """Returns the event for the start of a call, or of a script that makes several.

    A script is described by its first call that may ask for permission, or else its first call.
    `policy` has Codex's settings for approval and for the sandbox.
    """
    asking = [each for each in calls if _may_ask(each, *policy)]
    event = (asking or calls)[0].event(may_ask=bool(asking))._replace(id=calls[0].id)
    if asking and event.action == "run":
        # No record says which of a script's commands the prompt is for, so all are shown.
        commands = [each.target for each in asking if each.action == "run"]
        return event._replace(target="\n".join(commands))
    return event


def is_cut(output: str) -> bool:
    return any(mark in output for mark in _CUT_MARKS)


def item_results(item: Record, started: float, at: float, cwd: Path | None) -> Iterator[AgentEvent]:
    """Yields the events for Codex's own record of a command, a patch or an MCP call."""
    key, status = field(item, "id", "") or field(item, "call_id", ""), item.get("status")
    if status == "declined":
        return
    if "changes" in item:
        patch = tool_call(key, started, "apply_patch", {}, cwd)
        has_succeeded = status in (None, "completed") and item.get("success", True)
        for path, change in field(item, "changes", Record()).items() if has_succeeded else ():
            kind, diff = field(change, "type", ""), hunks_of(field(change, "unified_diff", ""))
            if kind in CHANGES:
                diff = whole_file_diff(field(change, "content", ""), "+" if kind == "add" else "-")
            moved_to = field(change, "move_path", "") or path
            yield patch.edited(at, moved_to, diff, CHANGES.get(kind, "updated"), path)
    elif "command" in item:
        given = {"workdir": unquote(field(item, "cwd", "").removeprefix("file://"))}
        call = tool_call(key, started, "shell", given | {"command": item["command"]}, cwd)
        # Codex gives -1 to a command that it killed.
        code, output = field(item, "exit_code", -1), field(item, "aggregated_output", "")
        yield call.ran(at, code if code != -1 else None, output, is_cut(output))
    else:
        asked, result = field(item, "invocation", item), field(item, "result", Record())
        tool, given = f"mcp__{field(asked, 'tool', '')}", field(asked, "arguments", Record())
        has_failed = status == "failed" or "Err" in result or field(result.get("Ok"), "isError", 0)
        yield from tool_call(key, started, tool, given, cwd).results(at, not has_failed)


class ToolReport(NamedTuple):
    """A command's or patch's result as the model got it. An older Codex keeps no other record."""

    output: str
    exit_code: int | None
    process: str = ""
    """The id by which the model can ask for more, if the command still runs."""

    @classmethod
    def parse(cls, text: str) -> "ToolReport":
        if text.startswith("{") and (report := parse_line(text)):
            return cls.of_object(report | field(report, "metadata", Record()))
        head, _, output = text.partition("\nOutput:\n")
        code, running = _EXIT_CODE.search(head), _STILL_RUNNING.search(head)
        return cls(output, int(code[1]) if code else None, running[1] if running else "")

    @classmethod
    def of_object(cls, result: Record) -> "ToolReport":
        code, process = result.get("exit_code"), str(result.get("session_id") or "")
        return cls(field(result, "output", ""), code if isinstance(code, int) else None, process)

    @classmethod
    def printed(cls, text: str, script: str) -> "ToolReport":
        """Reads a result that the script printed in a form of its own."""
        end = re.search(_PRINTED_END, f"\n{text[-40:]}")
        # Unless the script reads that field, such a last line is the command's own.
        if not end or (".session_id" if end[1] else ".exit_code") not in script:
            return cls(text, None)
        return cls(text[: -len(end[0])], int(end[2]) if end[2] else None, end[1] or "")
