"""`diff`: the changes that an agent made to files, as a unified diff."""

import os
import re
import shutil
import stat
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from math import inf
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.model import Agent, one_agent_named
from taskpanel.cli.arguments import settings_of
from taskpanel.cli.output import note
from taskpanel.cli.target import read_choice
from taskpanel.errors import NotFound
from taskpanel.history.archive import History, history_for
from taskpanel.layout.styles import PLAIN, SIGN_STYLES, STRONG
from taskpanel.ledger.reader import read_once
from taskpanel.operations.state.claims import Claims
from taskpanel.settings.model import Settings
from taskpanel.system.git import checkout_of
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import clean, editable
from taskpanel.work.changes import NO_DIFF, read_changes, with_shared_files
from taskpanel.work.evidence import Evidence
from taskpanel.work.reading import WorkReaders, find_sessions, log_of, sessions_in
from taskpanel.work.review import FileDiff
from taskpanel.work.session import Log, SessionWork, work_of_task


def diff_arguments(parser: ArgumentParser) -> None:
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--run", dest="run_id", type=int, metavar="RUN", help="a run in history")
    whose.add_argument("--session", metavar="ID", help="a session's id, or its start")
    whose.add_argument("--agent", metavar="NAME", help="a running agent's id, name or project")
    about = "the edits that the agent recorded, and not the net change"
    parser.add_argument("--edits", action="store_true", help=about)
    parser.add_argument("--task", metavar="ID", help="only the changes made for this task")
    parser.epilog = "With no option, it shows the changes of the agent in this folder."


def diff(options: Namespace) -> None:
    settings = settings_of(options)
    changes = read_changes(_work(options, settings), settings, as_edits=options.edits)
    files = [*changes.files, *changes.apart]
    if files and sys.stdout.isatty():
        _page(files)
    else:
        _print_patch("".join(each.patch for each in files))
        for each in files:
            if each.remarks and not each.patch:
                note(f"Not in the patch: {each.name} ({each.all_remarks})")
            elif each.sharers or NO_DIFF in each.remarks:
                note(f"{each.name}: {each.all_remarks}")
    for text in changes.notes:
        note(text)


def _work(options: Namespace, settings: Settings) -> Evidence:
    if options.run_id is not None:
        from taskpanel.cli.history import caught_up

        return caught_up(settings).evidence_of(options.run_id, options.task)
    machine = Machine(settings).scan()
    if options.agent is not None:
        agent = one_agent_named(machine.agents, options.agent)
        if (log := log_of(agent)) is None:
            raise NotFound(f"{agent.title} has written no transcript yet")
    elif options.session is None:
        log = _session_here(machine, settings)
    elif (log := _session(options.session, settings)) is None:
        past = History().session(options.session)
        if options.task is not None:
            raise NotFound("this session's transcript is gone, so its tasks are unknown: try --run")
        return past.evidence
    readers = WorkReaders(settings, machine.agents, history_for(settings))
    session = readers.read(log)
    if options.task is not None:
        return _work_of_task(session, log, machine, options, settings)
    if own := readers.agent_of(log):
        near = [each for each in machine.agents if each.project == own.project and each is not own]
        work = {each.id: readers.read(other) for each in near if (other := log_of(each))}
        session = with_shared_files(work | {own.id: session}, [own, *near], _name_of)[own.id]
    return session.evidence if session.log else Evidence(sources=[log.source])


def _name_of(agent: Agent) -> str:
    """Returns the value that selects this agent in `--agent`."""
    return agent.name or agent.id


def _work_of_task(
    session: SessionWork, log: Log, machine: Machine, options: Namespace, settings: Settings
) -> Evidence:
    is_here = options.session is options.agent is None and log in map(log_of, machine.agents)
    # The step of a plan is known by its text, which only the list has.
    choice = machine.choose(request_for(settings, None if is_here else session.session_id))
    entry = read_choice(machine, choice).table.get(options.task)
    task = entry.task if entry else PlainTask(options.task, "")
    if work := work_of_task(task, [session], choice.ref, entry.since if entry else inf):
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
    agents = [] if choice.found_by is FoundBy.RECENT else list(filter(log_of, choice.agents))
    top = checkout_of(Path.cwd()).top
    here = [e for e in machine.agents if not e.is_helper and checkout_of(e.cwd).top == top]
    agents += filter(log_of, here)
    if agents and (others := [_name_of(each) for each in here if each.id != agents[0].id]):
        whose = _name_of(agents[0])
        note(f"These are the changes of {whose}. --agent picks another: {', '.join(others)}")
    logs = map(log_of, agents) if agents else sessions_in(request.project, machine.homes)
    if log := next(logs, None):
        return log
    raise NotFound("no agent has worked in this folder: give --session or --run")


def _print_patch(patch: str) -> None:
    """Prints a patch to stdout. Control characters are removed unless stdout is a file."""
    # A patch needs its carriage returns, and the letters of a file that is not in UTF-8.
    parts = re.split("(\r\n|[\udca0-\udcff])", patch)
    if not _prints_to_file():
        parts[::2] = map(_harmless, parts[::2])
    printed = "".join(parts)
    # Half an emoji, which a transcript can hold, has no bytes.
    encodable = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", printed)
    sys.stdout.buffer.write(encodable.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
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


def _page(files: Sequence[FileDiff]) -> None:
    lines = []
    for file in files:
        remarks = f" ({file.all_remarks})" if file.all_remarks else ""
        lines.append((clean(file.name + remarks), STRONG))
        for line in file.hunks.split("\n"):
            lines.append((_harmless(line.rstrip("\r")), SIGN_STYLES.get(line[:1], PLAIN)))
    is_plain = bool(os.environ.get("NO_COLOR"))
    text = "".join(f"{line if is_plain else style.render(line)}\n" for line, style in lines)
    pager = os.environ.get("PAGER", shutil.which("less") and "less")
    if not pager:
        sys.stdout.write(text)
        return
    # As for git, less shows colours and exits at once if all fits on the screen.
    environment = {"LESS": "FRX", **os.environ}
    subprocess.run(pager, shell=True, input=text.encode(), env=environment, check=False)
