"""Writes the header, the notices and the empty screen for a view."""

import math

from taskpanel.agents.model import Agent
from taskpanel.agents.registry import TOOLS
from taskpanel.layout.chrome import Notice, header
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, indented, joined, span, wrapped
from taskpanel.layout.rows import failure_mark
from taskpanel.layout.styles import FAILED, FAINT, GOOD, WARNING
from taskpanel.store.view import Phase, View
from taskpanel.text import counted, short_path
from taskpanel.ui.panel import Panel

_PROBLEMS_NAMED = 3
_SHORTEST_TITLE = 12
_WAITING_NAMED_FROM_WIDTH = 60


def list_header(panel: Panel, mode: str, width: int, state: str = "") -> Line:
    view = panel.view
    tags = ", ".join(filter(None, ("demo" * panel.opening.is_demo, _tag(view), mode)))
    done, total = view.snapshot.done, view.snapshot.total
    waiting, failure = _waiting_mark(panel, width), failure_mark(_failing(view), panel.glyphs)
    if failure and cells(failure) > width // 3:
        failure = span(panel.glyphs.failed, FAILED)
    right = joined(failure, span(state, FAINT), by=2)
    return header(_names(panel, width), tags, done, total, width, panel.glyphs, waiting, right)


def _failing(view: View) -> list[str]:
    return list(dict.fromkeys(name for each in view.sessions for name in each.evidence.failing))


def others_waiting(view: View) -> list[Agent]:
    """Returns the other agents that need the user."""
    own = view.choice.agent and view.choice.agent.id
    return [agent for agent, *_ in view.agents if agent.needs_user and agent.id != own]


def _waiting_mark(panel: Panel, width: int) -> str:
    agents, own, mark = others_waiting(panel.view), panel.view.choice.agent, panel.glyphs.calling
    if len(agents) != 1 or width < _WAITING_NAMED_FROM_WIDTH:
        return f"{mark}{len(agents)}" if agents else ""
    name = panel.name_of(agents[0])
    if own and own.place == agents[0].place:
        name = name.removeprefix(f"{own.place} {panel.glyphs.dot} ")
    return f"{mark} {name[:16].rstrip(' ·')}"


