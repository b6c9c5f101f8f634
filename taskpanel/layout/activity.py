"""Draws an agent's state under the header, and what it is doing under its task or the list."""

from typing import NamedTuple

from taskpanel.agents.lists.choice import Choice
from taskpanel.agents.model import Agent
from taskpanel.layout.chrome import Notice, notice_lines
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, clipped, gap, indented, span, spread, wrapped
from taskpanel.layout.rows import RowContext, Subline, Sublines, paint_subline, state_mark
from taskpanel.layout.styles import FAINT, LOUD, WARNING
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import counted

ACTIVITY_FROM_WIDTH, _SUBAGENTS_FROM_WIDTH = 47, 36
SHELL_RUNS = "a shell still runs"
IN_DIALOG = "in a dialog"


class Activity(NamedTuple):
    beneath: Sublines
    apart: tuple[Line, ...] = ()
    """These lines go under the list, for an agent that is working on no task."""


def activity_of(
    choice: Choice, table: TaskTable, width: int, room: int, context: RowContext
) -> Activity:
    """Lays out what a list's agents are doing now, in at most `room` lines."""
    agent = choice.agent
    if agent is None or room < 1:
        return Activity({})
    running = table.groups[Group.RUNNING].window(0, 100)
    running = [entry for entry in running if context.state_of(entry) not in ("idle", "gone")]
    # An agent that forgot to finish a task is at work on the one that it started last.
    latest = {e.task.owner or "": e for e in sorted(running, key=lambda entry: entry.since)}
    doing = {each.title: each.activity for each in choice.agents}
    doing |= {member.name: member.activity for member in choice.members}
    own = _own_task(agent, latest, set(doing))
    wanted: dict[str, list[Subline]] = {}
    for owner, entry in latest.items():
        activity = doing_now(agent, context) if entry is own else Subline(doing.get(owner) or "")
        lines = [activity] if activity.text and width >= ACTIVITY_FROM_WIDTH else []
        has_subagents = entry is own and width >= _SUBAGENTS_FROM_WIDTH
        wanted[entry.task.id] = lines + (_subagents(agent, context) if has_subagents else [])
    is_under_a_task = bool(running) and (own is not None or not agent.subagents)
    apart = () if is_under_a_task else _taskless_lines(agent, table, width, room, context)
    room -= len(apart)
    beneath = {}
    for entry in running:
        if room > 0 and (lines := wanted.get(entry.task.id, [])):
            beneath[entry.task.id] = _at_most(lines, room, context)
            room -= len(lines)
    return Activity(beneath, apart)


def turn_activity(agent: Agent | None, width: int, room: int, context: RowContext) -> list[Line]:
    """Draws the agent's current activity and subagents in at most `room` lines, under its turn."""
    if agent is None or room < 1:
        return []
    lines = [doing_now(agent, context)] if agent.activity else []
    lines = _at_most(lines + _subagents(agent, context), room, context)
    return [paint_subline(each, 5, width, context) for each in lines]


def _own_task(agent: Agent, latest: dict[str, Entry], known: set[str]) -> Entry | None:
    """Returns a running task of the agent, or else an unowned one, or one of an unknown owner."""
    lead = agent.list.members[0].name if agent.list.members else agent.title
    unknown_owners = [] if agent.list.members else sorted(latest.keys() - known)
    return next(filter(None, map(latest.get, (agent.title, lead, "", *unknown_owners[:1]))), None)


def doing_now(agent: Agent, context: RowContext) -> Subline:
    """Returns the agent's activity, with its command's running time once that passes a minute."""
    started = agent.command_started if agent.state == "working" else None
    return Subline(agent.activity or "", context.age.if_over_a_minute(started))


def _subagents(agent: Agent, context: RowContext) -> list[Subline]:
    branch = context.glyphs.branch
    return [Subline(f"{branch} {each.job or 'subagent'}", each.started) for each in agent.subagents]


