"""Makes events from the lines of a rollout."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from taskpanel.agents.events import (
    AgentEvent,
    CallEnded,
    CallStarted,
    CommandRan,
    PlanSet,
    PlanUnreadable,
    Prompted,
    Said,
    Tokens,
    TokensUsed,
    TranscriptInfo,
    TurnEnded,
    TurnStarted,
    Undone,
)
from taskpanel.agents.transcripts.plans import step
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.system.json_lines import Record
from taskpanel.system.records import brief, field, folder_field, iso_field, tokens_field
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.vendors.codex import KIND, calls
from taskpanel.vendors.codex.calls import Policy, ToolCall, ToolReport
from taskpanel.vendors.codex.rollouts import Header, payload_of, text_of

if TYPE_CHECKING:
    from taskpanel.vendors.codex.scripts import PlanCall

COMPUTED_PLAN = "Codex computed its latest plan in a script, so it cannot be read"
UNPROVEN_PLAN = "Codex's script stopped, and may have changed the plan before it did"

# A fork's copy of its parent is written in one go, and no model replies so soon after it.
_COPY_GAP_SECONDS = 0.5
_SCRIPT_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_SCRIPT_ENDS = ("Script completed", "Script failed", "Script terminated", "aborted")
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


class _Item(TypedDict, total=False):
    type: Any
    id: Any
    status: Any
    content: Any
    text: Any
    command: Any
    cwd: Any
    exit_code: Any
    aggregated_output: Any
    changes: Any


class _Payload(TypedDict, total=False):
    type: Any
    name: Any
    call_id: Any
    input: Any
    arguments: Any
    output: Any
    item: _Item
    started_at_ms: Any
    message: Any
    last_agent_message: Any
    error: Any
    turn_attribution: Any
    goal: Any
    approval_policy: Any
    sandbox_policy: Any
    changes: Any
    status: Any
    success: Any
    response_id: Any
    usage: Any
    info: Any


class _Line(_Payload, total=False):
    """The fields that we read from a rollout's line.

    In files of mid-2025, the payload's fields are in the line itself.
    """

    timestamp: Any
    ordinal: Any
    payload: _Payload


class _OpenCall:
    # This is no dataclass, because importing `dataclasses` would slow `status` by a tenth.
    def __init__(self, event: CallStarted, call: ToolCall, plan_calls: list["PlanCall"]) -> None:
        self.event, self.plan_calls = event, plan_calls
        self.call = call
        """For a script, this is the call of `exec` itself."""
        self.plans_shown = 0
        """How many of a script's plans were yielded as events before its result came."""
        self.handle: str | None = None
        """The id of the script or command that runs on after the call has returned."""
        self.output = ""
        """What that command has printed so far."""


