"""`report`: a stand-up in Markdown, to paste into a chat or a pull request."""

import re
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.agents import registry
from taskpanel.cli.arguments import add_flags, add_remotes, add_tethered, remotes_of, settings_of
from taskpanel.cli.history import (
    add_run_filters,
    caught_up,
    print_records,
    run_record,
    session_record,
)
from taskpanel.cli.output import LinkNotes, glyphs_for, note, print_message
from taskpanel.history.model import RecordedTask, Session
from taskpanel.history.report import Section, sections
from taskpanel.history.selection import Filters, Selection, moment_named
from taskpanel.layout.effort import (
    check_words,
    effort_in_words,
    files_in_words,
    lines_words,
    tokens_in_words,
)
from taskpanel.layout.glyphs import ASCII, UNICODE, Glyphs
from taskpanel.settings.model import Remote, Settings
from taskpanel.system.git import commit_subjects
from taskpanel.text import clean, counted, duration, local_time
from taskpanel.work.attribution import merged_spans
from taskpanel.work.evidence import Evidence, Verdict

if TYPE_CHECKING:
    from taskpanel.remotes.reports import HostReport

# Unless the report is verbose, it is shortened beyond these. A terminal's size plays no part, so
# that what is pasted is what was seen.
_SCREEN_LINES = 40
_MOST_LISTED = 6
_MOST_FILES_NAMED = 3
_MOST_TASKS_NAMED = 2
_CHECKS: dict[Verdict, str] = {"passed": "passed", "unclear": "unclear", "none": "not checked"}
_CODE_OR_WORD = re.compile(r"(?<![^\s(])`[^`]+`(?=[).,:;!?]*(?:\s|$))|\S+")
# A word with one of these could be drawn as something else, or notify someone.
_ACTIVE_MARKDOWN = re.compile(
    r"(?<![A-Za-z0-9])@\w|[\\*`$]|~~|<[\w/!?]|\]\(|\]\[|&#?\w+;|(?<![^\W_])_|_(?![^\W_])"
)


def report_arguments(parser: ArgumentParser) -> None:
    add_run_filters(parser, "today")
    # `run` in the options is the command's own function.
    about = "only this run, whenever it was"
    parser.add_argument("--run", dest="run_id", type=int, metavar="RUN", help=about)
    about = "add files and tokens, and shorten nothing"
    parser.add_argument("--verbose", action="store_true", help=about)
    add_flags(parser, "--ascii", "--json")
    add_remotes(parser)
    add_tethered(parser)
    # The caller of a tethered report gives this if it wants the Markdown and not the records.
    parser.add_argument("--sections", action="store_true", help=SUPPRESS)


def report(options: Namespace) -> None:
    settings, since = settings_of(options), options.since
    if (remotes := remotes_of(options, settings)) and options.run_id is not None:
        options.parser.error("--run is a run of this machine, so it takes no remotes")
    if since is None:
        since = moment_named("today", time.time()) if options.run_id is None else 0.0
    wanted = Filters(options.run_id, since=since, project=options.project)
    if options.tethered:
        _answer_caller(settings, wanted, options)
        return
    selection = Selection(caught_up(settings, since), wanted)
    elsewhere = _ask(remotes, settings, wanted, options) if remotes else {}
    if options.json:
        runs = (each for found in elsewhere.values() for each in found.runs)
        sessions = (each for found in elsewhere.values() for each in found.sessions)
        print_records(selection, runs, sessions)
        return
    written = _written(selection, wanted, glyphs_for(settings), options.verbose)
    written += [
        _Written(f"{host}:{each.name}", each.branch, list(map(_as_safe_line, each.lines)))
        for host, found in elsewhere.items()
        for each in found.sections
    ]
    if written:
        print("\n\n".join("\n".join([each.heading, *each.lines]) for each in written))
    else:
        of_project = f" for {wanted.project}" if wanted.project else ""
        note(f"Nothing to report{of_project}" + (f" since {local_time(since)}." if since else "."))


class _Written(NamedTuple):
    name: str
    branch: str | None
    lines: list[str]

    @property
    def heading(self) -> str:
        return f"## {as_text(self.name)}" + (f" ({as_text(self.branch)})" if self.branch else "")


def _written(
    selection: Selection, wanted: Filters, glyphs: Glyphs, is_verbose: bool
) -> list[_Written]:
    # A run's sessions may have done much else, which is not asked for.
    sessions = selection.sessions(wanted.since) if wanted.run is None else ()
    found = sections(selection.runs(), sessions, wanted.since)
    writers = [_Writer(each, glyphs, is_verbose) for each in found]
    bodies = [list(each.lines()) for each in writers]
    # A section also has a heading and an empty line.
    is_long = sum(len(body) + 2 for body in bodies) > _SCREEN_LINES
    if is_long and not is_verbose and wanted.run is None:
        bodies = [list(each.short_lines()) for each in writers]
    return [_Written(s.name, s.branch, body) for s, body in zip(found, bodies, strict=True)]


