"""Draws the details of a task, a turn or an agent: what was said, changed and checked."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.agents.model import Agent
from taskpanel.layout import evidence
from taskpanel.layout.glyphs import ASCII, Glyphs
from taskpanel.layout.line import Line, clipped, gap, indented, joined, span, wrapped
from taskpanel.layout.listing import Listing, TaskSubset
from taskpanel.layout.rows import Row, RowContext, age, failure_mark, mark, own_label, paint_rows
from taskpanel.layout.styles import FAILED, FAINT, GOOD, PLAIN, STRONG, WARNING
from taskpanel.tasks.plain import sort_key
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import duration, local_time
from taskpanel.work.evidence import Evidence
from taskpanel.work.records import Checked

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

_LABEL_CELLS = 9
_MOST_COMMAND_LINES = 3
_MOST_TESTS_NAMED = _MOST_SHARED_NAMED = 10
_MOST_LINKS = _MOST_TASKS = 200
_NO_WORK = "It was completed with no work at all."
_NEVER_STARTED = "It was never in progress, so no work counts for it."
_STATES = {Group.RUNNING: "in progress", Group.READY: "ready to start", Group.BLOCKED: "blocked"}
_AGENT_STATES = {"waiting": ", needs you", "idle": ", agent idle", "gone": ", agent gone"}

_Fact = tuple[str, str]


class Details(NamedTuple):
    lines: list[Line]
    links: dict[int, str]
    """This maps the index of each link's line to the id of the task that it leads to."""


def dependents_of(task_id: str) -> TaskSubset:
    """Selects the tasks that this one blocks. A ledger can leave some out of its own `blocks`."""
    return TaskSubset(lambda task: task_id in task.blocked_by)


def details(
    table: TaskTable,
    entry: Entry,
    dependents: Iterable[Entry],
    width: int,
    context: RowContext,
    link: int | None = None,
    is_tight: bool = False,
) -> Details:
    """Draws one task's details. `dependents` are the tasks that it blocks.

    `link` is the index of the link under the cursor, and `is_tight` leaves out the blank line
    before the description.
    """
    task, room = entry.task, width - 2
    space: list[Line] = [] if is_tight else [()]
    lines = indented(wrapped(task.subject, room, STRONG))
    number = own_label(task, context)[0] or task.id
    lines.append(gap(1) + mark(entry, context) + span(f" Task {number}, {_state(entry, context)}"))
    work = context.work_of(task)
    if work and task.is_completed and not (work.has_calls and work.ended):
        lines += indented(wrapped(_NEVER_STARTED if work.has_calls else _NO_WORK, room, WARNING))
    lines += _result_lines(work, width, context) if work else []
    if task.description.strip():
        lines += space + indented(markdown(task.description, room, context.glyphs))
    blocked = [*task.blocks, *(each.task.id for each in dependents)]
    links: dict[int, str] = {}
    for heading, ids in (("Blocked by", task.blocked_by), ("Blocks", blocked)):
        if others := list(filter(None, map(table.get, sorted(set(ids), key=sort_key)))):
            lines += [*[()] * (not links), gap(1) + span(heading, FAINT)]
            shown = others[:_MOST_LINKS]
            cursor = None if link is None else link - len(links)
            links |= {len(lines) + at: other.task.id for at, other in enumerate(shown)}
            lines += paint_rows([Row(other) for other in shown], width, context, cursor)
            if hidden := len(others) - len(shown):
                lines.append(span(f" {context.glyphs.ellipsis} {hidden} more", FAINT))
    work = work or Evidence()
    lines += _after_result(work, _facts(entry, work.waited), width, context)
    return Details([clipped(line, width) for line in lines], links)


def work_lines(
    work: Evidence, text: list[Line], facts: Iterable[_Fact], width: int, context: RowContext
) -> list[Line]:
    """Draws the work's result, then `text`, its checks and last message, and last the `facts`."""
    return _result_lines(work, width, context) + text + _after_result(work, facts, width, context)


