"""`diff`: the changes that an agent made to files, as a unified diff."""

import os
import shutil
import stat
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import chain

from taskpanel.agents import registry
from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.transcripts.diffs import EMPTY_FILE
from taskpanel.cli.arguments import settings_of
from taskpanel.cli.output import note
from taskpanel.cli.target import read_choice
from taskpanel.errors import NotFound
from taskpanel.history.archive import history_for
from taskpanel.layout.diff import styled_diff
from taskpanel.ledger.reader import read_once
from taskpanel.operations.review.changes import Edit, read_changes
from taskpanel.operations.state.claims import Claims
from taskpanel.settings.model import Settings
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import clean, editable
from taskpanel.work.evidence import Evidence
from taskpanel.work.reading import WorkReaders, find_sessions, log_of, sessions_in
from taskpanel.work.session import Log, work_of_task


def diff_arguments(parser: ArgumentParser) -> None:
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--run", dest="run_id", type=int, metavar="RUN", help="a run in history")
    whose.add_argument("--session", metavar="ID", help="a session's id, or its start")
    parser.add_argument("--task", metavar="ID", help="only the changes made for this task")
    parser.epilog = "With no option, it shows the changes of the agent in this folder."


def diff(options: Namespace) -> None:
    settings = settings_of(options)
    changes = read_changes(_work(options, settings), settings)
    files = [_in_git_format(edit) for edit in changes.edits if edit.is_known]
    if files and sys.stdout.isatty():
        _page(files)
    else:
        _print_patch("".join(f"{heading}\n{hunks}" for heading, hunks in files))
    for text in changes.notes:
        note(text)


def _work(options: Namespace, settings: Settings) -> Evidence:
    if options.run_id is not None:
        from taskpanel.cli.history import caught_up

        return caught_up(settings).evidence_of(options.run_id, options.task)
    machine = Machine(settings).scan()
    if options.session is None:
        log = _session_here(machine, settings)
    elif found := _session(options.session, settings):
        log = found
    else:
        from taskpanel.history.archive import History

        past = History().session(options.session)
        if options.task is not None:
            raise NotFound("this session's transcript is gone, so its tasks are unknown: try --run")
        return past.evidence
    return _work_in(log, machine, options, settings)


def _work_in(log: Log, machine: Machine, options: Namespace, settings: Settings) -> Evidence:
    session = WorkReaders(settings, machine.agents, history_for(settings)).read(log)
    if options.task is None:
        return session.evidence if session.log else Evidence(sources=[log.source])
    is_live = options.session is None and log in map(log_of, machine.agents)
    # The step of a plan is known by its text, which only the list has.
    name = None if is_live else session.session_id
    choice = machine.choose(request_for(settings, name))
    entry = read_choice(machine, choice).table.get(options.task)
    task = entry.task if entry else PlainTask(options.task, "")
    if work := work_of_task(task, [session], choice.ref):
        return work
    for claim in reversed(Claims().all()):
        if (claim.session, claim.task_id) == (session.session_id, options.task):
            entry = read_once(machine.open(claim.ref))[0].get(claim.task_id)
            if entry and claim.holds_for(entry.task):
                return session.of_claim(claim.span_of(entry))
    raise NotFound(f"no work is recorded for a task {options.task} in this session: try --run")


def _session(start: str, settings: Settings) -> Log | None:
    if not start:
        raise NotFound("the session's id is empty")
    found = find_sessions(start, registry.homes(settings))
    if len(found) > 1 and start not in found:
        raise NotFound(f"{start!r} could be any of: {', '.join(sorted(found)[:10])}")
    return found.get(start) or next(iter(found.values()), None)


def _session_here(machine: Machine, settings: Settings) -> Log:
    """Returns the session of this folder's agent, or else the last one of its project."""
    request = request_for(settings)
    choice = machine.choose(request)
    # With no agent here, the list that stands in may have a running agent of another project.
    logs = map(log_of, () if choice.found_by is FoundBy.RECENT else choice.agents)
    if log := next(filter(None, chain(logs, sessions_in(request.project, machine.homes))), None):
        return log
    raise NotFound("no agent has worked in this folder: give --session or --run")


def _in_git_format(edit: Edit) -> tuple[str, str]:
    """Returns the heading and the hunks of an edit."""
    name, old_name = (clean(each).lstrip("/") for each in (edit.name, edit.old_name or edit.name))
    old, new = f"a/{old_name}", f"b/{name}"
    lines = [f"diff --git {old} {new}"]
    if edit.change == "created":
        old = "/dev/null"
        lines.append("new file mode 100644")
    elif edit.change == "deleted":
        new = "/dev/null"
        lines.append("deleted file mode 100644")
    elif old_name != name:
        lines += [f"rename from {old_name}", f"rename to {name}"]
    if hunks := "" if edit.hunks == EMPTY_FILE else edit.hunks:
        # `patch` takes a name to end at its first space, unless a tab ends it.
        lines += [each + "\t" * (" " in each[4:]) for each in (f"--- {old}", f"+++ {new}")]
    return "\n".join(lines), hunks


def _print_patch(patch: str) -> None:
    """Prints a patch exactly to a file. A pipe gets no control characters: it may end on screen."""
    # A patch needs the carriage returns that end its lines.
    printed = patch if _prints_to_file() else "\r\n".join(map(_harmless, patch.split("\r\n")))
    print(printed, end="", flush=True)
    if printed != patch:
        note("Control characters were removed. For an exact patch, redirect it to a file.")


def _prints_to_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def _harmless(text: str) -> str:
    """Removes what a terminal would act on. A form feed must not become a new line."""
    return "\n".join(editable(line).replace("\n", " ") for line in text.split("\n"))


def _page(files: Sequence[tuple[str, str]]) -> None:
    lines = [(_harmless(line.rstrip("\r")), style) for line, style in styled_diff(files)]
    is_plain = bool(os.environ.get("NO_COLOR"))
    text = "".join(f"{line if is_plain else style.render(line)}\n" for line, style in lines)
    pager = os.environ.get("PAGER", shutil.which("less") and "less")
    if not pager:
        sys.stdout.write(text)
        return
    # As for git, less shows colours and exits at once if all fits on the screen.
    environment = {"LESS": "FRX", **os.environ}
    subprocess.run(pager, shell=True, input=text.encode(), env=environment, check=False)