def _ask(
    remotes: Sequence[Remote], settings: Settings, wanted: Filters, options: Namespace
) -> dict[str, "HostReport"]:
    from taskpanel.remotes.reports import reports_of

    passed_on = {
        f"--project={wanted.project}": wanted.project is not None,
        "--sections": not options.json,
        "--verbose": options.verbose,
        "--ascii": glyphs_for(settings) is ASCII,
    }
    found, failures = reports_of(remotes, wanted.since, [w for w, on in passed_on.items() if on])
    LinkNotes().update(failures)
    return found


def _answer_caller(settings: Settings, wanted: Filters, options: Namespace) -> None:
    from taskpanel.remotes.serving import end_with_caller

    end_with_caller()
    selection = Selection(caught_up(settings, wanted.since), wanted)
    if options.sections:
        written = _written(selection, wanted, ASCII if options.ascii else UNICODE, options.verbose)
        print_message({"report": {"sections": [each._asdict() for each in written]}})
    else:
        runs, sessions = map(run_record, selection.runs()), selection.sessions()
        found = {"runs": list(runs), "sessions": list(map(session_record, sessions))}
        print_message({"report": found})


def _as_safe_line(line: str) -> str:
    """Returns a line of a remote's report, made safe to print as Markdown.

    The remote has escaped its text already, so this changes only what it should not have sent.
    """
    return "\n".join(map(as_text, line.split("\n")))