def _result_lines(work: Evidence, width: int, context: RowContext) -> list[Line]:
    net, glyphs = evidence.as_reviewed(work), context.glyphs
    project, hashes = (net.git and net.git.top) or net.project, net.commits
    subjects = context.commit_subjects(project, hashes) if project and hashes else {}
    facts = (
        ("Check", evidence.check_words(net)),
        ("Lines", evidence.lines_words(net, glyphs)),
        ("Files", evidence.files_in_words(net.files, project)),
        ("Shared", evidence.sharing_words(net, _MOST_SHARED_NAMED)),
        ("Git", evidence.landing_words(net, glyphs)),
        ("Commits", "\n".join(f"{each} {subjects.get(each, '')}" for each in hashes)),
        ("PR", net.pull_request or ""),
    )
    newest = _check_lines(work, work.checks[0], width, glyphs) if work.checks else []
    return fact_lines(facts, width, context) + newest


def _after_result(
    work: Evidence, facts: Iterable[_Fact], width: int, context: RowContext
) -> list[Line]:
    glyphs, shared = context.glyphs, " (shared with another task)" * work.is_shared
    lines = [line for each in work.checks[1:] for line in _check_lines(work, each, width, glyphs)]
    lines += section("Last message", work.message, width, glyphs)
    tokens = "Tokens", evidence.token_figures(work.tokens) + shared if work.tokens else ""
    waited = "Waited", duration(work.waited) if work.waited >= 1 else ""
    rest = fact_lines([*facts, tokens, waited], width, context)
    return [*lines, (), *rest] if rest else lines


def _check_lines(work: Evidence, check: Checked, width: int, glyphs: Glyphs) -> list[Line]:
    """Shows a run's result and its command, and then its failed tests or its last lines."""
    mark, style = {"passed": (glyphs.done, GOOD), "failed": (glyphs.failed, FAILED)}.get(
        check.result, ("?", PLAIN)
    )
    is_past = work.check == "none" or (check.result == "failed" and not work.failing)
    counts = check.tests._asdict().items() if check.tests else ()
    result = ", ".join(f"{count} {word}" for word, count in counts if count)
    heading = span(f" {check.name}: {result}" if result else f" {check.name} {check.result}")
    heading += span(f"  {local_time(check.at, '%H:%M')}", FAINT)
    body: list[Line] = []
    if text := check.text:
        body += wrapped(f"$ {text.command}", width - 4)[:_MOST_COMMAND_LINES]
        body += map(span, text.failed_tests[:_MOST_TESTS_NAMED])
        if more := len(text.failed_tests[_MOST_TESTS_NAMED:]):
            body.append(span(f"and {more} more"))
        if check.result != "passed" and not text.failed_tests:
            body += [span(line, FAINT) for line in text.last_lines.splitlines()]
    if work.changed and check is work.checks[0]:
        files = evidence.files_in_words(work.changed, work.project)
        body += wrapped(f"Changed since: {files}", width - 4)
    lines = [(), gap(1) + span(mark, FAINT if is_past else style) + heading, *indented(body, 3)]
    return [clipped(line, width - 1, glyphs.ellipsis) for line in lines]


def markdown(text: str, width: int, glyphs: Glyphs) -> list[Line]:
    # The parser and its highlighter would add a tenth to the time of a start.
    from taskpanel.layout.markdown import markdown_lines

    return list(markdown_lines(text, width, glyphs is ASCII))


def section(heading: str, text: str, width: int, glyphs: Glyphs) -> list[Line]:
    body = markdown(text, width - 2, glyphs) if text.strip() else []
    return [(), *indented([span(heading, FAINT), *body])] if body else []


def fact_lines(facts: Iterable[_Fact], width: int, context: RowContext) -> list[Line]:
    lines = []
    for label, value in (each for each in facts if each[1]):
        style = context.color_of(value) if label == "Owner" else PLAIN
        for at, line in enumerate(wrapped(value, width - 2 - _LABEL_CELLS, style)):
            lines.append(gap(1) + span(("" if at else label).ljust(_LABEL_CELLS), FAINT) + line)
    return lines


