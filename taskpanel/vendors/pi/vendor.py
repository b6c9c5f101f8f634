"""Reads Pi's sessions. No file ties one to a process, so the two are paired by folder."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.diffs import hunks_of
from taskpanel.agents.transcripts.reading import Translator, session_info
from taskpanel.agents.transcripts.tools import ToolCall, Tools, printed_results
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import AgentProcess, RunningSession, Vendor
from taskpanel.errors import Unreadable
from taskpanel.system import records
from taskpanel.system.files import entries
from taskpanel.system.json_lines import Record, first_record, parse_beginning
from taskpanel.system.records import brief, field, iso_field, records_in, text_in, tokens_field
from taskpanel.tasks.source import ListRef

TOOLS: Tools = {
    "bash": ("run", "command"),
    "powershell": ("run", "command"),
    "edit": ("edit", "path"),
    "write": ("write", "path"),
    "read": ("read", "path"),
    "ls": ("list", "path"),
    "find": ("find", "pattern"),
    "grep": ("search", "pattern"),
    "codemode": ("other", ""),
    # Any other comes from an MCP server or an extension.
    "*": ("mcp", ""),
}
_TOKEN_KEYS = ("input", "output", "cacheRead", "cacheWrite")
_ASIDES = ("model_change", "thinking_level_change", "label", "custom", "custom_message")
_EXIT_NOTE = re.compile(r"Command exited with code (\d{1,10})")
# A file's name is its time, an underscore and its session's id.
_NAME = "*_?*.jsonl"
_SETTINGS = "settings.json"
_FOLDER_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
# By default Pi waits up to 8 s before it tries again, and then the model has to reply.
_RETRY_SECONDS = 60.0


class PiTranslator(Translator):
    # The user may have named the session long before the part that is read.
    info_markers = (b'"session_info"',)

    _failure: events.TurnEnded | None = None
    """The `TurnEnded` event of the last failed request, which Pi may yet retry."""

    def is_aside(self, record: Record) -> bool:
        is_users_command = field(record.get("message"), "role", "") == "bashExecution"
        return is_users_command or record.get("type") in _ASIDES

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        at = iso_field(record, "timestamp") or self.written
        # An entry's id is short. With its time it is unique, and the same in a fork.
        key, message = f"{field(record, 'id', '')}@{at}", field(record, "message", Record())
        self.note_whether_copied(at)
        if record.get("type") == "context_edit":
            # Pi takes a failed reply out of the context when it is going to try again.
            if self._failure and self._failure.id.startswith(f"{record.get('targetId')}@"):
                yield self._failure._replace(may_go_on=True)
        elif record.get("type") == "session_info":
            self.note(name=brief(field(record, "name", "")) or None)
        elif message.get("role") == "user":
            yield events.Prompted(key, at, text_in(message))
        elif message.get("role") == "assistant":
            yield from self._reply(key, at, message)
        elif message.get("role") == "toolResult":
            call_id = field(message, "toolCallId", "")
            if call := self.open_calls.pop(call_id, None):
                yield from _results(call, message, at)
                yield from self._nested_results(call, message, at)
            yield events.CallEnded(call_id, at)

    def _reply(self, key: str, at: float, message: Record) -> Iterator[AgentEvent]:
        tokens = events.Tokens(*(tokens_field(message.get("usage"), each) for each in _TOKEN_KEYS))
        yield events.TokensUsed(key, at, tokens)
        if (text := text_in(message, separator="\n\n")).strip():
            yield events.Said(key, at, text)
        reason, blocks = message.get("stopReason"), records_in(message, "content")
        calls = [each for each in blocks if each.get("type") == "toolCall"]
        if reason == "error":
            error = brief(field(message, "errorMessage", "")) or "an error"
            self._failure = events.TurnEnded(key, at, error)
            yield self._failure
        elif reason == "aborted" or not calls:
            yield events.TurnEnded(key, at, is_interrupted=reason == "aborted")
        else:
            for call in (self._call(block, at) for block in calls):
                self.open_calls[call.id] = call
                yield call.event(reply=key)

    def _call(self, block: Record, at: float) -> ToolCall:
        key, tool = field(block, "id", ""), field(block, "name", "")
        call = ToolCall(TOOLS, key, at, tool, field(block, "arguments", Record()), self.info.cwd)
        if call.action in ("edit", "write"):
            # Pi also accepts a leading `@` or `~/`.
            path = call.target.removeprefix("@")
            call.target = os.path.expanduser("~") + path[1:] if path.startswith("~/") else path
        return call

    def _nested_results(self, script: ToolCall, result: Record, at: float) -> Iterator[AgentEvent]:
        """Yields the events for the calls that a script made, as under `codemode`.

        Pi keeps how long each took and its error, but not when it began or what it returned.
        """
        nested = records_in(result.get("nestedCalls"), "calls")
        shown = {field(each, "id", ""): each for each in records_in(result.get("details"), "calls")}
        seconds = [field(each, "durationMs", 0) % 10**9 / 1000 for each in nested]
        if sum(seconds) > at - script.at:
            # They ran side by side.
            seconds = [0.0] * len(nested)
        for each in nested:
            # Of long arguments, Pi keeps only the beginning, which has the path.
            start = field(shown.get(field(each, "id", "")), "args", "").encode(errors="replace")
            if start and "arguments" not in each:
                each["arguments"] = {"path": parse_beginning(start).get("path")}
        calls = [self._call(each, script.at) for each in nested]
        printed = _printed([call for call in calls if call.action == "run"], text_in(result))
        for index, (call, record) in enumerate(zip(calls, nested, strict=True)):
            call.started += sum(seconds[:index])
            ended, is_ok = at - sum(seconds[index + 1 :]), record.get("status") == "ok"
            if call.action != "run":
                yield from call.results(ended, is_ok)
                continue
            # An error has only the start of a long output, and then lacks the exit code.
            ran = _command(call, field(record, "error", ""), is_ok, ended)
            own = printed.get(call.id, {})
            yield ran._replace(
                exit_code=field(own, "exit_code", 0) or ran.exit_code,
                output=field(own, "output", "") or ran.output,
                is_output_cut=not own or bool(own.get("truncated")),
            )


def _printed(commands: list[ToolCall], text: str) -> dict[str, Record]:
    """Returns the results of a script's commands by id, if its output has one for each."""
    found = printed_results(text)
    if len(commands) == 1 and not found and (output := text.partition("\nOutput:\n")[2].strip()):
        found = [{"output": output}]
    ids = [each.id for each in commands]
    return dict(zip(ids, found, strict=True)) if len(ids) == len(found) else {}