class _Writer:
    """Writes the lines under the heading of one section, in full or in short."""

    def __init__(self, section: Section, glyphs: Glyphs, is_verbose: bool) -> None:
        self._section, self._glyphs, self._is_verbose = section, glyphs, is_verbose

    def lines(self) -> Iterator[str]:
        section = self._section
        parts = {
            "Done": [f"[x] {self._task(each)}" for each in section.done],
            "Failed its check": self._failed("[x] "),
            "Left": [
                f"[ ] {each}" for each in self._left(inf if self._is_verbose else _MOST_LISTED)
            ],
            "Without a list": self._unlisted(),
            "Commits": [*self._cut(self._commits()), *self._pull_requests()],
        }
        for heading, items in parts.items():
            if items:
                yield f"### {heading}"
                yield from (f"- {item}" for item in items)
        if self._is_verbose:
            yield f"\n{self._total()}"

    def short_lines(self) -> Iterator[str]:
        """Sums up what went well, and still names every failure and every task in progress."""
        hashes = self._cut([each[:7] for each in self._section.commits])
        parts = {
            "Done": [line for run in self._section.done_by_run for line in self._done_in(run)],
            "Failed its check": self._failed(),
            "Left": self._left(1),
            "Without a list": self._cut(self._unlisted()),
            "Commits": [_listed(hashes)] if hashes else [],
        }
        yield from (f"- {label}: {item}" for label, items in parts.items() for item in items)
        yield from (f"- {each}" for each in self._pull_requests())

    def _done_in(self, run: int) -> list[str]:
        """Sums up a run by its session's title and its largest tasks."""
        tasks = self._section.done_by_run[run]
        summed = [each for each in tasks if each.evidence.check != "failed"]
        if len(summed) <= _MOST_TASKS_NAMED:
            return list(map(self._task, tasks))
        titles = (f" of {s.title}" for s in self._section.listed if s.title and run in s.runs)
        largest = sorted(summed, key=_lines_changed, reverse=True)[:_MOST_TASKS_NAMED]
        names = " and ".join(each.task.subject for each in largest)
        checks = Counter(each.evidence.check for each in summed)
        facts = _listed(f"{checks[key]} {words}" for key, words in _CHECKS.items() if checks[key])
        text = f"{len(summed)} tasks{next(titles, '')}, such as {names}"
        failed_then = (each for each in tasks if each.evidence.check == "failed")
        return [as_text(text) + (f" ({facts})" if facts else ""), *map(self._task, failed_then)]

    def _failed(self, box: str = "") -> list[str]:
        tasks = (box + self._task(each) for each in self._section.failed)
        return [*tasks, *map(self._session, self._section.failed_sessions)]

    def _left(self, most_apart: float) -> list[str]:
        """Names each begun task. More than `most_apart` untouched ones share a line, cut short."""
        begun = [self._task(each) for each in self._section.left if not _is_untouched(each)]
        rest = [self._task(each) for each in self._section.left if _is_untouched(each)]
        return [*begun, *(["; ".join(self._cut(rest))] if len(rest) > most_apart else rest)]

    def _task(self, recorded: RecordedTask) -> str:
        task, seconds = recorded.task, recorded.working_seconds
        state = task.other_status or ("in progress" if task.status == "in_progress" else "")
        if recorded.gone and not task.is_completed:
            state = "no longer in its list"
        facts = state, "" if seconds is None else duration(seconds), task.owner or ""
        return self._item(task.subject, facts, recorded.evidence)

    def _session(self, session: Session) -> str:
        evidence, title = session.evidence, session.title
        if not title and evidence.files:
            title = _edited(session, evidence.files)
        turns = counted(session.turns, "turn") if session.turns else ""
        # A title could begin like a heading or a list.
        return re.sub(
            r"^([#>+-]+|\d+[.)])(?= |$)",
            r"`\1`",
            self._item(title or "A session", (_tool_of(session), turns), evidence),
        )

    def _item(self, text: str, facts: Iterable[str], evidence: Evidence) -> str:
        check = f"{', '.join(evidence.failing)} failed" if evidence.failing else ""
        lines = lines_words(evidence, self._glyphs)
        all_facts = _listed([*facts, lines, check or check_words(evidence)])
        item = as_text(text) + (f" ({as_text(all_facts)})" if all_facts else "")
        if self._is_verbose:
            project = self._section.project
            if spent := effort_in_words(
                evidence.files, evidence.tokens, evidence.is_shared, project, _code
            ):
                item += f"\n  - {spent}"
        return item

    def _unlisted(self) -> list[str]:
        sessions = [each for each in self._section.unlisted if not each.evidence.failing]
        shown = [each for each in sessions if self._is_verbose or _has_result(each.evidence)]
        rest = len(sessions) - len(shown)
        summary = [f"{counted(rest, 'session')} with no edit, check or commit"] if rest else []
        outside = [
            as_text(f"{_edited(session, files)} ({_tool_of(session)}, outside its tasks)")
            for session, files in self._section.edits_outside_tasks
        ]
        return [*map(self._session, shown), *outside, *summary]

    def _commits(self) -> list[str]:
        section, hashes = self._section, self._section.commits
        subjects = commit_subjects(section.project, hashes) if section.project and hashes else {}
        return [f"{each[:7]} {as_text(subjects.get(each, ''))}".strip() for each in hashes]

    def _pull_requests(self) -> list[str]:
        urls = dict.fromkeys(each.pull_request for each in self._section.all_evidence)
        return [f"Pull request: {clean(url)}" for url in urls if url]

    def _cut(self, items: Sequence[str]) -> list[str]:
        if self._is_verbose or len(items) <= _MOST_LISTED + 1:
            return list(items)
        return [*items[:_MOST_LISTED], f"and {len(items) - _MOST_LISTED} more"]

    def _total(self) -> str:
        section = self._section
        spans = merged_spans(span for each in section.tasks for span in each.spans)
        seconds = sum(end - start for start, end in spans)
        files = {path for each in section.all_evidence for path in each.files}
        replies = {
            key: tokens for each in section.all_evidence for key, tokens in each.replies.items()
        }
        counts = [
            f"{len(section.done) + len(section.failed)} done" if section.tasks else "",
            f"{len(section.left)} left" if section.left else "",
            f"{duration(seconds)} in progress" if seconds else "",
            f"{counted(len(files), 'file')} edited",
        ]
        tokens = Evidence(replies=replies).tokens
        return f"In all: {_listed(counts)}" + (f"; {tokens_in_words(tokens)}." if tokens else ".")


def as_text(text: str) -> str:
    """Makes a user's text safe in Markdown, and keeps it readable as plain text.

    A word that Markdown would act on is put in backticks. What is already in backticks stays so.
    """

    def protect(found: re.Match[str]) -> str:
        word = found[0]
        is_code = len(word) > 2 and word[0] == word[-1] == "`" and word.count("`") == 2
        return word if is_code or not _ACTIVE_MARKDOWN.search(word) else _code(word)

    return _CODE_OR_WORD.sub(protect, clean(text))


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{clean(text)}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {clean(text)} {fence}"


def _edited(session: Session, files: Sequence[str]) -> str:
    return f"Edited {files_in_words(files, session.project, most=_MOST_FILES_NAMED)}"


def _tool_of(session: Session) -> str:
    return registry.TOOLS[session.kind].title if session.kind in registry.TOOLS else session.kind


def _is_untouched(recorded: RecordedTask) -> bool:
    return recorded.task.status != "in_progress" and not recorded.evidence.failing


def _lines_changed(recorded: RecordedTask) -> int:
    return recorded.evidence.added + recorded.evidence.removed


def _has_result(evidence: Evidence) -> bool:
    return bool(evidence.files or evidence.check or evidence.commits)


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(filter(None, parts))