def _state(entry: Entry, context: RowContext) -> str:
    state = entry.task.other_status or _STATES.get(entry.group, "completed")
    if entry.group is Group.RUNNING:
        state += f" {age(entry, context)}{_AGENT_STATES.get(context.state_of(entry), '')}"
    return state


def _facts(entry: Entry, waited: float) -> list[_Fact]:
    task = entry.task
    doing = "" if task.label == task.subject else task.label
    facts = [("Owner", task.owner or ""), ("Doing", doing)]
    if entry.witnessed and task.status != "pending":
        facts.append(("Finished" if task.is_completed else "Started", _moment(entry.since)))
    if entry.took is not None:
        facts.append(("Took", duration(entry.took - waited)))
    pairs = (
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in (task.metadata or {}).items()
    )
    return [*facts, ("Written", _moment(entry.written)), ("Metadata", "\n".join(pairs))]


def _moment(moment: float) -> str:
    return local_time(moment, "%Y-%m-%d %H:%M:%S")


def turn_details(session: "SessionWork", index: int, width: int, context: RowContext) -> list[Line]:
    turn = session.turns[index]
    work = session.of_turn(index)._replace(message="")
    message = section("Last message", turn.message, width, context.glyphs)
    facts = ("Started", _moment(turn.started)), ("Worked", duration(session.worked_in(index)))
    prompt = indented(wrapped(turn.prompt, width - 2, STRONG))
    return prompt + work_lines(work, message, facts, width, context)


class AgentSummary(NamedTuple):
    """Draws what an agent last said, the evidence of its session, and its tasks."""

    agent: Agent | None
    table: TaskTable
    session: "SessionWork | None"
    context: RowContext

    def brief(self, width: int, height: int) -> list[Line]:
        glyphs, result = self.context.glyphs, []
        if work := self.session and self.session.evidence:
            check = failure_mark(work.failing, glyphs) or span(evidence.check_words(work))
            if line := joined(check, span(evidence.summary_words(work, glyphs), FAINT), by=2):
                result.append(clipped(line, width, glyphs.ellipsis))
        message, room = self._message("", width), height - 1 - 2 * len(result)
        most = max(room - min(len(self.table.entries), room // 2), 1)
        if len(message) > most:
            # The end is kept, since a question to the user comes last.
            cut = [span(glyphs.ellipsis, FAINT)] if most > 1 else []
            message = cut + message[len(cut) - most :]
        parts = message, result, self._tasks(width, room - len(message))
        return [line for part in parts if part for line in ((), *part)][1 : height + 1]

    def full(self, width: int) -> list[Line]:
        turns = self.session.turns if self.session else ()
        earlier = next((turn.message for turn in reversed(turns) if turn.message), "")
        lines = indented(self._message(earlier, width - 2))
        if self.session:
            work = self.session.evidence._replace(message="")
            lines += [(), *work_lines(work, [], [], width, self.context)]
        return [*lines, (), *tasks] if (tasks := self._tasks(width, _MOST_TASKS)) else lines

    def _message(self, earlier: str, width: int) -> list[Line]:
        agent = self.agent
        if text := (agent and agent.last_message) or earlier:
            return markdown(text, width, self.context.glyphs)
        silence = "Interrupted before it replied" if agent and agent.was_interrupted else None
        return wrapped((agent and agent.activity) or silence or "No message yet", width, FAINT)

    def _tasks(self, width: int, height: int) -> list[Line]:
        """Shows as many tasks as fit, in the panel's own order, and then counts the rest."""
        agent, table, session, context = self
        if height < 1 or not agent:
            return []
        context = context._replace(
            state_of=lambda _: agent.state,
            work_of=lambda task: session.of_task(task, agent.list.ref) if session else None,
            is_plan=agent.list.ref.is_file,
        )
        listing = Listing(table, height)
        if len(listing) <= height:
            return paint_rows(listing.window(0, len(listing)), width, context, None)
        shown = listing.window(0, height - 1)
        rest = span(f" {context.glyphs.ellipsis} {listing.hidden(shown, width - 4)}", FAINT)
        return [*paint_rows(shown, width, context, None), clipped(rest, width)]
