"""Makes events from the lines of a rollout."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, PlanSet, PlanUnreadable, TranscriptInfo, Undone
from taskpanel.agents.transcripts.plans import step
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.agents.transcripts.tools import ToolCall, printed_results
from taskpanel.system import records
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import brief, field, iso_field, text_in, tokens_field
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.vendors.codex import KIND, calls
from taskpanel.vendors.codex.calls import ToolReport
from taskpanel.vendors.codex.rollouts import Header, payload_of

_Events = Iterable[AgentEvent]

COMPUTED_PLAN = "Codex computed its latest plan in a script, so it cannot be read"
UNPROVEN_PLAN = "Codex's script stopped, and may have changed the plan before it did"

# A fork's copy of its parent is written in one go, and no model replies so soon after it.
_COPY_GAP_SECONDS = 0.5
_SCRIPT_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_SCRIPT_ENDS = ("Script completed", "Script failed", "Script terminated", "aborted")
_PATCH_APPLIED = "Success. Updated the following files:\n"
_POLLS = ("wait", "write_stdin")
# Codex notes a command's start only after it has launched it, but well within this long.
_LAUNCH_SECONDS = 1.0
_MOST_TIMES = 16
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


class _ScriptCall(ToolCall):
    """A call of `exec`, whose JavaScript calls other tools."""

    def __init__(self, key: str, at: float, source: str, cwd: Path | None) -> None:
        # Loading the parser takes a while, and many commands never meet a script.
        from taskpanel.vendors.codex.scripts import read_script

        super().__init__(calls.TOOLS, key, at, "exec", {}, cwd)
        self.source, (made, self.plan_calls) = source, read_script(source)
        self.calls = [
            calls.tool_call(f"{key}/{number}" if number else key, at, *each, cwd)
            for number, each in enumerate(made)
        ]
        if self.plan_calls:
            self.action = "keep_list"
        self.plans_shown = 0
        """How many of its plans were yielded as events before its result came."""


class CodexTranslator(Translator):
    """Translates one rollout.

    Codex 0.177 numbers its lines with `ordinal`, marks where turns begin and end, and records each
    command and edit as an item. Codex 0.98 does none of this.
    """

    plan_markers = (b"update_plan",)
    info_markers = (b'"turn_context"',)

    def __init__(self, header: Header, end: float, info: TranscriptInfo, notes: Record) -> None:
        """Makes a translator that skips the lines numbered `end` and higher."""
        super().__init__(info, notes)
        self._header, self._end = header, end
        self._thread, self._started = header.info.list.name, header.info.started

    def translate(self, record: Record) -> _Events:
        payload = payload_of(record)
        kind = field(payload, "type", "") or field(record, "type", "")
        at = iso_field(record, "timestamp") or self._started
        if field(record, "ordinal", 0) >= self._end:
            self.open_calls.clear()
            return ()
        is_copy = self._is_copy(record, at)
        if is_copy != self.info.is_repeat:
            self.info = self.info._replace(is_repeat=is_copy)
            self.open_calls.clear()
        found = list(self._events(kind, payload, at, "ordinal" in record))
        if is_copy:
            return self._of_copy(kind, found)
        if found and kind not in ("task_started", "turn_started") and "unprompted" in self.notes:
            # The turn began by itself, as under `/goal`.
            found.insert(0, self._prompt("", at))
        return found

    def is_aside(self, record: Record) -> bool:
        return self.info.is_repeat

    def _events(self, kind: str, payload: Record, at: float, has_items: bool) -> _Events:
        item = field(payload, "item", Record())
        match item.get("type") if kind == "item_completed" else kind:
            case "task_started" | "turn_started":
                return self._turn_started(payload, at)
            case "task_complete" | "turn_complete" | "turn_aborted":
                return self._turn_ended(payload, at, is_interrupted=kind == "turn_aborted")
            case "user_message" | "UserMessage":
                return self._user_message(field(payload, "message", "") or text_in(item), at)
            case "AgentMessage":
                return self._said(text_in(item), at)
            case "agent_message":
                self.notes["may_be_last"] = not self.notes.get("marks_turns")
                return self._said(field(payload, "message", ""), at)
            case "CommandExecution" | "FileChange" | "McpToolCall":
                noted = records.milliseconds_field(payload, "started_at_ms")
                return self._work_item(item, noted or at, at)
            case "Plan":
                # The turn ends next, and Codex asks whether to carry the plan out.
                offer = calls.tool_call(self._id("plan", at), at, "Plan", item, None)
                self.open_calls[offer.id] = offer
                return [offer.event()]
            case "function_call" | "custom_tool_call":
                return self._call(payload, at)
            case "function_call_output" | "custom_tool_call_output":
                return self._result(payload, at, has_items)
            case "patch_apply_end" | "mcp_tool_call_end":
                if call := self.open_calls.get(field(payload, "call_id", "")):
                    # The call's result must not give these events again.
                    call.action, call.target = "other", ""
                took = payload.get("duration")
                seconds = tokens_field(took, "secs") + tokens_field(took, "nanos") / 1e9
                return self._work_item(payload, at - seconds, at)
            case "token_usage_record":
                self.notes["has_usage_records"] = True
                name = field(payload, "response_id", "") or f"{self._thread}:{at}"
                return [self._tokens_used(name, at, _counts(payload.get("usage")))]
            case "token_count":
                return self._token_count(field(payload, "info", Record()), at)
            case "turn_context":
                sandbox = field(payload.get("sandbox_policy"), "type", "")
                self.notes["policy"] = [field(payload, "approval_policy", ""), sandbox]
                if not self.info.is_repeat and self.move_to(records.folder_field(payload, "cwd")):
                    self.note(branch=None)
            case "thread_goal_updated":
                self.notes["has_goal"] = field(payload.get("goal"), "status", "") == "active"
        return ()

    def _id(self, name: str, at: float) -> str:
        return f"{KIND}:{self._thread}:{name}:{at}"

    # The copy with which a fork or a subagent begins

    def _is_copy(self, record: Record, at: float) -> bool:
        header, notes = self._header, self.notes
        if not header.copies_parent or notes.get("is_past_copy"):
            return False
        if header.copy_end and "ordinal" in record:
            is_copy = field(record, "ordinal", 0) < header.copy_end
        else:
            is_copy = at - notes.get("copied_at", self._started) < _COPY_GAP_SECONDS
            notes["copied_at"] = at
        if not is_copy:
            notes["is_past_copy"] = True
            for key in ("unprompted", "replied_at", "has_said"):
                notes.pop(key, None)
        return is_copy

    def _of_copy(self, kind: str, found: list[AgentEvent]) -> list[AgentEvent]:
        """Keeps only the plan from a copied line, since its turns and work are the parent's."""
        if self.info.is_subagent:
            return []
        if kind == "session_meta" and not self.notes.get("has_header"):
            # The fork waits for its first prompt.
            self.notes["has_header"] = True
            return [events.TurnEnded(self._id("copy", 0), self._started)]
        return [each for each in found if isinstance(each, PlanSet | PlanUnreadable | Undone)]

    # Turns and messages

    def _turn_started(self, payload: Record, at: float) -> _Events:
        yield from self._close_calls(at)
        self.notes.update(marks_turns=True, unprompted=at, has_said=False)
        if field(payload.get("turn_attribution"), "turn_trigger", "") == "goal":
            self.notes["has_goal"] = True
        yield events.TurnStarted(self._id("turn", at), at)

    def _prompt(self, text: str, at: float) -> events.Prompted:
        at = self.notes.pop("unprompted", at)
        return events.Prompted(self._id("prompt", at), at, text)

    def _user_message(self, text: str, at: float) -> _Events:
        if not self.notes.get("marks_turns"):
            yield from self._close_calls(at)
        for question in self._open_questions():
            del self.open_calls[question.id]
            yield events.CallEnded(question.id, at)
        self.notes.update(has_said=False, may_be_last=False)
        yield self._prompt(text, at)

    def _said(self, text: str, at: float) -> Iterator[events.Said]:
        self.notes["replied_at"] = at
        if text := text.strip():
            self.notes["has_said"] = True
            yield events.Said(self._id("message", at), at, text)

    def _turn_ended(self, payload: Record, at: float, is_interrupted: bool = False) -> _Events:
        error = brief(field(payload.get("error"), "message", "")) or None
        is_normal = not (error or is_interrupted)
        # Codex takes an unanswered question off its screen now, but goes on offering a plan.
        offers = [e for e in self._open_questions() if is_normal and e.action == "approve_plan"]
        yield from self._close_calls(at, keep=[each.id for each in offers])
        if not self.notes.get("has_said"):
            yield from self._said(field(payload, "last_agent_message", ""), at)
        self.notes.pop("replied_at", None)
        self.notes["may_be_last"] = False
        self._note_time("acts", at)
        may_go_on = is_normal and bool(self.notes.get("has_goal"))
        yield events.TurnEnded(self._id("end", at), at, error, is_interrupted, may_go_on)
        yield from (each.event() for each in offers)

    def _open_questions(self) -> list[ToolCall]:
        return [e for e in self.open_calls.values() if e.tool in ("Plan", calls.ASYNC_QUESTION)]

    def _close_calls(self, at: float, keep: Iterable[str] = ()) -> _Events:
        """Gives up on the open calls, except those in `keep`, as no result will be recorded."""
        yield from self._left_running(at)
        for call_id in [each for each in self.open_calls if each not in keep]:
            call = self.open_calls.pop(call_id)
            if isinstance(call, _ScriptCall) and call.plan_calls[call.plans_shown :]:
                yield PlanUnreadable(f"{call_id}:{call.plans_shown}", at, UNPROVEN_PLAN)

    # Calls

    def _call(self, payload: Record, at: float) -> _Events:
        key, tool, text = (field(payload, each, "") for each in ("call_id", "name", "input"))
        arguments = {"input": text} if text else parse_line(field(payload, "arguments", ""))
        if field(payload, "namespace", "").startswith("mcp__"):
            tool = f"{payload['namespace']}__{tool}"
        script = _ScriptCall(key, at, text, self.info.cwd) if tool == "exec" else None
        call = script or calls.tool_call(key, at, tool, arguments, self.info.cwd)
        made = (script and script.calls) or [call]
        self.open_calls[key] = call
        self.notes.update(replied_at=at, may_be_last=False)
        if any(each.tool not in _POLLS for each in made):
            self._note_time("acts", at)
            yield from self._left_running(at)
        yield calls.call_started(made, self.notes.get("policy", ()))
        if script:
            yield from self._first_plans(script, at)

    def _note_time(self, name: str, at: float) -> None:
        """Saves a time in `notes`: "acts" has turn ends and non-polling calls, "ends" item ends."""
        self.notes[name] = sorted({*self.notes.get(name, ()), at})[-_MOST_TIMES:]

    def _left_running(self, at: float) -> _Events:
        """Yields the commands that the agent has just stopped waiting for."""
        for call in self.open_calls.values():
            if call.handle and call.action == "run" and not call.is_left_running:
                yield call.left_running(at, call.output)

    def _work_item(self, item: Record, noted: float, at: float) -> _Events:
        """Yields the events for a command, patch or MCP call whose start Codex noted at `noted`.

        It began after its call's record, and after whatever its script had finished by then.
        """
        times = (*self.notes.get("acts", ()), *self.notes.get("ends", ()))
        started = max([noted - _LAUNCH_SECONDS, *(t for t in times if t <= noted and t < at)])
        self._note_time("ends", at)
        for event in calls.item_results(item, started, at, self.info.cwd):
            if isinstance(event, events.CommandRan):
                went_on = any(noted < each < at for each in self.notes.get("acts", ()))
                event = event._replace(is_background=went_on)
            yield event

    def _result(self, payload: Record, at: float, has_items: bool) -> _Events:
        call_id = field(payload, "call_id", "")
        text = text_in(payload, "output") or text_in(payload.get("output"))
        call = self.open_calls.get(call_id)
        if call is None:
            if not payload.get("name"):
                yield events.CallEnded(call_id, at)
            return
        if call.tool == "exec" and not text.startswith((*_SCRIPT_ENDS, "Script running")):
            # A script can send notes before it ends.
            return
        if call.tool == calls.ASYNC_QUESTION and parse_line(text).get("accepted"):
            return
        # A later call can fetch the result of a script or command that still runs.
        first = self._continued_by(call) or call
        if isinstance(first, _ScriptCall):
            yield from self._script_result(first, text, at, has_items)
        elif call.tool == "update_plan" and text == "Plan updated":
            yield self._plan(call, call_id, at, call.arguments)
        elif not has_items:
            yield from self._reported(first, ToolReport.parse(text), at, has_run=False)
        for key in (first.id, call.id):
            if key in self.open_calls and not self.open_calls[key].handle:
                del self.open_calls[key]
        yield events.CallEnded(call_id, at)

    def _continued_by(self, call: ToolCall) -> ToolCall | None:
        if call.tool == "wait":
            return self.call_with_handle(f"cell {call.arguments.get('cell_id')}")
        is_poll = call.tool == "write_stdin"
        return self.call_with_handle(str(call.arguments.get("session_id"))) if is_poll else None

    def _reported(self, call: ToolCall, report: ToolReport, at: float, has_run: bool) -> _Events:
        """Yields the events for a call's result. `has_run` means that it was not refused."""
        call.output += report.output
        call.handle = report.process
        if call.handle and call.action == "run":
            self.open_calls[call.id] = call
        elif call.action == "mcp" or report.output.startswith(_PATCH_APPLIED):
            # This record does not say whether an MCP tool succeeded, so its file may have changed.
            yield from call.results(at, has_succeeded=True)
        elif call.action == "run" and (has_run or report.exit_code is not None):
            # A script need not print a command's output, so silence proves nothing by itself.
            is_cut = calls.is_cut(call.output) or (report.exit_code is None and not call.output)
            yield call.ran(at, report.exit_code, call.output, is_cut)

    def _script_work(self, script: _ScriptCall, at: float) -> _Events:
        """Infers a script's commands' results from its output, as Codex 0.144 keeps no more."""
        made = [each for each in script.calls if each.action == "run" or each.tool in _POLLS]
        reports = list(map(ToolReport.of_object, printed_results(script.output)))
        if len(made) == 1 and not reports:
            reports = [ToolReport.printed(script.output, script.source)]
        elif len(made) != len(reports):
            # The outputs cannot be matched to the calls, so they count as one command.
            made = [each for each in made if each.action == "run"]
            reports = [ToolReport(script.output, None)]
            for before, each in pairwise(made):
                move = f"cd {shlex.quote(str(each.cwd))}\n" if each.cwd != before.cwd else ""
                made[0].target += f"\n{move}{each.target}"
        for call, report in zip(made, reports, strict=False):
            first = self._continued_by(call) or call
            # A call returns before its time is up only if the command has ended.
            limit = min(field(call.arguments, "yield_time_ms", 0) or 5000, 30_000) / 1000
            is_silent = report.exit_code is None and ".session_id" not in script.source
            if is_silent and not report.process and at - script.at > limit:
                report = report._replace(process=first.handle or "unknown")
            yield from self._reported(first, report, at, has_run=True)
            if first is not call and not first.handle:
                del self.open_calls[first.id]

    # Plans

    def _plan(self, call: ToolCall, key: str, at: float, argument: object) -> AgentEvent:
        for other in takewhile(lambda each: each is not call, self.open_calls.values()):
            if isinstance(other, _ScriptCall):
                # What an earlier script may still do cannot be placed after this plan.
                other.plan_calls, other.plans_shown = [], 0
        steps = _steps(argument)
        return PlanUnreadable(key, at, COMPUTED_PLAN) if steps is None else PlanSet(key, at, steps)

    def _first_plans(self, script: _ScriptCall, at: float) -> _Events:
        """Yields the plans at a script's very start, since its result can be minutes away."""
        for index, call in enumerate(script.plan_calls):
            if not call.is_first or call.is_last or _is_refused(call.argument):
                break
            script.plans_shown += 1
            yield self._plan(script, f"{script.id}:{index}", at, call.argument)

    def _script_result(self, script: _ScriptCall, text: str, at: float, has_items: bool) -> _Events:
        running = _SCRIPT_RUNNING.match(text)
        is_awaited = script.plan_calls or not has_items
        script.handle = f"cell {running[1]}" if running and is_awaited else ""
        script.output += text.partition("\nOutput:\n")[2].removeprefix("\n")
        if running:
            return
        if not has_items and "Script error:\nSyntaxError" not in text:
            yield from self._script_work(script, at)
        for index, call in enumerate(script.plan_calls):
            plan_id, was_made = f"{script.id}:{index}", call.was_made(text)
            is_refused = _is_refused(call.argument)
            if was_made is False or (is_refused and not text.startswith("Script completed")):
                if index < script.plans_shown:
                    yield Undone(f"{plan_id}:undone", at, script.at)
                break
            if was_made is None:
                yield PlanUnreadable(plan_id, at, UNPROVEN_PLAN)
            elif index >= script.plans_shown:
                # If a plan that Codex refuses raised no error, the script may have caught it.
                yield self._plan(script, plan_id, at, None if is_refused else call.argument)

    # Tokens

    def _tokens_used(self, name: str, at: float, counts: list[int]) -> events.TokensUsed:
        """Returns a reply's tokens at that reply's time, as Codex may record them much later."""
        given, output, read, written = counts
        # Codex counts what the cache read or took as input too.
        tokens = events.Tokens(max(given - read - written, 0), output, read, written)
        return events.TokensUsed(f"{KIND}:{name}", self.notes.pop("replied_at", at), tokens)

    def _token_count(self, info: Record, at: float) -> _Events:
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
            yield self._tokens_used(f"{self._thread}:{at}:{sum(total)}", at, counts)
        if self.notes.get("may_be_last") and all(c.handle for c in self.open_calls.values()):
            # Where no end is marked, a reply that has text and no call ends the turn.
            yield from self._turn_ended({}, at)


def _counts(usage: object) -> list[int]:
    return [tokens_field(usage, key) for key in _COUNTS]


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
    has_bad_step = any(len(e) != 2 or e["status"] not in STATUSES for e in argument["plan"])
    return has_bad_step or bool(argument.keys() - {"plan", "explanation"})
