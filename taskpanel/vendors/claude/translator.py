"""Translates the records of a Claude Code transcript into events."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, Change, CommandRan, FileEdited, TurnEnded
from taskpanel.agents.transcripts import diffs
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.agents.transcripts.tools import ToolCall, Tools
from taskpanel.ledger.finding import is_generated
from taskpanel.ledger.format import folder_name
from taskpanel.system.json_lines import MAX_LINE_BYTES, Record
from taskpanel.system.records import brief, field, folder_field, iso_field, records_in, tokens_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude import transcripts
from taskpanel.vendors.claude.task_tools import TASK_TOOLS, task_event, tool_of
from taskpanel.vendors.claude.transcripts import branch_in, checkout_at, is_attended, name_in

TOOLS: Tools = {
    "Bash": ("run", "command"),
    "PowerShell": ("run", "command"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "Write": ("write", "file_path"),
    "Read": ("read", "file_path"),
    "LS": ("list", "path"),
    "Glob": ("find", "pattern"),
    "Grep": ("search", "pattern"),
    "WebSearch": ("search", "query"),
    "WebFetch": ("fetch", "url"),
    "Skill": ("skill", "skill"),
    "Agent": ("delegate", "description"),
    "Task": ("delegate", "description"),
    "AskUserQuestion": ("ask", ""),
    "ExitPlanMode": ("approve_plan", "plan"),
    **dict.fromkeys(TASK_TOOLS, ("keep_list", "")),
    "mcp__*": ("mcp", ""),
}
# These can come by the hundred while nothing happens, as `progress` does during a long command.
_ASIDES = frozenset(
    """progress attachment system summary queue-operation file-history-snapshot file-history-delta
    last-prompt mode permission-mode atis-latch api-request api-request-route api-request-blob
    api-request-shape tools-used call-started custom-title ai-title agent-name cost-state
    worktree-state agent-setting relocated""".split()  # noqa: SIM905
)
_CACHE_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_TOKEN_KEYS = ("input_tokens", "output_tokens", *_CACHE_KEYS)
_LAST_REPLY_REASONS = ("end_turn", "stop_sequence", "refusal")
_INTERRUPTED = "[Request interrupted"
# The terminal records a command such as /model or `!ls` as a user's message. It starts no turn.
_LOCAL_COMMANDS = ("<command-name>", "<local-command-", "<bash-")
_NOTIFICATIONS = ("<task-notification>", "<teammate-message", "Another Claude session sent a ")
_ADDED_CONTEXT = ("<ide_", "<system-reminder>")
# If the last command of a line begins like this, exit status 1 is reported as a success.
_LENIENT = r"\s*(?:git .*?(?:diff|grep)|[ef]?grep|rg|find|diff|test|\[)(?:\s|$)"
# A separator of commands has no such meaning inside these.
_QUOTED = r"""\\[\s\S]|'.*?'|"(?:\\.|[^"\\\n])*"|>&|&>"""
_WORK = (events.TokensUsed, FileEdited, CommandRan, events.McpToolRan)
# A rewind to a prompt that is older than these goes unnoticed.
_MOST_PROMPTS = 20


