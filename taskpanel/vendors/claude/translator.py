"""Translates the records of a Claude Code transcript into events."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from taskpanel.agents.events import (
    Action,
    AgentEvent,
    CallEnded,
    CallStarted,
    CommandRan,
    FileEdited,
    ListMoved,
    PermissionAnswered,
    PermissionAsked,
    PlanUnreadable,
    Prompted,
    PullRequestLinked,
    Said,
    Tokens,
    TokensUsed,
    TranscriptInfo,
    TurnEnded,
)
from taskpanel.agents.transcripts.diffs import whole_file_diff, with_lines_of
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.ledger.finding import is_generated
from taskpanel.ledger.format import folder_name
from taskpanel.system.json_lines import MAX_LINE_BYTES, Record
from taskpanel.system.records import brief, field, folder_field, iso_field, tokens_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.task_tools import TASK_INPUT_KEYS, TASK_TOOLS, task_event, tool_of
from taskpanel.vendors.claude.transcripts import branch_in, checkout_at, is_attended, name_in

# Each tool's action, and the key of the input that it acts on.
_TOOLS: dict[str, tuple[Action, str]] = {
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
}
_OTHER_TARGETS = ("file_path", "command", "pattern", "url", "query", "skill", "description")
# These can come by the hundred while nothing happens, as `progress` does during a long command.
_ASIDES = frozenset(
    """progress attachment system summary queue-operation file-history-snapshot file-history-delta
    last-prompt mode permission-mode atis-latch api-request api-request-route api-request-blob
    api-request-shape tools-used call-started custom-title ai-title agent-name cost-state
    worktree-state agent-setting""".split()  # noqa: SIM905
)
_LAST_REPLY_REASONS = ("end_turn", "stop_sequence", "refusal")
_INTERRUPTED = "[Request interrupted"
# The terminal records a command such as /model or `!ls` as a user's message. It starts no turn.
_LOCAL_COMMANDS = ("<command-name>", "<local-command-", "<bash-")
_NOTIFICATIONS = ("<task-notification>", "<teammate-message")
_ADDED_CONTEXT = ("<ide_", "<system-reminder>")
# If the last command of a line begins like this, exit status 1 is reported as a success.
_LENIENT = r"\s*(?:git .*?(?:diff|grep)|[ef]?grep|rg|find|diff|test|\[)(?:\s|$)"
# A separator of commands has no such meaning inside these.
_QUOTED = r"""\\[\s\S]|'.*?'|"(?:\\.|[^"\\\n])*"|>&|&>"""


def _object(keys: str, **inner: Any) -> Any:
    """Returns the type of a JSON object of which we read only these keys."""
    return TypedDict("Object", dict.fromkeys(keys.split(), Any) | inner, total=False)  # type: ignore[operator]


_MORE_INPUT = "notebook_path path plan questions old_string new_string"
_INPUT = _object(" ".join([*_OTHER_TARGETS, *TASK_INPUT_KEYS, _MORE_INPUT]))
_BLOCK = _object(
    "type text id name tool_use_id is_error",
    input=_INPUT,
    content=str | list[_object("text")],  # type: ignore[misc]
)
_USAGE = _object(
    "input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens iterations"
)
_MESSAGE = _object("id role model stop_reason", usage=_USAGE, content=str | list[_BLOCK])  # type: ignore[valid-type]
_RESULT = _object(
    """type filePath content structuredPatch oldString stdout stderr interrupted backgroundTaskId
    returnCodeInterpretation persistedOutputPath task tasks success taskId updatedFields
    statusChange newTodos status team_name originalFile newString replaceAll"""
)
_RECORD = _object(
    """type subtype uuid timestamp cwd gitBranch version entrypoint sessionId session_id
    requestSessionId teamName agentName isSidechain isMeta isCompactSummary isApiErrorMessage
    apiErrorStatus error content customTitle aiTitle prUrl continuedInSessionId promptId
    turnPromptId toolUseId toolDenialByPerson toolDenialBeforeRun""",
    attachment=_object("prompt"),
    forkedFrom=_object("sessionId"),
    permissionDecision=_object("source"),
    message=_MESSAGE,
    toolUseResult=_RESULT | str | list[Any] | None,
)


class _Call(NamedTuple):
    started: CallStarted
    input: Record
    cwd: str
    background_id: str = ""
    """The id of the shell that runs the command, once it has gone to the background."""


