"""`history` and `restore`."""

import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

from taskpanel.agents.requests import folder_ref
from taskpanel.cli.arguments import ANY_LIST, add_flags, add_list, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, task_line
from taskpanel.history.archive import History
from taskpanel.history.model import RecordedTask, Run
from taskpanel.ledger.names import folder_name
from taskpanel.text import clean, duration, local_time, restore_summary, timestamp

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~#!$]")


def history_arguments(parser: ArgumentParser) -> None:
    add_list(parser, about=f"{ANY_LIST} (default: all)")
    add_flags(parser, "--ascii")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    form.add_argument("--clear", action="store_true", help="forget every run of every list")


def history(options: Namespace) -> None:
    archive = History()
    if options.clear:
        if options.list is not None or options.dir is not None:
            options.parser.error("--clear forgets every list, so it takes no LIST")
        archive.clear()
        note("History is empty.")
        return
    runs = _runs_asked_for(archive.runs(), options)
    if options.json:
        print_json({"runs": [_run_record(run, archive.tasks(run.id)) for run in runs]})
        return
    if not runs:
        of_list = f" of {asked}" if (asked := options.list or options.dir) else ""
        note(f"No runs{of_list}. History is recorded while a panel is open.")
    for run in runs:
        if run is not runs[0]:
            print()
        (_print_markdown if options.markdown else _print_text)(run, archive.tasks(run.id), options)


def restore_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", type=int, metavar="RUN", help="its number in `history`")
    add_flags(parser, "--json")


def restore(options: Namespace) -> None:
    restored, taken = History().restore(options.run_id)
    if options.json:
        print_json({"run": options.run_id, "restored": restored, "taken": taken})
    else:
        for task_id in restored:
            print(task_id)
    note(f"{restore_summary(restored, taken)}.")


def _runs_asked_for(runs: list[Run], options: Namespace) -> list[Run]:
    if options.dir is not None:
        path = os.path.realpath(folder_ref(options.dir).path)
        return [run for run in runs if str(run.origin.path) == path]
    if options.list is None:
        return runs
    # History outlives folders and teams, so a name is matched against what it recorded.
    name = folder_name(options.list)
    named = [run for run in runs if run.origin.name in (name, options.list)]
    return named or [run for run in runs if run.origin.name.lower().startswith(name.lower())]


def _run_record(run: Run, tasks: list[RecordedTask]) -> dict[str, Any]:
    return {
        "id": run.id,
        "list": run.origin.name,
        "path": str(run.origin.path),
        "firstSeen": timestamp(run.first_seen),
        "lastSeen": timestamp(run.last_seen),
        "outcome": run.outcome,
        "done": run.done,
        "total": run.total,
        "tasks": [_task_record(each) for each in tasks],
    }


def _task_record(recorded: RecordedTask) -> dict[str, Any]:
    events = [event._asdict() | {"at": timestamp(event.at)} for event in recorded.events]
    seconds = None if recorded.seconds is None else round(recorded.seconds, 3)
    return recorded.task.to_dict() | {
        "seconds": seconds,
        "deleted": recorded.deleted,
        "events": events,
    }


def _summary(run: Run) -> str:
    return f"{run.done}/{run.total} {run.outcome}, {local_time(run.last_seen)}"


def _took(recorded: RecordedTask) -> str:
    return "" if recorded.seconds is None else duration(recorded.seconds)


def _print_text(run: Run, tasks: list[RecordedTask], options: Namespace) -> None:
    glyphs = glyphs_for(settings_of(options))
    print(clean(f"Run {run.id}: {run.origin.name}  {_summary(run)}"))
    id_cells = max((len(each.task.id) for each in tasks), default=0)
    for each in tasks:
        task, deleted = each.task, "deleted" if each.deleted else ""
        print(
            " ",
            task_line(
                glyphs.of_status(task.status), task, task.subject, id_cells, _took(each), deleted
            ),
        )


def _print_markdown(run: Run, tasks: list[RecordedTask], _options: Namespace) -> None:
    print(f"## Run {run.id}: {_escaped(run.origin.name)}\n\n{_summary(run)}\n")
    print("| Id | Task | Status | Owner | Took |\n|---|---|---|---|---|")
    for each in tasks:
        task = each.task
        status = "deleted" if each.deleted else task.status.replace("_", " ")
        columns = (task.id, task.subject, status, task.owner or "", _took(each))
        print(f"| {' | '.join(map(_escaped, columns))} |")


def _escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", clean(text))