class ClaudeTranslator(Translator):
    plan_markers = (b'"newTodos"', b'"task', b'"name":"Task')
    # A short tail is read only for the state, and a running agent's folder is known from elsewhere.
    info_markers, info_from_tail = (b'"relocatedCwd"',), 2**21
    skipped_marker = b',"type":"progress","data":{'

    def __init__(self, info: events.TranscriptInfo, notes: dict[str, Any]) -> None:
        super().__init__(info, notes)
        self._counted = events.TokensUsed("", 0.0, events.Tokens())
        self._context: tuple[object, ...] = ()
        self._last_message_at = 0.0
        self._run_times: dict[str, float] = {}
        """When each open call began to run, by its id."""
        self._use_team(field(notes, "team", ""))

    def translate(self, record: Record) -> Iterable[AgentEvent]:
        # A line that was cut short can have lost its `type`.
        kind = record.get("type") or field(record.get("message"), "role", "")
        at = iso_field(record, "timestamp") or self.written
        if kind == "assistant" or kind == "user":
            return self._message(record, kind, at)
        if self.info.cwd is None and "cwd" in record:
            self._update_info(record, at)
        match kind:
            case "system" if record.get("subtype") == "turn_duration" and self._is_own(record):
                return [TurnEnded(_id_of(record, at), at)]
            case "queue-operation":
                if self.info.cwd is None:
                    # `claude -p` queues its prompt first, so any older message is a fork's copy.
                    self.notes.setdefault("opened", iso_field(record, "timestamp") or 0.0)
                return self._notified(field(record, "content", ""), at)
            case "attachment":
                # A subagent is notified here that its background command has ended.
                return self._notified(field(record.get("attachment"), "prompt", ""), at)
            case "call-started":
                self._run_times[field(record, "toolUseId", "")] = at
            case "relocated" if self.info.cwd:
                self.move_to(folder_field(record, "relocatedCwd"))
            case "custom-title":
                self.note(name=name_in(record, "customTitle"))
            case "ai-title":
                self.note(title=brief(field(record, "aiTitle", "")) or None)
            case "pr-link" if url := field(record, "prUrl", ""):
                return [events.PullRequestLinked(f"{self.info.session} {url}", at, url)]
            case "continued-in" if is_generated(to := field(record, "continuedInSessionId", "")):
                # Pressing `←` moves the conversation, with a copy of the session's own list.
                return [events.ListMoved(f"{self.info.session} {to}", at, self._ledger(to))]
        return ()

    def is_aside(self, record: Record) -> bool:
        kind = field(record, "type", "")
        if kind in _ASIDES or not self._is_own(record):
            return True
        return kind == "user" and bool(_text_of(record.get("message")))

    def project_of(self, cwd: Path) -> Path:
        return checkout_at(cwd).project

    def _is_own(self, record: Record) -> bool:
        """Whether the record is this transcript's own, and not a subagent's.

        The oldest versions kept a subagent's messages in its lead's transcript.
        """
        return self.info.is_subagent or not record.get("isSidechain")

    def _message(self, record: Record, kind: str, at: float) -> list[AgentEvent]:
        self._update_info(record, at)
        read = self._reply if kind == "assistant" else self._user_message
        found = read(record, field(record, "message", {}), at)
        self._last_message_at = at
        if self._is_own(record):
            return found
        return [each for each in found if isinstance(each, _WORK)]

    # Whose transcript it is

    def _ledger(self, list_id: str) -> ListRef:
        name = folder_name(list_id)
        return ListRef(name, self.info.list.path.parent / name)

    def _use_team(self, team: str) -> None:
        name = folder_name(team or self.info.session)
        if name and name != self.info.list.name:
            self.info = self.info._replace(list=self._ledger(name))

    def _update_info(self, record: Record, at: float) -> None:
        get, notes = record.get, self.notes
        if self.info.cwd is None and (cwd := folder_field(record, "cwd")):
            self._read_first_record(record, cwd, at)
        # A fork repeats old messages under its own id, but some still name their first session.
        if "forkedFrom" in record or "is_branch" in notes:
            # `/branch` marks each copy. Its new messages go on naming the first session.
            notes["is_branch"], notes["origin"] = True, field(get("forkedFrom"), "sessionId", "")
        elif named := get("session_id") or get("requestSessionId"):
            notes["origin"] = named if isinstance(named, str) else ""
        elif (prompt := get("turnPromptId")) and prompt == get("promptId"):
            # A prompt names no session. One that was copied has been given a new `promptId`.
            notes["origin"] = ""
        session = field(record, "sessionId", self.info.session)
        # `/branch` copies the transcripts of subagents as they are, into another session's folder.
        origin = self.info.session if self.info.is_subagent else notes.get("origin", "")
        is_repeat = at < (notes.get("opened") or 0.0) or origin not in ("", session)
        context = (get("gitBranch"), get("version"), get("teamName"), is_repeat)
        if context == self._context or self.is_cut:
            return
        self._context = context
        self.note(
            branch=branch_in(record) if "gitBranch" in record else self.info.branch,
            version=brief(field(record, "version", "")) or self.info.version,
            is_repeat=is_repeat,
        )
        # A teammate stays in its team. A lead's messages name the team only while it exists.
        if self.info.member is None or "teamName" in record:
            notes["team"] = field(record, "teamName", "")
        self._use_team(notes.get("team", ""))

    def _read_first_record(self, record: Record, cwd: Path, at: float) -> None:
        info = self.info
        member = field(record, "agentName", "") if record.get("teamName") else ""
        self.info = info._replace(
            session=info.session or transcripts.id_field(record, "sessionId"),
            cwd=cwd,
            project=self.project_of(cwd),
            member=info.member or member or None,
            started=at,
            is_interactive=is_attended(record),
        )

    # What the model wrote

    def _reply(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        reply, is_model = field(message, "id", ""), message.get("model") != "<synthetic>"
        if record.get("isApiErrorMessage"):
            return [TurnEnded(_id_of(record, at), at, _api_error(record))]
        found: list[AgentEvent] = []
        if is_model and reply and isinstance(usage := message.get("usage"), dict):
            found += self._tokens(reply, usage, at)
        kind = None
        for block in _blocks(message):
            kind = block.get("type")
            if kind == "tool_use":
                call = self._call(field(block, "id", ""), at, block, record)
                self.open_calls[call.id] = call
                found.append(call.event(may_ask=True, reply=reply))
            elif kind == "text" and is_model and (text := field(block, "text", "").strip()):
                found.append(events.Said(reply or _id_of(record, at), at, text))
        # Each block has a line with the reply's stop reason, and thinking is never the last.
        if message.get("stop_reason") in _LAST_REPLY_REASONS and kind != "thinking":
            found.append(TurnEnded(_id_of(record, at), at))
        return found

    def _tokens(self, reply: str, usage: Record, at: float) -> Iterator[events.TokensUsed]:
        """Yields a reply's token usage if it is new or has grown, and that of any advisor calls.

        Each line of a reply repeats its usage, and a later line can count more output.
        """
        counted = self._counted
        if reply != counted.id or tokens_field(usage, "output_tokens") > counted.tokens.output:
            began = counted.at if reply == counted.id else at
            self._counted = events.TokensUsed(reply, began, _tokens(usage))
            yield self._counted
        if steps := usage.get("iterations"):
            for number, step in enumerate(steps if isinstance(steps, list) else ()):
                if field(step, "type", "") == "advisor_message":
                    yield events.TokensUsed(f"{reply} advisor {number}", at, _tokens(step))

    def _call(self, key: str, at: float, block: Record, record: Record) -> ToolCall:
        # A record's folder is the shell's, which follows each `cd`.
        cwd = _folder(field(record, "cwd", "")) or self.info.cwd
        return ToolCall(TOOLS, key, at, field(block, "name", ""), field(block, "input", {}), cwd)

    # What the user and the tools answered

    def _user_message(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        result = record.get("toolUseResult")
        results = [each for each in _blocks(message) if each.get("type") == "tool_result"]
        if not (results or result):
            return self._prompt(record, message, at)
        # The details beside the message can belong to only one result.
        details = result if isinstance(result, dict) and len(results) < 2 else None
        found: list[AgentEvent] = []
        for block in results or [{}]:
            call_id = field(block, "tool_use_id", "") or _id_of(record, at)
            call = self.open_calls.pop(call_id, None)
            began = self._run_times.pop(call_id, None)
            if call and ("permissionDecision" in record or "toolDenialByPerson" in record):
                found += self._permission_wait(record, call, began, at)
            found.append(events.CallEnded(call_id, at))
            # A reading may begin between a call and its result.
            call = call or self._call(call_id, at, _call_from_result(details), record)
            if call.action != "read":
                found += self._results(call, block, details, at)
        return found

    def _permission_wait(
        self, result: Record, call: ToolCall, began: float | None, at: float
    ) -> list[AgentEvent]:
        """Returns the start and end of a call's permission prompt, if its result proves one.

        The prompt opens after the last message. A call that can change something records when it
        began to run. A refusal, or the reading of a file, has its result as soon as it is answered.
        """
        is_refused = result.get("toolDenialByPerson") and result.get("toolDenialBeforeRun")
        is_allowed = field(result.get("permissionDecision"), "source", "").startswith("user")
        if is_refused or (is_allowed and (began or call.action == "read")):
            answered = began or at
            if answered > self._last_message_at:
                call.started = answered
                asked = events.PermissionAsked(call.id, self._last_message_at)
                return [asked, events.PermissionAnswered(call.id, answered)]
        return []

    def _prompt(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        if record.get("isMeta") or record.get("isCompactSummary") or not message.get("content"):
            return []
        parts = (field(block, "text", "") for block in _blocks(message))
        text = "\n".join(part for part in parts if not part.startswith(_ADDED_CONTEXT)).strip()
        key = _id_of(record, at)
        if text.startswith(_INTERRUPTED):
            return [TurnEnded(key, at, is_interrupted=True)]
        rewinds = self._rewinds(record, at)
        if text.startswith(_LOCAL_COMMANDS):
            # Of these, only `/plan` with a prompt starts a turn.
            is_plan = text.startswith("<command-name>/plan<")
            if not is_plan or _tagged(text, "command-args") in ("", "open"):
                return rewinds
        if text.startswith(_NOTIFICATIONS):
            return [*rewinds, *self._notified(text, at), events.Prompted(key, at, "")]
        if text.startswith("<command-"):
            text = f"{_tagged(text, 'command-name')} {_tagged(text, 'command-args')}".strip()
        return [*rewinds, events.Prompted(key, at, text)]

    def _rewinds(self, prompt: Record, at: float) -> list[AgentEvent]:
        """Returns a `Rewound` event if the prompt replaces an earlier one that led to an edit.

        `/rewind` writes nothing itself, but the next prompt has the same parent as that one. The
        event is dated just before this prompt, since it is no work of the new turn.
        """
        if "parentUuid" not in prompt or not self._is_own(prompt):
            return []
        parent, times = field(prompt, "parentUuid", "")[-12:], self.notes.setdefault("prompts", {})
        replaced, times[parent] = times.pop(parent, at), at
        if len(times) > _MOST_PROMPTS:
            del times[next(iter(times))]
        is_undone = replaced < self.notes.get("edited_at", 0.0) < at
        return [events.Rewound(f"{_id_of(prompt, at)} rewind", at - 0.001)] if is_undone else []

    def _results(
        self, call: ToolCall, block: Record, details: Record | None, at: float
    ) -> Iterable[AgentEvent]:
        """Returns the events for what a finished tool call did.

        `block` is the result as the model got it. A subagent has no `details` in 2.1.87, nor
        under `claude -p`.
        """
        if call.action == "run":
            return self._command(call, block, details, at)
        if call.action == "mcp" or block.get("is_error"):
            return call.results(at, not block.get("is_error"))
        if call.action in ("edit", "write"):
            self.notes["edited_at"] = at
            if details and self.span.is_for_counting:
                # Restoring tabs from this text would take a tenth of a whole import.
                details.pop("originalFile", None)
            edits = _edits(call, details, _text_of(block), at)
            return [each._replace(diff="") for each in edits] if self.is_cut else edits
        if details and details.get("status") == "teammate_spawned":
            self.notes["led"] = field(details, "team_name", "")
        task = field(details, "task", Record())
        if call.tool == "TaskOutput" and task.get("status") in ("completed", "failed"):
            code, ended = task.get("exitCode"), self.call_with_handle(field(task, "task_id", ""))
            if isinstance(code, int):
                return self._background_ended(ended, at, code, field(task, "output", ""))
        if call.tool not in TASK_TOOLS:
            return ()
        if call.tool == "TodoWrite" and self.is_cut:
            reason = f"a line is longer than {MAX_LINE_BYTES >> 20} MiB"
            return [events.PlanUnreadable(call.id, at, reason)]
        self.notes["tasks_from"] = self.notes.get("origin", "")
        return filter(None, [task_event(call, at, _text_of(block), details, self.info)])

    # Commands

    def _command(
        self, call: ToolCall, block: Record, details: Record | None, at: float
    ) -> list[AgentEvent]:
        if block.get("is_error"):
            first, _, output = _text_of(block).partition("\n")
            if not (status := re.fullmatch(r"Exit code (-?\d{1,10})", first.strip())):
                return []
            was_stopped = _INTERRUPTED in output or output.startswith("Command timed out")
            return [self._ran(call, at, None if was_stopped else int(status[1]), output)]
        if details is None:
            text = _text_of(block)
            moved = re.match(r"Command .{0,200}?background.{0,40}?ID: (\w+)", text)
            call.handle = moved[1] if moved else ""
            is_silent = call.handle or text.endswith(" completed with no output)")
            output = "" if is_silent else text
            is_proven = not _ends_leniently(call.target)
            is_cut = text.startswith("<persisted-output>")
        else:
            call.handle = field(details, "backgroundTaskId", "")
            errors = field(details, "stderr", "").partition("\nShell cwd was reset to ")[0]
            output = "\n".join(filter(None, (field(details, "stdout", ""), errors)))
            is_proven = not (details.get("interrupted") or details.get("returnCodeInterpretation"))
            is_cut = bool(details.get("persistedOutputPath"))
        if call.handle:
            self.open_calls[call.id] = call
            return [call.left_running(at, output)]
        ran = self._ran(call, at, 0 if is_proven and not self.is_cut else None, output, is_cut)
        changes = details and details.get("bashEditDiff")
        return [ran, *_command_edits(call, changes, at)] if changes else [ran]

    def _ran(
        self, call: ToolCall, at: float, exit_code: int | None, output: str, is_cut: bool = False
    ) -> CommandRan:
        return call.ran(at, exit_code, output, is_cut or self.is_cut or " truncated] ..." in output)

    def _notified(self, text: str, at: float) -> list[AgentEvent]:
        """Returns a background command's end if the text is its notice, which has no output."""
        if not text.startswith("<task-notification>") or not _tagged(text, "status"):
            return []
        status = re.search(r"exit code (-?\d{1,10})\)?$", _tagged(text, "summary"))
        call = self.call_with_handle(_tagged(text, "task-id"))
        call = call or self.open_calls.get(_tagged(text, "tool-use-id"))
        return self._background_ended(call, at, int(status[1]) if status else None, None)

    def _background_ended(
        self, call: ToolCall | None, at: float, exit_code: int | None, output: str | None
    ) -> list[AgentEvent]:
        if call is None or call.action != "run":
            return []
        del self.open_calls[call.id]
        call.is_left_running, is_cut = True, output is None or output.startswith("[Truncated")
        return [self._ran(call, at, exit_code, output or "", is_cut)]


@lru_cache(maxsize=64)
def _folder(text: str) -> Path | None:
    """Nearly all calls of a session are made in one folder, and a `Path` is slow to make."""
    return folder_field({"cwd": text}, "cwd")


def _call_from_result(details: Record | None) -> Record:
    """Infers a call's block from its result."""
    if details and "structuredPatch" in details:
        return {"name": "Edit", "input": {"file_path": details.get("filePath")}}
    return {"name": tool_of(details)}


def _ends_leniently(script: str) -> bool:
    """Whether Claude Code would report this script as a success if it exited with 1."""
    commands = re.split(r"[;&|\n]", re.sub(_QUOTED, "", script).rstrip("; \n"))
    return re.match(_LENIENT, commands[-1]) is not None


def _id_of(record: Record, at: float) -> str:
    return field(record, "uuid", "") or str(at)


def _blocks(message: Record) -> list[Record]:
    content = message.get("content")
    if isinstance(content, list):
        return [each for each in content if isinstance(each, dict)]
    return [{"type": "text", "text": content}] if isinstance(content, str) else []


def _text_of(holder: object) -> str:
    """Returns a message's or result's `content`: the string, or the first block's text."""
    parts: list[object] = field(holder, "content", [])
    return field(parts[0], "text", "") if parts else field(holder, "content", "")


def _tagged(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _tokens(usage: object) -> events.Tokens:
    return events.Tokens(*[tokens_field(usage, key) for key in _TOKEN_KEYS])


def _api_error(record: Record) -> str:
    kind, status = field(record, "error", ""), field(record, "apiErrorStatus", 0)
    details = ("" if kind == "unknown" else kind.replace("_", " "), status)
    return brief(" ".join(str(each) for each in details if each)) or "API error"


def _edits(call: ToolCall, details: Record | None, text: str, at: float) -> list[FileEdited]:
    given, details = call.arguments, details or {}
    if not call.target:
        return []
    if details.get("type") == "create" or (not details and text.startswith("File created")):
        content = field(details or given, "content", "")
        return [call.edited(at, call.target, diffs.whole_file_diff(content), "created")]
    if "structuredPatch" in details:
        diff = _with_tabs(_diff_in(details, "structuredPatch"), details)
    elif "updated_file" in details:
        texts = (field(details, key, "") for key in ("original_file", "updated_file"))
        diff = diffs.difference(*texts)
    else:
        return [each for each in call.results(at, True) if isinstance(each, FileEdited)]
    is_new = details.get("oldString") == ""
    return [call.edited(at, call.target, diff, "created" if is_new else "updated")]


def _command_edits(call: ToolCall, changes: object, at: float) -> Iterator[FileEdited]:
    """Yields the files that changed while a command ran. Only the first few have their hunks."""
    files = {field(each, "filePath", ""): each for each in records_in(changes, "files")}
    names, created, deleted = (
        {each: True for each in field(changes, key, list[object]()) if isinstance(each, str)}
        for key in ("changedFiles", "createdFiles", "deletedFiles")
    )
    for path in filter(None, names | files):
        file = files.get(path, {})
        change: Change = "created" if path in created or file.get("created") else "updated"
        change = "deleted" if path in deleted or file.get("deleted") else change
        yield call.edited(at, path, _diff_in(file, "hunks"), change)


def _with_tabs(diff: str, details: Record) -> str:
    """Returns the diff with its leading tabs restored, which Claude Code writes as two spaces."""
    before, inserted = field(details, "originalFile", ""), field(details, "newString", "")
    after = field(details, "content", "")
    if not (before and any("\t" in text for text in (before, inserted, after))):
        return diff
    if "newString" in details:
        count = -1 if details.get("replaceAll") else 1
        after = before.replace(field(details, "oldString", ""), inserted, count)
    return diffs.with_lines_of(diff, before, after)


def _diff_in(record: Record, key: str) -> str:
    """Returns the hunks under `key` as a unified diff."""
    lines = []
    for hunk in records_in(record, key):
        lines.append(f"@@ -{_range(hunk, 'old')} +{_range(hunk, 'new')} @@")
        lines += [each for each in field(hunk, "lines", list[object]()) if isinstance(each, str)]
    return "\n".join([*lines, ""])


def _range(hunk: Record, side: str) -> str:
    start, count = field(hunk, f"{side}Start", 0), field(hunk, f"{side}Lines", 0)
    # A unified diff gives an empty range the number of the line before it.
    return f"{start if count else max(start - 1, 0)},{count}"
