"""`status` prints one line for a status bar.

It may run every second, and imports take most of its time, so it loads only what a line needs.
"""

import json
import math
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

from taskpanel.agents.lists.choice import Choice, FoundBy, Request, agents_here
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.model import Agent, AgentProgress, progress_of
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.cli import arguments
from taskpanel.cli.target import ListReading, caveat, choose, read_choice
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.operations.state.gone import GoneAgents, failure_stands
from taskpanel.operations.state.seen import SeenMarks
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import agent_record
from taskpanel.system import tmux
from taskpanel.tasks.table import Group
from taskpanel.text import clean, duration
from taskpanel.vendors.claude.hook import status_line_session

_STATE_WORDS = ("needs you", "unseen", "gone", "stopped", "suspended", "working", "idle", "unknown")
# With --follow, tmux is asked for an agent's window at this interval.
_WINDOW_SECONDS = 5
_WORDS_FOR_ONE_LIST = ("needs you", "stopped", "suspended")


class _Format(NamedTuple):
    as_json: bool
    for_tmux: bool
    in_agent: bool
    """Whether it is for the agent's own status bar, which omits the agent's state and caveats."""

    def of_list(self, reading: ListReading) -> str:
        if reading.choice.is_elsewhere:
            reading = ListReading(Choice(None, FoundBy.RECENT))
        choice, table, problems, outdated = reading
        line = _summary(reading)
        if not self.in_agent:
            line += caveat(choice) if table.entries else ""
            if choice.agent and (word := _word(choice.agent)) in _WORDS_FOR_ONE_LIST:
                line = f"{word} · {line}"
        if not self.as_json:
            return self._as_text(line)
        rows = [progress_of(choice.agent, table, outdated)] if choice.agent else []
        record = {
            "text": line,
            "list": choice.ref.name if choice.ref else None,
            "done": table.done,
            "total": table.total,
            "complete": table.complete and not problems,
            "task": table.running.label if table.running else None,
            "live": choice.live,
            "state": choice.state,
            "waitingFor": choice.agent.waiting_for if choice.agent else None,
            "agent": agent_record(SeenMarks().marked(rows)[0]) if rows else None,
        }
        return json.dumps(record)

    def of_all(
        self, agents: Sequence[AgentProgress], gone: list[Agent], unreachable: Collection[str] = ()
    ) -> str:
        line = _count_by_state([*(each.agent for each in agents), *gone])
        if unreachable:
            line += f" · {', '.join(unreachable)} out of reach"
        if not self.as_json:
            return self._as_text(line)
        return json.dumps({"text": line, "agents": [agent_record(each) for each in agents]})

    def _as_text(self, line: str) -> str:
        return tmux.status_text(clean(line)) if self.for_tmux else clean(line)


def status_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    arguments.add_flags(parser, "--json")
    flags = {
        "--all": "count every agent by its state, and name the first who waits",
        "--follow": "keep running, and print a new line on each change",
        "--tmux": "escape it for tmux's status bar",
        "--status-line": "for Claude Code's status line: show the list of the session on stdin",
    }
    for flag, about in flags.items():
        parser.add_argument(flag, action="store_true", help=about)
    arguments.add_remote(parser)


def status(options: Namespace) -> None:
    if options.all and arguments.names_list(options):
        options.parser.error("--all counts every agent, so it takes no LIST")
    if options.remote and not (options.all and options.follow):
        options.parser.error("--remote needs --all and --follow")
    settings = arguments.settings_of(options)
    form = _Format(options.json, options.tmux, options.status_line)
    request = None if options.all else arguments.request_to_read(settings, options)
    # The status line runs in the agent's environment, where a given id outranks its session's.
    if request and form.in_agent and request.ref is None:
        request = request_for(settings, status_line_session(sys.stdin))
    if options.follow:
        lines = _lines(settings, request, form, arguments.remotes_of(options, settings))
        for line, _repeats in groupby(lines):
            print(line, flush=True)
    else:
        print(_line(settings, request, form))