def _at_most(lines: list[Subline], room: int, context: RowContext) -> list[Subline]:
    if len(lines) <= room or room < 1:
        return lines[:room]
    if room == 1:
        return [lines[0]._replace(text=f"{lines[0].text} (+{len(lines) - 1})")]
    return [*lines[: room - 1], Subline(f"{context.glyphs.ellipsis} {len(lines) - room + 1} more")]


def _taskless_lines(
    agent: Agent, table: TaskTable, width: int, room: int, context: RowContext
) -> tuple[Line, ...]:
    lines: list[Line] = []
    is_worth_a_line = (agent.activity or not table.entries) and not agent.is_suspended
    if agent.state == "working" or (agent.state == "unknown" and is_worth_a_line):
        is_working = agent.state == "working"
        left = gap(1) + state_mark(agent.state, context.glyphs)
        left += span(" Working" if is_working else " State unknown")
        doing = doing_now(agent, context)
        left += span(doing.text and f": {doing.text}", FAINT)
        since = doing.since or agent.since
        right = span(context.age(since), FAINT) if is_working and since else ()
        lines.append(spread(left, right, width - 1, context.glyphs.ellipsis))
    subagents = _at_most(_subagents(agent, context), room - len(lines), context)
    return (*lines, *(paint_subline(each, 3, width, context) for each in subagents))


def state_lines(
    choice: Choice, table: TaskTable, width: int, height: int, context: RowContext
) -> list[Line]:
    """Draws the notice that the agent waits, is idle, has failed or is suspended, if it is so."""
    agent, glyphs = choice.agent, context.glyphs
    if not agent or height < 2 or not (agent.state in ("waiting", "idle") or agent.is_suspended):
        return []
    took = "" if agent.since is None else f" {context.age(agent.since)}"
    if agent.is_suspended:
        mark, notice = "!", Notice("Suspended: type fg in its terminal to go on")
    elif agent.needs_user:
        who = f"{agent.topic or agent.title} needs" if len(choice.agents) > 1 else "Needs"
        what = f": {agent.waiting_for}" if agent.waiting_for else ""
        mark, notice = glyphs.calling, Notice(f"{who} you{took and ','}{took}{what}", LOUD)
    elif agent.error:
        mark, notice = "!", Notice(f"Stopped on an error{took and ','}{took}: {agent.error}")
    else:
        mark, notice = glyphs.dot, _idle_notice(agent, took, table.total - table.done)
    most = 1 if height < (5 if agent.needs_user else 7) else 2 if height < 12 else 3
    lines = notice_lines([notice], width - 2, most, glyphs)
    leads = [gap(1) + span(mark, notice.style), *[gap(2)] * len(lines)]
    return [clipped(lead + line, width) for lead, line in zip(leads, lines, strict=False)]


def idle_words(agent: Agent | None, context: RowContext) -> str:
    """Returns a text such as `idle 4m`, or "" unless the agent is idle with nothing to report."""
    if agent is None or agent.state != "idle" or agent.needs_user or agent.error:
        return ""
    if agent.is_suspended or agent.waits_in_own_dialog or agent.has_background_shell:
        return ""
    return "idle" if agent.since is None else f"idle {context.age(agent.since)}"


def _idle_notice(agent: Agent, took: str, unfinished: int) -> Notice:
    parts = (
        f"Idle{took}",
        IN_DIALOG if agent.waits_in_own_dialog else "",
        f"{counted(unfinished, 'task')} unfinished" if unfinished else "",
        SHELL_RUNS if agent.has_background_shell else "",
    )
    return Notice(", ".join(filter(None, parts)), WARNING if unfinished else FAINT)


def message_lines(message: str, width: int, most: int, glyphs: Glyphs) -> list[Line]:
    """Quotes a message in at most `most` lines. Its end is kept, as a question comes last."""
    room = width - 2
    words = " ".join(message[-2 * room * most :].replace("**", "").split())
    lines = wrapped(f'"{words}"', room)
    while len(lines) > most and " " in words:
        words = words.partition(" ")[2]
        if len(words) <= room * most:
            lines = wrapped(f'"{glyphs.ellipsis}{words}"', room)
    return indented([clipped(line, room, glyphs.ellipsis) for line in lines[:most]])
