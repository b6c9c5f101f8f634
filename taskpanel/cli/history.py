"""`history` and `restore`."""

import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from taskpanel.cli.arguments import ANY_LIST, add_flags, add_list, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, task_line
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import HistoryError, RecordedTask, Run
from taskpanel.history.selection import Selection, Story, moment_named, select
from taskpanel.history.shapes import runs_record
from taskpanel.layout.effort import effort_in_words
from taskpanel.layout.glyphs import Glyphs
from taskpanel.settings.model import Settings
from taskpanel.text import clean, duration, local_time, restore_summary

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~#!$]")
# Less than this is read before a line of progress could be.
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
    form.add_argument("--clear", action="store_true", help="forget every run of every list")


def history(options: Namespace) -> None:
    settings, wanted = settings_of(options), _selection_of(options)
    if options.clear:
        if wanted != Selection():
            options.parser.error("--clear forgets every list, so it takes no LIST and no filter")
        History().clear()
        note("History is empty.")
        return
    stories = select(caught_up(settings), wanted)
    if options.json:
        print_json(runs_record(stories))
        return
    if not stories:
        note(_why_none(wanted, settings))
    for story in stories:
        if story is not stories[0]:
            print()
        if options.markdown:
            _print_markdown(story)
        else:
            _print_text(story, glyphs_for(settings))


def restore_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", type=int, metavar="RUN", help="its number in `history`")
    parser.add_argument("--task", metavar="ID", help="only this task, even a deleted one")
    add_flags(parser, "--json")


def restore(options: Namespace) -> None:
    # A task that was finished unseen must not come back as unfinished.
    restored, taken = caught_up(settings_of(options)).restore(options.run_id, options.task)
    if options.json:
        print_json({"run": options.run_id, "restored": restored, "taken": taken})
    else:
        for task_id in restored:
            print(task_id)
    if options.task is None or restored or taken:
        note(f"{restore_summary(restored, taken)}.")
    else:
        note(f"Task {options.task} is not missing.")


def caught_up(settings: Settings) -> History:
    """History that cannot be written can still be read."""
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
            catch_up(archive, settings, progress, may_use_all_cores=True)
        finally:
            was_long = bool(shown)
            show("")
    except HistoryError as error:
        archive.runs(1)
        note(f"The latest work may be missing: {error}")
    except KeyboardInterrupt:
        if was_long:
            note("Stopped. The next import goes on from here.")
        raise
    return archive


def escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", clean(text))


def _selection_of(options: Namespace) -> Selection:
    wanted = Selection(list=options.list, project=options.project, search=options.search)
    if options.dir is not None:
        from taskpanel.agents.requests import folder_ref

        wanted = wanted._replace(folder=folder_ref(options.dir).path)
    return wanted if options.since is None else wanted._replace(since=options.since)


def _why_none(wanted: Selection, settings: Settings) -> str:
    of_list = f" of {asked}" if (asked := wanted.list or wanted.folder) else ""
    if wanted._replace(list=None, folder=None) != Selection():
        return f"No runs{of_list} match."
    if settings.no_history:
        return f"No runs{of_list}. History is turned off."
    if not settings.import_history:
        return f"No runs{of_list}. Importing is off, so history is recorded while a panel is open."
    return f"No runs{of_list}. History comes from open panels and from agents' transcripts."


def _heading(run: Run) -> str:
    origin = run.origin
    project = origin.project.name if origin.project else None
    place = " on ".join(filter(None, ("" if project == origin.title else project, origin.branch)))
    return f"Run {run.id}: {origin.title}" + (f" ({place})" if place else "")


def _summary(run: Run) -> str:
    return f"{run.done}/{run.total} {run.outcome}, {local_time(run.last_seen)}"


def _took(recorded: RecordedTask) -> str:
    return "" if recorded.seconds is None else duration(recorded.seconds)


def _notes(recorded: RecordedTask, run: Run) -> list[str]:
    effort = recorded.effort
    spent = effort_in_words(effort.files, effort.tokens, effort.is_shared, run.origin.project)
    return [*(f"was: {subject}" for subject in recorded.former_subjects), *filter(None, [spent])]


def _print_text(story: Story, glyphs: Glyphs) -> None:
    print(clean(f"{_heading(story.run)}  {_summary(story.run)}"))
    id_cells = max((len(each.task.id) for each in story.tasks), default=0)
    for each in story.tasks:
        task, deleted = each.task, "deleted" if each.deleted else ""
        mark = "-" if task.other_status else glyphs.of_status(task.status)
        print(" ", task_line(mark, task, task.subject, id_cells, _took(each), deleted))
        for line in _notes(each, story.run):
            print(" " * (id_cells + 4), clean(line))


def _print_markdown(story: Story) -> None:
    print(f"## {escaped(_heading(story.run))}\n\n{_summary(story.run)}\n")
    print("| Id | Task | Status | Owner | Took |\n|---|---|---|---|---|")
    for each in story.tasks:
        task = each.task
        status = "deleted" if each.deleted else task.other_status or task.status.replace("_", " ")
        columns = (task.id, task.subject, status, task.owner or "", _took(each))
        print(f"| {' | '.join(map(escaped, columns))} |")
