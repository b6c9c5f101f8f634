"""`status`: one line for a status bar."""

import json
import os
import re
import sys
from argparse import Namespace

from taskpanel.agent.home import LIST_VARIABLE
from taskpanel.agent.todos import GLANCE_BYTES
from taskpanel.cli.show import caveat, read_choice
from taskpanel.cli.target import list_to_read
from taskpanel.errors import Refused
from taskpanel.tasks.table import Group, TaskTable
from taskpanel.text import clean


def status(options: Namespace) -> None:
    # The status line runs in the agent's environment, where this id outranks its session's.
    if options.status_line and not (options.list or options.dir or os.environ.get(LIST_VARIABLE)):
        options.list = _session_on_stdin()
    choice = list_to_read(options)
    # It is asked again and again, so it never searches the whole of a long transcript.
    table, problems = read_choice(choice, GLANCE_BYTES if options.status_line else None)
    line = _summary(table, len(problems))
    if table.total and not options.status_line:
        line += caveat(choice)
    print(_for_tmux(clean(line)) if options.tmux else clean(line))


def _session_on_stdin() -> str:
    try:
        return str(json.load(sys.stdin)["session_id"])
    except (ValueError, TypeError, KeyError):
        raise Refused("--status-line needs JSON with a session_id on stdin") from None


def _summary(table: TaskTable, unreadable: int) -> str:
    line = f"{table.done}/{table.total}" if table.total else "no tasks"
    running = table.groups[Group.RUNNING]
    for first in running.window(0, 1):
        line += f" {first.task.label}" + (f" (+{len(running) - 1})" if len(running) > 1 else "")
    if unreadable:
        return f"{line} ({unreadable} unreadable)"
    return f"{line} done" if table.complete else line


def _for_tmux(text: str) -> str:
    """tmux halves a run of `#` as it expands, unless `[` follows, and again as it draws."""
    return re.sub(r"(#+)(\[?)", lambda run: run[1] * (2 if run[2] else 4) + run[2], text)
