"""`history` prints or clears past runs, and `restore` puts a run's missing tasks back."""

import json
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from itertools import chain
from math import inf
from typing import Any

from taskpanel.agents.lists.requests import folder_ref
from taskpanel.cli.arguments import ANY_LIST, add_flags, add_list, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, task_line
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import HistoryError, Origin, RecordedSession, RecordedTask, Run
from taskpanel.history.selection import Filters, PastWork, moment_named, selected
from taskpanel.layout.chrome import shown_title
from taskpanel.layout.evidence import check_words, lines_words, usage_words
from taskpanel.layout.glyphs import Glyphs
from taskpanel.ledger.finding import is_generated
from taskpanel.operations.edits.recording import clear_history, restore_run
from taskpanel.settings.model import Settings
from taskpanel.text import clean, local_time, restore_summary, timestamp
from taskpanel.work.evidence import Evidence

Record = dict[str, Any]

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~#!$]")
# A smaller import ends too soon for its progress to be worth showing.
_PROGRESS_FROM_BYTES = 32 * 2**20


def add_run_filters(parser: ArgumentParser, default_since: str) -> None:
    when = f"yesterday, 8h, 3d or a date, in local time (default: {default_since})"
    parser.add_argument("--since", type=_moment, metavar="WHEN", help=when)
    parser.add_argument("--project", metavar="NAME", help="only this project, by name or folder")


def _moment(text: str) -> float:
    if (moment := moment_named(text, time.time())) is None:
        raise ArgumentTypeError(f"{text!r} is not like yesterday, 8h, 3d or 2026-01-31")
    return moment


def history_arguments(parser: ArgumentParser) -> None:
    add_list(parser, about=f"{ANY_LIST} (default: all)")
    add_run_filters(parser, "any time")
    about = "only runs with this text in a task's subject, description, owner or files"
    parser.add_argument("--search", metavar="TEXT", help=about)
    add_flags(parser, "--ascii")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    form.add_argument("--clear", action="store_true", help="forget every run and session")


def history(options: Namespace) -> None:
    settings, since = settings_of(options), -inf if options.since is None else options.since
    folder = None if options.dir is None else folder_ref(options.dir).path
    filters = Filters(None, options.list, folder, since, options.project, options.search)
    if options.clear:
        if filters != Filters():
            options.parser.error("--clear forgets every list, so it takes no LIST and no filter")
        clear_history(History())
        note("History is empty.")
        return
    with selected(caught_up(settings, filters.since), filters) as selection:
        if options.json:
            print_records(selection)
            return
        gap = ""
        for run in selection.runs():
            lines = _markdown(run) if options.markdown else _text(run, glyphs_for(settings))
            print(gap + "\n".join(lines))
            gap = "\n"
    if not gap:
        note(_why_none(filters, settings))


def print_records(
    selection: PastWork, more_runs: Iterable[Record] = (), more_sessions: Iterable[Record] = ()
) -> None:
    """Prints runs and sessions as one JSON object, a record at a time so as to save memory."""
    parts = (
        ("runs", chain(map(run_record, selection.runs()), more_runs), ","),
        ("sessions", chain(map(session_record, selection.sessions()), more_sessions), ""),
    )
    print("{")
    for name, records, ending in parts:
        print(f'  "{name}": [', end="")
        separator = ""
        for record in records:
            text = "\n" + json.dumps(record, indent=2)
            print(separator + text.replace("\n", "\n    "), end="")
            separator = ","
        print(("\n  ]" if separator else "]") + ending)
    print("}")


def restore_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", type=int, metavar="RUN", help="its number in `history`")
    parser.add_argument("--task", metavar="ID", help="only this task, even a deleted one")
    add_flags(parser, "--json")


def restore(options: Namespace) -> None:
    # Import first, or a task that was finished with no panel open would come back as unfinished.
    settings = settings_of(options)._replace(read_only=False)
    restored, taken = restore_run(options.run_id, settings, caught_up(settings), options.task)
    if options.json:
        print_json({"run": options.run_id, "restored": restored, "taken": taken})
    else:
        for task_id in restored:
            print(task_id)
    if options.task is None or restored or taken:
        note(f"{restore_summary(restored, taken)}.")
    else:
        note(f"Task {options.task} is not missing.")


def caught_up(settings: Settings, since: float = -inf) -> History:
    """Returns history after importing new transcripts.

    If history cannot be written, it is returned as it is, since it can still be read.
    """
    archive, shown = History(keep_days=settings.history_days), ""

    def show(line: str) -> None:
        nonlocal shown
        if line != shown:
            print(f"\r{line:<{len(shown)}}\r{line}", end="", file=sys.stderr, flush=True)
            shown = line

    def progress(done: int, total: int) -> None:
        if total >= _PROGRESS_FROM_BYTES and sys.stderr.isatty():
            show(f"Reading transcripts: {100 * done // total}% of {total >> 20:,} MB")

    try:
        try:
            catch_up(archive, settings, progress, since=since, may_use_all_cores=True)
        finally:
            was_long = bool(shown)
            show("")
    except HistoryError as error:
        # This raises if history cannot be read either.
        archive.runs(1)
        note(f"The latest work may be missing: {error}")
    except KeyboardInterrupt:
        if was_long:
            note("Stopped. The next import goes on from here.")
        raise
    return archive