class ClaudeTranslator(Translator):
    shape = _RECORD
    plan_markers = (b'"newTodos"', b'"task', b'"name":"Task')

    def __init__(self, info: TranscriptInfo, notes: dict[str, Any]) -> None:
        super().__init__(info, notes)
        self.info = info._replace(**field(notes, "info", Record()))
        self._counted = TokensUsed("", 0.0, Tokens())
        self._context: tuple[object, ...] = ()
        self._last_message_at = 0.0
        self._last_run = ("", 0.0)
        """The id of the latest call that began to run, and when it did."""
        self._use_team(field(notes, "team", ""))

    def translate(self, record: Record) -> Iterable[AgentEvent]:
        # A line that was cut short can have lost its `type`.
        kind = record.get("type") or field(record.get("message"), "role", "")
        if kind == "assistant" or kind == "user":
            return self._message(record, kind)
        if self.info.cwd is None and "cwd" in record:
            self._follow_context(record, self._time_of(record))
        if kind == "system" and record.get("subtype") == "turn_duration":
            if self._is_own(record):
                at = self._time_of(record)
                return [TurnEnded(_id_of(record, at), at)]
        elif kind == "queue-operation":
            if self.info.cwd is None:
                # `claude -p` queues its prompt first, so older messages after this are a fork's.
                self.notes.setdefault("opened", iso_field(record, "timestamp") or 0.0)
            return self._notified(field(record, "content", ""), self._time_of(record))
        elif kind == "call-started":
            self._last_run = field(record, "toolUseId", ""), self._time_of(record)
        elif kind == "attachment":
            # A subagent hears here that its background command has ended.
            if text := field(record.get("attachment"), "prompt", ""):
                return self._notified(text, self._time_of(record))
        elif kind == "custom-title":
            self._note(name=name_in(record, "customTitle"))
        elif kind == "ai-title":
            self._note(title=brief(field(record, "aiTitle", "")) or None)
        elif kind == "pr-link" and (url := field(record, "prUrl", "")):
            return [PullRequestLinked(f"{self.info.session} {url}", self._time_of(record), url)]
        elif kind == "continued-in":
            return self._moved(field(record, "continuedInSessionId", ""), self._time_of(record))
        return ()

    def is_aside(self, record: Record) -> bool:
        kind = field(record, "type", "")
        if kind in _ASIDES or not self._is_own(record):
            return True
        return kind == "user" and bool(_text_of(record.get("message")))

    def _time_of(self, record: Record) -> float:
        return iso_field(record, "timestamp") or self.written

    def _is_own(self, record: Record) -> bool:
        """Whether the record is this transcript's own, and not a subagent's.

        The oldest versions kept a subagent's messages in its lead's transcript.
        """
        return self.info.is_subagent or not record.get("isSidechain")

    def _message(self, record: Record, kind: str) -> list[AgentEvent]:
        at, message = self._time_of(record), record.get("message")
        self._follow_context(record, at)
        if not isinstance(message, dict):
            message = {}
        read = self._reply if kind == "assistant" else self._user_message
        events = read(record, message, at)
        self._last_message_at = at
        if self._is_own(record):
            return events
        return [each for each in events if isinstance(each, TokensUsed | FileEdited | CommandRan)]

    # Whose transcript it is

    def _note(self, **changes: Any) -> None:
        """Updates fields of `info`, and saves them so that a reading resumed later has them too."""
        if (info := self.info._replace(**changes)) != self.info:
            self.info = info
            self.notes.setdefault("info", {}).update(changes)

    def _ledger(self, list_id: str) -> ListRef:
        name = folder_name(list_id)
        return ListRef(name, self.info.list.path.parent / name)

    def _use_team(self, team: str) -> None:
        name = folder_name(team or self.info.session)
        if name and name != self.info.list.name:
            self.info = self.info._replace(list=self._ledger(name))

    def _moved(self, session: str, at: float) -> list[AgentEvent]:
        """Returns a `ListMoved` event if the list moved with the conversation to a new session.

        Pressing `←` moves the conversation, with a copy of the session's own list.
        """
        moved = ListMoved(f"{self.info.session} {session}", at, self._ledger(session))
        return [moved] if is_generated(session) else []

    def _follow_context(self, record: Record, at: float) -> None:
        get, notes = record.get, self.notes
        if self.info.cwd is None and (cwd := folder_field(record, "cwd")):
            self._take_opening(record, cwd, at)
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
        self._note(
            branch=branch_in(record) if "gitBranch" in record else self.info.branch,
            version=brief(field(record, "version", "")) or self.info.version,
            is_repeat=is_repeat,
        )
        # A teammate stays in its team. A lead's messages name the team only while it exists.
        if self.info.member is None or "teamName" in record:
            notes["team"] = field(record, "teamName", "")
        self._use_team(notes.get("team", ""))

    def _take_opening(self, record: Record, cwd: Path, at: float) -> None:
        info = self.info
        member = field(record, "agentName", "") if record.get("teamName") else ""
        self.info = info._replace(
            session=info.session or folder_name(field(record, "sessionId", ""))[:200],
            cwd=cwd,
            project=checkout_at(cwd).project,
            member=info.member or member or None,
            started=at,
            is_interactive=is_attended(record),
        )

    # What the model wrote

    def _reply(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        reply, is_model = field(message, "id", ""), message.get("model") != "<synthetic>"
        if record.get("isApiErrorMessage"):
            return [TurnEnded(_id_of(record, at), at, _api_error(record))]
        events: list[AgentEvent] = []
        if is_model and reply and isinstance(usage := message.get("usage"), dict):
            events += self._tokens(reply, usage, at)
        kind = None
        for block in _blocks(message):
            kind = block.get("type")
            if kind == "tool_use":
                events.append(self._call(block, reply, at, field(record, "cwd", "")))
            elif kind == "text" and is_model and (text := field(block, "text", "").strip()):
                events.append(Said(reply or _id_of(record, at), at, text))
        # Each block has a line with the reply's stop reason, and thinking is never the last.
        if message.get("stop_reason") in _LAST_REPLY_REASONS and kind != "thinking":
            events.append(TurnEnded(_id_of(record, at), at))
        return events

    def _tokens(self, reply: str, usage: Record, at: float) -> Iterator[TokensUsed]:
        """Yields a reply's token usage if it is new or has grown, and that of any advisor calls.

        Each line of a reply repeats its usage, and a later line can count more output.
        """
        counted = self._counted
        if reply != counted.id or tokens_field(usage, "output_tokens") > counted.tokens.output:
            self._counted = TokensUsed(
                reply, counted.at if reply == counted.id else at, _tokens(usage)
            )
            yield self._counted
        if steps := usage.get("iterations"):
            for number, step in enumerate(steps if isinstance(steps, list) else ()):
                if field(step, "type", "") == "advisor_message":
                    yield TokensUsed(f"{reply} advisor {number}", at, _tokens(step))

    def _call(self, block: Record, reply: str, at: float, cwd: str) -> CallStarted:
        tool = field(block, "name", "")
        given: Record = field(block, "input", {})
        action, key = _TOOLS.get(tool, ("other", ""))
        if action == "other":
            key = next((each for each in _OTHER_TARGETS if field(given, each, "")), "")
        call_id, target = field(block, "id", ""), field(given, key, "")
        call = CallStarted(call_id, at, action, target, tool, may_ask=True, reply=reply)
        if action == "ask":
            call = call.asking(field(given, "questions", []))
        self.open_calls[call_id] = _Call(call, given, cwd)
        return call

    # What the user and the tools answered

    def _user_message(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        result = record.get("toolUseResult")
        results = [each for each in _blocks(message) if each.get("type") == "tool_result"]
        if not (results or result):
            return self._prompt(record, message, at)
        # The details beside the message can belong to only one result.
        details = result if isinstance(result, dict) and len(results) < 2 else None
        events: list[AgentEvent] = []
        for block in results or [{}]:
            call_id = field(block, "tool_use_id", "") or _id_of(record, at)
            events += [*self._permission_wait(record, call_id, at), CallEnded(call_id, at)]
            if outcome := self._outcome(call_id, block, details, at):
                events.append(outcome)
        return events

    def _permission_wait(self, result: Record, call_id: str, at: float) -> list[AgentEvent]:
        """Returns the start and end of a call's permission prompt, if its result proves one.

        The prompt opens after the last message. A call that can change something records when it
        began to run. A refusal, or the reading of a file, has its result as soon as it is answered.
        """
        is_refused = result.get("toolDenialByPerson") and result.get("toolDenialBeforeRun")
        is_allowed = field(result.get("permissionDecision"), "source", "").startswith("user")
        if not (is_refused or is_allowed) or (call := self.open_calls.get(call_id)) is None:
            return []
        if self._last_run[0] == call_id:
            at = self._last_run[1]
        elif not (is_refused or call.started.action == "read"):
            return []
        if at <= self._last_message_at:
            return []
        return [PermissionAsked(call_id, self._last_message_at), PermissionAnswered(call_id, at)]

    def _prompt(self, record: Record, message: Record, at: float) -> list[AgentEvent]:
        if record.get("isMeta") or record.get("isCompactSummary") or not message.get("content"):
            return []
        parts = (field(block, "text", "") for block in _blocks(message))
        text = "\n".join(part for part in parts if not part.startswith(_ADDED_CONTEXT)).strip()
        key = _id_of(record, at)
        if text.startswith(_INTERRUPTED):
            return [TurnEnded(key, at, is_interrupted=True)]
        if text.startswith(_LOCAL_COMMANDS) and not _is_plan_prompt(text):
            return []
        if text.startswith(_NOTIFICATIONS):
            return [*self._notified(text, at), Prompted(key, at, "")]
        if text.startswith("<command-"):
            text = f"{_tagged(text, 'command-name')} {_tagged(text, 'command-args')}".strip()
        return [Prompted(key, at, text)]

    def _outcome(
        self, call_id: str, block: Record, details: Record | None, at: float
    ) -> AgentEvent | None:
        """Returns the event for what a finished tool call did, if it is of interest.

        `block` is the result as the model got it. A subagent has no `details` in 2.1.87, nor
        under `claude -p`.
        """
        call: _Call | None = self.open_calls.pop(call_id, None)
        action = call.started.action if call else None
        if call and action == "run":
            return self._command(call, block, details, at)
        if action == "read" or block.get("is_error"):
            return None
        if call and action in ("edit", "write"):
            details = details or _edit_details(call.input, _text_of(block))
            return self._edit(call_id, call.started.target, call.cwd, details, at)
        if call is None and details and "structuredPatch" in details:
            return self._edit(call_id, field(details, "filePath", ""), "", details, at)
        tool = call.started.tool if call else tool_of(details)
        if details and details.get("status") == "teammate_spawned":
            self.notes["led"] = field(details, "team_name", "")
        if tool == "TaskOutput":
            return self._output_read(field(details, "task", Record()), at)
        if tool not in TASK_TOOLS:
            return None
        if tool == "TodoWrite" and self.is_cut:
            return PlanUnreadable(call_id, at, f"a line is longer than {MAX_LINE_BYTES >> 20} MiB")
        self.notes["tasks_from"] = self.notes.get("origin", "")
        given = call.input if call else {}
        return task_event(f"{call_id}@{at}", at, tool, given, _text_of(block), details, self.info)

    def _edit(
        self, call_id: str, path: str, cwd: str, details: Record, at: float
    ) -> FileEdited | None:
        if not path:
            return None
        if not os.path.isabs(path) and path[1:2] != ":":
            path = os.path.normpath(os.path.join(cwd or self.info.cwd or "", path))
        hunks: list[object] = field(details, "structuredPatch", [])
        if details.get("type") == "create":
            diff = whole_file_diff(field(details, "content", ""))
        elif "structuredPatch" not in details:
            diff = _replacement(field(details, "oldString", ""), field(details, "newString", ""))
        else:
            diff = _with_tabs("".join(map(_hunk, hunks)), details)
        is_new = details.get("type") == "create" or details.get("oldString") == ""
        change = "created" if is_new else "updated"
        return FileEdited(call_id, at, path, "" if self.is_cut else diff, change)  # type: ignore[arg-type]

    # Commands

    def _command(
        self, call: _Call, block: Record, details: Record | None, at: float
    ) -> CommandRan | None:
        if block.get("is_error"):
            first, _, output = _text_of(block).partition("\n")
            if not (status := re.fullmatch(r"Exit code (-?\d{1,10})", first.strip())):
                return None
            was_stopped = _INTERRUPTED in output or output.startswith("Command timed out")
            return self._ran(call, at, None if was_stopped else int(status[1]), output)
        if details is None:
            text = _text_of(block)
            moved = re.match(r"Command .{0,200}?background.{0,40}?ID: (\w+)", text)
            shell = moved[1] if moved else ""
            is_silent = shell or text.endswith(" completed with no output)")
            output = "" if is_silent else text
            is_proven = not _ends_leniently(call.started.target)
            is_cut = text.startswith("<persisted-output>")
        else:
            shell = field(details, "backgroundTaskId", "")
            errors = field(details, "stderr", "").partition("\nShell cwd was reset to ")[0]
            output = "\n".join(filter(None, (field(details, "stdout", ""), errors)))
            is_proven = not (details.get("interrupted") or details.get("returnCodeInterpretation"))
            is_cut = bool(details.get("persistedOutputPath"))
        if shell:
            self.open_calls[call.started.id] = call._replace(background_id=shell)
        is_proven = is_proven and not (shell or self.is_cut)
        return self._ran(call, at, 0 if is_proven else None, output, is_cut or bool(shell))

    def _ran(
        self, call: _Call, at: float, exit_code: int | None, output: str, is_cut: bool = False
    ) -> CommandRan:
        started, cwd = call.started, _folder(call.cwd) if call.cwd else None
        is_cut = is_cut or self.is_cut or " truncated] ..." in output
        return CommandRan(
            started.id, at, started.target, exit_code, output, started.at, cwd, is_cut
        )

    def _notified(self, text: str, at: float) -> list[AgentEvent]:
        """Returns the event for a background command's end, if the text is a notification of one.

        The event has no output, because Claude Code keeps that in a separate file.
        """
        if not text.startswith("<task-notification>") or not _tagged(text, "status"):
            return []
        status = re.search(r"exit code (-?\d{1,10})\)?$", _tagged(text, "summary"))
        call = self._background_call(_tagged(text, "task-id"), _tagged(text, "tool-use-id"))
        if call is None:
            return []
        ran = self._ran(call, at, int(status[1]) if status else None, "", is_cut=True)
        return [ran._replace(id=f"{ran.id} end")]

    def _output_read(self, task: Record, at: float) -> CommandRan | None:
        """Returns the event for a background command's end from a `TaskOutput` result, or None."""
        exit_code = task.get("exitCode")
        if not isinstance(exit_code, int) or task.get("status") not in ("completed", "failed"):
            return None
        if (call := self._background_call(field(task, "task_id", ""))) is None:
            return None
        output = field(task, "output", "")
        ran = self._ran(call, at, exit_code, output, output.startswith("[Truncated"))
        return ran._replace(id=f"{ran.id} end")

    def _background_call(self, shell: str, call_id: str = "") -> _Call | None:
        """Removes and returns the open command with this background shell or call id, or None."""
        calls: dict[str, _Call] = self.open_calls
        for key, call in calls.items():
            if call.started.action == "run" and (
                key == call_id or call.background_id == shell != ""
            ):
                del self.open_calls[key]
                return call
        return None


# Nearly all commands of a session run in one folder, and a `Path` is slow to make.
_folder = lru_cache(maxsize=64)(Path)


def _ends_leniently(script: str) -> bool:
    """Whether Claude Code would report this script as a success if it exited with 1."""
    commands = re.split(r"[;&|\n]", re.sub(_QUOTED, "", script).rstrip("; \n"))
    return re.match(_LENIENT, commands[-1]) is not None


def _is_plan_prompt(command: str) -> bool:
    """Whether it is `/plan` with a prompt, which starts a turn although it is a local command."""
    has_prompt = _tagged(command, "command-args") not in ("", "open")
    return has_prompt and command.startswith("<command-name>/plan<")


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


def _tokens(usage: object) -> Tokens:
    return Tokens(
        tokens_field(usage, "input_tokens"),
        tokens_field(usage, "output_tokens"),
        tokens_field(usage, "cache_read_input_tokens"),
        tokens_field(usage, "cache_creation_input_tokens"),
    )


def _api_error(record: Record) -> str:
    kind, status = field(record, "error", ""), field(record, "apiErrorStatus", 0)
    details = ("" if kind == "unknown" else kind.replace("_", " "), status)
    return brief(" ".join(str(each) for each in details if each)) or "API error"


def _edit_details(given: Record, text: str) -> Record:
    """Makes up for an edit's missing details, from the call's input and the result's text."""
    if text.startswith("File created"):
        return {"type": "create", "content": given.get("content")}
    return {"oldString": given.get("old_string"), "newString": given.get("new_string")}


def _replacement(old: str, new: str) -> str:
    """Returns the hunks that replace one text with another, at an unknown place in a file."""
    from difflib import unified_diff

    lines = list(unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
    return "".join("@@\n" if line.startswith("@@") else f"{line}\n" for line in lines)


def _with_tabs(diff: str, details: Record) -> str:
    """Returns the diff with its leading tabs restored, which Claude Code writes as two spaces."""
    before, inserted = field(details, "originalFile", ""), field(details, "newString", "")
    after = field(details, "content", "")
    if not (before and any("\t" in text for text in (before, inserted, after))):
        return diff
    if "newString" in details:
        count = -1 if details.get("replaceAll") else 1
        after = before.replace(field(details, "oldString", ""), inserted, count)
    return with_lines_of(diff, before, after)


def _hunk(hunk: object) -> str:
    given: list[object] = field(hunk, "lines", [])
    lines = [each for each in given if isinstance(each, str)]
    return "\n".join([f"@@ -{_range(hunk, 'old')} +{_range(hunk, 'new')} @@", *lines, ""])


def _range(hunk: object, side: str) -> str:
    start, count = field(hunk, f"{side}Start", 0), field(hunk, f"{side}Lines", 0)
    # A unified diff gives an empty range the number of the line before it.
    return f"{start if count else max(start - 1, 0)},{count}"