class CodexTranslator(Translator):
    """Translates one rollout.

    Codex 0.177 numbers its lines with `ordinal`, marks where turns begin and end, and records each
    command and edit as an item. Codex 0.98 does none of this.
    """

    shape = _Line
    plan_markers = (b"update_plan",)
    open_calls: dict[str, _OpenCall]

    def __init__(
        self, header: Header, end: int | None, info: TranscriptInfo, notes: dict[str, Any]
    ) -> None:
        """Makes a translator that skips the lines numbered `end` and higher."""
        super().__init__(info, notes)
        self._header, self._end = header, end

    def translate(self, record: Record) -> Iterable[AgentEvent]:
        payload = payload_of(record)
        kind = field(payload, "type", "") or field(record, "type", "")
        at = iso_field(record, "timestamp") or self._header.started
        if self._end is not None and field(record, "ordinal", 0) >= self._end:
            self.open_calls.clear()
            return ()
        is_copy = self._is_copy(record, at)
        if is_copy != self.info.is_repeat:
            self.info = self.info._replace(is_repeat=is_copy)
            self.open_calls.clear()
        events = list(self._events(kind, payload, at, "ordinal" in record))
        if is_copy:
            return self._of_copy(kind, events)
        if events and kind not in ("task_started", "turn_started") and "unprompted" in self.notes:
            # The turn began by itself, as under `/goal`.
            events.insert(0, self._prompt("", at))
        return events

    def is_aside(self, record: Record) -> bool:
        return self.info.is_repeat

    def _events(
        self, kind: str, payload: Record, at: float, has_items: bool
    ) -> Iterable[AgentEvent]:
        match kind:
            case "task_started" | "turn_started":
                return self._turn_started(payload, at)
            case "task_complete" | "turn_complete" | "turn_aborted":
                return self._turn_ended(payload, at, is_interrupted=kind == "turn_aborted")
            case "user_message":
                return self._user_message(field(payload, "message", ""), at)
            case "agent_message":
                self.notes["may_be_last"] = not self.notes.get("marks_turns")
                return self._said(field(payload, "message", ""), at)
            case "item_completed":
                return self._item_completed(payload, at)
            case "function_call" | "custom_tool_call":
                return self._call(payload, at)
            case "function_call_output" | "custom_tool_call_output":
                return self._result(payload, at, has_items)
            case "patch_apply_end":
                if patch := self.open_calls.get(field(payload, "call_id", "")):
                    # The call's result must not give these edits again.
                    patch.call = ToolCall(patch.call.tool, {})
                return calls.files_edited(payload, at, self.info.cwd)
            case "token_usage_record":
                return self._usage(payload, at)
            case "token_count":
                return self._token_count(field(payload, "info", Record()), at)
            case "turn_context":
                sandbox = field(payload.get("sandbox_policy"), "type", "")
                self.notes["policy"] = [field(payload, "approval_policy", ""), sandbox]
            case "thread_goal_updated":
                self.notes["has_goal"] = field(payload.get("goal"), "status", "") == "active"
        return ()

    def _id(self, name: str, at: float) -> str:
        return f"{KIND}:{self._header.thread}:{name}:{at}"

    # The copy with which a fork or a subagent begins

    def _is_copy(self, record: Record, at: float) -> bool:
        header, notes = self._header, self.notes
        if not header.copies_parent or notes.get("is_past_copy"):
            return False
        if header.copy_end and "ordinal" in record:
            is_copy = field(record, "ordinal", 0) < header.copy_end
        else:
            is_copy = at - notes.get("copied_at", header.started) < _COPY_GAP_SECONDS
            notes["copied_at"] = at
        if not is_copy:
            notes["is_past_copy"] = True
            for key in ("unprompted", "replied_at", "has_said"):
                notes.pop(key, None)
        return is_copy

    def _of_copy(self, kind: str, events: list[AgentEvent]) -> list[AgentEvent]:
        """Returns the events to keep from a line that a fork copied from its parent.

        Only the plan is kept, since the copied turns and work are the parent's.
        """
        if self.info.is_subagent:
            return []
        if kind == "session_meta" and not self.notes.get("has_header"):
            # The fork waits for its first prompt.
            self.notes["has_header"] = True
            return [TurnEnded(self._id("copy", 0), self._header.started)]
        return [each for each in events if isinstance(each, PlanSet | PlanUnreadable | Undone)]

    # Turns and messages

    def _turn_started(self, payload: Record, at: float) -> Iterator[AgentEvent]:
        yield from self._close_calls(at)
        self.notes.update(marks_turns=True, unprompted=at, has_said=False)
        if field(payload.get("turn_attribution"), "turn_trigger", "") == "goal":
            self.notes["has_goal"] = True
        yield TurnStarted(self._id("turn", at), at)

    def _prompt(self, text: str, at: float) -> Prompted:
        at = self.notes.pop("unprompted", at)
        return Prompted(self._id("prompt", at), at, text)

    def _user_message(self, text: str, at: float) -> Iterator[AgentEvent]:
        if not self.notes.get("marks_turns"):
            yield from self._close_calls(at)
        for question in self._open_questions():
            del self.open_calls[question.id]
            yield CallEnded(question.id, at)
        self.notes.update(has_said=False, may_be_last=False)
        yield self._prompt(text, at)

    def _said(self, text: str, at: float) -> Iterator[Said]:
        self.notes["replied_at"] = at
        if text := text.strip():
            self.notes["has_said"] = True
            yield Said(self._id("message", at), at, text)

    def _item_completed(self, payload: Record, at: float) -> Iterable[AgentEvent]:
        item = field(payload, "item", Record()) | {"started_at_ms": payload.get("started_at_ms")}
        match item.get("type"):
            case "UserMessage":
                return self._user_message(text_of(item.get("content")), at)
            case "AgentMessage":
                return self._said(text_of(item.get("content")), at)
            case "CommandExecution":
                return calls.command_ran(item, at)
            case "FileChange":
                return calls.files_edited(item, at, self.info.cwd)
            case "Plan":
                # The turn ends next, and Codex asks whether to carry the plan out.
                text = field(item, "text", "")
                offer = CallStarted(self._id("plan", at), at, "approve_plan", text)
                self.open_calls[offer.id] = _OpenCall(offer, ToolCall("", {}), [])
                return [offer]
        return ()

    def _turn_ended(
        self, payload: Record, at: float, is_interrupted: bool = False
    ) -> Iterator[AgentEvent]:
        error = brief(field(payload.get("error"), "message", "")) or None
        is_normal = not (error or is_interrupted)
        # Codex takes an unanswered question off its screen now, but goes on offering a plan.
        offers = [e for e in self._open_questions() if is_normal and e.action == "approve_plan"]
        yield from self._close_calls(at, keep=[each.id for each in offers])
        if not self.notes.get("has_said"):
            yield from self._said(field(payload, "last_agent_message", ""), at)
        self.notes.pop("replied_at", None)
        self.notes["may_be_last"] = False
        may_go_on = is_normal and bool(self.notes.get("has_goal"))
        yield TurnEnded(self._id("end", at), at, error, is_interrupted, may_go_on)
        yield from offers

    def _open_questions(self) -> list[CallStarted]:
        events = (each.event for each in self.open_calls.values())
        return [e for e in events if e.action == "approve_plan" or e.tool == calls.ASYNC_QUESTION]

    def _close_calls(self, at: float, keep: Iterable[str] = ()) -> Iterator[AgentEvent]:
        """Forgets the open calls, except those in `keep`, as their results will never be recorded.

        It yields `PlanUnreadable` for a script with unconfirmed plans, and `CommandRan` with no
        exit code for a command that still ran.
        """
        for call_id in [each for each in self.open_calls if each not in keep]:
            opened = self.open_calls.pop(call_id)
            if opened.plan_calls[opened.plans_shown :]:
                yield PlanUnreadable(f"{call_id}:{opened.plans_shown}", at, UNPROVEN_PLAN)
            elif opened.handle and opened.call.action == "run":
                yield self._command(opened, None, at)

    # Calls

    def _call(self, payload: Record, at: float) -> Iterator[AgentEvent]:
        call_id, text = field(payload, "call_id", ""), field(payload, "input", "")
        arguments = {"input": text} if text else calls.json_object(field(payload, "arguments", ""))
        call = ToolCall(field(payload, "name", ""), arguments)
        made, plan_calls = [call], []
        if call.tool == "exec":
            # Loading the parser takes a while, and many commands never meet a script.
            from taskpanel.vendors.codex.scripts import Script

            script = Script(text)
            plan_calls = script.plan_calls()
            made = script.tool_calls() or [ToolCall("update_plan" if plan_calls else "exec", {})]
        event = calls.call_started(call_id, at, made, Policy(*self.notes.get("policy", ())))
        opened = self.open_calls[call_id] = _OpenCall(event, call, plan_calls)
        self.notes.update(replied_at=at, may_be_last=False)
        yield event
        # A script's result can be minutes away, so the plans at its very start are given now.
        for index, plan_call in enumerate(plan_calls):
            if not plan_call.is_first or plan_call.is_last or _is_refused(plan_call.argument):
                break
            opened.plans_shown += 1
            yield self._plan(opened, f"{call_id}:{index}", at, plan_call.argument)

    def _result(self, payload: Record, at: float, has_items: bool) -> Iterator[AgentEvent]:
        call_id, text = field(payload, "call_id", ""), text_of(payload.get("output"))
        opened = self.open_calls.get(call_id)
        if opened is None:
            if not payload.get("name"):
                yield CallEnded(call_id, at)
            return
        tool = opened.call.tool
        if tool == "exec" and not text.startswith((*_SCRIPT_ENDS, "Script running")):
            # A script can send notes before it ends.
            return
        if tool == calls.ASYNC_QUESTION and calls.json_object(text).get("accepted"):
            return
        # A later call can fetch the result of a script or command that still runs.
        first = self._continued_by(opened.call) or opened
        if first.call.tool == "exec":
            yield from self._script_result(first, text, at)
        elif tool == "update_plan" and text == "Plan updated":
            yield self._plan(opened, call_id, at, opened.call.arguments)
        elif first.call.action in ("run", "edit") and not has_items:
            yield from self._reported_work(first, ToolReport.parse(text), at)
        for each in (first, opened):
            if not each.handle:
                self.open_calls.pop(each.event.id, None)
        yield CallEnded(call_id, at)

    def _continued_by(self, call: ToolCall) -> _OpenCall | None:
        handle = call.arguments.get("cell_id" if call.tool == "wait" else "session_id")
        if call.tool not in ("wait", "write_stdin") or handle is None:
            return None
        return next((each for each in self.open_calls.values() if each.handle == str(handle)), None)

    def _reported_work(
        self, opened: _OpenCall, report: ToolReport, at: float
    ) -> Iterator[AgentEvent]:
        opened.output += report.output
        opened.handle = report.process
        if report.is_applied_patch:
            yield from calls.files_patched(
                opened.event.id, at, self._cwd(opened), opened.call.patch
            )
        elif opened.call.action == "run" and report.exit_code is not None:
            yield self._command(opened, report.exit_code, at)

    def _cwd(self, opened: _OpenCall) -> Path | None:
        folder, cwd = folder_field(opened.call.arguments, "workdir"), self.info.cwd
        return cwd / folder if cwd and folder else cwd

    def _command(self, opened: _OpenCall, exit_code: int | None, at: float) -> CommandRan:
        return CommandRan(
            f"{KIND}:{opened.event.id}",
            at,
            opened.call.command,
            exit_code,
            opened.output,
            opened.event.at,
            self._cwd(opened),
            calls.is_cut(opened.output),
        )

    # Plans

    def _plan(self, opened: _OpenCall, plan_id: str, at: float, argument: object) -> AgentEvent:
        for other in self.open_calls.values():
            if other is opened:
                break
            # What an earlier script may still do cannot be placed after this plan.
            other.plan_calls, other.plans_shown = [], 0
        steps = _steps(argument)
        if steps is None:
            return PlanUnreadable(plan_id, at, COMPUTED_PLAN)
        return PlanSet(plan_id, at, steps)

    def _script_result(self, script: _OpenCall, text: str, at: float) -> Iterator[AgentEvent]:
        running = _SCRIPT_RUNNING.match(text)
        script.handle = running[1] if running and script.plan_calls else None
        if running:
            return
        for index, call in enumerate(script.plan_calls):
            plan_id, was_made = f"{script.event.id}:{index}", _was_made(call, text)
            is_refused = _is_refused(call.argument)
            if was_made is False or (is_refused and not text.startswith("Script completed")):
                if index < script.plans_shown:
                    yield Undone(f"{plan_id}:undone", at, script.event.at)
                break
            if was_made is None:
                yield PlanUnreadable(plan_id, at, UNPROVEN_PLAN)
            elif index >= script.plans_shown:
                # If a plan that Codex refuses raised no error, the script may have caught it.
                yield self._plan(script, plan_id, at, None if is_refused else call.argument)

    # Tokens

    def _tokens_used(self, name: str, at: float, counts: list[int]) -> TokensUsed:
        """Returns the event for a reply's tokens, with the time of that reply.

        Codex records the count just before or after the reply's results.
        """
        given, output, read, written = counts
        # Codex counts what the cache read or took as input too.
        tokens = Tokens(max(given - read - written, 0), output, read, written)
        return TokensUsed(f"{KIND}:{name}", self.notes.pop("replied_at", at), tokens)

    def _usage(self, payload: Record, at: float) -> Iterator[TokensUsed]:
        self.notes["has_usage_records"] = True
        name = field(payload, "response_id", "") or f"{self._header.thread}:{at}"
        yield self._tokens_used(name, at, _counts(payload.get("usage")))

    def _token_count(self, info: Record, at: float) -> Iterator[AgentEvent]:
        """Yields the tokens used since an older Codex's last running total, which it often repeats.

        Such a version marks no end of a turn, so this also ends the turn after a reply with no
        call.
        """
        total, before = _counts(info.get("total_token_usage")), self.notes.get("total")
        is_read_again = before and at <= self.notes["total_at"] and sum(total) <= sum(before)
        is_new = any(total) and total != before and not is_read_again
        if is_new and not self.notes.get("has_usage_records"):
            counts = [new - old for new, old in zip(total, before or total, strict=True)]
            if not before or min(counts) < 0:
                # The total began in another file, or began again.
                counts = _counts(info.get("last_token_usage") or info.get("total_token_usage"))
            self.notes.update(total=total, total_at=at)
            yield self._tokens_used(f"{self._header.thread}:{at}:{sum(total)}", at, counts)
        if self.notes.get("may_be_last") and all(c.handle for c in self.open_calls.values()):
            # Where no end is marked, a reply that has text and no call ends the turn.
            yield from self._turn_ended({}, at)