def _escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", clean(text))


def _why_none(filters: Filters, settings: Settings) -> str:
    of_list = f" of {asked}" if (asked := filters.list or filters.folder) else ""
    if filters._replace(list=None, folder=None) != Filters():
        return f"No runs{of_list} match."
    if settings.no_history:
        return f"No runs{of_list}. History is turned off."
    if not settings.import_history:
        return f"No runs{of_list}. Importing is off, so history is recorded while a panel is open."
    return f"No runs{of_list}. History comes from open panels and from agents' transcripts."


def _heading(run: Run) -> str:
    origin = run.origin
    project = origin.project.name if origin.project else None
    # A list that the user called `shop-12` keeps that name.
    is_made_up = origin.is_generated or is_generated(origin.name)
    title = shown_title(origin.title, origin.project) if is_made_up else origin.name
    place = " on ".join(filter(None, ("" if project == title else project, origin.branch)))
    return f"Run {run.id}: {title}" + (f" ({place})" if place else "")


def _summary(run: Run) -> str:
    return f"{run.done}/{run.total} {run.outcome}, {local_time(run.last_seen)}"


def _text(run: Run, glyphs: Glyphs) -> Iterator[str]:
    yield clean(f"{_heading(run)}  {_summary(run)}")
    id_cells = max((len(each.task.id) for each in run.tasks), default=0)
    for each in run.tasks:
        task, work, failing = each.task, each.evidence, ", ".join(each.evidence.failing)
        mark = "-" if task.other_status else glyphs.of_status(task.status)
        check = f"{glyphs.failed} {failing}" if failing else check_words(work)
        facts = each.took, lines_words(work, glyphs), check, "deleted" if each.deleted else ""
        yield f"  {task_line(mark, task, task.subject, id_cells, *facts)}"
        spent = usage_words(work.files, work.tokens, work.is_shared, run.origin.project)
        for line in filter(None, [*(f"was: {old}" for old in each.former_subjects), spent]):
            yield " " * (id_cells + 5) + clean(line)


def _markdown(run: Run) -> Iterator[str]:
    yield f"## {_escaped(_heading(run))}\n\n{_summary(run)}\n"
    yield "| Id | Task | Status | Owner | Took |\n|---|---|---|---|---|"
    for each in run.tasks:
        columns = each.task.id, each.task.subject, each.status_words, each.task.owner, each.took
        yield f"| {' | '.join(_escaped(text or '') for text in columns)} |"


# The JSON of `history` and `report`. Later releases may add keys, and never remove one.


def run_record(run: Run) -> Record:
    return _common_record(run, run.origin) | {
        "list": run.origin.name,
        "path": str(run.origin.path),
        "agent": run.origin.agent_name,
        "outcome": run.outcome,
        "done": run.done,
        "total": run.total,
        "tasks": [_task_record(each) for each in run.tasks],
    }


def session_record(session: RecordedSession) -> Record:
    own = {"turns": session.turns, "runs": list(session.runs)}
    return _common_record(session, session) | own | {"pullRequest": session.evidence.pull_request}


def _common_record(each: Run | RecordedSession, place: Origin | RecordedSession) -> Record:
    return {
        "id": each.id,
        "title": place.title,
        "kind": place.kind,
        "project": place.project and place.project.name,
        "projectPath": place.project and str(place.project),
        "branch": place.branch,
        "firstSeen": timestamp(each.first_seen),
        "lastSeen": timestamp(each.last_seen),
        **_evidence_record(each.evidence),
    }


def _task_record(recorded: RecordedTask) -> Record:
    return recorded.task.to_dict() | {
        "seconds": None if recorded.seconds is None else round(recorded.seconds, 3),
        "deleted": recorded.deleted,
        "formerSubjects": list(recorded.former_subjects),
        **_evidence_record(recorded.evidence),
        "shared": recorded.evidence.is_shared,
        "events": [event._asdict() | {"at": timestamp(event.at)} for event in recorded.events],
    }


def _evidence_record(evidence: Evidence) -> Record:
    names, tokens = ("input", "output", "cacheRead", "cacheWrite"), evidence.tokens
    return {
        "files": list(evidence.files),
        "tokens": tokens and dict(zip(names, tokens, strict=True)),
        **evidence.as_json(),
    }
