"""Makes the events for tool calls, from the table in which each vendor declares its tools."""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from taskpanel.agents.events import Action, CallStarted, Change, CommandRan, FileEdited, McpToolRan
from taskpanel.agents.transcripts import diffs
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import field, local_path, records_in

Tools = Mapping[str, tuple[Action, str]]
"""Each tool's action, and the argument that holds its target. A name may be a pattern with `*`."""

_PATH_KEYS = ("file_path", "filePath", "path", "relative_path", "pathInProject")
_USUAL_TARGETS = (*_PATH_KEYS, "command", "pattern", "url", "query", "question", "description")
_OLD_KEYS = ("old_string", "oldString", "oldText")
_NEW_KEYS = ("new_string", "newString", "newText")
# The names under which the common MCP servers for files and for code change a file.
_MCP_WRITE = (
    r"(?:^|[-_.])(?:(write|edit|create|append|patch|move|rename|delete)_(?:\w+_)?file"
    r"|edit_block|(?:replace|insert)_\w+|str_replace)$"
)


class ToolCall:
    """A call of a tool. Its methods make the events for its start and for what it did."""

    def __init__(
        self, tools: Tools, key: str, at: float, tool: str, arguments: Record, cwd: Path | None
    ) -> None:
        self.id, self.tool, self.arguments, self.cwd = key, tool, arguments, cwd
        self.action, name = tools.get(tool) or next(
            (row for each, row in tools.items() if "*" in each and fnmatchcase(tool, each)),
            ("other", ""),
        )
        self.target = field(arguments, name, "")
        if not self.target and self.action not in ("run", "keep_list"):
            self.target = _first_text(arguments, _USUAL_TARGETS)
        self.at = self.started = at
        """`at` is when the call was made. `started` is later if it waited for permission."""
        self.handle = ""
        """If it was left running in the background, the id by which later records name it."""
        self.output = ""
        """What it has printed in the background so far."""
        self.is_left_running = False
        self._edits = 0

    def event(self, may_ask: bool = False, reply: str = "") -> CallStarted:
        action, target = self.action, self.target
        if action == "edit" and (changes := list(diffs.in_patch(target))):
            action = "write" if all(each.change == "created" for each in changes) else action
            top = os.path.join(self.cwd or "", "")
            paths = (local_path(each.path, self.cwd) for each in changes)
            target = ", ".join(path.removeprefix(top) for path in paths)
        elif action in ("edit", "write", "read", "list") and target[1:2] == ":":
            target = local_path(target, self.cwd)
        event = CallStarted(self.id, self.at, action, target, self.tool, may_ask, (), (), reply)
        if action != "ask" or not (questions := records_in(self.arguments, "questions")):
            return event
        first, *more = (field(q, "question", "") or field(q, "title", "") for q in questions)
        options = field(questions[0], "options", list[object]())
        labels = (each if isinstance(each, str) else field(each, "label", "") for each in options)
        return event._replace(target=first, options=tuple(labels), more_questions=tuple(more))

    def ran(
        self, at: float, exit_code: int | None, output: str, is_cut: bool = False
    ) -> CommandRan:
        """Returns the event for the command's end. After `left_running`, it gets a second id."""
        key = f"{self.id} end" if self.is_left_running else self.id
        ran = CommandRan(key, at, self.target, exit_code, output, self.started, self.cwd, is_cut)
        return ran._replace(is_background=True) if self.is_left_running else ran

    def left_running(self, at: float, output: str = "") -> CommandRan:
        ran = self.ran(at, None, output, is_cut=True)
        self.is_left_running = True
        return ran._replace(is_background=True)

    def edited(
        self, at: float, path: str, diff: str = "", change: Change = "updated", moved_from: str = ""
    ) -> FileEdited:
        """Returns the event for one of the files that the call changed. Paths may be relative."""
        path, old = local_path(path, self.cwd), moved_from and local_path(moved_from, self.cwd)
        is_whole_call = not self._edits and self.action in ("edit", "write")
        key = self.id if is_whole_call else f"{self.id}:{self._edits}"
        self._edits += 1
        edit = FileEdited(key, at, path, diff, change, self.started, old if old != path else "")
        return edit._replace(command=self.id) if self.action == "run" else edit

    def results(self, at: float, has_succeeded: bool) -> Iterator[McpToolRan | FileEdited]:
        """Infers the call's edits from its arguments, where the tool recorded nothing better."""
        given = self.arguments
        if self.action == "mcp":
            yield McpToolRan(self.id, at, self.started)
            if has_succeeded:
                yield from self._mcp_edit(at)
        elif not (has_succeeded and self.target):
            return
        elif self.action == "write":
            content = field(given, "content", "")
            yield self.edited(at, self.target, diffs.replacement("", content), "written")
        elif changes := list(diffs.in_patch(self.target)):
            # A patch counts as an edit even if it was applied through the shell.
            yield from (self.edited(at, *each)._replace(command="") for each in changes)
        elif self.action == "edit":
            edits = records_in(given, "edits") or [given]
            texts = [(_first_text(each, _OLD_KEYS), _first_text(each, _NEW_KEYS)) for each in edits]
            diff = "".join(diffs.replacement(*each) for each in texts)
            is_new = diff and not texts[0][0]
            yield self.edited(at, self.target, diff, "created" if is_new else "updated")

    def _mcp_edit(self, at: float) -> Iterator[FileEdited]:
        given, found = self.arguments, re.search(_MCP_WRITE, self.tool)
        # A code host's server has the same names, for the files of a repository on that host.
        if not found or given.get("dryRun") or given.keys() & {"repo", "project_id", "branch"}:
            return
        if moved_to := field(given, "destination", ""):
            yield self.edited(at, moved_to, moved_from=field(given, "source", ""))
        elif path := _first_text(given, _PATH_KEYS):
            yield self.edited(at, path, change="deleted" if found[1] == "delete" else "updated")


def printed_results(text: str) -> list[Record]:
    """Returns the results of commands that a script printed whole, each as a line of JSON."""
    found = (parse_line(line) for line in text.split("\n") if line.startswith("{"))
    return [e for e in found if "output" in e and ("exit_code" in e or "session_id" in e)]


def _first_text(arguments: Record, keys: tuple[str, ...]) -> str:
    return next(filter(None, (field(arguments, key, "") for key in keys)), "")
