"""Says what a tool call of Codex's does, and reads the results of commands and patches."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from taskpanel.agents.events import Action, CallStarted, CommandRan, FileEdited
from taskpanel.agents.transcripts.diffs import hunks_of, whole_file_diff
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import field, folder_field, milliseconds_field, records_in
from taskpanel.vendors.codex import KIND

ASYNC_QUESTION = "request_user_input_async"

_ACTIONS: dict[str, Action] = {
    "exec_command": "run",
    "shell": "run",
    "shell_command": "run",
    "apply_patch": "edit",
    "view_image": "read",
    "request_user_input": "ask",
    ASYNC_QUESTION: "ask",
    "update_plan": "keep_list",
}
_SHELL_FLAGS = ("-lc", "-c", "-Command")
_CHANGES: dict[str, Literal["created", "deleted"]] = {"add": "created", "delete": "deleted"}
_PATCH_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n", re.MULTILINE)
_PATCH_MOVE = re.compile(r"\*\*\* Move to: (.+)\n")
_PATCH_APPLIED = "Success. Updated the following files:\n"
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.MULTILINE)
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_CUT_MARKS = (" truncated…", "output truncated for persistence", "[... omitted ")


class Policy(NamedTuple):
    """The settings that decide whether Codex asks before a call."""

    approval: str = ""
    sandbox: str = ""


class ToolCall(NamedTuple):
    tool: str
    arguments: Record
    """A tool that takes plain text has it under `input`."""

    @property
    def action(self) -> Action:
        return _ACTIONS.get(self.tool, "other")

    @property
    def command(self) -> str:
        return field(self.arguments, "cmd", "") or _shell_source(self.arguments.get("command"))

    @property
    def patch(self) -> str:
        """The patch that this call may apply, whether it goes to the patch tool or to the shell."""
        return field(self.arguments, "input", "") or self.command

    def may_ask(self, policy: Policy) -> bool:
        """Whether Codex may stop at a permission prompt, of which it writes no record."""
        if policy.approval == "never":
            return False
        if policy.approval == "untrusted" and self.action in ("run", "edit"):
            return True
        return (
            self.tool == "request_permissions"
            or self.arguments.get("sandbox_permissions", "use_default") != "use_default"
            or bool(self.arguments.get("with_escalated_permissions"))
            or (self.action == "edit" and policy.sandbox == "read-only")
        )


def json_object(text: str) -> Record:
    return parse_line(text.encode(errors="surrogatepass"))


def call_started(call_id: str, at: float, calls: Sequence[ToolCall], policy: Policy) -> CallStarted:
    """Returns the event for the start of a call, or of a script that makes several.

    A script is described by its first call that may ask for permission, or else its first call.
    """
    asking = [each for each in calls if each.may_ask(policy)]
    call = (asking or calls)[0]
    event = CallStarted(call_id, at, call.action, tool=call.tool, may_ask=bool(asking))
    if call.action == "run":
        # No record says at which of a script's commands a prompt stands, so all are shown.
        commands = [each.command for each in asking or [call] if each.action == "run"]
        return event._replace(target="\n".join(commands))
    if call.action == "edit":
        section = _PATCH_SECTION.search(call.patch)
        if section and section[1] == "Add":
            event = event._replace(action="write")
        return event._replace(target=section[2] if section else "")
    if call.action == "ask":
        return event.asking(records_in(call.arguments, "questions"))
    return event._replace(target=field(call.arguments, "path", ""))


def _shell_source(command: object) -> str:
    if not isinstance(command, list):
        return command if isinstance(command, str) else ""
    words = [word for word in command if isinstance(word, str)]
    has_wrapper = len(words) > 2 and all(word.startswith("-") for word in words[1:-1])
    return words[-1] if has_wrapper and words[-2] in _SHELL_FLAGS else shlex.join(words)


def is_cut(output: str) -> bool:
    return any(mark in output for mark in _CUT_MARKS)


def command_ran(item: Record, at: float) -> Iterator[CommandRan]:
    """Yields the event for a `CommandExecution` item, or none if the user declined the command."""
    if item.get("status") != "declined":
        output = field(item, "aggregated_output", "")
        # Codex gives -1 to a command that it killed.
        code = field(item, "exit_code", -1)
        folder = unquote(field(item, "cwd", "").removeprefix("file://"))
        yield CommandRan(
            f"{KIND}:{field(item, 'id', '')}",
            at,
            _shell_source(item.get("command")),
            code if code != -1 else None,
            output,
            milliseconds_field(item, "started_at_ms"),
            folder_field({"cwd": folder}, "cwd"),
            is_cut(output),
        )


def files_edited(item: Record, at: float, cwd: Path | None) -> Iterator[FileEdited]:
    """Yields an event for each file of a successful `FileChange` item or `patch_apply_end`."""
    if item.get("status", "completed") != "completed" or not item.get("success", True):
        return
    call_id = field(item, "id", "") or field(item, "call_id", "")
    for path, change in field(item, "changes", Record()).items():
        kind = field(change, "type", "")
        if kind in _CHANGES:
            diff = whole_file_diff(field(change, "content", ""), "+" if kind == "add" else "-")
        else:
            diff = hunks_of(field(change, "unified_diff", ""))
        edit = _edit(call_id, at, cwd, path, field(change, "move_path", ""), diff, kind)
        yield edit._replace(started=milliseconds_field(item, "started_at_ms"))


def _edit(
    call_id: str, at: float, cwd: Path | None, path: str, moved_to: str, diff: str, kind: str
) -> FileEdited:
    old, new = (os.path.normpath(os.path.join(cwd or "", p)) for p in (path, moved_to or path))
    edit = FileEdited(f"{KIND}:{call_id}:{new}", at, new, diff, _CHANGES.get(kind, "updated"))
    return edit if old == new else edit._replace(moved_from=old)


class ToolReport(NamedTuple):
    """A command's or patch's result as the model got it. An older Codex keeps no other record."""

    output: str
    exit_code: int | None
    process: str | None = None
    """The id by which the model can ask for more, if the command still runs."""

    @classmethod
    def parse(cls, text: str) -> "ToolReport":
        if text.startswith("{") and (report := json_object(text)):
            code = field(report, "metadata", Record()).get("exit_code")
            return cls(field(report, "output", ""), code if isinstance(code, int) else None)
        head, _, output = text.partition("\nOutput:\n")
        code, running = _EXIT_CODE.search(head), _STILL_RUNNING.search(head)
        return cls(output, int(code[1]) if code else None, running[1] if running else None)

    @property
    def is_applied_patch(self) -> bool:
        return self.output.startswith(_PATCH_APPLIED)


def files_patched(call_id: str, at: float, cwd: Path | None, patch: str) -> Iterator[FileEdited]:
    """Reads the edits from a patch in Codex's own format, whose hunks have no line numbers."""
    parts = _PATCH_SECTION.split(patch.partition("\n*** End Patch")[0] + "\n")[1:]
    for verb, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        moved = _PATCH_MOVE.match(body)
        lines = [line for line in body.split("\n")[:-1] if not line.startswith("*** ")]
        if verb == "Add":
            diff = whole_file_diff("".join(f"{line[1:]}\n" for line in lines))
        else:
            diff = "".join(f"{line}\n" for line in lines)
            diff = f"@@\n{diff}" if diff and not diff.startswith("@@") else diff
        moved_to = moved[1].strip() if moved else ""
        yield _edit(call_id, at, cwd, name.strip(), moved_to, diff, verb.lower())
