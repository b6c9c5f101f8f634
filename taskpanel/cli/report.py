"""`report`: what got done, as Markdown to paste into a stand-up or a pull request."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from taskpanel.cli.arguments import add_flags, settings_of
from taskpanel.cli.history import add_run_filters, caught_up, escaped
from taskpanel.cli.output import note, print_json
from taskpanel.history.model import RecordedTask
from taskpanel.history.report import Section, sections
from taskpanel.history.selection import Selection, moment_named, select
from taskpanel.history.shapes import runs_record
from taskpanel.layout.effort import effort_in_words, tokens_in_words
from taskpanel.text import clean, counted, duration, local_time


def report_arguments(parser: ArgumentParser) -> None:
    add_run_filters(parser, "today")
    # `run` in the options is the command's own function.
    about = "only this run, whenever it was"
    parser.add_argument("--run", dest="run_id", type=int, metavar="RUN", help=about)
    add_flags(parser, "--json")


def report(options: Namespace) -> None:
    since = options.since
    if since is None:
        since = moment_named("today", time.time()) if options.run_id is None else 0.0
    wanted = Selection(options.run_id, since=since, project=options.project)
    stories = select(caught_up(settings_of(options)), wanted)
    if options.json:
        print_json(runs_record(stories))
    elif found := sections(stories, since):
        print("\n\n".join(block for each in found for block in _blocks(each)))
    else:
        of_project = f" for {wanted.project}" if wanted.project else ""
        note(f"Nothing to report{of_project}" + (f" since {local_time(since)}." if since else "."))


def _blocks(section: Section) -> Iterator[str]:
    yield f"## {escaped(section.name)}" + (f" ({escaped(b)})" if (b := section.branch) else "")
    if section.done:
        yield "### Done"
        yield _checklist(section.done, section.project)
    if section.left:
        yield "### Left"
        yield _checklist(section.left, section.project)
    yield _total(section)


def _checklist(tasks: Sequence[RecordedTask], project: Path | None) -> str:
    return "\n".join(line for each in tasks for line in _item(each, project))


def _item(recorded: RecordedTask, project: Path | None) -> Iterator[str]:
    task, effort = recorded.task, recorded.effort
    state = task.other_status or ("in progress" if task.status == "in_progress" else "")
    facts = _listed(
        [
            "no longer in its list" if recorded.gone and not task.is_completed else state,
            "" if recorded.seconds is None else duration(recorded.seconds),
            # With an @, a pull request would notify whoever has that name.
            task.owner or "",
        ]
    )
    tick = "x" if task.is_completed else " "
    yield f"- [{tick}] {escaped(task.subject)}" + (f" ({escaped(facts)})" if facts else "")
    if spent := effort_in_words(effort.files, effort.tokens, effort.is_shared, project, _code):
        yield f"  - {spent}"


def _total(section: Section) -> str:
    effort, seconds = section.effort, section.seconds
    counts = [
        f"{len(section.done)} done",
        f"{len(section.left)} left" if section.left else "",
        f"{duration(seconds)} in progress" if seconds else "",
        f"{counted(len(effort.files), 'file')} edited" if effort.files else "",
    ]
    tokens = f"; {tokens_in_words(effort.tokens)}" if effort.tokens else ""
    return f"In all: {_listed(counts)}{tokens}."


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(filter(None, parts))


def _code(text: str) -> str:
    return escaped(text) if "`" in text else f"`{clean(text)}`"
