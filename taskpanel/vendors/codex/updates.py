"""What came of a line that calls `update_plan`, by the lines that follow it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from taskpanel.agents.logs import GLANCE_BYTES, MAX_LINE_BYTES, LogLine
from taskpanel.agents.plans import step
from taskpanel.system.files import read_with
from taskpanel.system.records import field
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.vendors.codex.lines import (
    CALLS,
    OUTPUTS,
    TURN_STARTS,
    arguments_of,
    call_id_of,
    kind_of,
    output_of,
    payload_of,
    time_of,
)

if TYPE_CHECKING:
    from taskpanel.vendors.codex.scripts import PlanCall

TOOL_NAME = b"update_plan"

_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_ENDED = ("Script completed", "Script failed", "Script terminated", "aborted")
_TRACE = re.compile(r"exec_main\.mjs:(\d{1,9}):(\d{1,9})")


class Update(NamedTuple):
    id: str
    steps: list[PlainTask] | None
    """None if the plan changed, or may have, to something that cannot be read."""
    at: float | None
    offset: int
    """Of the line that proves it."""


class Outcome(NamedTuple):
    updates: list[Update]
    is_final: bool = True
    """If not, lines yet to be written can add to `updates`."""


class _Answer(NamedTuple):
    line: LogLine | None
    text: str = ""
    is_final: bool = True


def is_plan_call(line: LogLine) -> bool:
    """Whether it is worth `outcome_at`. A command that only mentions the tool passes too."""
    return kind_of(line) in CALLS and TOOL_NAME in line.data


def outcome_at(path: Path, offset: int) -> Outcome:
    """Raises FileNotFoundError or Unreadable."""

    def read(descriptor: int, _: os.stat_result) -> Outcome:
        with open(descriptor, "rb", closefd=False) as file:
            lines = _lines(file, offset)
            line = next(lines, None)
            return _outcome(line, lines) if line else Outcome([])

    return read_with(read, path)


def _lines(file: BinaryIO, offset: int) -> Iterator[LogLine]:
    file.seek(offset)
    while rest := (data := file.readline(MAX_LINE_BYTES)):
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES)
        if rest:
            yield LogLine(offset, data, rest is not data)
        offset = file.tell()


def _outcome(line: LogLine, later: Iterator[LogLine]) -> Outcome:
    call = payload_of(line)
    if call.get("name") == "exec":
        return _of_script(line, field(call, "input", ""), later)
    if call.get("name") != "update_plan":
        return Outcome([])
    answer = _answer(line, later, is_script=False)
    if not answer.line or answer.text != "Plan updated":
        return Outcome([], answer.is_final)
    # Codex took it, so a status that it does not take today is one of a later version.
    steps = _steps(arguments_of(call))
    return Outcome([Update(call_id_of(line), steps, time_of(answer.line), answer.line.start)])


def _answer(call: LogLine, later: Iterator[LogLine], *, is_script: bool) -> _Answer:
    """The call's last output. That of a script that yields comes to a later `wait`."""
    awaited, cell = {call_id_of(call)}, None
    for line in later:
        kind = kind_of(line)
        if kind in TURN_STARTS or line.start > call.start + GLANCE_BYTES:
            return _Answer(None)
        if kind in OUTPUTS and call_id_of(line) in awaited:
            text = output_of(line)
            if running := _RUNNING.match(text):
                cell = running[1]
            elif not is_script or text.startswith(_ENDED):
                return _Answer(line, text)
        elif cell and kind in CALLS and arguments_of(payload_of(line)).get("cell_id") == cell:
            awaited.add(call_id_of(line))
    return _Answer(None, is_final=False)


def _of_script(line: LogLine, script: str, later: Iterator[LogLine]) -> Outcome:
    from taskpanel.vendors.codex.scripts import plan_calls

    calls = plan_calls(script)
    if not calls:
        return Outcome([])
    answer = _answer(line, later, is_script=True)
    updates: list[Update] = []
    for index, call in enumerate(calls):
        was_made = _was_made(call, answer)
        steps = _steps(call.argument)
        if was_made is False:
            break
        if steps is not None and _is_refused(call.argument):
            if not answer.text.startswith("Script completed"):
                break
            # Either the script caught the refusal, or a later version takes more.
            steps = None
        # The answer can be minutes away, and a script's first call does not wait for it.
        proof = answer.line if answer.line and (call.is_last or not call.is_first) else line
        name = f"{call_id_of(line)}:{index}"
        updates.append(Update(name, steps if was_made else None, time_of(proof), proof.start))
    return Outcome(updates, answer.is_final)


def _was_made(call: "PlanCall", answer: _Answer) -> bool | None:
    """None if it cannot be told. False also for "not yet"."""
    if answer.text.startswith("Script completed"):
        return True
    if not answer.line:
        if call.is_first and not call.is_last:
            return True
        return None if answer.is_final else False
    error = answer.text.rpartition("Script error:\n")[2] if "Script error:" in answer.text else ""
    if trace := _TRACE.findall(error):
        return call.end <= (int(trace[-1][0]), int(trace[-1][1]))
    if error.startswith("SyntaxError") or "update_plan" in error or call.is_last:
        return False
    return call.is_first or None


def _steps(argument: object) -> list[PlainTask] | None:
    plan = argument.get("plan") if isinstance(argument, dict) else None
    if not isinstance(plan, list) or not all(isinstance(each, dict) for each in plan):
        return None
    pairs = [(each.get("step"), each.get("status")) for each in plan]
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        return None
    return [step(*pair) for pair in pairs]


def _is_refused(argument: Any) -> bool:
    """Of an argument that has steps."""
    return bool(argument.keys() - {"plan", "explanation"}) or any(
        len(each) != 2 or each["status"] not in STATUSES for each in argument["plan"]
    )