def _counts(usage: object) -> list[int]:
    return [tokens_field(usage, key) for key in _COUNTS]


def _was_made(call: "PlanCall", result: str) -> bool | None:
    """Whether a script with this result made the plan call successfully, or None if unproven."""
    if result.startswith("Script completed"):
        return True
    _, has_error, error = result.rpartition("Script error:\n")
    if has_error and (error.startswith("SyntaxError") or "update_plan" in error):
        return False
    if not call.is_last:
        return call.is_first or None
    # An error with a stack trace is the script's own, and can come from any of its lines.
    # Any other is a tool's, and no tool is called after this one.
    return None if has_error and "exec_main.mjs" in error else False


def _steps(argument: object) -> list[PlainTask] | None:
    """Returns the steps in an argument of `update_plan`, or None if they cannot be read."""
    plan = argument.get("plan") if isinstance(argument, dict) else None
    if not isinstance(plan, list) or not all(isinstance(each, dict) for each in plan):
        return None
    pairs = [(each.get("step"), each.get("status")) for each in plan]
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        return None
    return [step(*pair) for pair in pairs]


def _is_refused(argument: Any) -> bool:
    """Whether a readable plan has a key or a status that Codex does not take."""
    if _steps(argument) is None:
        return False
    return bool(argument.keys() - {"plan", "explanation"}) or any(
        len(each) != 2 or each["status"] not in STATUSES for each in argument["plan"]
    )