def _names(panel: Panel, width: int) -> list[str]:
    if (known := panel.view.choice.list) is None:
        return ["taskpanel"]
    if known.is_generated and known.project:
        topic, most = panel.view.choice.topic or "", max(width // 2, _SHORTEST_TITLE)
        topic = topic if len(topic) <= most else topic[: most - 1].rstrip() + panel.glyphs.ellipsis
        return known.heading_parts(topic)
    names = known.heading_parts(None)
    project = known.project.name if known.project else ""
    if known.project != panel.follower.request.project and project in names[1:]:
        # Join the project and the name, so that a narrow pane drops neither.
        names.remove(project)
        names[0] = panel.glyphs.joined(project, names[0])
    return names


def _tag(view: View) -> str:
    """Returns the header's caveat about the list, such as "best guess" or "read-only"."""
    choice = view.choice
    if choice.ref is None:
        return ""
    if choice.agents_here > 1:
        return f"latest of {choice.agents_here} agents"
    if view.snapshot.outdated:
        return "old plan"
    # The name of a Markdown file already says that it is no ledger.
    is_read_only = not (choice.ref.is_writable or choice.ref.is_file)
    return choice.doubt or ("read-only" if is_read_only and view.snapshot.table.entries else "")


def notices(panel: Panel) -> list[Notice]:
    """Returns the notices, the most urgent first, since a small pane shows only the first."""
    snapshot, left_behind, offer = panel.view.snapshot, panel.view.left_behind, panel.keymap.offer
    found = _about_reset(panel)
    departure = snapshot.departure
    if departure and departure.kind == "lost" and departure is not panel.memory.dismissed_loss:
        can_restore = bool(panel.history and snapshot.writable and not panel.settings.read_only)
        how = offer(": {}, then {} restores", "history", "restore") if can_restore else ""
        found.append(Notice(f"! {counted(departure.count, 'unfinished task')} vanished{how}"))
    if left_behind and not panel.memory.has_dismissed_left_behind:
        how = "" if panel.why_read_only else offer(": {} carries over", "carry")
        found.append(Notice(f"{counted(left_behind.unfinished, 'task')} left behind{how}"))
    problems = snapshot.problems
    found += [Notice(f"! {file}: {reason}") for file, reason in problems[:_PROBLEMS_NAMED]]
    if unnamed := len(problems[_PROBLEMS_NAMED:]):
        found.append(Notice(f"! {unnamed} more unreadable: see taskpanel doctor"))
    if snapshot.outdated:
        found.append(Notice(f"This plan is old: {snapshot.outdated}"))
    if snapshot.history_error and snapshot.history_error != snapshot.reset.reason:
        found.append(Notice(f"! {snapshot.history_error}"))
    if snapshot.watch_error:
        found.append(Notice(f"! Polling every 5 s: {snapshot.watch_error}"))
    found += general_notices(panel)
    return [*found, Notice(text, FAINT)] if (text := _advice(panel)) else found


def general_notices(panel: Panel) -> list[Notice]:
    """Returns the notices that are not about any one list."""
    return [Notice(f"! {text}") for text in (panel.alerts.failure, *panel.view.notices) if text]


def _about_reset(panel: Panel) -> list[Notice]:
    reset, offer = panel.view.snapshot.reset, panel.keymap.offer
    if panel.view.is_kept_for_failure:
        return [Notice(f"Kept while a check fails{offer(', {} clears it', 'close')}", FAINT)]
    if reset.phase is Phase.COUNTING:
        seconds = max(math.ceil(reset.deadline - panel.follower.clock.now()), 1)
        return [Notice(f"Clearing in {seconds}s{offer(', {} keeps it', 'keep')}", GOOD)]
    if reset.phase is Phase.KEPT:
        return [Notice(f"Kept{offer(', {} lets it clear', 'keep')}", FAINT)]
    if reset.phase is Phase.HELD:
        return [Notice(f"! Not cleared: {reset.reason}")]
    return [Notice("Clearing", GOOD)] if reset.phase is Phase.CLEARING else []


def empty_screen(panel: Panel, width: int, height: int) -> list[Line]:
    """Says what the panel waits for and why it may not come, in the fullest form that fits."""
    view, glyphs, request = panel.view, panel.glyphs, panel.follower.request
    choice, departure = view.choice, view.snapshot.departure
    others = []
    if departure and departure.kind == "unseen":
        others.append(f"{counted(departure.count, 'task')} cleared; the outcome was not seen")
    if panel.opening.command_meant and choice.ref == request.ref and not departure:
        others.append(f"Did you mean: taskpanel {panel.opening.command_meant}")
    if choice.rivals:
        others.append(f"Could be: {', '.join(choice.rivals[:5])}")
    elif choice.similar:
        others.append(f"Similar: {', '.join(choice.similar)}")
    # An id that a tool made up means nothing to a person.
    is_named = choice.list and not choice.list.is_generated
    folder = choice.agent.cwd if choice.agent else (choice.list and choice.list.project)
    path = short_path(choice.ref.path if choice.ref and is_named else folder or request.cwd)
    room, done = width - 1, list(filter(None, [finished_line(panel, width)]))
    warnings = [line for text in others for line in wrapped(text, room, WARNING)]
    where = wrapped(f"Waiting for {'tasks' if choice.ref else 'an agent'} in", room)
    where += wrapped(path, room, FAINT)
    spaced = [line for part in (done, where, warnings) if part for line in ((), *part)]
    for lines in (spaced, done + where + warnings):
        if len(lines) <= height:
            return indented(lines)
    brief = span("Waiting on ")
    brief += _tail(path, room - cells(brief), glyphs)
    warnings = [clipped(span(text, WARNING), room, glyphs.ellipsis) for text in others]
    return indented([*done, brief, *warnings])[:height]


def finished_line(panel: Panel, width: int) -> Line:
    """Sums up a list that was just finished and cleared, and names any check that still fails."""
    departure, glyphs = panel.view.snapshot.departure, panel.glyphs
    if not (departure and departure.kind == "finished"):
        return ()
    tasks = counted(departure.count, "task")
    if failing := _failing(panel.view):
        line = span(f"{glyphs.failed} {', '.join(failing)} failed", FAILED)
        line += span(f", finished {tasks}")
    else:
        line = span(f"{glyphs.done} Finished {tasks}, last: {departure.last_subject}", GOOD)
    return clipped(line, width - 2, glyphs.ellipsis)


def _advice(panel: Panel) -> str:
    """Returns advice to turn on an agent's task tools, if it has no list and may lack them."""
    view, choice = panel.view, panel.view.choice
    has_planned = any(each.has_used_list or each.left_behind for each in choice.agents)
    # `beside` turns the setting on itself.
    is_beside = panel.follower.request.under_pid
    is_over = view.snapshot.departure or (view.session and not choice.agents)
    is_plan = choice.ref and choice.ref.is_file
    if view.snapshot.table.entries or has_planned or is_beside or is_over or is_plan:
        return ""
    tools = [TOOLS[agent.kind] for agent in choice.agents] or TOOLS.values()
    wants_ledger = choice.ref and choice.ref.is_writable
    fitting = (tool for tool in tools if tool.writes_ledgers or not wants_ledger)
    switches = sorted({tool.plan_switch for tool in fitting if tool.plan_switch})
    # We cannot read an agent's environment, so we do not know whether the setting is on.
    what = f"Check {switches[0]}" if len(switches) == 1 else "Run taskpanel doctor"
    question = f"No list? {what}"
    wordings = question + panel.keymap.offer(" ({} hides this)", "close"), question, what
    text = next((each for each in wordings if len(each) <= panel.app.size.width - 2), "")
    return text if switches and text and panel.shows_advice_on(", ".join(switches)) else ""


def _tail(path: str, width: int, glyphs: Glyphs) -> Line:
    """Shortens a path from its start, since its end matters most."""
    line, keep = span(path, FAINT), width
    while cells(line) > width and keep > 0:
        line = span(glyphs.ellipsis + path[-keep:], FAINT)
        keep -= 1
    return line