def _line(settings: Settings, request: Request | None, form: _Format) -> str:
    machine = Machine(settings, needs_plan=partial(_may_show_list, request, form))
    machine.scan_running()
    if request is None:
        agents = machine.progress() if form.as_json else list(map(AgentProgress, machine.agents))
        gone = GoneAgents(Clock(), partial(failure_stands, settings)).find(machine)
        return form.of_all(SeenMarks().marked_now(agents), gone)
    # A status bar runs this often, so the whole of a long transcript is searched only for a list
    # that was named.
    reach = None if request.name and not form.in_agent else GLANCE_BYTES
    return form.of_list(read_choice(machine, choose(machine, request), reach))


def _may_show_list(request: Request | None, form: _Format, agent: Agent) -> bool:
    if request is None:
        return form.as_json
    if request.name is not None:
        return agent.session == request.name or not form.in_agent
    return bool(agents_here(request, [agent]))


def _lines(
    settings: Settings, request: Request | None, form: _Format, remotes: Sequence[Remote]
) -> Iterator[str]:
    # The store takes longer to load than a whole line takes to print.
    from taskpanel.cli.following import follower_for, views_of

    follower = follower_for(settings, request, all_lists=request is None and form.as_json)
    follower.follow_remotes(remotes)
    if form.as_json or request is None:
        follower.follow_inbox(for_panel=request is None)
    # The length of a wait changes with no new view.
    for view in views_of(follower, lambda: math.inf if request else time.monotonic() + 1):
        snapshot = view.snapshot
        reading = ListReading(view.choice, snapshot.table, snapshot.problems, snapshot.outdated)
        gone = [each.agent for each in view.gone]
        yield form.of_list(reading) if request else form.of_all(view.agents, gone, view.unreachable)


def _summary(reading: ListReading) -> str:
    table = reading.table
    line = f"{table.done}/{table.total}" if table.entries else "no tasks"
    if first := table.running:
        others = len(table.groups[Group.RUNNING]) - 1
        line += f" {first.label}" + (f" (+{others})" if others else "")
    if reading.problems and reading.choice.ref and reading.choice.ref.is_file:
        return f"{line} ({reading.problems[0].reason})"
    if reading.problems:
        return f"{line} ({len(reading.problems)} unreadable)"
    aside = Counter(entry.task.other_status for entry in table.groups[Group.ASIDE])
    notes = [f"{count} {word}" for word, count in aside.items()]
    notes += ["old plan"] if reading.outdated else []
    line += " done" if table.complete else ""
    return f"{line} ({', '.join(notes)})" if notes else line


def _word(agent: Agent) -> str:
    if agent.needs_user:
        return "needs you"
    if agent.is_suspended:
        return "suspended"
    if agent.error and agent.state != "gone":
        return "stopped"
    # An agent in a dialog that the user opened is not working, and does not need the user.
    return agent.state.replace("waiting", "idle")


def _count_by_state(agents: Sequence[Agent]) -> str:
    counted = [agent for agent in agents if not agent.is_helper]
    words = Counter(map(_word, counted))
    # As on the board, an unseen agent counts in its state too.
    words["unseen"] = sum(agent.unseen for agent in counted)
    parts = [f"{words[word]} {word}" for word in _STATE_WORDS if words[word]]
    if waiting := [agent for agent in counted if agent.needs_user]:
        verb = "needs" if len(waiting) == 1 else "need"
        parts[0] = f"{len(waiting)} {verb} you ({_who_waits(waiting[0])})"
    return " · ".join(parts) or "no agents"


def _who_waits(agent: Agent) -> str:
    """Names the agent, its window and the length of its wait, as in "shop, window 2, 3m"."""
    has_pane = agent.pid and tmux.is_inside() and not agent.is_background
    window = _window_of(agent.pid, int(time.monotonic() // _WINDOW_SECONDS)) if has_pane else None
    waited = None if agent.since is None else duration(time.time() - agent.since)
    parts = agent.place or agent.kind, window and f"window {window}", waited
    return ", ".join(filter(None, parts))


@lru_cache(maxsize=1)
def _window_of(pid: int, _period: int) -> str | None:
    try:
        return tmux.window_of(pid)
    except TaskpanelError:
        return None