def _results(call: ToolCall, result: Record, at: float) -> Iterator[AgentEvent]:
    details, has_succeeded = field(result, "details", Record()), result.get("isError") is False
    if call.action == "run":
        ran = _command(call, text_in(result), has_succeeded, at)
        yield ran._replace(is_output_cut=True) if details.get("truncation") else ran
    elif has_succeeded and call.action == "edit" and (patch := field(details, "patch", "")):
        yield call.edited(at, call.target, hunks_of(patch))
    else:
        yield from call.results(at, has_succeeded)


def _command(call: ToolCall, output: str, is_ok: bool, at: float) -> events.CommandRan:
    code = 0 if is_ok else None
    before, _, last = output.rpartition("\n")
    if not is_ok and (note := _EXIT_NOTE.fullmatch(last)):
        output, code = before, int(note[1])
    output = "" if output.strip() == "(no output)" else output
    return call.ran(at, code, output, "\n[Showing " in output)


class Pi(Vendor):
    kind = "pi"
    files = (f"sessions/*/{_NAME}",)
    # Pi replaces its command line with its name, so its flags cannot be seen.
    programs = "pi"
    message_box = MessageBox(
        above=r"^─+\n", prompt="", margin="", below=r"─+\n", scrolled=r"^─+ ↑.*\n"
    )
    translator = PiTranslator
    searches_for_plans = False

    def paths(self) -> Iterator[str]:
        yield from super().paths()
        # A folder may be relative to a project, or set by one. Pi lists only those that it asked
        # the user to trust.
        projects = [self.home, *map(Path, records.read_record(self.home / "trust.json"))]
        projects += (each.cwd for each in self.running_programs())
        for folder in set(filter(None, map(self._chosen_folder, projects))):
            if folder.parent != self.home / "sessions":
                yield from (str(folder / n) for n in entries(folder) if fnmatch(n, _NAME))

    def ids_of(self, path: str) -> tuple[str, str]:
        session = Path(path).stem.partition("_")[2]
        return session, session

    def info(self, transcript: Transcript) -> TranscriptInfo:
        header = first_record(transcript.path)
        plan = ListRef(transcript.session, transcript.path, self.kind)
        cwd = records.folder_field(header, "cwd")
        return session_info(plan, cwd, iso_field(header, "timestamp"))

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        return [self.home, self.home / "sessions"]

    def sessions_folder(self, cwd: Path) -> Path:
        name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/"))
        return self._chosen_folder(cwd) or self.home / "sessions" / f"--{name}--"

    def _chosen_folder(self, cwd: Path) -> Path | None:
        """Returns the folder that the user chose for sessions. Their files lie directly in it."""
        settings = map(records.read_record, (cwd / ".pi" / _SETTINGS, self.home / _SETTINGS))
        set_in_files = (field(each, "sessionDir", "") for each in settings)
        chosen = os.environ.get(_FOLDER_VARIABLE) or next(filter(None, set_in_files), "")
        return Path(os.path.normpath(cwd / os.path.expanduser(chosen))) if chosen else None

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> Iterator[Transcript]:
        is_shared = self._chosen_folder(cwd) is not None
        for transcript in super().written_in(cwd, since, changed):
            with suppress(FileNotFoundError, Unreadable):
                # A chosen folder holds the sessions of every project.
                if transcript.session and (not is_shared or self.info(transcript).cwd == cwd):
                    yield transcript

    def refine(self, status: Status, session: RunningSession) -> Status:
        # Pi records that it will try a request again, but not that the user cancelled that.
        end = session.turn.end
        if status.error and end and end.may_go_on and self.clock.wall() - end.at < _RETRY_SECONDS:
            return Status("unknown", end.at, f"Retrying: {status.error}")
        return status


VENDOR = Pi
